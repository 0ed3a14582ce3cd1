"""Measure the data in one pass."""

from __future__ import annotations

import math
import sys

import numpy as np

from gpukmeans.arrays import Array, HostArray, as_float64, beside, namespace, tiles, to_host
from gpukmeans.kernels.base import Frame

TEMPORARIES = 8  # made for each tile; together they should stay in cache


def survey(X: Array, origin: HostArray) -> Frame:
    """Return the frame of X around `origin`."""
    xp = namespace(X)
    batch, n, d = X.shape
    shift = beside(origin, X)[:, None, :]
    sums = xp.zeros((batch, d), dtype=xp.float64)
    squares, radius = xp.zeros(batch, dtype=xp.float64), xp.zeros(batch, dtype=xp.float64)
    largest, smallest = 0.0, math.inf
    with np.errstate(all="ignore"):  # NaN and inf surface in the radius
        for problems, rows in tiles(X, TEMPORARIES * d):
            values = as_float64(X[problems, rows, :])
            size = xp.abs(values)
            largest = max(largest, float(xp.max(size)))
            size += xp.astype(size == 0, xp.float64) * sys.float_info.max  # quicker than `where`
            smallest = min(smallest, float(xp.min(size)))
            values = values - shift[problems, ...]
            radius[problems] = xp.maximum(radius[problems], xp.max(xp.abs(values), axis=(1, 2)))
            sums[problems, :] += xp.sum(values, axis=1)
            squares[problems] += xp.sum(values * values, axis=(1, 2))
    sums, smallest = to_host(sums), smallest if largest else math.inf
    variance = mean_variance(sums, to_host(squares), n)
    return Frame(origin, to_host(radius), sums / n, variance, largest, smallest)


def mean_variance(sums: HostArray, squares: HostArray, n: int) -> HostArray:
    """Return the mean column variance from column sums (batch, d) and all squares (batch,)."""
    with np.errstate(all="ignore"):
        variance: HostArray = (squares / n - ((sums / n) ** 2).sum(axis=1)) / sums.shape[1]
    return np.maximum(variance, 0)
