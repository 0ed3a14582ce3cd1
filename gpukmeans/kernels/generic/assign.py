"""Assignment by matrix products, with near-ties rechecked, and segmented sums of moved rows."""

from __future__ import annotations

from collections.abc import Iterator

from gpukmeans.arrays import Array, Tile, as_float64, namespace, segment_add, take_rows, tiles
from gpukmeans.kernels.base import Block, Bounds, Totals
from gpukmeans.kernels.generic.scores import refine, score_tiles
from gpukmeans.kernels.rounding import UNIT64, contest_limit, product_error, sq_distances


class GenericAssigner:
    """See `Assigner`."""

    def __init__(self, block: Block, k: int) -> None:
        xp = self._xp = namespace(block.X)
        self._block, self._k = block, k
        self.labels = xp.full(block.X.shape[:2], -1, dtype=xp.int32)
        self._moved = xp.zeros(block.X.shape[0], dtype=xp.int64)
        self._sums: Array | None = None  # (batch * k, limbs * (d + 1))

    def resume(self, labels: Array | None, bounds: Bounds | None = None) -> None:
        """See `Assigner.resume`."""
        if labels is not None:
            self.labels[...] = labels

    def assign(self, centers: Array) -> None:
        """See `Assigner.assign`."""
        for tile, labels in self._nearest(centers):
            self.labels[tile] = labels

    def step(self, centers: Array, unless: Array | None = None) -> Totals:
        """See `Assigner.step`."""
        xp, limbs = self._xp, self._block.grid.limbs
        batch, k, d = centers.shape
        if self._sums is None:
            self._sums = xp.zeros((batch * k, limbs * (d + 1)), dtype=xp.int64)
        if unless is None or not bool(xp.any(unless)):
            for tile, labels in self._nearest(centers):
                self._move(tile, labels)
                self.labels[tile] = labels
        return Totals(xp.reshape(self._sums, (1, batch, k, limbs, d + 1)), self._moved)

    def costs(self, centers: Array) -> Array:
        """See `Assigner.costs`."""
        X = self._block.X
        result = self._xp.empty(X.shape[:2], dtype=self._xp.float64)
        for tile in tiles(X, 2 * X.shape[2]):
            own = take_rows(centers[tile[0], ...], self.labels[tile])
            result[tile] = sq_distances(X[(*tile, ...)], own)
        return result

    def _nearest(self, centers: Array) -> Iterator[tuple[Tile, Array]]:
        xp = self._xp
        gamma = product_error(centers.shape[2], UNIT64)
        for tile, scores, norms in score_tiles(self._block, centers):
            labels = xp.argmin(scores, axis=2, keepdims=True)
            close = scores <= contest_limit(
                xp.take_along_axis(scores, labels, axis=2), norms, gamma
            )
            if int(xp.count_nonzero(close)) > labels.shape[0] * labels.shape[1]:
                contested = xp.count_nonzero(close, axis=2, keepdims=True) > 1
                scores = refine(self._block, tile, centers, scores, close & contested)
                labels = xp.argmin(xp.where(close, scores, xp.inf), axis=2, keepdims=True)
            yield tile, xp.astype(labels[..., 0], xp.int32)

    def _move(self, tile: Tile, labels: Array) -> None:
        """Take the tile's relabelled rows out of their old clusters and into their new ones."""
        xp, block = self._xp, self._block
        changed = labels != self.labels[tile]
        problems = xp.nonzero(changed)[0]
        count, d = problems.shape[0], block.X.shape[2]
        if count == 0:
            return
        self._moved[tile[0]] += xp.count_nonzero(changed, axis=1)
        values = xp.full((count, d + 1), block.grid.one, dtype=xp.float64)
        values[:, :d] = as_float64(block.X[(*tile, ...)][changed])
        if block.weights is not None:
            values *= block.weights[tile][changed][:, None]
        first = (problems + tile[0].start) * self._k
        old, new = self.labels[tile][changed], labels[changed]
        labelled_before = int(old[0]) >= 0
        step = -(-count // block.grid.limbs)
        for start in range(0, count, step):
            part = slice(start, min(start + step, count))
            limbs = xp.reshape(block.grid.split(values[part, :]), (part.stop - start, -1))
            segment_add(self._sums, first[part] + new[part], limbs)
            if labelled_before:
                segment_add(self._sums, first[part] + old[part], -limbs)
