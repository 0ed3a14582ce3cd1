"""Fused CPU kernels: Numba with explicit vectors, on our own threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from gpukmeans.arrays import Array, HostArray
from gpukmeans.kernels.base import Assigner, Block, Frame, Updater
from gpukmeans.kernels.cpu.absorbing import absorb
from gpukmeans.kernels.cpu.assign import CpuAssigner
from gpukmeans.kernels.cpu.nearest import MOST_NEAREST, nearest_centers
from gpukmeans.kernels.cpu.pairs import distance_matrix
from gpukmeans.kernels.cpu.rows import readable
from gpukmeans.kernels.cpu.seeds import MOST_TRIALS, greedy_seeds
from gpukmeans.kernels.cpu.separation import separations
from gpukmeans.kernels.cpu.survey import survey
from gpukmeans.kernels.cpu.totals import CpuTotaller
from gpukmeans.kernels.cpu.unsurveyed import label
from gpukmeans.kernels.cpu.update import CpuUpdater
from gpukmeans.kernels.cpu.views import apply_view
from gpukmeans.kernels.generic import GenericKernels
from gpukmeans.kernels.generic.survey import with_exponents
from gpukmeans.kernels.partitions import Absorbed, Partition, Separation, Totaller
from gpukmeans.kernels.views import View

# Beyond this, float32's rounding bound is too wide to filter anything.
MOST_COLUMNS = 2**18


class CpuKernels(GenericKernels):
    """See `Kernels`. What they cannot read, such as long doubles, goes to the generic ones."""

    name = "fused"

    def __init__(self, *, as_generic: bool = False) -> None:
        """With `as_generic`, leave out the primitives whose results' last bits are their own."""
        self._as_generic = as_generic

    def view(self, X: Array, view: View, dtype: str) -> Array:
        """See `Kernels.view`."""
        return apply_view(X, view, dtype) if readable(X) else super().view(X, view, dtype)

    def survey(self, X: Array, origin: HostArray) -> Frame:
        """See `Kernels.survey`."""
        if not readable(X):
            return super().survey(X, origin)
        return with_exponents(survey(X, origin), X)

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
        if self._as_generic or not (readable(block.X) and readable(points)):
            return super().pairs(metric, block, points, dtype)
        return distance_matrix(metric, block, points, dtype)

    def separations(
        self, metric: str, block: Block, partitions: Sequence[Partition]
    ) -> list[Separation]:
        """See `GenericKernels.separations`."""
        if self._as_generic or not readable(block.X):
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
        fused = readable(X) and not self._as_generic
        return (absorb if fused else super().absorb)(X, weights, labels, means, scales)
