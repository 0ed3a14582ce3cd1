"""Squared distances in matrix form, ‖x‖² − 2x·c + ‖c‖², a tile of rows at a time."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gpukmeans.arrays import (
    HOST_TILE,
    Array,
    Tile,
    as_float64,
    dense_copy,
    namespace,
    sq_norms,
    tiles,
)
from gpukmeans.kernels.base import Block
from gpukmeans.kernels.rounding import sq_distances


def score_tiles(
    block: Block, centers: Array, by_center: bool = False
) -> Iterator[tuple[Tile, Array, Array]]:
    """Yield each tile, its (problems, rows, k) scores and its rows' (problems, rows, 1) ‖x‖².

    `by_center` swaps the last two axes, which is quicker for a handful of centres. Products are
    float64, which no library setting (such as CUPY_TF32) can lower.
    """
    shifted = as_float64(centers) - block.origin[:, None, :]
    all_norms, all_factors = sq_norms(shifted), -2.0 * shifted
    for tile in tiles(block.X, centers.shape[1] + centers.shape[2]):
        rows, norms = _shifted_rows(block, tile)
        factors, center_norms = all_factors[tile[0], ...], all_norms[tile[0], ...]
        if by_center:
            scores, norms = factors @ rows.mT, norms.mT
        else:
            scores, center_norms = rows @ factors.mT, center_norms.mT
        scores += center_norms
        scores += norms
        yield tile, scores, norms


def _shifted_rows(block: Block, tile: Tile) -> tuple[Array, Array]:
    """Return the tile's rows less the origin and their ‖x‖², cached if they are all of X."""
    whole = (tile[0].stop - tile[0].start, tile[1].stop - tile[1].start) == block.X.shape[:2]
    if whole and "shifted" in block.cache:
        return block.cache["shifted"]  # type: ignore[no-any-return]
    rows = dense_copy(block.X[(*tile, ...)], "float64")
    rows -= block.origin[tile[0], None, :]
    result = rows, sq_norms(rows)
    if whole:
        block.cache["shifted"] = result
    return result


def refine(block: Block, tile: Tile, centers: Array, scores: Array, wanted: Array) -> Array:
    """Return `scores` with the entries where `wanted` is true replaced by `sq_distances`.

    It may write to `scores`.
    """
    xp = namespace(centers)
    problems, rows, chosen = xp.nonzero(wanted)
    count, d = chosen.shape[0], centers.shape[2]
    if count == 0:
        return scores
    values = xp.reshape(block.X[(*tile, ...)], (-1, d))
    flat_centers = xp.reshape(centers[tile[0], ...], (-1, d))
    rows, chosen = problems * scores.shape[1] + rows, problems * scores.shape[2] + chosen
    exact = xp.empty(count, dtype=xp.float64)
    step = max(1, HOST_TILE // d)
    for start in range(0, count, step):
        pairs = slice(start, min(start + step, count))
        exact[pairs] = sq_distances(
            xp.take(values, rows[pairs], axis=0), xp.take(flat_centers, chosen[pairs], axis=0)
        )
    if isinstance(scores, np.ndarray):
        scores[wanted] = exact
        return scores
    # The standard has no scatter, so each wanted entry looks up its own rank instead.
    ranks = xp.cumulative_sum(xp.astype(xp.reshape(wanted, (-1,)), xp.int32), dtype=xp.int32)
    spread = xp.take(exact, xp.where(ranks > 0, ranks - 1, 0))
    return xp.where(wanted, xp.reshape(spread, scores.shape), scores)
