"""Each column's offset and spread, for `scale=`. A weight counts as that many copies of a row."""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    as_float64,
    namespace,
    tiles,
    to_device_of,
    to_host,
    with_device_of,
)
from gpukmeans.data.moments import Columns
from gpukmeans.data.sources.blocks import lightest
from gpukmeans.kernels.grid import LIGHTEST_WEIGHT

SCALES = ("zscore", "minmax", "robust", "power")


def offset_and_spread(
    scale: str, columns: Columns, low: HostArray, high: HostArray
) -> tuple[HostArray, HostArray]:
    """Return the figures of any scale but "robust", given the extremes. A constant becomes 0."""
    offset, spread = (
        (low, high - low) if scale == "minmax" else columns.mean_and_deviation(low, high)
    )
    return offset, np.where(spread == 0, 1.0, spread)


def median_and_range(
    X: Array, weights: Array | None, gaps: bool = False
) -> tuple[HostArray, HostArray]:
    """Return the (batch, d) medians and interquartile ranges, with 1 for 0.

    X is finite, but for any NaN if it has `gaps`.
    """
    quartiles = _known_quartiles if gaps else _quartiles
    with with_device_of(X):
        weights = None if weights is None else to_device_of(weights, X)
        found = [
            quartiles(X[b, ...].mT, None if weights is None else weights[b, :])
            for b in range(X.shape[0])
        ]
    low, median, high = np.stack(found, axis=1)
    return median, np.where(high > low, high - low, 1.0)


def _known_quartiles(columns: Array, weights: Array | None) -> HostArray:
    """Return the `_quartiles` of each column's values that are not NaN."""
    found = []
    for j in range(columns.shape[0]):
        values = as_float64(columns[j, :])
        known = ~namespace(values).isnan(values)
        found.append(
            _quartiles(values[known][None, :], None if weights is None else weights[known])
        )
    return np.concatenate(found, axis=1)


def _quartiles(columns: Array, weights: Array | None) -> HostArray:
    """Interpolate linearly, as NumPy does, in the list that repeats each value by its weight."""
    xp = namespace(columns)
    d, n = columns.shape
    if weights is None:
        places, fractions = _places(n)
        picks = to_device_of(places.astype(np.int64), columns)
        found = []
        for _, strip in tiles(columns[None, ...], 2 * n):
            values = as_float64(columns[strip, :])
            # CuPy has a much faster sort for one axis alone.
            values = xp.sort(values[0, :] if values.shape[0] == 1 else values, stable=False)
            found.append(xp.reshape(xp.take(values, picks, axis=-1), (-1, 6)))
    else:
        least = lightest(weights[None, :]) or 1.0
        # Fractional weights are counted in units of the lightest, as far as float64 can count.
        unit = max(min(1.0, least), float(xp.max(weights)) * LIGHTEST_WEIGHT)
        # Whole numbers of steps add up exactly, in whatever order a GPU takes them.
        step = 2.0 ** (math.frexp(float(xp.sum(weights / unit)))[1] - 52)
        places, fractions = _places(float(xp.sum(xp.round(weights / unit / step))) * step)
        marks = to_device_of(places / step, weights)
        found = []
        for j in range(d):
            order = xp.argsort(as_float64(columns[j, :]))
            ends = xp.take(weights, order)
            ends /= unit
            ends /= step
            ends = xp.round(ends)
            ends = xp.cumulative_sum(ends)
            # A row of no weight ends where the one before it does, and so is never found.
            picks = xp.take(order, xp.searchsorted(ends, marks, side="right"))
            found.append(as_float64(xp.take(columns[j, :], picks))[None, :])
            del order, ends  # before the next column's are made
    below, above = to_host(xp.concat(found)).T.reshape(2, 3, d)
    result: HostArray = below + (above - below) * fractions[:, None]
    return result


def _places(count: float) -> tuple[HostArray, HostArray]:
    """Return the places below and then above the quartiles, and how far between them they lie."""
    places, fractions = np.divmod(np.array([0.25, 0.5, 0.75]) * (count - 1), 1)
    return np.concatenate([places, places + (fractions > 0)]), fractions
