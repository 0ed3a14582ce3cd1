"""Measure the data in one threaded pass."""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.contract import ColumnStats
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F64, Kernel, opener
from gpukmeans.kernels.cpu.runtime.rows import Rows, locate, padded, read, read_doubles
from gpukmeans.kernels.cpu.runtime.threads import run, thread_count
from gpukmeans.kernels.generic.column_stats import mean_variance

# Chunks depend only on X's shape and are merged in order, so the thread count changes no bit.
CHUNK_VALUES = 2**16
LEAST_CHUNK_ROWS = 512  # keeps the chunks' column sums far smaller than X
RUN_VALUES = 128  # short rows are read several at a time, to fill the vectors


class StatsPass(Rows):
    """The arguments of `_measure`."""

    run: int
    chunk: int
    chunks: int  # in each problem
    origin: F64  # (batch, d)
    width: int
    scratch: F64  # (threads, 3, width)
    figures: F64  # (batch, chunks, d + 4): column sums, squares, radius, largest, −smallest


_open = opener(StatsPass)


@Kernel
def _measure(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    d, width = job.d, job.width
    buffer = simd.advance(job.scratch, 3 * thread * width)
    origin, sums = simd.advance(buffer, width), simd.advance(buffer, 2 * width)
    for item in range(first, end):
        b, start = item // job.chunks, item % job.chunks * job.chunk
        stop = min(start + job.chunk, job.n)
        for j in range(job.run * d):
            origin[j], sums[j] = job.origin[b * d + j % d], 0.0
        squares = radius = largest = simd.zeros8()
        smallest = squares + math.inf
        for i in range(start, stop, job.run):
            count = min(job.run, stop - i) * d
            row, form = locate(job, b, i, count, buffer)
            for j in range(0, count, 8):
                values = read(row, form, j, count)
                size = simd.magnitude(values)
                largest = simd.maximum(size, largest)
                smallest = simd.minimum(simd.where(size > 0.0, size, math.inf), smallest)
                values = values - read_doubles(origin, j, count)
                radius = simd.maximum(simd.magnitude(values), radius)
                squares = simd.fma(values, values, squares)
                simd.store(sums, j, simd.load8(sums, j) + values)
        figures = simd.advance(job.figures, item * (d + 4))
        for j in range(job.run * d):
            figures[j % d] += sums[j]
        figures[d] = simd.total(squares)
        # A maximum passes over NaN, but a sum keeps it.
        figures[d + 1] = math.nan if math.isnan(figures[d]) else simd.greatest(radius)
        figures[d + 2] = simd.greatest(largest)
        figures[d + 3] = -simd.least(smallest)


def column_stats(X: HostArray, origin: HostArray) -> ColumnStats:
    """Return the statistics of X about `origin`, in one pass."""
    batch, n, d = X.shape
    rows = min(n, padded(RUN_VALUES // d, 8) or 1)
    cost = X.size // 2
    threads = thread_count(cost)
    job = StatsPass(X, run=rows)
    job.run, job.chunk = rows, padded(max(LEAST_CHUNK_ROWS, CHUNK_VALUES // d), rows)
    job.chunks = -(-n // job.chunk)
    job.origin = np.ascontiguousarray(origin, np.float64)
    job.width = padded(rows * d + 1, 16)
    job.reserve(scratch=threads * 3 * job.width)
    job.figures = np.zeros((batch, job.chunks, d + 4))
    run(_measure, job, batch * job.chunks, cost, threads)

    with np.errstate(all="ignore"):
        totals, extremes = np.add.reduce(job.figures, axis=1), np.maximum.reduce(job.figures, 1)
    sums = totals[:, :d]
    variance = mean_variance(sums, totals[:, d], n)
    largest, smallest = np.maximum.reduce(extremes[:, d + 2 :]).tolist()
    return ColumnStats(origin, extremes[:, d + 1], sums / n, variance, largest, -smallest)
