"""Each column's offset and spread, for `scale=`. A weight counts as that many copies of a row."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gpukmeans.arrays import Array, HostArray, as_float64, beside, namespace, tiles, to_host
from gpukmeans.sources.blocks import PLAIN, Naming, refuse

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
    batch, _, d = X.shape
    quartiles = np.empty((3, batch, d))
    for b, j in np.ndindex(batch, d):
        quartiles[:, b, j] = _quartiles(
            as_float64(X[b, :, j]), None if weights is None else weights[b, :]
        )
    spread = quartiles[2] - quartiles[0]
    return quartiles[1], np.where(spread > 0, spread, 1.0)


def _quartiles(column: Array, weights: Array | None) -> HostArray:
    """Interpolate linearly, as NumPy does, in the list that repeats each value by its weight."""
    xp = namespace(column)
    if weights is None:
        ordered, count = xp.sort(column, stable=False), float(column.shape[0])
    else:
        column, weights = column[weights > 0], weights[weights > 0]
        order = xp.argsort(column)
        ordered = xp.take(column, order)
        ends = xp.cumulative_sum(xp.take(weights, order)) / min(1.0, float(xp.min(weights)))
        count = float(ends[-1])
    places, fractions = np.divmod(np.array([0.25, 0.5, 0.75]) * (count - 1), 1)
    places = np.concatenate([places, places + 1])
    if weights is not None:
        places = to_host(xp.searchsorted(ends, beside(places, ends), side="right"))
    picks = np.minimum(places, column.shape[0] - 1).astype(np.int64)
    below, above = to_host(xp.take(ordered, beside(picks, ordered))).reshape(2, 3)
    result: HostArray = below + (above - below) * fractions
    return result
