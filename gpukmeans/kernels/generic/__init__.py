"""The kernels in Array API calls alone: they run on NumPy, CuPy and any conforming library."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    namespace,
    take_rows,
    tiles,
    to_device_of,
    to_host,
)
from gpukmeans.backend.arrays import assign as set_values
from gpukmeans.kernels.contract import Assigner, Block, ColumnStats, Updater
from gpukmeans.kernels.distance import Distance
from gpukmeans.kernels.generic.absorbing import absorb
from gpukmeans.kernels.generic.assign import GenericAssigner
from gpukmeans.kernels.generic.column_stats import column_stats, with_exponents
from gpukmeans.kernels.generic.direct import label
from gpukmeans.kernels.generic.distances import all_distances, nearest_centers
from gpukmeans.kernels.generic.intervals import cut_intervals
from gpukmeans.kernels.generic.local_search import local_search
from gpukmeans.kernels.generic.nodes import fit_nodes, label_nodes
from gpukmeans.kernels.generic.norms import NormPasses
from gpukmeans.kernels.generic.scores import paired_costs
from gpukmeans.kernels.generic.seeds import DenseSeedCosts, greedy_seeds
from gpukmeans.kernels.generic.separation import Members, separations
from gpukmeans.kernels.generic.separation_products import PRODUCTS_FROM_ROWS, measure_by_products
from gpukmeans.kernels.generic.swaps import GenericSwaps
from gpukmeans.kernels.generic.totals import GenericTotaller
from gpukmeans.kernels.generic.trees import descend
from gpukmeans.kernels.generic.update import update
from gpukmeans.kernels.intervals import Intervals, SortedValues
from gpukmeans.kernels.local_search import Optima, Table
from gpukmeans.kernels.records import (
    Absorbed,
    Codebooks,
    Nodes,
    NodeSeeds,
    Partition,
    Separation,
    Swaps,
    Totaller,
    TwoMeans,
)
from gpukmeans.kernels.views import View


class GenericKernels:
    """The reference implementation of `Kernels`. Fused sets override what they do faster."""

    name = "generic"

    def view(self, X: Array, view: View, dtype: str) -> Array:
        return view.apply(X, dtype)

    def column_stats(self, X: Array, origin: HostArray) -> ColumnStats:
        return with_exponents(column_stats(X, origin), X)

    def label(self, X: Array, centers: Array, costed: bool) -> tuple[Array, ...] | None:
        return label(X, centers, costed) if isinstance(X, np.ndarray) else None

    def assigner(self, block: Block, k: int) -> Assigner:
        return GenericAssigner(block, k)

    def updater(self, block: Block, k: int) -> Updater:
        return functools.partial(update, block)

    def unit_updater(self, block: Block, k: int) -> Updater | None:
        return None

    def greedy_seeds(
        self, block: Block, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
    ) -> Array:
        return greedy_seeds(DenseSeedCosts(block), to_device_of(first, block.X), uniforms, tick)

    def pairs(self, distance: Distance, block: Block, points: Array, dtype: Any) -> Array:
        if distance.warp is None:
            return all_distances(distance.norm, block, points, dtype)
        xp = namespace(points)
        batch, n, _ = block.X.shape
        result = xp.empty((batch, n, points.shape[1]), dtype=dtype)
        for _, rows in tiles(block.X[:1, ...], batch * points.shape[1]):
            part = replace(block, X=block.X[:, rows, :], weights=None)
            plain = self.pairs(Distance(distance.norm), part, points, xp.float64)
            set_values(result, (slice(None), rows, ...), distance.warp(plain))
        return result

    def nearest(
        self, block: Block, centers: Array, count: int, dtype: Any, prices: HostArray | None = None
    ) -> tuple[Array, Array]:
        return nearest_centers(block, centers, count, dtype, prices)

    def listed_costs(
        self, X: Array, centers: Array, rows: HostArray, chosen: HostArray
    ) -> HostArray:
        return to_host(paired_costs(X, centers, to_device_of(rows, X), to_device_of(chosen, X)))

    def norm_passes(self, distance: Distance, block: Block, k: int) -> NormPasses:
        return NormPasses(distance, block, k)

    def separations(
        self, distance: Distance, block: Block, partitions: Sequence[Partition]
    ) -> list[Separation]:
        def measure(rows: Array, points: Array) -> Array:
            band = Block(take_rows(block.X, rows), None, block.stats, block.grid)
            return self.pairs(distance, band, points, namespace(points).float64)

        members = Members(block, partitions)
        places = None
        if distance.squared and distance.warp is None and block.X.shape[1] >= PRODUCTS_FROM_ROWS:
            places = measure_by_products(distance.norm, block, members)
        return separations(block, members, functools.partial(take_rows, block.X), measure, places)

    def cut_intervals(
        self, rows: SortedValues, problems: HostArray, penalties: HostArray
    ) -> Intervals:
        return cut_intervals(rows, problems, penalties)

    def local_search(
        self, table: Table, problems: HostArray, starts: HostArray, k: int, tolerance: float
    ) -> Optima:
        return local_search(table, problems, starts, k, tolerance)

    def totaller(self, block: Block, k: int) -> Totaller:
        return GenericTotaller(block, k)

    def absorb(
        self,
        X: Array,
        weights: Array | None,
        labels: Array,
        means: HostArray,
        scales: HostArray | None,
    ) -> Absorbed:
        return absorb(X, weights, labels, means, scales)

    def swaps(
        self, distance: Distance, block: Block, medoids: HostArray, left: HostArray, groups: int
    ) -> Swaps:
        return GenericSwaps(functools.partial(self.pairs, distance), block, medoids, left, groups)

    def fit_nodes(
        self, block: Block, nodes: Nodes, weights: HostArray, seeds: NodeSeeds, iterations: int
    ) -> Codebooks:
        return fit_nodes(block.X, nodes, weights, seeds, iterations)

    def label_nodes(
        self, block: Block, nodes: Nodes, books: Codebooks
    ) -> tuple[HostArray, HostArray]:
        return label_nodes(block.X, nodes, books)

    def two_means(self, block: Block, dtype: str) -> TwoMeans | None:
        return None

    def descend(self, distance: Distance, block: Block, pairs: Array, children: HostArray) -> Array:
        def labels(rows: Array, pair: Array) -> Array:
            part = block
            if rows.shape[0] < block.X.shape[1]:
                part = replace(block, X=self._take(block.X, rows), weights=None)
            squared = distance.squared
            assigner = self.assigner(part, 2) if squared else self.norm_passes(distance, part, 2)
            assigner.assign(pair)
            return assigner.labels

        return descend(labels, block.X.shape[1], pairs, children)

    def _take(self, X: Array, rows: Array) -> Array:
        return take_rows(X, rows[None, :])
