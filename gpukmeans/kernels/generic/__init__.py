"""The kernels in Array API calls alone: they run on NumPy, CuPy and any conforming library."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, namespace, take_rows
from gpukmeans.kernels.contract import Assigner, Block, ColumnStats, Updater
from gpukmeans.kernels.generic.absorbing import absorb
from gpukmeans.kernels.generic.assign import GenericAssigner
from gpukmeans.kernels.generic.column_stats import column_stats, with_exponents
from gpukmeans.kernels.generic.direct import label
from gpukmeans.kernels.generic.distances import all_distances, nearest_centers
from gpukmeans.kernels.generic.seeds import greedy_seeds
from gpukmeans.kernels.generic.separation import Members, separations
from gpukmeans.kernels.generic.separation_products import PRODUCTS_FROM_ROWS, measure_by_products
from gpukmeans.kernels.generic.totals import GenericTotaller
from gpukmeans.kernels.generic.update import update
from gpukmeans.kernels.partitions import Absorbed, Partition, Separation, Totaller
from gpukmeans.kernels.views import View


class GenericKernels:
    """The reference implementation of `Kernels`. Fused sets override what they do faster."""

    name = "generic"
    metric = "euclidean"

    def view(self, X: Array, view: View, dtype: str) -> Array:
        """See `Kernels.view`."""
        return view.apply(X, dtype)

    def column_stats(self, X: Array, origin: HostArray) -> ColumnStats:
        """See `Kernels.column_stats`."""
        return with_exponents(column_stats(X, origin), X)

    def label(self, X: Array, centers: Array, costed: bool) -> tuple[Array, ...] | None:
        """See `Kernels.label`."""
        return label(X, centers, costed) if isinstance(X, np.ndarray) else None

    def assigner(self, block: Block, k: int) -> Assigner:
        """See `Kernels.assigner`."""
        return GenericAssigner(block, k)

    def updater(self, block: Block, k: int) -> Updater:
        """See `Kernels.updater`."""
        return functools.partial(update, block)

    def greedy_seeds(
        self, block: Block, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
    ) -> Array:
        """See `Kernels.greedy_seeds`."""
        return greedy_seeds(block, first, uniforms, tick)

    def distances(self, block: Block, centers: Array, dtype: Any) -> Array:
        """See `Kernels.distances`."""
        return self.pairs(self.metric, block, centers, dtype)

    def pairs(self, metric: str, block: Block, points: Array, dtype: Any) -> Array:
        """See `pair_distances`."""
        return all_distances(metric, block, points, dtype)

    def nearest(self, block: Block, centers: Array, count: int, dtype: Any) -> tuple[Array, Array]:
        """See `Kernels.nearest`."""
        return nearest_centers(block, centers, count, dtype)

    def separations(
        self, metric: str, block: Block, partitions: Sequence[Partition]
    ) -> list[Separation]:
        """Return the `Separation` of one problem's rows under each partition."""

        def measure(rows: Array, points: Array) -> Array:
            band = Block(take_rows(block.X, rows), None, block.stats, block.grid)
            return self.pairs(metric, band, points, namespace(points).float64)

        members, places = Members(block, partitions), None
        if metric in ("euclidean", "cosine") and block.X.shape[1] >= PRODUCTS_FROM_ROWS:
            places = measure_by_products(metric, block, members)
        return separations(block, members, functools.partial(take_rows, block.X), measure, places)

    def totaller(self, block: Block, k: int) -> Totaller:
        """Return a fresh totaller for k clusters."""
        return GenericTotaller(block, k)

    def absorb(
        self,
        X: Array,
        weights: Array | None,
        labels: Array,
        means: HostArray,
        scales: HostArray | None,
    ) -> Absorbed:
        """Add the rows X (1, n, d) to the groups, of (m, d) `means`, that `labels` (1, n) name.

        With (m, d) `scales`, only those whose squared gaps times these add up to at most 1.
        """
        return absorb(X, weights, labels, means, scales)
