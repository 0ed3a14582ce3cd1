"""Find totals and footnotes, which would otherwise be clustered as outliers."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable

import numpy as np
import polars as pl

from gpukmeans.backend.arrays import HostArray
from gpukmeans.cli.tables import numbers

LAST_ROWS = 12  # that may be footnotes or totals whatever they look like
FEWEST_ADDENDS = 5  # with fewer, a row may equal the sum of the others by chance
LEAST_SUM = 100  # and so may a smaller whole number
CHECKED_COLUMNS = 20
MOST_GROUPS = MOST_GROUP_ROWS = 10_000  # with subtotals; more would take long to check
# A labelled total may be of figures that were rounded afterwards.
LABELLED_TOLERANCE = 1e-3
BARE_TOLERANCE = 1e-6

_SUM = (
    r"((grand|sub|overall)[- ]?)?(totals?|sum|summe|gesamt\w*|insgesamt|total[et]|totaal"
    r"|somme|suma|summa|итого|合计|合計)"
)
_MEAN = "((weighted|overall) )?(mean|average|avg|mittelwert|moyenne)"
# What a row with each label may hold. pandas calls its margins "All".
_STATISTICS: dict[str, list[Callable[[HostArray], float]]] = {
    rf"^\W*{_SUM}\b|\b(totals?|ergebnis)\W*$|^all$": [np.sum],
    rf"^\W*{_MEAN}\b|\b{_MEAN}\W*$|^\W*{_SUM}\W*$|^all$": [np.mean],
    r"^\W*median\b": [np.median],
    r"^min(imum)?\W*$": [np.min],
    r"^max(imum)?\W*$": [np.max],
    r"^(sd|std?\W*(dev)?|standard deviation)\W*$": [np.std, lambda x: x.std(ddof=1)],
    r"^count\W*$": [len],
}
_LABEL = "(?i)" + "|".join(_STATISTICS)
_ONLY_LABEL = re.compile(rf"(?i)\W*({_SUM}|{_MEAN}|median)\W*")


def summary_rows(body: pl.DataFrame, is_data: HostArray) -> HostArray:
    """Return a mask of the rows of `body` that sum it up or comment on it."""
    n = body.height
    gaps = body.select(pl.sum_horizontal(pl.all().str.len_bytes().fill_null(0) == 0)).to_series()
    gappy = (gaps > gaps.median()).to_numpy()
    suspects = gappy.copy()
    suspects[[0, *range(max(0, n - LAST_ROWS), n)]] = True
    rows = np.flatnonzero(suspects & is_data)

    found = np.zeros(n, bool)
    hashed = body[rows, 0].str.contains("^#( |$)").fill_null(False).to_numpy() & gappy[rows]
    for row in rows[hashed].tolist():
        found[row] = not any(map(numbers.is_number, _cells(body, row)))
    end = n
    while end > max(1, n - LAST_ROWS) and _is_footnote(body, end - 1):
        end -= 1
    found[end:] = True
    labelled = _labelled(body, rows, gappy) & is_data & ~found
    others = is_data & ~found & ~labelled
    if not others.any():
        return found
    figures = _Figures(body, others)
    first, last = others.argmax(), n - 1 - others[::-1].argmax()
    # A firm may be named Total, and a total on top includes it, so that comes last.
    for row in sorted(np.flatnonzero(labelled).tolist(), key=lambda row: row < first):
        found[row] = figures.is_summary(row, gappy[row], outside=not first < row < last)
        others[row] = not found[row]
    if last == end - 1 and others.sum() > FEWEST_ADDENDS:
        others[last] = False
        found[last] = figures.is_bare_total(end - 1, gappy[last])
    return found


class _Figures:
    """Compares a row with the `others`, a mask of those known to be data that the caller edits."""

    def __init__(self, body: pl.DataFrame, others: HostArray) -> None:
        self.body = body
        self.others = others
        self.column = functools.cache(lambda j: _values(body[:, j]))

    def is_summary(self, row: int, gappy: bool, outside: bool) -> bool:
        """Return whether a row with a label sums up all the others, or the group beside it."""
        cells = _cells(self.body, row)
        start = next(j for j, cell in enumerate(cells) if cell)
        if _ONLY_LABEL.fullmatch(cells[start]) and gappy and outside:
            return True
        if re.match(r"(?i)\W*(grand|sub)[- ]?total", cells[start]) and gappy:
            return True
        statistics = [
            statistic
            for label, meant in _STATISTICS.items()
            if any(re.search(label, cell, re.IGNORECASE) for cell in cells)
            for statistic in meant
        ]
        if re.search(_LABEL, cells[start]) and (gappy or outside) and self._is_numeric(start):
            return True  # no name belongs there
        # A group ends at the nearest row that is not data.
        before = self.others[max(0, row - MOST_GROUP_ROWS) : row][::-1]
        after = self.others[row + 1 : row + 1 + MOST_GROUP_ROWS]
        above = slice(row - np.append(before, False).argmin(), row)
        below = slice(row + 1, row + 1 + np.append(after, False).argmin())
        grouped = np.sum in statistics or np.mean in statistics
        for span in [slice(None)] * outside + [above, below] * grouped:
            pairs = self._pairs(row, span)
            # A total may include rows that are not listed.
            beyond = [len(rest) >= FEWEST_ADDENDS and v > rest.sum() > 0 for v, rest in pairs]
            if np.sum in statistics and gappy and span == slice(None) and pairs and all(beyond):
                return True
            for statistic in statistics:
                hits = [rest for value, rest in pairs if _rounds_to(statistic(rest), value)]
                long_sum = statistic is np.sum and any(len(r) >= FEWEST_ADDENDS for r in hits)
                if 2 * len(hits) > len(pairs) or (long_sum and (gappy or outside)):
                    return True
        return False

    def is_bare_total(self, row: int, gappy: bool) -> bool:
        """Return whether the numbers in a row without a label, but for one, are the sums."""
        fewest = 1 if gappy else 2
        # The first rows rule most out, and are quick to read.
        rows = [*range(min(row, numbers.SAMPLE_CELLS)), row]
        sizes = (np.nan_to_num(abs(_values(cells))) for cells in self.body[rows, :CHECKED_COLUMNS])
        if sum(bool(size[-1] > size[:-1].max()) for size in sizes) < fewest:
            return False
        pairs = self._pairs(row, slice(None))
        hits = [v for v, rest in pairs if math.isclose(v, rest.sum(), rel_tol=BARE_TOLERANCE)]
        telling = gappy or len(hits) > 2 or any(v % 1 or abs(v) >= LEAST_SUM for v in hits)
        return telling and len(hits) >= max(fewest, len(pairs) - 1)

    def _is_numeric(self, j: int) -> bool:
        sample = self.body[:, j].gather(np.flatnonzero(self.others)[: numbers.SAMPLE_CELLS])
        return bool(numbers.are_numbers(sample.str.strip_chars()).all())

    def _pairs(self, row: int, span: slice) -> list[tuple[float, HostArray]]:
        """Return each number in `row` but 0, with those of the others in its column and `span`."""
        pairs = []
        for j, cell in enumerate(_cells(self.body, row)[:CHECKED_COLUMNS]):
            value = float(self.column(j)[row]) if numbers.is_number(cell) else 0
            if abs(value) > 0:
                rest = self.column(j)[span][self.others[span]]
                pairs.append((value, rest[np.isfinite(rest)]))
        least = 2 if span == slice(None) else 1
        return [(value, rest) for value, rest in pairs if len(rest) >= least]


def _labelled(body: pl.DataFrame, rows: HostArray, gappy: HostArray) -> HostArray:
    """Mark words like Total in the columns where `rows` have any, unless they are categories."""
    marked = np.zeros(body.height, bool)
    found = body[rows].select(pl.all().str.strip_chars().str.contains(_LABEL).any()).row(0)
    for column, has_label in zip(body, found, strict=True):
        if has_label:
            labelled = column.str.strip_chars().str.contains(_LABEL).fill_null(False)
            whole = column.filter(labelled & pl.Series(~gappy))
            if len(whole) <= min(MOST_GROUPS, body.height / 3):  # each group may have its total
                whole = whole.filter(~whole.str.contains(rf"(?i)^\W*{_SUM}\W*$"))
            recurring = whole.filter(whole.is_duplicated()).unique().to_list()
            marked |= (labelled & ~column.is_in(recurring).fill_null(False)).to_numpy()
    return marked


def _is_footnote(body: pl.DataFrame, row: int) -> bool:
    """Return whether a row at the end has words at its start and nothing else."""
    first, *rest = _cells(body, row)
    if first.startswith("```"):
        return True
    if not rest or first.lower() in numbers.MISSING or numbers.is_number(first):
        return False
    return not any(rest) and (" " in first or ":" in first or row + 1 < body.height)


def _cells(body: pl.DataFrame, row: int) -> list[str]:
    return [(cell or "").strip() for cell in body.row(row)]


def _values(column: pl.Series) -> HostArray:
    cells = column.str.strip_chars()
    return numbers.parse(cells, numbers.decimal_mark(cells)[0] or ".").to_numpy()


def _rounds_to(exact: float, typed: float) -> bool:
    """Return whether `typed` may be `exact` with fewer decimals."""
    places = len(np.format_float_positional(typed).partition(".")[2])
    slack = 0.5 * 10.0**-places if places or abs(typed) >= 10 else 0
    return math.isclose(exact, typed, rel_tol=LABELLED_TOLERANCE, abs_tol=slack)
