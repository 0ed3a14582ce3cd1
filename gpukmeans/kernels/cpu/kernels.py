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
from gpukmeans.kernels.cpu.pairs.matrix import distance_matrix
from gpukmeans.kernels.cpu.pairs.nearest import MOST_NEAREST, nearest_centers
from gpukmeans.kernels.cpu.pairs.separation import separations
from gpukmeans.kernels.cpu.runtime.rows import readable
from gpukmeans.kernels.cpu.seeding import MOST_TRIALS, greedy_seeds
from gpukmeans.kernels.cpu.views import apply_view
from gpukmeans.kernels.generic import GenericKernels
from gpukmeans.kernels.generic.column_stats import with_exponents
from gpukmeans.kernels.partitions import Absorbed, Partition, Separation, Totaller
from gpukmeans.kernels.views import View

# Beyond this, float32's rounding bound is too wide to filter anything.
MOST_COLUMNS = 2**18


class CpuKernels(GenericKernels):
    """See `Kernels`. What they cannot read, such as long doubles, goes to the generic ones."""

    name = "fused"

    def view(self, X: Array, view: View, dtype: str) -> Array:
        """See `Kernels.view`."""
        return apply_view(X, view, dtype) if readable(X) else super().view(X, view, dtype)

    def column_stats(self, X: Array, origin: HostArray) -> ColumnStats:
        """See `Kernels.column_stats`."""
        if not readable(X):
            return super().column_stats(X, origin)
        return with_exponents(column_stats(X, origin), X)

    def label(self, X: Array, centers: Array, costed: bool) -> tuple[Array, ...] | None:
        """See `Kernels.label`."""
        return label(X, centers, costed) if readable(X) and X.shape[2] <= MOST_COLUMNS else None

    def assigner(self, block: Block, k: int) -> Assigner:
        """See `Kernels.assigner`."""
        if not readable(block.X) or block.X.shape[2] > MOST_COLUMNS:
            return super().assigner(block, k)
        return CpuAssigner(block, k)

    def updater(self, block: Block, k: int) -> Updater:
        """See `Kernels.updater`."""
        return CpuUpdater(block, k)

    def greedy_seeds(
        self, block: Block, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
    ) -> Array:
        """See `Kernels.greedy_seeds`."""
        if not readable(block.X) or uniforms.shape[2] > MOST_TRIALS:
            return super().greedy_seeds(block, first, uniforms, tick)
        return greedy_seeds(block, first, uniforms, tick)

    def nearest(self, block: Block, centers: Array, count: int, dtype: Any) -> tuple[Array, Array]:
        """See `Kernels.nearest`."""
        if count > MOST_NEAREST or not (readable(block.X) and readable(centers)):
            return super().nearest(block, centers, count, dtype)
        return nearest_centers(block, centers, count, dtype)

    def pairs(self, metric: str, block: Block, points: Array, dtype: Any) -> Array:
        """See `pair_distances`."""
        if not (readable(block.X) and readable(points)):
            return super().pairs(metric, block, points, dtype)
        return distance_matrix(metric, block, points, dtype)

    def separations(
        self, metric: str, block: Block, partitions: Sequence[Partition]
    ) -> list[Separation]:
        """See `GenericKernels.separations`."""
        if not readable(block.X):
            return super().separations(metric, block, partitions)
        return separations(metric, block, partitions)

    def totaller(self, block: Block, k: int) -> Totaller:
        """See `GenericKernels.totaller`."""
        return CpuTotaller(block, k) if readable(block.X) else super().totaller(block, k)

    def absorb(
        self,
        X: Array,
        weights: Array | None,
        labels: Array,
        means: HostArray,
        scales: HostArray | None,
    ) -> Absorbed:
        """See `GenericKernels.absorb`."""
        return (absorb if readable(X) else super().absorb)(X, weights, labels, means, scales)
