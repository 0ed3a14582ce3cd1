"""A pandas, Polars, Arrow or Dask table, read into an array with named columns.

A column of lists, such as an embedding, counts as the columns "name[0]", "name[1]" and so on.
A category counts as the columns "name=value".
"""

from __future__ import annotations

import functools
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import HostArray, dtype_name
from gpukmeans.backend.threads import allowed_threads
from gpukmeans.backend.wording import quoted
from gpukmeans.data.categories import (
    Category,
    EncodedColumns,
    categories_of,
    is_encoded,
    learn_category,
    source_names,
)
from gpukmeans.data.columns import is_index, refuse_ids
from gpukmeans.data.kinds.dense import DenseInput
from gpukmeans.data.kinds.series import factorized, is_category, listed_shape, read
from gpukmeans.data.validation import NARROW, WIDE, center_dtype

TABLES = {"pandas.DataFrame", "polars.DataFrame", "pyarrow.Table", "pyarrow.RecordBatch"}
SERIES = {"pandas.Series", "polars.Series", "pyarrow.Array", "pyarrow.ChunkedArray"}
LAZY = {"dask.DataFrame", "dask.Series"}  # computed into pandas'
SLAB_VALUES = 2**22  # converted at once: more take memory, and fewer repay each column's calls less
PIECE_VALUES = 2**18  # turned from columns into rows at once: more leave the cache
PIECE_ROWS = 3000  # at least, since each column of a piece costs a call


def library_of(X: Any) -> str | None:
    """Return "pandas", "polars" or "pyarrow" for a table or series of theirs, and else None."""
    kind = _kind(X.__class__)
    return "pandas" if kind in LAZY else kind and kind.partition(".")[0]


@functools.lru_cache
def _kind(cls: type) -> str | None:
    """Know a class by its name, which imports nothing."""
    names = (f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in cls.__mro__)
    return next(
        (name for name in names if name in {*TABLES, *SERIES, *LAZY, "polars.LazyFrame"}), None
    )


def computed(X: Any) -> Any:
    """Return a Dask frame or series as pandas', and anything else as it is."""
    return X.compute() if _kind(X.__class__) in LAZY else X


def features_of(X: Any, columns: tuple[str, ...] | None) -> DenseInput:
    """Return the input of the `columns` that a fit was given, or of all but the index."""
    if categories_of(columns):  # a model's own
        return from_frame(X, columns)
    data = _read(X, columns, "X", learns=True)
    if columns is None and data.columns:
        numeric = np.flatnonzero(~is_encoded(data.columns, data.shape[2]))
        names = [data.columns[j] for j in numeric]
        refuse_ids(names, lambda j: data.rows[0, :, numeric[j]], "X")
    return data


def from_frame(X: Any, columns: tuple[str, ...] | None = None, name: str = "X") -> DenseInput:
    """Return the input of a model's `columns`, or of all of them. Errors call the table `name`."""
    data = _read(X, columns, name)
    found = data.columns or ()
    if columns is not None and found != columns:
        raise ValueError(
            f"{name} gives {len(found)} values a row ({quoted(found)}), but {len(columns)} are "
            f"needed ({quoted(columns)}). Pass columns of the same kind, and lists as long."
        )
    return data


def _read(X: Any, columns: tuple[str, ...] | None, name: str, learns: bool = False) -> DenseInput:
    """Return the input of a table. Its categories are those of `columns`, unless it `learns`."""
    library = library_of(X)
    X = _table(computed(X), name)
    names = tuple(map(str, X.column_names if library == "pyarrow" else list(X.columns)))
    known: dict[str, Category] = {}
    if columns is None:
        about = (X.schema.pandas_metadata if library == "pyarrow" else None) or {}
        index = about.get("index_columns", ())
        places = [place for place, column in enumerate(names) if not is_index(column, index)]
    elif columns == names:
        places = list(range(len(names)))
    elif set(columns) <= set(names):  # any categories come encoded, as in a frame of centres
        places = _find(columns, names, name)
    else:
        known = {category.name: category for category in categories_of(columns)}
        places = _find(source_names(columns), names, name)
    found = tuple(names[place] for place in places)
    if not (found and len(X)):
        return DenseInput(np.empty((len(X), len(found))))  # which says what is missing
    if places != list(range(len(names))):
        X = _select(X, places)
    rows = None if known else _plain_rows(X)
    if rows is None:
        rows, found = _gather(X, found, name, None if learns else known, columns is not None)
    return DenseInput(rows, found)


def _table(X: Any, name: str) -> Any:
    """Return X as its library's table. A series is a table of one column."""
    kind = _kind(X.__class__)
    if kind == "polars.LazyFrame":
        raise TypeError(f"{name} is a lazy frame. Pass {name}.collect().")
    if kind in ("pandas.Series", "polars.Series"):
        return X.to_frame()
    if library_of(X) == "pyarrow" and kind != "pyarrow.Table":
        import pyarrow

        return pyarrow.table({"0": X} if kind in SERIES else X)
    return X


def _find(columns: Sequence[str], names: Sequence[str], name: str) -> list[int]:
    """Return where `columns` are among `names`. Those that share a name keep their order."""
    places = defaultdict(list)
    for place, column in enumerate(names):
        places[column].append(place)
    wanted = []
    for column in columns:
        item = None if column in places else re.fullmatch(r"(.*)\[(\d+)\]", column, re.DOTALL)
        if item is None or item[2] == "0":
            wanted.append(column if item is None else item[1])
    missing = [column for column in wanted if column not in places]
    if missing:
        raise ValueError(
            f"{name} has no column {quoted(missing)}. Its columns are {quoted(names)}. "
            "Add or rename what is missing, or pass an array to go by position."
        )
    for column, count in Counter(wanted).items():
        if len(places[column]) != count:
            raise ValueError(
                f"{name} has {len(places[column])} columns named {column!r}, where {count} must "
                "be. Give the columns distinct names."
            )
    return [places[column].pop(0) for column in wanted]


def _select(table: Any, places: list[int]) -> Any:
    arrow = library_of(table) == "pyarrow"
    return table.select(places) if arrow else _by_position(table)[:, places]


def _by_position(frame: Any) -> Any:
    return frame.iloc if library_of(frame) == "pandas" else frame


def _plain_rows(frame: Any) -> HostArray | None:
    """Return the rows if the frame's library can convert all its columns at once.

    They are stored row by row, which makes a fit about twice as fast and so repays the copy.
    """
    if library_of(frame) == "pyarrow":
        return None
    kinds = set(frame.dtypes.tolist() if library_of(frame) == "pandas" else frame.dtypes)
    if library_of(frame) == "pandas":
        names = {dtype_name(np.empty(0, k)) if isinstance(k, np.dtype) else "" for k in kinds}
    else:  # a missing number becomes NaN; "Boolean" is not NumPy's name, and is read apart
        names = {str(kind).lower() for kind in kinds}
    if not names <= NARROW | WIDE:
        return None
    n, d = frame.shape
    dtype = "float64" if names & WIDE else "float32"
    convert = {"dtype": dtype} if library_of(frame) == "pandas" else {}
    step = max(PIECE_ROWS, PIECE_VALUES // d)
    if n <= step:
        return np.ascontiguousarray(frame.to_numpy(**convert), dtype)
    if convert and len(names) == 1 and frame.iloc[:2].to_numpy().flags.c_contiguous and d > 1:
        return np.asarray(frame.to_numpy())  # the frame wraps a row-major array
    rows = np.empty((n, d), dtype)

    def fill(start: int, values: HostArray) -> None:
        rows[start : start + step] = values

    # The frame's library is called from this thread alone, and NumPy transposes on the others.
    threads = allowed_threads()
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[None]] = deque()
        for start in range(0, n, step):
            values = _by_position(frame)[start : start + step].to_numpy(**convert)
            pending.append(pool.submit(fill, start, values))
            while len(pending) > (2 * threads if start + step < n else 0):
                pending.popleft().result()
    return rows


def _gather(
    table: Any, names: Sequence[str], name: str, known: dict[str, Category] | None, named: bool
) -> tuple[HostArray, tuple[str, ...]]:
    """Return columns of any kind side by side, and the name of each value in a row.

    Unless the categories are `known` they are learnt, and include text if the columns were `named`.
    """
    import narwhals

    # One by one, since narwhals refuses a table whose names repeat.
    if library_of(table) == "pandas":
        natives = [series for _, series in table.items()]
    else:
        natives = table.get_columns() if library_of(table) == "polars" else table.columns
    found: list[str] = []
    categories = []
    readers: list[Callable[[slice], HostArray]] = []
    for native, column in zip(natives, names, strict=True):
        series = narwhals.from_native(native, series_only=True)
        label = f"Column {column!r} of {name}"
        if is_category(series, named) if known is None else column in known:
            if names.count(column) > 1:
                raise ValueError(f"{label} shares its name. Give each category its own.")
            distinct, codes = factorized(series)
            category = known[column] if known else learn_category(column, distinct, codes, label)
            categories.append(replace(category, start=len(found)))
            found += category.columns
            readers.append(functools.partial(_encoded, category, category.places(distinct, codes)))
        else:
            shape = listed_shape(series, label)
            found += [f"{column}[{i}]" for i in range(*shape)] if shape else [column]
            readers.append(functools.partial(_numbers, series, shape, label))
    rows = _side_by_side(readers, len(table), len(found))
    return rows, EncodedColumns(found, categories) if categories else tuple(found)


def _encoded(category: Category, places: HostArray, span: slice) -> HostArray:
    return category.encoded(places[span])


def _numbers(series: Any, shape: tuple[int, ...], label: str, span: slice) -> HostArray:
    return read(series if span.stop - span.start >= len(series) else series[span], shape, label)


def _side_by_side(readers: Sequence[Callable[[slice], HostArray]], n: int, d: int) -> HostArray:
    """Return the (n, d) rows of the columns that `readers` give, a span of rows at a time."""
    if len(readers) == 1:
        return readers[0](slice(0, n)).reshape(n, d)
    rows = None
    step = max(1, SLAB_VALUES // d)
    for start in range(0, n, step):
        span = slice(start, start + step)
        parts = [reader(span) for reader in readers]
        dtype = max(map(center_dtype, parts))
        rows = np.empty((n, d), dtype) if rows is None else rows
        _interleave(parts, rows[span])
    return np.asarray(rows)


def _interleave(parts: Sequence[HostArray], rows: HostArray) -> None:
    """Write columns, each (n,) or (n, width), side by side into `rows`."""
    parts = [part.reshape(len(rows), -1) for part in parts]
    step = max(PIECE_ROWS, PIECE_VALUES // rows.shape[1])
    for start in range(0, len(rows), step):
        piece = slice(start, start + step)
        rows[piece] = np.concatenate([part[piece].T for part in parts]).T
