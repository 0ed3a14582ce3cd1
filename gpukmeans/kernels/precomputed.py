"""Distances that are looked up, not measured."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gpukmeans.backend.arrays import Array, namespace
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.distance import Distance
from gpukmeans.kernels.generic import GenericKernels
from gpukmeans.kernels.records import Partition, Separation


class MatrixKernels(GenericKernels):
    """For the medoid search and the silhouette. Each row has one column: its number in a matrix."""

    def __init__(self, matrix: Array) -> None:
        """Wrap the (n, n) distances from each row to each other."""
        self._matrix = matrix

    def pairs(self, distance: Distance, block: Block, points: Array, dtype: Any) -> Array:
        xp = namespace(points)
        rows, columns = (xp.astype(numbers[0, ...], xp.int64) for numbers in (block.X, points))
        found = xp.astype(self._matrix[rows, columns.mT], dtype, copy=False)
        found[rows == columns.mT] = 0
        return found[None, ...]

    def separations(
        self, distance: Distance, block: Block, partitions: Sequence[Partition]
    ) -> list[Separation]:
        """Transpose the matrix, since the generic code measures towards each row, not from it."""
        return GenericKernels.separations(
            MatrixKernels(self._matrix.mT), distance, block, partitions
        )
