"""Label rows without surveying them first, which would read them twice.

A few rows are measured against every centre, which needs no plan either. More go to the assigner,
in a frame that is guessed from the centres.
"""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.arrays import HostArray
from gpukmeans.kernels.base import Block, Frame
from gpukmeans.kernels.cpu import simd
from gpukmeans.kernels.cpu.assign import CpuAssigner
from gpukmeans.kernels.cpu.jit import F64, I32, Kernel, opener
from gpukmeans.kernels.cpu.packing import CENTER_HEADROOM
from gpukmeans.kernels.cpu.rows import Rows, locate, padded, read
from gpukmeans.kernels.grid import Grid
from gpukmeans.kernels.origin import robust_origin
from gpukmeans.kernels.rounding import LARGEST_VALUE

# Of n × k × (d + PAIR_COLUMNS). Beyond it, the assigner's filter repays its set-up.
MOST_WORK = 1_000_000
PAIR_COLUMNS = 16  # comparing a pair costs as much as this many more columns
# A guessed frame's radius, over the centres' largest magnitude. Rows may lie CENTER_HEADROOM times
# as far again; a wider frame would leave small distances fewer digits.
HEADROOM = 2.0**10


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


def label(X: HostArray, centers: HostArray, costed: bool) -> tuple[HostArray, ...] | None:
    """See `Kernels.label`."""
    (batch, n, d), k = X.shape, centers.shape[1]
    if batch == 1 and n * k * (d + PAIR_COLUMNS) <= MOST_WORK:
        labels, costs = _measured(X, centers)
        usable = np.maximum.reduce(costs, axis=None) <= LARGEST_VALUE
    else:
        radius = np.abs(centers).max(axis=(1, 2)).astype(np.float64) * HEADROOM
        if (largest := float(radius.max()) * 2 * CENTER_HEADROOM) > LARGEST_VALUE / 2:
            return None
        origin = robust_origin(centers)
        frame = Frame(origin, radius, origin, radius, largest, largest)  # no sums are taken
        assigner = CpuAssigner(Block(X, None, frame, Grid(0, 0, 0)), k)
        labels, costs = assigner.labels, np.empty((batch, n * costed))
        usable = assigner.guess(centers, costs if costed else None)
    return ((labels, costs) if costed else (labels,)) if usable else None


def _measured(X: HostArray, centers: HostArray) -> tuple[HostArray, HostArray]:
    job, k = Direct(X), centers.shape[1]
    job.k, job.width = k, padded(job.d, 8)
    job.scratch = np.zeros((k + 2, job.width))
    job.scratch[:k, : job.d] = centers[0]
    job.labels, job.costs = np.empty((1, job.n), np.int32), np.empty((1, job.n))
    _label.compiled(job.address, 0, 0, job.n)
    return job.labels, job.costs
