"""Distances from sparse rows to all centres, or to their nearest few."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gpukmeans.backend.arrays import Array, smallest
from gpukmeans.kernels.distance import Norm
from gpukmeans.kernels.generic.distances import RELATIVE_ERROR
from gpukmeans.kernels.sparse.measuring import SparseDistances


def all_distances(norm: Norm, measurer: SparseDistances, dtype: Any) -> Array:
    """Return the (batch, n, m) distances from the rows to the points."""
    xp = measurer.xp
    result = xp.empty((1, measurer.X.shape[1], measurer.centers.shape[0]), dtype=dtype)
    for rows, squares, _ in _accurate_tiles(measurer):
        result[0, rows, :] = squares * 0.5 if norm == Norm.HALF_SQUARED else xp.sqrt(squares)
    return result


def nearest_centers(measurer: SparseDistances, count: int, dtype: Any) -> tuple[Array, Array]:
    """Rank each row's nearest centres.

    Only centres whose order is in doubt are measured exactly.
    """
    xp = measurer.xp
    shape = (1, measurer.X.shape[1], count)
    indices, distances = xp.empty(shape, dtype=xp.int32), xp.empty(shape, dtype=dtype)
    for rows, squares, norms in _accurate_tiles(measurer):
        each = xp.arange(rows.shape[0])[:, None]
        last = xp.max(squares[each, smallest(squares, count)], axis=1, keepdims=True)
        close = squares <= measurer.limit(last, norms)
        order = smallest(squares, int(xp.max(xp.sum(close, axis=1))))
        order = order[each, xp.argsort(squares[each, order], axis=1)]
        ranked = squares[each, order]
        tied = ranked[:, 1:] <= measurer.limit(ranked[:, :-1], norms)
        doubtful = close[each, order]
        doubtful[:, 0] &= tied[:, 0] if tied.shape[1] else False
        doubtful[:, 1:] &= tied | xp.concat([tied[:, 1:], tied[:, -1:]], axis=1)
        places, ranks = xp.nonzero(doubtful)
        if places.shape[0]:
            rivals = order[places, ranks]
            squares[places, rivals] = measurer.exact(rows[places], rivals)
            order = xp.sort(order, axis=1)  # so that a tie goes to the lowest index
            order = order[each, xp.argsort(squares[each, order], axis=1, stable=True)]
        indices[0, rows, :] = order[:, :count]
        distances[0, rows, :] = xp.sqrt(squares[each, order[:, :count]])
    return indices, distances


def _accurate_tiles(measurer: SparseDistances) -> Iterator[tuple[Array, Array, Array]]:
    """Yield `tiles`, with costs in place of the scores that cancellation has spoiled."""
    for rows, scores, norms in measurer.tiles():
        spoiled = scores < norms * (8 * measurer.gamma / RELATIVE_ERROR)
        if bool(measurer.xp.any(spoiled)):
            places, chosen = measurer.xp.nonzero(spoiled)
            scores[places, chosen] = measurer.costs(rows[places], chosen)
        yield rows, scores, norms
