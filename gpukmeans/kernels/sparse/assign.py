"""Label sparse rows, and keep the clusters' exact sums up to date from those that move."""

from __future__ import annotations

from functools import cached_property

from gpukmeans.backend.arrays import Array, as_float64, namespace, segment_add
from gpukmeans.kernels.contract import Block, Bounds, Totals
from gpukmeans.kernels.sparse.measuring import SparseDistances
from gpukmeans.kernels.sparse.rows import spans


class SparseAssigner:
    """An `Assigner` of sparse rows, in calls that SciPy and CuPy share."""

    def __init__(self, block: Block, k: int) -> None:
        xp = self._xp = namespace(block.X.data)
        self._block, self._k = block, k
        self.labels = xp.full(block.X.shape[:2], -1, dtype=xp.int32)
        self._moved = xp.zeros(1, dtype=xp.int64)

    def measurer(self, centers: Array) -> SparseDistances:
        """Return the distances from the rows to `centers`."""
        return SparseDistances(self._block.X, centers)

    def resume(self, labels: Array, bounds: Bounds | None = None) -> None:
        self.labels[...] = labels

    def assign(self, centers: Array) -> None:
        self.measurer(centers).label(self.labels[0, :])

    def step(self, centers: Array, unless: Array | None = None) -> Totals:
        if unless is None or not bool(unless[0]):
            old = self.labels[0, :].copy()
            self.assign(centers)
            (rows,) = self._xp.nonzero(self.labels[0, :] != old)
            self._moved += rows.shape[0]
            self._move(rows, old[rows], self.labels[0, rows])
        return Totals(self._sums, self._moved)

    def costs(self, centers: Array) -> Array:
        """They are those of `costs`, whose last bits are its own."""
        xp, labels = self._xp, self.labels[0, :]
        rows = xp.arange(labels.shape[0])
        return self.measurer(centers).costs(rows, xp.astype(labels, xp.int64))[None, :]

    @cached_property
    def _sums(self) -> Array:
        shape = (1, 1, self._k, self._block.grid.limbs, self._block.X.d + 1)
        return self._xp.zeros(shape, dtype=self._xp.int64)

    def _move(self, rows: Array, old: Array, new: Array) -> None:
        """Take `rows` out of their old clusters, if they had any, and into their new ones."""
        xp, X, grid = self._xp, self._block.X, self._block.grid
        width = X.d + 1
        sums = self._sums.reshape(-1, 1)
        for span in spans((X.lengths[rows] + 1) * grid.limbs):
            part = X.take(rows[span])
            count = span.stop - span.start
            owners = xp.concat([part.owners, xp.arange(count)])
            columns = xp.concat([part.indices, xp.full(count, X.d)])
            values = xp.concat([as_float64(part.data), xp.full(count, grid.one)])
            if self._block.weights is not None:
                values *= self._block.weights[0, rows[span]][owners]
            limbs = grid.split(values[:, None]).reshape(-1, 1)
            cells = columns[:, None] + xp.arange(grid.limbs) * width
            for labels, change in ((new[span], limbs), (old[span], -limbs)):
                if int(labels[0]) >= 0:
                    first = xp.astype(labels, xp.int64)[owners, None] * (grid.limbs * width)
                    segment_add(sums, (first + cells).reshape(-1), change)
