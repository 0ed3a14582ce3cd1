"""The kernels for sparse rows, in calls that SciPy and CuPy share. Centres stay dense."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from gpukmeans.backend.arrays import Array, HostArray, dtype_name, namespace, to_device_of
from gpukmeans.kernels.contract import Assigner, Block, ColumnStats
from gpukmeans.kernels.distance import Distance
from gpukmeans.kernels.generic import GenericKernels
from gpukmeans.kernels.generic.seeds import greedy_seeds
from gpukmeans.kernels.generic.separation import Members, separations
from gpukmeans.kernels.records import Partition, Separation
from gpukmeans.kernels.sparse import column_stats, distances, seeds
from gpukmeans.kernels.sparse.assign import SparseAssigner
from gpukmeans.kernels.sparse.measuring import SparseDistances
from gpukmeans.kernels.sparse.rows import SparseRows
from gpukmeans.kernels.views import View


class SparseKernels(GenericKernels):
    """The kernels for sparse rows.

    Dense rows, such as centres, go to the dense set that this one extends.
    """

    # What a fused set replaces.
    _unit_rows: Callable[[SparseRows, str], SparseRows] = staticmethod(column_stats.unit_rows)
    _column_stats: Callable[[SparseRows], ColumnStats] = staticmethod(column_stats.column_stats)
    _assigner: type[SparseAssigner] = SparseAssigner
    measurer: type[SparseDistances] = SparseDistances

    def view(self, X: Array, view: View, dtype: str) -> Array:
        """Sparse rows can only be brought to unit length."""
        if isinstance(X, SparseRows):
            rows = self._unit_rows(X, dtype)
            if view.keeps_zeros:
                rows.data[X.data == 0] = 0
            return rows
        return super().view(X, view, dtype)

    def column_stats(self, X: Array, origin: HostArray) -> ColumnStats:
        return (
            self._column_stats(X) if isinstance(X, SparseRows) else super().column_stats(X, origin)
        )

    def assigner(self, block: Block, k: int) -> Assigner:
        if isinstance(block.X, SparseRows):
            return self._assigner(block, k)
        return super().assigner(block, k)

    def greedy_seeds(
        self, block: Block, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
    ) -> Array:
        if isinstance(block.X, SparseRows):
            costs = seeds.SparseSeedCosts(block, self._scores_to_rows(block.X, uniforms.shape[2]))
            return greedy_seeds(costs, to_device_of(first, block.origin), uniforms, tick)
        return super().greedy_seeds(block, first, uniforms, tick)

    def pairs(self, distance: Distance, block: Block, points: Array, dtype: Any) -> Array:
        if isinstance(block.X, SparseRows):
            return distances.all_distances(distance.norm, self.measurer(block.X, points), dtype)
        return super().pairs(distance, block, points, dtype)

    def nearest(
        self, block: Block, centers: Array, count: int, dtype: Any, prices: HostArray | None = None
    ) -> tuple[Array, Array]:
        if isinstance(block.X, SparseRows):
            return distances.nearest_centers(self.measurer(block.X, centers), count, dtype)
        return super().nearest(block, centers, count, dtype, prices)

    def separations(
        self, distance: Distance, block: Block, partitions: Sequence[Partition]
    ) -> list[Separation]:
        X = block.X
        if not isinstance(X, SparseRows):
            return super().separations(distance, block, partitions)

        def take(rows: Array) -> Array:
            return X.take(rows[0, :]).dense(dtype_name(X))

        def measure(rows: Array, points: Array) -> Array:
            band = replace(block, X=X.take(rows[0, :]), weights=None)
            return self.pairs(distance, band, points, namespace(points).float64)

        return separations(block, Members(block, partitions), take, measure, sparse=True)

    def _take(self, X: Array, rows: Array) -> Array:
        return X.take(rows) if isinstance(X, SparseRows) else super()._take(X, rows)

    def _scores_to_rows(self, X: SparseRows, most: int) -> seeds.Scores:
        """Return `seeds.scores_to_rows` for X and up to `most` candidates at a time."""
        return functools.partial(seeds.scores_to_rows, X)
