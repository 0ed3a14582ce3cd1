"""Rows that one array holds, on the host or on a GPU."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gpukmeans.arrays import (
    Array,
    HostArray,
    as_float64,
    beside,
    dense_copy,
    namespace,
    over_rows,
    segment_add,
    take_rows,
    tiles,
    to_host,
)
from gpukmeans.kernels.base import Block, Kernels, Totals, Update
from gpukmeans.kernels.generic.seeds import draw
from gpukmeans.kernels.grid import LIGHTEST_WEIGHT
from gpukmeans.sources.blocks import check_spread, make_block, robust_origin
from gpukmeans.sources.ranking import top_distinct


class MemorySource:
    """See `Source`. All rows form one block."""

    def __init__(self, X: Array, weights: Array | None, kernels: Kernels, dtype: str) -> None:
        """Survey X (batch, n, d), whose centres will have the dtype of that name."""
        xp = self._xp = namespace(X)
        self.kernels, self.shape = kernels, X.shape
        self._dtype = dtype
        self.weight_unit = np.ones(X.shape[0])
        if weights is not None:
            exponents = np.frexp(to_host(over_rows(xp.max, weights)))[1]
            self.weight_unit = np.ldexp(1.0, np.minimum(exponents, 1023))
            weights = as_float64(weights / beside(self.weight_unit, X)[:, None])
            weights[weights < LIGHTEST_WEIGHT] = 0.0
        self._block = make_block(X, weights, kernels, robust_origin(X))
        self.frame = self._block.frame
        check_spread(self.frame.radius)

    def take(self, rows: Array) -> Array:
        """See `Source.take`."""
        return dense_copy(take_rows(self._block.X, rows), self._dtype)

    def draw(self, uniforms: HostArray) -> HostArray:
        """See `Source.draw`."""
        weights = self._block.weights
        if weights is None:
            return np.array(uniforms * self.shape[1], np.int64)
        return to_host(draw(weights, beside(uniforms, weights), self._xp.argmax(weights, axis=1)))

    def draw_distinct(self, count: int, seed: int) -> HostArray:
        """See `Source.draw_distinct`. Rows repeat only if fewer than `count` have weight."""
        rng = np.random.default_rng(seed)
        batch, n, _ = self.shape
        if self._block.weights is None:
            return np.stack([rng.choice(n, count, replace=False) for _ in range(batch)])
        picks = []
        for weights in to_host(self._block.weights):
            shares = weights / weights.sum()
            possible = min(count, int(np.count_nonzero(shares)))
            picks.append(np.resize(rng.choice(n, possible, replace=False, p=shares), count))
        return np.stack(picks)

    def greedy_seeds(
        self, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
    ) -> Array:
        """See `Source.greedy_seeds`."""
        return self.kernels.greedy_seeds(self._block, first, uniforms, tick)

    def assignment(self, k: int) -> MemoryAssignment:
        """See `Source.assignment`."""
        return MemoryAssignment(self._block, self.kernels, k)

    def coverage(self) -> MemoryCoverage:
        """See `Source.coverage`."""
        return MemoryCoverage(self._block, self.kernels)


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

    def inertia(self, centers: Array) -> HostArray:
        """See `Assignment.inertia`."""
        xp = namespace(centers)
        costs = _weighted(self._assigner.sq_distances(centers), self._block)
        return to_host(over_rows(xp.sum, costs))

    def sizes(self, weights: HostArray) -> HostArray:
        """See `Assignment.sizes`."""
        if self._block.weights is None:
            return weights.astype(np.int64)
        return to_host(_tally(self.labels, None, self._k))

    def costliest(self, centers: Array, counts: HostArray) -> list[HostArray]:
        """See `Assignment.costliest`. Copies of a row cost the same, so only one is returned."""
        distances = self._assigner.sq_distances(centers)
        return top_distinct(_weighted(distances, self._block), counts)


class MemoryCoverage:
    """See `Coverage`."""

    def __init__(self, block: Block, kernels: Kernels) -> None:
        xp = self._xp = namespace(block.X)
        self._block, self._kernels, self._count = block, kernels, 0
        self._costs = xp.full(block.X.shape[:2], xp.inf, dtype=xp.float64)
        self._owners = xp.zeros(block.X.shape[:2], dtype=xp.int32)

    def add(self, points: Array) -> None:
        """See `Coverage.add`."""
        xp = self._xp
        assigner = self._kernels.assigner(self._block, points.shape[1])
        assigner.assign(points)
        costs = _weighted(assigner.sq_distances(points), self._block)
        for tile in tiles(costs, 1):
            nearer = costs[tile] < self._costs[tile]
            owners = assigner.labels[tile] + self._count
            self._owners[tile] = xp.where(nearer, owners, self._owners[tile])
            self._costs[tile] = xp.minimum(costs[tile], self._costs[tile])
        self._count += points.shape[1]

    def draw(self, uniforms: HostArray, fallback: HostArray) -> Array:
        """See `Coverage.draw`."""
        return draw(self._costs, beside(uniforms, self._costs), beside(fallback, self._costs))

    def weights(self) -> Array:
        """See `Coverage.weights`."""
        return as_float64(_tally(self._owners, self._block.weights, self._count))


def _weighted(distances: Array, block: Block) -> Array:
    """Multiply `distances` by the block's weights, in place."""
    if block.weights is not None:
        distances *= block.weights
    return distances


def _tally(labels: Array, weights: Array | None, k: int) -> Array:
    """Return the (batch, k) row counts, or the total weights rounded up on a fine integer scale."""
    xp = namespace(labels)
    batch, n = labels.shape
    totals = xp.zeros((batch * k, 1), dtype=xp.int64)
    for tile in tiles(labels, 2):
        segments = xp.arange(tile[0].start, tile[0].stop)[:, None] * k + labels[tile]
        if weights is None:
            shares = xp.ones(segments.shape, dtype=xp.int64)
        else:
            shares = xp.astype(xp.ceil(weights[tile] * (2.0**61 / n)), xp.int64)
        segment_add(totals, xp.reshape(segments, (-1,)), xp.reshape(shares, (-1, 1)))
    return xp.reshape(totals, (batch, k))
