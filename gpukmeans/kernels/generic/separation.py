"""Each row's distances to whole clusters, by products of membership matrices and distances."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from gpukmeans.arrays import Array, HostArray, beside, namespace, to_host
from gpukmeans.kernels.base import Block
from gpukmeans.kernels.partitions import Partition, Separation

TEMPORARIES = 12  # float64 arrays of the largest size that the block's allowance must hold


def separations(
    block: Block,
    partitions: Sequence[Partition],
    take: Callable[[Array], Array],
    measure: Callable[[Array, Array], Array],
    sparse: bool = False,
) -> list[Separation]:
    """See `GenericKernels.separations`.

    `take` turns (1, m) row numbers into points. `measure` returns the (1, b, m) float64 distances
    from (1, b) other row numbers to those points.
    """
    xp, (_, n, d) = namespace(block.origin), block.X.shape
    room = block.allowance // (8 * TEMPORARIES)
    ks = sorted(len(partition.weights) for partition in partitions)
    # In the finest partition's order, a band meets no more of its clusters than it has rows.
    order = np.argsort(max(partitions, key=lambda p: len(p.weights)).labels, stable=True)
    step = max(1, min(math.isqrt(room), room // d, room // sum(ks)))
    height = max(1, min(math.isqrt(room), room // max([1, *ks[:-1]])))
    if sparse:  # such rows are short, and each band reads all the points
        height = max(height, min(room // step, room // ks[-1]))
    else:
        height = max(1, min(height, room // d))
    bands = [slice(start, min(start + height, n)) for start in range(0, n, height)]
    placed = beside(order, block.origin)
    weights = None if block.weights is None else xp.take(block.weights[0, :], placed)
    members = [_Members(partition, order, block.origin) for partition in partitions]
    found = [(np.empty(n), np.empty(n)) for _ in partitions]
    for start in range(0, n, step):
        rows = slice(start, min(start + step, n))
        points = take(placed[None, rows])
        sums = [xp.zeros((len(p.weights), points.shape[1]), dtype=xp.float64) for p in partitions]
        for band in bands:
            distances = measure(placed[None, band], points)[0, ...]
            if weights is not None:
                distances *= weights[band][:, None]
            for clusters, total in zip(members, sums, strict=True):
                clusters.add(total, band, distances)
        for clusters, total, (own, nearest) in zip(members, sums, found, strict=True):
            own[order[rows]], nearest[order[rows]] = clusters.separation(total, rows)
    return found


class _Members:
    """A partition on the working device, with its rows in a given order."""

    def __init__(self, partition: Partition, order: HostArray, like: Array) -> None:
        xp = self._xp = namespace(like)
        self._on_host = partition.labels[order]
        self._labels = beside(self._on_host, like)
        self._totals = beside(partition.weights, like)[:, None]
        self._clusters = xp.arange(len(partition.weights), dtype=xp.int32)[:, None]

    def add(self, sums: Array, band: slice, distances: Array) -> None:
        """Add the (b, m) distances from a band of rows to their clusters' (k, m) sums."""
        met = slice(int(self._on_host[band].min()), int(self._on_host[band].max()) + 1)
        belongs = self._clusters[met, :] == self._labels[band]
        sums[met, :] += self._xp.astype(belongs, self._xp.float64) @ distances

    def separation(self, sums: Array, rows: slice) -> Separation:
        """Return that of `rows`, from their (k, m) sums."""
        xp = self._xp
        mine, filled = self._clusters == self._labels[rows], self._totals > 0
        means = xp.where(filled & ~mine, sums / xp.where(filled, self._totals, 1.0), xp.inf)
        return to_host(xp.sum(xp.where(mine, sums, 0.0), axis=0)), to_host(xp.min(means, axis=0))
