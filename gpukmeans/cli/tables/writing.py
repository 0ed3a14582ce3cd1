"""Write a table as it was typed, with each row's cluster and distance beside it."""

from __future__ import annotations

import codecs
import dataclasses
import gzip
import io
import sys
from collections.abc import Callable
from pathlib import PurePath
from typing import BinaryIO

import polars as pl

from gpukmeans.backend.arrays import HostArray
from gpukmeans.backend.files import replacing
from gpukmeans.cli.outputs import STDOUT
from gpukmeans.cli.tables import workbook
from gpukmeans.cli.tables.numbers import are_numbers
from gpukmeans.cli.tables.table import WHITESPACE, Dialect, Table, unused_name

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")
BATCH_CELLS = 2**21  # turned into text at a time

_FORMULA = r"^\s*(=[\s\S]|[-+@][\s\S]*[^-+\s])"  # unless it is a number


def format_of(path: str) -> str:
    """Return the suffix that decides how `path` is written, or refuse one that is not written."""
    suffix = PurePath(path.lower().removesuffix(".gz")).suffix
    packed = path.lower().endswith(".gz")
    if suffix in ("", *TEXT_SUFFIXES) or (suffix in (".xlsx", ".parquet") and not packed):
        return suffix
    raise ValueError(f"--out {path}: end the name in .csv, .tsv, .txt, .xlsx, .parquet or .npy.")


def check_fits_sheet(path: str, table: Table) -> None:
    """Refuse now what `write_table` could not write as a spreadsheet."""
    workbook.check_fits(_flat(table.cells), path)


def results(
    labels: HostArray, distances: HostArray, used: HostArray | None = None, height: int = 0
) -> pl.DataFrame:
    """Return the columns to add.

    Of `height` rows, those that are not `used` are left empty, as are any without a distance.
    """
    added = pl.DataFrame({"cluster": labels, "distance": distances})
    added = added.select(pl.when(pl.col("distance").is_not_nan()).then(pl.all()).name.keep())
    if used is None or len(used) == height:
        return added
    return pl.DataFrame([column.clear(height).scatter(used, column) for column in added])


def summary(sizes: HostArray, centers: HostArray, names: list[str]) -> pl.DataFrame:
    """Return a row for each cluster, with its size, its share of the rows and its centre."""
    shares = sizes / max(1, sizes.sum())
    figures = pl.DataFrame({"cluster": range(len(sizes)), "size": sizes, "share": shares})
    names = [unused_name(name, figures.columns) for name in names]
    return figures.hstack(pl.from_numpy(centers, names, orient="row"))


def write_table(
    path: str,
    table: Table,
    added: pl.DataFrame,
    clusters: Callable[[], pl.DataFrame],
    decimal: str = ".",
) -> list[str]:
    """Write `table` and the `added` columns in the format that `path` names. Return any notes.

    A workbook also gets the `summary` that `clusters` returns.
    Text in a legacy code page stays in it, so its bytes are right even if the guess was wrong.
    """
    added, notes = _renamed(added, table.cells.columns)
    header = [*(table.header or table.cells.columns), *added.columns]
    suffix = format_of(path)
    if suffix not in (".xlsx", ".parquet"):
        cells = _flat(table.cells)
        if table.dialect is None:
            names = _without_formulas(pl.Series(header), "the header", notes)
            header = names.to_list()
            cells = cells.with_columns(
                _without_formulas(column, f"column {column.name!r}", notes)
                for column in cells.select(pl.selectors.string())
            )
        dialect = _dialect(table.dialect or Dialect(), suffix)
        if decimal == "," and table.dialect is not None:
            added = added.with_columns(pl.selectors.float().cast(pl.String).str.replace(r"\.", ","))
        if path == STDOUT:
            dialect = Dialect(dialect.delimiter, dialect.encoding.removesuffix("-sig"))
            _write_text(sys.stdout.buffer, header, cells.hstack(added), dialect)
            return notes
    with replacing(path) as file:
        if suffix == ".parquet":
            table.cells.hstack(added).write_parquet(file)
        elif suffix == ".xlsx":
            labelled = _flat(table.cells).hstack(added)
            workbook.write_workbook(file, header, labelled, table, clusters())
        elif path.lower().endswith(".gz"):
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                _write_text(packed, header, cells.hstack(added), dialect)
        else:
            _write_text(file, header, cells.hstack(added), dialect)
    return notes


def extend_parquet(path: str, shards: list[str], kept: list[str], added: pl.DataFrame) -> list[str]:
    """Write the `kept` columns of Parquet `shards` that memory does not hold, and the `added`."""
    rows = pl.scan_parquet(shards, glob=False).select(pl.selectors.by_name(kept))
    added, notes = _renamed(added, kept)
    with replacing(path) as file:
        pl.concat([rows, added.lazy()], how="horizontal").sink_parquet(file)
    return notes


def _renamed(added: pl.DataFrame, taken: list[str]) -> tuple[pl.DataFrame, list[str]]:
    names = {name: unused_name(name, taken) for name in added.columns}
    return added.rename(names), [
        f"The table has a column {name!r} already, so the new one is {new!r}."
        for name, new in names.items()
        if new != name
    ]


def _dialect(dialect: Dialect, suffix: str) -> Dialect:
    """Keep the delimiter if the suffix allows it. Spaces could not show an empty cluster."""
    delimiter = "\t" if dialect.delimiter == WHITESPACE else dialect.delimiter
    if suffix in (".tsv", ".tab"):
        delimiter = "\t"
    elif suffix == ".csv" and delimiter != ";":
        delimiter = ","
    return dataclasses.replace(dialect, delimiter=delimiter)


def _flat(cells: pl.DataFrame) -> pl.DataFrame:
    """Return the table with text for the types that only Parquet can hold."""

    def spell(column: pl.Series) -> pl.Series:
        dtype = column.dtype
        if isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric():
            return "[" + column.cast(pl.List(pl.String)).list.join(", ", ignore_nulls=False) + "]"
        if dtype == pl.Binary:
            return column.bin.encode("hex")
        if dtype.is_nested() or dtype == pl.Duration:
            spelled = [None if cell is None else str(cell) for cell in column.to_list()]
            return pl.Series(spelled, dtype=pl.String)
        return column.cast(pl.String) if dtype in (pl.Categorical, pl.Enum) else column

    return pl.DataFrame([spell(column).alias(column.name) for column in cells])


def _without_formulas(texts: pl.Series, place: str, notes: list[str]) -> pl.Series:
    """Mark as text what was text in a typed file, but a spreadsheet would run from a CSV file."""
    risky = texts.str.contains(_FORMULA).fill_null(False)
    if risky.any():
        risky &= ~are_numbers(texts.str.strip_chars()).fill_null(False)
    if not risky.any():
        return texts
    notes.append(
        f"Text in {place} that a spreadsheet would run as a formula is written after an "
        "apostrophe. .xlsx and .parquet keep it as it is."
    )
    return texts.zip_with(~risky, "'" + texts)


def _write_text(
    file: BinaryIO | io.BufferedIOBase, header: list[str], cells: pl.DataFrame, dialect: Dialect
) -> None:
    names = pl.DataFrame([[name or None for name in header]], orient="row")
    codec = dialect.encoding.removesuffix("-sig")
    file.write(codecs.BOM_UTF8 * (codec != dialect.encoding))
    for batch in (names, *cells.iter_slices(max(1, BATCH_CELLS // cells.width))):
        text = io.BytesIO()
        batch.write_csv(
            text, include_header=False, separator=dialect.delimiter, line_terminator=dialect.newline
        )
        file.write(text.getbuffer() if codec == "utf-8" else text.getvalue().decode().encode(codec))
    file.flush()
