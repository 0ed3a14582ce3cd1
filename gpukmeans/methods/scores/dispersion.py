"""Scores that compare the spread within clusters to the distances between their means."""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, namespace, to_device_of, to_host
from gpukmeans.data.sources.blocks import make_block
from gpukmeans.data.sources.memory import MemorySource

# For choosing kernels: array calls take as long over the sums as over this many assignments.
PASSES = 30
GAPS = 2**20  # distances between means that are held at once


def davies_bouldin(source: MemorySource, labels: HostArray) -> float:
    """Return the mean over clusters of the worst ratio of two radii to the gap between means."""
    means, weights, radii = _measure(source, labels, root=True)
    xp = namespace(means)
    k = len(weights)
    radii = to_device_of(radii / weights, means)
    worst = np.empty(k)
    step = max(1, GAPS // k)
    block = make_block(means, None, source.metric.kernels)
    for start in range(0, k, step):
        some = slice(start, min(start + step, k))
        gaps = source.metric.distances(block, means[:, some, :], xp.float64)[0, ...]
        # As in scikit-learn, clusters with the same mean are not compared.
        ratios = (radii[:, None] + radii[some]) / xp.where(gaps > 0, gaps, xp.inf)
        worst[some] = to_host(xp.max(ratios, axis=0))
    return float(worst.mean())


def calinski_harabasz(source: MemorySource, labels: HostArray, rows: float) -> float:
    """Return the ratio of the variances between and within clusters, of that many `rows`."""
    means, weights, inertias = _measure(source, labels, root=False)
    k = len(weights)
    within = float(inertias.sum())
    if within == 0:
        return 1.0  # scikit-learn's convention
    shifted = to_host(means)[0] - source.stats.origin
    shifted -= np.average(shifted, axis=0, weights=weights)
    between = float(np.sum(weights * np.sum(shifted * shifted, axis=1)))
    return between / within * (rows - k) / (k - 1)


def _measure(
    source: MemorySource, labels: HostArray, root: bool
) -> tuple[Array, HostArray, HostArray]:
    """Return the (1, k, d) means, the weights and the summed costs of the clusters with weight."""
    block = source.block
    k = int(labels.max()) + 1
    xp = namespace(block.origin)
    totaller = source.metric.kernels.totaller(block, k)
    sums = block.grid.join(xp.sum(totaller.total(to_device_of(labels[None], block.origin)), axis=0))
    weights = sums[..., -1:] / block.grid.one
    means = sums[..., :-1] / xp.where(weights > 0, weights, 1.0)
    costs = totaller.costs(means)
    costs = xp.sqrt(costs) if root else costs
    if block.weights is not None:
        costs *= block.weights
    totals = to_host(weights)[0, :, 0]
    kept = np.flatnonzero(totals)
    costs = np.bincount(labels, to_host(costs)[0], k)
    return xp.take(means, to_device_of(kept, means), axis=1), totals[kept], costs[kept]
