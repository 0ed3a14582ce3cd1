"""The Manhattan and Chebyshev metrics, which no matrix product measures and no mean minimises.

The rules are written once, over a few passes (`passes.Passes`) that fused sets replace.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gpukmeans.arrays import Array, HostArray, namespace
from gpukmeans.kernels.base import Assigner, Block, Kernels, Updater
from gpukmeans.kernels.norms.passes import Passes, cost_tiles
from gpukmeans.kernels.norms.seeds import seeds_by_cost
from gpukmeans.kernels.norms.steps import NormAssigner, NormUpdater
from gpukmeans.kernels.wrapper import WrappedKernels

NORMS = ("manhattan", "chebyshev")


class NormKernels(WrappedKernels):
    """See `Kernels`. A cost is the distance itself, not its square."""

    def __init__(self, euclidean: Kernels, metric: str) -> None:
        super().__init__(euclidean)
        self.metric = metric

    def assigner(self, block: Block, k: int) -> Assigner:
        """See `Kernels.assigner`."""
        return NormAssigner(self._passes(block, k))

    def updater(self, block: Block, k: int) -> Updater:
        """See `Kernels.updater`. It takes the totals of this set's assigners only."""
        return NormUpdater(block, k, self.metric)

    def greedy_seeds(
        self, block: Block, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
    ) -> Array:
        """See `Kernels.greedy_seeds`. Draws follow the distance, so outliers count for less."""
        return seeds_by_cost(self._passes(block, len(uniforms) + 1), first, uniforms, tick)

    def distances(self, block: Block, centers: Array, dtype: Any) -> Array:
        """See `Kernels.distances`."""
        xp = namespace(centers)
        result = xp.empty((*block.X.shape[:2], centers.shape[1]), dtype=dtype)
        for tile, costs in cost_tiles(self.metric, block.X, centers):
            result[(*tile, ...)] = xp.astype(costs, dtype)
        return result

    def nearest(self, block: Block, centers: Array, count: int, dtype: Any) -> tuple[Array, Array]:
        """See `Kernels.nearest`."""
        xp, shape = namespace(centers), (*block.X.shape[:2], count)
        indices, distances = xp.empty(shape, dtype=xp.int32), xp.empty(shape, dtype=dtype)
        for tile, costs in cost_tiles(self.metric, block.X, centers):
            ranks = xp.argsort(costs, axis=2, stable=True)[..., :count]
            indices[(*tile, ...)] = xp.astype(ranks, xp.int32)
            distances[(*tile, ...)] = xp.astype(xp.take_along_axis(costs, ranks, axis=2), dtype)
        return indices, distances

    def _passes(self, block: Block, k: int) -> Passes:
        return Passes(self.metric, block, k)
