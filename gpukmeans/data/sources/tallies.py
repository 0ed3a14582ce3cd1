"""Count or total a value a row over each cluster, with the same bits on every run.

A row that is labelled −1 counts towards none.
"""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import (
    HOST_TILE,
    Array,
    HostArray,
    as_float64,
    namespace,
    over_rows,
    segment_add,
    tiles,
)


def tally(labels: Array, weights: Array | None, k: int, rows: int | None = None) -> Array:
    """Return the (batch, k) row counts, or the total weights rounded up on a fine integer scale.

    Weights are at most 1, and the scale suits that many `rows`: by default, those given.
    """
    xp = namespace(labels)
    batch, n = labels.shape
    if weights is None and isinstance(labels, np.ndarray):
        return _binned(labels, None, k)
    totals = xp.zeros((batch * (k + 1), 1), dtype=xp.int64)
    for tile in tiles(labels, 2):
        segments = labels[tile] + 1
        if batch > 1:
            segments = xp.arange(tile[0].start, tile[0].stop)[:, None] * (k + 1) + segments
        if weights is None:
            shares = xp.ones(segments.shape, dtype=xp.int64)
        else:
            shares = xp.astype(xp.ceil(weights[tile] * (2.0**61 / (rows or n))), xp.int64)
        segment_add(totals, xp.reshape(segments, (-1,)), xp.reshape(shares, (-1, 1)))
    return xp.asarray(xp.reshape(totals, (batch, k + 1))[:, 1:], copy=batch > 1 or None)


def cluster_sums(labels: Array, values: Array, k: int) -> Array:
    """Return the (batch, k) sums of `values` (batch, n), which are not negative.

    A GPU adds integers, which rounds each value up to n / 2**61 of its problem's largest.
    """
    if isinstance(labels, np.ndarray):
        return _binned(labels, values, k)
    xp = namespace(values)
    largest = over_rows(xp.max, values)[:, None]
    shares = values / xp.where(largest > 0, largest, 1.0)
    return as_float64(tally(labels, shares, k)) * (largest * (labels.shape[1] / 2.0**61))


def _binned(labels: HostArray, values: HostArray | None, k: int) -> HostArray:
    """Return each problem's `numpy.bincount`, in runs, since it copies the labels to int64."""
    totals = np.zeros((len(labels), k), np.int64 if values is None else None)
    run = max(HOST_TILE, k)
    for b, total in enumerate(totals):
        for i in range(0, labels.shape[1], run):
            own = None if values is None else values[b, i : i + run]
            total += np.bincount(np.add(labels[b, i : i + run], 1, dtype=np.intp), own, k + 1)[1:]
    return totals
