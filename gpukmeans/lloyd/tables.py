"""Look for better centres of a small table, whose rows the host can hold and sweep often.

A trial adds centres where rows lie far from theirs, and makes a local search from them all. Its
joins keep the new centres that pay, and drop the old ones that do not.
"""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, as_float64, to_host
from gpukmeans.data.sources.base import Source
from gpukmeans.kernels.choice import host_kernels
from gpukmeans.kernels.generic.seeds import draw
from gpukmeans.kernels.local_search import Optima, Table
from gpukmeans.kernels.origin import robust_origin
from gpukmeans.lloyd.loop import Solution

# Larger tables gain less from single rows' moves, and would spend most of a fit on the search.
MOST_ROWS = 20_000
MOST_VALUES = 2**19
MOST_WORK = 2**25  # see `_work`
MOST_ROWS_A_CLUSTER = 1200
LEAST_ROWS_COUNTED = 256  # for each problem of a batch, which has fixed costs
# A trial adds this share of k, and a few more. More mend more at once, in slower sweeps.
EXTRA_SHARE = 0.5
EXTRA_CENTERS = 6
# There are as many trials as take about this work, within limits. More lower the inertia further.
TRIALS_WORK = 2**22
LEAST_TRIALS = 2
MOST_TRIALS = 8
# A trial that ends within this share of the best inertia has come back to a strong minimum, as
# where clusters are clear, and ends the search.
SAME_SHARE = 1e-4
LARGE_GAIN = 0.02  # of the inertia; such a trial has found real clusters, and is not counted
LEAST_GAIN = 1e-6  # anything less may be rounding
TOLERANCE = 2e-4  # sweeps end once one gains less than this share of the inertia


def is_table(source: Source, k: int) -> bool:
    """Return whether a fit of k clusters to these rows takes this search."""
    batch, n, d = source.shape
    rows = batch * max(n, LEAST_ROWS_COUNTED)
    small = rows <= MOST_ROWS and batch * n * d <= MOST_VALUES and _work(rows, d, k) <= MOST_WORK
    small = small and n <= MOST_ROWS_A_CLUSTER * k
    return small and k > 1 and source.metric.centers_are_means


def _work(n: int, d: int, k: int) -> int:
    """Return the cost of a sweep. Choosing among the clusters takes as long as three columns."""
    return n * (d + 3) * k


class TableSearch:
    """Local searches for k clusters. Rows and centres are measured from an origin amid the rows."""

    def __init__(self, source: Source, rows: Array, weights: Array | None, k: int) -> None:
        """Copy (batch, n, d) rows like those of `source`, and their weights, to the host."""
        self._kernels = host_kernels(source.metric.kernels, rows)
        self._k = k
        rows = as_float64(to_host(rows))
        self.origin = robust_origin(rows)[:, None]
        weights = None if weights is None else np.ascontiguousarray(to_host(weights))
        self.table = Table.of(rows - self.origin, weights)

    @classmethod
    def of(cls, source: Source, k: int) -> TableSearch:
        """Return the search of all the source's rows."""
        whole = source.subset(None)
        rows = whole.take(np.arange(source.shape[1])[None]) if source.sparse else whole.block.X
        return cls(source, rows, whole.block.weights, k)

    def __call__(
        self, problems: HostArray, starts: HostArray, tolerance: float = TOLERANCE
    ) -> Optima:
        """Search each of the numbered `problems` from its k or more `starts`."""
        return self._kernels.local_search(self.table, problems, starts, self._k, tolerance)


def improved(
    source: Source, solution: Solution, active: HostArray, rng: np.random.Generator
) -> tuple[Array, HostArray]:
    """Return centres of lower inertia, and the `active` problems that have them."""
    batch, n, d = source.shape
    k = solution.centers.shape[1]
    search = TableSearch.of(source, k)
    extra = math.ceil(EXTRA_SHARE * k) + EXTRA_CENTERS
    best = search(np.arange(batch), to_host(solution.centers) - search.origin)
    costs = best.costs.sum(axis=1)
    trials = active * min(max(TRIALS_WORK // _work(n, d, k), LEAST_TRIALS), MOST_TRIALS)
    own = np.flatnonzero(active)
    while len(own):
        drawn = draw(best.costs[own], rng.random((batch, extra))[own], np.zeros_like(own))
        starts = np.concatenate([best.centers[own], search.table.rows[own[:, None], drawn]], axis=1)
        trial = search(own, starts)
        totals = trial.costs.sum(axis=1)
        gains = costs[own] - totals
        trials[own] -= gains <= LARGE_GAIN * costs[own]
        trials[own[np.abs(gains) <= SAME_SHARE * costs[own]]] = 0
        for field, values in zip((*best, costs), (*trial, totals), strict=True):
            field[own[gains > 0]] = values[gains > 0]
        own = np.flatnonzero(trials)
    found = active & (costs < (1 - LEAST_GAIN) * solution.costs.sum(axis=1))
    return source.place(best.centers + search.origin), found
