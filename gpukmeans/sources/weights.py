"""Bring weights to the range from 0 to 1, in which the exact sums hold them."""

from __future__ import annotations

import numpy as np

from gpukmeans.arrays import Array, HostArray, as_float64, beside, namespace, over_rows, to_host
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
