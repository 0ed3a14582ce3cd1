"""Decide which columns of a Parquet file are the features."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpukmeans.extras import require
from gpukmeans.wording import quoted

IDENTIFIER = re.compile(r"(?i:(.*[_ ])?id|index)|.*[a-z](Id|ID)")


def arrow(module: str = "pyarrow") -> Any:
    """Return pyarrow, or one of its modules."""
    return require(module, "parquet", "Reading Parquet")


def stored(kind: Any) -> Any:
    """Return the Arrow type that holds the values of `kind`, which may be a tensor type."""
    return getattr(kind, "storage_type", kind)


def is_list(kind: Any) -> bool:
    """Tell whether an Arrow type holds several values in each row."""
    types, kind = arrow().types, stored(kind)
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def number_dtype(kind: Any) -> np.dtype[Any] | None:
    """Return the dtype of an Arrow type's numbers, or of those in its lists, if it has any."""
    types = arrow().types
    kind = stored(kind).value_type if is_list(kind) else kind
    if types.is_decimal(kind):
        return np.dtype(np.float64)
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        return np.dtype({"halffloat": "float16", "float": "float32"}.get(str(kind), str(kind)))
    return None


def choose_columns(schema: Any, index: Sequence[Any], name: str) -> tuple[str, ...]:
    """Return the only list of numbers in the file `name`, or its numeric columns less `index`."""
    fields = [f for f in schema if number_dtype(f.type) is not None and f.name not in index]
    lists = [field.name for field in fields if is_list(field.type)]
    if len(lists) > 1:
        raise ValueError(
            f"{name} has several list columns: {quoted(lists)}. "
            f"Choose one, as in column={lists[0]!r}."
        )
    if lists:
        return (lists[0],)
    if not fields:
        raise ValueError(
            f"{name} has no numeric column and no list of numbers, only {quoted(schema.names)}. "
            "Convert the features to numbers."
        )
    names = [field.name for field in fields]
    for field in fields:
        if IDENTIFIER.fullmatch(field.name):
            raise ValueError(
                f"Column {field.name!r} of {name} looks like an identifier, which would distort "
                f"the clusters. Name the features with column=[...], from: {quoted(names)}."
            )
    return tuple(names)


def check_columns(schema: Any, columns: Sequence[str], name: str) -> list[Any]:
    """Return the Arrow types of `columns`, which must be numeric, or be one list of numbers."""
    kinds = []
    for column in columns:
        found = schema.get_all_field_indices(column)
        if len(found) != 1:
            raise ValueError(
                f"{name} has {len(found) or 'no'} columns named {column!r}. "
                f"Choose from: {quoted(schema.names)}."
            )
        kind = schema.field(found[0]).type
        if number_dtype(kind) is None:
            raise TypeError(
                f"Column {column!r} of {name} holds {kind} values. "
                "Choose numeric columns, or one list of numbers."
            )
        if is_list(kind) and len(columns) > 1:
            raise ValueError(
                f"Column {column!r} of {name} holds lists, so it cannot be joined with others. "
                f"Pass column={column!r} alone, or only numeric columns."
            )
        kinds.append(kind)
    return kinds
