"""Tell numbers that name a row, a place or a day from numbers that measure something."""

from __future__ import annotations

import re

import polars as pl

# Whole numbers in order are ids from this many rows on, and in any order from the second count.
# Lower counts would take the x = 1, 2, 3 of a small example for an id.
FEWEST_IN_ORDER = 8
FEWEST_SHUFFLED = 20

_ID = re.compile(
    r"(^| )(id|ids|uid|uuid|guid|identifier|zip|zipcode|postcode|postal|plz|fips|phone|telephone"
    r"|ssn|sku|isbn|ean|upc|barcode|code)( \d+)?$|^id "
    r"|^(cust(omer)?|user|client|row|order|product|item|store|account|patient|member|movie)id$"
    r"|^(phone|telephone|mobile) (number|no)$|^unnamed \d+$|^index level \d+$"
)
# These may name a count as well, so every value must differ too.
_PERHAPS_ID = re.compile(r"^(|index|idx|row|rowname|rownames)$|(^| )(no|nr|num|number|key|ref)$")
_DATE = re.compile(r"(^| )(date|datetime|timestamp|ts|time|at|epoch|dob)$|^date ")
_EVENT = re.compile(
    r"(^| )(joined|created|updated|modified|registered|signup|hired|born|birthday|since|datum)"
    r"( on)?$"
)
_YYYYMMDD = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])$"


def words(name: str) -> str:
    """Return "customer id" for CustomerID, customer_id and the like."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


def named_as_id(name: str) -> bool:
    """Return whether a column of whole numbers or codes with this name identifies something."""
    return _ID.search(words(name)) is not None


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
    # Seconds since 1970 from 1990 on, which no duration in a "time" column reaches.
    if label and _DATE.search(label) and low > (6e8 if label.endswith("time") else 1e4):
        return "date"
    # A spreadsheet's days from 1954 to 2064, or seconds since 1970 from 1990 on.
    if label and _EVENT.search(label) and (2e4 < low <= high < 6e4 or low > 6e8):
        return "date"
    if (sample != sample.floor()).any() or (values != values.floor()).any():
        return None
    if label and _ID.search(label):
        return "id"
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
    span = high - low + 1
    if span == n and n >= (FEWEST_IN_ORDER if rising else FEWEST_SHUFFLED):
        return "id"
    # Row numbers from which some rows have been deleted.
    return "id" if first and rising and n >= FEWEST_SHUFFLED and span < 1.5 * n else None


def _zero_padded(cells: pl.Series) -> bool:
    """Months and hours are padded too, so a code has three digits or more, and always as many."""
    if cells.dtype != pl.String or not cells.str.starts_with("0").any():
        return False
    lengths = cells.str.len_bytes()
    return bool(cells.str.contains("^0[0-9]{2,}$").any()) and lengths.min() == lengths.max()
