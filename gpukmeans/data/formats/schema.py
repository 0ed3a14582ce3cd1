"""Decide which columns of a Parquet file are the features."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.backend.errors import Argument, Message
from gpukmeans.backend.extras import require
from gpukmeans.backend.wording import quoted
from gpukmeans.data.columns import is_index


def arrow(module: str = "pyarrow") -> Any:
    """Return pyarrow, or one of its modules."""
    return require(module, "parquet", "Reading Parquet")


def stored(kind: Any) -> Any:
    """Return the Arrow type that holds the values of `kind`, which may be a tensor type."""
    return getattr(kind, "storage_type", kind)


def is_list(kind: Any) -> bool:
    """Tell whether an Arrow type holds several values in each row."""
    types = arrow().types
    kind = stored(kind)
    lists = (types.is_list, types.is_large_list, types.is_fixed_size_list, is_spark)
    return any(is_that(kind) for is_that in lists)


def is_spark_vector(fields: Sequence[str]) -> bool:
    """Tell whether a record with these fields is how Spark ML stores a dense or sparse vector."""
    return list(fields) == ["type", "size", "indices", "values"]


def is_spark(kind: Any) -> bool:
    """Tell whether an Arrow type is such a record."""
    return bool(arrow().types.is_struct(kind)) and is_spark_vector([field.name for field in kind])


def spark_sizes(vectors: Any) -> HostArray:
    """Return the length of each of Spark's vectors, in an Arrow array without nulls."""
    kinds, sizes, _, values = vectors.flatten()
    stored = values.value_lengths().fill_null(0).to_numpy()
    return np.asarray(np.where(kinds.to_numpy() == 0, sizes.fill_null(0).to_numpy(), stored))


def spark_rows(vectors: Any) -> HostArray:
    """Return those vectors as dense (n, d) rows. Spark marks the sparse ones with type 0."""
    kinds, _, indices, values = vectors.flatten()
    sizes = spark_sizes(vectors)
    if sizes.min() != sizes.max():
        raise ValueError(
            f"Spark's vectors have both {sizes.min()} and {sizes.max()} values. Give them one size."
        )
    rows = np.zeros((len(sizes), sizes[0]))
    sparse = kinds.to_numpy() == 0
    places = np.flatnonzero(sparse)
    stored, dense = values.take(places), values.take(np.flatnonzero(~sparse))
    rows[~sparse] = dense.flatten().to_numpy(False).reshape(-1, sizes[0])
    owners = np.repeat(places, stored.value_lengths().fill_null(0).to_numpy())
    rows[owners, indices.take(places).flatten().to_numpy()] = stored.flatten().to_numpy(False)
    return rows


def number_dtype(kind: Any) -> np.dtype[Any] | None:
    """Return the dtype of an Arrow type's numbers, or of those in its lists, if it has any."""
    types = arrow().types
    kind = kind.field("values").type if is_spark(kind) else kind
    kind = stored(kind).value_type if is_list(kind) else kind
    if types.is_decimal(kind):
        return np.dtype(np.float64)
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        return np.dtype({"halffloat": "float16", "float": "float32"}.get(str(kind), str(kind)))
    return None


def choose_columns(schema: Any, index: Sequence[Any], name: str) -> tuple[str, ...]:
    """Return the only list of numbers in the file `name`, or its numeric columns less `index`."""
    fields = [f for f in schema if number_dtype(f.type) is not None and not is_index(f.name, index)]
    lists = [field.name for field in fields if is_list(field.type)]
    if len(lists) > 1:
        raise ValueError(
            Message(
                f"{name} has several list columns: {quoted(lists)}. Choose one, as in ",
                Argument("columns", lists[0]),
                ".",
            )
        )
    if lists:
        return (lists[0],)
    if not fields:
        raise ValueError(
            f"{name} has no numeric column and no list of numbers, only {quoted(schema.names)}. "
            "Convert the features to numbers."
        )
    return tuple(field.name for field in fields)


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
                Message(
                    f"Column {column!r} of {name} holds lists, so it cannot be joined with "
                    "others. Pass ",
                    Argument("columns", column),
                    " alone, or only numeric columns.",
                )
            )
        kinds.append(kind)
    return kinds
