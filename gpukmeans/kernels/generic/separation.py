"""Each row's distances to whole clusters, by products of distances and membership matrices."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, download, namespace, to_device_of
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.records import Partition, Separation

TEMPORARIES = 12  # float64 arrays of the largest size that the block's allowance must hold


class Members:
    """Partitions on the working device. A row's place is its rank in the finest one's order.

    In that order, a band of places meets no more of its clusters than it has rows.
    """

    def __init__(self, block: Block, partitions: Sequence[Partition]) -> None:
        self._like = block.origin
        self._xp = namespace(block.origin)
        self.partitions = partitions
        self.ks = [len(partition.weights) for partition in partitions]
        self.order = np.argsort(partitions[int(np.argmax(self.ks))].labels, stable=True)
        self._weights = block.weights
        self.found = [(np.empty(len(self.order)), np.empty(len(self.order))) for _ in partitions]

    def rows(self, places: HostArray | slice) -> Array:
        """Return the (1, m) numbers of the rows at these places."""
        return to_device_of(self.order[None, places], self._like)

    def new_sums(self, m: int) -> list[Array]:
        """Return for each partition (m, k) zeros, for m points' distances to its clusters."""
        return [self._xp.zeros((m, k), dtype=self._xp.float64) for k in self.ks]

    def matrix(self, band: slice) -> tuple[Array, list[slice]]:
        """Return each row's weight in each cluster that its band meets, and those clusters."""
        xp = self._xp
        blocks = []
        met = []
        weights = (
            None if self._weights is None else xp.take(self._weights, self.rows(band)[0, :], axis=1)
        )
        for partition in self.partitions:
            labels = partition.labels[self.order[band]]
            met.append(slice(int(labels.min()), int(labels.max()) + 1))
            belongs = self._belonging(labels, met[-1])
            blocks.append(
                xp.astype(belongs, xp.float64)
                if weights is None
                else xp.where(belongs, weights.mT, 0.0)
            )
        return xp.concat(blocks, axis=1) if len(blocks) > 1 else blocks[0], met

    def add(self, sums: list[Array], products: Array, met: list[slice]) -> None:
        """Add to `new_sums` the products of distances and a `matrix`."""
        edges = [0, *itertools.accumulate(some.stop - some.start for some in met)]
        for total, some, (start, stop) in zip(sums, met, itertools.pairwise(edges), strict=True):
            total[:, some] += products[:, start:stop]

    def finish(self, sums: list[Array], places: HostArray | slice) -> None:
        """Note in `found` the `Separation` of the rows at `places`, from their sums."""
        xp, rows = self._xp, self.order[places]
        for partition, total, (own, nearest) in zip(self.partitions, sums, self.found, strict=True):
            mine = self._belonging(partition.labels[rows], slice(0, total.shape[1]))
            inside = xp.sum(xp.where(mine, total, 0.0), axis=1)
            filled = partition.weights > 0
            total /= to_device_of(np.where(filled, partition.weights, 1.0), total)
            others = xp.where(mine | to_device_of(~filled, total), xp.inf, total)
            own[rows], nearest[rows] = download(inside, xp.min(others, axis=1))

    def _belonging(self, labels: HostArray, clusters: slice) -> Array:
        numbers = np.arange(clusters.start, clusters.stop, dtype=np.int32)
        return to_device_of(labels[:, None], self._like) == to_device_of(numbers, self._like)


def cut(length: int, step: int) -> list[slice]:
    """Cover a length with slices of at most `step`."""
    return [slice(start, min(start + step, length)) for start in range(0, length, max(step, 1))]


def separations(
    block: Block,
    members: Members,
    take: Callable[[Array], Array],
    measure: Callable[[Array, Array], Array],
    places: HostArray | None = None,
    sparse: bool = False,
) -> list[Separation]:
    """Return `members.found`, having measured the rows at `places`, by default all.

    `take` turns (1, m) row numbers into points. `measure` returns the (1, b, m) float64 distances
    from (1, b) other row numbers to those points.
    """
    _, n, d = block.X.shape
    ks = sorted(members.ks)
    room = block.allowance // (8 * TEMPORARIES)
    places = np.arange(n) if places is None else places
    step = max(1, min(math.isqrt(room), room // d, room // sum(ks), len(places)))
    height = min(math.isqrt(room), room // max([1, *ks[:-1]]))
    height = max(height, min(room // step, room // sum(ks)))
    height = max(1, height if sparse else min(height, room // d))  # sparse rows are short
    for some in cut(len(places), step):
        points = take(members.rows(places[some]))
        sums = members.new_sums(points.shape[1])
        for band in cut(n, height):
            matrix, met = members.matrix(band)
            members.add(sums, measure(members.rows(band), points)[0, ...].mT @ matrix, met)
        members.finish(sums, places[some])
    return members.found
