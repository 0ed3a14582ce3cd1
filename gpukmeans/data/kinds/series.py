"""Read one column of a table, a narwhals series, as numbers. `label` names it in errors."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import HostArray

NOT_NUMBERS = {
    **dict.fromkeys(["String", "Binary"], "text"),
    **dict.fromkeys(["Categorical", "Enum"], "categories"),
    **dict.fromkeys(["Date", "Datetime", "Time", "Duration"], "dates or times"),
    "Struct": "records",
}


def listed_shape(series: Any, label: str) -> tuple[int, ...]:
    """Return (width,) for a column of lists, and () for one of numbers. Refuse any other."""
    dtype = series.dtype
    if dtype.is_numeric() or str(dtype) == "Boolean":
        return ()
    _refuse_nulls(series[:1], label, 0)
    kind = NOT_NUMBERS.get(type(dtype).__name__)
    if kind is not None:
        raise _not_numbers(label, kind)
    first = series[:1].to_list()[0]
    if isinstance(first, numbers.Number | np.bool_):
        return ()
    if not isinstance(first, list | tuple | np.ndarray):
        raise _not_numbers(label, f"{type(first).__name__} values")
    if np.ndim(first) != 1 or not len(first):
        raise _not_numbers(label, "empty or nested lists")
    return (len(first),)


def read(series: Any, shape: tuple[int, ...], label: str, start: int) -> HostArray:
    """Return the (n, *shape) values of a column's rows from `start` on, as a view if it can be."""
    dtype = series.dtype
    if not dtype.is_float():  # a missing float becomes NaN, which the survey of the rows finds
        _refuse_nulls(series, label, start)
    if dtype.is_integer() and str(dtype).endswith("128"):  # NumPy has none so wide
        import narwhals

        series = series.cast(narwhals.Float64)
    try:
        values: HostArray = _lists(series, *shape) if shape else series.to_numpy()
        if values.dtype == object:
            if any(isinstance(value, str | bytes) for value in values.flat):
                raise TypeError("some are text")
            values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise _not_numbers(label, f"values that cannot be read ({error})") from error
    if values.dtype.kind not in "biuf":
        raise _not_numbers(label, f"{values.dtype} values")
    return values


def _lists(series: Any, width: int) -> Any:
    """Return the (n, width) values of a column of lists."""
    native = series.to_native()
    if series.implementation.is_polars() and series.dtype.is_nested():
        fixed = hasattr(series.dtype, "size")
        _check_lengths(width if fixed else native.list.len().to_numpy(), width)
        return (native if fixed else native.list.to_array(width)).to_numpy()
    if series.implementation.is_pyarrow() or hasattr(native.dtype, "pyarrow_dtype"):
        import pyarrow.compute

        lists = native if series.implementation.is_pyarrow() else pyarrow.array(native)
        lists = lists.cast(getattr(lists.type, "storage_type", lists.type))  # of a tensor type
        _check_lengths(np.asarray(pyarrow.compute.list_value_length(lists)), width)
        return np.asarray(pyarrow.compute.list_flatten(lists)).reshape(-1, width)
    lists = series.to_list()
    _check_lengths(np.fromiter(map(len, lists), np.int64), width)
    return np.array(lists)


def _check_lengths(lengths: Any, width: int) -> None:
    if np.any(lengths != width):
        raise ValueError(f"its lists have both {width} and {lengths[lengths != width][0]} items")


def _refuse_nulls(series: Any, label: str, start: int) -> None:
    if series.null_count():
        row = start + int(series.is_null().to_numpy().argmax())
        raise ValueError(
            f"{label} has a missing value at row {row}. Drop or fill missing values first."
        )


def _not_numbers(label: str, kind: str) -> TypeError:
    return TypeError(
        f"{label} holds {kind}, but must hold numbers, or lists of numbers of one length. "
        "Drop or convert the column, or name the features with columns=."
    )
