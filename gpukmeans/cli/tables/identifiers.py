"""Tell numbers that name a row, a place or a day from numbers that measure something."""

from __future__ import annotations

import re

import polars as pl

from gpukmeans.data.columns import FEWEST_IN_ORDER, is_amount, is_id, words

_DATE = re.compile(r"(^| )(date|datetime|timestamp|ts|time|at|epoch|dob|dt)$|^(date|dt) ")
_EVENT = re.compile(
    r"(^| )(joined|created|updated|modified|registered|signup|hired|born|birthday|since|datum)"
    r"( on)?$"
)
_MONTH = r"^(0[1-9]|1[0-2])\.(19|20)\d\d$"
_YYYYMMDD = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])$"


def reason_to_leave_out(
    name: str | None, first: bool, cells: pl.Series, values: pl.Series
) -> str | None:
    """Return why a column of numbers is not a feature, or None if it is one."""
    values = values.drop_nulls()
    sample = values.head(1000)
    low, high = values.min(), values.max()
    if not (isinstance(low, float) and isinstance(high, float)) or is_amount(name or ""):
        return None
    if name and _is_date(words(name), low, high):
        return "date"
    if 1 < low <= high < 13 and cells.dtype == pl.String and cells.str.contains(_MONTH).all():
        return "date" if cells.str.starts_with("0").any() else None
    if (sample != sample.floor()).any() or (values != values.floor()).any():
        return None
    if is_id(name, first, values.to_numpy):
        return "id"
    if cells.dtype == pl.String and low >= 1e8 and cells.str.starts_with("+").all():
        return "id"  # telephone numbers
    if (
        1.9e7 < low <= high < 2.1e7
        and values.cast(pl.Int64).cast(pl.String).str.contains(_YYYYMMDD).all()
    ):
        return "date" if len(values) >= FEWEST_IN_ORDER else None
    return "code with leading zeros" if _zero_padded(cells) else None


def _is_date(label: str, low: float, high: float) -> bool:
    """Return whether both a column's name and its range are those of dates."""
    seconds = low > 6e8  # since 1970, from 1990 on, which no duration in a "time" column reaches
    if _DATE.search(label) and not label.endswith("time"):
        # Days since 1900 or 1970, Julian days, and digits such as 240131, 202401 and 20240131.
        return 1e4 < low <= high < 6e4 or (low > 1e5 and high < 2 * low) or seconds
    if _EVENT.search(label):
        return 2e4 < low <= high < 6e4 or seconds  # a spreadsheet's days from 1954 to 2064
    return seconds and bool(_DATE.search(label))


def _zero_padded(cells: pl.Series) -> bool:
    """Months and hours are padded too, so a code has three digits or more, and always as many."""
    if cells.dtype != pl.String or not cells.str.starts_with("0").any():
        return False
    lengths = cells.str.len_bytes()
    return bool(cells.str.contains("^0[0-9]{2,}$").any()) and lengths.min() == lengths.max()
