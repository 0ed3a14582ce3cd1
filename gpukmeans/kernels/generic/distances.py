"""Distances from rows to all centres, or to their nearest few."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from array_api_compat import is_cupy_array

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    Tile,
    as_float64,
    assign,
    namespace,
    roots,
    smallest,
    tiles,
    to_device_of,
)
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.distance import Norm
from gpukmeans.kernels.generic.scores import refine, score_tiles
from gpukmeans.kernels.rounding import UNIT64, contest_limit, product_error

# Scores that cancellation may have left less accurate than this are recomputed directly.
RELATIVE_ERROR = 1e-9


def all_distances(norm: Norm, block: Block, points: Array, dtype: Any) -> Array:
    """Return the (batch, n, m) distances from the rows to the points."""
    xp = namespace(points)
    result = xp.empty((*block.X.shape[:2], points.shape[1]), dtype=dtype)
    by_gaps = _from_gaps if is_cupy_array(points) else _from_columns
    measure = _from_products if norm <= Norm.HALF_SQUARED else by_gaps
    for tile, distances in measure(norm, block, points):
        assign(result, (*tile, ...), distances)
    return result


def _from_products(norm: Norm, block: Block, points: Array) -> Iterator[tuple[Tile, Array]]:
    gamma = product_error(points.shape[2], UNIT64)
    for tile, scores, norms in score_tiles(block, points):
        squares = refine(
            block, tile, points, scores, scores <= norms * (8 * gamma / RELATIVE_ERROR)
        )
        if norm == Norm.HALF_SQUARED:
            squares *= 0.5
        yield tile, squares if norm == Norm.HALF_SQUARED else roots(squares)


def _from_gaps(norm: Norm, block: Block, points: Array) -> Iterator[tuple[Tile, Array]]:
    """Take all columns at once, in one launch for each tile of a GPU's."""
    from gpukmeans.backend import cupy_fused

    points = as_float64(points)
    measure = cupy_fused.summed_gaps if norm == Norm.L1 else cupy_fused.widest_gaps
    for tile in tiles(block.X, points.shape[1] + points.shape[2]):
        rows = as_float64(block.X[(*tile, ...)])[:, :, None, :]
        yield tile, measure(rows, points[tile[0], None, ...])


def _from_columns(norm: Norm, block: Block, points: Array) -> Iterator[tuple[Tile, Array]]:
    """Take a column at a time, since NumPy is slow to reduce a short last axis."""
    xp = namespace(points)
    _, m, d = points.shape
    columns = as_float64(points.mT)
    for tile in tiles(block.X, 4 * m + d):
        rows = as_float64(block.X[(*tile, ...)])
        total = xp.zeros((*rows.shape[:2], m), dtype=xp.float64)
        for j in range(d):
            gaps = xp.abs(rows[..., j : j + 1] - columns[tile[0], j : j + 1, :])
            total = total + gaps if norm == Norm.L1 else xp.maximum(total, gaps)
        yield tile, total


def nearest_centers(
    block: Block, centers: Array, count: int, dtype: Any, prices: HostArray | None = None
) -> tuple[Array, Array]:
    """Return the indices and distances (batch, n, count) of the nearest centres, in exact order."""
    xp = namespace(centers)
    gamma = product_error(centers.shape[2], UNIT64)
    shape = (*block.X.shape[:2], count)
    indices, distances = xp.empty(shape, dtype=xp.int32), xp.empty(shape, dtype=dtype)
    added = None if prices is None else to_device_of(prices, centers)
    for tile, scores, norms in score_tiles(block, centers):
        if prices is not None:
            scores += added
        leading = xp.take_along_axis(scores, smallest(scores, count), axis=2)
        close = scores <= contest_limit(xp.max(leading, axis=2, keepdims=True), norms, gamma)
        exact = xp.where(close, refine(block, tile, centers, scores, close), xp.inf)
        if prices is not None:
            exact += added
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
