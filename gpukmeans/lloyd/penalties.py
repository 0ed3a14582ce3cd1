"""Find the k intervals of least inertia, by a search for the penalty at which k are best.

The least inertia of sorted values is convex in the number of intervals. So some penalty for each
interval makes k of them a best choice, and a pass at one penalty needs no table of k × n costs
(Aggarwal, Schieber and Tokuyama, 1994).
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.intervals import Intervals, SortedValues

Cut = Callable[[SortedValues, HostArray, HostArray], Intervals]

# A pass adds penalties to costs, so one that ends this far below its penalty has lost their digits.
DWARFED = 1024.0
ROUNDING = 1e-12  # of a pass's total
WIDE = 4.0  # a ratio of the limits on the penalty, below which guesses seldom save a pass
# Smooth data cost C / k², so the penalty for k is 2C / k³. C is the cost of one interval for evenly
# spread values, and up to 2.7 times that for normal ones. A poor guess only costs more passes.
FIRST_GUESS = 3.5
# A long problem takes its first guess from a search among pools of its values. More pools guess
# better, and take longer.
LEAST_POOLED = 2**15
POOLS_AN_INTERVAL = 256


def best_intervals(rows: SortedValues, k: int, cut: Cut) -> HostArray:
    """Return (batch, n) marks at the ends of the best k intervals, or at all of fewer values."""
    fewer, more, _ = _search(rows, k, cut)
    for b in np.flatnonzero(fewer.counts < k):
        _splice(fewer.ends[b], more.ends[b], k - fewer.counts[b])
    return fewer.ends


def _search(rows: SortedValues, k: int, cut: Cut) -> tuple[Intervals, Intervals, HostArray]:
    """Return cuts into at most k and more than k intervals, and the last penalties tried.

    Either the first has k intervals, or both are best at one penalty.
    """
    fewer, more = _extremes(rows)
    highest = np.full(len(rows.lengths), np.inf)  # limits on the penalty that is sought
    lowest = np.zeros(len(rows.lengths))
    penalties = FIRST_GUESS * fewer.costs / k**3
    for b in np.flatnonzero(rows.lengths >= max(LEAST_POOLED, 4 * POOLS_AN_INTERVAL * k)).tolist():
        penalties[b] = _search(_pooled(rows, b, POOLS_AN_INTERVAL * k), k, cut)[2][0]
    left = np.flatnonzero((more.counts > k) & (fewer.costs > 0) & (k > 1))
    tied = np.zeros(len(left), bool)
    paces = np.zeros(len(left))
    while len(left):
        tried = penalties[left]
        found = cut(rows, left, tried)
        few = found.counts <= k
        news = (fewer.counts[left] < found.counts) & (found.counts < more.counts[left])
        # A `fewer` from a far higher penalty need not have been the best of its count.
        known = fewer.costs[left] + tried * fewer.counts[left]
        beaten = found.costs + tried * found.counts < known * (1 - ROUNDING)
        # No further interval saves more than all the cost that is left.
        reached = np.where(few, np.minimum(tried, 2 * found.costs), tried)
        for side, limits, own in ((fewer, highest, few), (more, lowest, ~few)):
            for field, values in zip((*side, limits), (*found, reached), strict=True):
                field[left[own]] = values[own]
        vague = few & (tried > DWARFED * found.costs)
        settled = (found.counts == k) | (tied & ~news & ~beaten)
        going = np.where(vague, found.costs > 0, ~settled)
        # The steps double while they keep to one direction.
        directions = np.where(few, -1.0, 1.0)
        paces = np.where(paces * directions > 0, 2 * paces, directions)
        with np.errstate(over="ignore", divide="ignore"):
            guesses = reached * (found.counts / k) ** (3 * np.abs(paces))
        guesses, tied = _within(guesses, news, lowest[left], highest[left])
        # At this penalty the two sides tie. If nothing between them does better, all there tie.
        chords = (fewer.costs - more.costs)[left] / (more.counts - fewer.counts)[left]
        guesses = np.where(tied, np.maximum(chords, 0.0), guesses)
        del found, values
        left = left[going]
        penalties[left] = guesses[going]
        tied = tied[going]
        paces = paces[going]
    return fewer, more, penalties


def _within(
    guesses: HostArray, news: HostArray, lowest: HostArray, highest: HostArray
) -> tuple[HostArray, HostArray]:
    """Return the next penalties between the known limits, and where guessing is of no more use."""
    wide = highest > WIDE * lowest
    usable = (lowest < guesses) & (guesses < highest) & (news | wide)
    halving = ~usable & wide & (lowest > 0) & (highest < np.inf)
    middles = np.sqrt(lowest) * np.sqrt(np.where(halving, highest, 0.0))
    return np.where(halving, middles, guesses), ~usable & ~halving


def _extremes(rows: SortedValues) -> tuple[Intervals, Intervals]:
    """Return the cuts into one interval, and into one for each value."""
    batch, n = rows.values.shape
    gaps = rows.values - rows.values[:, :1]
    weights = np.broadcast_to(1.0, gaps.shape) if rows.weights is None else rows.weights
    masses = np.full(batch, n) if rows.weights is None else weights.sum(axis=1)
    gaps -= (np.einsum("bn,bn->b", gaps, weights) / masses)[:, None]
    costs = np.einsum("bn,bn->b", gaps, gaps if rows.weights is None else gaps * weights)
    del gaps
    ends = np.zeros((batch, n), bool)
    ends[np.arange(batch), rows.lengths - 1] = True
    every = np.ones((batch, n), bool) if rows.weights is None else weights > 0
    one = Intervals(ends, np.ones(batch, np.int64), costs)
    return one, Intervals(every, rows.lengths.copy(), np.zeros(batch))


def _pooled(rows: SortedValues, b: int, count: int) -> SortedValues:
    """Return problem b as up to `count` pools of equal length, cut again at as many equal steps."""
    length = rows.lengths[b]
    values = rows.values[b, :length]
    by_value = values.searchsorted(np.linspace(values[0], values[-1], count))
    starts = np.union1d(np.arange(count) * length // count, by_value)
    sizes = np.diff(starts, append=length)
    weights = sizes if rows.weights is None else np.add.reduceat(rows.weights[b, :length], starts)
    middles = values[starts + sizes // 2]
    return SortedValues(middles[None], weights.astype(np.float64)[None], np.array([len(starts)]))


def _splice(fewer: HostArray, more: HostArray, wanted: int) -> None:
    """Give `fewer` the first cuts of `more`, so that it gains `wanted` intervals.

    Where `more` first gets further ahead, one of its intervals lies within one of `fewer`. Crossing
    over there adds nothing to the two's summed cost, so if both are best at a penalty, so is this.
    """
    ahead = np.cumsum(more.view(np.int8) - fewer.view(np.int8), dtype=np.int32) > wanted
    crossing = ahead.argmax() if ahead.any() else len(fewer)
    fewer[:crossing] = more[:crossing]
