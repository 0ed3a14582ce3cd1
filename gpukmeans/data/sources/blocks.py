"""Survey rows, refuse those that cannot be clustered, and make a block of the rest."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    as_float64,
    dtype_name,
    few_to_host,
    namespace,
    tiles,
    to_host,
)
from gpukmeans.backend.errors import Argument, Data, Message, Place
from gpukmeans.data.categories import column_name
from gpukmeans.kernels.contract import Block, ColumnStats, Kernels
from gpukmeans.kernels.grid import Grid
from gpukmeans.kernels.origin import robust_origin
from gpukmeans.kernels.rounding import LARGEST_VALUE, SMALLEST_SPREAD
from gpukmeans.kernels.sparse.rows import SparseRows
from gpukmeans.kernels.views import View

PLAIN = View()


class NoDirectionError(ValueError):
    """A row is all zero under cosine. Callers try again with `View.keeps_zeros`."""


@dataclass(frozen=True)
class Naming:
    """How an error names a place in some rows."""

    first: int = 0  # the number that the first of them has in X
    row: Callable[[int], str] = "row {}".format
    columns: tuple[str, ...] | None = None
    problem: int | None = None  # the number of the first, where they are some of a batch

    def __call__(self, row: int, column: int | None = None) -> str:
        """Return such as "row 3, column 'age'"."""
        text = self.row(self.first + row)
        if column is not None:
            text += f", column {column_name(self.columns, column)!r}"
        return Message(Place(self.first + row, column, text))


NUMBERED = Naming()


def make_block(
    X: Array,
    weights: Array | None,
    kernels: Kernels,
    origin: HostArray | None = None,
    *,
    view: View = PLAIN,
    dtype: str = "float64",
    naming: Naming = NUMBERED,
    limit: int | None = None,
) -> Block:
    """Return the block of X (batch, n, d), or of its view in `dtype`, and weights in [0, 1]."""
    rows = kernels.view(X, view, dtype) if view else X
    stats = kernels.column_stats(rows, robust_origin(rows) if origin is None else origin)
    return block_in(checked_stats(X, view, naming, stats), rows, weights, limit)


def joint_exponents(parts_stats: list[ColumnStats]) -> frozenset[int] | None:
    """Return `ColumnStats.exponents` for the rows of all the frames."""
    if all(stats.exponents is None for stats in parts_stats):
        return None
    spans = (
        stats.exponents or range(math.frexp(stats.smallest)[1], math.frexp(stats.largest)[1] + 1)
        for stats in parts_stats
    )
    return frozenset().union(*spans)


def checked_stats(X: Array, view: View, naming: Naming, stats: ColumnStats) -> ColumnStats:
    """Return the `stats` of X's view, or refuse X."""
    if not (stats.largest <= LARGEST_VALUE and math.isfinite(np.maximum.reduce(stats.radius))):
        refuse(X, view, naming)
    return stats


def block_in(
    stats: ColumnStats, rows: Array, weights: Array | None, limit: int | None = None
) -> Block:
    """Return the block of rows that have been surveyed."""
    grid = grid_for(stats, dtype_name(rows), rows.shape[1], lightest(weights))
    return Block(rows, weights, stats, grid, limit=limit)


def grid_for(stats: ColumnStats, dtype: str, n: int, lightest: float | None) -> Grid:
    """Return the grid for n rows in `stats`."""
    grid = Grid.covering(stats.largest, stats.smallest, dtype, n, lightest)
    return grid if stats.exponents is None else grid.thinned(stats.exponents, dtype, lightest)


def lightest(weights: Array | None) -> float | None:
    """Return the least of (batch, n) weights above zero."""
    if weights is None:
        return None
    weights = few_to_host(weights)
    xp = namespace(weights)
    parts = (weights[tile] for tile in tiles(weights, 1))
    return min(float(xp.min(xp.where(part > 0, part, 1.0))) for part in parts)


def check_spread(radius: HostArray) -> None:
    """Refuse rows so close together that all their squared distances would be zero."""
    if any(0 < each < SMALLEST_SPREAD for each in radius.tolist()):
        raise ValueError(
            f"X's values differ by less than {SMALLEST_SPREAD:.0e}, so their squared distances "
            "underflow float64. Multiply X by a constant first."
        )


def refuse(X: Array, view: View, naming: Naming, largest: float = LARGEST_VALUE) -> NoReturn:
    """Raise the error for the first value of X whose view is not finite, or is too large."""
    xp = namespace(X)
    for problems, rows in tiles(X, 4 * X.shape[2]):
        values = as_float64(X[problems, rows, :])
        seen = view.of(problems).apply(values) if view else values
        faults = xp.nonzero(~(xp.abs(seen) <= largest))
        if faults[0].shape[0] == 0:
            continue
        b, row, column = (int(axis[0]) for axis in faults)
        batched = X.shape[0] > 1 or naming.problem is not None
        problem = f" of problem {(naming.problem or 0) + problems.start + b}" if batched else ""
        given = to_host(values[b, row, :])
        if view.fill is not None:
            given = np.where(np.isnan(given), view.fill[problems][b], given)
        if view.unit and not view.keeps_zeros and np.isfinite(given).all():
            raise NoDirectionError(
                Message(Data(), " has no direction at ", naming(rows.start + row), f"{problem}.")
            )
        if view.embedding and np.isfinite(given).all():
            raise ValueError(
                view.embedding.fault(given, Message(naming(rows.start + row, 0), problem))
            )
        column = int(np.argmin(np.isfinite(given))) if view.unit or view.embedding else column
        raise ValueError(
            bad_value(given[column], Message(naming(rows.start + row, column), problem))
        )
    raise ValueError(
        Message(Data(), " changed while it was being read. Do not write to it during the call.")
    )


def zero_rows(X: Array) -> Array:
    """Return which (batch, n) of the dense or sparse rows are all zero."""
    if not isinstance(X, SparseRows):
        xp = namespace(X)
        found = xp.empty(X.shape[:2], dtype=xp.bool)
        for tile in tiles(X, X.shape[2]):
            found[tile] = xp.all(X[(*tile, ...)] == 0, axis=2)
        return found
    xp = namespace(X.data)
    zeros_before = xp.searchsorted(xp.nonzero(X.data == 0)[0], X.indptr)
    return (zeros_before[1:] - zeros_before[:-1] == X.lengths)[None, :]


def check_directions(directed: HostArray, scaled: bool, naming: Naming = NUMBERED) -> None:
    """Refuse a problem in which none of the (batch, n) rows is `directed` and has weight."""
    usable = directed.any(axis=1)
    if not usable.all():
        batched = len(directed) > 1 or naming.problem is not None
        problem = f" in problem {(naming.problem or 0) + usable.argmin()}" * batched
        raise ValueError(
            Message(
                f"Every row of X that has weight is all zero{' after scaling' * scaled}{problem}, "
                "so ",
                Argument("metric", "cosine"),
                " finds no direction. Pass other rows, or use ",
                Argument("metric", "euclidean"),
                ".",
            )
        )


def bad_value(value: float, place: str) -> str:
    """Return the message for a value that is not finite, or is too large."""
    if math.isfinite(value):
        return Message(
            Data(),
            f" has {value:g} at ",
            place,
            f", and squared distances overflow float64 beyond {LARGEST_VALUE:.0e}. Drop such "
            "values, or divide X by a constant.",
        )
    if math.isnan(value):
        return Message(
            Data(),
            " has a NaN at ",
            place,
            ". Drop or fill missing values first, or fit with ",
            Argument("missing", "skip"),
            ", 'mean' or 'partial'.",
        )
    fault = f" has an infinite value ({value}) at "
    return Message(Data(), fault, place, ". Drop or replace such values first.")
