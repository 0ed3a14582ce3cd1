"""Each column's offset and spread, for `scale=`. A weight counts as that many copies of a row."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gpukmeans.arrays import Array, HostArray, as_float64, beside, namespace, tiles, to_host
from gpukmeans.kernels.grid import LIGHTEST_WEIGHT
from gpukmeans.sources.blocks import PLAIN, Naming, lightest, refuse

SCALES = ("zscore", "minmax", "robust")
LARGEST_FLOAT = float(np.finfo(np.float64).max)


@dataclass(frozen=True)
class Moments:
    """Figures of some rows that have weight, each (batch, d)."""

    weight: HostArray
    mean: HostArray
    deviation: HostArray
    low: HostArray
    high: HostArray


def moments(X: Array, weights: Array | None, naming: Naming) -> Moments:
    """Measure the columns of X (batch, n, d), with weights of at most 1."""
    found: dict[int, list[Moments]] = {}
    for tile in tiles(X, 4 * X.shape[2]):
        # Columns lie along the last axis, where reductions are quick however few they are.
        columns = as_float64(X[(*tile, ...)].mT)
        if not bool(namespace(X).all(namespace(X).isfinite(columns))):
            refuse(X, PLAIN, naming, LARGEST_FLOAT)
        share = None if weights is None else weights[tile][:, None, :]
        found.setdefault(tile[0].start, []).append(_measure(columns, share))
    merged = [vars(merge(parts)) for parts in found.values()]
    return Moments(**{name: np.concatenate([m[name] for m in merged]) for name in merged[0]})


def moments_at(X: Array, weights: Array | None, naming: Naming) -> Moments:
    """As `moments`, for a block that starts where `naming` says, given the weights of all rows."""
    if weights is not None:
        weights = beside(weights[:, naming.first : naming.first + X.shape[1]], X)
    return moments(X, weights, naming)


def _measure(columns: Array, weights: Array | None) -> Moments:
    xp = namespace(columns)
    if weights is None:
        low, high = xp.min(columns, axis=2), xp.max(columns, axis=2)
        weight = xp.full_like(low, columns.shape[2])
    else:
        low = xp.min(xp.where(weights > 0, columns, xp.inf), axis=2)
        high = xp.max(xp.where(weights > 0, columns, -xp.inf), axis=2)
        weight = xp.sum(weights, axis=2) + xp.zeros_like(low)
    # Within -1 to 1, no square overflows or underflows.
    first, last = (xp.where(weight > 0, end, 0.0) for end in (low, high))
    middle, radius = first / 2 + last / 2, last / 2 - first / 2
    radius, total = xp.where(radius > 0, radius, 1.0), xp.where(weight > 0, weight, 1.0)
    values = columns - middle[..., None]
    if weights is not None:
        values = xp.where(weights > 0, values, 0.0)
    values /= radius[..., None]
    mean = xp.sum(values if weights is None else values * weights, axis=2) / total
    values -= mean[..., None]
    values *= values if weights is None else values * weights
    figures = weight, middle + mean * radius, xp.sqrt(xp.sum(values, axis=2) / total) * radius
    return Moments(*map(to_host, (*figures, low, high)))


def merge(parts: Iterable[Moments]) -> Moments:
    """Return the moments of all the parts' rows together."""
    weight, mean, deviation, low, high = map(
        np.array, zip(*(vars(part).values() for part in parts), strict=True)
    )
    total = weight.sum(axis=0)
    share = weight / np.where(total > 0, total, 1.0)
    anchor = np.take_along_axis(mean, share.argmax(axis=0)[None], axis=0)[0]
    middle = anchor + (share * (mean - anchor)).sum(axis=0)
    spread = np.hypot.reduce(np.sqrt(share) * np.hypot(deviation, mean - middle), axis=0)
    return Moments(total, middle, spread, low.min(axis=0), high.max(axis=0))


def offset_and_spread(scale: str, found: Moments) -> tuple[HostArray, HostArray]:
    """Return the figures of "zscore" or "minmax". A constant column becomes 0."""
    constant = found.low == found.high
    if scale == "zscore":
        offset, spread = np.where(constant, found.low, found.mean), found.deviation
    else:
        offset, spread = found.low, found.high - found.low
    return offset, np.where(constant | (spread == 0), 1.0, spread)


def median_and_range(X: Array, weights: Array | None) -> tuple[HostArray, HostArray]:
    """Return the (batch, d) medians and interquartile ranges of finite X, with 1 for 0."""
    found = [
        _quartiles(X[b, ...].mT, None if weights is None else weights[b, :])
        for b in range(X.shape[0])
    ]
    low, median, high = np.stack(found, axis=1)
    return median, np.where(high > low, high - low, 1.0)


def _quartiles(columns: Array, weights: Array | None) -> HostArray:
    """Interpolate linearly, as NumPy does, in the list that repeats each value by its weight."""
    xp, (d, n) = namespace(columns), columns.shape
    if weights is None:
        places, fractions = _places(n)
        picks, found = beside(places.astype(np.int64), columns), []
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
        marks, found = beside(places / step, weights), []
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
