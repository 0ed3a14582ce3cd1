"""Every pass over the rows that the two norms need, in Array API calls."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    Tile,
    as_float64,
    download,
    namespace,
    over_rows,
    segment_add,
    take_rows,
    tiles,
    to_device_of,
    to_host,
)
from gpukmeans.kernels import rounding
from gpukmeans.kernels.contract import Block, Bounds, Totals
from gpukmeans.kernels.distance import Distance
from gpukmeans.kernels.generic.medians import sorted_medians
from gpukmeans.kernels.generic.seeds import draw
from gpukmeans.kernels.grid import Grid

# Sums of whole numbers up to about twice this are exact in float64, in any order.
WHOLE_BITS = 50


def whole_scale(totals: HostArray) -> HostArray:
    """Return the powers of two that bring `totals` just under 2**WHOLE_BITS."""
    scale: HostArray = np.ldexp(1.0, np.minimum(WHOLE_BITS - np.frexp(totals)[1], 1000))
    return scale


def cost_tiles(distance: Distance, X: Array, points: Array) -> Iterator[tuple[Tile, Array]]:
    """Yield each tile and its (problems, rows, m) costs to `points` (batch, m, d)."""
    points = as_float64(points)
    for tile in tiles(X, 2 * points.shape[1] * points.shape[2]):
        rows = X[(*tile, ...)][:, :, None, :]
        yield tile, distance.costs(rows, points[tile[0], None, ...])


@dataclass(frozen=True)
class RowTotals(Totals):
    """No sum of a cluster's rows gives its centre, so `sums` is None and the rows stand in."""

    passes: NormPasses


class NormPasses:
    """One block's labels among k centres, and what is measured from them. It is an `Assigner`.

    Fused sets override these methods, and get the same bits. Arguments that hold a value a
    cluster are on the host, and centres are on the device of X.
    """

    def __init__(self, distance: Distance, block: Block, k: int) -> None:
        xp = self.xp = namespace(block.X)
        self.distance, self.block, self.k = distance, block, k
        batch, n, _ = block.X.shape
        self.labels = xp.full((batch, n), -1, dtype=xp.int32)
        self.moved = xp.zeros(batch, dtype=xp.int64)  # as in `Totals`
        # A count for each cluster that rises whenever it gains or loses a row.
        self.versions = xp.zeros((batch * k, 1), dtype=xp.int64)

    def resume(self, labels: Array, bounds: Bounds | None = None) -> None:
        self.labels[...] = labels

    def assign(self, centers: Array) -> None:
        self.label(centers, tracked=False)

    def step(self, centers: Array, unless: Array | None = None) -> Totals:
        if unless is None or not self.xp.any(unless):
            self.label(centers, tracked=True)
        return RowTotals(None, self.moved, self)

    def label(self, centers: Array, tracked: bool) -> None:
        """Label the rows. If `tracked`, keep `moved` and `versions` up to date."""
        xp = self.xp
        for tile, labels in self._new_labels(centers):
            if tracked:
                old = self.labels[tile]
                changed = labels != old
                self.moved[tile[0]] += xp.count_nonzero(changed, axis=1)
                counts = xp.reshape(xp.astype(changed, xp.int64), (-1, 1))
                segment_add(self.versions, self._clusters(tile, labels), counts)
                counts *= xp.reshape(xp.astype(old >= 0, xp.int64), (-1, 1))
                segment_add(self.versions, self._clusters(tile, xp.maximum(old, 0)), counts)
            self.labels[tile] = labels

    def costs(self, centers: Array) -> Array:
        X = self.block.X
        result = self.xp.empty(X.shape[:2], dtype=self.xp.float64)
        for tile in tiles(X, 2 * X.shape[2]):
            own = take_rows(centers[tile[0], ...], self.labels[tile])
            result[tile] = self.distance.costs(X[(*tile, ...)], own)
        return result

    def nearest(self, centers: Array, count: int, dtype: Any) -> tuple[Array, Array]:
        xp = self.xp
        shape = (*self.labels.shape, count)
        indices, distances = xp.empty(shape, dtype=xp.int32), xp.empty(shape, dtype=dtype)
        for tile, costs in cost_tiles(self.distance, self.block.X, centers):
            ranks = xp.argsort(costs, axis=2, stable=True)[..., :count]
            indices[(*tile, ...)] = xp.astype(ranks, xp.int32)
            distances[(*tile, ...)] = xp.astype(xp.take_along_axis(costs, ranks, axis=2), dtype)
        return indices, distances

    def totals(self, centers: Array) -> tuple[HostArray, HostArray]:
        """Return each cluster's weight and weighted cost, both (batch, k)."""
        costs = self.costs(centers)
        weights = self.block.weights
        if weights is not None:
            costs *= weights
        return self._sums(weights), self._sums(costs)

    def medians(self, X: Array, guesses: Array, scale: HostArray) -> Array:
        """Return the clusters' (batch, k, w) weighted medians of the columns of X (batch, n, w).

        A row counts ceil(weight × its cluster's `scale`) times. Where that scale is 0 the result
        is `guesses`, which elsewhere can only save time.
        """
        return sorted_medians(X, self.block.weights, self.labels, as_float64(guesses), scale)

    def pulls(self, points: HostArray, widths: HostArray, scale: HostArray) -> HostArray:
        """Return how hard the rows pull their clusters' `points` up and down, (2, batch, k, d).

        A row's pull, weight × its cluster's `scale`, goes to its farthest column, and is shared
        with those that are less than the cluster's width nearer. Each share is a whole number.
        """
        xp = self.xp
        X, weights = (self.block.X, self.block.weights)
        batch, k, d = points.shape
        centers = to_device_of(points, self.labels)
        sums = xp.zeros((batch * k, 2 * d), dtype=xp.int64)
        figures = to_device_of(np.stack([widths, scale], axis=2), centers)
        for tile in tiles(X, 6 * d):
            own = take_rows(figures[tile[0], ...], self.labels[tile])
            width, pull = own[..., :1], own[..., 1:]
            if weights is not None:
                pull = pull * weights[tile][..., None]
            gaps = as_float64(X[(*tile, ...)]) - take_rows(centers[tile[0], ...], self.labels[tile])
            longest = xp.max(xp.abs(gaps), axis=2, keepdims=True)
            up, down = (xp.maximum((side - longest) + width, 0.0) for side in (gaps, -gaps))
            pull = pull / rounding.ordered_sum(up + down)[..., None]
            shares = xp.astype(xp.round(xp.concat([up, down], axis=2) * pull), xp.int64)
            clusters = self._clusters(tile, self.labels[tile])
            segment_add(sums, clusters, xp.reshape(shares, (-1, 2 * d)))
        return to_host(sums).astype(np.float64).reshape(batch, k, 2, d).transpose(2, 0, 1, 3)

    def cover(self, near: Array, seeds: Array) -> None:
        """Lower `near` (batch, n) to the costs to the last of `seeds` (batch, m, d)."""
        for tile, costs in cost_tiles(self.distance, self.block.X, seeds[:, -1:, :]):
            near[tile] = self.xp.minimum(near[tile], costs[..., 0])

    def gains(self, near: Array, seeds: Array, trials: Array, scale: HostArray) -> Array:
        """Return how far each of `trials` (batch, m, d) would lower the weighted sum of `near`.

        Each row's part is multiplied by its problem's `scale`, and rounded down.
        """
        xp, weights = self.xp, self.block.weights
        sums = xp.zeros(trials.shape[:2], dtype=xp.float64)
        factors = to_device_of(scale, near)[:, None, None]
        for tile, costs in cost_tiles(self.distance, self.block.X, trials):
            drops = xp.maximum(near[tile][..., None] - costs, 0.0)
            if weights is not None:
                drops *= weights[tile][..., None]
            sums[tile[0], :] += xp.sum(xp.floor(drops * factors[tile[0], ...]), axis=1)
        return sums

    def _new_labels(self, centers: Array) -> Iterator[tuple[Tile, Array]]:
        for tile, costs in cost_tiles(self.distance, self.block.X, centers):
            yield tile, self.xp.astype(self.xp.argmin(costs, axis=2), self.xp.int32)

    def _clusters(self, tile: Tile, labels: Array) -> Array:
        """Return the tile's labels as flat numbers that run on through the batch."""
        if tile[0].stop > 1:
            labels = self.xp.arange(tile[0].start, tile[0].stop)[:, None] * self.k + labels
        return self.xp.reshape(labels, (-1,))

    def _sums(self, values: Array | None) -> HostArray:
        """Return the clusters' sums of `values` (batch, n), which are not negative, or counts.

        The host adds in the order of the rows. A GPU has no order, so it adds exactly.
        """
        xp = self.xp
        batch, n = self.labels.shape
        if isinstance(self.labels, np.ndarray):
            sums = np.zeros(batch * self.k)
            for tile in tiles(self.labels, 1):
                terms = 1.0 if values is None else values[tile].ravel()
                np.add.at(sums, self._clusters(tile, self.labels[tile]), terms)
            return sums.reshape(batch, self.k)
        grid = Grid.covering(1.0, 1.0, "int64", n, None) if values is None else _grid_of(values)
        limbs = xp.zeros((batch * self.k, grid.limbs), dtype=xp.int64)
        for tile in tiles(self.labels, 2 + grid.limbs):
            clusters = self._clusters(tile, self.labels[tile])
            terms = xp.ones(clusters.shape, dtype=xp.float64) if values is None else values[tile]
            segment_add(limbs, clusters, grid.split(xp.reshape(terms, (-1, 1)))[..., 0])
        joined: HostArray = grid.join(to_host(limbs)[..., None])
        return joined.reshape(batch, self.k)


class NormSeedCosts:
    """`SeedCosts` that are distances, not their squares."""

    def __init__(self, passes: NormPasses) -> None:
        xp = passes.xp
        batch, n, d = passes.block.X.shape
        self._passes = passes
        self._near = xp.full((batch, n), xp.inf, dtype=xp.float64)
        self._seeds = xp.empty((batch, passes.k, d), dtype=xp.float64)
        self._count = 0

    def add(self, seed: Array, choice: Array | None) -> None:
        self._count += 1
        self._seeds[:, self._count - 1 : self._count, :] = self._values(seed)
        self._passes.cover(self._near, self._seeds[:, : self._count, :])

    def draw(self, uniforms: HostArray, fallback: Array) -> Array:
        weights = self._passes.block.weights
        costs = self._near if weights is None else self._near * weights
        self._scale = whole_scale(to_host(over_rows(self._passes.xp.sum, costs)))
        return draw(costs, uniforms, fallback)

    def remaining(self, candidates: Array) -> Array:
        seeds = self._seeds[:, : self._count, :]
        gains = self._passes.gains(self._near, seeds, self._values(candidates), self._scale)
        return 2.0**WHOLE_BITS - gains

    def _values(self, rows: Array) -> Array:
        return as_float64(take_rows(self._passes.block.X, rows))


def _grid_of(values: Array) -> Grid:
    xp = namespace(values)
    least = over_rows(xp.min, xp.where(values > 0, values, xp.inf))
    most, least = download(over_rows(xp.max, values), least)
    largest, smallest = float(most.max()), float(least.min())
    return Grid.covering(largest, smallest, "float64", values.shape[1], None)
