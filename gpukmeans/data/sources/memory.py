"""Rows that one array holds, on the host or on a GPU."""

from __future__ import annotations

from collections.abc import Callable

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
from gpukmeans.data.sources.ranking import leading_rows, top_distinct
from gpukmeans.data.sources.tallies import cluster_sums, tally
from gpukmeans.data.sources.weights import draw_distinct, draw_rows, normalized, weighted
from gpukmeans.kernels.contract import Block, Kernels, Totals, Update
from gpukmeans.kernels.spherical import SphericalKernels
from gpukmeans.kernels.views import View


class MemoryAssignment:
    """See `Assignment`."""

    _totals: Totals

    def __init__(self, block: Block, kernels: Kernels, k: int) -> None:
        self._block, self._k = block, k
        self._assigner, self._updater = kernels.assigner(block, k), kernels.updater(block, k)

    @property
    def labels(self) -> Array:
        """See `Assignment.labels`."""
        return self._assigner.labels

    def step(self, centers: Array, unless: Array | None = None) -> None:
        """See `Assignment.step`."""
        self._totals = self._assigner.step(centers, unless)

    def update(self, centers: Array, running: HostArray) -> Update:
        """See `Assignment.update`."""
        return self._updater(self._totals, centers, running)

    def inertia(self, centers: Array, by_cluster: bool = False) -> tuple[HostArray, HostArray]:
        """See `Assignment.inertia`."""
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
        """See `Assignment.sizes`."""
        if self._block.weights is None:
            return weights.astype(np.int64)
        return to_host(tally(self.labels, None, self._k))

    def costliest(self, centers: Array, counts: HostArray) -> list[HostArray]:
        """See `Assignment.costliest`. Copies of a row cost the same, so only one is returned."""
        distances = self._assigner.costs(centers)
        return top_distinct(weighted(distances, self._block.weights), counts)


class MemorySource:
    """See `Source`. All rows form one block."""

    streamed = sparse = False
    assigning = MemoryAssignment

    def __init__(
        self, block: Block, kernels: Kernels, dtype: str, weight_unit: HostArray | float = 1.0
    ) -> None:
        """Wrap a block whose centres will have the dtype of that name."""
        self.block, self.kernels, self.dtype, self.weight_unit = block, kernels, dtype, weight_unit
        self.shape, self.stats, self.weighted = (
            block.X.shape,
            block.stats,
            block.weights is not None,
        )
        self.inertia_unit = np.zeros(self.shape[0]) + weight_unit * inertia_share(kernels.metric)

    @classmethod
    def of(
        cls,
        X: Array,
        weights: Array | None,
        kernels: Kernels,
        dtype: str,
        *,
        view: View = PLAIN,
        naming: Naming = NUMBERED,
        limit: int | None = None,
    ) -> MemorySource:
        """Survey X (batch, n, d), or a copy of its view, with weights of any size."""
        weights, unit = normalized(weights)
        weights = None if weights is None else to_device_of(weights, X)
        block = make_block(X, weights, kernels, view=view, dtype=dtype, naming=naming, limit=limit)
        check_spread(block.stats.radius)
        return cls(block, kernels, dtype, unit)

    def subset(self, rows: Array) -> MemorySource:
        """Return the source of a copy of the (batch, m) `rows`, in this one's units."""
        block, weights = self.block, self.block.weights
        if weights is not None:
            weights = take_rows(weights[..., None], rows)[..., 0]
        part = Block(take_rows(block.X, rows), weights, block.stats, block.grid)
        return type(self)(part, self.kernels, self.dtype, self.weight_unit)

    def take(self, rows: Array) -> Array:
        """See `Source.take`."""
        return dense_copy(take_rows(self.block.X, rows), self.dtype)

    def sample(self, rows: HostArray, weights: Array) -> MemorySource:
        """See `Source.sample`."""
        return MemorySource.of(self.take(rows), weights, self.kernels, self.dtype)

    def place(self, points: Array) -> Array:
        """See `Source.place`."""
        return as_centers(points, self.block.origin, self.kernels, self.dtype)

    def farthest(self, point: Array, count: int) -> HostArray:
        """See `Source.farthest`."""
        return np.stack([np.resize(rows, count) for rows, _ in self.outermost(point, count)])

    def outermost(self, point: Array, count: int) -> list[tuple[HostArray, HostArray]]:
        """Return each problem's rows for `farthest`, without repeats, and their costs."""
        assigner, weights = self.kernels.assigner(self.block, 1), self.block.weights
        assigner.assign(point)
        costs = assigner.costs(point)
        del assigner
        if weights is not None:
            costs[weights == 0] = -1.0
        return leading_rows(costs, self.take, count)

    def draw(self, uniforms: HostArray) -> HostArray:
        """See `Source.draw`."""
        return draw_rows(self.block.weights, self.shape, uniforms)

    def draw_distinct(self, count: int, seed: int) -> HostArray:
        """See `Source.draw_distinct`."""
        return draw_distinct(self.block.weights, self.shape, count, seed)

    def greedy_seeds(
        self, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
    ) -> Array:
        """See `Source.greedy_seeds`."""
        return self.kernels.greedy_seeds(self.block, first, uniforms, tick)

    def assignment(self, k: int) -> MemoryAssignment:
        """See `Source.assignment`."""
        return self.assigning(self.block, self.kernels, k)

    def coverage(self) -> MemoryCoverage:
        """See `Source.coverage`."""
        return MemoryCoverage(self.block, self.kernels)


def inertia_share(metric: str) -> float:
    """Return the share of a cost that is inertia: 1 − cos is half a squared chord."""
    return 0.5 if metric == "cosine" else 1.0


def as_centers(points: Array, like: Array, kernels: Kernels, dtype: str) -> Array:
    """Return a dense copy of `points` like `like`, on the metric's sphere if it has one."""
    if isinstance(kernels, SphericalKernels):
        return kernels.on_sphere(to_device_of(points, like), dtype)
    return to_device_of(dense_copy(points, dtype), like)
