"""Exact labels among very many centres, from the few groups of them that can win each row.

Take the anchors a and b of two groups, and f(x) = ‖x − a‖² − ‖x − b‖². That is linear in x, with a
slope of 2‖a − b‖. If f is at least m at all of b's centres, then none of them lies nearer to a row
x than (m − f(x)) / 2‖a − b‖. A row's home is the group of its nearest anchor, and it visits another
only if that bound fails to exceed the distance to its best centre at home.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, take_rows
from gpukmeans.data import queries
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.kernels.contract import Block, Kernels
from gpukmeans.kernels.distance import L2
from gpukmeans.lloyd.nodes import Loader, centers_of
from gpukmeans.lloyd.tree import Tree
from gpukmeans.metrics.base import Metric

LEAST_CENTERS = 2**15  # among fewer, the assigner's own pruning is quicker
GROUPS_A_ROOT = 0.5  # times √k. More groups leave fewer centres, but each row is tested against all
# A visit costs a row as much as this many more centres, so one with too many meets all at once.
VISIT_CENTERS = 256
TESTED_PAIRS = 2**18  # of rows and anchors, at once
# Bytes of scratch, unless a limit leaves fewer. With more, each visit takes more rows. Half hold a
# flag for each row and group, and a visit has a value of its rows or its centres for so many.
ROOM = 2**26
ROOM_A_ROW_VALUE = 16
ROOM_A_CENTER_VALUE = 128
SLACK = 1e-6  # relative; far above the rounding of float64 `Kernels.pairs`
UNDERFLOW = 1e-290


@dataclass(frozen=True)
class Groups:
    """Groups of nearby centres. It answers as `queries.labels_and_costs` does."""

    members: list[HostArray]  # in rising order, which keeps the rule for ties
    anchors: HostArray  # (1, groups, d)
    margins: HostArray  # (homes, groups) at most f at any of the group's centres
    slopes: HostArray  # (homes, groups) at least that of f
    room: int

    @classmethod
    def of(cls, centers: HostArray, kernels: Kernels, room: int = ROOM) -> Groups:
        """Group (1, k, d) viewed centres by the top of a tree."""
        source = MemorySource.of(centers, None, Metric(kernels), "float64")
        loader = Loader(source)
        tree = Tree(loader, "size", np.random.default_rng(0))
        tree.grow(math.ceil(GROUPS_A_ROOT * math.sqrt(centers.shape[1])), lambda: None)
        anchors = centers_of(loader, tree.leaves)
        members = np.split(tree.leaves.rows, tree.leaves.edges[1:-1])
        margins = np.empty((len(members), len(members)))
        for group, own in enumerate(members):
            squares = _squares(kernels, source.block, own, anchors)
            sides = squares * (1 - SLACK) - squares[:, group, None] * (1 + SLACK)
            margins[:, group] = sides.min(axis=0) - UNDERFLOW
        spans = kernels.pairs(L2, replace(source.block, X=anchors), anchors, np.float64)[0]
        return cls(
            members, anchors, margins, 2 * (1 + SLACK) * (spans + math.sqrt(UNDERFLOW)), room
        )

    def __call__(self, metric: Metric, block: Block, centers: Array) -> tuple[Array, ...]:
        """Return each row's label, and what it adds to the inertia at a weight of 1."""
        if not isinstance(block.X, np.ndarray):  # a Dask worker's GPU would be bound by launches
            return queries.labels_and_costs(metric, block, centers)
        search = _Search(metric, block, centers, self.room)
        (homes,) = queries.labels(metric, block, self.anchors)
        order = np.argsort(homes[0].astype(np.uint16), kind="stable")
        step = max(1, self.room // (2 * len(self.members)))
        for start in range(0, len(order), step):
            rows = order[start : start + step]
            self._label(search, rows, homes[0, rows])
        search.costs *= metric.inertia_share
        return search.labels[None], search.costs[None]

    def _label(self, search: _Search, rows: HostArray, homes: HostArray) -> None:
        """Label rows that are in the order of their homes."""
        count = len(self.members)
        wanted = np.empty((count, len(rows)), bool)
        edges = np.searchsorted(homes, np.arange(count + 1)).tolist()
        step = max(1, TESTED_PAIRS // count)
        for home, members in enumerate(self.members):
            search.visit(rows[edges[home] : edges[home + 1]], members)
            for start in range(edges[home], edges[home + 1], step):
                span = slice(start, min(start + step, edges[home + 1]))
                wanted[:, span] = self._rivals(search, rows[span], home).T
        k = search.centers.shape[1]
        crowded = wanted.sum(axis=0, dtype=np.uint16) > k / (k / count + VISIT_CENTERS)
        search.visit(rows[crowded], np.arange(k))
        wanted &= ~crowded
        for visitors, members in zip(wanted, self.members, strict=True):
            search.visit(rows[np.flatnonzero(visitors)], members)

    def _rivals(self, search: _Search, rows: HostArray, home: int) -> HostArray:
        """Return which (rows, groups) may hold a centre as near as the best at home."""
        squares = _squares(search.metric.kernels, search.block, rows, self.anchors)
        limits = np.sqrt(search.costs[rows, None] + UNDERFLOW) * self.slopes[home]
        limits += squares[:, home, None] * (1 + SLACK)
        limits -= self.margins[home]
        squares *= 1 - SLACK
        rivals: HostArray = squares <= limits
        rivals[:, home] = False
        return rivals


class _Search:
    """Each row's best centre so far."""

    def __init__(self, metric: Metric, block: Block, centers: HostArray, room: int) -> None:
        self._most_rows = max(1, room // (ROOM_A_ROW_VALUE * centers.shape[2]))
        self._most_centers = max(1, room // (ROOM_A_CENTER_VALUE * centers.shape[2]))
        self.metric = metric
        self.block = block
        self.centers = centers
        self.labels = np.zeros(block.X.shape[1], np.int32)
        self.costs = np.full(block.X.shape[1], np.inf)

    def visit(self, rows: HostArray, members: HostArray) -> None:
        """Let these centres win these rows."""
        for start in range(0, len(rows), self._most_rows):
            some = rows[start : start + self._most_rows]
            block = _block_of(self.block, some)
            for first in range(0, len(members), self._most_centers):
                own = members[first : first + self._most_centers]
                centers = take_rows(self.centers, own[None])
                assigner = self.metric.assigner(block, len(own))
                assigner.assign(centers)
                labels = own[assigner.labels[0]]
                costs = assigner.costs(centers)[0]
                wins = np.flatnonzero(beats(labels, costs, self.labels[some], self.costs[some]))
                self.labels[some[wins]] = labels[wins]
                self.costs[some[wins]] = costs[wins]


def beats(labels: HostArray, costs: HostArray, others: HostArray, theirs: HostArray) -> HostArray:
    """Return where `labels` at `costs` win against `others` at `theirs`."""
    wins: HostArray = (costs < theirs) | ((costs == theirs) & (labels < others))
    return wins


def _block_of(block: Block, rows: HostArray) -> Block:
    return replace(block, X=take_rows(block.X, rows[None]), weights=None, limit=None)


def _squares(kernels: Kernels, block: Block, rows: HostArray, anchors: HostArray) -> HostArray:
    """Return the (rows, anchors) squared distances."""
    distances: HostArray = kernels.pairs(L2, _block_of(block, rows), anchors, np.float64)[0]
    distances *= distances
    return distances
