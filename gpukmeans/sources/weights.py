"""Weights: their range from 0 to 1, in which the exact sums hold them, and draws by them."""

from __future__ import annotations

import numpy as np

from gpukmeans.arrays import Array, HostArray, as_float64, beside, namespace, over_rows, to_host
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
    weights = as_float64(weights / beside(unit, weights)[:, None])
    weights[weights < LIGHTEST_WEIGHT] = 0.0
    return weights, unit


def weighted(costs: Array, weights: Array | None) -> Array:
    """Multiply `costs` by `weights`, in place."""
    if weights is not None:
        costs *= weights
    return costs


def draw_rows(weights: Array | None, shape: tuple[int, ...], uniforms: HostArray) -> HostArray:
    """See `Source.draw`."""
    if weights is None:
        return np.array(uniforms * shape[1], np.int64)
    heaviest = namespace(weights).argmax(weights, axis=1)
    return to_host(draw(weights, beside(uniforms, weights), heaviest))


def draw_distinct(
    weights: Array | None, shape: tuple[int, ...], count: int, seed: int
) -> HostArray:
    """See `Source.draw_distinct`. Rows repeat only if fewer than `count` have weight."""
    rng, (batch, n) = np.random.default_rng(seed), shape[:2]
    if weights is None:
        return np.stack([rng.choice(n, count, replace=False) for _ in range(batch)])
    picks = []
    for own in to_host(weights):
        shares = own / own.sum()
        possible = min(count, int(np.count_nonzero(shares)))
        picks.append(np.resize(rng.choice(n, possible, replace=False, p=shares), count))
    return np.stack(picks)
