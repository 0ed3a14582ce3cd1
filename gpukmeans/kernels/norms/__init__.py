"""The Manhattan and Chebyshev metrics, which no matrix product measures and no mean minimises.

The rules are written once, over a few passes (`passes.NormPasses`) that fused sets replace.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gpukmeans.backend.arrays import Array, HostArray
from gpukmeans.kernels.contract import Assigner, Block, Kernels, Updater
from gpukmeans.kernels.generic.norms import NormPasses
from gpukmeans.kernels.norms.seeds import seeds_by_cost
from gpukmeans.kernels.norms.steps import NormAssigner, NormUpdater
from gpukmeans.kernels.pairs import pair_distances
from gpukmeans.kernels.wrapper import WrappedKernels

NORMS = ("manhattan", "chebyshev")
MakePasses = Callable[[str, Block, int], NormPasses]


class NormKernels(WrappedKernels):
    """See `Kernels`. A cost is the distance itself, not its square."""

    def __init__(self, euclidean: Kernels, metric: str, passes: MakePasses = NormPasses) -> None:
        super().__init__(euclidean)
        self.metric, self._passes_for = metric, passes

    def label(self, X: Array, centers: Array, costed: bool) -> None:
        """See `Kernels.label`."""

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
        return pair_distances(self, block, centers, dtype)

    def nearest(self, block: Block, centers: Array, count: int, dtype: Any) -> tuple[Array, Array]:
        """See `Kernels.nearest`."""
        return self._passes(block, centers.shape[1]).nearest(centers, count, dtype)

    def _passes(self, block: Block, k: int) -> NormPasses:
        return self._passes_for(self.metric, block, k)
