"""The Chebyshev distance. A centre descends towards the point of least summed distance.

That sum is convex, but has an edge wherever a row's two farthest columns tie, and there descent
along a column or a gradient stalls. `NormPasses.pulls` rounds the edges off over a width. Centres
follow the pulls, and the width narrows as the pulls come into balance, as they do at the minimum.
A centre moves only if its cluster's true cost falls. The steps are worked out on the host.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, dense_copy, dtype_name, to_device_of, to_host
from gpukmeans.kernels.contract import Block, Totals, Update, Updater
from gpukmeans.kernels.distance import Distance, Norm
from gpukmeans.kernels.generic.norms import NormPasses, RowTotals
from gpukmeans.metrics.norms import NormMetric, NormUpdater

QUICK_PASSES = 2  # while clusters still change, more are better spent on another iteration
# Once no row moves, or quick steps shift the centres by less than `fit`'s default `tol`, the loop
# may stop. So clusters are then solved, in rounds of passes that each narrow the width anew.
SLOW_SHIFT = 1e-4
MOST_ROUNDS, MOST_PASSES = 6, 100
LEAST_GAIN = 1e-3  # a round that lowers a cluster's cost by a smaller share is its last
# Widths in a round, as shares of the cluster's median distance. Finer ones cost more passes.
WIDEST, FINEST = 0.5, 1e-3
# The width keeps to this many step lengths. Less narrows it sooner, but can stall on an edge.
WIDTH_IN_STEPS = 16.0
# Limits on its change in a pass: least, most after a step that overshot, and most after any other.
NARROWING, AFTER_OVERSHOOT, WIDENING = 0.5, 0.6, 1.3
SAFE_STRIDE = 0.5  # in widths; opposite pulls can trade places within a longer step
MOMENTUM = 0.7  # more follows a narrow valley faster, and settles more slowly
# Where a cost is flat, its rounding must not move a centre: a GPU's sums round otherwise.
TIE = 1e-11
TINY = 1e-280  # dividing a pull by a smaller width could overflow


class Chebyshev(NormMetric):
    """The largest difference in any column."""

    name = "chebyshev"
    distance = Distance(Norm.LINF)

    def variance(self, cost: Any, d: int) -> Any:
        return cost / d * cost

    def spread(self, cost: Any, d: int) -> Any:
        return cost

    def updater(self, block: Block, k: int) -> Updater:
        return Descent(block, k)


METRIC = Chebyshev()


class Descent(NormUpdater):
    """Keeps each cluster's width and stride from one update to the next."""

    def __init__(self, block: Block, k: int) -> None:
        super().__init__(block, k)
        self._widths, self._strides = np.zeros((2, *self._versions.shape))
        self._unsolved = np.ones(self._versions.shape, bool)

    def __call__(self, totals: Totals, centers: Array, running: HostArray) -> Update:
        update = super().__call__(totals, centers, running)
        passes = cast("RowTotals", totals).passes

        def learnt() -> HostArray:
            _, changed, replaced = self._changes(passes, centers)
            return np.stack([changed, replaced, self._widths, self._strides, self._unsolved])

        def learn(arrays: HostArray) -> None:
            changed, replaced, self._widths, self._strides, unsolved = arrays.copy()
            versions = self._changes(passes, centers)[0]
            self._versions = np.where(replaced, -1, versions + (changed > 0))
            self._unsolved = unsolved > 0

        return replace(update, learnt=learnt, learn=learn)

    def move(
        self,
        passes: NormPasses,
        centers: Array,
        scale: HostArray,
        costs: HostArray,
        changed: HostArray,
        replaced: HostArray,
    ) -> Array:
        self._unsolved |= changed
        fresh = (scale > 0) & changed & (replaced | (self._widths <= TINY))
        if fresh.any():
            widths = WIDEST * _radii(passes, centers, scale * fresh)
            self._widths[fresh] = self._strides[fresh] = widths[fresh]
        start = to_host(centers).astype(np.float64)
        points = self._quick_steps(passes, start, scale * changed)
        centers, costs = _cheaper(passes, centers, costs, points)

        shifts = np.square(to_host(centers) - start).sum(axis=(1, 2))
        ending = ~changed.any(axis=1) | (shifts <= SLOW_SHIFT * passes.block.stats.variance)
        wanted = self._unsolved & ending[:, None] & (scale > 0)
        self._unsolved &= ~wanted
        for _ in range(MOST_ROUNDS):
            if not wanted.any():
                break
            before = costs
            centers, costs = _cheaper(
                passes, centers, costs, _solve(passes, centers, scale * wanted)
            )
            wanted &= costs < before * (1 - LEAST_GAIN)
        return centers

    def _quick_steps(self, passes: NormPasses, points: HostArray, scale: HostArray) -> HostArray:
        """Step with strides fitted to the curvature, which suits the smooth cost of many rows."""
        active = (scale > 0) & (self._widths > TINY)
        widths = self._widths
        strides = self._strides
        step = np.zeros_like(points)
        slope = np.zeros_like(widths)
        for _ in range(QUICK_PASSES if active.any() else 0):
            net, mass = _balance(passes, points, widths, scale * active)
            ahead = (net * step).sum(axis=2)
            # The secant rule: this share of the slope along the last step is left after it.
            left = np.divide(ahead, slope, out=np.zeros_like(slope), where=slope > 0)
            strides = strides / np.clip(1 - left, 0.5, 4.0)
            strides = np.where(slope > 0, np.maximum(strides, SAFE_STRIDE * widths), strides)
            step = net / mass * strides[..., None]
            points = points + step
            slope = (net * step).sum(axis=2)
            widths = np.where(active, _adjusted(widths, step, mass, ahead), widths)
        self._widths, self._strides = widths, strides
        return points


def _solve(passes: NormPasses, centers: Array, scale: HostArray) -> HostArray:
    """Return the points after a round of safe strides with momentum, which can follow edges."""
    points = to_host(centers).astype(np.float64)
    radii = _radii(passes, centers, scale)
    widths = WIDEST * radii
    step = np.zeros_like(points)
    for _ in range(MOST_PASSES):
        active = widths > FINEST * radii + TINY
        if not active.any():
            break
        net, mass = _balance(passes, points, widths, scale * active)
        ahead = (net * step).sum(axis=2)
        step *= (MOMENTUM * (ahead > 0))[..., None]
        step += net / mass * (SAFE_STRIDE * widths)[..., None]
        points += step
        widths = _adjusted(widths, step, mass, ahead)
    return points


def _radii(passes: NormPasses, centers: Array, scale: HostArray) -> HostArray:
    """Return the clusters' median distances, or 0 where `scale` is. No outlier can stretch them.

    A centre with more than half of the weight on it is the best there is.
    """
    zeros = to_device_of(np.zeros((*scale.shape, 1)), centers)
    return to_host(passes.medians(passes.costs(centers)[..., None], zeros, scale))[..., 0]


def _balance(
    passes: NormPasses, points: HostArray, widths: HostArray, scale: HostArray
) -> tuple[HostArray, HostArray]:
    """Return each column's net pull, and the sum of its two pulls, which is at least 1."""
    up, down = passes.pulls(points, np.maximum(widths, TINY), scale)
    return up - down, np.maximum(up + down, 1.0)


def _adjusted(widths: HostArray, step: HostArray, mass: HostArray, ahead: HostArray) -> HostArray:
    """Return the next widths. `ahead` is negative where the step before this one overshot."""
    length = (np.abs(step) * mass).sum(axis=2) / mass.sum(axis=2)
    most = np.where(ahead < 0, AFTER_OVERSHOOT, WIDENING) * widths
    adjusted: HostArray = np.minimum(np.maximum(WIDTH_IN_STEPS * length, NARROWING * widths), most)
    return adjusted


def _cheaper(
    passes: NormPasses, centers: Array, costs: HostArray, points: HostArray
) -> tuple[Array, HostArray]:
    """Return the centres with `points` in place of those that cost more, and their costs."""
    trials = dense_copy(to_device_of(points, centers), dtype_name(centers))
    found = passes.totals(trials)[1]
    better = found < costs * (1 - TIE)
    centers = passes.xp.where(to_device_of(better, centers)[..., None], trials, centers)
    return centers, np.where(better, found, costs)
