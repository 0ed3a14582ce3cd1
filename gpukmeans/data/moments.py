"""Each column's range, mean and standard deviation, in the same bits however the rows are cut."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    as_float64,
    namespace,
    tiles,
    to_device_of,
    to_host,
)
from gpukmeans.data.sources.blocks import PLAIN, Naming, lightest, refuse
from gpukmeans.kernels.choice import choose_kernels
from gpukmeans.kernels.contract import Block, ColumnStats
from gpukmeans.kernels.grid import Grid
from gpukmeans.kernels.views import View

LARGEST_FLOAT = float(np.finfo(np.float64).max)
LARGEST_TERM = 16.0  # the square of a gap between two values from -2 to 2
PASSES = 8  # for choosing kernels: array calls take as long as this many assignments

# Of a block's (batch, m, d) rows, their weights of at most 1, and their naming.
Measure = Callable[[Array, Array | None, Naming], Any]


@dataclass(frozen=True)
class Columns:
    """The columns of some rows. Only rows with weight count, and all figures are (batch, d)."""

    sweep: Callable[[Measure], Iterable[Any]]  # one pass, which measures each block
    n: int
    weights: Array | None  # of all rows
    kernels: str

    def extremes(self) -> tuple[HostArray, HostArray]:
        """Return the least and the greatest values, or refuse any that is not finite."""
        lows, highs = zip(*self.sweep(_extremes), strict=True)
        return functools.reduce(np.minimum, lows), functools.reduce(np.maximum, highs)

    def mean_and_deviation(self, low: HostArray, high: HostArray) -> tuple[HostArray, HostArray]:
        """Return them from exact sums, in a pass each, given the `extremes`."""
        offset = np.clip(0.0, low, high)
        # Within -2 to 2, no square overflows, and none that matters underflows.
        unit = np.ldexp(0.5, np.frexp(np.maximum(high - offset, offset - low))[1])
        mean = self._average(View(offset, unit), None)
        return offset + mean * unit, np.sqrt(self._average(View(offset, unit), mean)) * unit

    def _average(self, view: View, middle: HostArray | None) -> HostArray:
        # The farthest row gives a term of 1/4 or more, and n roundings must vanish beside it.
        grid = Grid.covering(LARGEST_TERM, 1 / self.n, "float64", self.n, lightest(self.weights))
        measure = functools.partial(_sums, self.kernels, self.n, grid, view, middle)
        sums = grid.join(sum(self.sweep(measure)))
        average: HostArray = sums[:, :-1] / (sums[:, -1:] / grid.one)
        return average


def _extremes(X: Array, weights: Array | None, naming: Naming) -> tuple[HostArray, HostArray]:
    xp = namespace(X)
    batch, _, d = X.shape
    low, high = np.full((batch, d), np.inf), np.full((batch, d), -np.inf)
    for tile in tiles(X, 4 * d):
        # Columns lie along the last axis, where reductions are quick however few they are.
        least = most = as_float64(X[(*tile, ...)].mT)
        if not bool(xp.all(xp.isfinite(least))):
            refuse(X, PLAIN, naming, LARGEST_FLOAT)
        if weights is not None:
            counts = weights[tile][:, None, :] > 0
            least, most = xp.where(counts, least, xp.inf), xp.where(counts, most, -xp.inf)
        low[tile[0]] = np.minimum(low[tile[0]], to_host(xp.min(least, axis=2)))
        high[tile[0]] = np.maximum(high[tile[0]], to_host(xp.max(most, axis=2)))
    return low, high


def _sums(
    name: str,
    n: int,
    grid: Grid,
    view: View,
    middle: HostArray | None,
    X: Array,
    weights: Array | None,
    naming: Naming,
) -> HostArray:
    """Return the limbs of the viewed values, or their squared gaps from `middle`, and weights."""
    xp = namespace(X)
    batch, _, d = X.shape
    kernels = choose_kernels(name, X, 1, PASSES, n)
    sums = np.zeros((batch, grid.limbs, d + 1), np.int64)
    for tile in tiles(X, d):
        values = kernels.view(X[(*tile, ...)], view.of(tile[0]), "float64")
        own = None
        if weights is not None:  # a row without weight may lie anywhere
            own = as_float64(weights[tile])
            values = xp.where(own[..., None] > 0, values, 0.0)
        if middle is not None:
            values -= to_device_of(middle[tile[0], None], X)
            values *= values
        zeros = np.zeros((values.shape[0], d))
        stats = ColumnStats(
            zeros, zeros[:, 0] + LARGEST_TERM, zeros, zeros[:, 0], LARGEST_TERM, 0.0
        )
        totaller = kernels.totaller(Block(values, own, stats, grid), 1)
        parts = totaller.total(xp.zeros(values.shape[:2], dtype=xp.int32))
        sums[tile[0]] += to_host(parts).sum(axis=0)[:, 0]
    return sums
