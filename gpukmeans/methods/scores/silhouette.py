"""The exact silhouette of each row, for one labelling or several."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, namespace, to_device_of, to_host
from gpukmeans.data.sources.blocks import check_directions, make_block, zero_rows
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.data.sources.sparse import sparse_block
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.records import Partition

# For choosing kernels: array calls take as long over all pairs as over this many assignments.
PASSES = 16
RARE_ROWS = 32  # the most that are added for a cluster which a sample missed


def silhouettes(
    source: MemorySource, labellings: Sequence[HostArray], least: float = 0.0
) -> list[HostArray] | None:
    """Return each row's (n,) silhouette under each (n,) int32 labelling of one problem.

    A row of weight w counts as w rows. Its own cluster's mean leaves out one of them, or the whole
    row if it weighs less. All are NaN where fewer than two clusters have weight. If a row's two
    mean distances are both below `least`, the source is too coarse, and the result is None.
    """
    weights = _weights(source)
    zero = np.zeros(1, bool)
    if source.metric.view.unit:
        zero = to_host(zero_rows(source.block.X))[0]
    if zero.any():
        check_directions((~zero if weights is None else ~zero & (weights > 0))[None], False)
        source = _at_right_angles(source, zero)
    partitions = [
        Partition(labels, np.bincount(labels, weights).astype(np.float64)) for labels in labellings
    ]
    scored = [i for i, p in enumerate(partitions) if np.count_nonzero(p.weights) > 1]
    measure = functools.partial(source.metric.kernels.separations, source.metric.distance)
    separations = measure(source.block, [partitions[i] for i in scored]) if scored else []
    found = dict(zip(scored, separations, strict=True))
    with np.errstate(over="ignore"):
        itself = 1.0 if weights is None else np.minimum(weights, 1 / source.weight_unit)
    results = []
    for i, partition in enumerate(partitions):
        if i not in found:
            results.append(np.full(source.shape[1], np.nan))
            continue
        widths = _widths(partition, itself, *found.pop(i), least)
        if widths is None:
            return None
        # A row with no direction is as far from its own cluster as from any other.
        results.append(np.where(zero, 0.0, widths))
    return results


def sample_rows(n: int, weights: Array | None, count: int, seed: int) -> HostArray | None:
    """Return `count` of the rows that have weight, in order, or None if there are no more."""
    rows = None if weights is None else np.flatnonzero(to_host(weights))
    available = n if rows is None else len(rows)
    if count >= available:
        return None
    picks = np.sort(np.random.default_rng(seed).choice(available, count, replace=False))
    return picks if rows is None else rows[picks]


def sample_clusters(
    labels: HostArray, weights: Array | None, count: int, seed: int
) -> tuple[HostArray, HostArray] | None:
    """Return `sample_rows` and each one's share of a mean, or None if that is all rows.

    A cluster of which the sample holds under two rows has no distance within it, and may be the
    nearest to other rows. It gets more rows, which count for just its true share.
    """
    rows = sample_rows(len(labels), weights, count, seed)
    if rows is None:
        return None
    masses = np.ones(len(labels)) if weights is None else to_host(weights)[0]
    masses = masses / masses.max()
    totals = np.bincount(labels, masses)
    rare = (np.bincount(labels[rows], minlength=len(totals)) < 2) & (totals > 0)
    if not rare.any():
        return rows, masses[rows]
    members = np.random.default_rng((seed, 1)).permutation(
        np.flatnonzero(rare[labels] & (masses > 0))
    )
    members = members[np.argsort(labels[members], stable=True)]
    ranks = np.arange(len(members)) - np.searchsorted(labels[members], labels[members])
    each = np.clip(count // np.count_nonzero(rare), 2, RARE_ROWS)
    rows = np.union1d(rows[~rare[labels[rows]]], members[ranks < each])
    own = labels[rows]
    return rows, masses[rows] * totals[own] / np.bincount(own, masses[rows])[own]


def _at_right_angles(source: MemorySource, zero: HostArray) -> MemorySource:
    """Return the source in which the `zero` rows point along a new axis, 1 from all others."""
    X, weights, kernels = source.block.X, source.block.weights, source.metric.kernels
    axis = to_device_of(zero[None, :, None].astype(source.dtype), source.block.origin)
    if source.sparse:
        block: Block = sparse_block(X.with_column(axis[0, :, 0]), weights, kernels)
    else:
        block = make_block(namespace(X).concat([X, axis], axis=2), weights, kernels)
    return type(source)(block, source.metric, source.dtype, source.weight_unit)


def _weights(source: MemorySource) -> HostArray | None:
    return None if source.block.weights is None else to_host(source.block.weights)[0]


def _widths(
    partition: Partition,
    itself: HostArray | float,
    own: HostArray,
    nearest: HostArray,
    least: float,
) -> HostArray | None:
    """Return (b − a) / max(a, b), and 0 for a row that is alone or has both at zero."""
    others = partition.weights[partition.labels] - itself
    inside = np.divide(own, others, out=nearest.copy(), where=others > 0)
    larger = np.maximum(inside, nearest)
    widths = np.zeros(len(own))
    np.divide(nearest - inside, larger, out=widths, where=larger > 0)
    return None if ((larger < least) & (others > 0)).any() else widths
