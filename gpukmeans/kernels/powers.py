"""The Yeo–Johnson transform, which evens out a skewed column, and its inverse.

With t = ln(1 + |x|), it is (exp(λt) − 1) / λ from 0 up, and its mirror image for 2 − λ below 0.
It runs on the host, so that every device gets the same bits.
"""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import HostArray

# A negative power bounds the transform. A value beyond that bound comes back from this near to it.
NEAREST_BOUND = 2.0**-52


def yeo_johnson(values: HostArray, powers: HostArray) -> HostArray:
    """Return the transform of float64 `values`, by the `powers` that broadcast against them."""
    own = _signed(values, powers)
    logs = np.log1p(np.abs(values))
    with np.errstate(all="ignore"):
        bent = np.expm1(own * logs)
        bent /= own
    np.copyto(bent, logs, where=own == 0)
    np.copysign(bent, values, out=bent)
    # An infinite value stays so, to be refused, although a negative power would bound it.
    np.copyto(bent, values, where=(powers == 1) | np.isinf(values))
    result: HostArray = bent
    return result


def undo_yeo_johnson(values: HostArray, powers: HostArray) -> HostArray:
    """Return the values whose `yeo_johnson` these are."""
    own = _signed(values, powers)
    sizes = np.abs(values)
    with np.errstate(all="ignore"):
        logs = np.log1p(np.maximum(own * sizes, NEAREST_BOUND - 1)) / own
        sizes = np.expm1(np.where(own == 0, sizes, logs))
    return np.where(powers == 1, values, np.copysign(sizes, values))


def _signed(values: HostArray, powers: HostArray) -> HostArray:
    """Return the power that applies on each value's side of 0."""
    negative = values < 0
    return np.where(negative, 2 - powers, powers) if negative.any() else powers
