"""Check a matrix of distances, and make a source of it or take its columns for a query."""

from __future__ import annotations

import math

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    as_float64,
    concatenated,
    namespace,
    tiles,
    to_device_of,
)
from gpukmeans.data.sources.blocks import Naming, bad_value
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.kernels.precomputed import MatrixKernels
from gpukmeans.kernels.rounding import LARGEST_VALUE
from gpukmeans.metrics.base import Metric

# Of the largest distance. Those from float32 products leave up to this much on the diagonal.
DIAGONAL_ERROR = 1e-3


def matrix_source(X: Array, weights: Array | None, metric: Metric, naming: Naming) -> MemorySource:
    """Return the source whose rows are the row numbers of X (1, n, n)."""
    xp = namespace(X)
    largest = _check_distances(X, naming)
    numbers = xp.arange(X.shape[1])
    diagonal = as_float64(X[0, ...][numbers, numbers])
    row = int(xp.argmax(diagonal))
    own = float(diagonal[row])
    if own > DIAGONAL_ERROR * largest:
        raise ValueError(
            f"X has {own:g} at {naming(row, row)}, but for metric='precomputed' a row's distance "
            "to itself is 0. Pass distances, not similarities, or set the diagonal to 0."
        )
    rows = xp.astype(numbers, xp.float64)[None, :, None]
    return MemorySource.of(rows, weights, metric.on(MatrixKernels(X[0, ...])), "float64")


def to_medoids(X: Array, medoids: HostArray, naming: Naming) -> Array:
    """Return in float64 the (batch, k) columns `medoids` of distances X to the fitted rows."""
    xp = namespace(X)
    parts = []
    for b, columns in enumerate(medoids):
        _check_distances(X[b : b + 1, ...], naming)
        parts.append(xp.take(X[b : b + 1, ...], to_device_of(columns, X), axis=2))
    return as_float64(concatenated(parts))


def _check_distances(X: Array, naming: Naming) -> float:
    """Return the largest value of X, or refuse the first that is no distance."""
    xp = namespace(X)
    largest = 0.0
    for _, rows in tiles(X, X.shape[2]):
        values = as_float64(X[0, rows, :])
        most = float(xp.max(values))
        if not (float(xp.min(values)) >= 0 and most <= LARGEST_VALUE):
            faults = xp.nonzero(~((values >= 0) & (values <= LARGEST_VALUE)))
            row, column = (int(axis[0]) for axis in faults)
            value = float(values[row, column])
            place = naming(rows.start + row, column)
            raise ValueError(
                f"Negative values in data: X has {value:g} at {place}, but metric='precomputed' "
                "takes distances. If that is only rounding, pass X.clip(0)."
                if -math.inf < value < 0
                else bad_value(value, place)
            )
        largest = max(largest, most)
    return largest
