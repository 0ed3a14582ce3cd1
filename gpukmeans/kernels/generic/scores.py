"""Squared distances in matrix form, ‖x‖² − 2x·c + ‖c‖², a tile of rows at a time."""

from __future__ import annotations

from collections.abc import Iterator

from gpukmeans.backend.arrays import (
    Array,
    Tile,
    as_float64,
    concatenated,
    dense_copy,
    namespace,
    sq_norms,
    take_flat,
    tiles,
    with_entries,
)
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.rounding import sq_distances


def score_tiles(
    block: Block, centers: Array, by_center: bool = False
) -> Iterator[tuple[Tile, Array, Array]]:
    """Yield each tile, its (problems, rows, k) scores and its rows' (problems, rows, 1) ‖x‖².

    `by_center` swaps the last two axes, which is quicker for a handful of centres. Products are
    float64, which no library setting (such as CUPY_TF32) can lower.
    """
    shifted = as_float64(centers) - block.origin[:, None, :]
    all_norms = sq_norms(shifted)
    all_factors = -2.0 * shifted
    for tile in tiles(block.X, centers.shape[1] + centers.shape[2]):
        rows, norms = _shifted_rows(block, tile)
        factors, center_norms = all_factors[tile[0], ...], all_norms[tile[0], ...]
        if by_center:
            scores = factors @ rows.mT
            norms = norms.mT
        else:
            scores = rows @ factors.mT
            center_norms = center_norms.mT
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
    _, m, k = scores.shape
    (places,) = xp.nonzero(xp.reshape(wanted, (-1,)))
    if places.shape[0] == 0:
        return scores
    X, centers = block.X[(*tile, ...)], centers[tile[0], ...]
    rows, chosen = places // k, places % k
    if scores.shape[0] > 1:
        chosen += rows // m * k
    exact = paired_costs(X, centers, rows, chosen)
    return xp.reshape(with_entries(xp.reshape(scores, (-1,)), places, exact), scores.shape)


def paired_costs(X: Array, centers: Array, rows: Array, chosen: Array) -> Array:
    """Return `sq_distances` between rows and centres whose numbers run on through the batch."""
    if rows.shape[0] == 0:
        return namespace(rows).zeros(0, dtype=namespace(rows).float64)
    parts = (part for _, part in tiles(rows[None, :], 2 * centers.shape[2]))
    return concatenated(
        [sq_distances(take_flat(X, rows[p]), take_flat(centers, chosen[p])) for p in parts]
    )
