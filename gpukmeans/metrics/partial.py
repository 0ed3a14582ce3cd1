"""The Euclidean distance over the columns that a row has, for `missing="partial"`.

A viewed row is z = (x, s·g, 0), where x is 0 in its gaps, g is 1 there, and s is `View.gap_marks`.
Lift a centre c to w = (c, q, e), where q = c² / 2s column by column and e² = E − ‖q‖². Then

    ‖z − w‖² = Σ (x − c)² over the row's own columns + s² Σ g + E,

and the last two terms are the same for every centre. So the Euclidean kernels find the nearest
centre, and their sums of z hold each column's total and the weight of the rows that lack it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    assign,
    download,
    namespace,
    over_rows,
    sq_norms,
    take_rows,
    tiles,
    to_device_of,
    to_host,
    with_entries,
)
from gpukmeans.kernels.contract import (
    Assigner,
    Block,
    Bounds,
    ColumnStats,
    Kernels,
    Report,
    Totals,
    Update,
    Updater,
)
from gpukmeans.kernels.grid import Grid
from gpukmeans.kernels.origin import robust_origin
from gpukmeans.kernels.rounding import LARGEST_VALUE, ordered_sum, sq_distances, sq_shifts
from gpukmeans.metrics.base import Metric

# E over the largest ‖q‖². With less, e would swing as a centre moves, and spoil the bounds.
HEADROOM = 2.0
ROUNDING = 2.0**-44  # well above the relative error of a share of weight
CONTESTED = 1e-8  # lifted distances that differ by less than this share are measured directly
CANCELLED = 2.0**-8  # and so is a cost under this share of its lifted one
# Of s. A column in which centres lie closer adds too few digits to a lifted cost to be trusted.
FINEST_STEP = 2.0**-16


class Partial(Metric):
    """A centre takes each value from the rows that have it. Its columns beyond c are not read."""

    name = "euclidean"

    def __init__(self, kernels: Kernels, marks: HostArray) -> None:
        super().__init__(kernels)
        self.marks = marks

    def on(self, kernels: Kernels) -> Self:
        return type(self)(kernels, self.marks)

    def lifted(self, centers: Array) -> tuple[Array, Array]:
        """Return the (batch, k, 2d + 1) points w of the centres, and the (batch, 1) terms E."""
        xp = namespace(centers)
        values = filled(centers)
        squares = values * values / to_device_of(2 * self.marks[:, None, None], centers)
        norms = ordered_sum(squares * squares)
        height = HEADROOM * xp.max(norms, axis=1, keepdims=True)
        return xp.concat([values, squares, xp.sqrt(height - norms)[..., None]], axis=2), height

    def is_coarse(self, centers: Array) -> bool:
        """Return whether rounding in the lifted costs could hide how centres differ in a column."""
        if centers.shape[1] == 1:
            return False
        steps = np.sort(np.diff(np.sort(to_host(filled(centers)), axis=1), axis=1), axis=1)
        usual = steps[:, (steps.shape[1] - 1) // 2]
        return bool(((usual > 0) & (usual < FINEST_STEP * self.marks[:, None])).any())

    def direct_labels(self, block: Block, centers: Array) -> Array:
        """Return the labels that direct differences give. Lifted distances are only a filter."""
        xp = namespace(centers)
        count = min(2, centers.shape[1])
        ranked, lengths = self.kernels.nearest(block, self.lifted(centers)[0], count, xp.float64)
        labels = xp.astype(ranked[..., 0], xp.int32)
        for rows in _flagged(block.X, lengths[..., -1] * (1 - CONTESTED) <= lengths[..., 0]):
            nearest = xp.argmin(_all_costs(xp.take(block.X, rows, axis=1), centers), axis=2)
            labels = with_entries(labels, rows, xp.astype(nearest, xp.int32))
        return labels

    def label(self, X: Array, centers: Array, costed: bool) -> tuple[Array, ...] | None:
        stats = self.kernels.column_stats(X, robust_origin(centers))
        if not (stats.largest <= LARGEST_VALUE and np.isfinite(stats.radius).all()):
            return None
        grid = Grid.covering(stats.largest, stats.smallest, "float64", X.shape[1], None)
        block = Block(X, None, stats, grid)
        labels = self.direct_labels(block, centers)
        if not costed:
            return (labels,)
        assigner = self.assigner(block, centers.shape[1])
        assigner.resume(labels)
        return labels, assigner.costs(centers)

    def assigner(self, block: Block, k: int) -> Assigner:
        return _LiftedAssigner(self, block, k)

    def greedy_seeds(
        self, block: Block, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
    ) -> Array:
        stats = block.stats
        stats = replace(stats, origin=filled(stats.origin), mean=filled(stats.mean))
        plain = replace(block, X=filled(block.X), stats=stats)
        return super().greedy_seeds(plain, first, uniforms, tick)

    def distances(self, block: Block, points: Array, dtype: Any) -> Array:
        xp = namespace(points)
        result = xp.empty((*block.X.shape[:2], points.shape[1]), dtype=dtype)
        for tile in tiles(block.X, points.shape[1]):
            costs = _all_costs(block.X[(*tile, ...)], points[tile[0], ...])
            assign(result, (*tile, ...), xp.sqrt(costs))
        return result

    def nearest(self, block: Block, centers: Array, count: int, dtype: Any) -> tuple[Array, Array]:
        xp = namespace(centers)
        indices = xp.empty((*block.X.shape[:2], count), dtype=xp.int32)
        distances = xp.empty(indices.shape, dtype=dtype)
        for tile in tiles(block.X, centers.shape[1]):
            costs = _all_costs(block.X[(*tile, ...)], centers[tile[0], ...])
            order = xp.argsort(costs, axis=2, stable=True)[..., :count]
            assign(indices, (*tile, ...), order)
            assign(distances, (*tile, ...), xp.sqrt(xp.take_along_axis(costs, order, axis=2)))
        return indices, distances

    def variance(self, cost: Any, d: int) -> Any:
        return cost / (d // 2)

    def column_variance(self, stats: ColumnStats) -> HostArray:
        """Return the (batch,) mean variance of the `filled` columns, from that of all."""
        width = stats.mean.shape[1]
        means = (stats.origin + stats.mean)[:, width // 2 :]
        of_marks = (means * (self.marks[:, None] - means)).sum(axis=1)
        variance: HostArray = np.maximum(stats.variance * width - of_marks, 0.0) / (width // 2)
        return variance

    def updater(self, block: Block, k: int) -> Updater:
        to_means = self.kernels.updater(block, k)

        def update(totals: Totals, centers: Array, running: HostArray) -> Update:
            xp = namespace(centers)
            lifted, height = self.lifted(centers)
            means = to_means(totals, lifted, running)
            report = means.report()
            d = centers.shape[2] // 2
            shares = 1 - means.centers[..., d:-1] / to_device_of(self.marks[:, None, None], centers)
            moves = to_device_of((report.weights > 0) & running[:, None], centers)[..., None]
            moves = moves & (shares > ROUNDING)
            new = xp.zeros_like(centers)
            values = filled(means.centers) / xp.where(moves, shares, 1.0)
            new[..., :d] = xp.where(moves, values, filled(centers))
            shifts, height = download(sq_shifts(filled(new), filled(centers)), height)
            potentials = report.potentials - height * report.weights
            own = Report(report.weights, shifts, potentials, report.moved)
            return Update(new, means.has_empty, lambda: own)

        return update


class _LiftedAssigner:
    """An `Assigner` that hands the lifted centres to a Euclidean one.

    Where those are too coarse, as beside a vast outlier, it corrects the labels and their totals.
    """

    def __init__(self, metric: Partial, block: Block, k: int) -> None:
        self._metric = metric
        self._block = block
        self._k = k
        self._euclidean = metric.kernels.assigner(block, k)
        self._corrected: Array | None = None  # labels
        self._bounds: Bounds | None = None
        self._labelled = False
        self._totals = Totals(0, 0)

    @property
    def labels(self) -> Array:
        return self._euclidean.labels if self._corrected is None else self._corrected

    def resume(self, labels: Array | None, bounds: Bounds | None = None) -> None:
        self._bounds = bounds
        self._labelled = labels is not None
        self._euclidean.resume(labels, bounds)

    def assign(self, centers: Array) -> None:
        self._euclidean.assign(self._metric.lifted(centers)[0])
        self._correct(centers)

    def step(self, centers: Array, unless: Array | None = None) -> Totals:
        xp = namespace(centers)
        if unless is not None and bool(xp.any(unless)):
            return self._totals
        before = xp.asarray(self.labels, copy=True) if self._labelled else -1
        sums = self._euclidean.step(self._metric.lifted(centers)[0]).sums
        self._correct(centers)
        if self._corrected is not None:
            sums = xp.sum(sums, axis=0, keepdims=True)
            for rows in _flagged(self._block.X, self._corrected != self._euclidean.labels):
                sums += self._total(rows, self._corrected) - self._total(
                    rows, self._euclidean.labels
                )
        self._labelled = True
        moved = over_rows(xp.sum, xp.astype(self.labels != before, xp.int64))
        self._totals = Totals(sums, self._totals.moved + moved)
        return self._totals

    def costs(self, centers: Array) -> Array:
        xp = namespace(centers)
        X = self._block.X
        lifted, height = self._metric.lifted(centers)
        costs = self._euclidean.costs(lifted)
        constants = self._gap_terms()
        for tile in tiles(costs, 4):
            own = costs[tile] - constants[tile] - height[tile[0], :]
            costs[tile] = xp.where(own > CANCELLED * costs[tile], own, -1.0)
        for rows in _flagged(X, costs < 0):
            own = take_rows(centers, xp.take(self.labels, rows, axis=1))
            known = xp.take(costs, rows, axis=1)
            direct = _costs(xp.take(X, rows, axis=1), own)
            costs = with_entries(costs, rows, xp.where(known < 0, direct, known))
        return costs

    def _correct(self, centers: Array) -> None:
        self._corrected = None
        if self._metric.is_coarse(centers):
            self._corrected = self._metric.direct_labels(self._block, centers)
            if self._bounds is not None:  # they belong to the labels that were not kept
                self._bounds.held = None

    def _total(self, rows: Array, labels: Array) -> Array:
        """Return the `Totals.sums` of the rows at these places."""
        xp = namespace(rows)
        block = self._block
        weights = None if block.weights is None else xp.take(block.weights, rows, axis=1)
        part = replace(block, X=xp.take(block.X, rows, axis=1), weights=weights)
        sums = self._metric.kernels.totaller(part, self._k).total(xp.take(labels, rows, axis=1))
        return xp.sum(sums, axis=0, keepdims=True)

    def _gap_terms(self) -> Array:
        """Return each row's s² Σ g, which is exact since s is a power of two."""
        X = self._block.X
        if "gap terms" not in self._block.cache:
            xp = namespace(X)
            terms = xp.empty(X.shape[:2], dtype=xp.float64)
            for tile in tiles(X, X.shape[2]):
                terms[tile] = sq_norms(X[(*tile, slice(X.shape[2] // 2, None))])[..., 0]
            self._block.cache["gap terms"] = terms
        return self._block.cache["gap terms"]


def filled(rows: Array) -> Array:
    """Return viewed rows or centres without their marks: a gap then holds its column's mean."""
    return rows[..., : rows.shape[-1] // 2]


def imputed(rows: Array, centers: Array) -> Array:
    """Return viewed rows without their marks, and with the values of `centers` in their gaps."""
    d = rows.shape[-1] // 2
    return namespace(rows).where(rows[..., d:-1] == 0, filled(rows), filled(centers))


def _flagged(X: Array, flags: Array) -> Iterator[Array]:
    """Yield, a few at a time, the places of X's rows that are flagged in any problem."""
    xp = namespace(X)
    (rows,) = xp.nonzero(xp.any(flags, axis=0))
    for _, part in tiles(rows[None, :], X.shape[0] * X.shape[2]) if rows.shape[0] else ():
        yield rows[part]


def _costs(rows: Array, centers: Array) -> Array:
    """Return `sq_distances` over the columns that the rows have."""
    return sq_distances(imputed(rows, centers), filled(centers))


def _all_costs(rows: Array, centers: Array) -> Array:
    """Return the (batch, m, k) `_costs` of each row at each centre."""
    costs = namespace(rows).empty((*rows.shape[:2], centers.shape[1]), dtype=rows.dtype)
    for tile in tiles(rows, centers.shape[1] * rows.shape[2]):
        costs[(*tile, ...)] = _costs(rows[(*tile, None, ...)], centers[tile[0], None, ...])
    return costs
