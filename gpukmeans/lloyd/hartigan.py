"""Move single rows between the clusters of a small table, as Hartigan's method does.

A row pulls its own mean towards itself, so Lloyd's algorithm can leave it in the wrong cluster.
Taking it out of one of m rows saves m / (m − 1) times its squared distance, and adding it to one of
m rows costs only m / (m + 1) times the distance. This matters only where clusters have few rows.
"""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, as_float64, dtype_name, to_host
from gpukmeans.data.sources.base import Source

MOST_VALUES = 2**13  # rows × clusters × columns; at this size a look costs less than an iteration
LEAST_GAIN = 1e-9  # of the row's own cost, so that rounding moves none


def hartigan_move(
    source: Source, centers: Array, wanted: HostArray
) -> tuple[Array, HostArray] | None:
    """Return centres of lower inertia, and the `wanted` problems that have them, if any do."""
    batch, n, d = source.shape
    k = centers.shape[1]
    if batch * n * k * d > MOST_VALUES or source.weighted or not source.metric.centers_are_means:
        return None
    rows = as_float64(to_host(source.take(np.arange(batch * n).reshape(batch, n) % n)))
    means = np.array(to_host(centers), np.float64)
    dtype = dtype_name(centers)
    changed = np.array([wanted[b] and _move_one(rows[b], means[b], dtype) for b in range(batch)])
    return (source.place(means), changed) if np.count_nonzero(changed) else None


def _move_one(rows: HostArray, centers: HostArray, dtype: str) -> bool:
    """Make the best move, if there is one, and set `centers` to the means that it leaves."""
    gaps = rows - centers[:, None]
    costs = np.einsum("knd,knd->kn", gaps, gaps)
    labels = costs.argmin(axis=0)
    each = np.arange(len(rows))
    sizes = np.bincount(labels, minlength=len(centers)).tolist()
    leaving = np.array([m / (m - 1) * (1 - LEAST_GAIN) if m > 1 else 0.0 for m in sizes])
    own = costs[labels, each]
    costs *= np.array([[m / (m + 1)] for m in sizes])
    costs[labels, each] = np.inf
    costs -= own * leaving[labels]
    target, row = divmod(int(costs.argmin()), len(rows))
    if not (costs[target, row] < 0 and all(sizes)):
        return False
    labels[row] = target
    members = labels == np.arange(len(centers))[:, None]
    steps = np.einsum("kn,knd->kd", members, gaps) / members.sum(axis=1)[:, None]
    # The gain assumed that the centres were means, which a tolerance or rounding may have spoilt.
    means = (centers + steps).astype(dtype)
    if np.square(rows - means[labels]).sum() >= own.sum():
        return False
    centers[...] = means
    return True
