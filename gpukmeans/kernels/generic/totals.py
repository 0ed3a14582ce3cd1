"""The exact sums of clusters, kept up to date from the rows that move."""

from __future__ import annotations

from array_api_compat import is_cupy_array

from gpukmeans.backend.arrays import (
    Array,
    Tile,
    as_float64,
    namespace,
    segment_add,
    take_flat,
    take_rows,
    tiles,
)
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.rounding import sq_distances


class GenericTotaller:
    """A `Totaller` in array calls."""

    def __init__(self, block: Block, k: int) -> None:
        xp = self._xp = namespace(block.X)
        self._block, self._k = block, k
        self.labels = xp.full(block.X.shape[:2], -1, dtype=xp.int32)
        self._labelled = False
        self._moved = xp.zeros((block.X.shape[0], 1), dtype=xp.int64)
        self._sums: Array | None = None  # (batch * k, limbs * (d + 1))

    def total(self, labels: Array) -> Array:
        self._start_sums()
        for span in tiles(labels, 1):
            new = labels[span]
            places = self._xp.arange(new.shape[0] * new.shape[1])
            if self._labelled:
                places = places[self._xp.reshape(new != self.labels[span], (-1,))]
            self._move(span, places, new)
        self._labelled = True
        return self._shaped_sums()

    def costs(self, centers: Array) -> Array:
        X = self._block.X
        centers = as_float64(centers)
        result = self._xp.empty(X.shape[:2], dtype=self._xp.float64)
        for tile in tiles(X, 2 * X.shape[2]):
            own = take_rows(centers[tile[0], ...], self.labels[tile])
            result[tile] = sq_distances(X[(*tile, ...)], own)
        return result

    def _start_sums(self) -> None:
        batch, _, d = self._block.X.shape
        if self._sums is None:
            shape = (batch * self._k, self._block.grid.limbs * (d + 1))
            self._sums = self._xp.zeros(shape, dtype=self._xp.int64)

    def _shaped_sums(self) -> Array:
        batch, _, d = self._block.X.shape
        return self._xp.reshape(self._sums, (1, batch, self._k, self._block.grid.limbs, d + 1))

    def _move(self, span: Tile, places: Array, labels: Array) -> None:
        """Give the span its new `labels`, which differ only at these flat `places`, if there."""
        xp, block = self._xp, self._block
        X = block.X[(*span, ...)]
        batch, _, d = block.X.shape
        # The host is quickest with long tiles, and a GPU must leave room for the temporaries.
        width = (d + 1) * (block.grid.limbs + 2 * is_cupy_array(X))
        for _, part in tiles(places[None, :], width) if places.shape[0] else ():
            rows = places[part]
            values = xp.full((rows.shape[0], d + 1), block.grid.one, dtype=xp.float64)
            values[:, :d] = as_float64(take_flat(X, rows))
            if block.weights is not None:
                values *= take_flat(block.weights[span][..., None], rows)
            limbs = xp.reshape(block.grid.split(values), (rows.shape[0], -1))
            old, new = (
                take_flat(own[..., None], rows)[:, 0] for own in (self.labels[span], labels)
            )
            problems = rows // X.shape[1] + span[0].start if batch > 1 else None
            segment_add(self._moved, problems, xp.astype(old != new, xp.int64)[:, None])
            if problems is not None:
                old, new = problems * self._k + old, problems * self._k + new
            segment_add(self._sums, new, limbs)
            if self._labelled:
                segment_add(self._sums, old, -limbs)
        self.labels[span] = labels
