"""K-medoids past the size where all pairs of rows can be measured.

The swap search first runs within a weighted sample, which settles where the clusters are. Rounds
of it then try the rows in the heart of each cluster, drawn from all of X. A round is kept only if
it lowers the loss of all rows.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, download, namespace, to_device_of, to_host
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.data.sources.tallies import cluster_sums, tally
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.generic.seeds import draw
from gpukmeans.kernels.generic.swaps import TIE
from gpukmeans.methods.medoids.search import SwapRun

# A round's candidates: so many in all, or so many a cluster if that is more.
NEARBY, NEARBY_A_CLUSTER = 1024, 16
# Rows that judge a round's swaps. Beyond this a weighted sample does nearly as well as all.
JUDGES = 2**16
WORTH_A_ROUND = 5e-4  # the share of the loss that a round must save for there to be another

# `medoids.search` of a block's candidate rows from starts (runs, k), its other arguments bound.
Search = Callable[[Block, HostArray, HostArray], SwapRun]
Sample = tuple[HostArray, HostArray]  # rows and their weights


def search_sample(
    source: MemorySource,
    search: Search,
    start: HostArray,
    size: int,
    runs: int,
    max_iter: int,
    rng: np.random.Generator,
) -> SwapRun:
    """Search `size` draws, from the rows `start` (k,) and from random ones, and then all of X."""
    k = len(start)
    n = source.shape[1]

    def among(
        judges: Sample | None, candidates: HostArray, starts: HostArray
    ) -> tuple[HostArray, bool]:
        """Return the medoids that a search ends with, and whether it converged."""
        if judges is None:
            rows = np.arange(n)
            block = source.block
        else:
            rows = np.unique(np.concatenate([judges[0], candidates, starts.reshape(-1)]))
            weights = np.zeros((1, len(rows)))
            weights[0, np.searchsorted(rows, judges[0])] = judges[1]
            block = source.subset(rows[None, :]).block
            block = replace(block, weights=to_device_of(weights, block.origin))
        order = np.searchsorted(rows, rng.permutation(candidates))
        swap_run = search(block, order, np.searchsorted(rows, starts))
        return rows[swap_run.medoids[-1]], swap_run.converged

    drawn = _sample(source, start, size, rng)
    pool = np.union1d(drawn[0], start)
    starts = [start, *(np.resize(rng.permutation(pool), k) for _ in range(runs - 1))]
    medoids, converged = among(drawn, pool, np.stack(starts))
    judges = None if n <= max(JUDGES, size) else _sample(source, medoids, max(JUDGES, size), rng)
    path, losses = [start], [math.inf]
    while True:
        loss, nearby = _loss_and_candidates(source, medoids)
        settled = losses[-1] - loss <= WORTH_A_ROUND * loss
        if loss < losses[-1] * (1 - TIE):
            path.append(medoids)
            losses.append(loss)
        if settled or len(losses) > max_iter:
            return SwapRun(path, losses[1:], converged and settled)
        candidates = nearby()
        del nearby  # it holds several values a row
        medoids = among(judges, candidates, medoids[None, :])[0]


def nearest_rows(source: MemorySource, points: Array, spares: HostArray) -> HostArray:
    """Return for each of `points` (1, k, d) the nearest of the rows that are nearest to it.

    A point that has none gets one of the k different rows `spares`.
    """
    assigner = source.metric.assigner(source.block, points.shape[1])
    assigner.assign(points)
    labels, costs = download(assigner.labels, assigner.costs(points))
    found = np.full(points.shape[1], -1)
    for j, rows in _members(source.block, labels, len(found)):
        found[j] = rows[costs[0, rows].argmin()]
    missing = found < 0
    found[missing] = np.resize(spares[~np.isin(spares, found)], np.count_nonzero(missing))
    return found


def _sample(source: MemorySource, start: HostArray, size: int, rng: np.random.Generator) -> Sample:
    """Return different rows, and weights that make their loss estimate that of X.

    Draws go equally by weight, by distance to `start` and by cluster, so that neither a small
    cluster nor a few far rows are missed.
    """
    block = source.block
    k = len(start)
    labels, chances = _assigned(source, start)
    xp = namespace(labels)
    weights = 1.0 if block.weights is None else block.weights
    masses = to_host(cluster_sums(labels, xp.ones_like(chances) * weights, k))[0]
    chances /= float(xp.sum(chances * weights)) or 1.0
    shares = 1 / masses.sum() + 1 / (k * np.where(masses > 0, masses, np.inf))
    chances += xp.take(to_device_of(shares, labels), labels[0, :])
    # Evenly spaced draws take every row whose chance is high enough.
    uniforms = (np.arange(size)[None, :] + rng.random((1, size))) / size
    drawn = to_host(draw(chances * weights, uniforms, to_device_of(start[:1], labels)))[0]
    rows, counts = np.unique(drawn, return_counts=True)
    worth = counts / to_host(xp.take(chances[0, :], to_device_of(rows, labels)))
    return rows, worth / worth.max()


def _assigned(source: MemorySource, medoids: HostArray) -> tuple[Array, Array]:
    """Return each row's nearest medoid, and its distance."""
    centers = source.take(medoids[None, :])
    assigner = source.metric.assigner(source.block, len(medoids))
    assigner.assign(centers)
    return assigner.labels, source.metric.distance.from_costs(assigner.costs(centers))


def _loss_and_candidates(
    source: MemorySource, medoids: HostArray
) -> tuple[float, Callable[[], HostArray]]:
    """Return the loss of all rows, and a function that finds the next round's candidates.

    They are the rows nearest to the middle of each cluster, by the metric's rule for a centre, and
    fewer nearest to its medoid: outliers can pull a mean away from the best one.
    """
    block = source.block
    k = len(medoids)
    xp = namespace(block.origin)
    centers = source.take(medoids[None, :])
    assigner = source.metric.assigner(block, k)
    count = max(NEARBY // k, NEARBY_A_CLUSTER)
    totals = assigner.step(centers)
    costs = source.metric.distance.from_costs(assigner.costs(centers))

    def nearby() -> HostArray:
        middles = source.metric.updater(block, k)(totals, centers, np.ones(1, bool)).centers
        # Selecting within each cluster would make a GPU wait several times a cluster.
        labels, to_middles, to_medoids = download(assigner.labels, assigner.costs(middles), costs)
        found = [
            rows[_least(gaps[0, rows], share)]
            for _, rows in _members(block, labels, k)
            for gaps, share in [(to_middles, count - count // 4), (to_medoids, count // 4)]
        ]
        return np.unique(np.concatenate(found))

    return float(xp.sum(costs if block.weights is None else costs * block.weights)), nearby


def _members(block: Block, labels: HostArray, k: int) -> Iterator[tuple[int, HostArray]]:
    """Yield each cluster that has rows with weight, and those rows."""
    keys = labels if block.weights is None else np.where(to_host(block.weights > 0), labels, k)
    sizes = tally(keys, None, k + 1)[0].tolist()
    # NumPy sorts short integers by radix, several times faster.
    order = np.argsort(keys[0].astype(np.min_scalar_type(k)), stable=True)
    first = 0
    for j, size in enumerate(sizes[:k]):
        if size:
            yield j, order[first : first + size]
        first += size


def _least(costs: HostArray, count: int) -> HostArray:
    """Return the places of the `count` least `costs`, the first on a tie.

    If most of those tie, they may be copies of one row, so as many different costs are added.
    """
    count = min(count, len(costs))
    places = np.flatnonzero(costs <= np.partition(costs, count - 1)[count - 1])
    places = places[np.argsort(costs[places], stable=True)[:count]]
    if 2 * len(np.unique(costs[places])) > count:
        return places
    return np.concatenate([places, np.unique(costs, return_index=True)[1][:count]])
