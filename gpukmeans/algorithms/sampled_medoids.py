"""K-medoids past the size where all pairs of rows can be measured.

The swap search runs on a weighted sample. All rows then judge swaps of each medoid for rows near
it, so the loss that is lowered and compared is always that of the whole of X.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from gpukmeans.algorithms.medoids import Course, search
from gpukmeans.arrays import Array, HostArray, beside, namespace, smallest, take_rows, to_host
from gpukmeans.kernels.base import Block
from gpukmeans.kernels.generic.seeds import draw
from gpukmeans.kernels.swaps import TIE, distance_tiles
from gpukmeans.sources.memory import MemorySource
from gpukmeans.sources.tallies import cluster_sums, tally

# Rows tried near each medoid, and as many near its cluster's middle. Each costs a pass over X.
NEARBY = 16
WORTH_A_PASS = 1e-4  # the share of the loss that a pass must save for there to be another


def search_sample(
    source: MemorySource,
    start: HostArray,
    size: int,
    runs: int,
    max_iter: int,
    allowance: int,
    rng: np.random.Generator,
    tick: Callable[[HostArray], None],
) -> Course:
    """Search `size` draws, from the rows `start` (k,) and from random ones, and then all rows."""
    k = len(start)
    rows, weights = _sample(source, start, size, rng)
    block = source.subset(rows[None, :]).block
    block = replace(block, weights=beside(weights[None, :], block.origin))
    starts = [np.searchsorted(rows, start)]
    starts += [np.resize(rng.permutation(len(rows))[:k], k) for _ in range(runs - 1)]
    order = rng.permutation(len(rows))
    found = search(source.kernels, block, order, np.stack(starts), max_iter, allowance, tick)
    del block
    course = _polish(source, start, rows[found.medoids[-1]], max_iter, tick)
    return replace(course, converged=course.converged and found.converged)


def nearest_rows(source: MemorySource, points: Array, spares: HostArray) -> HostArray:
    """Return for each of `points` (1, k, d) the nearest of the rows that are nearest to it.

    A point that has none gets one of the k different rows `spares`.
    """
    assigner = source.kernels.assigner(source.block, points.shape[1])
    assigner.assign(points)
    costs, found = assigner.costs(points), np.full(points.shape[1], -1)
    for j, rows in _members(source.block, assigner.labels, len(found)):
        found[j] = int(rows[_least(costs, rows, 1)[0]])
    missing = found < 0
    found[missing] = np.resize(spares[~np.isin(spares, found)], np.count_nonzero(missing))
    return found


def _sample(
    source: MemorySource, start: HostArray, size: int, rng: np.random.Generator
) -> tuple[HostArray, HostArray]:
    """Return sorted rows, `start` among them, and weights that make their loss estimate X's.

    Draws go equally by weight, by distance to `start` and by cluster, so that neither a small
    cluster nor a few far rows are missed.
    """
    block, k = source.block, len(start)
    labels, chances = _assigned(source, start)
    xp, weights = namespace(labels), 1.0 if block.weights is None else block.weights
    masses = cluster_sums(labels, xp.ones_like(chances) * weights, k)[0]
    chances /= float(xp.sum(chances * weights)) or 1.0
    shares = 1 / masses.sum() + 1 / (k * np.where(masses > 0, masses, np.inf))
    chances += xp.take(beside(shares, labels), labels[0, :])
    # Evenly spaced draws take every row whose chance is high enough.
    uniforms = beside((np.arange(size)[None, :] + rng.random((1, size))) / size, labels)
    drawn = to_host(draw(chances * weights, uniforms, beside(start[:1], labels)))[0]
    rows, places = np.unique(np.concatenate([drawn, start]), return_inverse=True)
    counts = np.bincount(places[:size], minlength=len(rows))
    worth = counts / to_host(xp.take(chances[0, :], beside(rows, labels)))
    return rows, worth / worth.max()


def _assigned(source: MemorySource, medoids: HostArray) -> tuple[Array, Array]:
    """Return each row's nearest medoid, and its distance."""
    centers = source.take(medoids[None, :])
    assigner = source.kernels.assigner(source.block, len(medoids))
    assigner.assign(centers)
    return assigner.labels, _as_distances(source, assigner.costs(centers))


def _as_distances(source: MemorySource, costs: Array) -> Array:
    """Return distances in the metric, or twice them for cosine."""
    return namespace(costs).sqrt(costs) if source.kernels.metric == "euclidean" else costs


def _polish(
    source: MemorySource,
    start: HostArray,
    medoids: HostArray,
    max_iter: int,
    tick: Callable[[HostArray], None],
) -> Course:
    """Move each medoid to the nearby row that suits its cluster best, pass after pass."""
    block, k = source.block, len(medoids)
    assigner, updater = source.kernels.assigner(block, k), source.kernels.updater(block, k)
    xp, path, losses = namespace(block.origin), [start], []
    while True:
        centers = source.take(medoids[None, :])
        totals = assigner.step(centers)
        costs = _as_distances(source, assigner.costs(centers))
        losses.append(float(xp.sum(costs if block.weights is None else costs * block.weights)))
        path.append(medoids)
        settled = len(losses) > 1 and losses[-2] - losses[-1] <= WORTH_A_PASS * losses[-1]
        if settled or len(losses) > max_iter:
            return Course(path, losses, settled)
        off_middle = assigner.costs(updater(totals, centers, np.ones(1, bool)).centers)
        medoids = medoids.copy()
        for j, rows in _members(block, assigner.labels, k):
            places = xp.concat([_least(costs, rows, NEARBY), _least(off_middle, rows, NEARBY)])
            nearby = np.append(medoids[j], to_host(xp.take(rows, places)))
            medoids[j] = nearby[_most_central(source, rows, nearby)]
        tick(medoids != path[-1])
        del costs, off_middle


def _members(block: Block, labels: Array, k: int) -> Iterator[tuple[int, Array]]:
    """Yield each cluster that has rows with weight, and those rows."""
    xp = namespace(labels)
    keys = labels if block.weights is None else xp.where(block.weights > 0, labels, k)
    sizes = to_host(tally(keys, None, k + 1))[0].tolist()
    # NumPy sorts short integers by radix, several times faster.
    order = xp.argsort(xp.astype(keys[0, :], xp.int16 if k < 2**15 else xp.int32), stable=True)
    first = 0
    for j, size in enumerate(sizes[:k]):
        if size:
            yield j, order[first : first + size]
        first += size


def _least(costs: Array, rows: Array, count: int) -> Array:
    """Return the places in `rows` of the least `costs` (1, n), in order, and the first on a tie."""
    xp = namespace(costs)
    own, count = xp.take(costs[0, :], rows), min(count, rows.shape[0])
    places = xp.nonzero(own <= xp.max(xp.take(own, smallest(own, count))))[0]
    return xp.take(places, xp.argsort(xp.take(own, places), stable=True)[:count])


def _most_central(source: MemorySource, rows: Array, candidates: HostArray) -> int:
    """Return the place of the first candidate whose weighted distance to `rows` is least."""
    block, xp = source.subset(rows[None, :]).block, namespace(rows)
    points, losses = take_rows(source.block.X, candidates[None, :]), 0.0
    weights = xp.ones(rows.shape) if block.weights is None else block.weights[0, :]
    for part, distances in distance_tiles(source.kernels, block, points):
        losses = losses + weights[part] @ distances
    sums = to_host(losses)
    return int(np.argmax(sums <= sums.min() * (1 + TIE)))
