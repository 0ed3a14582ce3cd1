"""`sq_distances` from sparse rows, bit for bit, in far fewer steps than there are columns.

Each of its eight lanes adds the centre's squares in order, except in the row's few columns. So the
lanes are listed once for a centre, without zeros, and a lane that a row misses has a known total.

Long stretches of a lane are crossed in leaps. While a sum keeps its exponent it is a whole number
of one unit, and each addition rounds by an amount that depends only on whether that number is odd.
What a stretch added to one sum, it therefore adds to any other of the same exponent and last bit,
as long as the exponent stays.
"""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F64, I64, Kernel, inlined, opener, routine
from gpukmeans.kernels.cpu.runtime.rows import padded
from gpukmeans.kernels.cpu.runtime.threads import run, thread_count
from gpukmeans.kernels.cpu.sparse.rows import Matrix, column, eight, one
from gpukmeans.kernels.sparse.rows import SparseRows

LEAP = 128  # terms; longer leaps are fewer, but leave more to add one by one at their ends
KEPT = 16  # leaps remembered for each stretch: for eight exponents and either last bit


class Pairs(Matrix):
    """The arguments of `_measure`. An item is a centre."""

    centers: F64  # (k, d), or float32 with `single_centers`
    single_centers: int
    order: I64  # the pairs, by centre
    edges: I64  # (k + 1,) in `order`
    rows: I64  # of each pair
    out: F64
    room: int  # for one lane, in whole leaps
    # Each thread has a part of these, in which lane l starts at l × room.
    columns: I64  # (threads, 8, room) where the centre is not zero
    squares: F64  # (threads, 8, room)
    keys: I64  # (threads, 8, room / LEAP, KEPT) the exponent and last bit before each leap
    gains: F64  # what it added
    places: I64  # (threads, 2, 8) where each lane ends, and how far a row has come in it
    sums: F64  # (threads, 2, 8) each lane's total, and a row's sum so far


_open = opener(Pairs)


@inlined
def _bits(value: float) -> int:
    found: int = simd.lane(simd.as_int64(simd.spread_like(value, simd.zeros8())), 0)
    return found


@routine
def _walk(job: Pairs, total: float, at: int, stop: int) -> float:
    """Return `total` after `squares[at:stop]` have been added to it, one after another."""
    while at < stop:
        until = min(stop, (at | (LEAP - 1)) + 1)
        before = total
        exponent = _bits(total) >> 52
        key = 2 * exponent + (_bits(total) & 1)
        cell = at // LEAP * KEPT + (key & (KEPT - 1))
        whole = until - at == LEAP
        if whole and job.keys[cell] == key and _bits(total + job.gains[cell]) >> 52 == exponent:
            total += job.gains[cell]
        else:
            for place in range(at, until):
                total += job.squares[place]
            if whole and _bits(total) >> 52 == exponent:
                job.keys[cell] = key
                job.gains[cell] = total - before
        at = until
    return total


@routine
def _list_lanes(job: Pairs, j: int, base: int, ends: I64, totals: F64) -> None:
    for lane in range(8):
        ends[lane] = base + lane * job.room
    for start in range(0, job.d, 8):
        values = eight(job.centers, job.single_centers, j * job.d + start, job.d - start)
        found = simd.bits(values != 0.0)
        while found:
            lane = simd.lowest_bit(found)
            value = simd.lane(values, lane)
            found = found & (found - 1)
            job.columns[ends[lane]], job.squares[ends[lane]] = start + lane, value * value
            ends[lane] += 1
    for lane in range(8):
        start = base + lane * job.room
        for cell in range(start // LEAP * KEPT, ends[lane] // LEAP * KEPT):
            job.keys[cell] = -1
        totals[lane] = _walk(job, 0.0, start, ends[lane])


@inlined
def _seek(columns: I64, at: int, end: int, wanted: int) -> int:
    """Return the first place from `at` to `end` whose column is at least `wanted`."""
    while end - at > 8:
        middle = (at + end) >> 1
        at, end = (middle + 1, end) if columns[middle] < wanted else (at, middle)
    while at < end and columns[at] < wanted:
        at += 1
    return at


@Kernel
def _measure(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    base = thread * 8 * job.room
    ends, totals = simd.advance(job.places, 16 * thread), simd.advance(job.sums, 16 * thread)
    reached, sums = simd.advance(ends, 8), simd.advance(totals, 8)
    for j in range(first, end):
        if job.edges[j] < job.edges[j + 1]:
            _list_lanes(job, j, base, ends, totals)
        for pair in range(job.edges[j], job.edges[j + 1]):
            i, touched = job.rows[job.order[pair]], 0
            simd.store(sums, 0, simd.zeros8())
            simd.store(reached, 0, simd.lane_numbers8() * job.room + base)
            for p in range(job.indptr[i], job.indptr[i + 1]):
                where = column(job, p)
                lane = where & 7
                at = _seek(job.columns, reached[lane], ends[lane], where)
                total = _walk(job, sums[lane], reached[lane], at)
                gap = one(job.data, job.single, p)
                if at < ends[lane] and job.columns[at] == where:
                    gap, at = gap - one(job.centers, job.single_centers, j * job.d + where), at + 1
                sums[lane] = total + gap * gap
                reached[lane] = at
                touched = touched | 1 << lane
            for lane in range(8):
                if touched >> lane & 1:
                    sums[lane] = _walk(job, sums[lane], reached[lane], ends[lane])
                else:
                    sums[lane] = totals[lane]
            job.out[job.order[pair]] = simd.total(simd.load8(sums, 0))


def exact_distances(
    X: SparseRows, centers: HostArray, rows: HostArray, chosen: HostArray
) -> HostArray:
    """Return `sq_distances` from each of `rows` to the centre chosen for it."""
    job = Pairs(X)
    k = len(centers)
    job.centers, job.single_centers = centers, centers.itemsize == 4
    job.rows, job.order = np.ascontiguousarray(rows), np.argsort(chosen, kind="stable")
    job.edges = np.cumulative_sum(np.bincount(chosen, minlength=k), include_initial=True)
    cost = min(k, len(rows)) * X.d + 100 * int(X.lengths[rows].sum())
    threads = min(k, thread_count(cost))
    job.room = padded(X.d // 8 + 1, LEAP)
    size = threads * 8 * job.room
    job.columns, job.squares = np.empty(size, np.int64), np.empty(size)
    job.keys, job.gains = np.empty(size // LEAP * KEPT, np.int64), np.empty(size // LEAP * KEPT)
    job.places, job.sums = np.empty((threads, 2, 8), np.int64), np.empty((threads, 2, 8))
    result = job.out = np.empty(len(rows))
    run(_measure, job, k, cost, threads)
    return result
