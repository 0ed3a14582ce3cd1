"""Survey rows, refuse those that cannot be clustered, and make a block of the rest."""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.arrays import Array, HostArray, as_float64, dtype_name, namespace, tiles, to_host
from gpukmeans.kernels.base import Block, Kernels
from gpukmeans.kernels.grid import Grid
from gpukmeans.kernels.rounding import LARGEST_VALUE, SMALLEST_SPREAD

# The origin only has to lie amid the rows: it keeps rechecks rare and changes no label.
ORIGIN_ROWS = 31


def robust_origin(X: Array) -> HostArray:
    """Return the (batch, d) column medians of a few evenly spaced rows."""
    sample = as_float64(to_host(X[:, :: -(-X.shape[1] // ORIGIN_ROWS), :]))
    return np.sort(sample, axis=1)[:, sample.shape[1] // 2].copy()


def make_block(X: Array, weights: Array | None, kernels: Kernels, origin: HostArray) -> Block:
    """Return the block of X (batch, n, d) and weights in [0, 1]."""
    frame = kernels.survey(X, origin)
    if not (np.isfinite(frame.radius).all() and frame.largest <= LARGEST_VALUE):
        raise ValueError(_first_fault(X))
    lightest = None
    if weights is not None:
        xp = namespace(weights)
        lightest = float(xp.min(xp.where(weights > 0, weights, 1.0)))
    grid = Grid.covering(frame.largest, frame.smallest, dtype_name(X), X.shape[1], lightest)
    return Block(X, weights, frame, grid)


def check_spread(radius: HostArray) -> None:
    """Refuse rows so close together that all their squared distances would be zero."""
    if ((radius > 0) & (radius < SMALLEST_SPREAD)).any():
        raise ValueError(
            f"X's values differ by less than {SMALLEST_SPREAD:.0e}, so their squared distances "
            "underflow float64. Multiply X by a constant first."
        )


def _first_fault(X: Array) -> str:
    """Return the message for the first value that is not finite, or is too large."""
    xp = namespace(X)
    for problems, rows in tiles(X, X.shape[2]):
        values = as_float64(X[problems, rows, :])
        faults = xp.nonzero(~(xp.abs(values) <= LARGEST_VALUE))
        if faults[0].shape[0]:
            b, row, column = (int(axis[0]) for axis in faults)
            value = float(values[b, row, column])
            place = f"row {rows.start + row}, column {column}"
            if X.shape[0] > 1:
                place += f" of problem {problems.start + b}"
            if math.isfinite(value):
                return (
                    f"X has {value:g} at {place}, and squared distances overflow float64 beyond "
                    f"{LARGEST_VALUE:.0e}. Drop such values, or divide X by a constant."
                )
            fault = "a NaN" if math.isnan(value) else f"an infinite value ({value})"
            return f"X has {fault} at {place}. Drop or fill missing values first."
    return "X changed while it was being read. Do not write to it during the call."
