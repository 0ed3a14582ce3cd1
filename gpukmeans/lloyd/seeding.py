"""Choose starting centres. All randomness comes from one generator on the host."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, namespace, to_device_of, to_host
from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.lloyd.merging import cheapest_pairs, pooled
from gpukmeans.lloyd.nodes import Loader, centers_of
from gpukmeans.lloyd.tree import Tree

Tick = Callable[[], None]
Seeding = Callable[[Source, int, np.random.Generator, Tick], Array]

# k-means|| draws ROUNDS × k candidates. Each round costs about one assignment pass.
ROUNDS = 5
# Values read in k passes, beyond which "auto" gives up k-means++'s slightly better seeds.
PLUSPLUS_BUDGET = 4e9
# Values in a problem that may be streamed without a `memory_limit`. It is seeded as if it were, so
# that the memory at hand changes no seed.
LARGE_PASS = 2**26
# A tree grows this many leaves a seed, and each round joins this share of them. More leaves and
# more rounds give better seeds, and take longer.
LEAVES_A_SEED = 4
JOINED_SHARE = 0.3
POOLED_VALUES = 2**20  # at once, since each takes several float64 temporaries


def random_rows(source: Source, k: int, rng: np.random.Generator, tick: Tick) -> Array:
    """Return k distinct rows, drawn in proportion to weight."""
    return source.take(source.draw_distinct(k, int(rng.integers(2**63))))


def kmeans_plusplus(source: Source, k: int, rng: np.random.Generator, tick: Tick) -> Array:
    """Return the seeds of greedy k-means++, which keeps the best of 2 + ln k draws a step."""
    batch = source.shape[0]
    first = source.draw(rng.random((batch, 1)))[:, 0]
    uniforms = rng.random((k - 1, batch, 2 + int(math.log(k))))
    return source.take(source.greedy_seeds(first, uniforms, tick))


def kmeans_parallel(source: Source, k: int, rng: np.random.Generator, tick: Tick) -> Array:
    """Return the seeds of k-means|| (Bahmani et al., 2012), which needs few passes over the rows.

    Each round draws k candidates from all rows, as k-means++ draws one. k-means++ then picks
    among them, weighted by the rows nearest to each. Lloyd's algorithm on the candidates would do
    harm: in many dimensions a mean of a few lies so near the middle that it takes nearly all rows.
    """
    batch = source.shape[0]
    first = source.draw(rng.random((batch, 1)))
    drawn = [first]
    coverage = source.coverage()
    coverage.add(source.take(first))
    for _ in range(ROUNDS):
        drawn.append(to_host(coverage.draw(rng.random((batch, k)), first[:, 0])))
        coverage.add(source.take(drawn[-1]))
        tick()
    candidates = source.sample(np.concatenate(drawn, axis=1), coverage.weights())
    return kmeans_plusplus(candidates, k, rng, tick)


def farthest_rows(source: Source, k: int, rng: np.random.Generator, tick: Tick) -> Array:
    """Return the k different rows that lie farthest from the mean of all rows."""
    assignment = source.assignment(1)
    start = source.take(np.zeros((source.shape[0], 1), np.int64))
    assignment.step(start)
    middle = assignment.update(start, np.ones(source.shape[0], bool)).centers
    del assignment  # ranking the rows needs its memory
    return source.take(source.farthest(middle, k))


def hierarchical(
    source: Source, k: int, rng: np.random.Generator, tick: Tick, room: int = 0
) -> Array:
    """Return the means of k clusters that Ward's cheapest joins make of a larger tree's leaves.

    The joins reach across the tree's early cuts, which no split can mend. See `Loader` for `room`.
    """
    if source.sparse:
        raise ValueError("init='hierarchical' cannot be used with sparse X. Use init='auto'.")
    if source.shape[0] > 1:
        whole = source.subset(None)
        seeds = []
        for b in range(source.shape[0]):
            weights = whole.block.weights[b : b + 1, :] if source.weighted else None
            one = MemorySource.of(whole.block.X[b : b + 1, ...], weights, whole.metric, whole.dtype)
            seeds.append(hierarchical(one, k, rng, tick))
        return namespace(seeds[0]).concat(seeds, axis=0)
    return joined_leaves(Loader(source, room), k, LEAVES_A_SEED * k, rng, tick)[0]


def joined_leaves(
    loader: Loader, k: int, leaves: int, rng: np.random.Generator, tick: Tick
) -> tuple[Array, HostArray]:
    """Return one problem's (1, k, d) `hierarchical` seeds from so many leaves, with weights."""
    source = loader.source
    tree = Tree(loader, "inertia", rng)
    tree.grow(leaves, tick)
    centers = centers_of(loader, tree.leaves)
    points = to_host(centers)[0]
    masses = tree.masses
    first = source.place(centers[:, :1, :])
    del tree, centers
    while len(masses) > k:
        joins = min(len(masses) - k, math.ceil(JOINED_SHARE * len(masses)))
        groups = cheapest_pairs(
            to_device_of(points[None], first), masses, joins, source.metric.kernels
        )
        slabs = np.array_split(points, -(-points.size // POOLED_VALUES), axis=1)
        points = np.hstack([pooled(slab, masses, groups)[0] for slab in slabs if slab.size])
        masses = np.bincount(groups, masses)
        del slabs
        tick()
    means = to_device_of(points[None, np.arange(k) % len(points)], first)
    seeds = source.place(source.metric.with_centers(means, first))
    return seeds, np.pad(masses, (0, k - len(masses)))


def automatic(source: Source, k: int, rng: np.random.Generator, tick: Tick) -> Array:
    """Return k-means++ seeds, unless its k passes over the rows would cost too much."""
    batch, n, d = source.shape
    costly = (
        source.streamed or n * d >= LARGE_PASS or (k >= 32 and batch * n * d * k >= PLUSPLUS_BUDGET)
    )
    costly = (
        costly and k > ROUNDS and not source.sparse and (source.streamed or n >= 4 * ROUNDS * k)
    )
    return (kmeans_parallel if costly else kmeans_plusplus)(source, k, rng, tick)


SEEDINGS: dict[str, Seeding] = {
    "auto": automatic,
    "k-means++": kmeans_plusplus,
    "k-means||": kmeans_parallel,
    "hierarchical": hierarchical,
    "random": random_rows,
    "farthest": farthest_rows,
}
