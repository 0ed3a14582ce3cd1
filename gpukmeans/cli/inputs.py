"""From file names and flags to the rows that are clustered."""

from __future__ import annotations

import argparse
import dataclasses
import glob
import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import gpukmeans as gk
from gpukmeans.backend.arrays import HostArray
from gpukmeans.backend.errors import Data, Message, Part, Place, parts_of
from gpukmeans.backend.wording import listing
from gpukmeans.cli.cautions import cautions, skew_cautions
from gpukmeans.cli.tables import features, formats, reading
from gpukmeans.cli.tables.columns import Columns
from gpukmeans.cli.tables.table import Hints, Table, array_table, position_name, source_column
from gpukmeans.data.categories import Category, EncodedColumns, column_name, source_names
from gpukmeans.data.columns import place_order
from gpukmeans.data.formats.hdf5 import HDF5
from gpukmeans.data.formats.opening import ROW_FILES, natural_order
from gpukmeans.data.kinds.dense import DenseInput
from gpukmeans.data.validation import check_bytes

# Larger arrays and embeddings are streamed, which rules out choosing their columns.
LOADED_BYTES = 2 * 10**9
HEAD_ROWS = 1000  # of a large Parquet file, from which its features are chosen


@dataclass(frozen=True)
class Rows:
    """What is clustered, and how it relates to the input.

    Attributes
    ----------
    X : array or sparse matrix of shape (n, d), or a `Dataset` that is streamed
    names : list of str, or None for an array
    table : Table, or None if streamed
    used : array of shape (n,), or None if streamed
        The row of `table` that each row of X is.
    is_table : bool
        Whether the columns may be in different units.
    missing : dict
        The number of rows that lack each column.
    policy : str
        What `--missing` does with those.
    gaps : str
        The library's `missing`, for any NaN that X still has.
    are_places : bool
        Whether X is latitude and longitude, in that order, to be measured on a sphere.
    """

    X: Any
    paths: list[str]
    names: list[str] | None = None
    table: Table | None = None
    used: HostArray | None = None
    is_table: bool = False
    weights: HostArray | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    missing: dict[str, int] = field(default_factory=dict)
    n_incomplete: int = 0
    notes: list[str] = field(default_factory=list)
    decimal: str = "."
    policy: str = "skip"
    gaps: str = "error"
    are_places: bool = False
    categories: tuple[Category, ...] = ()

    @property
    def model_columns(self) -> tuple[str, ...] | None:
        """The `columns` of a model of these rows."""
        if self.categories:
            return EncodedColumns(self.columns, self.categories)
        return tuple(self.names) if self.names else None

    def source_of(self, j: int) -> str:
        """Return what a message calls column j of X: for a value of a category, the category."""
        return str(column_name(self.model_columns or self.columns, j))

    @property
    def features(self) -> Any:
        """X, in a form that tells a fit which of its columns are categories."""
        return DenseInput(self.X, self.model_columns) if self.categories else self.X

    @property
    def columns(self) -> list[str]:
        """What to call the columns of X."""
        return self.names or [position_name(j) for j in range(self.X.shape[1])]


@contextmanager
def placing(rows: Rows) -> Iterator[None]:
    """Make the library's errors point at the file, since skipped rows shift those of X."""

    def in_file(part: Part) -> Part:
        if isinstance(part, Place) and rows.table is not None and rows.used is not None:
            line = rows.table.place(rows.used[part.row])
            return (
                line if part.column is None else f"{line}, column {rows.source_of(part.column)!r}"
            )
        return "The input" if isinstance(part, Data) else part

    try:
        yield
    except ValueError as error:
        raise ValueError(Message(*map(in_file, parts_of(error)))) from error


def expand(patterns: Sequence[str]) -> list[str]:
    """Return the files that names and globs give, with shard 2 before shard 10."""
    if not patterns and (sys.stdin is None or sys.stdin.isatty()):
        raise ValueError("Name a file, or pipe a table to standard input.")
    paths = []
    for pattern in patterns or [reading.STDIN]:
        if Path(pattern).is_dir():
            suffixes = [file.suffix for file in sorted(Path(pattern).iterdir()) if file.suffix]
            example = Path(pattern, "*" + max(suffixes, key=suffixes.count, default=".csv"))
            raise ValueError(f"{pattern} is a folder. Give a glob, such as '{example}'.")
        if pattern == reading.STDIN or Path(pattern).exists():
            paths.append(pattern)
            continue
        found = glob.glob(pattern, recursive=True)  # noqa: PTH207  (Path.glob takes no root)
        if not found:
            raise FileNotFoundError(f"{pattern}: no such file.")
        paths += sorted(found, key=natural_order)
    return paths


def load(paths: list[str], args: argparse.Namespace, model: gk.Clustering | None = None) -> Rows:
    """Read `paths` as the flags say. With a `model`, the features are the ones it was fitted to."""
    limit = check_bytes(args.memory_limit) or LOADED_BYTES
    suffixes = {Path(path).suffix.lower() for path in paths}
    if suffixes == {".npy"} and all(map(_is_one_column, paths)):
        return _from_array(np.concatenate([np.load(p) for p in paths]), paths, args, model)
    if suffixes <= {*ROW_FILES, *HDF5}:
        key = args.columns if suffixes <= set(HDF5) else []  # there it names the array
        dataset = gk.open_dataset(paths, columns=key or None)
        args = argparse.Namespace(**vars(args) | {"columns": [] if key else args.columns})
        if dataset.shape[0] * dataset.shape[1] * dataset.dtype.itemsize > limit:
            return _streamed(dataset, paths, args, None, model)
        return _from_array(dataset.read(0, len(dataset)), paths, args, model)
    if args.delimiter is None and args.header is None and formats.is_libsvm(paths[0]):
        return _from_libsvm(paths, args, model)
    if paths == [reading.STDIN] and _stdin_is_array():
        return _from_array(np.load(io.BytesIO(sys.stdin.buffer.read())), paths, args, model)
    if suffixes == {".parquet"} and sum(Path(path).stat().st_size for path in paths) > limit:
        start = _from_table(reading.parquet_part(paths, n_rows=HEAD_ROWS), paths, args, model)
        sources = set(map(source_column, start.columns))
        if not start.is_table and len(sources) == 1:
            return _streamed(
                gk.open_dataset(paths, columns=sources.pop()), paths, args, start, model
            )
    return _from_table(reading.read_table(paths, hints_of(args)), paths, args, model)


def hints_of(args: argparse.Namespace) -> Hints:
    """Return what the flags say about how to read a table."""
    na = tuple(word for words in args.na for word in words.split(",") if word)
    return Hints(
        args.encoding, args.delimiter, args.decimal, args.header, args.sheet, na, args.marks
    )


def _is_one_column(path: str) -> bool:
    try:
        return bool(np.lib.format.open_memmap(path, "r").ndim == 1)
    except (ValueError, OSError):  # `open_dataset` says better what is wrong
        return False


def _stdin_is_array() -> bool:
    stream = sys.stdin.buffer
    return isinstance(stream, io.BufferedReader) and stream.peek(6).startswith(reading.NPY_MAGIC)


def _refuse_flags(
    args: argparse.Namespace, picked: bool, reason: str, takes_gaps: bool = False
) -> None:
    """Refuse the flags that need a dense table in memory. `picked` columns have been chosen."""
    flags = {
        "--columns": args.columns and not picked,
        "--exclude": args.exclude and not picked,
        "--weights": args.weights,
        f"--missing {args.missing}": args.missing in ("mean", "partial") and not takes_gaps,
        "--na": args.na,
    }
    if given := [flag for flag, value in flags.items() if value]:
        raise ValueError(f"{given[0]} needs {reason}")


def _from_libsvm(paths: list[str], args: argparse.Namespace, model: gk.Clustering | None) -> Rows:
    """Return sparse rows. Indices start at 1, unless the file or the model has a 0."""
    _refuse_flags(args, False, "a table, and LIBSVM's rows are sparse. Leave it out.")
    X, table = formats.read_libsvm(paths)
    known = model.columns if model else None
    first = int(known[0] != "feature_0" if known else 0 not in X.indices)
    width = X.shape[1] if model is None else first + model.centers.shape[-1]
    unknown = X[:, :first].nnz + X[:, width:].nnz
    notes = [f"{unknown:,} values have an index that the model lacks, and are left out."]
    X.resize(X.shape[0], width)
    names = [f"feature_{j}" for j in range(first, width)]
    used = np.arange(X.shape[0])
    left_out = {"label": "the class"}
    return Rows(
        X[:, first:], paths, names, table, used, left_out=left_out, notes=notes * (unknown > 0)
    )


def _streamed(
    dataset: Any,
    paths: list[str],
    args: argparse.Namespace,
    start: Rows | None,
    model: gk.Clustering | None,
) -> Rows:
    reason = "the rows in memory, and these are streamed. Raise --memory-limit."
    _refuse_flags(args, start is not None, reason, model is None or model.missing == args.missing)
    names, left_out = (start.names, start.left_out) if start else (None, {})
    notes = ["The rows are streamed from disk."]
    rows = Rows(dataset, paths, names, left_out=left_out, notes=notes)
    return (
        dataclasses.replace(rows, policy=args.missing, gaps=args.missing) if args.missing else rows
    )


def _from_array(
    X: HostArray, paths: list[str], args: argparse.Namespace, model: gk.Clustering | None
) -> Rows:
    name = reading.name_of(paths[0]) if len(paths) == 1 else "the shards"
    if X.ndim not in (1, 2) or X.dtype.kind not in "biuf" or not X.size:
        raise ValueError(f"{name} holds {X.dtype} of shape {X.shape}, not rows of real numbers.")
    X = X.reshape(len(X), -1)
    by_position = bool(model and model.columns and features.are_positions(model.columns))
    if by_position or args.columns or args.exclude or args.na or args.weights:
        chosen = argparse.Namespace(
            **vars(args) | {"columns": args.columns or ["*"] * (not by_position)}
        )
        rows = _from_table(array_table(X, name), paths, chosen, model)
        return dataclasses.replace(rows, is_table=False)
    # A table is a copy of X, and unless it is to be written it only numbers the rows.
    table = array_table(X if args.keep else X[:, :1], name)
    return _handle_missing(Rows(X, paths, None, table, np.arange(len(X))), args.missing, model)


def _from_table(
    table: Table, paths: list[str], args: argparse.Namespace, model: gk.Clustering | None
) -> Rows:
    columns = Columns(table, hints_of(args))
    notes = list(table.notes)
    chosen = features.find_columns(table, args.columns, "--columns")
    excluded = dict.fromkeys(features.find_columns(table, args.exclude, "--exclude"), "excluded")
    weights = None
    if args.weights:
        named = features.find_columns(table, [args.weights], "--weights")
        if len(named) != 1:
            raise ValueError(f"--weights {args.weights} names {len(named)} columns. Name one.")
        weights = columns.weights(named[0])
        excluded[named[0]] = "the weights"
    if model is not None and set(chosen) == set(source_names(model.columns or ())):
        chosen = source_names(model.columns or ())
    if (
        model
        and model.columns
        and not (chosen or features.only_one_has_header(table, model.columns))
    ):
        if both := [name for name in excluded if name in source_names(model.columns)]:
            raise ValueError(f"--exclude {both[0]}: the model needs that column.")
        found = features.model_features(columns, model.columns)
    else:
        stored = None if model is None else model.columns or ()
        found = features.choose_features(columns, chosen, excluded, stored)
        if model is not None:
            notes.append("The features are matched to the model's by their order.")
    rows = Rows(
        found.values,
        paths,
        found.names,
        table,
        columns.rows,
        not found.has_vectors,
        weights,
        found.left_out,
        notes=notes + columns.notes,
        decimal=columns.decimal,
        categories=found.categories,
    )
    if rows.is_table and model is None:
        rows.notes.extend(cautions(found.values, found.names))
    rows = _handle_missing(rows, args.missing, model)
    if model is not None:
        return rows
    rows = _as_places(rows, args)
    evenable = args.scale in ("auto", "zscore", "minmax") and args.metric != "cosine"
    if rows.is_table and evenable and not rows.are_places:
        rows.notes.extend(skew_cautions(rows.X, rows.columns))
    return rows


def _as_places(rows: Rows, args: argparse.Namespace) -> Rows:
    """Take latitude and longitude as places, unless a flag asks to measure them otherwise."""
    order = place_order(rows.columns)
    if order is None or args.metric not in (None, "haversine"):
        return rows
    X = rows.X[:, order]
    in_degrees = not (np.abs(X) > [90, 360]).any()
    if args.metric is None and not (in_degrees and args.scale == "auto"):
        return rows
    if rows.gaps == "mean":  # the library takes no mean of places
        X = np.where(np.isnan(X), _means(rows, rows.columns, None)[order], X)
        rows = dataclasses.replace(rows, gaps="error")
    return dataclasses.replace(rows, X=X, names=[rows.columns[j] for j in order], are_places=True)


def _handle_missing(rows: Rows, policy: str | None, model: gk.Clustering | None) -> Rows:
    """Return the rows less any that are skipped, and with what is to be done about other gaps."""
    rows = dataclasses.replace(rows, policy=policy or rows.policy)
    if policy in ("mean", "partial") and (model is None or model.missing == policy):
        rows = dataclasses.replace(rows, gaps=policy)
    elif policy == "partial":
        raise ValueError(
            "--missing partial needs a model that was fitted with it. Use mean or skip."
        )
    X = rows.X
    table = rows.table
    used = rows.used
    assert table is not None
    assert used is not None
    if not len(X):
        raise ValueError(f"{table.name} has no rows of data.")
    names = rows.columns
    if model is not None and len(names) != model.centers.shape[-1]:
        wanted = f" ({listing(model.columns)})" if model.columns else ""
        raise ValueError(
            f"The model takes {model.centers.shape[-1]} features{wanted}, but {table.name} gives "
            f"{len(names)} ({listing(names)}). Name them in the model's order with --columns."
        )
    if not np.isnan(X.max()):  # which needs no mask of X's size
        return rows
    gaps = np.isnan(X)
    incomplete = gaps.any(axis=1)
    counts = gaps.sum(axis=0)
    missing: dict[str, int] = {}
    for j in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
        missing.setdefault(source_column(rows.source_of(j)), int(counts[j]))
    if policy == "error":
        row = int(incomplete.argmax())
        raise ValueError(
            f"{table.place(used[row])}: column {rows.source_of(gaps[row].argmax())!r} has no "
            "value. Fill it, or use --missing skip, mean or partial."
        )
    rows = dataclasses.replace(rows, missing=missing, n_incomplete=int(incomplete.sum()))
    if rows.gaps != "error":
        return rows
    if policy == "mean":
        return dataclasses.replace(rows, X=np.where(gaps, _means(rows, names, model), X))
    if incomplete.all() and model is None:
        worst, count = next(iter(missing.items()))
        raise ValueError(
            f"Every row of {table.name} lacks a value, {count:,} of them in column {worst!r}. "
            f"Use --missing partial or mean, or --exclude {worst!r}."
        )
    keep = ~incomplete
    weights = None if rows.weights is None else rows.weights[keep]
    return dataclasses.replace(rows, X=X[keep], used=used[keep], weights=weights)


def _means(rows: Rows, names: list[str], model: gk.Clustering | None) -> HostArray:
    """Return the columns' means. With a model they are its own, whatever rows come together."""
    if model is not None:
        means = np.average(
            model.centers, axis=0, weights=model.sizes if model.sizes.any() else None
        )
    else:
        known = ~np.isnan(rows.X)
        shares = known if rows.weights is None else known * rows.weights[:, None]
        totals = shares.sum(axis=0)
        if not totals.all():
            raise ValueError(f"Column {names[totals.argmin()]!r} has no values. Leave it out.")
        means = (np.where(known, rows.X, 0) * shares).sum(axis=0, dtype=np.float64) / totals
    return np.asarray(means, np.result_type(rows.X.dtype, np.float32))
