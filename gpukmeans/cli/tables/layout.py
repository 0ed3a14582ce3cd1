"""Find the table in a grid of strings: its header, its data, and the rows that are neither."""

from __future__ import annotations

import itertools
import re
import statistics
import unicodedata
from dataclasses import dataclass

import numpy as np
import polars as pl

from gpukmeans.backend.arrays import HostArray
from gpukmeans.backend.wording import listing
from gpukmeans.cli.tables.numbers import MISSING, VECTOR, is_number
from gpukmeans.cli.tables.summaries import summary_rows
from gpukmeans.cli.tables.table import (
    WHITESPACE,
    Dialect,
    Grid,
    Hints,
    NoRowsError,
    Table,
    position_name,
    unused_name,
)

# The header is looked for in this many rows. More allows longer preambles, and takes longer.
HEAD_ROWS = 200
HEAD_CELLS = 20_000
FEWEST_HEAD_ROWS = 24  # wide tables get fewer


@dataclass(frozen=True)
class _Row:
    cells: list[str]  # stripped
    filled: int  # in the columns that hold data
    numbers: list[str]  # in the columns that hold numbers
    words: int  # likewise
    after_gap: bool


def find_table(records: Grid, name: str, hints: Hints) -> Table:
    """Return the table among a file's records."""
    grid, lines = _without_blank_rows(records.cells, records.lines)
    dialect = records.dialect
    remarks = lines[:0]
    if dialect and dialect.delimiter == WHITESPACE:
        is_remark = _remarks(grid, lines, hints.header)
        remarks = lines[is_remark]
        grid = grid.filter(~is_remark)
        lines = lines[~is_remark]
    if grid.is_empty():
        raise NoRowsError(f"{name} is empty.")
    unit = "line" if dialect else "row"
    count = min(HEAD_ROWS, max(FEWEST_HEAD_ROWS, HEAD_CELLS // grid.width))
    head = _describe(grid.head(count), lines, hints, dialect)
    if hints.header is None:
        at, start = _find_header(head)
    elif hints.header == 0:
        at = None
        start = 0
    elif hints.header in lines:
        at = int(np.searchsorted(lines, hints.header))
        start = at + 1
    else:
        raise ValueError(f"--header {hints.header}: that {unit} of {name} is empty.")
    body = grid.slice(start)
    body_lines = lines[start:]
    if body.is_empty():
        raise NoRowsError(f"{name} has a header but no rows of data.")

    notes = []
    above = np.union1d(remarks, lines[: start if at is None else at])
    if above.size:
        notes.append(f"Skipped above the table: {unit} {listing(above)}.")
    counts = [records.fields[line] for line in body_lines[:count] if line in records.fields]
    fields = statistics.mode(counts) if counts else grid.width
    header = None
    if at is not None:
        typed = grid.row(at)[: records.fields.get(lines[at])]
        header = _names(typed, fields, head[start:], records)
    is_data = np.ones(body.height, bool)
    if at is not None:
        is_data[: _units(head[start:])] = False
        is_data[_rows_where(body, [cell or "" for cell in grid.row(at)])] = False
    is_data[summary_rows(body, is_data)] = False
    if not is_data.all():
        others = listing(body_lines[~is_data])
        notes.append(f"Not data, such as totals, units or notes: {unit} {others}.")
    if hints.header is None and at is not None and len(head[at].numbers) > head[at].words:
        notes.append(f"The numbers in {unit} {lines[at]} are read as names (--header none if not).")
    if header is None:
        notes.append("There is no header, so columns are named by position (--header names one).")

    width = _width(body.filter(is_data) if not is_data.all() else body, header, fields)
    header = None if header is None else header[:width]
    cells = body.select(body.columns[:width])
    cells.columns = _distinct(header or [""] * width)
    table = Table(cells, header, body_lines, is_data, [(name, 0)], notes, dialect)
    if dialect is not None:
        _check_lengths(table, body, dialect)
    return table


def _rows_where(grid: pl.DataFrame, cells: list[str]) -> HostArray:
    """Return the rows that equal `cells` but for spaces, ruling most out by the first column."""
    rows = pl.int_range(grid.height, eager=True, dtype=pl.UInt32)
    for column, cell in zip(grid, cells, strict=True):
        left = column if len(rows) == len(column) else column.gather(rows)
        rows = rows.filter(left.str.strip_chars().fill_null("") == cell.strip())
        if rows.is_empty():
            break
    return rows.to_numpy()


def _without_blank_rows(grid: pl.DataFrame, lines: HostArray) -> tuple[pl.DataFrame, HostArray]:
    blank = _rows_where(grid, [""] * grid.width)
    if not blank.size:
        return grid, lines
    keep = np.ones(grid.height, bool)
    keep[blank] = False
    if grid.width == 1:  # here a blank line among numbers is a missing value
        numbers = grid.to_series().str.contains("^[^A-Za-z]*[0-9]").arg_true()
        if len(numbers):
            keep[numbers[0] : numbers[-1]] = True
    return grid.filter(keep), lines[keep]


def _remarks(grid: pl.DataFrame, lines: HostArray, header: int | None) -> HostArray:
    """Mark the comments, and a title above a blank line, that start a table set apart by spaces.

    Split into words, they would pass for names. Only those with a word for each column may be.
    """
    rows = [[word for word in row if word] for row in grid.head(HEAD_ROWS).iter_rows()]
    commented = [row[0].startswith(("#", "%")) for row in rows]
    is_remark = np.zeros(grid.height, bool)
    if len(rows) < 2 or all(commented):
        return is_remark
    # Last first, so that a tie goes to the data and not to a title.
    width = statistics.mode(len(rows[i]) for i in reversed(range(len(rows))) if not commented[i])
    titled = lines[1] > lines[0] + 1 and 2 * sum(map(is_number, rows[0])) < len(rows[0])
    for i, row in enumerate(rows):
        if lines[i] == header or not (commented[i] or (titled and i == 0)):
            break
        is_remark[i] = row[0] == "%" or len(row) - (row[0] == "#") != width
    return is_remark


def _describe(
    head: pl.DataFrame, lines: HostArray, hints: Hints, dialect: Dialect | None
) -> list[_Row]:
    rows = [[(cell or "").strip() for cell in row] for row in head.iter_rows()]
    if dialect and dialect.delimiter == WHITESPACE:
        rows = [[*row[1:], ""] if row[0] == "#" else row for row in rows]
    missing = MISSING | {word.lower() for word in hints.na}
    # True for a number, False for a word, None for neither.
    kinds = [[None if c.lower() in missing else _is_numeric(c) for c in row] for row in rows]
    below = range(len(rows) // 2, len(rows))  # of any preamble
    columns = range(head.width)
    used = [j for j in columns if 2 * sum(bool(rows[i][j]) for i in below) > len(below)]
    votes = [[kinds[i][j] for i in below] for j in columns]
    numeric = [j for j in columns if votes[j].count(True) >= max(1, votes[j].count(False))]
    return [
        _Row(
            row,
            sum(bool(row[j]) or j == 0 for j in used),  # an index column has no name
            [row[j] for j in numeric if kind[j]],
            sum(kind[j] is False for j in numeric),
            i > 0 and lines[i] > lines[i - 1] + 1,
        )
        for i, (row, kind) in enumerate(zip(rows, kinds, strict=True))
    ]


def _is_numeric(cell: str) -> bool:
    return is_number(cell) or (cell.endswith(("]", ")", "}")) and bool(re.match(VECTOR, cell)))


def _find_header(head: list[_Row]) -> tuple[int | None, int]:
    """Return the index of the header, or None, and that of the first row below it."""
    usual = statistics.median_low(row.filled for row in head[len(head) // 2 :])
    whole = (
        i
        for i, row in enumerate(head)
        if row.filled >= usual and len(row.numbers) >= max(1, row.words)
    )
    first = next((i for i in whole if not _is_detail(head, i)), None)
    if first is None:
        return 0, 1
    named = [i for i in range(first) if head[i].words > len(head[i].numbers)]
    named = [i for i in named if 2 * head[i].filled > usual]
    few_words = all(2 * head[i].words <= len(head[first].numbers) for i in named)
    if few_words and _numbers_are_names(head[first], head[first + 1 :]):
        return first, first + 1
    if not named:
        return None, next(i for i in range(first + 1) if i == first or _may_be_data(head[i], usual))

    def merit(i: int) -> tuple[int, ...]:
        """Prefer a distinct name for each column, and the top of the block that the data are in."""
        names = [cell for cell in head[i].cells if cell]
        comment = names[0].startswith("# ")
        gaps = sum(row.after_gap for row in head[: i + 1])
        distinct = head[i].filled - len(names) + len(set(names))
        return not comment, distinct, -abs(len(names) - usual), gaps, i if comment else -i

    at = max(named, key=merit)
    return at, at + 1


def _is_detail(head: list[_Row], i: int) -> bool:
    """Tell "Rows,24" above a narrow table from data, which no blank line and names would follow."""
    for row in head[i:]:
        if row.after_gap and row.words > 1 and not row.numbers:
            return True
        cells = [cell for cell in row.cells if cell]
        if not 0 < len(cells) <= 2 or is_number(cells[0]):
            break
    return head[i].cells[0].endswith(":") or head[i].cells[0].startswith("# ")


def _may_be_data(row: _Row, usual: int) -> bool:
    gaps = all(cell.lower() in MISSING for cell in row.cells)
    return gaps or (row.words == 0 and (bool(row.numbers) or 2 * row.filled > usual))


def _numbers_are_names(row: _Row, below: list[_Row]) -> bool:
    """Tell years, wavelengths and pandas' 0, 1, 2 from a first row of data."""

    def steps(row: _Row) -> set[float]:
        if not all(re.fullmatch(r"\d+(\.\d+)?", cell) for cell in row.numbers):
            return set()
        return {round(float(b) - float(a), 6) for a, b in itertools.pairwise(row.numbers)}

    def years(row: _Row) -> bool:
        return all(re.fullmatch(r"(19|20)\d\d", cell) for cell in row.numbers)

    step = steps(row)
    if not below or not step or not (min(step) > 0 or max(step) < 0):
        return False
    if years(row) and not any(map(years, below[:5])):
        return True
    counts = [[str(start + j) for j in range(len(row.numbers))] for start in (0, 1)]
    decimals = all(not cell.isdigit() for other in below[:5] for cell in other.numbers[1:])
    if row.numbers == counts[0] and (decimals or not row.cells[0]):
        return True
    if len(row.numbers) < 3 or len(step) > 1 or all(len(steps(other)) == 1 for other in below[:5]):
        return False
    return (
        len(row.numbers) > 3 or row.numbers == counts[0] or (row.numbers == counts[1] and decimals)
    )


def _units(rows: list[_Row]) -> int:
    """Count the rows of units or second names that `rows` start with. One word is a mistake."""

    def is_units(row: _Row) -> bool:
        marked = any(re.fullmatch(r"[(\[].*[)\]]|[-=:+]{3,}", cell) for cell in row.cells)
        dashes = set(row.cells) == {"", "-"}
        return not row.numbers and (row.words > 1 or marked or dashes)

    count = len(list(itertools.takewhile(is_units, rows[:3])))
    return count if any(row.numbers for row in rows[count:]) else 0


def _names(
    cells: tuple[str | None, ...], fields: int, below: list[_Row], records: Grid
) -> list[str]:
    """Return the names in a header, above rows that usually have that many `fields`."""
    names = [cell or "" for cell in cells]
    if records.dialect is None or not records.labelled:
        return names
    if records.dialect.delimiter == WHITESPACE and names[0] == "#":  # from numpy.savetxt
        return names[1:]
    labels = {row.cells[0] for row in below}
    short = len(names) == fields - 1 and any(row.cells[fields - 1] for row in below)
    return ["", *names] if short and len(labels) == len(below) else names


def _width(data: pl.DataFrame, header: list[str] | None, fields: int) -> int:
    """Return the number of columns, less those at the end that have neither name nor contents."""
    names = header or [""] * fields
    for j in reversed(range(min(len(names), data.width))):
        if names[j].strip() or (data[:, j].str.strip_chars() != "").any():
            return j + 1
    return 1


def _check_lengths(table: Table, body: pl.DataFrame, dialect: Dialect) -> None:
    """Refuse rows whose values may have slid into the wrong columns."""
    width = table.cells.width
    spaced = dialect.delimiter == WHITESPACE
    wrong = np.zeros(body.height, bool)
    for column in body.get_columns()[width:]:
        wrong |= (column.str.strip_chars() != "").fill_null(False).to_numpy()
    if spaced:
        wrong |= body[:, width - 1].is_null().to_numpy()
    wrong &= table.is_data
    if not wrong.any():
        return
    row = int(wrong.argmax())
    count = max(j + 1 for j, cell in enumerate(body.row(row)) if cell and cell.strip())
    advice = "Write NA for a missing value and quote" if spaced else "Name every column and quote"
    title = "start a title with #, " if spaced else ""
    between = "spaces" if spaced else repr(dialect.delimiter)
    raise ValueError(
        f"{table.place(row)} has {count} fields, but the table has {width} columns. {advice} "
        f"fields that hold {between}, {title}or set --delimiter or --header."
    )


def _distinct(header: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for j, typed in enumerate(header):
        name = unicodedata.normalize("NFC", " ".join(typed.split())) or position_name(j)
        names[unused_name(name, names) if name in names else name] = None
    return list(names)
