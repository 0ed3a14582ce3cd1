"""The exact silhouette of each row, for one labelling or several."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpukmeans.arrays import Array, HostArray, namespace, to_host
from gpukmeans.kernels.generic.separation import Members, separations
from gpukmeans.kernels.pairs import underlying
from gpukmeans.kernels.partitions import Partition, Separation
from gpukmeans.sources.memory import MemorySource

# For choosing kernels: array calls take as long over all pairs as over this many assignments.
PASSES = 16


def silhouettes(source: MemorySource, labellings: Sequence[HostArray]) -> list[HostArray]:
    """Return each row's (n,) silhouette under each (n,) int32 labelling of one problem.

    A row of weight w counts as w rows. Its own cluster's mean leaves out one of them, or the whole
    row if it weighs less. All are NaN where fewer than two clusters have weight.
    """
    weights = _weights(source)
    partitions = [
        Partition(labels, np.bincount(labels, weights).astype(np.float64)) for labels in labellings
    ]
    scored = [i for i, p in enumerate(partitions) if np.count_nonzero(p.weights) > 1]
    found = dict(zip(scored, _separations(source, [partitions[i] for i in scored]), strict=True))
    with np.errstate(over="ignore"):
        itself = 1.0 if weights is None else np.minimum(weights, 1 / source.weight_unit)
    return [
        _widths(partition, itself, *found.pop(i))
        if i in found
        else np.full(source.shape[1], np.nan)
        for i, partition in enumerate(partitions)
    ]


def mean_silhouettes(source: MemorySource, labellings: Sequence[HostArray]) -> HostArray:
    """Return the weighted mean of each labelling's `silhouettes`."""
    weights = _weights(source)
    return np.array([np.average(s, weights=weights) for s in silhouettes(source, labellings)])


def sample_rows(n: int, weights: Array | None, count: int, seed: int) -> HostArray | None:
    """Return `count` of the rows that have weight, in order, or None if there are no more."""
    rows = None if weights is None else np.flatnonzero(to_host(weights))
    available = n if rows is None else len(rows)
    if count >= available:
        return None
    picks = np.sort(np.random.default_rng(seed).choice(available, count, replace=False))
    return picks if rows is None else rows[picks]


def _weights(source: MemorySource) -> HostArray | None:
    return None if source.block.weights is None else to_host(source.block.weights)[0]


def _separations(source: MemorySource, partitions: list[Partition]) -> list[Separation]:
    block, kernels = source.block, source.kernels
    if not partitions:
        return []
    if not source.sparse and kernels.metric != "haversine":
        return underlying(kernels).separations(kernels.metric, block, partitions)
    if source.sparse and kernels.name == "fused":
        from gpukmeans.kernels.cpu import sparse_separation

        return sparse_separation.separations(kernels.metric, block, partitions)

    def measure(rows: Array, points: Array) -> Array:
        return kernels.distances(source.subset(rows).block, points, namespace(points).float64)

    members = Members(block, partitions)
    return separations(block, members, source.take, measure, sparse=source.sparse)


def _widths(
    partition: Partition, itself: HostArray | float, own: HostArray, nearest: HostArray
) -> HostArray:
    """Return (b − a) / max(a, b), and 0 for a row that is alone or has both at zero."""
    others = partition.weights[partition.labels] - itself
    inside = np.divide(own, others, out=nearest.copy(), where=others > 0)
    larger = np.maximum(inside, nearest)
    widths = np.zeros(len(own))
    np.divide(nearest - inside, larger, out=widths, where=larger > 0)
    return widths
