"""Read one column as numbers, or say what else it is."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass

import narwhals
import numpy as np
import polars as pl

from gpukmeans.backend.arrays import HostArray
from gpukmeans.cli.tables import numbers
from gpukmeans.cli.tables.table import Hints, Table
from gpukmeans.data.categories import Category, learn_category
from gpukmeans.data.formats.schema import is_spark_vector, spark_rows
from gpukmeans.data.kinds.series import factorized

SAMPLE_CELLS = 1000  # spread over a column, which spare reading all of one that is plainly text
PLAINLY_TEXT = 0.25  # the share of numbers in that sample below which it is

NUMBERS = "numbers"
VECTORS = "vectors"
TEXT = "text"
DATE = "date"
FLAGS = "true/false"
EMPTY = "empty"

_TRUTHS = {"true": 1, "false": 0, "yes": 1, "no": 0, "y": 1, "n": 0, "t": 1, "f": 0}
_DATE = (
    r"(?i)^(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{4}-\d\d$|\d{1,2}:\d\d"
    r"|(\d{1,2}[- ])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-., ]+\d)"
)
# What is printed around the numbers of a `numbers.VECTOR`.
_WRAPPING = r"(?s)^[\w.]+\(|np\.\w+\(|,?\s*(dtype|device|shape|grad_fn|requires_grad)=.*$"
_ITEM = r"[^\[\](){},\s]+"
_NO_WORDS = r"^(\.\.\.|nan|-?inf|[-+0-9.eE\[\](){},\s])*$"
_MARK_NAMES = {".": "point", ",": "comma"}


@dataclass(frozen=True)
class _Column:
    kind: str
    cells: pl.Series  # with null for what is missing
    values: pl.Series | None = None  # where a cast is enough


class Columns:
    """The columns of a table's data rows, each examined once and only if asked for.

    `values(name)` gives a column as floats with null for what is missing, or refuses a stray word.
    """

    def __init__(self, table: Table, hints: Hints) -> None:
        self.table = table
        self.rows = np.flatnonzero(table.is_data)
        self.notes: list[str] = []
        self._hints = hints
        self._delimiter = table.dialect.delimiter if table.dialect else None
        self._usual = hints.marks[1] if hints.marks and hints.marks[0] == self._delimiter else None
        self._cells = table.cells if table.is_data.all() else table.cells.filter(table.is_data)
        self._column = functools.cache(self._examine)
        self.values = functools.cache(self._values)
        self._mark = functools.cache(lambda name: numbers.decimal_mark(self.cells(name)))

    def kind(self, name: str) -> str:
        """Return NUMBERS, VECTORS, TEXT, DATE, FLAGS or EMPTY."""
        return self._column(name).kind

    def cells(self, name: str) -> pl.Series:
        """Return a column's cells, stripped, with null for what is missing."""
        return self._column(name).cells

    def _line(self, row: int) -> str:
        return self.table.place(self.rows[row])

    def place(self, row: int, name: str) -> str:
        """Return where a user finds a cell, and what is in it."""
        return f"{self._line(row)}: {self._cells[name][row]!r} in column {name!r}"

    @property
    def decimal(self) -> str:
        """The decimal mark of the file, for numbers that are added to it."""
        return self._hints.decimal or ("," if self._certain_marks == {","} else ".")

    def _values(self, name: str) -> pl.Series:
        column = self._column(name)
        if column.kind in (FLAGS, EMPTY) and column.values is not None:
            return column.values
        values = column.values
        if column.cells.dtype == pl.String:
            decimal = self._decimal(name)
            if values is None or decimal == ",":
                values = self._parse(name, decimal)
        if values is None:
            raise ValueError(f"Column {name!r} holds {column.cells.dtype} values, not numbers.")
        values = values.fill_nan(None) if values.is_nan().any() else values
        for word in filter(numbers.is_number, self._hints.na):
            code = numbers.parse(pl.Series([word]), ".").item()
            values = (
                values.set((values == code).fill_null(False), None) if code is not None else values
            )
        if values.is_infinite().any():
            self._refuse(values.is_infinite(), name, "is infinite")
        return values

    def weights(self, name: str) -> HostArray:
        """Return a column that has a number from 0 up in every row."""
        values = self.values(name)
        wrong = (values < 0).fill_null(True).arg_true()
        if len(wrong):
            raise ValueError(f"{self.place(wrong[0], name)} is no weight. Give a number from 0 up.")
        return values.to_numpy()

    def is_text(self, name: str) -> bool:
        """Return whether a column holds words, which may be the values of a category."""
        worded = self._cells[name].dtype in (pl.String, pl.Categorical, pl.Enum)
        return worded and self.kind(name) == TEXT

    def category(self, name: str, known: Category | None) -> tuple[Category, HostArray]:
        """Return a column's category, which is learnt unless it is `known`, and its 0/1 columns."""
        cells = self._cells[name]
        if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
            text = cells.cast(pl.String)
            # A model from Python may have a value such as "None", which otherwise means a gap.
            listed = text.is_in(known.values if known else ()).fill_null(False)
            cells = text.zip_with(listed, numbers.present(text, self._hints.na))
        distinct, codes = factorized(narwhals.from_native(cells, series_only=True))
        category = known or learn_category(name, distinct, codes, f"Column {name!r}")
        places = category.places(distinct, codes)
        unseen = np.flatnonzero(places == len(category.values))
        if len(unseen):
            more = f", like {len(unseen) - 1:,} more" * (len(unseen) > 1)
            self.notes.append(
                f"{self.place(int(unseen[0]), name)} is a value that the fit did not see{more}. It "
                "counts as equally far from all those that it did."
            )
        return category, category.encoded(places)

    def vectors(self, name: str) -> HostArray:
        """Return a column of lists as an (n, d) array, with NaN for what is missing."""
        lists = self.cells(name)
        if lists.dtype == pl.String:
            cut = lists.str.contains("...", literal=True).arg_true()
            if len(cut):
                raise ValueError(
                    f"{self._line(cut[0])}: the list in column {name!r} was cut "
                    "short with '...' when it was written. Write it again from .tolist(), or as "
                    "Parquet."
                )
            words = lists.str.replace_all(_WRAPPING, "").str.extract_all(_ITEM)
            lists = words.cast(pl.List(pl.Float64), strict=False)
            self._refuse(
                lists.list.eval(pl.element().is_null()).list.any(), name, "is not a list of numbers"
            )
        if isinstance(lists.dtype, pl.List):
            lengths = lists.list.len()
            lists = lists.set(lengths.fill_null(0) == 0, None) if (lengths == 0).any() else lists
            width = int(lengths.filter(lengths > 0).mode()[0])
            odd = ((lengths != width) & (lengths > 0)).arg_true()
            if len(odd):
                raise ValueError(
                    f"{self._line(odd[0])}: column {name!r} has "
                    f"{lengths[odd[0]]} numbers, where most rows have {width}. Correct it."
                )
            lists = lists.list.to_array(width)
        block = lists.drop_nulls().to_numpy()
        if lists.has_nulls():
            whole = np.full((len(lists), block.shape[1]), np.nan, np.result_type(block, np.float32))
            whole[lists.is_not_null().to_numpy()] = block
            block = whole
        infinite = np.isinf(block).any(axis=1)
        if infinite.any():
            line = self._line(int(infinite.argmax()))
            raise ValueError(f"{line}: column {name!r} holds an infinity. Correct it.")
        return block

    def _examine(self, name: str) -> _Column:
        cells = self._cells[name]
        dtype = cells.dtype
        if cells.null_count() == len(cells):
            return _Column(EMPTY, cells, pl.repeat(None, len(cells), dtype=pl.Float64, eager=True))
        if dtype.is_numeric():
            values = cells.cast(pl.Float32 if dtype == pl.Float32 else pl.Float64)
            return _Column(
                NUMBERS if values.is_not_nan().any() else EMPTY, cells, values.fill_nan(None)
            )
        if dtype == pl.Boolean:
            return _Column(FLAGS, cells, cells.cast(pl.Float64))
        if isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric():
            filled = isinstance(dtype, pl.Array) or (cells.list.len() > 0).any()
            return _Column(VECTORS if filled else TEXT, cells)
        if isinstance(dtype, pl.Struct) and is_spark_vector([f.name for f in dtype.fields]):
            rows = spark_rows(cells.drop_nulls().to_arrow())
            places = cells.is_not_null().cum_sum().cast(pl.Int64) - 1
            return _Column(VECTORS, pl.Series(rows).gather(places.set(cells.is_null(), None)))
        if dtype != pl.String:
            return _Column(DATE if dtype.is_temporal() else TEXT, cells)
        return self._examine_text(cells)

    def _examine_text(self, cells: pl.Series) -> _Column:
        sample = cells.drop_nulls().gather_every(max(1, cells.count() // SAMPLE_CELLS))
        if not self._hints.na and not sample.cast(pl.Float64, strict=False).has_nulls():
            values = cells.cast(pl.Float64, strict=False)
            if values.null_count() == cells.null_count() and values.is_not_nan().any():
                return _Column(NUMBERS, cells, values)
        sample = numbers.present(sample, self._hints.na).drop_nulls()
        kind = _kind_of_words(sample)
        share = numbers.are_numbers(numbers.without_unit(sample)).sum() / max(1, len(sample))
        if kind in (TEXT, DATE) and len(sample) * 2 > SAMPLE_CELLS and share < PLAINLY_TEXT:
            return _Column(kind, cells)
        cells = numbers.present(cells, self._hints.na)
        if cells.count() == 0:
            return _Column(EMPTY, cells, cells.cast(pl.Float64))
        if kind == FLAGS:
            values = cells.str.to_lowercase().replace_strict(_TRUTHS, default=None)
            if values.count() == cells.count():
                return _Column(FLAGS, cells, values.cast(pl.Float64))
            kind = TEXT
        if not sample.cast(pl.Float64, strict=False).has_nulls():
            values = cells.cast(pl.Float64, strict=False)
            if values.count() == cells.count():
                return _Column(NUMBERS, cells, values)
        bare = numbers.without_unit(cells)
        if share == 1 or numbers.are_numbers(bare).sum() * 2 >= cells.count():
            return _Column(NUMBERS, bare)
        return _Column(kind, cells)

    @functools.cached_property
    def _numbers_in_text(self) -> list[str]:
        """The columns of numbers that are typed as text."""
        strings = [name for name, dtype in self._cells.schema.items() if dtype == pl.String]
        return [name for name in strings if self.kind(name) == NUMBERS]

    @functools.cached_property
    def _only_points(self) -> bool:
        """Whether nothing in the file, neither a number nor a semicolon, hints at a comma."""
        if self._delimiter == ";" or self._usual == ",":
            return False
        if any(self._column(name).values is None for name in self._numbers_in_text):
            return False
        return self._delimiter == "," or not any(
            numbers.seem_grouped(self.cells(name)) for name in self._numbers_in_text
        )

    @functools.cached_property
    def _certain_marks(self) -> set[str]:
        """The decimal marks that those columns leave no doubt about, or else the model's."""
        marks = (
            ["."] if self._only_points else [self._mark(name)[0] for name in self._numbers_in_text]
        )
        return {mark for mark in marks if mark} or set(self._usual or "")

    def _decimal(self, name: str) -> str:
        if self._hints.decimal or self._only_points:
            return self._hints.decimal or "."
        mark, doubtful = self._mark(name)
        if doubtful is None:
            return mark or "."
        cell = self.cells(name)[doubtful]
        likely = self._delimiter != ";" and not numbers.seem_grouped(self.cells(name))
        if len(self._certain_marks) == 1:
            (mark,) = self._certain_marks
        elif self._delimiter == "," or (likely and "." in cell):
            mark = "."
        else:
            raise ValueError(
                f"{self.place(doubtful, name)} may have a decimal mark or a thousands separator, "
                "and no other number settles it. Add --decimal point or --decimal comma."
            )
        if mark not in cell:
            self.notes.append(
                f"{cell} in column {name!r} is read with a thousands separator "
                f"(--decimal {_MARK_NAMES['.' if mark == ',' else ',']} reads it as a fraction)."
            )
        return str(mark)

    def _parse(self, name: str, decimal: str) -> pl.Series:
        cells = self.cells(name)
        if self.kind(name) != NUMBERS or self._column(name).values is not None:
            cells = numbers.present(cells, self._hints.na)  # examining it did not need to
        values = numbers.parse(cells, decimal)
        stray = values.is_null() & cells.is_not_null()
        if stray.any() and values.count() == 0 and self.kind(name) != NUMBERS:
            raise ValueError(
                f"{self.place(stray.arg_true()[0], name)} is not a number, nor is anything else "
                "there. Only numbers and categories can be features."
            )
        if stray.any():
            cell = cells.filter(stray)[0]
            spelled = numbers.is_number(cell) and re.search("[.,]", cell)
            mark = f" with a decimal {_MARK_NAMES[decimal]}" if spelled else ""
            self._refuse(stray, name, f"is not a number{mark}")
        if rows := numbers.odd_unit(cells, values):
            raise ValueError(
                f"{self.place(rows[0], name)} is in another unit than {cells[rows[1]]!r}. "
                f"Convert it, or leave the column out with --exclude {name!r}."
            )
        return values

    def _refuse(self, wrong: pl.Series, name: str, fault: str) -> None:
        rows = wrong.arg_true()
        if rows.is_empty():
            return
        more = f", like {len(rows) - 1:,} more" if len(rows) > 1 else ""
        on_top = self.table.header is None and rows[0] == 0
        header = f" If that is the header, add --header {self.table.lines[self.rows[rows[0]]]}."
        raise ValueError(
            f"{self.place(rows[0], name)} {fault}{more}. Correct it, read it as missing with "
            f"--na, or leave the column out with --exclude {name!r}.{header * on_top}"
        )


def _kind_of_words(sample: pl.Series) -> str:
    if len(sample) and sample.str.to_lowercase().is_in(list(_TRUTHS)).all():
        return FLAGS
    lists = sample.filter(sample.str.contains(numbers.VECTOR)).str.replace_all(_WRAPPING, "")
    if lists.str.contains(_NO_WORDS).sum() * 2 > len(sample):
        return VECTORS
    return DATE if sample.str.contains(_DATE).sum() * 2 > len(sample) else TEXT
