"""Which columns of a table may be features unasked: the one rule for frames, files and the command.

A pandas index is never one. Nor is a plain id, which would outweigh every measurement.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.backend.wording import quoted

# Whole numbers in order number the rows from this many on, and in any order from the second count.
# Lower counts would take the 1, 2, 3 of a small example for an id.
FEWEST_IN_ORDER = 8
FEWEST_SHUFFLED = 20
LEAST_SERIAL = 1000  # below which "order number" or "phone" may well be a count

_THING = (
    "(cust(omer)?|user|client|row|order|product|item|store|account|patient|member|movie|student"
    "|emp(loyee)?|invoice|ticket|serial|object|geo|kunden|artikel|subject|participant|respondent"
    "|sample|case|record|obs(ervation)?|person|passenger|session|transaction|doc(ument)?)"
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
# here they must all differ,
_PERHAPS_ID = re.compile(r"^(|index|idx|row|rowname|rownames)$|(^| )(no|nr|num|number|key|ref)$")
# and here they must run with hardly a gap.
_NUMBERED = re.compile(rf"^({_THING}|sn|sno|slno|srno|seq|level 0)$")
# An amount, whatever else the name says: "orders per SKU", "sales to date".
_AMOUNT = re.compile(r"(^| )(per|to date|lines of|(number|num|no|count) of)( |$)|^has | count$")
_UNNAMED_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__")


def words(name: str) -> str:
    """Return "customer id" for CustomerID, customer_id and the like."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub("#$", " no", name))
    return " ".join(re.findall(r"[^\W_]+", spaced)).casefold()


def is_amount(name: str) -> bool:
    """Return whether the name says that its column counts something."""
    return bool(_AMOUNT.search(words(name)))


def named_as_id(name: str) -> bool:
    """Return whether a column of whole numbers or codes with this name identifies something."""
    return bool(_ID.search(words(name))) and not is_amount(name)


def is_index(name: str, index: Collection[object] = ()) -> bool:
    """Return whether pandas stored its index in this column, given the file's `index` if any."""
    return name in index or bool(_UNNAMED_INDEX.fullmatch(name))


def is_id(name: str | None, first: bool, read: Callable[[], HostArray]) -> bool:
    """Return whether a column of numbers is a plain id. Its values are read only if in doubt.

    `name` is None without a header, and `first` says that no column precedes it.
    """
    label = words(name or "")
    if name is not None and not any(
        p.search(label) for p in (_ID, _SERIAL, _PERHAPS_ID, _NUMBERED)
    ):
        # A sorted list's ranks only number its rows, and so does the column that R calls X.
        return first and (name == "X" or label in ("rank", "ranking")) and _counts_rows(read())
    values = _whole(read())
    if _AMOUNT.search(label) or not len(values):
        return False
    if _ID.search(label) or (_SERIAL.search(label) and values.min() >= LEAST_SERIAL):
        return True
    if values.min() < 0 or not are_distinct_and_whole(values):
        return False
    if name is not None and _PERHAPS_ID.search(label) and (label or first):
        return True
    n = len(values)
    span = np.ptp(values) + 1
    rising = (np.diff(values) > 0).all()
    if span == n and n >= (FEWEST_IN_ORDER if rising else FEWEST_SHUFFLED):
        return name is not None or first or values.min() <= 1
    # Row numbers from which some rows have been deleted.
    return bool(first and rising and n >= FEWEST_SHUFFLED and span < 1.5 * n)


def refuse_ids(names: Sequence[str], read: Callable[[int], HostArray], table: str) -> None:
    """Refuse a table with a plain id among `names`. `read` gives a column's values by position."""
    ids = [name for j, name in enumerate(names) if is_id(name, j == 0, lambda j=j: read(j))]  # type: ignore[misc]
    if ids:
        others = [name for name in names if name not in ids]
        raise ValueError(
            f"Column {ids[0]!r} of {table} looks like an identifier, which would distort the "
            f"clusters. Name the features, as in columns=[{quoted(others or ids, 6)}]. List "
            f"{ids[0]!r} there too if it does measure something."
        )


def are_distinct_and_whole(values: HostArray) -> bool:
    """Return whether the values that are not NaN are whole numbers, and all differ."""
    for part in (values[:1000], values):  # most columns are ruled out by their first rows
        whole = _whole(part)
        if len(np.unique(whole)) < np.count_nonzero(part == part):
            return False
    return bool(len(whole))


def place_order(names: Sequence[str]) -> list[int] | None:
    """Return where latitude and longitude are, if they are the only two columns."""
    kinds = [set(words(name).split()) for name in names]
    for order in ([0, 1], [1, 0]) if len(names) == 2 else ():
        north, east = (kinds[j] for j in order)
        if north & {"lat", "latitude"} and east & {"lon", "lng", "long", "longitude"}:
            return order
    return None


def _whole(values: HostArray) -> HostArray:
    """Return the values that are not NaN if they are all whole numbers, and otherwise none."""
    known = np.asarray(values[values == values], np.float64)
    return known if (known == np.floor(known)).all() else known[:0]


def _counts_rows(values: HostArray) -> bool:
    n = len(values)
    return n >= FEWEST_IN_ORDER and values[0] in (0, 1) and bool((np.diff(values) == 1).all())
