"""Read one or several files of any format into a `Table`."""

from __future__ import annotations

import dataclasses
import gzip
import io
import itertools
import json
import re
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from gpukmeans.backend.wording import listing
from gpukmeans.cli.tables.formats import holds_word_vectors, read_arff, read_word_vectors
from gpukmeans.cli.tables.layout import find_table
from gpukmeans.cli.tables.table import Hints, NoRowsError, Table, typed_table
from gpukmeans.cli.tables.text import decode, read_grid
from gpukmeans.cli.tables.workbook import read_sheet

STDIN = "-"
NPY_MAGIC = b"\x93NUMPY"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(paths: Sequence[str], hints: Hints) -> Table:
    """Return the rows of all `paths` in order. Contents decide the format, and "-" is stdin."""
    tables = []
    skipped = []
    for path in paths:
        try:
            tables.append(_read_file(path, hints))
        except NoRowsError as error:
            skipped.append(str(error))
    if not tables:
        raise NoRowsError(skipped[0])
    first, *others = tables
    if not others:
        return dataclasses.replace(first, notes=skipped + first.notes)
    for other in others:
        if differing := set(first.cells.columns) ^ set(other.cells.columns):
            raise ValueError(
                f"{other.name} and {first.name} have different columns: only one of them has "
                f"{listing(sorted(differing))}. Give files with the same columns."
            )
    parts = [table.cells.select(first.cells.columns) for table in tables]
    starts = itertools.accumulate((part.height for part in parts), initial=0)
    dialect = first.dialect
    if dialect and len({table.dialect and table.dialect.encoding for table in tables}) > 1:
        dialect = dataclasses.replace(dialect, encoding="utf-8")
    return dataclasses.replace(
        first,
        cells=pl.concat(parts, how="vertical_relaxed"),
        lines=np.concatenate([table.lines for table in tables]),
        is_data=np.concatenate([table.is_data for table in tables]),
        files=[(table.name, start) for table, start in zip(tables, starts, strict=False)],
        notes=skipped + [f"{table.name}: {note}" for table in tables for note in table.notes],
        dialect=dialect,
        mixed={
            name: [cell for t in tables for cell in t.mixed.get(name) or t.cells[name].to_list()]
            for name in {name for table in tables for name in table.mixed}
        },
    )


def name_of(path: str) -> str:
    """Return what to call `path` in a message."""
    return "standard input" if path == STDIN else path


def parquet_part(
    paths: list[str], columns: list[str] | None = None, n_rows: int | None = None
) -> Table:
    """Return some columns or the first rows of Parquet files that are too large to load."""
    rows = pl.scan_parquet(paths, n_rows=n_rows, glob=False)
    return typed_table(rows.select(columns or pl.all()).collect(), paths[0])


def _read_file(path: str, hints: Hints) -> Table:
    name = name_of(path)
    data = sys.stdin.buffer.read() if path == STDIN else Path(path).read_bytes()
    try:
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
        if data.startswith(b"PAR1") and (data.endswith(b"PAR1") or b"\0" in data[:100]):
            return _read_parquet(data, name)
    except (
        pl.exceptions.PolarsError,
        OSError,
        EOFError,
        zlib.error,
        json.JSONDecodeError,
    ) as error:
        raise ValueError(f"{name} is damaged ({error}). Copy or export it again.") from error
    if data.startswith(NPY_MAGIC) or path.lower().endswith(".npz"):
        raise ValueError(f"{name} holds NumPy arrays. Give .npy files, and no tables beside them.")
    if data.startswith(_WORKBOOKS):
        return read_sheet(data, name, hints)
    if re.match(rb'\s*(\[\s*)?\{\s*"|\s*\[\s*\[|\s*<(\?xml|!DOCTYPE|html|table)', data[:200]):
        raise ValueError(f"{name} is JSON, XML or HTML. Save the table as CSV, xlsx or Parquet.")
    if path.lower().removesuffix(".gz").endswith(".arff"):
        return read_arff(decode(data, name, hints.encoding)[0], name)
    if hints.delimiter is None and hints.header is None and holds_word_vectors(data):
        return read_word_vectors(data, name)
    return find_table(read_grid(data, name, hints), name, hints)


def _read_parquet(data: bytes, name: str) -> Table:
    table = typed_table(pl.read_parquet(data), name)
    pandas = json.loads(pl.read_parquet_metadata(io.BytesIO(data)).get("pandas", "{}"))
    return dataclasses.replace(table, index=tuple(map(str, pandas.get("index_columns", ()))))
