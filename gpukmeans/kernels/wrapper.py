"""A kernel set that hands everything to another, for a metric to override what differs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gpukmeans.backend.arrays import Array, HostArray
from gpukmeans.kernels.contract import Assigner, Block, ColumnStats, Kernels, Updater
from gpukmeans.kernels.views import View


class WrappedKernels:
    """See `Kernels`."""

    metric: str

    def __init__(self, euclidean: Kernels) -> None:
        self.euclidean, self.name = euclidean, euclidean.name

    def view(self, X: Array, view: View, dtype: str) -> Array:
        """See `Kernels.view`."""
        return self.euclidean.view(X, view, dtype)

    def column_stats(self, X: Array, origin: HostArray) -> ColumnStats:
        """See `Kernels.column_stats`."""
        return self.euclidean.column_stats(X, origin)

    def label(self, X: Array, centers: Array, costed: bool) -> tuple[Array, ...] | None:
        """See `Kernels.label`."""
        return self.euclidean.label(X, centers, costed)

    def assigner(self, block: Block, k: int) -> Assigner:
        """See `Kernels.assigner`."""
        return self.euclidean.assigner(block, k)

    def updater(self, block: Block, k: int) -> Updater:
        """See `Kernels.updater`."""
        return self.euclidean.updater(block, k)

    def greedy_seeds(
        self, block: Block, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
    ) -> Array:
        """See `Kernels.greedy_seeds`."""
        return self.euclidean.greedy_seeds(block, first, uniforms, tick)

    def distances(self, block: Block, centers: Array, dtype: Any) -> Array:
        """See `Kernels.distances`."""
        return self.euclidean.distances(block, centers, dtype)

    def nearest(self, block: Block, centers: Array, count: int, dtype: Any) -> tuple[Array, Array]:
        """See `Kernels.nearest`."""
        return self.euclidean.nearest(block, centers, count, dtype)
