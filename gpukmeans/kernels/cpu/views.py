"""Apply a `View` in one threaded pass, with the generic code's bits."""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.backend.arrays import HostArray, tiles
from gpukmeans.backend.threads import for_each
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F32, F64, Kernel, opener
from gpukmeans.kernels.cpu.runtime.rows import Rows, aligned, locate, padded, read
from gpukmeans.kernels.cpu.runtime.threads import run, thread_count
from gpukmeans.kernels.views import View

CHUNK_VALUES = 2**14
MOST_NUMPY_THREADS = 8  # each holds a tile's temporaries


class Viewing(Rows):
    """The arguments of `_view`."""

    chunk: int
    chunks: int  # in each problem
    width: int  # d, rounded up to whole vectors
    offset: F64  # (batch, width)
    spread: F64  # (batch, width)
    fill: F64  # (batch, width)
    marks: F64  # (batch,)
    scaled: int
    filled: int
    viewed: int  # columns in the result; more than d if gaps are marked
    pitch: int  # from one half of a thread's scratch to the other
    unit: int
    single: int  # the result is float32
    doubles: F64  # (batch, n, viewed) the result
    singles: F32
    scratch: F64  # (threads, 2, pitch)


_open = opener(Viewing)


@Kernel
def _view(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    d, width = job.d, job.width
    buffer = simd.advance(job.scratch, 2 * thread * job.pitch)
    values = simd.advance(buffer, job.pitch)
    viewed = job.viewed
    for item in range(first, end):
        b, start = item // job.chunks, item % job.chunks * job.chunk
        stop = min(start + job.chunk, job.n)
        for i in range(start, stop):
            row, form = locate(job, b, i, d, buffer)
            largest = squares = simd.zeros8()
            for j in range(0, d, 8):
                x = read(row, form, j, d)
                if job.filled:
                    x = simd.where(x == x, x, simd.load8(job.fill, b * width + j))
                if job.scaled:
                    x = x - simd.load8(job.offset, b * width + j)
                    x = x / simd.load8(job.spread, b * width + j)
                largest = simd.maximum(simd.magnitude(x), largest)
                simd.store(values, j, x)
            if viewed > d:
                for j in range(0, d, 8):
                    x = read(row, form, j, d)
                    mark = simd.spread_like(job.marks[b], x)
                    simd.store(values, d + j, simd.where(x == x, 0.0, mark))
                values[2 * d] = 0.0
            length = 1.0
            if job.unit:
                size = simd.greatest(largest)
                for j in range(0, d, 8):
                    x = simd.load8(values, j) / size
                    squares = squares + x * x
                    simd.store(values, j, x)
                length = math.sqrt(simd.total(squares))
            # A whole vector may spill into the chunk's next rows, but not into another thread's.
            at = (b * job.n + i) * viewed
            whole = min(viewed + 7 & -8, (stop - i) * viewed & -8)
            for j in range(0, whole, 8):
                x = simd.load8(values, j) / length if job.unit else simd.load8(values, j)
                if job.single:
                    simd.store(job.singles, at + j, simd.to_float32(x))
                else:
                    simd.store(job.doubles, at + j, x)
            for j in range(whole, viewed):
                if job.single:
                    job.singles[at + j] = values[j] / length
                else:
                    job.doubles[at + j] = values[j] / length


def apply_view(X: HostArray, view: View, dtype: str) -> HostArray:
    """Return the dense view of X. A row that has none holds a NaN."""
    if view.embedding or view.powers is not None:
        return _apply_by_numpy(X, view, dtype)
    batch, n, d = X.shape
    job = Viewing(X)
    cost = batch * n * (16 + 2 * d)
    threads = thread_count(cost)
    job.chunk, job.width = max(1, CHUNK_VALUES // d), padded(d, 8)
    job.chunks, job.unit, job.single = -(-n // job.chunk), view.unit, dtype == "float32"
    if view.spread is not None:
        job.scaled = True
        job.offset, job.spread = np.zeros((batch, job.width)), np.ones((batch, job.width))
        job.offset[:, :d], job.spread[:, :d] = view.offset, view.spread
    if view.fill is not None:
        job.filled = True
        job.fill = np.zeros((batch, job.width))
        job.fill[:, :d] = view.fill
    if view.gap_marks is not None:
        job.marks = np.array(view.gap_marks)
    job.viewed = view.width(d)
    job.pitch = padded(job.viewed, 8) + 8
    job.scratch = aligned((threads, 2, job.pitch), np.float64)
    result = job.doubles = job.singles = np.empty((batch, n, job.viewed), dtype)
    run(_view, job, batch * job.chunks, cost, threads)
    for tile in tiles(result, d) if view.keeps_zeros else ():  # the kernel made those NaN
        if np.isnan(result[(*tile, 0)]).any():
            result[tile] = view.of(tile[0]).apply(X[tile], dtype)
    return result


def _apply_by_numpy(X: HostArray, view: View, dtype: str) -> HostArray:
    """Share the generic code among threads. Other logarithms and sines would change its bits."""
    result = np.empty((*X.shape[:2], view.width(X.shape[2])), dtype)

    def apply(tile: tuple[slice, slice]) -> None:
        result[tile] = view.of(tile[0]).apply(X[tile], dtype)

    for_each(apply, [*tiles(X, 4 * X.shape[2])], MOST_NUMPY_THREADS)
    return result
