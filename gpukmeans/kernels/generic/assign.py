"""Assignment by a float32 filter, with the rows that it leaves in doubt measured in float64."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from array_api_compat import is_cupy_array

from gpukmeans.backend.arrays import (
    GPU_TILE,
    Array,
    Tile,
    namespace,
    tiles,
    true_places,
    with_entries,
)
from gpukmeans.kernels.contract import Block, Bounds, Totals
from gpukmeans.kernels.generic.filter import CONTESTED, WIDEST_BOUND, Filter, float32_error
from gpukmeans.kernels.generic.scores import refine, score_tiles
from gpukmeans.kernels.generic.totals import GenericTotaller
from gpukmeans.kernels.rounding import UNIT64, contest_limit, product_error, sq_distances

# Of n × (k + d) on the host. Below it, the float64 product is quicker than the filter's calls.
FILTER_FROM_VALUES = 2**13
# Of m × k × d. Up to it, measuring every centre is quicker than another product, and needs no wait.
DIRECT_ON_HOST, DIRECT_ON_GPU = 2**12, GPU_TILE


class GenericAssigner(GenericTotaller):
    """An `Assigner` in array calls.

    A step waits for a GPU once for each span of millions of rows.
    """

    def __init__(self, block: Block, k: int) -> None:
        super().__init__(block, k)
        batch, n, d = block.X.shape
        gamma = float32_error(block.X)
        few = isinstance(block.X, np.ndarray) and batch * n * (k + d) < FILTER_FROM_VALUES
        self._filter = None if few or gamma > WIDEST_BOUND else Filter(block, gamma)
        self._resumed = False  # then there is one step, which repays no cache

    def resume(self, labels: Array | None, bounds: Bounds | None = None) -> None:
        self._resumed = True
        if labels is not None:
            self.labels[...] = labels
            self._labelled = True

    def assign(self, centers: Array) -> None:
        for span, labels, _ in self._search(centers):
            self.labels[span] = labels

    def step(self, centers: Array, unless: Array | None = None) -> Totals:
        xp = self._xp
        self._start_sums()
        if self._filter is not None and not self._resumed:
            self._filter.keep_quantized()
        # Reading the flags would be another wait, so a GPU searches anyway and drops the result.
        blind = unless is not None and is_cupy_array(unless) and self._labelled
        if unless is None or blind or not bool(xp.any(unless)):
            for span, labels, changed in self._search(centers):
                if unless is not None and blind:
                    labels = xp.where(unless[span[0], None], self.labels[span], labels)
                self._move(span, changed, labels)
            self._labelled = True
        return Totals(self._shaped_sums(), self._moved[:, 0])

    def _search(self, centers: Array) -> Iterator[tuple[Tile, Array, Array]]:
        """Yield each span of rows, its new labels, and the flat places where they may differ."""
        xp, block = self._xp, self._block
        if self._filter is None:
            for tile, labels in _from_products(block, centers):
                yield tile, labels, xp.nonzero(xp.reshape(labels != self.labels[tile], (-1,)))[0]
            return
        factors = self._filter.factors(centers)
        for span in tiles(self.labels, 2):
            labels = self._filter.labels(
                span, factors, self.labels[span] if self._labelled else None
            )
            # A batch measures a place again in all of its problems, which keeps the shapes even.
            contested = labels == CONTESTED
            contested = xp.any(contested, axis=0) if labels.shape[0] > 1 else contested[0, :]
            rows, changed = true_places(contested, xp.reshape(labels != self.labels[span], (-1,)))
            if rows.shape[0]:
                labels = with_entries(labels, rows, _measured(block, span, rows, centers))
            yield span, labels, changed


def _measured(block: Block, span: Tile, rows: Array, centers: Array) -> Array:
    """Return the (problems, m) labels of these `rows` of the span, from float64."""
    xp = namespace(centers)
    X = block.X[(*span, ...)]
    centers = centers[span[0], ...]
    problems, k, d = centers.shape
    m = rows.shape[0]
    if problems * m * k * d <= (DIRECT_ON_GPU if is_cupy_array(X) else DIRECT_ON_HOST):
        values = _rows_of(X, rows)[:, :, None, :]
        return xp.astype(xp.argmin(sq_distances(values, centers[:, None, ...]), axis=2), xp.int32)
    labels = xp.empty((problems, m), dtype=xp.int32)
    stats = replace(block.stats, origin=block.stats.origin[span[0]])
    for _, part in tiles(rows[None, :], problems * (k + 2 * d)):
        some = Block(_rows_of(X, rows[part]), None, stats, block.grid)
        for (own, inner), found in _from_products(some, centers):
            labels[own, part.start + inner.start : part.start + inner.stop] = found
    return labels


def _rows_of(X: Array, rows: Array) -> Array:
    # NumPy's `take` would first copy all of an X that is not contiguous.
    return X[:, rows] if isinstance(X, np.ndarray) else namespace(X).take(X, rows, axis=1)


def _from_products(block: Block, centers: Array) -> Iterator[tuple[Tile, Array]]:
    """Yield each tile's labels from a float64 product, with near-ties measured directly."""
    xp = namespace(centers)
    gamma = product_error(centers.shape[2], UNIT64)
    for tile, scores, norms in score_tiles(block, centers):
        labels = xp.argmin(scores, axis=2)
        close = scores <= contest_limit(xp.min(scores, axis=2, keepdims=True), norms, gamma)
        if int(xp.count_nonzero(close)) > labels.shape[0] * labels.shape[1]:
            contested = xp.count_nonzero(close, axis=2, keepdims=True) > 1
            scores = refine(block, tile, centers, scores, close & contested)
            labels = xp.argmin(xp.where(close, scores, xp.inf), axis=2)
        yield tile, xp.astype(labels, xp.int32)
