"""Each column's range, mean and standard deviation, in the same bits however the rows are cut."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    as_float64,
    download,
    namespace,
    tiles,
    to_device_of,
    to_host,
)
from gpukmeans.data.sources.blocks import PLAIN, Naming, lightest, refuse
from gpukmeans.kernels.choice import choose_kernels
from gpukmeans.kernels.contract import Block, ColumnStats
from gpukmeans.kernels.grid import Grid
from gpukmeans.kernels.rounding import UNIT64
from gpukmeans.kernels.views import View

LARGEST_FLOAT = float(np.finfo(np.float64).max)
LARGEST_TERM = 16.0  # the square of a gap between two values from -2 to 2
PASSES = 8  # for choosing kernels: array calls take as long as this many assignments

# Of a block's (batch, m, d) rows, their weights of at most 1, and their naming.
Measure = Callable[[Array, Array | None, Naming], Any]


@dataclass(frozen=True)
class Reading:
    """Which of a column's values count, and how they are read."""

    gaps: bool = False  # a NaN is left out, and not refused
    fences: tuple[HostArray, HostArray] | None = None  # (batch, d); values outside are left out
    powers: HostArray | None = None  # as in `View`

    @property
    def omits(self) -> bool:
        """Whether a row may count in some columns only."""
        return self.gaps or self.fences is not None

    def values(self, X: Array, problems: slice) -> Array:
        """Return the rows X of these `problems`, with NaN for each value that is left out."""
        if self.fences is not None:
            X = as_float64(X)
            low, high = (to_device_of(fence[problems, None], X) for fence in self.fences)
            X = namespace(X).where((low <= X) & (high >= X), X, np.nan)
        return X if self.powers is None else View(powers=self.powers[problems]).apply(X)


@dataclass(frozen=True)
class Columns:
    """The columns of some rows. Only rows with weight count, and all figures are (batch, d)."""

    sweep: Callable[[Measure], Iterable[Any]]  # one pass, which measures each block
    n: int
    weights: Array | None  # of all rows
    kernels: str
    reading: Reading = field(default_factory=Reading)

    def extremes(self) -> tuple[HostArray, HostArray]:
        """Return the least and the greatest values, or refuse any that is not finite.

        Where no value counts, they are inf and −inf.
        """
        lows, highs = zip(*self.sweep(functools.partial(_extremes, self.reading)), strict=True)
        return functools.reduce(np.minimum, lows), functools.reduce(np.maximum, highs)

    def mean(self, low: HostArray, high: HostArray) -> HostArray:
        """Return the means, from exact sums in one pass, given the `extremes`."""
        offset, unit = _normalising(low, high)
        mean: HostArray = offset + self._average(offset, unit, None) * unit
        return mean

    def mean_and_deviation(self, low: HostArray, high: HostArray) -> tuple[HostArray, HostArray]:
        """Return the means and, from a second pass, the standard deviations."""
        offset, unit = _normalising(low, high)
        mean = self._average(offset, unit, None)
        return offset + mean * unit, np.sqrt(self._average(offset, unit, mean)) * unit

    def _average(self, offset: HostArray, unit: HostArray, middle: HostArray | None) -> HostArray:
        batch, d = offset.shape
        view = View(offset, unit)
        if self.reading.omits:  # a gap adds 0 to its column's sum, and 1 to that of its mark
            view = replace(view, fill=offset, gap_marks=np.ones(batch))
        # The farthest row gives a term of 1/4 or more, and n roundings must vanish beside it.
        grid = Grid.covering(LARGEST_TERM, 1 / self.n, "float64", self.n, lightest(self.weights))
        measure = functools.partial(_sums, self.kernels, self.n, grid, self.reading, view, middle)
        sums = grid.join(sum(self.sweep(measure)))
        weights = sums[:, -1:] / grid.one
        if self.reading.omits:
            weights = np.maximum(weights - sums[:, d : 2 * d], weights * UNIT64)
        average: HostArray = sums[:, :d] / weights
        return average


def _normalising(low: HostArray, high: HostArray) -> tuple[HostArray, HostArray]:
    """Return the offsets and units that bring values between these extremes within −2 to 2.

    There no square overflows, and none that matters underflows.
    """
    offset = np.clip(0.0, low, high)
    return offset, np.ldexp(0.5, np.frexp(np.maximum(high - offset, offset - low))[1])


def _extremes(
    reading: Reading, X: Array, weights: Array | None, naming: Naming
) -> tuple[HostArray, HostArray]:
    xp = namespace(X)
    batch, _, d = X.shape
    low, high = np.full((batch, d), np.inf), np.full((batch, d), -np.inf)
    for tile in tiles(X, 4 * d):
        # Columns lie along the last axis, where reductions are quick however few they are.
        values = as_float64(reading.values(X[(*tile, ...)], tile[0]).mT)
        if bool(xp.any(xp.isinf(values) if reading.omits else ~xp.isfinite(values))):
            view = View(fill=np.zeros((batch, d))) if reading.gaps else PLAIN
            refuse(X, view, naming, LARGEST_FLOAT)
        if weights is not None:
            values = xp.where(weights[tile][:, None, :] > 0, values, np.nan)
        least, most = _range(values)
        low[tile[0]] = np.fmin(low[tile[0]], least)
        high[tile[0]] = np.fmax(high[tile[0]], most)
    return low, high


def _range(values: Array) -> list[HostArray]:
    """Return the least and the greatest along the last axis, among values that are not NaN."""
    if isinstance(values, np.ndarray):
        return [np.fmin.reduce(values, axis=-1), np.fmax.reduce(values, axis=-1)]
    xp = namespace(values)
    known = ~xp.isnan(values)
    least = xp.min(xp.where(known, values, xp.inf), axis=-1)
    return download(least, xp.max(xp.where(known, values, -xp.inf), axis=-1))


def _sums(
    name: str,
    n: int,
    grid: Grid,
    reading: Reading,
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
    width = view.width(d)
    sums = np.zeros((batch, grid.limbs, width + 1), np.int64)
    for tile in tiles(X, d):
        values = kernels.view(reading.values(X[(*tile, ...)], tile[0]), view.of(tile[0]), "float64")
        own = None
        if weights is not None:  # a row without weight may lie anywhere
            own = as_float64(weights[tile])
            values = xp.where(own[..., None] > 0, values, 0.0)
        if middle is not None:
            values[..., :d] -= to_device_of(middle[tile[0], None], X)
            if reading.omits:
                values[..., :d] *= 1 - values[..., d : 2 * d]
            values *= values
        zeros = np.zeros((values.shape[0], width))
        stats = ColumnStats(
            zeros, zeros[:, 0] + LARGEST_TERM, zeros, zeros[:, 0], LARGEST_TERM, 0.0
        )
        totaller = kernels.totaller(Block(values, own, stats, grid), 1)
        parts = totaller.total(xp.zeros(values.shape[:2], dtype=xp.int32))
        sums[tile[0]] += to_host(parts).sum(axis=0)[:, 0]
    return sums
