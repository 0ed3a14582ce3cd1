"""Steps on CuPy arrays that `cupy.fuse` turns into one launch each.

The compiler may contract a product and a sum into one rounding, so a step whose bits must match
other devices' has only one of the two.
"""

from __future__ import annotations

import functools
import operator
from typing import Any

import cupy
import numpy as np

SMALLEST_NORMAL, SMALLEST = 2.0**-126, 2.0**-149
TERMS_A_LAUNCH = 16  # each count up to this compiles a kernel of its own


def widen(array: Any) -> Any:
    """Return `array` in row-major float64.

    CuPy flushes subnormal float32 values to zero, so those are converted through their bits.
    """
    if array.dtype.itemsize == 2 and array.dtype.name == "bfloat16":
        array = (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    if array.dtype == np.float32:
        return _widened(array, array.view(np.int32))
    return array.astype(np.float64, order="C", copy=False)


def narrow(array: Any) -> Any:
    """Return float64 `array` rounded to float32, subnormal values included."""
    return _narrowed(array, array.astype(np.float32, order="C").view(np.int32)).view(np.float32)


def add_in_order(terms: list[Any]) -> Any:
    """Return the sum of arrays of one shape, from left to right."""
    total = terms[0]
    step = TERMS_A_LAUNCH - 1
    for start in range(1, len(terms), step):
        total = _added(total, *terms[start : start + step])
    return total


@cupy.fuse()
def squared_gaps(left: Any, right: Any) -> Any:
    """Return Σ (left − right)² over the last of four axes, which broadcast, with no temporary."""
    gaps = left - right
    return cupy.sum(gaps * gaps, axis=3)


@cupy.fuse()
def summed_gaps(left: Any, right: Any) -> Any:
    """As `squared_gaps`, for Σ |left − right|."""
    return cupy.sum(cupy.abs(left - right), axis=3)


@cupy.fuse()
def widest_gaps(left: Any, right: Any) -> Any:
    """As `squared_gaps`, for max |left − right|."""
    return cupy.max(cupy.abs(left - right), axis=3)


@cupy.fuse()
def _added(*terms: Any) -> Any:
    return functools.reduce(operator.add, terms)


@cupy.fuse()
def _widened(values: Any, bits: Any) -> Any:
    size = (bits & 0x7FFFFFFF).astype(np.float64) * SMALLEST
    tiny = cupy.copysign(size, bits.astype(np.float64))
    return cupy.where(size < SMALLEST_NORMAL, tiny, values.astype(np.float64))


@cupy.fuse()
def _narrowed(values: Any, bits: Any) -> Any:
    size = cupy.abs(values)
    tiny = cupy.rint(cupy.fmin(size, SMALLEST_NORMAL) / SMALLEST).astype(np.int32)
    return cupy.where(size < SMALLEST_NORMAL, bits & -(2**31) | tiny, bits)
