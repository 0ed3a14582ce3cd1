"""The work on one part of the rows, done wherever that part lies.

Every method is a pure function of the rows and its arguments. Whatever a part remembers is a cache:
it may be dropped, or lost with a worker, between any two calls. Results that are to be added up
stay on the working device, so that a GPU is not waited for after each part.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, namespace, over_rows, to_device_of, to_host
from gpukmeans.data.budget import COVER_BYTES_A_ROW
from gpukmeans.data.sources.blocks import Naming, make_block
from gpukmeans.data.sources.coverage import Cover, nearest_costs
from gpukmeans.data.sources.far_rows import far_rows
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.data.sources.ranking import top_distinct
from gpukmeans.data.sources.tallies import cluster_sums, tally
from gpukmeans.data.sources.weights import weighted
from gpukmeans.kernels.contract import Assigner, Block, Bounds, ColumnStats
from gpukmeans.kernels.grid import Grid
from gpukmeans.kernels.views import View
from gpukmeans.metrics.base import Metric

# Gives a part's (1, m, d) rows and their weights, on the working device.
Loader = Callable[[], tuple[Array, Array | None]]


@dataclass(frozen=True)
class Plan:
    """What all parts share. The last three are known once every part has been surveyed."""

    metric: Callable[[Array], Metric]  # on the kernels for such rows
    view: View
    dtype: str  # of the viewed rows and the centres
    naming: Naming
    rows: int  # in all
    origin: HostArray | None = None
    stats: ColumnStats | None = None
    grid: Grid | None = None


class NumberedCenters(NamedTuple):
    """Centres, with a number that no other step or seeding of the same source has."""

    number: int
    centers: Array


class Part:
    """Consecutive rows, from number `first` on."""

    _plan: Plan
    _load: Loader
    _assigner: Assigner | None
    _totals: tuple[Array, Array] | None  # that `_assigner` has reported
    _labels: Array | None
    _step_number: int | None  # of the labels

    def __init__(self, first: int, limit: int | None, kept: int) -> None:
        """With a `limit` on its caches, the part is resident: it keeps its rows and all bounds.

        Any other has `kept` bytes a row besides its labels, for seeding's costs and then bounds.
        """
        self.first = first
        self._limit = limit
        self._floats = kept // 4
        self._keeps_cover = limit is not None or kept >= COVER_BYTES_A_ROW
        self._lock = threading.Lock()  # a scheduler may run a task twice
        self._block: Block | None = None
        self._metric: Metric | None = None
        self._cover: Cover | None = None
        self._covering = -1  # the number of its points
        self._forget_labels()

    @property
    def loaded(self) -> bool:
        """Whether the part can do without its loader."""
        return self._block is not None

    def visit(self, plan: Plan, load: Loader, task: Callable[..., Any], *arguments: Any) -> Any:
        """Return `task(self, *arguments)`, where the task is one of the methods below."""
        with self._lock:
            self._plan, self._load = plan, load
            try:
                return task(self, *arguments)
            except BaseException:
                self._cover = None
                self._forget_labels()
                raise
            finally:
                del self._load
                if self._limit is None:
                    self._block = self._assigner = self._totals = None

    def column_stats(self) -> ColumnStats:
        """Return the column statistics of the rows, or refuse them."""
        plan = self._plan
        rows, _ = self._load()
        naming = replace(plan.naming, first=self.first)
        metric = plan.metric(rows)
        return make_block(
            rows, None, metric.kernels, plan.origin, view=plan.view, dtype=plan.dtype, naming=naming
        ).stats

    def step(self, now: NumberedCenters, before: NumberedCenters | None) -> tuple[Array, Array]:
        """Return how the sums (see `Totals`) change from `before` to `now`, and the rows moved."""
        self._cover = None
        block, metric = self._open()
        centers = to_device_of(now.centers, block.origin)
        if before is None:
            self._forget_labels()
        elif self._step_number != before.number:
            self._forget_labels()
            self.step(before, None)
        if self._limit is None or self._assigner is None:
            self._assigner = metric.assigner(block, centers.shape[1])
            self._totals = None
        if self._limit is None:
            self._assigner.resume(self._labels, self._bounds)
        totals = self._assigner.step(centers)
        earlier = self._totals
        self._labels, self._step_number = self._assigner.labels, now.number
        self._totals = sums, moved = totals.sums.sum(axis=0), totals.moved.copy()
        return self._totals if earlier is None else (sums - earlier[0], moved - earlier[1])

    def inertia(self, at: NumberedCenters, centers: Array, by_cluster: bool) -> tuple[Array, Array]:
        # The labels are those of `at`.
        costs = self._costs(at, centers)
        total = over_rows(namespace(costs).sum, costs)
        k = centers.shape[1]
        return total, cluster_sums(self._labels, costs, k) if by_cluster else np.empty((1, 0))

    def costliest(
        self, at: NumberedCenters, centers: Array, count: int
    ) -> tuple[HostArray, HostArray]:
        """Return the rows of `Assignment.costliest`, and their costs."""
        costs = self._costs(at, centers)
        rows = top_distinct(costs, np.array([count]))[0]
        return self.first + rows, to_host(costs[0, to_device_of(rows, costs)])

    def far_rows(self, at: NumberedCenters, floors: HostArray) -> list[Any]:
        """Return what `far_rows` does, in a list since it is on the host already."""
        costs = self._unweighted_costs(at, at.centers)
        weights = self._open()[0].weights
        return list(far_rows(self._labels, costs, weights, floors, at.centers.shape[1], self.first))

    def sizes(self, at: NumberedCenters) -> tuple[Array]:
        self._label(at)
        return (tally(self._labels, None, at.centers.shape[1]),)

    def outermost(self, point: Array, count: int) -> tuple[HostArray, HostArray]:
        source = MemorySource(*self._open(), self._plan.dtype)
        rows, costs = source.outermost(to_device_of(point, source.block.origin), count)[0]
        return self.first + rows, costs

    def cover(self, points: NumberedCenters) -> Array:
        """Return the rows' total cost at the nearest `points`. Under one number, they only grow."""
        return self._covered(points).costs.sum()

    def draw(self, points: NumberedCenters, uniforms: HostArray) -> HostArray:
        rows = self._covered(points).draw(uniforms[None], np.zeros(1, np.int64))
        drawn: HostArray = self.first + to_host(rows)[0]
        return drawn

    def owned(self, points: NumberedCenters, weighted: bool) -> tuple[Array]:
        owners = self._covered(points).owners
        weights = self._open()[0].weights if weighted else None
        self._cover = None
        return (tally(owners, weights, points.centers.shape[1], self._plan.rows),)

    def remaining(self, points: NumberedCenters, candidates: Array) -> tuple[Array]:
        """Return what `cover` would, were each of `candidates` added to the points."""
        costs = self._covered(points).costs
        block, metric = self._open()
        each = (to_device_of(candidates[:, t : t + 1], costs) for t in range(candidates.shape[1]))
        lowered = (
            namespace(costs).minimum(costs, nearest_costs(block, metric, c)[1]) for c in each
        )
        return (namespace(costs).stack([values.sum() for values in lowered]),)

    def _open(self) -> tuple[Block, Metric]:
        if self._block is None or self._metric is None:
            plan = self._plan
            rows, weights = self._load()
            assert plan.stats is not None
            assert plan.grid is not None
            self._metric = self._metric or plan.metric(rows)
            rows = self._metric.kernels.view(rows, plan.view, plan.dtype) if plan.view else rows
            self._block = Block(rows, weights, plan.stats, plan.grid, limit=self._limit)
        return self._block, self._metric

    def _forget_labels(self) -> None:
        self._assigner = self._totals = self._labels = self._step_number = None
        self._bounds = Bounds(self._floats) if self._floats else None

    def _label(self, at: NumberedCenters) -> None:
        if self._step_number != at.number:
            self.step(at, None)

    def _costs(self, at: NumberedCenters, centers: Array) -> Array:
        return weighted(self._unweighted_costs(at, centers), self._open()[0].weights)

    def _unweighted_costs(self, at: NumberedCenters, centers: Array) -> Array:
        self._label(at)
        block, metric = self._open()
        if self._assigner is None:
            self._assigner = metric.assigner(block, centers.shape[1])
            self._assigner.resume(self._labels)
        return self._assigner.costs(to_device_of(centers, block.origin))

    def _covered(self, points: NumberedCenters) -> Cover:
        self._forget_labels()
        cover = self._cover if self._covering == points.number else None
        if cover is None or cover.count < points.centers.shape[1]:
            block, metric = self._open()
            cover = cover or Cover(block)
            cover.add(block, metric, to_device_of(points.centers[:, cover.count :], block.origin))
        self._cover = cover if self._keeps_cover else None
        self._covering = points.number
        return cover
