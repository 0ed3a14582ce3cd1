"""Find totals and footnotes, which would otherwise be clustered as outliers."""

from __future__ import annotations

import functools
import math

import numpy as np
import polars as pl

from gpukmeans.arrays import HostArray
from gpukmeans.tables import numbers

LAST_ROWS = 12  # that may be footnotes or totals whatever they look like
FEWEST_ADDENDS = 5  # with fewer, a row without a label may equal the sum of the others by chance
CHECKED_COLUMNS = 20
# A labelled total may be of figures that were rounded afterwards.
LABELLED_TOLERANCE, BARE_TOLERANCE = 1e-3, 1e-6

_LABEL = (
    r"(?i)^\W*((grand|sub|overall)[- ]?)?(totals?|sum|summe|gesamt\w*|insgesamt|total[et]|totaal"
    r"|somme|suma|summa|итого|合计|合計|mean|average|avg|median)\b|\btotals?\W*$"
)


def summary_rows(body: pl.DataFrame, is_data: HostArray) -> HostArray:
    """Return a mask of the rows of `body` that sum it up or comment on it.

    A firm may be named Total, so a label counts only with a gap in its row, or figures that add up.
    """
    n = body.height
    gaps = body.select(pl.sum_horizontal(pl.all().str.len_bytes().fill_null(0) == 0)).to_series()
    gappy = (gaps > gaps.median()).to_numpy()
    suspects = gappy.copy()
    suspects[[0, *range(max(0, n - LAST_ROWS), n)]] = True
    rows = np.flatnonzero(suspects & is_data)
    labelled = _labelled(body, rows, gappy)

    found: HostArray = labelled & gappy
    found[rows] |= body[rows, 0].str.contains("^#( |$)").fill_null(False).to_numpy() & gappy[rows]
    end = n
    while end > max(1, n - LAST_ROWS) and _is_footnote(body, end - 1):
        end -= 1
    found[end:] = True
    others = is_data & ~found & ~labelled
    if not others.any():
        return found
    first, last = others.argmax(), n - 1 - others[::-1].argmax()
    for row in np.flatnonzero(labelled & ~found).tolist():
        found[row] = not first < row < last and _adds_up(body, row, others, True, 1)
    if last == end - 1 and others.sum() > FEWEST_ADDENDS:
        others[last], fewest = False, 1 if gappy[last] else 2
        found[last] = _peaks(body, end - 1) >= fewest and _adds_up(
            body, end - 1, others, False, fewest
        )
    return found


def _labelled(body: pl.DataFrame, rows: HostArray, gappy: HostArray) -> HostArray:
    """Mark those of `rows` with a word like Total, unless it recurs in whole rows as a category."""
    marked = np.zeros(body.height, bool)
    some = body[rows]
    labelled = some.select(pl.all().str.contains(_LABEL).any()).row(0) if len(rows) else ()
    for column, cells, has_label in zip(body, some, labelled, strict=False):
        if has_label:
            labels = cells.filter(cells.str.contains(_LABEL)).unique()
            whole = column.filter(column.is_in(labels.to_list()) & pl.Series(~gappy))
            labels = labels.filter(
                ~labels.is_in(whole.filter(whole.is_duplicated()).unique().to_list())
            )
            marked[rows] |= cells.is_in(labels.to_list()).fill_null(False).to_numpy()
    return marked


def _is_footnote(body: pl.DataFrame, row: int) -> bool:
    """Return whether a row at the end has words at its start and nothing else."""
    first, *rest = ((cell or "").strip() for cell in body.row(row))
    if first.startswith("```"):
        return True
    if not rest or first.lower() in numbers.MISSING or numbers.is_number(first):
        return False
    return not any(rest) and (" " in first or ":" in first or row + 1 < body.height)


def _peaks(body: pl.DataFrame, row: int) -> int:
    """Count the columns in which `row` may be a sum, going by the first rows. That is quick."""
    rows = [*range(min(row, numbers.SAMPLE_CELLS)), row]
    sizes = (_values(cells).abs().fill_null(0).to_numpy() for cells in body[rows, :CHECKED_COLUMNS])
    return sum(bool(size[-1] > size[:-1].max()) for size in sizes)


def _values(column: pl.Series) -> pl.Series:
    cells = column.str.strip_chars()
    return numbers.parse(cells, numbers.decimal_mark(cells)[0] or ".")


def _adds_up(body: pl.DataFrame, row: int, others: HostArray, labelled: bool, fewest: int) -> bool:
    """Return whether most numbers in `row` are the sums, or with a label the means, of `others`."""
    agreement, tolerance = [], LABELLED_TOLERANCE if labelled else BARE_TOLERANCE
    for column in body.get_columns()[:CHECKED_COLUMNS]:
        cell = (column[row] or "").strip()
        if labelled and pl.Series([cell]).str.contains(_LABEL).item():
            sample = column.filter(others).head(numbers.SAMPLE_CELLS).str.strip_chars()
            if numbers.are_numbers(sample).all():  # no name belongs here
                return True
        if not numbers.is_number(cell):
            continue
        values = _values(column)
        value, rest = values[row], values.filter(others).drop_nulls().to_numpy()
        if value and np.count_nonzero(rest) > 1:
            close = functools.partial(math.isclose, value, rel_tol=tolerance)
            if labelled and close(rest.sum()) and len(rest) >= FEWEST_ADDENDS:
                return True
            agreement.append(close(rest.sum()) or (labelled and close(rest.mean())))
    hits = sum(agreement)
    return hits >= fewest and (
        2 * hits > len(agreement) if labelled else hits >= len(agreement) - 1
    )
