"""Total the rows that lie near their groups' means, in one pass and in the rows' order."""

from __future__ import annotations

import numpy as np

from gpukmeans.arrays import HostArray
from gpukmeans.kernels.cpu import simd
from gpukmeans.kernels.cpu.jit import F64, I32, I64, Kernel, opener
from gpukmeans.kernels.cpu.rows import Rows, aligned, locate, padded, read
from gpukmeans.kernels.cpu.threads import run, thread_count
from gpukmeans.kernels.partitions import Absorbed


class Absorbing(Rows):
    """The arguments of `_absorb`. An item is a run of groups, so no two write to one sum."""

    run: int
    width: int  # d, rounded up to whole vectors
    labels: I32  # (n,)
    groups: F64  # (m, 4, width) means, scales, sums and squares
    sizes: I64  # (m,)
    masses: F64  # (m,)
    joined: I32  # (n,)
    scratch: F64  # (threads, width + 8)


_open = opener(Absorbing)


@Kernel
def _absorb(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    d, width = job.d, job.width
    buffer = simd.advance(job.scratch, thread * (width + 8))
    for i in range(job.n):
        label = job.labels[i]
        if not first * job.run <= label < end * job.run:
            continue
        row, form = locate(job, 0, i, d, buffer)
        group, distance = simd.advance(job.groups, 4 * width * label), simd.zeros8()
        for j in range(0, d, 8):
            gaps = read(row, form, j, d) - simd.load8(group, j)
            distance = distance + gaps * gaps * simd.load8(group, width + j)
        if simd.total(distance) <= 1.0:
            weight = job.weights[i] if job.weighted else 1.0
            job.joined[i] = 1
            job.sizes[label] += 1
            job.masses[label] += weight
            sums, squares = simd.advance(group, 2 * width), simd.advance(group, 3 * width)
            for j in range(0, d, 8):
                gaps = read(row, form, j, d) - simd.load8(group, j)
                simd.store(sums, j, simd.load8(sums, j) + gaps * weight)
                simd.store(squares, j, simd.load8(squares, j) + gaps * gaps * weight)


def absorb(
    X: HostArray,
    weights: HostArray | None,
    labels: HostArray,
    means: HostArray,
    scales: HostArray | None,
) -> Absorbed:
    """See `GenericKernels.absorb`."""
    job, (m, d) = Absorbing(X, weights), means.shape
    cost = job.n * (8 + d)
    threads = thread_count(cost)
    job.run, job.width = -(-m // threads), padded(d, 8)
    job.labels, job.joined = np.ascontiguousarray(labels, np.int32), np.zeros(job.n, np.int32)
    job.sizes, job.masses = np.zeros(m, np.int64), np.zeros(m)
    job.groups = aligned((m, 4, job.width), np.float64)
    groups = job.groups[..., :d]
    groups[:, 0], groups[:, 1] = means, 0.0 if scales is None else scales
    job.reserve(scratch=threads * (job.width + 8))
    run(_absorb, job, threads, cost, threads)
    return Absorbed(job.joined > 0, job.sizes, job.masses, groups[:, 2], groups[:, 3])
