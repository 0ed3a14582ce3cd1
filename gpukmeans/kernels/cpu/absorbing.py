"""Total the rows that lie near their groups' means, in one pass."""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F64, I32, Kernel, opener
from gpukmeans.kernels.cpu.runtime.rows import Rows, aligned, locate, padded, read
from gpukmeans.kernels.cpu.runtime.threads import run, thread_count
from gpukmeans.kernels.records import Absorbed

# The rows are cut into parts by their number alone, so the thread count changes no bit. Each part
# has sums of its own, and rows enough to repay adding those up.
MOST_PARTS, ROWS_A_GROUP = 16, 16


class Absorbing(Rows):
    """The arguments of `_absorb`. An item is a part."""

    m: int
    run: int  # rows in a part
    width: int  # d, rounded up to whole vectors
    labels: I32  # (n,)
    shapes: F64  # (m, 2, width) means and scales
    totals: F64  # (parts, m, 2 × width + 8) sums and squares, then the rows' number and weight
    joined: I32  # (n,)
    scratch: F64  # (threads, width + 8)


_open = opener(Absorbing)


@Kernel
def _absorb(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    d, width = job.d, job.width
    buffer = simd.advance(job.scratch, thread * (width + 8))
    for part in range(first, end):
        for i in range(part * job.run, min((part + 1) * job.run, job.n)):
            row, form = locate(job, 0, i, d, buffer)
            mean = simd.advance(job.shapes, 2 * width * job.labels[i])
            distance = simd.zeros8()
            for j in range(0, d, 8):
                gaps = read(row, form, j, d) - simd.load8(mean, j)
                distance = distance + gaps * gaps * simd.load8(mean, width + j)
            if simd.total(distance) <= 1.0:
                job.joined[i] = 1
                weight = job.weights[i] if job.weighted else 1.0
                sums = simd.advance(job.totals, (part * job.m + job.labels[i]) * (2 * width + 8))
                squares = simd.advance(sums, width)
                squares[width], squares[width + 1] = squares[width] + 1, squares[width + 1] + weight
                for j in range(0, d, 8):
                    gaps = read(row, form, j, d) - simd.load8(mean, j)
                    simd.store(sums, j, simd.load8(sums, j) + gaps * weight)
                    simd.store(squares, j, simd.load8(squares, j) + gaps * gaps * weight)


def absorb(
    X: HostArray,
    weights: HostArray | None,
    labels: HostArray,
    means: HostArray,
    scales: HostArray | None,
) -> Absorbed:
    """Add rows to the groups that their labels name, as `Kernels.absorb` defines it."""
    job = Absorbing(X, weights)
    m, d = means.shape
    parts = max(1, min(MOST_PARTS, job.n // (ROWS_A_GROUP * m)))
    cost = job.n * (8 + d)
    threads = thread_count(cost)
    width = padded(d, 8)
    job.m, job.run, job.width = m, -(-job.n // parts), width
    job.labels, job.joined = np.ascontiguousarray(labels, np.int32), np.zeros(job.n, np.int32)
    job.shapes = aligned((m, 2, width), np.float64)
    job.shapes[:, 0, :d] = means
    job.shapes[:, 1, :d] = 0.0 if scales is None else scales
    job.totals = aligned((parts, m, 2 * width + 8), np.float64)
    job.reserve(scratch=threads * (width + 8))
    run(_absorb, job, parts, cost, threads)
    totals = np.add.reduce(job.totals) if parts > 1 else job.totals[0]
    sizes = totals[:, 2 * width].astype(np.int64)
    masses = totals[:, 2 * width + 1]
    return Absorbed(job.joined > 0, sizes, masses, totals[:, :d], totals[:, width : width + d])
