"""Read a spreadsheet's table, and write a table as a spreadsheet."""

from __future__ import annotations

import dataclasses
import datetime
import io
import re
import zipfile
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from gpukmeans.backend.extras import require
from gpukmeans.backend.wording import quoted
from gpukmeans.cli.tables.layout import find_table
from gpukmeans.cli.tables.numbers import is_number
from gpukmeans.cli.tables.table import Grid, Hints, Table

MOST_ROWS = 2**20
MOST_COLUMNS = 2**14
MOST_CHARACTERS = 2**15 - 1
FEWEST_ROWS = 4  # with numbers, for a sheet to count as a table and not as a cover
SAMPLE_ROWS = 100

# A formula with no value, as programs write them. An empty text result has the type "str".
_UNCALCULATED = re.compile(rb'(?<!"str")><f[ >][^<]*</f>(<v ?/>|<v></v>)?</c>')
# What a spreadsheet shows again as typed: no leading zero, and at most 15 digits.
_SAFE_NUMBER = r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?$"


def read_sheet(data: bytes, name: str, hints: Hints) -> Table:
    """Return the table in the chosen sheet, or in the only one that holds a table of numbers."""
    calamine = require("python_calamine", "cli", "Reading a spreadsheet")
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        titles = _candidates(book, calamine, name, hints.sheet)
        sheets = {
            title: book.get_sheet_by_name(title, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for title in titles
        }
    except calamine.CalamineError as error:
        raise ValueError(
            f"{name} is damaged, locked or not a spreadsheet ({error}). Save it again as .xlsx."
        ) from error
    tables = [title for title, rows in sheets.items() if _holds_numbers(rows)]
    if len(tables) > 1:
        raise ValueError(
            f"{name} has tables in several sheets: {quoted(tables)}. Choose one with --sheet."
        )
    title = tables[0] if tables else max(sheets, key=lambda title: len(sheets[title]))
    rows = sheets[title]
    if not any(rows):
        raise ValueError(f"Sheet {title!r} of {name} is empty.")
    columns = list(zip(*rows, strict=True))
    grid = pl.DataFrame(
        [pl.Series(str(j), list(map(_spell, cells)), pl.String) for j, cells in enumerate(columns)]
    )
    table = find_table(Grid(grid, np.arange(1, len(rows) + 1)), name, hints)
    below = (table.lines - 1).tolist()
    typed = []
    mixed = {}
    for text, column in zip(table.cells, columns, strict=False):
        values = [None if column[i] == "" else column[i] for i in below]
        typed.append(_typed(text, values))
        if typed[-1] is text and not all(isinstance(value, str | None) for value in values):
            mixed[text.name] = values
    notes = [f"Read the sheet {title!r}."] if len(book.sheet_names) > 1 else []
    return dataclasses.replace(
        table,
        cells=pl.DataFrame(typed),
        notes=notes + table.notes,
        mixed=mixed,
        uncalculated=any(map(_UNCALCULATED.search, _sheets_xml(data))),
    )


def _candidates(book: Any, calamine: Any, name: str, wanted: str | None) -> list[str]:
    titles: list[str] = book.sheet_names
    if wanted is None:
        shown = calamine.SheetVisibleEnum.Visible
        return [sheet.name for sheet in book.sheets_metadata if sheet.visible == shown] or titles
    found = [title for title in titles if title.casefold() == wanted.casefold()]
    found += [title for number, title in enumerate(titles, 1) if str(number) == wanted]
    if not found:
        raise ValueError(f"--sheet {wanted}: {name} has only {quoted(titles)}.")
    return found[:1]


def _holds_numbers(rows: list[list[Any]]) -> bool:
    counted = (any(is_number(_spell(cell) or "") for cell in row) for row in rows[:SAMPLE_ROWS])
    return sum(counted) >= FEWEST_ROWS


def _spell(cell: Any) -> str | None:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return str(cell) or None


def _typed(text: pl.Series, values: list[Any]) -> pl.Series:
    """Return a column in the type that all its cells have, or else `text`."""
    kinds = {type(value) for value in values if value is not None}
    if kinds and kinds <= {int, float}:
        whole = text.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == text.null_count() else text.cast(pl.Float64)
    if kinds in ({bool}, {datetime.date}, {datetime.datetime}, {datetime.time}):
        return pl.Series(text.name, values)
    return text


def _openpyxl() -> Any:
    return require("openpyxl", "cli", "Writing a spreadsheet")


def check_fits(cells: pl.DataFrame, path: str) -> None:
    """Refuse a table that a sheet cannot hold with a header and two more columns."""
    _openpyxl()
    lengths = [column.str.len_chars().max() for column in cells if column.dtype == pl.String]
    sizes = {
        "rows": (cells.height + 1, MOST_ROWS),
        "columns": (cells.width + 2, MOST_COLUMNS),
        "characters in a cell": (
            max((n for n in lengths if isinstance(n, int)), default=0),
            MOST_CHARACTERS,
        ),
    }
    for what, (size, most) in sizes.items():
        if size > most:
            raise ValueError(
                f"--out {path} would need {size:,} {what}, and a sheet holds {most:,}. "
                "Write .csv or .parquet."
            )


def _sheets_xml(data: bytes) -> list[bytes]:
    """Return the sheets of an xlsx file, and nothing for other kinds of workbook."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return []
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = archive.namelist()
        return [archive.read(name) for name in names if re.match(r"xl/worksheets/[^/]*xml$", name)]


def write_workbook(
    file: BinaryIO, header: list[str], cells: pl.DataFrame, table: Table, summary: pl.DataFrame
) -> None:
    """Write a new workbook, with the `cells` of a labelled `table` and its clusters' `summary`."""
    book = _openpyxl().Workbook(write_only=True)
    # A text file does not say which of its cells are numbers.
    listed = _numbers_where_safe if table.dialect else pl.Series.to_list
    _add_sheet(book, "table", header, [table.mixed.get(c.name) or listed(c) for c in cells])
    shown = summary[:, :MOST_COLUMNS]
    _add_sheet(book, "clusters", shown.columns, [column.to_list() for column in shown])
    book.save(file)


def _add_sheet(book: Any, title: str, header: list[str], columns: list[list[Any]]) -> None:
    openpyxl = _openpyxl()
    page = book.create_sheet(title)

    def cell(value: Any) -> Any:
        if isinstance(value, datetime.datetime) and value.tzinfo is not None:
            value = value.isoformat()
        elif isinstance(value, int | float) and not abs(value) < (
            1e15 if type(value) is int else np.inf
        ):
            value = None if value != value else str(value)
        if not isinstance(value, str):
            return value
        escaped = re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", lambda c: f"_x{ord(c[0]):04X}_", value)
        text = openpyxl.cell.WriteOnlyCell(page, escaped)
        text.data_type = "s"  # or else "=..." would be a formula
        return text

    for row in (header, *zip(*columns, strict=True)):
        page.append([cell(value) for value in row])


def _numbers_where_safe(column: pl.Series) -> list[Any]:
    if column.dtype != pl.String:
        return column.to_list()
    safe = column.str.contains(_SAFE_NUMBER)
    codes = column.str.contains("^(0[0-9]+|[0-9]{16,})$").any()
    if codes or safe.sum() * 2 <= column.count():
        return column.to_list()
    return [float(cell) if ok else cell for cell, ok in zip(column, safe, strict=True)]
