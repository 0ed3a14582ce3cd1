"""Look for another way to share the rows among a few clusters.

With few clusters, a poor minimum mostly has a whole group of rows on the wrong side, which no merge
and split mends, and only a restart would. So one pass cuts the rows into small cells, and the
restarts run on the cells' means. Moving whole cells changes their inertia as it does the rows'.
"""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, as_float64, namespace, tiles, to_host
from gpukmeans.data.sources.base import Source
from gpukmeans.lloyd.loop import Solution, current
from gpukmeans.lloyd.sampling import sample

MOST_CLUSTERS = 6  # with more, merges and splits find nearly as much
# Below these many rows, the search would take a good part of the fit's time. It runs on the host
# for each problem of a batch, whose other fixed costs are shared.
LEAST_ROWS, LEAST_ROWS_IN_BATCH = 500, 20_000
# Cells start at the centres, at rows drawn by weight and at rows drawn by cost. More of them tell
# smaller groups apart, and make the pass dearer.
BY_WEIGHT, BY_COST = 12, 24
STARTS, ITERATIONS = 40, 3  # on the cells; more find rarer groupings, at a fixed cost
# Many rows are cut by way of a sample, unless that misjudges a cluster's cost by this share of the
# inertia, as when it lacks a small, far group. The trial that follows is always on all rows.
SAMPLE_ROWS, ROWS_A_SAMPLED, MISJUDGED = 8192, 4, 0.03
MOST_SAMPLED_COLUMNS = 32  # a sample of wider rows could break a small `memory_limit`
WORTH_A_TRIAL = 0.002  # of the inertia; less may only come of cells that straddle a border


def can_regroup(source: Source, k: int) -> bool:
    """Return whether a fit of k clusters to these rows looks for a regrouping."""
    batch, n, _ = source.shape
    return 1 < k <= MOST_CLUSTERS and n >= (LEAST_ROWS if batch == 1 else LEAST_ROWS_IN_BATCH)


def regrouped(
    source: Source, solution: Solution, active: HostArray, rng: np.random.Generator
) -> tuple[Array, HostArray]:
    """Return centres that are worth a trial, and the `active` problems that have them."""
    means, weights = _cells(_stand_in(source, solution, rng), solution.centers, active, rng)
    weights = weights * (solution.weights.sum(axis=1) / weights.sum(axis=1))[:, None]
    centers = np.array(to_host(solution.centers))
    found = np.zeros_like(active)
    squared = source.metric.distance.squared
    for b in np.flatnonzero(active):
        best, gain = _best_grouping(means[b], weights[b], as_float64(centers[b]), squared, rng)
        if gain > WORTH_A_TRIAL * solution.costs[b].sum():
            centers[b] = source.metric.with_centers(best, centers[b])
            found[b] = True
    return source.place(centers), found


def _stand_in(source: Source, solution: Solution, rng: np.random.Generator) -> Source:
    """Return a sample on which the solution's clusters cost what they do on all rows, or all."""
    batch, n, d = source.shape
    if batch > 1 or n < ROWS_A_SAMPLED * SAMPLE_ROWS or d > MOST_SAMPLED_COLUMNS:
        return source
    rows = sample(source, SAMPLE_ROWS, rng)
    assignment = rows.assignment(solution.centers.shape[1])
    assignment.step(solution.centers)
    costs = assignment.inertia(solution.centers, by_cluster=True)[1]
    errors = costs * (solution.weights.sum() / SAMPLE_ROWS) - solution.costs
    faithful = np.abs(errors).max() <= MISJUDGED * solution.costs.sum()
    return rows if faithful and current(assignment, solution.centers).weights.all() else source


def _cells(
    source: Source, centers: Array, active: HostArray, rng: np.random.Generator
) -> tuple[HostArray, HostArray]:
    """Return the (batch, m, d) centres of small clusters of all rows, and their weights."""
    batch = source.shape[0]
    common = source.draw(rng.random((batch, BY_WEIGHT)))
    seeds = namespace(centers).concat([centers, source.take(common)], axis=1)
    coverage = source.coverage()
    coverage.add(seeds)
    costly = to_host(coverage.draw(rng.random((batch, BY_COST)), common[:, 0]))
    del coverage  # the assignment needs its memory
    seeds = namespace(seeds).concat([seeds, source.take(costly)], axis=1)
    assignment = source.assignment(seeds.shape[1])
    assignment.step(seeds)
    update = assignment.update(seeds, active)
    return as_float64(to_host(update.centers)), update.report().weights


def _best_grouping(
    means: HostArray,
    weights: HostArray,
    centers: HostArray,
    squared: bool,
    rng: np.random.Generator,
) -> tuple[HostArray, float]:
    """Return the best centres found for weighted cells, and what they save over `centers`.

    All starts run at once, on the cells' squared distances, so the columns are read only once. The
    start numbered 0 is the grouping that `centers` make, and stays so.
    """
    m, k = len(means), len(centers)
    points = np.concatenate([means, centers])
    gaps = np.empty((m + k, m))
    for _, part in tiles(points[None], means.size):
        steps = points[part, None] - means
        gaps[part] = np.einsum("pmd,pmd->pm", steps, steps)
    gaps, present = gaps[:m], gaps[m:].argmin(axis=0)
    labels = _seeded(gaps, weights, k, rng)
    for _ in range(ITERATIONS):
        labels = _to_means(gaps, weights, labels, k)[1].argmin(axis=1)
    labels[0] = present
    shares, distances = _to_means(gaps, weights, labels, k)
    own = np.take_along_axis(distances, labels[:, None], axis=1)[:, 0]
    own = np.where(weights > 0, np.maximum(own, 0.0), 0.0)
    costs = (own if squared else np.sqrt(own)) @ weights
    best = int(costs.argmin())
    grouped = centers[0] + np.einsum("km,md->kd", shares[best], means - centers[0])
    return grouped, float(costs[0] - costs[best])


def _seeded(gaps: HostArray, weights: HostArray, k: int, rng: np.random.Generator) -> HostArray:
    """Return each start's (starts, m) labels, from k cells drawn as k-means++ draws them."""
    nearest = np.full((STARTS, len(weights)), np.inf)
    labels = np.zeros(nearest.shape, np.int64)
    for cluster, clocks in enumerate(rng.standard_exponential((k, *nearest.shape))):
        chances = weights * nearest if cluster else weights
        distances = gaps[(chances / clocks).argmax(axis=1)]
        labels[distances < nearest] = cluster
        nearest = np.minimum(nearest, distances)
    return labels


def _to_means(
    gaps: HostArray, weights: HostArray, labels: HostArray, k: int
) -> tuple[HostArray, HostArray]:
    """Return each cell's (starts, k, m) share in each cluster, and squared distance to its mean."""
    shares = (labels[:, None] == np.arange(k)[:, None]) * weights
    totals = shares.sum(axis=2, keepdims=True)
    shares /= np.where(totals > 0, totals, 1.0)
    # The mean squared distance to a cluster's cells is that to its mean, plus its variance.
    distances = shares @ gaps
    variances = np.einsum("skm,skm->sk", shares, distances)[..., None] / 2
    return shares, distances - np.where(totals > 0, variances, -np.inf)
