"""The exact sums of clusters whose labels are given."""

from __future__ import annotations

import numpy as np

from gpukmeans.arrays import HostArray
from gpukmeans.kernels.cpu import simd
from gpukmeans.kernels.cpu.assign import CpuAssigner
from gpukmeans.kernels.cpu.jit import Kernel
from gpukmeans.kernels.cpu.rows import aligned, padded
from gpukmeans.kernels.cpu.state import open_state
from gpukmeans.kernels.cpu.sums import relabel
from gpukmeans.kernels.cpu.threads import run

CHUNK = 512
PITCH = CHUNK + 2 * simd.WIDTH  # `relabel` writes a vector past a list's end


@Kernel
def _total(address: int, thread: int, first: int, end: int) -> None:
    job = open_state(address)
    rows = simd.advance(job.ints, 2 * thread * PITCH)
    new = simd.advance(rows, PITCH)
    for item in range(first, end):
        b, start = item // job.chunks, item % job.chunks * CHUNK
        count, labels = min(CHUNK, job.n - start), simd.advance(job.labels, b * job.n + start)
        for i in range(count):
            rows[i], new[i], labels[i] = i, labels[i], -1
        relabel(job, thread, b, start, rows, new, count)


class CpuTotaller(CpuAssigner):
    """See `Totaller`."""

    def total(self, labels: HostArray) -> HostArray:
        """See `Totaller.total`."""
        job, threads = self._job, self._threads
        self.resume(labels)
        self._plan_sums(self._block.allowance // 4)
        job.chunk, job.chunks, job.doubles_each = CHUNK, -(-job.n // CHUNK), padded(job.d + 8, 16)
        job.doubles = aligned((threads, job.doubles_each), np.float64)
        job.ints = aligned((threads, 2, PITCH), np.int32)
        run(_total, job, job.batch * job.chunks, labels.size * (20 + job.d), threads)
        return self._sums
