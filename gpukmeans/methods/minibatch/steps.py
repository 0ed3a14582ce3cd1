"""Mini-batch k-means (Sculley, 2010): each centre is the running mean of the rows it was given."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, as_float64, namespace, to_device_of, to_host
from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.memory import MemoryAssignment, MemorySource
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.generic import GenericKernels
from gpukmeans.lloyd.merging import cheapest_groups, cheapest_partners, pooled, ward
from gpukmeans.lloyd.nodes import Loader
from gpukmeans.lloyd.rules import Rules
from gpukmeans.lloyd.sampling import sample
from gpukmeans.lloyd.search import search
from gpukmeans.lloyd.seeding import Tick, hierarchical, joined_leaves, kmeans_plusplus
from gpukmeans.lloyd.starts import suits_tree
from gpukmeans.metrics.base import Metric

# A larger sample finds a better minimum, and clustering it takes some 20 passes over it.
LEAST_SAMPLE, LEAST_A_CENTER = 1024, 8
MOST_SAMPLE, MOST_A_CENTER = 2**14, 256  # beyond both, it gains nothing more
ROWS_A_SAMPLED = 24  # then the sample takes about as long as the last pass
FREE_WORK = 4_000_000  # rows × columns × centres, which the iterations' fixed costs hide
# Closer convergence would only fit the sample's noise. A rule on the shift would stop at once if
# one cluster were far off.
SAMPLE_RULES = Rules(max_iter=200, tol=2e-3, stop="inertia")
# Among many clusters a tree on all rows takes the place of that fit, with fewer leaves than
# `fit`'s.
LEAVES_A_CENTER = 2
RUNNING = np.ones(1, bool)
COVERING, SAMPLING = 9, 10  # purposes of random numbers
# A small batch gets no room for pruning caches, which one step cannot repay. A large one keeps it,
# since its threads need room too.
SMALL_BATCH = 4096
ROWS_A_REASSIGNMENT = 10  # a centre, between looks at the light ones; as in scikit-learn
# A batch's rows get a centre of their own if joining theirs costs this many times the cheapest
# merge. In many dimensions noise alone makes both costs about equal.
NOVELTY = 2.0
FAR_ROWS = 4  # are then tried as centres too, since a mean may mix far rows with near ones
# Those may all belong to one new group, so rounds of as many are drawn from those still far.
FAR_ROUNDS = 3


@dataclass(frozen=True)
class Means:
    """The state between steps, which a step replaces and never changes."""

    means: Array  # (1, k, d) float64, so that small steps are not rounded away. Cosine: unscaled
    counts: HostArray  # (k,) the weight behind each mean
    sizes: HostArray  # (k,) the rows behind each mean
    unchecked: int = 0  # rows since the light centres were last looked at
    cheapest: float = 0.0  # what a merge cost when that was last worked out


class Outcome(NamedTuple):
    """The figures of one step."""

    cost: float  # the batch's weighted mean, before the centres moved
    shift: float  # summed and squared
    rows: int


def sample_size(k: int, n: int, d: int) -> int:
    """Return the default number of rows, of n, from which k centres start."""
    affordable = max(n // ROWS_A_SAMPLED, FREE_WORK // ((d + 16) * (k + 16)))
    useful = max(MOST_SAMPLE, MOST_A_CENTER * k)
    size = max(LEAST_SAMPLE, LEAST_A_CENTER * k, min(affordable, useful))
    return n if n < 1.8 * size else size  # so few are quicker taken whole than stepped through


def seeded(
    source: Source,
    count: int,
    draw: Callable[[Source, np.random.Generator], Array],
    n_init: int,
    refine: bool,
    seed: tuple[int, ...],
    tick: Tick,
) -> Means:
    """Return the state after a fit to `count` rows, from the centres that `draw` picks."""
    rules = replace(SAMPLE_RULES, seed=seed)
    count = min(count, source.shape[1])
    rows = source if count == source.shape[1] else sample(source, count, rules.generator(SAMPLING))
    start = functools.partial(draw, rows)
    found = search(rows, start, rules, n_init=n_init, refine=refine, observe=lambda _: tick())
    # A far cluster of little weight may rest on many rows, and should be no easier to move.
    counts = np.maximum(found.weights[0] * (count / found.weights.sum()), found.sizes[0])
    counts *= found.weights[0] > 0
    return Means(as_float64(found.centers), counts, np.zeros(len(counts), np.int64))


def grown(loader: Loader, k: int, seed: tuple[int, ...], tick: Tick) -> Means:
    """Return the state after a tree on all rows."""
    rng = np.random.default_rng((*seed, SAMPLING))
    centers, masses = joined_leaves(loader, k, LEAVES_A_CENTER * k, rng, tick)
    counts = masses * (loader.source.shape[1] / masses.sum())
    return Means(as_float64(centers), counts, np.zeros(k, np.int64))


def reseeded(rows: Source, centers: Array, rules: Rules, tick: Tick) -> Means:
    """Return the state after the better of two fits to `rows`: from `centers`, and from afresh."""
    starts = [centers]
    k = centers.shape[1]
    seeding = hierarchical if suits_tree(rows, k) else kmeans_plusplus

    def draw(rows: Source, rng: np.random.Generator) -> Array:
        return starts.pop() if starts else seeding(rows, k, rng, tick)

    return seeded(rows, rows.shape[1], draw, 2, True, rules.seed, tick)


def assignment_of(batch: MemorySource, k: int, once: bool = True) -> MemoryAssignment:
    """Return the assignment for one step on `batch`, or many. Its update gives plain means."""
    # Means of unit rows can be added up only before they are scaled to unit length themselves.
    block = batch.block
    plain = Metric(batch.metric.kernels)
    if once and isinstance(block.X, np.ndarray) and batch.shape[1] <= SMALL_BATCH:
        block = Block(block.X, block.weights, block.stats, block.grid, limit=0)
    return batch.assigning(block, plain, k)


def step(
    state: Means,
    batch: MemorySource,
    assignment: MemoryAssignment,
    mass: float,
    seed: tuple[int, ...],
    ratio: float | None,
    regroup: bool = False,
) -> tuple[Means, Outcome]:
    """Give each row of `batch`, whose weights count as `mass` in all, to its nearest centre.

    `ratio` is `reassignment_ratio`. With `regroup`, far rows may take the place of two close
    centres.
    """
    xp = namespace(state.means)
    k = len(state.counts)
    centers = batch.metric.center_of(state.means)
    assignment.step(centers)
    update = assignment.update(centers, RUNNING)
    weights = update.report().weights
    sizes = assignment.sizes(weights)[0]
    total = weights.sum()
    cost = assignment.inertia(centers)[0][0] / total
    gained = weights[0] * (mass / total)

    gaps = update.centers - state.means
    squares = to_host(xp.vecdot(gaps, gaps))[0]
    if regroup and k > 1:
        state, novel = _novelties(state, ward(state.counts, gained, squares, squared=True))
        if len(novel):
            far = assignment.costliest(centers, np.array([len(novel) + FAR_ROWS]))[0]
            extra = [
                xp.take(update.centers, to_device_of(novel, gaps), axis=1),
                batch.take(far[None]),
            ]
            extra += _uncovered(batch, [centers, extra[1]], seed)
            state = _widened(state, extra)
            wider = assignment_of(batch, len(state.counts))
            state, outcome = step(state, batch, wider, mass, seed, 0.0)
            return _narrowed(state, k), outcome._replace(cost=cost)
    counts = state.counts + gained
    rates = gained / np.maximum(counts, math.ulp(0.0))
    means = state.means + gaps * to_device_of(rates[:, None], gaps)
    means = batch.metric.with_centers(means, centers)
    rows = batch.shape[1]
    shift = float(squares @ rates**2)
    new = Means(means, counts, state.sizes + sizes, state.unchecked + rows, state.cheapest)
    if ratio is None:
        new = _refill(new, batch, assignment, centers)
    elif new.unchecked >= ROWS_A_REASSIGNMENT * k or not state.counts.all():
        new = _reassign(new, batch, centers, ratio, regroup, cost * mass, seed)
    if new.means is not means:
        shift = float(xp.sum((new.means - state.means) ** 2))
    return new, Outcome(cost, shift, rows)


def _novelties(state: Means, strains: HostArray) -> tuple[Means, HostArray]:
    """Return which clusters' new rows may deserve a centre, given the cost of adding them."""
    if strains.max() > NOVELTY * state.cheapest:  # merges mostly get dearer, so look only now
        costs = cheapest_partners(state.means, state.counts, GenericKernels())[1]
        state = replace(state, cheapest=float(costs.min()))
    return state, np.flatnonzero(strains > NOVELTY * state.cheapest)


def _uncovered(batch: MemorySource, points: list[Array], seed: tuple[int, ...]) -> list[Array]:
    """Return rounds of rows, each drawn by its cost at the `points` and the rounds before."""
    coverage = batch.coverage()
    rng = np.random.default_rng((*seed, COVERING))
    latest = batch.place(namespace(points[0]).concat(list(map(as_float64, points)), axis=1))
    rounds = []
    for _ in range(FAR_ROUNDS):
        coverage.add(latest)
        latest = batch.take(coverage.draw(rng.random((1, FAR_ROWS)), np.zeros(1, np.int64)))
        rounds.append(latest)
    return rounds


def _widened(state: Means, extra: list[Array]) -> Means:
    """Return the state with more centres, each array (1, m, d), that have no rows yet."""
    means = namespace(state.means).concat([state.means, *map(as_float64, extra)], axis=1)
    more = (0, means.shape[1] - len(state.counts))
    return Means(means, np.pad(state.counts, more), np.pad(state.sizes, more), state.unchecked)


def _narrowed(state: Means, k: int) -> Means:
    """Return the state after the cheapest merges that leave k centres."""
    means, weights, sizes = to_host(state.means)[0], state.counts, state.sizes
    while len(means) > k:
        # One join can make another cheap, so half of them wait for the next round.
        points = to_device_of(means[None], state.means)
        joins = (len(means) - k + 1) // 2
        groups = cheapest_groups(points, weights, joins, GenericKernels())
        means, weights = pooled(means, weights, groups)
        sizes = np.bincount(groups, sizes).astype(np.int64)
    return Means(to_device_of(means[None], state.means), weights, sizes, state.unchecked)


def _refill(
    state: Means, batch: MemorySource, assignment: MemoryAssignment, centers: Array
) -> Means:
    """Move centres that no row has chosen onto the batch's costliest rows."""
    if state.counts.all() or state.unchecked < ROWS_A_REASSIGNMENT * len(state.counts):
        return state
    unused = np.flatnonzero(state.counts == 0)
    rows = assignment.costliest(centers, np.array([len(unused)]))[0]
    return _moved(replace(state, unchecked=0), unused[: len(rows)], batch, rows)


def _reassign(
    state: Means,
    batch: MemorySource,
    centers: Array,
    ratio: float,
    regroup: bool,
    cost: float,
    seed: tuple[int, ...],
) -> Means:
    """Move light centres onto random rows, up to half of a batch that has this `cost` at `centers`.

    Rows are drawn by cost: a centre on a much repeated row would leave another without any.
    """
    counts = state.counts.copy()
    state = Means(state.means, counts, state.sizes, 0, state.cheapest)
    light = counts < ratio * counts.max()
    if regroup and light.any() and len(counts) > 1:
        # A small group of earlier rows keeps its centre if no place in this batch could repay it.
        light &= cheapest_partners(state.means, counts, GenericKernels())[1] < cost
    most = min(int(np.count_nonzero(light)), batch.shape[1] // 2, len(counts) - 1)
    if most == 0 or cost == 0:
        return state
    coverage = batch.coverage()
    coverage.add(batch.place(centers))
    uniforms = np.random.default_rng(seed).random((1, most))
    rows = to_host(coverage.draw(uniforms, np.zeros(1, np.int64)))[0]
    values = map(np.ndarray.tobytes, to_host(batch.take(rows[None]))[0])
    rows = np.array(list(dict(zip(values, rows, strict=True)).values()))  # one of equal rows
    moving = np.lexsort((counts, ~light))[: len(rows)]
    counts[moving] = np.delete(counts, moving).min()  # or they would be moved again at once
    return _moved(state, moving, batch, rows)


def _moved(state: Means, clusters: HostArray, batch: MemorySource, rows: HostArray) -> Means:
    """Return the state with these clusters' means on these rows of the batch."""
    if len(rows) == 0:
        return state
    xp = namespace(state.means)
    picks = np.arange(len(state.counts))
    picks[clusters] = len(picks) + np.arange(len(rows))
    points = xp.concat([state.means, as_float64(batch.take(rows[None]))], axis=1)
    return replace(state, means=xp.take(points, to_device_of(picks, points), axis=1))
