"""Exact squared distances between listed pairs of a row and a centre."""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.exact import sq_distance
from gpukmeans.kernels.cpu.runtime.jit import F64, I32, I64, Kernel, opener
from gpukmeans.kernels.cpu.runtime.rows import PREFETCH_ROWS, Rows, aligned, locate, prefetch_row
from gpukmeans.kernels.cpu.runtime.threads import run, thread_count


class Listed(Rows):
    """The arguments of `_measure`. An item is a pair."""

    centers: F64  # (k, d)
    rows: I64  # (pairs,)
    chosen: I32
    costs: F64
    scratch: F64  # (threads, d + 16)


_open = opener(Listed)


@Kernel
def _measure(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    d = job.d
    buffer = simd.advance(job.scratch, thread * (d + 16))
    for i in range(first, end):
        prefetch_row(job, 0, job.rows[min(i + PREFETCH_ROWS, end - 1)])
        row, form = locate(job, 0, job.rows[i], d, buffer)
        job.costs[i] = sq_distance(row, form, simd.advance(job.centers, job.chosen[i] * d), d)


def listed_costs(X: HostArray, centers: HostArray, rows: HostArray, chosen: HostArray) -> HostArray:
    """Return `sq_distances` from each of one problem's `rows` to the centre chosen for it."""
    job = Listed(X)
    job.centers = aligned(centers.shape, np.float64)
    job.centers[...] = centers
    job.rows = np.ascontiguousarray(rows, np.int64)
    job.chosen = np.ascontiguousarray(chosen, np.int32)
    costs = job.costs = np.empty(len(rows))
    cost = len(rows) * (8 + job.d // 2)
    threads = thread_count(cost)
    job.reserve(scratch=threads * (job.d + 16))
    run(_measure, job, len(rows), cost, threads)
    return costs
