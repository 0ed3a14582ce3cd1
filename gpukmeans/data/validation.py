"""Check the caller's arguments, and name the cause and the fix when one is wrong."""

from __future__ import annotations

import math
import numbers
import os
import re
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import (
    Array,
    as_float64,
    dense_copy,
    dtype_name,
    namespace,
    over_rows,
    with_device_of,
)
from gpukmeans.backend.errors import Argument, Data, Message
from gpukmeans.backend.interop import adopt
from gpukmeans.data.categories import EncodedColumns
from gpukmeans.kernels.rounding import LARGEST_VALUE

NARROW = {"float32", "float16", "bfloat16", "bool", "int8", "uint8", "int16", "uint16"}
WIDE = {"float64", "int32", "uint32", "int64", "uint64"}
MOST_TRIMMED = 0.5  # beyond it, the outliers would be the majority


def numeric(values: Any, name: str) -> Array:
    """Return `values` as an array of real numbers, without a copy where it is one already."""
    array = adopt(values, name)
    kind = dtype_name(array)
    if kind in NARROW or kind in WIDE:
        return array
    if kind in ("float96", "float128"):
        return as_float64(array)
    if kind.startswith("complex"):
        raise TypeError(f"{name} is complex. Put the real and imaginary parts in separate columns.")
    raise TypeError(
        f"{name} must hold real numbers, not {kind} values. "
        "Drop text and date columns, or convert them to numbers."
    )


def check_rows(X: Any) -> tuple[Array, bool]:
    """Return X with shape (batch, n, d), and whether the caller gave the batch axis."""
    array = numeric(X, "X")
    shape = tuple(array.shape)
    if 0 in shape:
        missing = "columns" if len(shape) > 1 and 0 not in shape[:-1] else "rows"
        raise ValueError(f"X has no {missing} (its shape is {shape}). Pass at least one.")
    if len(shape) == 1:
        raise ValueError(
            f"X is 1-D, with shape {shape}, but must be 2-D: (rows, columns). "
            "Use X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
        )
    if len(shape) not in (2, 3):
        raise ValueError(
            f"X has shape {shape}. Reshape it to (rows, columns), or to (batch, rows, columns) "
            "for independent problems."
        )
    return (array, True) if len(shape) == 3 else (array[None, ...], False)


def check_layout(shape: tuple[int, ...], dtype: Any) -> Array:
    """As `check_rows`, for rows that are not at hand. Return a stand-in that takes no memory."""
    return check_rows(np.broadcast_to(np.zeros((), dtype), shape))[0]


def center_dtype(X: Array) -> str:
    """Return the name of the dtype of X's centres."""
    return "float64" if dtype_name(X) in WIDE else "float32"


def check_count(value: Any, name: str, most: int | None = None, of: str = "") -> int:
    """Return `value` as an int from 1 to `most`, which is the number of `of`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name}={value!r} is not an integer. Pass a whole number, at least 1.")
    count = int(value)
    if count < 1:
        raise ValueError(Message(Argument(name, count), " is too small. It must be at least 1."))
    if most is not None and count > most:
        raise ValueError(
            Message(Argument(name, count), f" is more than the {most} {of}. Use at most {most}.")
        )
    return count


def check_tolerance(tol: Any) -> float:
    """Return `tol` as a finite, non-negative float."""
    if isinstance(tol, bool) or not isinstance(tol, numbers.Real):
        raise TypeError(Message(Argument("tol", tol), " is not a number. Pass one such as 1e-4."))
    if not 0 <= float(tol) < math.inf:
        raise ValueError(
            Message(Argument("tol", tol), " must be finite and not negative. The default is 1e-4.")
        )
    return float(tol)


def check_trim(trim: Any) -> float:
    """Return `trim` as a float from 0 up to a half."""
    if isinstance(trim, bool) or not isinstance(trim, numbers.Real):
        raise TypeError(f"trim={trim!r} is not a number. Pass a share of the rows, such as 0.01.")
    if not 0 <= float(trim) <= MOST_TRIMMED:
        raise ValueError(
            Message(
                Argument("trim", trim),
                f" is not between 0 and {MOST_TRIMMED}. Pass a share of the rows, such as 0.01 "
                "for the farthest hundredth.",
            )
        )
    return float(trim)


def check_option(value: Any, name: str, choices: Collection[Any]) -> None:
    """Refuse a value that is not one of `choices`."""
    if not (isinstance(value, str | bool) and value in choices):
        listed = ", ".join(map(repr, choices))
        raise ValueError(Message(Argument(name, value), f" is unknown. Choose from: {listed}."))


def check_columns(columns: Any, name: str = "columns") -> tuple[str, ...] | None:
    """Return the names in `columns`, which may also be one name. A table's are text too."""
    if columns is None or isinstance(columns, EncodedColumns):
        return columns
    several = isinstance(columns, Iterable) and not isinstance(columns, str | bytes)
    names = tuple(columns) if several else (columns,)
    if not names or not all(isinstance(one, str | numbers.Integral) for one in names):
        raise TypeError(f"{name}={columns!r} names no columns. Pass a name or a list of names.")
    return tuple(map(str, names))


def check_seed(random_state: Any) -> int:
    """Return the one seed from which a call's random numbers come."""
    if isinstance(random_state, numbers.Integral) and int(random_state) >= 0:
        return int(random_state)
    if random_state is None:
        return int.from_bytes(os.urandom(16))
    if isinstance(random_state, np.random.RandomState):
        return int.from_bytes(random_state.bytes(16))
    try:
        return int.from_bytes(np.random.default_rng(random_state).bytes(16))
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"random_state={random_state!r} is not a seed. Pass None, a non-negative integer, "
            "or a NumPy Generator or RandomState."
        ) from error


def check_bytes(memory_limit: Any) -> int | None:
    """Return `memory_limit`, a number of bytes or such as "2GB", in bytes."""
    if memory_limit is None:
        return None
    match = re.fullmatch(
        r"(\d*\.?\d+(?:e\+?\d\d?)?)\s*(?:([kmgt])(i?))?b?", str(memory_limit).strip().lower()
    )
    if match is None:
        raise ValueError(
            Message(
                Argument("memory_limit", memory_limit),
                " is not a size. Pass a number of bytes, or a string such as '500MB' or '2GiB'.",
            )
        )
    unit = (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")
    return max(1, int(float(match[1]) * unit))


def check_weights(sample_weight: Any, shape: tuple[int, ...]) -> Array | None:
    """Return float64 weights of shape (batch, n), where the caller keeps them."""
    if sample_weight is None:
        return None
    given = numeric(sample_weight, "sample_weight")
    batch, n = shape[:2]
    if tuple(given.shape) not in ((), (n,), (batch, n)):
        raise ValueError(
            f"sample_weight has shape {tuple(given.shape)}, but X has {n} rows. "
            f"Give one weight a row: shape {(n,) if batch == 1 else (batch, n)}."
        )
    with with_device_of(given):
        return _usable(namespace(given).broadcast_to(as_float64(given), (batch, n)))


def _usable(weights: Array) -> Array:
    xp = namespace(weights)
    n = weights.shape[1]
    usable = xp.reshape((weights >= 0) & (weights < math.inf), (-1,))
    if not bool(xp.all(usable)):
        b, row = divmod(int(xp.argmin(xp.astype(usable, xp.int8))), n)
        value = float(weights[b, row])
        fault = "a NaN" if math.isnan(value) else "a negative weight" if value < 0 else "an inf"
        raise ValueError(
            f"sample_weight has {fault} ({value}) at row {row}. "
            "Weights must be finite and at least 0; a weight of 0 leaves a row out."
        )
    if not bool(xp.all(over_rows(xp.any, weights > 0))):
        raise ValueError("sample_weight is all zero. Give at least one row a positive weight.")
    return weights


def check_centers(init: Any, shape: tuple[int, ...], dtype: str, k: int) -> Array:
    """Return a copy of the given starting centres, of shape (batch, k, d), where they live."""
    given = numeric(init, "init")
    batch, _, d = shape
    if tuple(given.shape) not in ((k, d), (batch, k, d)):
        raise ValueError(
            Message(
                f"init has shape {tuple(given.shape)}, but ",
                Argument("n_clusters", k),
                f" and X has {d} columns. Pass centres of shape "
                f"{(k, d) if batch == 1 else (batch, k, d)}, or set n_clusters to match.",
            )
        )
    with with_device_of(given):
        return finite_copy(namespace(given).broadcast_to(given, (batch, k, d)), dtype, "init")


def finite_copy(centers: Array, dtype: str, name: str) -> Array:
    """Return a dense copy of the argument `name`, or refuse values that no distance could take."""
    xp = namespace(centers)
    limit = LARGEST_VALUE if dtype == "float64" else float(np.finfo(np.float32).max)
    with np.errstate(over="ignore"), with_device_of(centers):
        copy = dense_copy(centers, dtype)
        if not float(xp.max(xp.abs(copy))) <= limit:
            raise ValueError(
                f"{name} has a NaN, an inf or a value beyond {limit:.0e}. Pass finite centres."
            )
    return copy


def check_query(shape: tuple[int, ...], batched: bool, centers: Array, model_batched: bool) -> None:
    """Refuse rows that do not match a model's centres (batch, k, d)."""
    batch, _, d = centers.shape
    if shape[2] != d:
        raise ValueError(
            Message(
                Data(),
                f" has {shape[2]} columns, but the model was fitted on {d}. Pass the same "
                "columns, in the same order.",
            )
        )
    if batched != model_batched or shape[0] != batch:
        expected = f"({batch}, rows, {d})" if model_batched else f"(rows, {d})"
        raise ValueError(
            f"X has shape {tuple(shape[0 if batched else 1 :])}, but this model takes "
            f"{expected}. Pass X with the batch axis that it was fitted with."
        )
