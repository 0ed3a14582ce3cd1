"""The exact sums of clusters whose labels are given."""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.cpu.assign.assigner import CpuAssigner
from gpukmeans.kernels.cpu.assign.planning import plan_sums
from gpukmeans.kernels.cpu.assign.state import State, open_state
from gpukmeans.kernels.cpu.assign.sums import relabel
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import Kernel
from gpukmeans.kernels.cpu.runtime.rows import padded
from gpukmeans.kernels.cpu.runtime.threads import run

CHUNK = 512
PITCH = CHUNK + 2 * simd.WIDTH  # `relabel` writes a vector past a list's end


@Kernel
def _total(address: int, thread: int, first: int, end: int) -> None:
    job = open_state(address)
    rows = simd.advance(job.ints, 2 * thread * PITCH)
    new = simd.advance(rows, PITCH)
    for item in range(first, end):
        b, start = item // job.chunks, item % job.chunks * CHUNK
        count = min(CHUNK, job.n - start)
        for i in range(count):
            rows[i], new[i] = i, job.given[b * job.n + start + i]
        relabel(job, thread, b, start, rows, new, count)


def plan_relabelling(job: State, block: Block) -> HostArray:
    """Make room for `relabel` on chunks whose labels are found elsewhere. Return the sums."""
    plan_sums(job, block, block.allowance // 4)
    job.doubles_each = padded(job.d + 8, 16)
    job.reserve(doubles=job.threads * job.doubles_each, ints=job.threads * 2 * PITCH)
    sums: HostArray = job.sums[..., : job.d + 1]
    return sums


class CpuTotaller(CpuAssigner):
    """A `Totaller` on the assigner's exact sums."""

    def total(self, labels: HostArray) -> HostArray:
        job = self._job
        if not job.summing:
            self.resume(None)
            self._sums = plan_relabelling(job, self._block)
            job.summing, job.chunk, job.chunks = True, CHUNK, -(-job.n // CHUNK)
            self._cost = 20 + job.d
        job.given = np.ascontiguousarray(labels, np.int32)
        run(_total, job, job.batch * job.chunks, labels.size * self._cost, job.threads)
        self._cost = 2  # from now on, few rows move
        return self._sums
