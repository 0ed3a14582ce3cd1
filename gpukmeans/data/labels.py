"""Number the caller's labels, whatever their values."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpukmeans.backend.arrays import HostArray, to_host
from gpukmeans.backend.interop import adopt


def check_labels(labels: Any, n: int) -> HostArray:
    """Return (n,) int32 numbers from 0 up, without gaps, that are equal where `labels` are."""
    values = as_array(labels)
    if values.shape not in ((n,), (n, 1)):
        raise ValueError(
            f"labels has shape {values.shape}, but X has {n} rows. Give one label a row, such as "
            "the `labels` of a fit."
        )
    values = values.reshape(n)
    distinct, numbers = _numbered(values)
    if distinct.dtype == object:
        missing = np.array([_is_missing(value) for value in distinct])
    else:
        missing = distinct != distinct
    if missing.any():
        row = int(np.argmax(missing[numbers]))
        raise ValueError(
            f"labels has a missing value ({values[row]}) at row {row}. Drop such rows, or give "
            "them a label."
        )
    return numbers.astype(np.int32, copy=False)


def as_array(labels: Any) -> HostArray:
    """Return labels of any library as a NumPy array, with each value as it was."""
    if hasattr(labels, "__dlpack__") and not isinstance(labels, np.ndarray):
        return to_host(adopt(labels, "labels"))
    values = np.asarray(adopt(labels, "labels") if hasattr(labels, "filled") else labels)
    # NumPy would turn 1 and "1" in a list into the same text.
    mixed = isinstance(labels, list | tuple) and values.dtype.kind in "SU"
    return np.array(labels, object) if mixed else values


def _numbered(values: HostArray) -> tuple[HostArray, HostArray]:
    """Return the distinct values, and each value's place among them."""
    if values.dtype == object:  # they may have no order
        places = {value: place for place, value in enumerate(dict.fromkeys(values))}
        numbers = np.fromiter(map(places.__getitem__, values), np.int32, len(values))
        return np.fromiter(places, object, len(places)), numbers
    if np.can_cast(values.dtype, np.int64):
        least, greatest = int(values.min()), int(values.max())
        if greatest - least <= len(values):  # counting is far quicker than sorting
            offsets = np.subtract(values, least, dtype=np.int64)
            present = np.bincount(offsets) > 0
            return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[offsets]
    distinct = np.unique(values)
    return distinct, np.searchsorted(distinct, values)


def _is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA has no truth value
        return True
