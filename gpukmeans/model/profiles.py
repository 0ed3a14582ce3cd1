"""The table that describes each cluster in the data's own units."""

from __future__ import annotations

import importlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.backend.public import public
from gpukmeans.data.categories import source_names
from gpukmeans.data.kinds import as_features
from gpukmeans.data.kinds.base import Input
from gpukmeans.data.kinds.frames import library_of
from gpukmeans.data.validation import check_columns
from gpukmeans.model.descriptions import descriptions
from gpukmeans.model.segments import Numbers, Segments, Values

SHOWN_COLUMNS = 10
SHOWN_CLUSTERS = 40


@public
class Profile(dict[str, HostArray]):
    """A table as a dictionary of NumPy columns, which any data frame library takes."""

    def __repr__(self) -> str:
        """Lay the first columns and rows out as text."""
        columns = [
            [name, *map(_cell, values[:SHOWN_CLUSTERS].tolist())]
            for name, values in list(self.items())[:SHOWN_COLUMNS]
        ]
        padded = [[cell.rjust(max(map(len, cells))) for cell in cells] for cells in columns]
        lines = ["  ".join(cells) for cells in zip(*padded, strict=True)]
        k = max(map(len, self.values()), default=0)
        if len(self) > SHOWN_COLUMNS or k > SHOWN_CLUSTERS:
            lines.append(f"[the start of {k} rows and {len(self)} columns]")
        return "\n".join(lines)


def _cell(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return f"{value:.6g}" if value % 1 else f"{value:.12g}"


def check_profiled(data: Input) -> None:
    """Refuse rows that have no one table."""
    if data.batched:
        raise ValueError(
            "profile cannot describe a batch of problems. "
            "Pass the rows of one problem, as an array or a data frame."
        )


def other_columns(X: Any, describe_by: Any, features: Sequence[str]) -> Iterator[Input]:
    """Return the input of each of a frame's columns `describe_by` that is not in `features`."""
    names = check_columns(describe_by, "describe_by") or ()
    if names and library_of(X) is None:
        raise TypeError(
            f"describe_by={describe_by!r} picks from a data frame, and data is none. Pass a frame."
        )
    used = source_names(features)
    return (as_features(X, [name]) for name in dict.fromkeys(names) if name not in used)


def profile_table(segments: Segments, given: Any) -> Any:
    """Return the table of `Clustering.profile`, in the library of the `given` rows."""
    k = len(segments.sizes)
    table = Profile(cluster=np.arange(k), size=segments.sizes, share=_shares(segments.sizes))
    if segments.weights is not None:
        table["weight_share"] = _shares(segments.weights)
    table["description"] = np.array(descriptions(segments))
    for column in segments.columns:
        figures = _of_numbers(column) if isinstance(column, Numbers) else _of_values(column)
        name = column.name
        while any(f"{name}_{figure}" in table for figure in figures):
            name += "_"
        table.update({f"{name}_{figure}": values for figure, values in figures.items()})
    library = library_of(given)
    if library is None:
        return table
    module = importlib.import_module(library)
    return (module.table if library == "pyarrow" else module.DataFrame)(dict(table))


def _shares(amounts: HostArray) -> HostArray:
    shares: HostArray = amounts / (amounts.sum() or np.nan)
    return shares


def _of_numbers(column: Numbers) -> dict[str, HostArray]:
    k = len(column.contrasts)
    figures = {
        "mean": column.means[:k],
        "overall_mean": np.full(k, column.means[k]),
        "median": column.medians[:k],
        "overall_median": np.full(k, column.medians[k]),
        "spread": column.spreads[:k],
    }
    return figures if column.centers is None else figures | {"center": column.centers}


def _of_values(column: Values) -> dict[str, HostArray]:
    top = column.top[:-1]
    shares = column.shares[np.arange(len(top)), top]
    return {
        "top": np.where(shares > 0, np.array(column.values)[top], ""),
        "top_share": shares,
        "top_overall_share": np.where(shares > 0, column.shares[-1, top], np.nan),
    }
