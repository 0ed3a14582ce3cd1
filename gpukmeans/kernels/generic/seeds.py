"""Weighted draws of rows, and greedy k-means++ on top of them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    namespace,
    over_rows,
    take_rows,
    tiles,
    to_device_of,
)
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.generic.scores import refine, score_tiles
from gpukmeans.kernels.rounding import SEED_TIE, UNIT64, product_error


def draw(costs: Array, uniforms: HostArray, fallback: Array) -> Array:
    """Return (batch, m) row indices, drawn in proportion to `costs` (batch, n) by `uniforms`.

    A problem whose costs are all zero gets its row of `fallback` (batch,). The running sums are
    integers, because floating-point ones are not repeatable on a GPU.
    """
    xp = namespace(costs)
    batch, n = costs.shape
    span = 2**61 // batch  # each problem's share of the integers, so that one search serves all
    total = over_rows(xp.sum, costs)[:, None]
    costly = total > 0
    divisor = xp.where(costly, total, 1.0)
    # Truncation loses under 1 a row, so every target lies below the last running sum.
    targets = to_device_of((uniforms * (span * (1 - 2.0**-40) - n)).astype(np.int64), costs)
    rows = xp.empty(uniforms.shape, dtype=xp.int64)
    for problems, part in tiles(costs, 1):
        shares = xp.astype(costs[problems, part] / divisor[problems, :] * float(span), xp.int64)
        running = xp.cumulative_sum(xp.reshape(shares, (-1,)))
        own = targets[problems, :]
        if shares.shape[0] > 1:  # whole problems, each of which starts where another ended
            starts = xp.arange(shares.shape[0])[:, None] * n
            own = own + (running[::n, None] - shares[:, :1])
            passed = xp.searchsorted(running, own, side="right") - starts
        else:
            passed = xp.searchsorted(running, own, side="right")
        rows[problems, :] = passed + rows[problems, :] if part.start else passed
        if part.stop < n:
            targets[problems, :] = own - running[-1]
    return xp.where(costly, rows, fallback[:, None])


def first_lowest(remaining: Array) -> Array:
    """Return the (batch, 1) first of the (batch, m) candidates that tie for the least cost."""
    xp = namespace(remaining)
    level = remaining <= xp.min(remaining, axis=1, keepdims=True) * (1 + SEED_TIE)
    return xp.argmax(xp.astype(level, xp.int8), axis=1, keepdims=True)


def greedy_seeds(
    block: Block, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
) -> Array:
    """See `Kernels.greedy_seeds`."""
    xp, X = namespace(block.X), block.X
    start = to_device_of(first, X)
    costs = xp.full(X.shape[:2], xp.inf, dtype=xp.float64)
    doubt = 8 * product_error(X.shape[2], UNIT64) / SEED_TIE

    def lowered(candidates: Array) -> Array:
        """Yield each tile's costs (problems, candidates, rows), were each candidate a seed."""
        points = take_rows(X, candidates)
        for tile, scores, norms in score_tiles(block, points, True):
            doubtful = scores <= norms * doubt
            scores = refine(block, tile, points, scores.mT, doubtful.mT).mT
            if block.weights is not None:
                scores *= block.weights[tile][:, None, :]
            yield tile, xp.minimum(scores, costs[tile][:, None, :])

    seeds = [start[:, None]]
    pending = lowered(seeds[0])
    for draws in uniforms:
        for tile, new in pending:
            costs[tile] = new[:, 0, :]
        candidates = draw(costs, draws, start)
        remaining, count = xp.zeros(candidates.shape, dtype=xp.float64), 0
        for tile, new in lowered(candidates):
            remaining[tile[0], :] += xp.sum(new, axis=2)
            count += 1
        best = first_lowest(remaining)
        seeds.append(take_rows(candidates[..., None], best)[..., 0])
        # With a single tile, the winner's costs are still at hand.
        pending = [(tile, take_rows(new, best))] if count == 1 else lowered(seeds[-1])
        tick()
    return xp.concat(seeds, axis=1)
