"""Send each row down a binary tree of centres, reading it once."""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.exact import norm_cost, sq_distances_to_two
from gpukmeans.kernels.cpu.runtime.jit import F64, I32, I64, Kernel, opener
from gpukmeans.kernels.cpu.runtime.rows import Rows, aligned, locate, padded
from gpukmeans.kernels.cpu.runtime.threads import run, thread_count
from gpukmeans.kernels.distance import Norm

L1, LINF = int(Norm.L1), int(Norm.LINF)


class Descent(Rows):
    """The arguments of `_descend`. An item is a row."""

    norm: int
    width: int  # d, rounded up to whole vectors
    pairs: F64  # (splits, 2, width)
    children: I64  # (splits, 2)
    labels: I32  # (n,)
    scratch: F64  # (threads, width + 8)


_open = opener(Descent)


@Kernel
def _descend(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    d, width = job.d, job.width
    buffer = simd.advance(job.scratch, thread * (width + 8))
    for i in range(first, end):
        row, form = locate(job, 0, i, d, buffer)
        split = 0
        while split >= 0:
            pair = simd.advance(job.pairs, 2 * split * width)
            if job.norm < L1:
                left, right = sq_distances_to_two(row, form, pair, width, d)
            else:
                left = norm_cost(row, form, pair, d, job.norm == LINF)
                right = norm_cost(row, form, simd.advance(pair, width), d, job.norm == LINF)
            side = right < left
            split = job.children[2 * split + side]
        job.labels[i] = ~split


def descend(norm: Norm, X: HostArray, pairs: HostArray, children: HostArray) -> HostArray:
    """Return each row's leaf. Distances have the bits of `Distance.costs`."""
    _, n, d = X.shape
    job = Descent(X)
    job.norm, job.width = norm, padded(d, 8)
    job.pairs = aligned((pairs.shape[1], job.width), np.float64)
    job.pairs[:, :d] = pairs[0]
    job.children = np.ascontiguousarray(children, np.int64)
    labels = job.labels = np.empty((1, n), np.int32)
    cost = n * (32 + d // 2) * math.log2(len(children) + 1)
    threads = thread_count(cost)
    job.scratch = aligned((threads, job.width + 8), np.float64)
    run(_descend, job, n, cost, threads)
    return labels
