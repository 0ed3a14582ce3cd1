"""Queries of a model whose centres have prices: a row's nearest is that of least cost + price."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from gpukmeans.backend.arrays import Array, HostArray, concatenated, namespace
from gpukmeans.kernels.contract import Block
from gpukmeans.metrics.base import Metric


class PricedMetric(Metric):
    """Ranks centres as the `plain` metric would with (batch, k) `prices`. Distances stay true."""

    def __init__(self, plain: Metric, prices: HostArray) -> None:
        super().__init__(plain.kernels)
        self.distance = plain.distance
        self.inertia_share = plain.inertia_share
        self._prices = prices / plain.inertia_share

    def label(self, X: Array, centers: Array, costed: bool) -> None:
        return None

    def labelled(self, block: Block, centers: Array, costed: bool) -> tuple[Array, ...]:
        labels = self._ranked(block, centers, 1)[..., 0]
        return (labels, self._costs(block, centers, labels)) if costed else (labels,)

    def nearest(self, block: Block, centers: Array, count: int, dtype: Any) -> tuple[Array, Array]:
        xp = namespace(centers)
        ranked = self._ranked(block, centers, count)
        costs = xp.stack(
            [self._costs(block, centers, ranked[..., i]) for i in range(count)], axis=2
        )
        return ranked, xp.astype(self.distance.from_costs(costs), dtype)

    def _ranked(self, block: Block, centers: Array, count: int) -> Array:
        found = []
        for b, prices in enumerate(self._prices):
            one = slice(b, b + 1)
            stats = replace(block.stats, origin=block.stats.origin[one])
            rows = replace(block, X=block.X[one, ...], stats=stats)
            found.append(
                self.kernels.nearest(rows, centers[one, ...], count, centers.dtype, prices)[0]
            )
        return concatenated(found)

    def _costs(self, block: Block, centers: Array, labels: Array) -> Array:
        assigner = self.assigner(block, centers.shape[1])
        assigner.resume(labels)
        return assigner.costs(centers)
