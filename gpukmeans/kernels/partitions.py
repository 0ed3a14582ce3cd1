"""Given labellings of a block's rows, and what the kernels find out about them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol, TypeAlias

from gpukmeans.backend.arrays import Array, HostArray


@dataclass(frozen=True)
class Partition:
    """One labelling of one problem's rows, on the host."""

    labels: HostArray  # (n,) int32, from 0 to k − 1
    weights: HostArray  # (k,) each cluster's total, in the block's units


# For each row, (n,) float64: the weighted sum of its distances to its own cluster's rows, and the
# least weighted mean of those to another cluster's. Clusters without weight do not count.
Separation: TypeAlias = tuple[HostArray, HostArray]


@dataclass(frozen=True)
class Absorbed:
    """The rows that joined m groups. All but `joined` are on the host."""

    joined: Array  # (n,) bool
    sizes: HostArray  # (m,) int64
    weights: HostArray  # (m,)
    sums: HostArray  # (m, d) weighted, of the rows less their groups' means
    squares: HostArray  # (m, d) likewise


class Totaller(Protocol):
    """The part of an `Assigner` that works on labels, for labels that are given."""

    def total(self, labels: Array) -> Array:
        """Take (batch, n) int32 labels, once, and return their `Totals.sums`."""

    def costs(self, centers: Array) -> Array:
        """See `Assigner.costs`."""
