"""Cut sorted values into intervals, at the least inertia plus a penalty for each interval.

Let F(i) be that least total for the first i values, so F(i) = min F(j) + cost(j, i) + penalty over
j < i. The best j never falls as i grows. F is found a stretch at a time: once it is known up to a
pivot p, any j beyond p gives more than F(p) + penalty. So while the interval that ends at p can
grow at a cost of at most one penalty, the best j lies between that interval's start and p.

All those intervals span the pivot, so each is a part before it joined to a part after it. Parts of
weights v and w, whose means lie a and b from the pivot, cost (a + b)² / (1/v + 1/w) more together.
Every term is positive. Unlike differences of prefix sums, these lose no digits to values far from
zero, to outliers or to uneven weights.
"""

from __future__ import annotations

from typing import NamedTuple

from gpukmeans.backend.arrays import HostArray

# The parts on one side of a pivot are held this many at a time, or a share of all values if that is
# more. Shorter stretches take less memory, and compare each part more often.
LEAST_STRETCH, STRETCHES = 2**19, 16


class SortedValues(NamedTuple):
    """The distinct values of each problem in ascending order, on the host."""

    values: HostArray  # (batch, n) dense float64, with zeros after a problem's own
    weights: (
        HostArray | None
    )  # (batch, n) likewise, and above zero for its own. None if all n are 1
    lengths: HostArray  # (batch,) int64


class Intervals(NamedTuple):
    """How some problems' `SortedValues` are cut."""

    ends: HostArray  # (problems, n) true at the last value of each interval
    counts: HostArray  # (problems,) int64
    costs: HostArray  # (problems,) the inertia, without penalties


def longest_stretch(n: int) -> int:
    """Return how many parts on one side of a pivot are held at once, for n values."""
    return min(n + 1, max(LEAST_STRETCH, n // STRETCHES))
