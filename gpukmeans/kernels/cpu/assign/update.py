"""Move each centre to the mean of its cluster, with the generic updater's bits."""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray
from gpukmeans.kernels.contract import Block, Report, Totals, Update
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F64, I64, Kernel, Struct, inlined, opener
from gpukmeans.kernels.cpu.runtime.rows import padded
from gpukmeans.kernels.cpu.runtime.threads import run, thread_count
from gpukmeans.kernels.grid import MEAN_ROUNDING


class Means(Struct):
    """The arguments of `_move`. An item is a cluster."""

    k: int
    d: int
    pitch: int  # d, rounded up to whole vectors
    parts: int
    limbs: int
    part_stride: int
    width: int  # from one limb to the next
    one: float
    single: int  # centres are float32
    units: F64  # (limbs,)
    sums: I64  # (parts, batch, k, limbs, width)
    origin: F64  # (batch, pitch)
    running: I64  # (batch,)
    centers: F64  # (batch, k, pitch), replaced by the new ones
    clusters: int  # batch × k
    figures: F64  # (3, batch, k) weights, shifts and potentials


open_means = opener(Means)


@inlined
def _join(job: Means, cluster: int, column: int) -> simd.Vector:
    """Return `Grid.join` of eight columns."""
    total = simd.zeros8()
    for limb in range(job.limbs - 1, -1, -1):
        cell = (cluster * job.limbs + limb) * job.width + column
        units = simd.load8(job.sums, cell)
        for part in range(1, job.parts):
            units = units + simd.load8(job.sums, part * job.part_stride + cell)
        total = total + simd.int_to_float64(units) * job.units[limb]
    return total


@inlined
def move_center(job: Means, cluster: int) -> None:
    """Move one centre, and set its figures."""
    d, pitch = job.d, job.pitch
    b = cluster // job.k
    weight = job.figures[cluster] = simd.lane(_join(job, cluster, d & -8), d % 8) / job.one
    movable = job.running[b] != 0 and weight > 0
    shift = potential = simd.zeros8()
    for j in range(0, d, 8):
        cell = cluster * pitch + j
        total = _join(job, cluster, j)
        new = old = simd.load8(job.centers, cell)
        if movable:
            mean = total / weight
            far = simd.magnitude(mean - old) > simd.magnitude(mean) * MEAN_ROUNDING
            new = simd.where(far, mean, old)
        if job.single:
            new = simd.to_float64(simd.to_float32(new))
        origin = simd.load8(job.origin, b * pitch + j)
        simd.store(job.centers, cell, new)
        inside = simd.lane_numbers8() < d - j
        shift = shift + simd.where(inside, (new - old) * (new - old), 0.0)
        term = (old - origin) * ((old + origin) * weight - total * 2.0)
        potential = potential + simd.where(inside, term, 0.0)
    job.figures[job.clusters + cluster] = simd.total(shift)
    job.figures[2 * job.clusters + cluster] = simd.total(potential)


@Kernel
def _move(address: int, thread: int, first: int, end: int) -> None:
    job = open_means(address)
    for cluster in range(first, end):
        move_center(job, cluster)


class CpuUpdater:
    """An `Updater` that moves each centre in one pass over its sums."""

    def __init__(self, block: Block, k: int) -> None:
        batch, _, d = block.X.shape
        job = self._job = Means()
        job.k, job.d, job.limbs, job.one = k, d, block.grid.limbs, block.grid.one
        job.units = np.array(block.grid.units)
        pitch = job.pitch = padded(d, 8)
        job.origin = np.zeros((batch, pitch))
        job.origin[:, :d] = block.stats.origin
        job.running, job.figures = np.zeros(batch, np.int64), np.empty((3, batch, k))
        job.clusters, job.centers = batch * k, np.zeros((batch, k, pitch))
        self._centers = job.centers[..., :d]
        job.single, job.width = False, padded(d + 1, 8)
        self._none_empty = np.zeros(batch, bool)
        self._adopted: HostArray | None = None

    def __call__(self, totals: Totals, centers: Array, running: HostArray) -> Update:
        job = self._job
        if totals.sums is not self._adopted:
            self._adopt(totals.sums)
        if job.single != (centers.itemsize == 4):
            job.single = not job.single
        job.running[...], self._centers[...] = running, centers
        cost = job.sums.size
        run(_move, job, job.clusters, cost, thread_count(cost))
        figures = job.figures.copy()
        weights = figures[0]
        report = Report(weights, figures[1], figures[2], totals.moved.copy())
        has_empty = self._none_empty
        if np.count_nonzero(weights) < weights.size:
            has_empty = running & ~weights.all(axis=1)
        return Update(self._centers.astype(centers.dtype), has_empty, lambda: report)

    def reading(self, sums: HostArray, dtype: str) -> Means:
        """Return the job for kernels that call `move_center` on an assigner's `sums`."""
        self._adopt(sums)
        self._job.single = dtype == "float32"
        return self._job

    def _adopt(self, sums: HostArray) -> None:
        """Read `sums` in place if it is padded as the assigner's are, and otherwise a copy."""
        job, strides, shape = self._job, sums.strides, sums.shape
        nested = all(strides[i] == strides[i + 1] * shape[i + 1] for i in range(3))
        if nested and strides[3:] == (8 * job.width, 8):
            self._adopted = job.sums = sums
        else:
            self._adopted, job.sums = None, np.zeros((*shape[:4], job.width), np.int64)
            job.sums[..., : shape[4]] = sums
        job.parts, job.part_stride = len(sums), job.clusters * job.limbs * job.width
