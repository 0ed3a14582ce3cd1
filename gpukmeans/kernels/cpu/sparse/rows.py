"""Read sparse rows in place, and the passes over them that come before any centre."""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.kernels.contract import ColumnStats
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F64, I32, I64, Kernel, Struct, inlined, opener
from gpukmeans.kernels.cpu.runtime.primitives import primitive, types
from gpukmeans.kernels.cpu.runtime.rows import padded
from gpukmeans.kernels.cpu.runtime.threads import run, thread_count
from gpukmeans.kernels.sparse.column_stats import stats
from gpukmeans.kernels.sparse.rows import SparseRows

# Ranking a row by comparing all pairs beats a sort up to about this many values.
LONGEST_RANKED = 1024
LAST_COLUMN = 2**31 - 1


class Matrix(Struct):
    """`SparseRows`. Every sparse job starts with these fields."""

    d: int
    indptr: I64
    indices: I64  # or int32, with `narrow`
    narrow: int
    data: F64  # or float32, with `single`
    single: int

    def __init__(self, X: SparseRows) -> None:
        super().__init__()
        self.d, self.indptr, self.indices, self.data = X.d, X.indptr, X.indices, X.data
        self.narrow, self.single = X.indices.itemsize == 4, X.data.itemsize == 4


_as_singles, _as_words = (
    primitive(result)(lambda b, pointer: b.bitcast(pointer, b.result))
    for result in (lambda _: types.CPointer(types.float32), lambda _: types.CPointer(types.int32))
)


@inlined
def column(job: Matrix, place: int) -> int:
    """Return the column of a stored value."""
    found: int = _as_words(job.indices)[place] if job.narrow else job.indices[place]
    return found


@inlined
def one(values: F64, single: int, at: int) -> float:
    """Return `values[at]`, where `single` says that they are really float32."""
    found: float = _as_singles(values)[at] if single else values[at]
    return found


@inlined
def eight(values: F64, single: int, at: int, left: int) -> simd.Vector:
    """As `one` for eight values, of which only `left` are read and the rest are zero."""
    if left >= 8:
        if single:
            return simd.to_float64(simd.load8(_as_singles(values), at))
        return simd.load8(values, at)
    found = simd.zeros8()
    for lane in range(left):
        found = simd.where(simd.lane_numbers8() == lane, one(values, single, at + lane), found)
    return found


@inlined
def put_one(values: F64, single: int, at: int, value: float) -> None:
    """Write what `one` reads."""
    if single:
        _as_singles(values)[at] = value
    else:
        values[at] = value


@inlined
def put_eight(values: F64, single: int, at: int, left: int, new: simd.Vector) -> None:
    """Write what `eight` reads."""
    if left < 8:
        for lane in range(left):
            put_one(values, single, at + lane, simd.lane(new, lane))
    elif single:
        simd.store(_as_singles(values), at, simd.to_float32(new))
    else:
        simd.store(values, at, new)


class Preparing(Matrix):
    """The arguments of this module's kernels."""

    out: F64  # new values
    out_single: int
    columns: I32  # new indices
    scratch: I32  # (threads, 2, room)
    room: int
    totals: F64  # (d, 2) each column's sum and count
    figures: F64  # see each kernel


_open = opener(Preparing)


@Kernel
def _sort(address: int, thread: int, first: int, end: int) -> None:
    """Put each value at its column's rank. `figures[0]` becomes 1 if a row repeats a column."""
    job = _open(address)
    columns = simd.advance(job.scratch, 2 * thread * job.room)
    ranks = simd.advance(columns, job.room)
    for i in range(first, end):
        start = job.indptr[i]
        count = job.indptr[i + 1] - start
        for p in range(count):
            columns[p] = column(job, start + p)
        for p in range(0, count, 2 * simd.WIDTH):
            some, more = simd.load(columns, p), simd.load(columns, p + simd.WIDTH)
            below = beyond = simd.lane_numbers() & 0
            for q in range(count):
                below = simd.where(some > columns[q], below + 1, below)
                beyond = simd.where(more > columns[q], beyond + 1, beyond)
            simd.store(ranks, p, below)
            simd.store(ranks, p + simd.WIDTH, beyond)
        missing = 0
        for p in range(count):
            missing += p - ranks[p]
            job.columns[start + ranks[p]] = columns[p]
            put_one(job.out, job.single, start + ranks[p], one(job.data, job.single, start + p))
        if missing:
            job.figures[0] = 1.0


def sorted_rows(X: SparseRows) -> SparseRows | None:
    """Return X with each row's columns in order, or None if that is left to the library."""
    stored = len(X.data)
    cost = float(np.square(X.lengths, dtype=np.float64).sum())
    if cost > LONGEST_RANKED * stored or X.d > LAST_COLUMN:
        return None
    job = Preparing(X)
    cost = cost / 8 + 8 * stored
    threads = thread_count(cost)
    job.room = padded(X.longest, 64) + 64
    job.scratch, job.figures = np.zeros((threads, 2, job.room), np.int32), np.zeros(1)
    job.out, job.columns = np.empty_like(X.data), np.empty(stored, np.int32)
    run(_sort, job, X.shape[1], cost, threads)
    return None if job.figures[0] else SparseRows(job.out, job.columns, X.indptr, X.d)


@Kernel
def _to_unit(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    data, single = job.data, job.single
    for i in range(first, end):
        start, stop = job.indptr[i], job.indptr[i + 1]
        largest = squares = simd.zeros8()
        for p in range(start, stop, 8):
            largest = simd.maximum(simd.magnitude(eight(data, single, p, stop - p)), largest)
        size = simd.greatest(largest)
        for p in range(start, stop):
            value = one(data, single, p) / size
            own = simd.lane_numbers8() == (column(job, p) & 7)
            squares = squares + simd.where(own, value * value, simd.zeros8())
        length = math.sqrt(simd.total(squares))
        for p in range(start, stop, 8):
            values = eight(data, single, p, stop - p) / size / length
            put_eight(job.out, job.out_single, p, stop - p, values)


def unit_rows(X: SparseRows, dtype: str) -> SparseRows:
    """See the generic `unit_rows`."""
    job = Preparing(X)
    cost = 8 * len(X.data)
    job.out, job.out_single = np.empty(len(X.data), dtype), dtype == "float32"
    run(_to_unit, job, X.shape[1], cost, thread_count(cost))
    return X.holding(job.out)


@Kernel
def _total(address: int, thread: int, first: int, end: int) -> None:
    """Add stored values to `totals`, and keep their least size above zero in `figures[0]`."""
    job = _open(address)
    smallest = job.figures[0]
    for p in range(first, end):
        value = one(job.data, job.single, p)
        cell = 2 * column(job, p)
        job.totals[cell] += value
        job.totals[cell + 1] += 1.0
        smallest = abs(value) if 0 < abs(value) < smallest else smallest
    job.figures[0] = smallest


@Kernel
def _spread(address: int, thread: int, first: int, end: int) -> None:
    """Add to `figures[1]` the stored values' squared distances from the means in `out`."""
    job = _open(address)
    squares = job.figures[1]
    for p in range(first, end):
        gap = one(job.data, job.single, p) - job.out[column(job, p)]
        squares += gap * gap
    job.figures[1] = squares


def column_stats(X: SparseRows) -> ColumnStats:
    """See the generic `column_stats`. One thread adds in order, so the bits never vary."""
    job = Preparing(X)
    n = X.shape[1]
    stored = len(X.data)
    job.totals, job.figures = np.zeros((X.d, 2)), np.array([math.inf, 0.0])
    run(_total, job, stored, 4 * stored, 1)
    mean = job.out = job.totals[:, 0] / n
    run(_spread, job, stored, 4 * stored, 1)
    squares = job.figures[1] + np.sum((n - job.totals[:, 1]) * mean * mean)
    return stats(mean, squares, n, X.largest, float(job.figures[0]))
