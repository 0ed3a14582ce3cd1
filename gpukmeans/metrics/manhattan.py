"""The Manhattan distance. A centre is its cluster's median in each column."""

from __future__ import annotations

from typing import Any

from gpukmeans.backend.arrays import Array, HostArray
from gpukmeans.kernels.contract import Block, Updater
from gpukmeans.kernels.distance import Distance, Norm
from gpukmeans.kernels.generic.norms import NormPasses
from gpukmeans.metrics.norms import NormMetric, NormUpdater


class Manhattan(NormMetric):
    """The sum of the differences in each column."""

    name = "manhattan"
    distance = Distance(Norm.L1)

    def variance(self, cost: Any, d: int) -> Any:
        return (cost / d) ** 2

    def updater(self, block: Block, k: int) -> Updater:
        return _Medians(block, k)


class _Medians(NormUpdater):
    def move(
        self,
        passes: NormPasses,
        centers: Array,
        scale: HostArray,
        costs: HostArray,
        changed: HostArray,
        replaced: HostArray,
    ) -> Array:
        return passes.medians(passes.block.X, centers, scale * changed)


METRIC = Manhattan()
