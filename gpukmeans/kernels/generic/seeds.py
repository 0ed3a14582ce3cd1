"""Weighted draws of rows, and greedy k-means++ on top of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    Tile,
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


class SeedCosts(Protocol):
    """Each row's weighted cost at its nearest seed: all that k-means++ asks of the rows."""

    def add(self, seed: Array, choice: Array | None) -> None:
        """Make the (batch, 1) rows seeds. `choice` is their place among the latest candidates."""

    def draw(self, uniforms: HostArray, fallback: Array) -> Array:
        """Return (batch, m) rows drawn in proportion to cost, or else `fallback`."""

    def remaining(self, candidates: Array) -> Array:
        """Return the (batch, m) total costs, were each of the rows just drawn a seed."""


def greedy_seeds(
    costs: SeedCosts, first: Array, uniforms: HostArray, tick: Callable[[], None]
) -> Array:
    """Return the (batch, k) rows of greedy k-means++, as `Kernels.greedy_seeds` defines it."""
    seeds = [first[:, None]]
    choice = None
    for draws in uniforms:
        costs.add(seeds[-1], choice)
        candidates = costs.draw(draws, first)
        choice = first_lowest(costs.remaining(candidates))
        seeds.append(take_rows(candidates[..., None], choice)[..., 0])
        tick()
    return namespace(first).concat(seeds, axis=1)


class DenseSeedCosts:
    """`SeedCosts` from matrix products, measured again where rounding could decide a tie."""

    def __init__(self, block: Block) -> None:
        xp = self._xp = namespace(block.X)
        self._block = block
        self._costs = xp.full(block.X.shape[:2], xp.inf, dtype=xp.float64)
        self._kept: tuple[Tile, Array] | None = None  # the candidates' costs, if one tile has all

    def add(self, seed: Array, choice: Array | None) -> None:
        if self._kept is None:
            for tile, new in self._lowered(seed):
                self._costs[tile] = new[:, 0, :]
        else:
            self._costs[self._kept[0]] = take_rows(self._kept[1], choice)[:, 0, :]

    def draw(self, uniforms: HostArray, fallback: Array) -> Array:
        return draw(self._costs, uniforms, fallback)

    def remaining(self, candidates: Array) -> Array:
        totals = self._xp.zeros(candidates.shape, dtype=self._xp.float64)
        for count, (tile, new) in enumerate(self._lowered(candidates)):
            totals[tile[0], :] += self._xp.sum(new, axis=2)
            self._kept = None if count else (tile, new)
        return totals

    def _lowered(self, candidates: Array) -> Iterator[tuple[Tile, Array]]:
        """Yield each tile's costs (problems, candidates, rows), were each candidate a seed."""
        block = self._block
        points = take_rows(block.X, candidates)
        doubt = 8 * product_error(points.shape[2], UNIT64) / SEED_TIE
        for tile, scores, norms in score_tiles(block, points, True):
            doubtful = scores <= norms * doubt
            scores = refine(block, tile, points, scores.mT, doubtful.mT).mT
            if block.weights is not None:
                scores *= block.weights[tile][:, None, :]
            yield tile, self._xp.minimum(scores, self._costs[tile][:, None, :])
