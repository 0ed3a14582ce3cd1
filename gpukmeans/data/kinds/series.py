"""Read a table's column, a narwhals series, as numbers or codes. `label` names it in errors."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.data.validation import center_dtype

NOT_NUMBERS = {
    **dict.fromkeys(["String", "Binary"], "text"),
    **dict.fromkeys(["Categorical", "Enum"], "categories"),
    **dict.fromkeys(["Date", "Datetime", "Time", "Duration"], "dates or times"),
    "Struct": "records",
}


def is_category(series: Any, named: bool) -> bool:
    """Return whether a column is categorical, or is text that the caller `named` as a feature."""
    kind = type(series.dtype).__name__
    if kind == "Object":
        return named and any(isinstance(value, str) for value in _first(series))
    return kind in ("Categorical", "Enum") or (named and kind == "String")


def factorized(series: Any) -> tuple[list[Any], HostArray]:
    """Return the values that a column holds, and each row's place among them, or −1 for a null."""
    native = series.to_native()
    if series.implementation.is_polars():
        distinct = native.drop_nulls().unique()
        text = native.cast(str)
        codes = text.replace_strict(distinct.cast(str), range(len(distinct)), default=-1)
        return distinct.to_list(), codes.cast(int).to_numpy()
    if series.implementation.is_pyarrow():
        native = native.cast(getattr(native.type, "value_type", native.type))  # drops unused values
        coded = native.combine_chunks().dictionary_encode()
        return coded.dictionary.to_pylist(), coded.indices.fill_null(-1).to_numpy()
    codes, distinct = native.factorize()
    return distinct.tolist(), codes


def listed_shape(series: Any, label: str) -> tuple[int, ...]:
    """Return (width,) for a column of lists, and () for one of numbers. Refuse any other."""
    dtype = series.dtype
    if dtype.is_numeric() or str(dtype) == "Boolean":
        return ()
    if series.null_count() == len(series):  # nothing but gaps, whatever type was guessed for them
        return ()
    kind = NOT_NUMBERS.get(type(dtype).__name__)
    if kind is not None:
        raise _not_numbers(label, kind)
    (first,) = _first(series)
    if isinstance(first, numbers.Number | np.bool_):
        return ()
    if not isinstance(first, list | tuple | np.ndarray):
        raise _not_numbers(label, f"{type(first).__name__} values")
    if np.ndim(first) != 1 or not len(first):
        raise _not_numbers(label, "empty or nested lists")
    return (len(first),)


def read(series: Any, shape: tuple[int, ...], label: str) -> HostArray:
    """Return a column's (n, *shape) values, as a view if it can be. A null becomes NaN."""
    if series.dtype.is_float() or not series.null_count():
        return _values(series, shape, label)
    present = ~series.is_null().to_numpy()
    known = _values(series.drop_nulls(), shape, label) if present.any() else np.empty((0, *shape))
    values = np.full((len(series), *shape), np.nan, center_dtype(known))
    values[present] = known
    return values


def _values(series: Any, shape: tuple[int, ...], label: str) -> HostArray:
    dtype = series.dtype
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


def _first(series: Any) -> list[Any]:
    """Return the first value that is not null, in a list that is empty if there is none."""
    known = series.drop_nulls() if series[:1].null_count() else series
    return list(known[:1].to_list())


def _not_numbers(label: str, kind: str) -> TypeError:
    return TypeError(
        f"{label} holds {kind}, but must hold numbers, or lists of numbers of one length. "
        "Drop or convert the column, or name the features with columns=."
        + " Text that a fit names there is a category."
        * (kind == "text")
    )
