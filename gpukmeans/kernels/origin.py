"""The point from which the filter measures rows and centres."""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, as_float64, to_host

# The origin only has to lie amid the rows: it keeps rechecks rare and changes no label.
ORIGIN_ROWS = 31


def origin_rows(n: int) -> slice:
    """Return the few evenly spaced rows from which `robust_origin` is taken."""
    return slice(0, n, -(-n // ORIGIN_ROWS))


def robust_origin(X: Array) -> HostArray:
    """Return the (batch, d) column medians of a few evenly spaced rows."""
    sample = as_float64(to_host(X[:, origin_rows(X.shape[1]), :]))
    origin: HostArray = np.sort(sample, axis=1)[:, sample.shape[1] // 2].copy()
    return origin
