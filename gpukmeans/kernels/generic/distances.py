"""Distances from rows to all centres, or to their nearest few."""

from __future__ import annotations

from typing import Any

from gpukmeans.arrays import Array, namespace, smallest
from gpukmeans.kernels.base import Block
from gpukmeans.kernels.generic.scores import refine, score_tiles
from gpukmeans.kernels.rounding import UNIT64, contest_limit, product_error

# Scores that cancellation may have left less accurate than this are recomputed directly.
RELATIVE_ERROR = 1e-9


def all_distances(block: Block, centers: Array, dtype: Any) -> Array:
    """Return the (batch, n, k) Euclidean distances."""
    xp = namespace(centers)
    gamma = product_error(centers.shape[2], UNIT64)
    result = xp.empty((*block.X.shape[:2], centers.shape[1]), dtype=dtype)
    for tile, scores, norms in score_tiles(block, centers):
        doubtful = scores <= norms * (8 * gamma / RELATIVE_ERROR)
        exact = refine(block, tile, centers, scores, doubtful)
        result[(*tile, ...)] = xp.astype(xp.sqrt(exact), dtype)
    return result


def nearest_centers(block: Block, centers: Array, count: int, dtype: Any) -> tuple[Array, Array]:
    """Return the indices and distances (batch, n, count) of the nearest centres, in exact order."""
    xp = namespace(centers)
    gamma = product_error(centers.shape[2], UNIT64)
    shape = (*block.X.shape[:2], count)
    indices, distances = xp.empty(shape, dtype=xp.int32), xp.empty(shape, dtype=dtype)
    for tile, scores, norms in score_tiles(block, centers):
        leading = xp.take_along_axis(scores, smallest(scores, count), axis=2)
        close = scores <= contest_limit(xp.max(leading, axis=2, keepdims=True), norms, gamma)
        exact = xp.where(close, refine(block, tile, centers, scores, close), xp.inf)
        # Listing the contenders by index before a stable sort gives ties to the lowest.
        widest = int(xp.max(xp.count_nonzero(close, axis=2)))
        contenders = xp.sort(smallest(exact, widest), axis=2)
        exact = xp.take_along_axis(exact, contenders, axis=2)
        ranks = xp.argsort(exact, axis=2, stable=True)[..., :count]
        indices[(*tile, ...)] = xp.astype(xp.take_along_axis(contenders, ranks, axis=2), xp.int32)
        distances[(*tile, ...)] = xp.astype(
            xp.sqrt(xp.take_along_axis(exact, ranks, axis=2)), dtype
        )
    return indices, distances
