"""The kernels for sparse rows, in calls that SciPy and CuPy share. Centres stay dense."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from gpukmeans.backend.arrays import Array, HostArray
from gpukmeans.kernels.contract import Assigner, Block, ColumnStats
from gpukmeans.kernels.generic import GenericKernels
from gpukmeans.kernels.sparse import column_stats, distances, seeds
from gpukmeans.kernels.sparse.assign import SparseAssigner
from gpukmeans.kernels.sparse.measuring import SparseDistances
from gpukmeans.kernels.sparse.rows import SparseRows
from gpukmeans.kernels.views import View


class SparseKernels(GenericKernels):
    """See `Kernels`. Dense rows, such as centres, go to the dense set that this one extends."""

    # What a fused set replaces.
    _unit_rows: Callable[[SparseRows, str], SparseRows] = staticmethod(column_stats.unit_rows)
    _column_stats: Callable[[SparseRows], ColumnStats] = staticmethod(column_stats.column_stats)
    _assigner: type[SparseAssigner] = SparseAssigner
    measurer: type[SparseDistances] = SparseDistances

    def view(self, X: Array, view: View, dtype: str) -> Array:
        """See `Kernels.view`. Sparse rows can only be brought to unit length."""
        if isinstance(X, SparseRows):
            rows = self._unit_rows(X, dtype)
            if view.keeps_zeros:
                rows.data[X.data == 0] = 0
            return rows
        return super().view(X, view, dtype)

    def column_stats(self, X: Array, origin: HostArray) -> ColumnStats:
        """See `Kernels.column_stats`."""
        return (
            self._column_stats(X) if isinstance(X, SparseRows) else super().column_stats(X, origin)
        )

    def assigner(self, block: Block, k: int) -> Assigner:
        """See `Kernels.assigner`."""
        if isinstance(block.X, SparseRows):
            return self._assigner(block, k)
        return super().assigner(block, k)

    def greedy_seeds(
        self, block: Block, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
    ) -> Array:
        """See `Kernels.greedy_seeds`."""
        if isinstance(block.X, SparseRows):
            scores = self._scores_to_rows(block.X, uniforms.shape[2])
            return seeds.greedy_seeds(block, first, uniforms, tick, scores)
        return super().greedy_seeds(block, first, uniforms, tick)

    def pairs(self, metric: str, block: Block, points: Array, dtype: Any) -> Array:
        """See `pair_distances`."""
        if isinstance(block.X, SparseRows):
            return distances.all_distances(metric, self.measurer(block.X, points), dtype)
        return super().pairs(metric, block, points, dtype)

    def nearest(self, block: Block, centers: Array, count: int, dtype: Any) -> tuple[Array, Array]:
        """See `Kernels.nearest`."""
        if isinstance(block.X, SparseRows):
            return distances.nearest_centers(self.measurer(block.X, centers), count, dtype)
        return super().nearest(block, centers, count, dtype)

    def _scores_to_rows(self, X: SparseRows, most: int) -> seeds.Scores:
        """Return `seeds.scores_to_rows` for X and up to `most` candidates at a time."""
        return functools.partial(seeds.scores_to_rows, X)
