"""Categories as features: a column of 0 and 1 for each value.

A mismatch then costs 2, the mean squared difference of two z-scores, and a centre holds the share
of its rows that have each value.
"""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpukmeans.backend.arrays import HostArray

MOST_VALUES = 200  # of one category; each costs a column, and rare ones say little about a cluster
FEWEST_IN_ID = 20  # from this many rows on, values that never repeat are taken for identifiers


@dataclass(frozen=True)
class Category:
    """A table's column `name`, whose `values` have the encoded columns from `start` on."""

    name: str
    values: tuple[str, ...]
    start: int = 0

    @property
    def span(self) -> slice:
        """Where its columns lie in a row or a centre."""
        return slice(self.start, self.start + len(self.values))

    @property
    def columns(self) -> list[str]:
        """The names of those columns, such as "region=North"."""
        return [f"{self.name}={value}" for value in self.values]

    def places(self, distinct: Sequence[Any], codes: HostArray) -> HostArray:
        """Return where each of `distinct[codes]` is in `values`.

        An unseen value gets their number, and a gap, which is a NaN or a code of −1, one more.
        """
        known = {value: place for place, value in enumerate(self.values)}
        found = [known.get(as_text(v), len(known) + bool(v != v)) for v in distinct]
        return np.array([*found, len(known) + 1], np.min_scalar_type(len(known) + 1))[codes]

    def encoded(self, places: HostArray) -> HostArray:
        """Return the float32 columns of `places`: all 0 for an unseen value, and NaN for a gap."""
        count = len(self.values)
        table = np.eye(count + 2, count, dtype=np.float32)
        table[-1] = np.nan
        return table.take(places, axis=0)


class EncodedColumns(tuple[str, ...]):
    """The names of a row's columns, some of which stand for the values of `categories`."""

    categories: tuple[Category, ...]

    def __new__(cls, names: Iterable[str], categories: Iterable[Category]) -> Self:
        """Join the names and their categories, so that whatever keeps one keeps both."""
        columns = super().__new__(cls, names)
        columns.categories = tuple(categories)
        return columns

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the bare names. An owner stores the rest with `category_arrays`."""
        return tuple, (tuple(self),)


def categories_of(columns: Sequence[str] | None) -> tuple[Category, ...]:
    """Return the categories among the `columns` of an input or a model."""
    return columns.categories if isinstance(columns, EncodedColumns) else ()


def is_encoded(columns: Sequence[str] | None, d: int) -> HostArray:
    """Return which of the d columns stand for a value of a category."""
    encoded = np.zeros(d, bool)
    for category in categories_of(columns):
        encoded[category.span] = True
    return encoded


def source_names(columns: Sequence[str]) -> list[str]:
    """Return the names in order, with each category's own in place of those of its columns."""
    names = list(columns)
    for category in reversed(categories_of(columns)):
        names[category.span] = [category.name]
    return names


def column_name(columns: Sequence[str] | None, j: int) -> str | int:
    """Return what an error calls column j. The columns of a category all have its name."""
    for category in categories_of(columns):
        if category.start <= j < category.span.stop:
            return category.name
    return j if columns is None else columns[j]


def learn_category(name: str, distinct: Sequence[Any], codes: HostArray, label: str) -> Category:
    """Return the category of a column that holds `distinct[codes]`. Errors call it `label`."""
    rows = np.count_nonzero(codes >= 0)
    if len(distinct) > MOST_VALUES or FEWEST_IN_ID <= rows == len(distinct):
        limit = f"a category may have {MOST_VALUES}" if rows > len(distinct) else "none repeats"
        raise ValueError(
            f"{label} has {len(distinct):,} different values, and {limit}. Leave it out of the "
            "features, or group its rare values first."
        )
    if not distinct:
        raise ValueError(f"{label} has no value in any row. Leave it out of the features.")
    return Category(name, tuple(sorted({as_text(value) for value in distinct})))


def as_text(value: Any) -> str:
    """Return the text by which a value is matched. A gap in its column may have made 1 into 1.0."""
    whole = isinstance(value, numbers.Real) and not isinstance(value, bool) and value % 1 == 0
    return str(int(value) if whole else value)


def category_arrays(columns: Sequence[str] | None) -> dict[str, HostArray]:
    """Return the arrays from which `with_categories` restores the categories of `columns`."""
    categories = categories_of(columns)
    if not categories:
        return {}
    spans = [(category.span.start, category.span.stop) for category in categories]
    return {
        "categories": np.array([category.name for category in categories]),
        "category_spans": np.array(spans, np.int64),
    }


def with_categories(names: Sequence[str], arrays: dict[str, HostArray]) -> tuple[str, ...]:
    """Return the columns of these names, with any categories that `arrays` hold."""
    if "categories" not in arrays:
        return tuple(names)
    pairs = zip(arrays["categories"].tolist(), arrays["category_spans"].tolist(), strict=True)
    categories = [
        Category(name, tuple(column[len(name) + 1 :] for column in names[start:stop]), start)
        for name, (start, stop) in pairs
    ]
    return EncodedColumns(names, categories)
