"""`separation` for sparse rows: one run is listed by column, and the other's rows look it up.

Costs are ‖x‖² − 2x·y + ‖y‖², and direct differences where that has cancelled.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.cpu.pairs.separation import STRIP, Separating, credit, in_passes
from gpukmeans.kernels.cpu.pairs.tile import MARGIN, ROOM_BYTES, RUN
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import (
    F64,
    I32,
    I64,
    Kernel,
    Struct,
    inlined,
    opener,
    routine,
)
from gpukmeans.kernels.cpu.runtime.rows import aligned, padded
from gpukmeans.kernels.cpu.runtime.threads import thread_count
from gpukmeans.kernels.cpu.sparse.rows import Matrix, column, one
from gpukmeans.kernels.distance import Norm
from gpukmeans.kernels.generic.distances import RELATIVE_ERROR
from gpukmeans.kernels.records import Partition, Separation
from gpukmeans.kernels.rounding import UNIT64, product_error

CROWDED = 16  # a column with this many values in a run is quicker to add in whole vectors
MOST_CROWDED = 256  # such columns at once; more would leave the cache


class SparseSeparating(Separating):
    """The arguments of `_separate`. The last five arrays have a share for each thread."""

    matrix: int  # the address of the `Matrix`
    norms: F64  # (places,) each row's ‖x‖²
    doubt: float  # a cost below this share of the two norms has lost too many digits
    most: int  # values that a run can store
    numbers: I32  # (d,) from 1, of the columns that the listed run uses
    spans: I64  # (most + 1, 2) where a column's values start and end, or else ~ its place and 0
    owners: I32  # (most,) the row of each listed value
    values: F64  # (most,)
    crowded: F64  # (MOST_CROWDED, RUN)

    def __init__(self, norm: Norm, block: Block) -> None:
        Struct.__init__(self)
        X = block.X
        matrix = Matrix(block.X)
        _, self.n, self.d = X.shape
        self.matrix, self.norm = matrix.address, norm
        self.unit = 0.5 if norm == Norm.HALF_SQUARED else 1.0
        self.doubt = 2 * product_error(int(X.lengths.max()), UNIT64) / RELATIVE_ERROR
        self.most = int(np.sort(X.lengths)[-RUN:].sum())
        self.pitch, self.copies = RUN + MARGIN, RUN * (RUN + MARGIN)
        self.room = self.copies + RUN * STRIP
        cost = self.n**2 * (2 + len(X.data) / self.n / 16)
        each = 4 * self.d + 28 * self.most + 8 * (self.room + MOST_CROWDED * RUN)
        threads = min(thread_count(cost), max(1, ROOM_BYTES // each))
        self.doubles = aligned((threads, self.room), np.float64)
        self.numbers = np.zeros((threads, self.d), np.int32)
        self.spans = np.zeros((threads, self.most + 1, 2), np.int64)
        self.owners = np.empty((threads, self.most), np.int32)
        self.values = np.empty((threads, self.most))
        self.crowded = aligned((threads, MOST_CROWDED, RUN), np.float64)
        self.norms = aligned((padded(self.n, RUN),), np.float64)
        self._matrix, self.cost, self.threads = matrix, cost, threads


_open, _open_matrix = opener(SparseSeparating), opener(Matrix)


@inlined
def _stored(job: SparseSeparating, place: int) -> tuple[int, int]:
    """Return where the values of the row at that place start and end."""
    indptr, row = _open_matrix(job.matrix).indptr, job.order[place]
    return indptr[row], indptr[row + 1]


@routine
def _list_by_column(job: SparseSeparating, thread: int, top: int, height: int) -> None:
    X = _open_matrix(job.matrix)
    used = 0
    numbers = simd.advance(job.numbers, thread * job.d)
    spans = simd.advance(job.spans, 2 * thread * (job.most + 1))
    crowded = simd.advance(job.crowded, thread * MOST_CROWDED * RUN)
    for i in range(height):
        start, end = _stored(job, top + i)
        for at in range(start, end):
            if numbers[column(X, at)] == 0:
                used += 1
                numbers[column(X, at)], spans[2 * used] = used, 0
            spans[2 * numbers[column(X, at)]] += 1
    listed = spread = 0
    for number in range(1, used + 1):
        count = spans[2 * number]
        if count >= CROWDED and spread < MOST_CROWDED * RUN:
            spans[2 * number] = ~spread
            spans[2 * number + 1] = 0
            spread += RUN
        else:
            spans[2 * number] = spans[2 * number + 1] = listed
            listed += count
    for j in range(spread):
        crowded[j] = 0.0
    for i in range(height):
        start, end = _stored(job, top + i)
        norm = 0.0
        for at in range(start, end):
            span = 2 * numbers[column(X, at)]
            value = np.float64(one(X.data, X.single, at))
            norm += value * value
            if spans[span] < 0:
                crowded[~spans[span] + i] = value
            else:
                slot = thread * job.most + spans[span + 1]
                job.owners[slot], job.values[slot] = i, value
                spans[span + 1] += 1
        job.norms[top + i] = norm


@routine
def _direct(job: SparseSeparating, place: int, other: int) -> float:
    """Return the squared distance between two rows, by merging their columns."""
    X = _open_matrix(job.matrix)
    total = 0.0
    i, i_end = _stored(job, place)
    j, j_end = _stored(job, other)
    while i < i_end or j < j_end:
        left = column(X, i) if i < i_end else job.d
        right = column(X, j) if j < j_end else job.d
        gap = 0.0
        if left <= right:
            gap, i = gap + one(X.data, X.single, i), i + 1
        if right <= left:
            gap, j = gap - one(X.data, X.single, j), j + 1
        total += gap * gap
    return total


@routine
def _measure(job: SparseSeparating, thread: int, place: int, top: int, costs: F64) -> None:
    """Set `costs` to those from one row to the listed run, which starts at `top`."""
    X = _open_matrix(job.matrix)
    norm = 0.0
    numbers = simd.advance(job.numbers, thread * job.d)
    spans = simd.advance(job.spans, 2 * thread * (job.most + 1))
    for j in range(0, RUN, 8):
        simd.store(costs, j, simd.zeros8())
    start, end = _stored(job, place)
    for at in range(start, end):
        span = 2 * numbers[column(X, at)]
        value = np.float64(one(X.data, X.single, at))
        norm += value * value
        if spans[span] < 0:
            theirs = simd.advance(job.crowded, thread * MOST_CROWDED * RUN + ~spans[span])
            for j in range(0, RUN, 8):
                simd.store(costs, j, simd.fma(simd.load8(theirs, j), value, simd.load8(costs, j)))
        else:
            for slot in range(thread * job.most + spans[span], thread * job.most + spans[span + 1]):
                costs[job.owners[slot]] += value * job.values[slot]
    height = min(RUN, job.n - top)
    for j in range(0, height, 8):
        norms = simd.load8(job.norms, top + j) + norm
        squares = norms - simd.load8(costs, j) * 2.0
        simd.store(costs, j, squares)
        doubtful = simd.bits((squares < norms * job.doubt) & (simd.lane_numbers8() < height - j))
        while doubtful:
            i = j + simd.lowest_bit(doubtful)
            costs[i] = _direct(job, place, top + i)
            doubtful = doubtful & (doubtful - 1)


@Kernel
def _separate(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    room = simd.advance(job.doubles, thread * job.room)
    for band in range(job.first_band + first, job.first_band + end):
        upper, lower = band * job.band, (job.round - band) * job.band
        for top in range(upper, min(upper + job.band, job.n), RUN):
            _list_by_column(job, thread, top, min(RUN, job.n - top))
            for other in range(max(lower, top), min(lower + job.band, job.n), RUN):
                for i in range(min(RUN, job.n - other)):
                    _measure(job, thread, other + i, top, simd.advance(room, i * job.pitch))
                credit(job, other, top, room)
            for place in range(top, min(top + RUN, job.n)):
                start, stop = _stored(job, place)
                for at in range(start, stop):
                    job.numbers[thread * job.d + column(_open_matrix(job.matrix), at)] = 0


def separations(norm: Norm, block: Block, partitions: Sequence[Partition]) -> list[Separation]:
    """Return the `Separation` of one problem's rows under each partition."""
    return in_passes(_separate, SparseSeparating(norm, block), block, partitions)
