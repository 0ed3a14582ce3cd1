"""Each row's distances to whole clusters, for several labellings in one pass over the pairs.

Rows are taken in order of their labels, so a cell of rows that agree in every labelling is summed
once. Each pair of runs is measured once, and adds to the sums of both. A run meets the others in
rising order, whatever the threads do: that fixes the bits, and lets a cluster's sums be dropped
as soon as its last row has passed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.cpu.pairs.tile import L2, RUN, Pairing, Reals, flip8, measure, widen
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F64, I32, I64, Kernel, inlined, opener, routine
from gpukmeans.kernels.cpu.runtime.rows import aligned, padded
from gpukmeans.kernels.cpu.runtime.simd import Vector
from gpukmeans.kernels.cpu.runtime.threads import LONGEST_CALL, run
from gpukmeans.kernels.distance import Norm
from gpukmeans.kernels.records import Partition, Separation

STRIP = 2 * simd.WIDTH  # rows whose sums are in registers
SUMS_BYTES = 40_000_000  # for the labellings that share a pass; with less there are more passes
BANDS_A_THREAD = 16  # more keep the threads busier within a round, but make more rounds


class Separating(Pairing):
    """The arguments of `_separate`. Rows go by their place in `order`, padded to whole runs."""

    places: int
    band: int  # rows on each side of an item
    round: int  # the sum of the two bands' numbers, so that no two items share a band
    first_band: int
    labellings: int
    clusters: I32  # (labellings, places), numbered across all labellings
    ends_cell: I32  # (places,)
    shares: F64  # (places,) the weights
    last: I64  # each cluster's last place
    slot: I64  # where each cluster's sums are kept
    slots: int
    totals: F64  # each cluster's weight
    sums: F64  # (places / RUN, slots, RUN)
    own: F64  # (labellings, places)
    nearest: F64  # (labellings, places)


_open = opener(Separating)


@inlined
def _end_cell(job: Separating, place: int, strip: int, cell: Vector) -> None:
    """Add the strip's sums over a cell to those over each cluster that holds it."""
    for labelling in range(job.labellings):
        base = labelling * job.places
        cluster = job.clusters[base + place]
        at = (strip // RUN * job.slots + job.slot[cluster]) * RUN + strip % RUN
        sums = simd.load_pair(job.sums, at) + cell
        if job.last[cluster] == place:
            mine = simd.load_pair(job.clusters, base + strip) == cluster
            own, nearest = simd.advance(job.own, base), simd.advance(job.nearest, base)
            simd.store(own, strip, simd.where(mine, sums, simd.load_pair(own, strip)))
            # Without weight the mean is NaN, which `minimum` passes over.
            means = simd.where(mine, np.inf, sums * (1 / job.totals[cluster]))
            simd.store(nearest, strip, simd.minimum(means, simd.load_pair(nearest, strip)))
            sums = simd.spread_like(0.0, sums)
        simd.store(job.sums, at, sums)


@routine
def _fold(
    job: Separating, top: int, height: int, strip: int, costs: Reals, pitch: int, root: bool
) -> None:
    """Add the distances from rows `top + i` to a strip's sums. With `root`, take roots in place."""
    nothing = cell = simd.spread_like(0.0, simd.load_pair(job.sums, 0))
    for i in range(height):
        x = simd.load_pair(costs, i * pitch)
        if root:
            x = simd.root(x)
            simd.store(costs, i * pitch, x)
        cell = simd.fma(widen(x), job.shares[top + i], cell)
        if job.ends_cell[top + i]:
            _end_cell(job, top + i, strip, cell * job.unit)
            cell = nothing


@routine
def credit(job: Separating, top: int, first: int, room: Reals) -> None:
    """Add the costs in `room`, from the run at `top` to that at `first`, to the sums of both."""
    height = min(RUN, job.n - top)
    width = min(RUN, job.n - first)
    pitch = job.pitch
    for j in range(0, width, STRIP):
        _fold(job, top, height, first + j, simd.advance(room, j), pitch, job.norm == L2)
    if first != top:
        flipped = simd.advance(room, job.copies)
        for strip in range(0, height, STRIP):
            for j in range(0, width, 8):
                for i in range(0, STRIP, 8):
                    square = simd.advance(room, (strip + i) * pitch + j)
                    flip8(square, pitch, simd.advance(flipped, j * STRIP + i), STRIP)
            _fold(job, first, width, top + strip, flipped, STRIP, False)


@routine
def _meet(job: Separating, thread: int, top: int, first: int, room: Reals) -> None:
    measure(job, thread, 0, top, min(RUN, job.n - top), first, min(RUN, job.n - first), room)
    credit(job, top, first, room)


@Kernel
def _separate(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    for band in range(job.first_band + first, job.first_band + end):
        upper, lower = band * job.band, (job.round - band) * job.band
        for top in range(upper, min(upper + job.band, job.n), RUN):
            for other in range(max(lower, top), min(lower + job.band, job.n), RUN):
                if job.single:
                    _meet(job, thread, top, other, simd.advance(job.singles, thread * job.room))
                else:
                    _meet(job, thread, top, other, simd.advance(job.doubles, thread * job.room))


def separations(norm: Norm, block: Block, partitions: Sequence[Partition]) -> list[Separation]:
    """Return the `Separation` of one problem's rows under each partition."""
    return in_passes(_separate, Separating(norm, block, block.X, single=True), block, partitions)


def in_passes(
    kernel: Kernel, job: Separating, block: Block, partitions: Sequence[Partition]
) -> list[Separation]:
    """Run `kernel` over all pairs of bands, for as many partitions at once as there is room for."""
    found: dict[int, Separation] = {}
    for group in _groups([len(p.weights) for p in partitions], block.X.shape[1]):
        _sort(job, block, [partitions[i] for i in group])
        found.update(zip(group, _one_pass(kernel, job), strict=True))
    return [found[i] for i in range(len(partitions))]


def _groups(ks: list[int], n: int) -> Iterator[list[int]]:
    """Yield labellings whose sums fit together. Each group's first needs one slot, not k."""
    group: list[int] = []
    size = 0
    for i in sorted(range(len(ks)), key=lambda i: -ks[i]):
        size += 8 * n * (ks[i] + 3)
        if group and size > SUMS_BYTES:
            yield group
            group = []
        size *= bool(group)
        group.append(i)
    yield group


def _one_pass(kernel: Kernel, job: Separating) -> list[Separation]:
    n = job.n
    job.sums = aligned((job.places, job.slots), np.float64)
    job.own, job.nearest = (aligned(job.clusters.shape, np.float64) for _ in range(2))
    job.nearest.fill(np.inf)

    cost, threads = job.cost, job.threads
    pair = cost / n**2
    even = n if threads == 1 else n // (BANDS_A_THREAD * threads)
    job.band = padded(max(1, min(even, int((LONGEST_CALL / pair) ** 0.5))), RUN)
    bands = -(-n // job.band)
    for job.round in range(2 * bands - 1):
        job.first_band = max(0, job.round - bands + 1)
        items = job.round // 2 - job.first_band + 1
        run(kernel, job, items, items * pair * job.band**2, threads)
    job.sums = None

    for values in (*job.own, *job.nearest):
        values[job.order] = values[:n].copy()
    return list(zip(job.own[:, :n], job.nearest[:, :n], strict=True))


def _sort(job: Separating, block: Block, partitions: list[Partition]) -> None:
    """Put the rows in order of their labels, and describe the cells and clusters."""
    n = job.n
    job.order, job.ordered = np.lexsort([p.labels for p in reversed(partitions)]), True
    job.places, job.labellings = padded(n, RUN), len(partitions)
    starts = np.cumsum([0, *(len(p.weights) for p in partitions)])
    job.clusters = aligned((job.labellings, job.places), np.int32)
    job.last, job.ends_cell = np.zeros(starts[-1], np.int64), np.zeros(n, np.int32)
    for clusters, partition, start in zip(job.clusters[:, :n], partitions, starts, strict=False):
        clusters[:] = partition.labels[job.order] + start
        np.maximum.at(job.last, clusters, np.arange(n))
        job.ends_cell[:-1] |= clusters[:-1] != clusters[1:]
    job.ends_cell[RUN - 1 :: RUN] = job.ends_cell[-1] = 1
    # The first labelling's clusters follow each other, so they can share a slot.
    job.slot = np.maximum(np.arange(starts[-1]) - starts[1] + 1, 0)
    job.slots = int(job.slot[-1]) + 1
    job.totals = np.concatenate([p.weights for p in partitions], dtype=np.float64)
    job.shares = np.ones(n) if block.weights is None else block.weights[0, job.order]
