"""Exact squared distances from rows to their labelled centres."""

from __future__ import annotations

import numpy as np

from gpukmeans.arrays import HostArray
from gpukmeans.kernels.cpu import simd
from gpukmeans.kernels.cpu.jit import F64, Kernel
from gpukmeans.kernels.cpu.rows import aligned, locate, sq_distance
from gpukmeans.kernels.cpu.state import State, open_state
from gpukmeans.kernels.cpu.threads import run


@Kernel
def _distances(address: int, thread: int, first: int, end: int) -> None:
    job = open_state(address)
    d, labels, out = job.d, job.labels, job.distances
    buffer: F64 = simd.advance(job.doubles, thread * job.doubles_each)
    for item in range(first, end):
        b, start = item // job.chunks, item % job.chunks * job.chunk
        centers, base = simd.advance(job.targets, b * job.k * d), b * job.n
        for i in range(start, min(start + job.chunk, job.n)):
            row, form = locate(job, b, i, d, buffer)
            out[base + i] = sq_distance(row, form, simd.advance(centers, labels[base + i] * d), d)


def labelled_distances(job: State, centers: HostArray, threads: int) -> HostArray:
    """See `Assigner.costs`."""
    job.targets = aligned(centers.shape, np.float64)
    job.targets[...] = centers
    result = job.distances = np.empty(job.labels.shape)
    run(_distances, job, job.batch * job.chunks, result.size * (8 + job.d // 2), threads)
    job.targets = job.distances = None
    return result
