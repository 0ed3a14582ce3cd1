"""Exact squared distances from rows to their labelled centres."""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.cpu.assign.state import State, open_state
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.exact import sq_distance
from gpukmeans.kernels.cpu.runtime.jit import F64, Kernel, routine
from gpukmeans.kernels.cpu.runtime.rows import aligned, locate, padded
from gpukmeans.kernels.cpu.runtime.threads import run

CHUNK_VALUES = 2**14


@routine
def measure_chunk(job: State, thread: int, b: int, start: int, centers: F64) -> None:
    """Set a chunk's `distances`, to the `centers` of all problems."""
    d = job.d
    labels = job.labels
    out = job.distances
    base = b * job.n
    buffer: F64 = simd.advance(job.doubles, thread * job.doubles_each)
    own = simd.advance(centers, b * job.k * d)
    for i in range(start, min(start + job.chunk, job.n)):
        row, form = locate(job, b, i, d, buffer)
        out[base + i] = sq_distance(row, form, simd.advance(own, labels[base + i] * d), d)


@Kernel
def _distances(address: int, thread: int, first: int, end: int) -> None:
    job = open_state(address)
    for item in range(first, end):
        measure_chunk(job, thread, item // job.chunks, item % job.chunks * job.chunk, job.targets)


def labelled_distances(job: State, centers: HostArray) -> HostArray:
    """Return each row's squared distance to its labelled centre."""
    if not job.chunk:  # the labels were given, so nothing has been planned
        job.chunk, job.doubles_each = max(1, CHUNK_VALUES // job.d), padded(job.d + 8, 16)
        job.chunks = -(-job.n // job.chunk)
        job.reserve(doubles=job.threads * job.doubles_each)
    job.targets = aligned(centers.shape, np.float64)
    job.targets[...] = centers
    result = job.distances = np.empty(job.labels.shape)
    run(_distances, job, job.batch * job.chunks, result.size * (8 + job.d // 2), job.threads)
    job.targets = job.distances = None
    return result
