"""The centres' norms in two parts, and the costs that follow from them. See `SparseDistances`."""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F64, I64, Kernel, opener
from gpukmeans.kernels.cpu.runtime.threads import run, thread_count
from gpukmeans.kernels.cpu.sparse.rows import Matrix, column, eight, one
from gpukmeans.kernels.sparse.rows import SparseRows


class Costs(Matrix):
    """The arguments of this module's kernels."""

    k: int
    centers: F64  # (k, d), or float32 with `single_centers`
    single_centers: int
    norms: F64  # (3, k) R, and the two parts of ‖c‖²
    rows: I64
    chosen: I64
    out: F64

    def __init__(self, X: SparseRows, centers: HostArray) -> None:
        """Find the norms of dense (k, d) centres."""
        super().__init__(X)
        self.k, self.centers, self.single_centers = len(centers), centers, centers.itemsize == 4
        self.norms = np.empty((3, self.k))
        run(_norms, self, self.k, centers.size, thread_count(centers.size))

    def between(self, rows: HostArray, chosen: HostArray) -> HostArray:
        """Return the squared distance from each of `rows` to the centre chosen for it."""
        self.rows, self.chosen = np.ascontiguousarray(rows), np.ascontiguousarray(chosen)
        result = self.out = np.empty(len(rows))
        cost = len(rows) * (20 + 6 * len(self.data) / (len(self.indptr) - 1))
        run(_costs, self, len(rows), cost, thread_count(cost))
        return result


_open = opener(Costs)


@Kernel
def _norms(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    d = job.d
    for j in range(first, end):
        rough = high = low = simd.zeros8()
        for start in range(0, d, 8):
            values = eight(job.centers, job.single_centers, j * d + start, d - start)
            rough = rough + values * values
        rounder = job.norms[j] = 2 * simd.total(rough)
        for start in range(0, d, 8):
            values = eight(job.centers, job.single_centers, j * d + start, d - start)
            part = (values * values + rounder) - rounder
            high, low = high + part, low + (values * values - part)
        job.norms[job.k + j], job.norms[2 * job.k + j] = simd.total(high), simd.total(low)


@Kernel
def _costs(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    for item in range(first, end):
        i, j = job.rows[item], job.chosen[item]
        rounder, inside, high, low = job.norms[j], 0.0, 0.0, 0.0
        for p in range(job.indptr[i], job.indptr[i + 1]):
            value = one(job.centers, job.single_centers, j * job.d + column(job, p))
            gap, part = one(job.data, job.single, p) - value, (value * value + rounder) - rounder
            inside, high, low = inside + gap * gap, high + part, low + (value * value - part)
        job.out[item] = inside + ((job.norms[job.k + j] - high) + (job.norms[2 * job.k + j] - low))
