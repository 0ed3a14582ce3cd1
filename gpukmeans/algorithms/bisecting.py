"""Bisecting k-means: split one cluster in two with Lloyd's loop, until there are k."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpukmeans.algorithms.lloyd import Solution, conclude, iterate, lloyd
from gpukmeans.algorithms.rules import Rules
from gpukmeans.algorithms.trace import Trace
from gpukmeans.arrays import Array, HostArray, namespace
from gpukmeans.kernels.trees import labels_of, sides
from gpukmeans.sources.memory import MemorySource

STRATEGIES = ("inertia", "size")
# From a cluster's source and the numbers of its rows, two starting centres (1, 2, d).
Starter = Callable[[MemorySource, Array, np.random.Generator], Array]


@dataclass(frozen=True)
class Bisection:
    """The splits, in the order in which they were made, and the leaves from left to right."""

    pairs: Array  # (1, 2 × splits, d) the two centres of each split
    children: HostArray  # (splits, 2) the split that divides each side, or ~label for a leaf
    leaves: Solution  # its labels are each row's leaf, and its history has a line for each split


@dataclass(frozen=True)
class _Cluster:
    rows: Array  # (m,) their numbers
    weight: float
    cost: float


def bisect(
    source: MemorySource,
    k: int,
    strategy: str,
    start: Starter,
    n_init: int,
    rules: Rules,
    tick: Callable[[HostArray], None],
) -> Bisection:
    """Split the costliest or heaviest cluster until there are k, or none holds different rows.

    A cluster is known by its centre's place in `Bisection.pairs`, and the root by -1.
    """
    xp = namespace(source.block.origin)
    clusters = {-1: _Cluster(xp.arange(source.shape[1]), 1.0, math.inf)}
    waiting, cost = [(0.0, -1)], 0.0
    splits: list[Solution] = []
    children = np.zeros(2 * (k - 1), np.int64)
    history = []
    while waiting and len(clusters) < k:
        place = heapq.heappop(waiting)[1]
        parent = clusters[place]
        if parent.cost == 0 or parent.rows.shape[0] < 2:
            continue
        part = source if place < 0 else source.subset(parent.rows[None, :])
        own = replace(rules, tol=_tolerance(source, parent, rules), seed=(*rules.seed, place + 1))
        split = _split(part, parent.rows, start, n_init, own)
        if not split.weights.all():
            continue
        del clusters[place], part
        if place >= 0:
            children[place] = len(splits)
        for side, rows in enumerate(sides(parent.rows, split.labels)):
            child = _Cluster(rows, split.weights[0, side], split.costs[0, side])
            clusters[2 * len(splits) + side] = child
            rank = child.cost if strategy == "inertia" else child.weight
            heapq.heappush(waiting, (-rank, 2 * len(splits) + side))
        splits.append(replace(split, labels=None))
        cost = math.fsum(cluster.cost for cluster in clusters.values())
        history.append((cost * source.inertia_unit[0], split.history[0, -1, 1], split.sizes.min()))
        tick(split.sizes.min(axis=1))
    if not splits:
        whole = lloyd(source, source.take(np.zeros((1, 1), np.int64)), rules)
        return Bisection(whole.centers[:, :0, :], np.zeros((0, 2), np.int64), whole)
    pairs = xp.concat([split.centers for split in splits], axis=1)
    children = children[: 2 * len(splits)]
    order = _left_to_right(children)
    children[order] = ~np.arange(len(order))
    leaves = [clusters[place] for place in order]
    solution = Solution(
        centers=xp.take(pairs, xp.asarray(order), axis=1),
        labels=labels_of([leaf.rows for leaf in leaves]),
        inertia=cost * source.inertia_unit,
        sizes=np.array([[leaf.rows.shape[0] for leaf in leaves]], np.int64),
        weights=np.array([[leaf.weight for leaf in leaves]]),
        costs=np.array([[leaf.cost for leaf in leaves]]),
        n_iter=np.array([len(splits)], np.int64),
        converged=np.array([all(split.converged[0] for split in splits)]),
        history=np.array([history]),
    )
    return Bisection(pairs, children.reshape(-1, 2), solution)


def flatten(source: MemorySource, leaves: Solution, k: int, rules: Rules) -> Solution:
    """Give each row its nearest leaf, as one more line of the history. Spare centres are copies."""
    xp, found = namespace(leaves.centers), leaves.centers.shape[1]
    centers = xp.take(leaves.centers, xp.arange(k) % found, axis=1)
    flat = lloyd(source, centers, replace(rules, max_iter=0))
    moved = int(xp.count_nonzero(flat.labels != leaves.labels))
    history = np.concatenate([leaves.history, [[[flat.inertia[0], 0.0, moved]]]], axis=1)
    return replace(flat, n_iter=leaves.n_iter + 1, converged=leaves.converged, history=history)


def _split(part: MemorySource, rows: Array, start: Starter, n_init: int, rules: Rules) -> Solution:
    """Return the best of `n_init` runs with two centres, with each side's cost."""
    rng = rules.generator()

    def run() -> Solution:
        centers, assignment = start(part, rows, rng), part.assignment(2)
        trace = Trace.start(np.ones(1, bool))
        assignment.step(centers)
        centers = iterate(part, assignment, centers, rules, trace)
        return conclude(part, assignment, centers, rules, trace, by_cluster=True)

    return min((run() for _ in range(n_init)), key=lambda solution: solution.inertia[0])


def _tolerance(source: MemorySource, cluster: _Cluster, rules: Rules) -> float:
    """Return `tol` for a split, so that it is relative to the cluster's variance and not to X's."""
    if math.isinf(cluster.cost):
        return rules.tol
    d, mean = source.shape[2], cluster.cost / cluster.weight
    variance = {"manhattan": (mean / d) ** 2, "chebyshev": mean**2 / d}
    overall = float(source.frame.variance[0])
    return rules.tol * variance.get(source.kernels.metric, mean / d) / overall if overall else 0.0


def _left_to_right(children: HostArray) -> list[int]:
    """Return the places of the leaves, which are those with no split (0) below them."""
    order, stack = [], [1, 0]
    while stack:
        place = stack.pop()
        if below := int(children[place]):
            stack += [2 * below + 1, 2 * below]
        else:
            order.append(place)
    return order
