"""Move each centre to the mean of its cluster, with the generic updater's bits."""

from __future__ import annotations

import numpy as np

from gpukmeans.arrays import Array, HostArray
from gpukmeans.kernels.base import Block, Report, Totals, Update
from gpukmeans.kernels.cpu.jit import F64, I64, Kernel, Struct, inlined, opener
from gpukmeans.kernels.cpu.threads import run, thread_count
from gpukmeans.kernels.grid import MEAN_ROUNDING


class Means(Struct):
    """The arguments of `_move`. An item is a cluster."""

    k: int
    d: int
    parts: int
    limbs: int
    part_stride: int
    width: int  # from one limb to the next
    one: float
    single: int  # centres are float32
    units: F64  # (limbs,)
    sums: I64  # (parts, batch, k, limbs, width)
    origin: F64  # (batch, d)
    running: I64  # (batch,)
    centers: F64  # (batch, k, d), replaced by the new ones
    weights: F64  # (batch, k)
    steps: F64  # (batch, k, d) terms of the shifts
    potentials: F64  # (batch, k, d) terms of the potentials


_open = opener(Means)


@inlined
def _join(job: Means, cluster: int, column: int) -> float:
    """See `Grid.join`."""
    total = 0.0
    for limb in range(job.limbs - 1, -1, -1):
        units = 0
        for part in range(job.parts):
            cell = (cluster * job.limbs + limb) * job.width + column
            units += job.sums[part * job.part_stride + cell]
        total += units * job.units[limb]
    return total


@Kernel
def _move(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    d = job.d
    for cluster in range(first, end):
        b = cluster // job.k
        weight = job.weights[cluster] = _join(job, cluster, d) / job.one
        movable = job.running[b] != 0 and weight > 0
        for j in range(d):
            cell, total, origin = cluster * d + j, _join(job, cluster, j), job.origin[b * d + j]
            old, mean = job.centers[cell], total / weight
            new = mean if movable and abs(mean - old) > MEAN_ROUNDING * abs(mean) else old
            job.centers[cell] = np.float32(new) if job.single else new
            job.steps[cell] = (job.centers[cell] - old) * (job.centers[cell] - old)
            job.potentials[cell] = (old - origin) * (weight * (old + origin) - 2.0 * total)


class CpuUpdater:
    """See `Updater`."""

    def __init__(self, block: Block, k: int) -> None:
        batch, _, d = block.X.shape
        job = self._job = Means()
        job.k, job.d, job.limbs, job.one = k, d, block.grid.limbs, block.grid.one
        job.units = np.array(block.grid.units)
        job.origin = np.ascontiguousarray(block.frame.origin, np.float64)
        job.running, job.weights = np.zeros(batch, np.int64), np.empty((batch, k))
        job.centers, job.single = np.empty((batch, k, d)), False
        job.steps, job.potentials = self._terms = np.empty((2, batch, k, d))
        self._adopted: HostArray | None = None

    def __call__(self, totals: Totals, centers: Array, running: HostArray) -> Update:
        """See `Updater.__call__`."""
        job = self._job
        if totals.sums is not self._adopted:
            self._adopt(totals.sums)
        if job.single != (centers.itemsize == 4):
            job.single = not job.single
        job.running[...], job.centers[...] = running, centers
        cost = 4 * job.sums.size
        run(_move, job, job.weights.size, cost, thread_count(cost))
        # NumPy adds the terms, so that their order is the generic one.
        weights, (shifts, potentials) = job.weights.copy(), np.add.reduce(self._terms, axis=3)
        report = Report(weights, shifts, potentials, totals.moved.copy())
        has_empty = running > np.logical_and.reduce(weights, axis=1)
        return Update(job.centers.astype(centers.dtype), has_empty, lambda: report)

    def _adopt(self, sums: HostArray) -> None:
        """Read `sums` in place if it is dense but for spare columns, and otherwise a copy."""
        job, strides, shape = self._job, sums.strides, sums.shape
        nested = all(strides[i] == strides[i + 1] * shape[i + 1] for i in range(3))
        if nested and strides[4] == 8 and strides[3] >= 8 * shape[4]:
            self._adopted = job.sums = sums
            job.width = strides[3] // 8
        else:
            self._adopted, job.sums, job.width = None, np.ascontiguousarray(sums), shape[4]
        job.parts, job.part_stride = len(sums), job.weights.size * job.limbs * job.width
