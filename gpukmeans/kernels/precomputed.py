"""Distances that are looked up, not measured."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gpukmeans.backend.arrays import Array, namespace
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.generic import GenericKernels
from gpukmeans.kernels.partitions import Partition, Separation

PRECOMPUTED = "precomputed"


class MatrixKernels(GenericKernels):
    """For the medoid search and the silhouette. Each row has one column: its number in a matrix."""

    metric = PRECOMPUTED

    def __init__(self, matrix: Array) -> None:
        """Wrap the (n, n) distances from each row to each other."""
        self._matrix = matrix

    def pairs(self, metric: str, block: Block, points: Array, dtype: Any) -> Array:
        """See `pair_distances`."""
        xp = namespace(points)
        rows, columns = (xp.astype(numbers[0, ...], xp.int64) for numbers in (block.X, points))
        found = xp.astype(self._matrix[rows, columns.mT], dtype, copy=False)
        found[rows == columns.mT] = 0
        return found[None, ...]

    def separations(
        self, metric: str, block: Block, partitions: Sequence[Partition]
    ) -> list[Separation]:
        """See `GenericKernels.separations`, which measures towards each row, not from it."""
        return GenericKernels.separations(MatrixKernels(self._matrix.mT), metric, block, partitions)


class AnswerKernels(GenericKernels):
    """For queries. A row holds its distance to each centre, and so is nearly the answer."""

    metric = PRECOMPUTED

    def label(self, X: Array, centers: Array, costed: bool) -> tuple[Array, ...]:
        """See `Kernels.label`."""
        xp = namespace(X)
        labels = xp.astype(xp.argmin(X, axis=2), xp.int32)
        return (labels, xp.min(X, axis=2)) if costed else (labels,)

    def distances(self, block: Block, centers: Array, dtype: Any) -> Array:
        """See `Kernels.distances`."""
        return namespace(block.X).astype(block.X, dtype)

    def nearest(self, block: Block, centers: Array, count: int, dtype: Any) -> tuple[Array, Array]:
        """See `Kernels.nearest`."""
        xp = namespace(block.X)
        order = xp.argsort(block.X, axis=2, stable=True)[..., :count]
        distances = xp.take_along_axis(block.X, order, axis=2)
        return xp.astype(order, xp.int32), xp.astype(distances, dtype)
