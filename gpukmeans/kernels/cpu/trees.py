"""Send each row down a binary tree of centres, reading it once."""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.arrays import HostArray
from gpukmeans.kernels.cpu import simd
from gpukmeans.kernels.cpu.jit import F64, I32, I64, Kernel, opener
from gpukmeans.kernels.cpu.rows import Rows, aligned, locate, padded, read
from gpukmeans.kernels.cpu.threads import run, thread_count

SQUARES, SUM, LARGEST = 0, 1, 2
NORMS = {"euclidean": SQUARES, "cosine": SQUARES, "manhattan": SUM, "chebyshev": LARGEST}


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
            left = right = simd.zeros8()
            for j in range(0, d, 8):
                x = read(row, form, j, d)
                a, b = x - simd.load8(pair, j), x - simd.load8(pair, width + j)
                if job.norm == SQUARES:
                    left, right = left + a * a, right + b * b
                elif job.norm == SUM:
                    left, right = left + simd.magnitude(a), right + simd.magnitude(b)
                else:
                    left = simd.maximum(simd.magnitude(a), left)
                    right = simd.maximum(simd.magnitude(b), right)
            if job.norm == LARGEST:
                side = simd.greatest(right) < simd.greatest(left)
            else:
                side = simd.total(right) < simd.total(left)
            split = job.children[2 * split + side]
        job.labels[i] = ~split


def descend(children: HostArray, metric: str, X: HostArray, pairs: HostArray) -> HostArray:
    """See `kernels.trees.descend`. Distances have the bits of `rounding.costs`."""
    _, n, d = X.shape
    job = Descent(X)
    job.norm, job.width = NORMS[metric], padded(d, 8)
    job.pairs = aligned((pairs.shape[1], job.width), np.float64)
    job.pairs[:, :d] = pairs[0]
    job.children = np.ascontiguousarray(children, np.int64)
    labels = job.labels = np.empty((1, n), np.int32)
    cost = n * (32 + d // 2) * math.log2(len(children) + 1)
    threads = thread_count(cost)
    job.scratch = aligned((threads, job.width + 8), np.float64)
    run(_descend, job, n, cost, threads)
    return labels
