"""Weights: their range from 0 to 1, in which the exact sums hold them, and draws by them."""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    as_float64,
    few_to_host,
    namespace,
    over_rows,
    smallest,
    tiles,
    to_device_of,
    to_host,
)
from gpukmeans.kernels.generic.seeds import draw
from gpukmeans.kernels.grid import LIGHTEST_WEIGHT


def unit_of(heaviest: HostArray) -> HostArray:
    """Return the powers of two by which weights up to `heaviest` are divided."""
    unit: HostArray = np.ldexp(1.0, np.minimum(np.frexp(heaviest)[1], 1023))
    return unit


def normalized(
    weights: Array | None, unit: HostArray | None = None
) -> tuple[Array | None, HostArray | float]:
    """Return (batch, n) weights divided by `unit`, by default their own, and that unit."""
    if weights is None:
        return None, 1.0
    if unit is None:
        unit = unit_of(to_host(over_rows(namespace(weights).max, weights)))
    weights = as_float64(weights / to_device_of(unit, weights)[:, None])
    weights[weights < LIGHTEST_WEIGHT] = 0.0
    return weights, unit


def weighted(costs: Array, weights: Array | None) -> Array:
    """Multiply `costs` by `weights`, in place."""
    if weights is not None:
        costs *= weights
    return costs


def draw_rows(weights: Array | None, shape: tuple[int, ...], uniforms: HostArray) -> HostArray:
    """Return (batch, m) rows drawn in proportion to weight, with replacement."""
    if weights is None:
        return np.array(uniforms * shape[1], np.int64)
    weights = few_to_host(weights)
    return to_host(draw(weights, uniforms, namespace(weights).argmax(weights, axis=1)))


def draw_distinct(
    weights: Array | None, shape: tuple[int, ...], count: int, seed: int
) -> HostArray:
    """Draw rows by weight, without replacement.

    Rows repeat only if fewer than `count` have weight.
    """
    rng = np.random.default_rng(seed)
    batch, n = shape[:2]
    if weights is None:
        return np.stack([rng.choice(n, count, replace=False) for _ in range(batch)])
    return np.stack([np.resize(_race(own, count, rng), count) for own in to_host(weights)])


def _race(weights: HostArray, count: int, rng: np.random.Generator) -> HostArray:
    """Return the first rows to arrive, if each waits an exponential time at the rate of its weight.

    That is a draw without replacement, and it needs only one tile of the rows at a time.
    """
    rows, times = np.empty(0, np.int64), np.empty(0)
    for _, part in tiles(weights[None], 4):
        runners = part.start + np.flatnonzero(weights[part])
        rows = np.append(rows, runners)
        times = np.append(times, rng.standard_exponential(len(runners)) / weights[runners])
        if len(rows) > count:
            first = smallest(times, count)
            rows, times = rows[first], times[first]
    return rows[np.argsort(times)]
