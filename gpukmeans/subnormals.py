"""Convert CuPy arrays to and from float64 without losing subnormal float32 values.

CuPy compiles its kernels to flush those to zero, so they are converted through their bits.
The NumPy functions below dispatch to CuPy.
"""

from __future__ import annotations

from typing import Any

import numpy as np

SMALLEST_NORMAL, SMALLEST = 2.0**-126, 2.0**-149


def widen(array: Any) -> Any:
    """Return `array` in row-major float64."""
    if array.dtype.itemsize == 2 and array.dtype.name == "bfloat16":
        array = (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    wide = array.astype(np.float64, order="C", copy=False)
    if array.dtype == np.float32:
        bits = array.view(np.int32)
        size = (bits & 0x7FFFFFFF) * SMALLEST
        np.copyto(wide, np.copysign(size, bits), where=size < SMALLEST_NORMAL)
    return wide


def narrow(array: Any) -> Any:
    """Return float64 `array` rounded to float32."""
    size, bits = abs(array), array.astype(np.float32, order="C").view(np.int32)
    tiny = np.rint(size.clip(0, SMALLEST_NORMAL) / SMALLEST).astype(np.int32)
    np.copyto(bits, bits & -(2**31) | tiny, where=size < SMALLEST_NORMAL)
    return bits.view(np.float32)
