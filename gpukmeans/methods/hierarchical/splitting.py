"""Bisecting k-means: split one cluster in two with Lloyd's loop, until there are k."""

from __future__ import annotations

import functools
import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, as_float64, namespace, to_device_of, to_host
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.kernels.generic.seeds import draw
from gpukmeans.kernels.generic.trees import labels_of, sides
from gpukmeans.kernels.records import Split, TwoMeans
from gpukmeans.lloyd.loop import Solution, conclude, iterate, lloyd
from gpukmeans.lloyd.rules import Rules
from gpukmeans.lloyd.trace import Trace

# From the source, a cluster's rows in it and random numbers, two starting centres (1, 2, d).
Starter = Callable[[MemorySource, Array, np.random.Generator], Array]
# By default a split starts from the best pair of so many rows. More find a better split, at a
# cost that grows with their cube.
AUDITIONED = 16
# So few rows miss outliers. Where a row still costs this many times the average, a second run
# starts from it. A lower bar would double the time on ordinary data.
OUTLYING = 25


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
    waiting = [(0.0, -1)]
    converged = True
    splits: list[Array] = []
    rng = rules.generator()
    fused = None
    if source.metric.centers_are_means:
        fused = source.metric.kernels.two_means(source.block, source.dtype)
    children = np.zeros(2 * (k - 1), np.int64)
    lines = []
    while waiting and len(clusters) < k:
        place = heapq.heappop(waiting)[1]
        parent = clusters[place]
        if parent.cost == 0 or parent.rows.shape[0] < 2:
            continue
        own = replace(rules, tol=_tolerance(source, parent, rules))
        split = _split(source, parent.rows, start, n_init, own, rng, fused)
        if split is None:
            continue
        del clusters[place]
        if place >= 0:
            children[place] = len(splits)
        for side, child in enumerate(map(_Cluster, split.rows, split.weights, split.costs)):
            clusters[2 * len(splits) + side] = child
            rank = child.cost if strategy == "inertia" else child.weight
            heapq.heappush(waiting, (-rank, 2 * len(splits) + side))
        splits.append(split.centers)
        converged &= split.converged
        moved = min(rows.shape[0] for rows in split.rows)
        lines.append((max(0.0, parent.cost - sum(split.costs)), split.shift, moved))
        tick(np.array([moved]))
    if not splits:
        whole = lloyd(source, source.take(source.draw(np.zeros((1, 1)))), rules)
        return Bisection(whole.centers[:, :0, :], np.zeros((0, 2), np.int64), whole)
    pairs = xp.concat(splits, axis=1)
    children = children[: 2 * len(splits)]
    order = _left_to_right(children)
    children[order] = ~np.arange(len(order))
    leaves = [clusters[place] for place in order]
    cost = math.fsum(leaf.cost for leaf in leaves)
    history = np.array([lines])
    # The inertia after a split is the final one plus what the later splits saved.
    saved = np.append(history[0, 1:, 0], 0.0)[::-1].cumsum()[::-1]
    history[0, :, 0] = (cost + saved) * source.inertia_unit
    solution = Solution(
        centers=xp.take(pairs, xp.asarray(order), axis=1),
        labels=labels_of([leaf.rows for leaf in leaves]),
        inertia=cost * source.inertia_unit,
        sizes=np.array([[leaf.rows.shape[0] for leaf in leaves]], np.int64),
        weights=np.array([[leaf.weight for leaf in leaves]]),
        costs=np.array([[leaf.cost for leaf in leaves]]),
        n_iter=np.array([len(splits)], np.int64),
        converged=np.array([converged]),
        history=history,
    )
    return Bisection(pairs, children.reshape(-1, 2), solution)


def flatten(source: MemorySource, leaves: Solution, k: int, rules: Rules) -> Solution:
    """Give each row its nearest leaf, as one more line of the history. Spare centres are copies."""
    xp = namespace(leaves.centers)
    found = leaves.centers.shape[1]
    centers = xp.take(leaves.centers, xp.arange(k) % found, axis=1)
    flat = lloyd(source, centers, replace(rules, max_iter=0))
    moved = int(xp.count_nonzero(flat.labels != leaves.labels))
    history = np.concatenate([leaves.history, [[[flat.inertia[0], 0.0, moved]]]], axis=1)
    return replace(flat, n_iter=leaves.n_iter + 1, converged=leaves.converged, history=history)


def _split(
    source: MemorySource,
    rows: Array,
    start: Starter,
    n_init: int,
    rules: Rules,
    rng: np.random.Generator,
    fused: TwoMeans | None,
) -> Split | None:
    """Return the best of `n_init` runs with two centres, or None if the rows are all the same."""
    allowed = rules.tol * float(source.stats.variance[0])

    def run(centers: Array) -> Split | None:
        halves = None if fused is None else fused(rows, centers, allowed, rules.max_iter)
        return halves or _two_means(part_of(source, rows), rows, centers, rules, start is best_pair)

    best = functools.reduce(_cheaper, (run(start(source, rows, rng)) for _ in range(n_init)))
    if start is best_pair and best and best.worst_cost * rows.shape[0] > OUTLYING * sum(best.costs):
        bulk = int(np.argmax(best.weights))
        outlier = source.take(np.array([[best.worst]]))
        centers = namespace(rows).concat([best.centers[:, bulk : bulk + 1, :], outlier], axis=1)
        return _cheaper(best, run(centers))
    return best


def _cheaper(old: Split | None, new: Split | None) -> Split | None:
    return new if old is None or (new is not None and sum(new.costs) < sum(old.costs)) else old


def _two_means(
    part: MemorySource, rows: Array, centers: Array, rules: Rules, wary: bool
) -> Split | None:
    """Return the split by Lloyd's loop. Only if `wary` is its worst row looked for."""
    assignment = part.assignment(2)
    trace = Trace.start(np.ones(1, bool))
    assignment.step(centers)
    centers = iterate(part, assignment, centers, rules, trace)
    found = conclude(part, assignment, centers, rules, trace, by_cluster=True)
    if not found.weights.all():
        return None
    worst, cost = 0, 0.0  # there is none if every row lies on a centre
    picks = assignment.costliest(found.centers, np.ones(1, np.int64))[0] if wary else np.empty(0)
    if len(picks):
        worst = int(picks[0])
        values = part.take(picks[None])
        cost = float(namespace(rows).min(part.metric.distance.costs(values, found.centers)))
        cost *= 1.0 if part.block.weights is None else float(part.block.weights[0, worst])
    return Split(
        found.centers,
        sides(rows, found.labels),
        found.weights[0].tolist(),
        found.costs[0].tolist(),
        float(found.history[0, -1, 1]),
        bool(found.converged[0]),
        int(rows[worst]),
        cost,
    )


def part_of(source: MemorySource, rows: Array) -> MemorySource:
    """Return the source of a cluster's rows, which is a copy unless they are all the rows."""
    return source if rows.shape[0] == source.shape[1] else source.subset(rows[None, :])


def random_rows(
    source: MemorySource, rows: Array, rng: np.random.Generator, count: int = 2
) -> Array:
    """Return the values of up to `count` of `rows`, drawn in proportion to weight."""
    xp = namespace(rows)
    weights = source.block.weights
    m = rows.shape[0]
    if weights is None:
        places = to_device_of(rng.choice(m, min(count, m), replace=False), rows)
    else:
        places = draw(
            xp.take(weights, rows, axis=1), rng.random((1, count)), xp.zeros(1, dtype=xp.int64)
        )[0, :]
    return source.take(xp.take(rows, places)[None, :])


def best_pair(source: MemorySource, rows: Array, rng: np.random.Generator) -> Array:
    """Draw a few of `rows`, and return the two that are the best centres for those."""
    drawn = random_rows(source, rows, rng, AUDITIONED)
    points = as_float64(to_host(drawn))[0]
    points = points - points[0]
    products = np.einsum("ik,jk", points, points)  # unlike BLAS, it has one order of addition
    squares = products.diagonal()[:, None] - 2 * products  # less a term that no choice changes
    pair = divmod(int(np.minimum(squares[:, None], squares).sum(axis=2).argmin()), len(points))
    return namespace(drawn).take(drawn, to_device_of(np.array(pair), rows), axis=1)


def _tolerance(source: MemorySource, cluster: _Cluster, rules: Rules) -> float:
    """Return `tol` for a split, so that it is relative to the cluster's variance and not to X's."""
    if math.isinf(cluster.cost):
        return rules.tol
    variance: float = source.metric.variance(cluster.cost / cluster.weight, source.shape[2])
    overall = float(source.stats.variance[0])
    return rules.tol * variance / overall if overall else 0.0


def _left_to_right(children: HostArray) -> list[int]:
    """Return the places of the leaves, which are those with no split (0) below them."""
    order, stack = [], [1, 0]
    while stack:
        place = stack.pop()
        below = int(children[place])
        if below:
            stack += [2 * below + 1, 2 * below]
        else:
            order.append(place)
    return order
