"""Measure the data in one pass."""

from __future__ import annotations

import math
import sys
from dataclasses import replace

import numpy as np
from array_api_compat import is_cupy_array

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    as_float64,
    download,
    namespace,
    tiles,
    to_device_of,
)
from gpukmeans.kernels.contract import ColumnStats

TEMPORARIES = 8  # made for each tile; together they should stay in the host's cache
VAST_RANGE = 2.0**80  # of magnitudes, within which a grid has hardly a limb to spare


def column_stats(X: Array, origin: HostArray) -> ColumnStats:
    """Return the column statistics of X around `origin`."""
    batch, n, d = X.shape
    shift = to_device_of(origin, X)[:, None, :]
    sums, squares, radius = np.zeros((batch, d)), np.zeros(batch), np.zeros(batch)
    largest, smallest = 0.0, math.inf
    with np.errstate(all="ignore"):  # NaN and inf surface in the radius
        for problems, rows in tiles(X, d if is_cupy_array(X) else TEMPORARIES * d):
            most, least, reach, total, square = _measure(X[problems, rows, :], shift[problems, ...])
            largest = max(largest, float(most))
            smallest = min(smallest, float(least))
            radius[problems] = np.maximum(radius[problems], reach)
            sums[problems] += total
            squares[problems] += square
    variance = mean_variance(sums, squares, n)
    return ColumnStats(
        origin, radius, sums / n, variance, largest, smallest if largest else math.inf
    )


def _measure(rows: Array, shift: Array) -> list[HostArray]:
    xp = namespace(rows)
    values = as_float64(rows)
    size = xp.abs(values)
    largest = xp.max(size)
    if isinstance(size, np.ndarray):  # quicker than its `where`
        size += (size == 0) * sys.float_info.max
    else:
        size = xp.where(size == 0, xp.inf, size)
    smallest = xp.min(size)
    del size
    values = values - shift
    radius = xp.max(xp.abs(values), axis=(1, 2))
    sums = xp.sum(values, axis=1)
    values *= values
    return download(largest, smallest, radius, sums, xp.sum(values, axis=(1, 2)))


def mean_variance(sums: HostArray, squares: HostArray, n: int) -> HostArray:
    """Return the mean column variance from column sums (batch, d) and all squares (batch,)."""
    with np.errstate(all="ignore"):
        variance: HostArray = (squares / n - ((sums / n) ** 2).sum(axis=1)) / sums.shape[1]
    return np.maximum(variance, 0)


def with_exponents(stats: ColumnStats, X: Array) -> ColumnStats:
    """Return X's statistics with its `exponents`, if X is on the host and those may save limbs."""
    if not (stats.largest > VAST_RANGE * stats.smallest and isinstance(X, np.ndarray)):
        return stats
    parts = (np.frexp(as_float64(X[tile])) for tile in tiles(X, X.shape[2]))
    found = (np.unique(exponents[fractions != 0]).tolist() for fractions, exponents in parts)
    return replace(stats, exponents=frozenset().union(*found))
