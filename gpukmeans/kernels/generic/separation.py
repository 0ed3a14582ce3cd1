"""Each row's distances to whole clusters, by products of distances and membership matrices."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from gpukmeans.arrays import Array, beside, namespace, to_host
from gpukmeans.kernels.base import Block
from gpukmeans.kernels.partitions import Partition, Separation

DISTANCES = 2**21  # held at once; fewer would read the rows more often
BAND_VALUES = 2**19  # of a membership matrix


def separations(
    block: Block, partitions: Sequence[Partition], distances_to: Callable[[Array], Array]
) -> list[Separation]:
    """See `GenericKernels.separations`.

    `distances_to` turns (1, m) row numbers into the (1, n, m) float64 distances to those rows.
    """
    xp, (_, n, d) = namespace(block.origin), block.X.shape
    members = [_Members(block, partition) for partition in partitions]
    found = [(np.empty(n), np.empty(n)) for _ in partitions]
    # The longer side of the problem sets the memory; a GPU's share grows with X.
    room = max(DISTANCES, block.allowance // 64)
    step = max(1, room // max(n, 2 * d))
    for start in range(0, n, step):
        rows = slice(start, min(start + step, n))
        distances = distances_to(xp.arange(rows.start, rows.stop)[None, :])[0, ...]
        for clusters, (own, nearest) in zip(members, found, strict=True):
            own[rows], nearest[rows] = clusters.separation(distances, rows)
    return found


class _Members:
    """A partition's rows in order of cluster, so that a band of them meets few clusters."""

    def __init__(self, block: Block, partition: Partition) -> None:
        xp = self._xp = namespace(block.origin)
        order, k = np.argsort(partition.labels, stable=True), len(partition.weights)
        self._sorted = partition.labels[order]
        self._order, self._labels = (beside(v, block.origin) for v in (order, partition.labels))
        self._weights = None if block.weights is None else block.weights[0, :]
        self._totals = beside(partition.weights, block.origin)[:, None]
        self._clusters = xp.arange(k, dtype=xp.int32)[:, None]
        self._band = max(BAND_VALUES // k, int(BAND_VALUES**0.5))

    def separation(self, distances: Array, rows: slice) -> Separation:
        """Return that of `rows`, from the (n, m) distances to them."""
        xp, (n, m) = self._xp, distances.shape
        sums = xp.zeros((self._clusters.shape[0], m), dtype=xp.float64)
        if self._band >= n:
            sums += self._shares(self._clusters, self._labels, self._weights) @ distances
        else:
            for start in range(0, n, self._band):
                stop = min(start + self._band, n)
                band = self._order[start:stop]
                met = slice(int(self._sorted[start]), int(self._sorted[stop - 1]) + 1)
                weights = None if self._weights is None else xp.take(self._weights, band)
                shares = self._shares(self._clusters[met, :], xp.take(self._labels, band), weights)
                sums[met, :] += shares @ xp.take(distances, band, axis=0)
        mine, filled = self._clusters == self._labels[rows], self._totals > 0
        means = xp.where(filled & ~mine, sums / xp.where(filled, self._totals, 1.0), xp.inf)
        return to_host(xp.sum(xp.where(mine, sums, 0.0), axis=0)), to_host(xp.min(means, axis=0))

    def _shares(self, clusters: Array, labels: Array, weights: Array | None) -> Array:
        shares = self._xp.astype(clusters == labels, self._xp.float64)
        return shares if weights is None else shares * weights
