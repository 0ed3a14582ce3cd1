"""The passes that come before any centre: bring rows to unit length, and measure them."""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.backend.arrays import (
    HostArray,
    as_float64,
    dense_copy,
    namespace,
    segment_add,
    to_device_of,
    to_host,
)
from gpukmeans.kernels.contract import ColumnStats
from gpukmeans.kernels.sparse.rows import SparseRows, spans


def unit_rows(X: SparseRows, dtype: str) -> SparseRows:
    """Return the rows that `View(unit=True)` gives. Those with no direction become NaN."""
    xp = namespace(X.data)
    result = xp.empty(X.data.shape, dtype=dtype)
    with np.errstate(all="ignore"):
        for rows in spans(X.lengths):
            part = X.part(rows)
            values = as_float64(part.data)
            # Magnitudes rank as their bits do, and CuPy has this atomic for integers.
            largest = xp.zeros(part.shape[1], dtype=xp.uint64)
            xp.maximum.at(largest, part.owners, xp.abs(values).view(xp.uint64))
            values = values / largest.view(xp.float64)[part.owners]
            values /= xp.sqrt(part.sums(values * values))[part.owners]
            result[int(X.indptr[rows.start]) : int(X.indptr[rows.stop])] = dense_copy(values, dtype)
    return X.holding(result)


def column_stats(X: SparseRows) -> ColumnStats:
    """Return the column statistics around zero of rows whose values are all finite."""
    xp = namespace(X.data)
    _, n, d = X.shape
    parts = [part for part in map(X.part, spans(X.lengths)) if part.data.shape[0]]
    largest, smallest = 0.0, math.inf
    for part in parts:
        sizes = xp.abs(as_float64(part.data))
        largest = max(largest, float(xp.max(sizes)))
        smallest = min(smallest, float(xp.min(xp.where(sizes > 0, sizes, math.inf))))
    if largest == 0:
        return stats(np.zeros(d), 0.0, n, largest, smallest)

    totals = xp.zeros((d, 2), dtype=xp.int64)  # integers add up alike in any order
    for part in parts:
        shares = xp.astype(as_float64(part.data) / largest * (2.0**62 / n), xp.int64)
        segment_add(totals, part.indices, xp.stack([shares, xp.ones_like(shares)], axis=1))
    sums, counts = to_host(totals).T
    mean = sums / 2.0**62 * largest
    squares = float(np.sum((n - counts) * mean * mean))
    means = to_device_of(mean, X.data)
    for part in parts:
        squares += float(xp.sum((as_float64(part.data) - means[part.indices]) ** 2))
    return stats(mean, squares, n, largest, smallest)


def stats(mean: HostArray, squares: float, n: int, largest: float, smallest: float) -> ColumnStats:
    """Return the statistics of n rows whose squared distances from `mean` add up to `squares`."""
    origin = np.zeros((1, len(mean)))
    variance = np.array([squares / (n * len(mean))])
    return ColumnStats(origin, np.array([largest]), mean[None], variance, largest, smallest)
