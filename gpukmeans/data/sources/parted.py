"""Rows in parts that need not share one memory. Only O(k·d) values come back from each."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    dense_copy,
    download,
    dtype_name,
    namespace,
    take_rows,
    to_device_of,
    to_host,
)
from gpukmeans.data.sources import weights as weighting
from gpukmeans.data.sources.blocks import check_spread, grid_for, joint_exponents, lightest
from gpukmeans.data.sources.far_rows import FarRows
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.data.sources.part import NumberedCenters, Part, Plan
from gpukmeans.data.sources.ranking import leaders, leading_rows
from gpukmeans.kernels.contract import Block, ColumnStats, Totals, Update
from gpukmeans.kernels.generic.seeds import greedy_seeds
from gpukmeans.kernels.origin import origin_rows, robust_origin

Task = Callable[..., Any]  # a method of `Part`


class Parts(Protocol):
    """Runs tasks beside the parts, none of which is empty."""

    edges: list[int]  # the first row of each, and then the number of rows

    def take(self, rows: HostArray) -> Array:
        """Return the (1, m, d) values of these (m,) rows as they are stored, at the driver."""

    def map(self, plan: Plan, task: Task, *arguments: Any) -> list[Any]:
        """Return the result of `task` on every part, in order."""

    def total(self, plan: Plan, task: Task, *arguments: Any) -> tuple[Array, ...]:
        """Return the sums of the tuples that `map` would, added in an order that never varies.

        They may be on the host or on the driver's GPU.
        """

    def some(self, plan: Plan, task: Task, shared: Any, own: Mapping[int, Any]) -> list[Any]:
        """Return `task(part, shared, own[index])` for each index. It seldom needs the rows."""


class PartedSource:
    """A `Source` in parts. There is one problem, and its weights, if any, are all on the host."""

    sparse, streamed = False, True

    def __init__(
        self, parts: Parts, plan: Plan, weights: HostArray | None, weight_unit: HostArray | float
    ) -> None:
        """Survey the parts. Each has its share of `weights`, which are normalised."""
        self.parts, self.weights, n = parts, weights, plan.rows
        sample = parts.take(np.arange(*origin_rows(n).indices(n)))
        self.metric = plan.metric(sample)
        self._weight_unit = weight_unit
        sample = plan.view.apply(sample, plan.dtype) if plan.view else sample
        self.shape = (1, n, sample.shape[2])
        self.weighted = weights is not None
        self.inertia_unit = np.full(1, weight_unit * self.metric.inertia_share)
        # If the sample has a fault, the part that holds it says where.
        plan = replace(plan, origin=np.nan_to_num(robust_origin(sample), posinf=0, neginf=0))
        self.stats = _merged(parts.map(plan, Part.column_stats), np.diff(parts.edges) / n)
        check_spread(self.stats.radius)
        grid = grid_for(self.stats, dtype_name(sample), n, lightest(weights))
        self.plan = replace(plan, stats=self.stats, grid=grid)
        self.block = Block(sample, None, self.stats, grid)  # all that an updater asks of the rows
        self.numbers = itertools.count()

    def take(self, rows: Array) -> Array:
        values = self.parts.take(to_host(rows)[0])
        plan = self.plan
        return plan.view.apply(values, plan.dtype) if plan.view else dense_copy(values, plan.dtype)

    def subset(self, rows: Array | None, weighted: bool = True) -> MemorySource:
        rows = np.arange(self.shape[1])[None] if rows is None else to_host(rows)
        weights = None
        if weighted and self.weights is not None:
            weights = self.weights[:, rows[0]] * self._weight_unit
        return self.sample(rows, weights)

    def sample(self, rows: HostArray, weights: Array | None) -> MemorySource:
        return MemorySource.of(self.take(rows), weights, self.metric, self.plan.dtype)

    def place(self, points: Array) -> Array:
        return self.metric.place(points, self.block.origin, self.plan.dtype)

    def farthest(self, point: Array, count: int) -> HostArray:
        found = self.parts.map(self.plan, Part.outermost, point, count)
        rows, costs = map(np.concatenate, zip(*found, strict=True))
        picks = leading_rows(costs[None], lambda places: self.take(rows[places]), count)[0][0]
        return np.resize(rows[picks], (1, count))

    def draw(self, uniforms: HostArray) -> HostArray:
        return weighting.draw_rows(self.weights, self.shape, uniforms)

    def draw_distinct(self, count: int, seed: int) -> HostArray:
        return weighting.draw_distinct(self.weights, self.shape, count, seed)

    def greedy_seeds(
        self, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
    ) -> Array:
        # It takes two passes a seed.
        return greedy_seeds(PartedSeedCosts(self), first, uniforms, tick)

    def assignment(self, k: int) -> PartedAssignment:
        return PartedAssignment(self, k)

    def coverage(self) -> PartedCoverage:
        return PartedCoverage(self)


class PartedAssignment:
    """An `Assignment` over parts.

    The parts report changes, and the running totals are kept here.
    """

    labels = None

    def __init__(self, source: PartedSource, k: int) -> None:
        self._source, self._parts, self._plan = source, source.parts, source.plan
        self._updater = source.metric.updater(source.block, k)
        self._at: NumberedCenters | None = None
        self._totals = Totals(0, 0)

    @property
    def totals(self) -> Totals:
        return self._totals

    def step(self, centers: Array, unless: Array | None = None) -> None:
        if unless is not None and bool(unless.any()):
            return
        now = NumberedCenters(next(self._source.numbers), centers)
        sums, moved = self._parts.total(self._plan, Part.step, now, self._at)
        self._at, before = now, self._totals
        self._totals = Totals(
            before.sums + to_device_of(sums[None], centers),
            before.moved + to_device_of(moved, centers),
        )

    def update(self, centers: Array, running: HostArray) -> Update:
        return self._updater(self._totals, centers, running)

    def inertia(self, centers: Array, by_cluster: bool = False) -> tuple[HostArray, HostArray]:
        totals = self._parts.total(self._plan, Part.inertia, self._at, centers, by_cluster)
        inertia, costs = download(*totals)
        return inertia, costs

    def sizes(self, weights: HostArray) -> HostArray:
        if self._source.weights is None:
            return weights.astype(np.int64)
        return to_host(self._parts.total(self._plan, Part.sizes, self._at)[0])

    def costliest(self, centers: Array, counts: HostArray) -> list[HostArray]:
        found = self._parts.map(self._plan, Part.costliest, self._at, centers, int(counts[0]))
        rows, costs = map(np.concatenate, zip(*found, strict=True))
        return [rows[leaders(np.zeros(len(rows), np.int64), costs, counts)]]

    def far_rows(self, centers: Array, floors: HostArray) -> tuple[FarRows, HostArray]:
        found = self._parts.map(self._plan, Part.far_rows, self._at, floors)
        far, near = zip(*found, strict=True)
        return FarRows.joined(far), functools.reduce(np.add, near)


class PartedCoverage:
    """A `Coverage` over parts, each of which keeps its own costs."""

    _totals: HostArray  # each part's cost

    def __init__(self, source: PartedSource) -> None:
        self._source, self._parts, self._plan = source, source.parts, source.plan
        self.points = NumberedCenters(next(source.numbers), None)

    def add(self, points: Array) -> None:
        if self.points.centers is not None:
            points = namespace(points).concat([self.points.centers, points], axis=1)
        self.points = NumberedCenters(self.points.number, points)
        self._totals = np.array(download(*self._parts.map(self._plan, Part.cover, self.points)))

    def draw(self, uniforms: HostArray, fallback: HostArray) -> HostArray:
        # A uniform picks a part, and what is left of it picks the row.
        rows = np.full(uniforms.shape, fallback[0])
        costly = np.flatnonzero(self._totals)
        if costly.size == 0:
            return rows
        totals = self._totals[costly]
        ends = totals.cumsum()
        targets = uniforms[0] * ends[-1]
        picks = np.minimum(ends.searchsorted(targets, side="right"), len(ends) - 1)
        within = np.clip(1 - (ends[picks] - targets) / totals[picks], 0, 1)
        order = np.argsort(picks, kind="stable")
        places, starts = np.unique(picks[order], return_index=True)
        own = dict(zip(costly[places].tolist(), np.split(within[order], starts[1:]), strict=True))
        rows[0, order] = np.concatenate(self._parts.some(self._plan, Part.draw, self.points, own))
        return rows

    def weights(self) -> HostArray:
        totals = self._parts.total(self._plan, Part.owned, self.points, self._source.weighted)[0]
        return to_host(totals).astype(np.float64)


class PartedSeedCosts:
    """`SeedCosts` that take two passes a seed."""

    def __init__(self, source: PartedSource) -> None:
        self._source = source
        self._coverage = source.coverage()
        self.draw = self._coverage.draw

    def add(self, seed: Array, choice: Array | None) -> None:
        point = self._source.take(seed) if choice is None else take_rows(self._candidates, choice)
        self._coverage.add(point)

    def remaining(self, candidates: Array) -> HostArray:
        source = self._source
        self._candidates: Array = source.take(candidates)
        arguments = self._coverage.points, self._candidates
        return to_host(source.parts.total(source.plan, Part.remaining, *arguments)[0])[None]


def add_up(*results: tuple[Array, ...]) -> tuple[Array, ...]:
    """Return the sums of tuples, item by item."""
    return tuple(sum(items[1:], items[0]) for items in zip(*results, strict=True))


def _merged(parts_stats: list[ColumnStats], shares: HostArray) -> ColumnStats:
    """Return the column statistics of parts with one origin that hold these shares of the rows."""
    means = np.concatenate([stats.mean for stats in parts_stats])
    mean = (shares[:, None] * means).sum(axis=0)
    variances = [stats.variance[0] for stats in parts_stats] + ((means - mean) ** 2).mean(axis=1)
    return ColumnStats(
        origin=parts_stats[0].origin,
        radius=np.max([stats.radius for stats in parts_stats], axis=0),
        mean=mean[None],
        variance=(shares * variances).sum(keepdims=True),
        largest=max(stats.largest for stats in parts_stats),
        smallest=min(stats.smallest for stats in parts_stats),
        exponents=joint_exponents(parts_stats),
    )
