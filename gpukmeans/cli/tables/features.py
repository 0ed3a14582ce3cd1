"""Decide which columns are features, and gather them into a matrix."""

from __future__ import annotations

import difflib
import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from gpukmeans.backend.arrays import HostArray
from gpukmeans.backend.wording import listing, quoted
from gpukmeans.cli.tables import identifiers, numbers
from gpukmeans.cli.tables.columns import EMPTY, NUMBERS, VECTORS, Columns
from gpukmeans.cli.tables.table import Table, position_name, source_column
from gpukmeans.data.categories import Category, categories_of, source_names
from gpukmeans.data.columns import is_index, named_as_id


@dataclass(frozen=True)
class Features:
    """A table's features, for its data rows.

    Attributes
    ----------
    values : array of shape (n, d)
        NaN where a value is missing.
    names : list of str
        One for each of the d columns. The items of a column of lists are "name[0]" and so on.
    left_out : dict
        The reason for each column that is not a feature.
    has_vectors : bool
    categories : tuple of Category
        Their columns are named "name=value".
    """

    values: HostArray
    names: list[str]
    left_out: dict[str, str]
    has_vectors: bool
    categories: tuple[Category, ...] = ()


def find_columns(table: Table, wanted: Sequence[str], flag: str) -> list[str]:
    """Return the columns that a flag names, by name, wildcard, position or range of positions."""
    names = table.cells.columns
    found: list[str] = []
    for item in wanted:
        for part in [item] if _matches(item, names) else item.split(","):
            matches = _matches(part.strip(), names)
            if not matches and part.strip():
                close = difflib.get_close_matches(part, names, 1)
                advice = f"Did you mean {close[0]!r}?" if close else f"It has {listing(names, 20)}."
                raise ValueError(f"{flag}: {table.name} has no column {part.strip()!r}. {advice}")
            found += matches
    return list(dict.fromkeys(found))


def _matches(item: str, names: list[str]) -> list[str]:
    if name := _same_name(item, names):
        return [name]
    if span := re.fullmatch(r"(\d+)(?:-(\d+))?", item):
        first, last = int(span[1]), int(span[2] or span[1])
        return names[first - 1 : last] if first >= 1 and last <= len(names) else []
    return [name for name in names if "," not in item and fnmatch.fnmatchcase(name, item)]


def _same_name(wanted: str, names: list[str]) -> str | None:
    """Return the name that is `wanted`, or the only one that is but for case and spacing."""
    if wanted in names:
        return wanted
    fold = re.compile(r"[\s_]")
    alike = [
        name for name in names if fold.sub("", name).casefold() == fold.sub("", wanted).casefold()
    ]
    return alike[0] if len(alike) == 1 else None


def choose_features(
    columns: Columns,
    chosen: list[str],
    excluded: dict[str, str],
    stored: Sequence[str] | None = None,
) -> Features:
    """Return the `chosen` columns, or if none is, all that measure something, less `excluded`.

    Chosen text is a category, unless a model's `stored` names say which are, by their order.
    """
    table = columns.table
    names = table.cells.columns
    if chosen:
        others = set(names) - set(chosen)
        reasons = {name: "not in --columns" for name in names if name in others} | excluded
        kept = [name for name in chosen if name not in excluded]
        if not kept:
            raise ValueError("--exclude leaves none of --columns. Name each column in only one.")
        if stored is None:
            return _gather(columns, kept, reasons, dict.fromkeys(filter(columns.is_text, kept)))
        sources = dict.fromkeys(map(source_column, source_names(stored)))
        return _gather(
            columns, kept, reasons, _known(stored, dict(zip(sources, kept, strict=False)))
        )
    vectors = [name for name in names if name not in excluded and columns.kind(name) == VECTORS]
    if len(vectors) > 1:
        raise ValueError(
            f"{table.name} has several columns of vectors: {listing(vectors)}. "
            "Choose one with --columns."
        )
    if vectors:
        reasons = {name: "beside the vectors" for name in names if name != vectors[0]}
        return _gather(columns, vectors, reasons | excluded)
    reasons = {
        name: excluded.get(name) or _reason(columns, names, j) for j, name in enumerate(names)
    }
    kept = [name for name in names if not reasons[name]]
    if len(names) == 1 and reasons[names[0]] == "id" and not named_as_id(names[0]):
        kept = names
    if not kept:
        found = listing(f"{name!r} ({reason})" for name, reason in reasons.items())
        raise ValueError(
            f"{table.name} has no column of measurements, only {found}. Name the features with "
            "--columns, or set --delimiter or --header if the table was misread."
        )
    margins = {position_name(j) for j in range(len(names))}  # with neither name nor contents
    told = [n for n in names if reasons[n] and not (reasons[n] == EMPTY and n in margins)]
    return _gather(columns, kept, {name: reasons[name] for name in told if kept is not names})


def model_features(columns: Columns, stored: Sequence[str]) -> Features:
    """Return the columns that have a model's `stored` names, in its order."""
    table = columns.table
    names = table.cells.columns
    there = set(names)
    wanted = dict.fromkeys(n if n in there else source_column(n) for n in source_names(stored))
    found = {name: name if name in there else _same_name(name, names) for name in wanted}
    if absent := [name for name, match in found.items() if match is None]:
        raise ValueError(
            f"{table.name} lacks the model's column {quoted(absent)}. It has "
            f"{listing(names, 20)}. Rename them, or give all in the model's order with --columns."
        )
    kept = [match for match in found.values() if match is not None]
    there.difference_update(kept)
    reasons = {name: "not in the model" for name in names if name in there}
    return _gather(columns, kept, reasons, _known(stored, dict(zip(found, kept, strict=True))))


def _known(stored: Sequence[str], matches: dict[str, str]) -> dict[str, Category | None]:
    """Return a model's categories, by the table's column that `matches` each."""
    return {matches[c.name]: c for c in categories_of(stored) if c.name in matches}


def are_positions(names: Sequence[str]) -> bool:
    """Return whether `names` are the column_1, column_2 of a file without a header."""
    return all(re.fullmatch(r"column_\d+(\[\d+\])?", name) for name in names)


def only_one_has_header(table: Table, stored: Sequence[str]) -> bool:
    """Return whether just one of a table and a model's `stored` names comes from a header."""
    stored = source_names(stored)
    made_up = are_positions(stored)
    if table.header is None:
        return not made_up
    return made_up and not set(stored) <= set(table.cells.columns)


def _reason(columns: Columns, names: list[str], j: int) -> str:
    """Return why column j is no feature, or an empty string."""
    name = names[j]
    header = columns.table.header
    if _is_result(names, j):
        return "an earlier result"
    if columns.kind(name) == EMPTY and columns.table.uncalculated and header and header[j]:
        raise ValueError(
            f"Column {name!r} has no values, and {columns.table.name} has formulas that were never "
            f"calculated. Open and save it in a spreadsheet, or add --exclude {name!r}."
        )
    if columns.kind(name) != NUMBERS:
        return columns.kind(name)
    if is_index(name, columns.table.index):
        return "id"
    cells = columns.cells(name)
    # Ids such as A17 among plain ones are no stray words, and need no decimal mark.
    if header and named_as_id(name) and cells.dtype == pl.String:
        stripped = numbers.present(cells)
        if stripped.cast(pl.Float64, strict=False).count() < stripped.count():
            return "id"
    typed = header[j] if header else None
    first = all(columns.kind(names[i]) == EMPTY for i in range(j))
    values = columns.values(name).cast(pl.Float64)
    return identifiers.reason_to_leave_out(typed, first, cells, values) or ""


def _is_result(names: list[str], j: int) -> bool:
    if re.fullmatch(r"distance(_\d+)?", names[j]):
        return j > 0 and re.fullmatch(r"cluster(_\d+)?", names[j - 1]) is not None
    return re.fullmatch(r"(?i)cluster(_\d+)?", names[j]) is not None and (
        "_" not in names[j] or any(name.lower() == "cluster" for name in names[:j])
    )


def _gather(
    columns: Columns,
    kept: list[str],
    left_out: dict[str, str],
    encoded: dict[str, Category | None] | None = None,
) -> Features:
    """Return the `kept` columns. Those in `encoded` are categories, which None leaves to learn."""
    has_vectors = any(columns.kind(name) == VECTORS for name in kept)
    if not (has_vectors or encoded):
        frame = pl.DataFrame([columns.values(name).alias(name) for name in kept])
        return Features(frame.to_numpy(order="c"), kept, left_out, False)
    blocks = []
    names: list[str] = []
    categories = []
    for name in kept:
        if encoded and name in encoded:
            category, block = columns.category(name, encoded[name])
            categories.append(replace(category, start=len(names)))
            blocks.append(block)
            names += category.columns
        elif columns.kind(name) == VECTORS:
            blocks.append(columns.vectors(name))
            names += [f"{name}[{i}]" for i in range(blocks[-1].shape[1])]
        else:
            blocks.append(columns.values(name).to_numpy()[:, None])
            names.append(name)
    values = np.hstack(blocks) if len(blocks) > 1 else blocks[0]
    return Features(values, names, left_out, has_vectors, tuple(categories))
