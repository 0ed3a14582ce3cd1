"""Choose starting centres. All randomness comes from one generator on the host."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from gpukmeans.backend.arrays import Array, to_host
from gpukmeans.data.sources.base import Source

Tick = Callable[[], None]
Seeding = Callable[[Source, int, np.random.Generator, Tick], Array]

# k-means|| draws ROUNDS × k candidates. Each round costs about one assignment pass.
ROUNDS = 5
# Values read in k passes, beyond which "auto" gives up k-means++'s slightly better seeds.
PLUSPLUS_BUDGET = 4e9
# Values in a problem that may be streamed without a `memory_limit`. It is seeded as if it were, so
# that the memory at hand changes no seed.
LARGE_PASS = 2**26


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
    "random": random_rows,
    "farthest": farthest_rows,
}
