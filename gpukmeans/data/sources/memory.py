"""Rows that one array holds, on the host or on a GPU."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    dense_copy,
    download,
    namespace,
    over_rows,
    take_rows,
    to_device_of,
    to_host,
)
from gpukmeans.data.sources.blocks import NUMBERED, PLAIN, Naming, check_spread, make_block
from gpukmeans.data.sources.coverage import MemoryCoverage
from gpukmeans.data.sources.far_rows import FarRows, far_rows
from gpukmeans.data.sources.ranking import leading_rows, top_distinct
from gpukmeans.data.sources.tallies import cluster_sums, tally
from gpukmeans.data.sources.weights import draw_distinct, draw_rows, normalized, weighted
from gpukmeans.kernels.contract import Assigner, Block, Totals, Update
from gpukmeans.kernels.views import View
from gpukmeans.metrics.base import Metric


class MemoryAssignment:
    """The `Assignment` of one block's rows to their nearest centres."""

    _totals: Totals

    def __init__(self, block: Block, metric: Metric, k: int, assigner: Any = None) -> None:
        """Use the metric's own assigner, unless another `assigner` gives the labels."""
        self._block, self._k = block, k
        self._assigner: Assigner = assigner or metric.assigner(block, k)
        self._updater = metric.updater(block, k)

    @property
    def labels(self) -> Array:
        return self._assigner.labels

    @property
    def totals(self) -> Totals:
        return self._totals

    def step(self, centers: Array, unless: Array | None = None) -> None:
        self._totals = self._assigner.step(centers, unless)

    def update(self, centers: Array, running: HostArray) -> Update:
        return self._updater(self._totals, centers, running)

    def inertia(self, centers: Array, by_cluster: bool = False) -> tuple[HostArray, HostArray]:
        costs = weighted(self._assigner.costs(centers), self._block.weights)
        inertia = over_rows(namespace(costs).sum, costs)
        each = (
            cluster_sums(self.labels, costs, self._k)
            if by_cluster
            else np.empty((costs.shape[0], 0))
        )
        inertia, each = download(inertia, each)
        return inertia, each

    def sizes(self, weights: HostArray) -> HostArray:
        if self._block.weights is None:
            return weights.astype(np.int64)
        return to_host(tally(self.labels, None, self._k))

    def costliest(self, centers: Array, counts: HostArray) -> list[HostArray]:
        # Copies of a row cost the same, so only one is returned.
        distances = self._assigner.costs(centers)
        return top_distinct(weighted(distances, self._block.weights), counts)

    def far_rows(self, centers: Array, floors: HostArray) -> tuple[FarRows, HostArray]:
        costs = self._assigner.costs(centers)
        return far_rows(self.labels, costs, self._block.weights, floors, self._k)


class MemorySource:
    """A `Source` in one memory. All rows form one block."""

    streamed = sparse = False
    assigning = MemoryAssignment

    def __init__(
        self, block: Block, metric: Metric, dtype: str, weight_unit: HostArray | float = 1.0
    ) -> None:
        """Wrap a block whose centres will have the dtype of that name."""
        self.block, self.metric, self.dtype, self.weight_unit = block, metric, dtype, weight_unit
        self.shape = block.X.shape
        self.stats = block.stats
        self.weighted = block.weights is not None
        self.inertia_unit = np.zeros(self.shape[0]) + weight_unit * metric.inertia_share

    @classmethod
    def of(
        cls,
        X: Array,
        weights: Array | None,
        metric: Metric,
        dtype: str,
        *,
        view: View = PLAIN,
        naming: Naming = NUMBERED,
        limit: int | None = None,
    ) -> MemorySource:
        """Survey X (batch, n, d), or a copy of its view, with weights of any size."""
        weights, unit = normalized(weights)
        weights = None if weights is None else to_device_of(weights, X)
        block = make_block(
            X, weights, metric.kernels, view=view, dtype=dtype, naming=naming, limit=limit
        )
        check_spread(block.stats.radius)
        return cls(block, metric, dtype, unit)

    def subset(self, rows: Array | None, weighted: bool = True) -> MemorySource:
        if rows is None:
            return self
        weights = self.block.weights if weighted else None
        if weights is not None:
            weights = take_rows(weights[..., None], rows)[..., 0]
        part = replace(self.block, X=self._rows(rows), weights=weights, limit=None)
        return type(self)(part, self.metric, self.dtype, self.weight_unit if weighted else 1.0)

    def _rows(self, rows: Array) -> Array:
        return take_rows(self.block.X, rows)

    def take(self, rows: Array) -> Array:
        return dense_copy(take_rows(self.block.X, rows), self.dtype)

    def sample(self, rows: HostArray, weights: Array) -> MemorySource:
        return MemorySource.of(self.take(rows), weights, self.metric, self.dtype)

    def place(self, points: Array) -> Array:
        return self.metric.place(points, self.block.origin, self.dtype)

    def farthest(self, point: Array, count: int) -> HostArray:
        return np.stack([np.resize(rows, count) for rows, _ in self.outermost(point, count)])

    def outermost(self, point: Array, count: int) -> list[tuple[HostArray, HostArray]]:
        """Return each problem's rows for `farthest`, without repeats, and their costs."""
        assigner = self.metric.assigner(self.block, 1)
        weights = self.block.weights
        assigner.assign(point)
        costs = assigner.costs(point)
        del assigner
        if weights is not None:
            costs[weights == 0] = -1.0
        return leading_rows(costs, self.take, count)

    def draw(self, uniforms: HostArray) -> HostArray:
        return draw_rows(self.block.weights, self.shape, uniforms)

    def draw_distinct(self, count: int, seed: int) -> HostArray:
        return draw_distinct(self.block.weights, self.shape, count, seed)

    def greedy_seeds(
        self, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
    ) -> Array:
        return self.metric.greedy_seeds(self.block, first, uniforms, tick)

    def assignment(self, k: int) -> MemoryAssignment:
        return self.assigning(self.block, self.metric, k)

    def coverage(self) -> MemoryCoverage:
        return MemoryCoverage(self.block, self.metric)
