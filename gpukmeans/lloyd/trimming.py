"""Starting centres for trimmed k-means.

k-means++ and refinement seek outliers out, and an outlier with a centre of its own costs nothing,
so it would never be trimmed. They therefore run on rows from which the farthest were taken first.
"""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, take_rows, to_host
from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.coverage import nearest_costs
from gpukmeans.data.sources.far_rows import max_cost
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.data.sources.trimmed import TrimmedAssignment
from gpukmeans.lloyd.loop import Solution, lloyd
from gpukmeans.lloyd.restarts import better
from gpukmeans.lloyd.rules import Rules
from gpukmeans.lloyd.search import search
from gpukmeans.lloyd.seeding import Seeding, Tick, random_rows

# The seeds come from a sample of at most so many rows and values, but so many rows a cluster.
# A larger one shows smaller clusters, and takes longer.
SAMPLE_ROWS, SAMPLE_VALUES, ROWS_A_CLUSTER = 2**15, 2**21, 32
ROUNDS = 2  # the first knows the far rows only by random centres; a third seldom helps
TRIAL_ITERATIONS = 5  # by which the rounds are compared
DROPPED = 1.5  # times `trim`, since a sample may hold more than its share of outliers
SMALL = 0.25  # of the mean cluster's weight; only a lighter cluster is taken for outliers


def trimmed_seeds(
    seeding: Seeding, trim: float, source: Source, k: int, rng: np.random.Generator, tick: Tick
) -> Array:
    """Return the centres of a refined fit, from `seeding`, to rows that are not outliers."""
    batch, n, d = source.shape
    count = max(ROWS_A_CLUSTER * k, min(SAMPLE_ROWS, SAMPLE_VALUES // d))
    drawn = None if n <= count else source.draw(rng.random((batch, count)))
    sample: MemorySource = source.subset(drawn, weighted=drawn is None)
    trial = Rules(TRIAL_ITERATIONS, 0.0, assign=functools.partial(TrimmedAssignment, trim=trim))
    centers = random_rows(sample, k, rng, tick)
    best = None
    for _ in range(ROUNDS):
        found = _refined(seeding, _inliers(sample, centers, DROPPED * trim), k, rng, tick)
        found = replace(lloyd(sample, found.centers, trial), labels=None)
        best = found if best is None else better(best, found)
        centers = found.centers
    assert best is not None
    return best.centers


def _refined(
    seeding: Seeding, source: Source, k: int, rng: np.random.Generator, tick: Tick
) -> Solution:
    rules = Rules(seed=(int(rng.integers(2**63)),))
    return search(source, lambda own: seeding(source, k, own, tick), rules)


def untrimmed_rows(source: MemorySource, centers: Array, share: float) -> list[HostArray]:
    """Return each problem's rows that have weight, but for the farthest `share` of that."""
    costs = to_host(_nearest(source, centers)[1])
    return [
        np.flatnonzero((own <= max_cost(own, weights, share * weights.sum())) & (weights > 0))
        for own, weights in zip(costs, _weights(source), strict=True)
    ]


def _inliers(sample: MemorySource, centers: Array, share: float) -> MemorySource:
    """Return the rows but for the `share` that is farthest from the centres of real clusters."""
    weights = _weights(sample)
    k = centers.shape[1]
    labels = to_host(_nearest(sample, centers)[0])
    real = [_real(np.bincount(*pair, k), share) for pair in zip(labels, weights, strict=True)]
    kept = untrimmed_rows(sample, take_rows(centers, np.stack(real)), share)
    length = max(k, *map(len, kept))  # problems with fewer rows repeat some
    rows = np.stack([np.resize(own, length) for own in kept])
    return sample.sample(rows, np.take_along_axis(weights, rows, 1) if sample.weighted else None)


def _nearest(source: MemorySource, centers: Array) -> tuple[Array, Array]:
    """Return each row's label, and its cost at a weight of 1."""
    return nearest_costs(replace(source.block, weights=None), source.metric, centers)


def _weights(source: MemorySource) -> HostArray:
    return to_host(source.block.weights) if source.weighted else np.ones(source.shape[:2])


def _real(weights: HostArray, share: float) -> HostArray:
    """Return each cluster's number, or the heaviest's for small ones that fit within `share`."""
    order = np.argsort(weights, kind="stable")
    small = (weights[order].cumsum() <= share * weights.sum()) & (
        weights[order] < SMALL * weights.mean()
    )
    numbers = np.arange(len(weights))
    numbers[order[small]] = order[-1]
    return numbers
