"""The CPU kernel set: each primitive, and the rows that it leaves to the generic one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from gpukmeans.backend.arrays import Array, HostArray
from gpukmeans.kernels.contract import Assigner, Block, ColumnStats, Updater
from gpukmeans.kernels.cpu.absorbing import absorb
from gpukmeans.kernels.cpu.assign.assigner import CpuAssigner
from gpukmeans.kernels.cpu.assign.one_pass import label
from gpukmeans.kernels.cpu.assign.totals import CpuTotaller
from gpukmeans.kernels.cpu.assign.update import CpuUpdater
from gpukmeans.kernels.cpu.column_stats import column_stats
from gpukmeans.kernels.cpu.intervals import cut_intervals
from gpukmeans.kernels.cpu.local_search import local_search
from gpukmeans.kernels.cpu.pairs.matrix import distance_matrix
from gpukmeans.kernels.cpu.pairs.nearest import MOST_NEAREST, nearest_centers
from gpukmeans.kernels.cpu.pairs.separation import separations
from gpukmeans.kernels.cpu.runtime.rows import readable
from gpukmeans.kernels.cpu.seeding import MOST_TRIALS, greedy_seeds
from gpukmeans.kernels.cpu.views import apply_view
from gpukmeans.kernels.distance import Distance
from gpukmeans.kernels.generic import GenericKernels
from gpukmeans.kernels.generic.column_stats import with_exponents
from gpukmeans.kernels.generic.norms import NormPasses
from gpukmeans.kernels.intervals import Intervals, SortedValues
from gpukmeans.kernels.local_search import Optima, Table
from gpukmeans.kernels.records import (
    Absorbed,
    Codebooks,
    Nodes,
    NodeSeeds,
    Partition,
    Separation,
    Swaps,
    Totaller,
    TwoMeans,
)
from gpukmeans.kernels.views import View

# Beyond this, float32's rounding bound is too wide to filter anything.
MOST_COLUMNS = 2**18


class CpuKernels(GenericKernels):
    """The Numba kernels. What they cannot read, such as long doubles, goes to the generic ones."""

    name = "fused"

    def view(self, X: Array, view: View, dtype: str) -> Array:
        if not readable(X):
            return super().view(X, view, dtype)
        return apply_view(X, view, dtype)

    def column_stats(self, X: Array, origin: HostArray) -> ColumnStats:
        if not readable(X):
            return super().column_stats(X, origin)
        return with_exponents(column_stats(X, origin), X)

    def label(self, X: Array, centers: Array, costed: bool) -> tuple[Array, ...] | None:
        return label(X, centers, costed) if readable(X) and X.shape[2] <= MOST_COLUMNS else None

    def assigner(self, block: Block, k: int) -> Assigner:
        if not readable(block.X) or block.X.shape[2] > MOST_COLUMNS:
            return super().assigner(block, k)
        return CpuAssigner(block, k)

    def updater(self, block: Block, k: int) -> Updater:
        return CpuUpdater(block, k)

    def greedy_seeds(
        self, block: Block, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
    ) -> Array:
        if not readable(block.X) or uniforms.shape[2] > MOST_TRIALS:
            return super().greedy_seeds(block, first, uniforms, tick)
        return greedy_seeds(block, first, uniforms, tick)

    def nearest(
        self, block: Block, centers: Array, count: int, dtype: Any, prices: HostArray | None = None
    ) -> tuple[Array, Array]:
        if count > MOST_NEAREST or not (readable(block.X) and readable(centers)):
            return super().nearest(block, centers, count, dtype, prices)
        return nearest_centers(block, centers, count, dtype, prices)

    def pairs(self, distance: Distance, block: Block, points: Array, dtype: Any) -> Array:
        if distance.warp or not (readable(block.X) and readable(points)):
            return super().pairs(distance, block, points, dtype)
        return distance_matrix(distance.norm, block, points, dtype)

    def separations(
        self, distance: Distance, block: Block, partitions: Sequence[Partition]
    ) -> list[Separation]:
        if distance.warp or not readable(block.X):
            return super().separations(distance, block, partitions)
        return separations(distance.norm, block, partitions)

    def cut_intervals(
        self, rows: SortedValues, problems: HostArray, penalties: HostArray
    ) -> Intervals:
        return cut_intervals(rows, problems, penalties)

    def local_search(
        self, table: Table, problems: HostArray, starts: HostArray, k: int, tolerance: float
    ) -> Optima:
        return local_search(table, problems, starts, k, tolerance)

    def totaller(self, block: Block, k: int) -> Totaller:
        return CpuTotaller(block, k) if readable(block.X) else super().totaller(block, k)

    def absorb(
        self,
        X: Array,
        weights: Array | None,
        labels: Array,
        means: HostArray,
        scales: HostArray | None,
    ) -> Absorbed:
        return (absorb if readable(X) else super().absorb)(X, weights, labels, means, scales)

    # Most fits need none of the following, so their modules are imported late.

    def norm_passes(self, distance: Distance, block: Block, k: int) -> NormPasses:
        from gpukmeans.kernels.cpu.norms.passes import CpuNormPasses

        return (CpuNormPasses if _listable(block.X) else NormPasses)(distance, block, k)

    def listed_costs(
        self, X: Array, centers: Array, rows: HostArray, chosen: HostArray
    ) -> HostArray:
        from gpukmeans.kernels.cpu.pairs.listed import listed_costs

        return (listed_costs if readable(X) else super().listed_costs)(X, centers, rows, chosen)

    def swaps(
        self, distance: Distance, block: Block, medoids: HostArray, left: HostArray, groups: int
    ) -> Swaps:
        from gpukmeans.kernels.cpu.pairs.swaps import CpuSwaps

        if distance.warp or not readable(block.X):
            return super().swaps(distance, block, medoids, left, groups)
        return CpuSwaps(distance.norm, block, medoids, left, groups)

    def fit_nodes(
        self, block: Block, nodes: Nodes, weights: HostArray, seeds: NodeSeeds, iterations: int
    ) -> Codebooks:
        from gpukmeans.kernels.cpu.nodes import fit_nodes

        fit = fit_nodes if readable(block.X) else super().fit_nodes
        return fit(block, nodes, weights, seeds, iterations)

    def label_nodes(
        self, block: Block, nodes: Nodes, books: Codebooks
    ) -> tuple[HostArray, HostArray]:
        from gpukmeans.kernels.cpu.nodes import label_nodes

        return (label_nodes if readable(block.X) else super().label_nodes)(block, nodes, books)

    def two_means(self, block: Block, dtype: str) -> TwoMeans | None:
        from gpukmeans.kernels.cpu.assign.two_means import CpuTwoMeans

        return CpuTwoMeans(block, dtype) if _listable(block.X) else None

    def descend(self, distance: Distance, block: Block, pairs: Array, children: HostArray) -> Array:
        from gpukmeans.kernels.cpu.assign.trees import descend

        if not readable(block.X):
            return super().descend(distance, block, pairs, children)
        return descend(distance.norm, block.X, pairs, children)


def _listable(X: Array) -> bool:
    """Return whether kernels that list rows by 32-bit numbers, and bound their rounding, take X."""
    return readable(X) and X.shape[1] < 2**31 and X.shape[2] <= MOST_COLUMNS
