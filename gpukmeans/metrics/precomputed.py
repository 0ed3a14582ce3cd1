"""Distances that the caller has measured. They have no mean, so only medoids can be centres."""

from __future__ import annotations

from typing import Any

from gpukmeans.backend.arrays import Array, namespace
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.distance import Distance, Norm
from gpukmeans.metrics.base import Metric


class Precomputed(Metric):
    """A fit runs on `MatrixKernels`. In a query, a row holds its distance to each centre."""

    name = "precomputed"
    distance = Distance(Norm.L1)  # a cost is the distance itself
    scalable = False
    takes_distances = True

    def label(self, X: Array, centers: Array, costed: bool) -> tuple[Array, ...]:
        xp = namespace(X)
        labels = xp.astype(xp.argmin(X, axis=2), xp.int32)
        return (labels, xp.min(X, axis=2)) if costed else (labels,)

    def distances(self, block: Block, points: Array, dtype: Any) -> Array:
        return namespace(block.X).astype(block.X, dtype)

    def nearest(self, block: Block, centers: Array, count: int, dtype: Any) -> tuple[Array, Array]:
        xp = namespace(block.X)
        order = xp.argsort(block.X, axis=2, stable=True)[..., :count]
        distances = xp.take_along_axis(block.X, order, axis=2)
        return xp.astype(order, xp.int32), xp.astype(distances, dtype)


METRIC = Precomputed()
