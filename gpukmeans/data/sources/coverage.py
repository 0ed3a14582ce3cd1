"""Each row's nearest among a growing set of points, for seeding."""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, namespace, tiles, to_device_of, to_host
from gpukmeans.data.sources.tallies import tally
from gpukmeans.data.sources.weights import weighted
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.generic.seeds import draw
from gpukmeans.metrics.base import Metric


class Cover:
    """The weighted costs and nearest points of one block's rows. It does not hold the block."""

    def __init__(self, block: Block) -> None:
        xp = namespace(block.origin)
        self.count = 0
        self.costs = xp.full(block.X.shape[:2], xp.inf, dtype=xp.float64)
        self.owners = xp.zeros(block.X.shape[:2], dtype=xp.int32)

    def add(self, block: Block, metric: Metric, points: Array) -> None:
        """Add (batch, m, d) points."""
        xp = namespace(self.costs)
        labels, costs = nearest_costs(block, metric, points)
        for tile in tiles(costs, 1):
            nearer = costs[tile] < self.costs[tile]
            self.owners[tile] = xp.where(nearer, labels[tile] + self.count, self.owners[tile])
            self.costs[tile] = xp.minimum(costs[tile], self.costs[tile])
        self.count += points.shape[1]

    def draw(self, uniforms: HostArray, fallback: HostArray) -> Array:
        return draw(self.costs, uniforms, to_device_of(fallback, self.costs))


def nearest_costs(block: Block, metric: Metric, points: Array) -> tuple[Array, Array]:
    """Return each row's nearest point, and its weighted cost."""
    assigner = metric.assigner(block, points.shape[1])
    assigner.assign(points)
    return assigner.labels, weighted(assigner.costs(points), block.weights)


class MemoryCoverage:
    """The `Coverage` of one block."""

    def __init__(self, block: Block, metric: Metric) -> None:
        self._block = block
        self._metric = metric
        self._cover = Cover(block)

    def add(self, points: Array) -> None:
        self._cover.add(self._block, self._metric, points)

    def draw(self, uniforms: HostArray, fallback: HostArray) -> Array:
        return self._cover.draw(uniforms, fallback)

    def weights(self) -> HostArray:
        totals = tally(self._cover.owners, self._block.weights, self._cover.count)
        return to_host(totals).astype(np.float64)
