"""A table as its file holds it, and what the user has said about how to read it."""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from gpukmeans.backend.arrays import HostArray

WHITESPACE = " "  # as a delimiter: any run of spaces and tabs


class NoRowsError(ValueError):
    """A file has no data. Among other shards, that is no fault."""


@dataclass(frozen=True)
class Hints:
    """The user's word on what is otherwise worked out from the file."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: int | None = None  # the line of the column names, or 0 for none
    sheet: str | None = None
    na: tuple[str, ...] = ()
    marks: tuple[str, str] | None = None  # the delimiter and decimal mark of a model's own file


@dataclass(frozen=True)
class Dialect:
    """How a text file is spelled. The default is that of a new CSV file."""

    delimiter: str = ","
    encoding: str = "utf-8"
    newline: str = "\n"


@dataclass(frozen=True)
class Grid:
    """Every record of a file as strings, padded with nulls, and the line of each."""

    cells: pl.DataFrame
    lines: HostArray
    dialect: Dialect | None = None
    fields: dict[int, int] = field(default_factory=dict)  # on the first lines, before padding
    # A first field that the header lacks may be R's label for the row, and no split number.
    labelled: bool = False


@dataclass(frozen=True)
class Table:
    """The rows below a file's header, with every cell as it was typed.

    Attributes
    ----------
    cells : DataFrame
        Its names are distinct and not empty. Every column of a text file is a string.
    header : list of str, or None if the file has none
        The names as typed.
    lines : array of shape (n,)
        Each row's line or row number in its file.
    is_data : bool array of shape (n,)
        False for totals, units and footnotes, which are kept but never clustered.
    files : list of (name, first row)
    notes : list of str
        What was decided in reading, for the report.
    index : tuple of str
        The columns in which pandas stored its index.
    mixed : dict
        A spreadsheet's columns that hold cells of several types, which `cells` has as text.
    uncalculated : bool
        Whether a spreadsheet has formulas without values.
    """

    cells: pl.DataFrame
    header: list[str] | None
    lines: HostArray
    is_data: HostArray
    files: list[tuple[str, int]]
    notes: list[str] = field(default_factory=list)
    dialect: Dialect | None = None
    index: tuple[str, ...] = ()
    mixed: dict[str, list[Any]] = field(default_factory=dict)
    uncalculated: bool = False

    @property
    def name(self) -> str:
        """What to call the table in a message."""
        first = self.files[0][0]
        others = len(self.files) - 1
        return f"{first} and {others} more" if others else first

    def place(self, row: int, briefly: bool = False) -> str:
        """Return where a user finds `row` of `cells`; `briefly`, without an only file's name."""
        name, _ = self.files[bisect.bisect_right(self.files, row, key=lambda file: file[1]) - 1]
        line = f"{'line' if self.dialect else 'row'} {self.lines[row]}"
        return line if briefly and len(self.files) == 1 else f"{name}, {line}"


def typed_table(cells: pl.DataFrame, name: str) -> Table:
    """Return a table of columns that already have names and types, and nothing but data."""
    n = cells.height
    if not n:
        raise NoRowsError(f"{name} has no rows of data.")
    return Table(cells, cells.columns, np.arange(1, n + 1), np.ones(n, bool), [(name, 0)])


def array_table(X: HostArray, name: str, names: list[str] | None = None) -> Table:
    """Return a table of an (n, d) array's columns."""
    dtype = np.float32 if X.dtype == np.float16 else X.dtype.newbyteorder("=")
    names = names or [position_name(j) for j in range(X.shape[1])]
    return typed_table(pl.from_numpy(X.astype(dtype, copy=False), names, orient="row"), name)


def position_name(index: int) -> str:
    """Return the name of a column that the file leaves unnamed."""
    return f"column_{index + 1}"


def source_column(feature: str) -> str:
    """Return the column that a feature is read from: "vector" for "vector[3]"."""
    return re.sub(r"\[\d+\]$", "", feature)


def unused_name(name: str, taken: Iterable[str]) -> str:
    """Return `name`, numbered if need be so that it differs from `taken` in more than case."""
    folded = {other.casefold() for other in taken}
    candidate = name
    number = 1
    while candidate.casefold() in folded:
        number += 1
        candidate = f"{name}_{number}"
    return candidate
