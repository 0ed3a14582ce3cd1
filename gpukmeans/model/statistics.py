"""Each cluster's figures in each column, beside those of all rows. A gap counts towards none.

Arrays have a row for each of the k clusters, and a last one for all their rows together.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, to_host
from gpukmeans.backend.interop import is_sparse
from gpukmeans.backend.threads import for_each
from gpukmeans.data.budget import default_budget
from gpukmeans.data.kinds import as_input
from gpukmeans.data.kinds.base import Input, Setup

PIECE_VALUES = 2**20  # read at once, or sorted by all threads together
SORTED_VALUES = 2**17  # by one thread, which then stay in its cache; but at least a column
LEAST_STRIP_BYTES = 2**25  # of whole columns that one pass gathers; more save passes
STRIP_SHARE = 0.25  # of an array's size, or of the memory that a call may use for stored rows
# The quantiles that stand for a cluster when it is compared with all rows.
LEVELS = (np.arange(25) + 0.5) / 25
MEDIAN = 12
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


@dataclass(frozen=True)
class Figures:
    """The (k + 1, d) figures of some columns, which are NaN where there is no value."""

    means: HostArray
    medians: HostArray
    spreads: HostArray
    # (k, d) Cliff's delta: the chance that a cluster's row has a greater value than a row drawn
    # from all, less the chance that it has a smaller one. Neither skew nor outliers distort it.
    contrasts: HostArray
    whole: HostArray  # (d,) whether all values are whole numbers
    binary: HostArray  # (d,) whether they are all 0 or 1


class _Sorted:
    """Some columns (w, m), each in rising order with its gaps last, and their rows' weights."""

    def __init__(self, columns: HostArray, weights: HostArray | None) -> None:
        values = columns.copy()
        self.weights = None
        if weights is None:
            values.sort()
        else:
            order = np.argsort(values, stable=True)
            values = np.take_along_axis(values, order, axis=1)
            self.weights = np.where(np.isnan(values), 0.0, weights[order])
        self.values = values.astype(np.float64, copy=False)
        self.has_gaps = bool(np.isnan(self.values[:, -1]).any())
        self.counts = np.full(len(columns), columns.shape[1])
        if self.has_gaps:
            self.counts -= np.count_nonzero(np.isnan(self.values), axis=1)

    def _average(self, terms: HostArray) -> HostArray:
        terms = np.where(np.isnan(terms), 0.0, terms) if self.has_gaps else terms
        totals = self.counts if self.weights is None else self.weights.sum(axis=1)
        sums = (terms if self.weights is None else terms * self.weights).sum(axis=1)
        average: HostArray = sums / np.where(totals > 0, totals, np.nan)
        return average

    def moments(self, medians: HostArray) -> tuple[HostArray, HostArray]:
        """Return the means and standard deviations. Sums about the medians keep the digits."""
        gaps = self.values - medians[:, None]
        steps = self._average(gaps)
        gaps -= steps[:, None]
        gaps *= gaps
        return medians + steps, np.sqrt(self._average(gaps))

    def quantiles(self) -> HostArray:
        """Return the (w, levels) quantiles. One that falls between two rows is halfway."""
        if self.weights is None:
            marks = LEVELS * self.counts[:, None]
            places = np.array([np.ceil(marks) - 1, np.floor(marks)], np.intp)
        else:
            running = np.cumsum(self.weights, axis=1)
            places = np.array(
                [
                    [ends.searchsorted(LEVELS * ends[-1], side) for ends in running]
                    for side in _SIDES
                ]
            )
        places = places.clip(0, self.values.shape[1] - 1)
        halfway: HostArray = self.values[np.arange(len(self.values))[:, None], places].mean(axis=0)
        return halfway

    def contrasts(self, j: int, quantiles: HostArray) -> HostArray:
        """Return those in column j of the clusters that have these (k, levels) quantiles."""
        below = np.array([self.values[j].searchsorted(quantiles, side) for side in _SIDES])
        total = self.counts[j]
        if self.weights is not None:
            running = np.cumulative_sum(self.weights[j], include_initial=True)
            below = running[below]
            total = running[-1]
        found = below.sum(axis=0).mean(axis=1) / (total or np.nan) - 1
        return np.where(np.isnan(quantiles[:, 0]), np.nan, found)


def column_figures(
    data: Input, labels: HostArray, weights: HostArray | None, centers: HostArray, setup: Setup
) -> Figures:
    """Return the figures of the rows that have a label from 0 up, and a weight above 0."""
    k = len(centers)
    counted = labels >= 0 if weights is None else (labels >= 0) & (weights > 0)
    groups = np.where(counted, labels, k).astype(np.min_scalar_type(k))
    edges = np.cumulative_sum(np.bincount(groups, minlength=k + 1), include_initial=True)[:-1]
    order = np.argsort(groups, stable=True)
    weights = None if weights is None else weights[order]
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    del order
    # A periodic column is measured on one side, that of the largest cluster's centre.
    anchors = np.full((1, k), np.diff(edges).argmax())
    anchored = setup.metric.unwrap(centers[None], centers, anchors)[0]
    dtype = "float64" if setup.view.embedding else data.dtype
    parts = []
    for width, pieces in _strips(data, setup, np.dtype(dtype).itemsize):
        strip = np.empty((len(labels), width), dtype)
        start = 0
        for piece in pieces:
            rows = slice(start, start + len(piece))
            strip[places[rows]] = setup.metric.unwrap(piece[None], anchored, labels[None, rows])[0]
            start = rows.stop
        parts.append(_strip_figures(strip, edges, weights))
        del strip  # before the next is made
    figures = Figures(*(np.concatenate(same, axis=-1) for same in zip(*parts, strict=True)))
    for middles in (figures.means, figures.medians):
        middles[:k] -= anchored - centers
    return figures


def _strips(data: Input, setup: Setup, itemsize: int) -> Iterator[tuple[int, Iterator[HostArray]]]:
    """Yield the width of some columns that memory holds, and their rows a piece at a time."""
    _, n, d = data.shape
    if data.kind == "array":
        room = STRIP_SHARE * n * d * itemsize
    elif is_sparse(data.original):
        room = 0
    else:  # each strip is a pass over the rows
        room = STRIP_SHARE * (setup.memory_limit or default_budget(None))
    width = max(2, int(max(room, LEAST_STRIP_BYTES) // (n * itemsize)))  # a place has two columns
    matrix = data.original.tocsc() if is_sparse(data.original) else None
    for start in range(0, d, width):
        span = slice(start, min(start + width, d))
        pieces: Iterator[Array]
        if matrix is None:
            pieces = (piece[:, span] for piece in data.dense_pieces(PIECE_VALUES))
        else:
            pieces = as_input(matrix[:, span]).dense_pieces(PIECE_VALUES)
        yield span.stop - start, map(to_host, pieces)


def _strip_figures(
    strip: HostArray, edges: HostArray, weights: HostArray | None
) -> tuple[HostArray, ...]:
    """Return the fields of `Figures`, for (n, w) rows whose clusters lie between the `edges`."""
    k = len(edges) - 1
    w = strip.shape[1]
    means, spreads = np.full((2, k + 1, w), np.nan)
    quantiles = np.full((k + 1, w, len(LEVELS)), np.nan)
    contrasts = np.full((k, w), np.nan)
    whole, binary = np.zeros((2, w), bool)

    def measure(c: int, rows: slice, span: slice) -> None:
        found = _Sorted(strip[rows, span].T, None if weights is None else weights[rows])
        quantiles[c, span] = found.quantiles()
        means[c, span], spreads[c, span] = found.moments(quantiles[c, span, MEDIAN])
        if c == k:
            values = found.values
            whole[span] = ~(np.floor(values) < values).any(axis=1)
            binary[span] = whole[span] & ~((values < 0) | (values > 1)).any(axis=1)
            for j in range(len(values)):
                contrasts[:, span.start + j] = found.contrasts(j, quantiles[:k, span.start + j])

    def pieces(c: int, first: int, end: int) -> Iterator[tuple[int, slice, slice]]:
        step = max(1, SORTED_VALUES // max(1, end - first))
        for start in range(0, w, step) if end > first else ():
            yield c, slice(first, end), slice(start, start + step)

    clusters = [p for c, rows in enumerate(itertools.pairwise(edges)) for p in pieces(c, *rows)]
    most = PIECE_VALUES // max(SORTED_VALUES, len(strip)) if strip.size > SORTED_VALUES else 1
    for stage in (clusters, [*pieces(k, 0, edges[-1])]):  # the second needs the first's quantiles
        for_each(lambda piece: measure(*piece), stage, most)
    # For 0 and 1 it is a difference of shares, which needs no quantiles.
    contrasts = np.where(binary, means[:k] - means[k], contrasts)
    return means, quantiles[..., MEDIAN].copy(), spreads, contrasts, whole, binary
