"""Label a few rows by measuring each against every centre, which needs no survey and no plan."""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.arrays import HostArray
from gpukmeans.kernels.cpu import simd
from gpukmeans.kernels.cpu.jit import F64, I32, Kernel, opener
from gpukmeans.kernels.cpu.rows import Rows, locate, padded, read, readable
from gpukmeans.kernels.rounding import LARGEST_VALUE

# Of n × k × (d + PAIR_COLUMNS). Beyond it, the assigner's filter repays its set-up.
MOST_WORK = 1_000_000
PAIR_COLUMNS = 16  # comparing a pair costs as much as this many more columns


class Direct(Rows):
    """The arguments of `_label`. An item is a row."""

    k: int
    width: int  # d, rounded up to whole vectors
    scratch: F64  # (k + 2, width) the centres, and then room for a row
    labels: I32
    costs: F64


_open = opener(Direct)


@Kernel
def _label(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    d, width = job.d, job.width
    values = simd.advance(job.scratch, job.k * width)
    for i in range(first, end):
        row, form = locate(job, 0, i, d, values)
        for j in range(0, d, 8):
            simd.store(values, j, read(row, form, j, d))
        label, least = 0, math.inf
        for c in range(job.k):
            lanes = simd.zeros8()
            for j in range(0, d, 8):
                difference = simd.load8(values, j) - simd.load8(job.scratch, c * width + j)
                lanes = lanes + difference * difference
            cost = simd.total(lanes)
            label, least = (c, cost) if cost < least else (label, least)
        job.labels[i], job.costs[i] = label, least


def labels_and_costs(X: HostArray, centers: HostArray) -> tuple[HostArray, HostArray] | None:
    """Return the (1, n) nearest centres and `rounding.sq_distances` to them, bit for bit.

    None leaves X to the assigner: it is a batch or too large, or a value may have to be refused.
    """
    (batch, n, d), k = X.shape, centers.shape[1]
    if batch > 1 or n * k * (d + PAIR_COLUMNS) > MOST_WORK or not readable(X):
        return None
    job = Direct(X)
    job.k, job.width = k, padded(d, 8)
    job.scratch = np.zeros((k + 2, job.width))
    job.scratch[:k, :d] = centers[0]
    labels = job.labels = np.empty((1, n), np.int32)
    costs = job.costs = np.empty((1, n))
    _label.compiled(job.address, 0, 0, n)
    return (labels, costs) if costs.max() <= LARGEST_VALUE else None
