"""Tell numbers that name a row, a place or a day from numbers that measure something."""

from __future__ import annotations

import re

import polars as pl

# Whole numbers in order are ids from this many rows on, and in any order from the second count.
# Lower counts would take the x = 1, 2, 3 of a small example for an id.
FEWEST_IN_ORDER = 8
FEWEST_SHUFFLED = 20
LEAST_SERIAL = 1000  # below which "order number" or "phone" may well be a count

_THING = (
    "(cust(omer)?|user|client|row|order|product|item|store|account|patient|member|movie|student"
    "|emp(loyee)?|invoice|ticket|serial|object|geo|kunden|artikel)"
)
_ID = re.compile(
    r"(^| )(id|ids|uid|uuid|guid|identifier|zip|zipcode|postcode|plz|fips"
    rf"|ssn|sku|isbn|ean|upc|barcode|code)( \d+)?$|^id |^{_THING}id$"
    r"|^(phone|telephone|mobile) (number|no)$|^unnamed \d+$|^index level \d+$"
)
# These may name a count as well, so the values must be large too,
_SERIAL = re.compile(
    rf"(^| )({_THING} ?(no|nr|num|number|nummer|key)|serial|postal"
    r"|(tele)?phone|tel|fax|ip|ip address)( \d+)?$"
)
# and here they must all differ.
_PERHAPS_ID = re.compile(r"^(|index|idx|row|rowname|rownames)$|(^| )(no|nr|num|number|key|ref)$")
# An amount, whatever else the name says: "orders per SKU", "sales to date".
_AMOUNT = re.compile(r"(^| )(per|to date|lines of|(number|num|no|count) of)( |$)|^has | count$")
# These measure something even if they happen to run without a gap.
_STEPPED = re.compile(r"(^| )(age|score|rank|ranking)( |$)")
_DATE = re.compile(r"(^| )(date|datetime|timestamp|ts|time|at|epoch|dob|dt)$|^(date|dt) ")
_EVENT = re.compile(
    r"(^| )(joined|created|updated|modified|registered|signup|hired|born|birthday|since|datum)"
    r"( on)?$"
)
_MONTH = r"^(0[1-9]|1[0-2])\.(19|20)\d\d$"
_YYYYMMDD = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])$"


def words(name: str) -> str:
    """Return "customer id" for CustomerID, customer_id and the like."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub("#$", " no", name))
    return " ".join(re.findall(r"[^\W_]+", spaced)).casefold()


def named_as_id(name: str) -> bool:
    """Return whether a column of whole numbers or codes with this name identifies something."""
    label = words(name)
    return bool(_ID.search(label)) and not _AMOUNT.search(label)


def not_a_measure(name: str | None, first: bool, cells: pl.Series, values: pl.Series) -> str | None:
    """Return why a column of numbers is not a feature, or None if it is one.

    `name` is as typed, or None without a header, and `first` says that no column precedes it.
    """
    values = values.drop_nulls()
    sample = values.head(1000)
    low, high = values.min(), values.max()
    if not (isinstance(low, float) and isinstance(high, float)):
        return None
    label = None if name is None else words(name)
    if label and _AMOUNT.search(label):
        return None
    if label and _is_date(label, low, high):
        return "date"
    if 1 < low <= high < 13 and cells.dtype == pl.String and cells.str.contains(_MONTH).all():
        return "date" if cells.str.starts_with("0").any() else None
    if (sample != sample.floor()).any() or (values != values.floor()).any():
        return None
    if label and (_ID.search(label) or (_SERIAL.search(label) and low >= LEAST_SERIAL)):
        return "id"
    if cells.dtype == pl.String and low >= 1e8 and cells.str.starts_with("+").all():
        return "id"  # telephone numbers
    if (
        1.9e7 < low <= high < 2.1e7
        and values.cast(pl.Int64).cast(pl.String).str.contains(_YYYYMMDD).all()
    ):
        return "date" if len(values) >= FEWEST_IN_ORDER else None
    if _zero_padded(cells):
        return "code with leading zeros"
    n = len(values)
    if low < 0 or not sample.is_unique().all():
        return None
    rising = bool((values.diff() > 0).all())
    if not rising and values.n_unique() < n:
        return None
    if label is not None and _PERHAPS_ID.search(label) and (label or first):
        return "id"
    # A sorted list's ranks only number its rows, and so does the column that R calls X.
    if name in ("x", "y") or (_STEPPED.search(label or "") and not (rising and low <= 1 and first)):
        return None
    span = high - low + 1
    if span == n and n >= (FEWEST_IN_ORDER if rising else FEWEST_SHUFFLED):
        return "id"
    # Row numbers from which some rows have been deleted.
    return "id" if first and rising and n >= FEWEST_SHUFFLED and span < 1.5 * n else None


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
