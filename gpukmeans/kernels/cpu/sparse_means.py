"""Total the clusters of sparse rows, and turn totals into centres with the dense kernels' bits.

With many columns, a pass over the centres costs as much as one over the rows. So centres are read
and written in their own dtype, runs of zeros are skipped, and unit length is part of the same call.
"""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.arrays import Array, HostArray
from gpukmeans.kernels.base import Block, Report, Totals, Update
from gpukmeans.kernels.cpu import simd
from gpukmeans.kernels.cpu.jit import F64, I32, I64, Kernel, inlined, opener, routine
from gpukmeans.kernels.cpu.sparse_rows import Matrix, column, eight, one, put_eight
from gpukmeans.kernels.cpu.threads import run, thread_count
from gpukmeans.kernels.grid import MEAN_ROUNDING


class Clusters(Matrix):
    """The arguments of this module's kernels. An item is a cluster."""

    k: int
    limbs: int
    one: float
    units: F64  # (limbs,)
    scales: F64  # their reciprocals
    sums: I64  # (k, limbs, d + 1)
    weights: F64  # (n,)
    weighted: int
    count: int  # of rows that move
    rows: I64  # (count,)
    left: I32  # (count,) their old labels
    joined: I32  # and their new ones
    old: F64  # (k, d), or float32 with `single_centers`
    new: F64  # likewise, and zero at first
    single_centers: int
    running: int
    spherical: int
    figures: F64  # (3, k) weights, shifts and potentials

    def __init__(self, block: Block, k: int, spherical: bool = False) -> None:
        super().__init__(block.X)
        self.k, self.limbs, self.one, self.spherical = (
            k,
            block.grid.limbs,
            block.grid.one,
            spherical,
        )
        self.units = np.array(block.grid.units)
        self.scales, self.weighted = 1 / self.units, block.weights is not None
        self.weights = None if block.weights is None else np.ascontiguousarray(block.weights)

    def move(self, sums: HostArray, rows: HostArray, old: HostArray, new: HostArray) -> None:
        """Take `rows` out of the sums of their old clusters, if any, and into the new ones'."""
        self.sums, self.count, self.rows, self.left, self.joined = sums, len(rows), rows, old, new
        cost = len(rows) * (1 + len(self.data) / (len(self.indptr) - 1)) * 8 * self.limbs
        run(_move, self, self.k, cost, thread_count(cost))

    def __call__(self, totals: Totals, centers: Array, running: HostArray) -> Update:
        """See `Updater`."""
        parts = totals.sums
        self.sums = np.ascontiguousarray(parts[0] if len(parts) == 1 else parts.sum(axis=0))
        self.old, self.new = np.ascontiguousarray(centers), np.zeros(centers.shape, centers.dtype)
        self.single_centers, self.running = centers.itemsize == 4, bool(running[0])
        self.figures, cost = np.empty((3, 1, self.k)), self.sums.size
        run(_update, self, self.k, cost, thread_count(cost))
        weights, shifts, potentials = self.figures
        report, new = Report(weights, shifts, potentials, totals.moved.copy()), self.new
        self.old = self.new = None
        return Update(new, running > weights.all(axis=1), lambda: report)


_open = opener(Clusters)


@inlined
def _add(job: Clusters, cell: int, value: float, sign: int) -> None:
    """Add the limbs of `Grid.split` to the sums, or take them away."""
    for limb in range(job.limbs):
        whole = np.rint(value * job.scales[limb])
        job.sums[cell + limb * (job.d + 1)] += sign * int(whole)
        value -= whole * job.units[limb]


@routine
def _add_row(job: Clusters, i: int, j: int, sign: int) -> None:
    weight, cell = job.weights[i] if job.weighted else 1.0, j * job.limbs * (job.d + 1)
    for p in range(job.indptr[i], job.indptr[i + 1]):
        _add(job, cell + column(job, p), one(job.data, job.single, p) * weight, sign)
    _add(job, cell + job.d, job.one * weight, sign)


@Kernel
def _move(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    for item in range(job.count):
        if first <= job.joined[item] < end:
            _add_row(job, job.rows[item], job.joined[item], 1)
        if first <= job.left[item] < end:
            _add_row(job, job.rows[item], job.left[item], -1)


@inlined
def _join(job: Clusters, j: int, start: int, left: int) -> simd.Vector:
    """Return `Grid.join` of the `left` columns from `start` on, or of eight if there are more."""
    total = simd.zeros8()
    for limb in range(job.limbs - 1, -1, -1):
        cell, whole = (j * job.limbs + limb) * (job.d + 1) + start, simd.lane_numbers8() & 0
        if left >= 8:
            whole = simd.load8(job.sums, cell)
        else:
            for lane in range(left):
                whole = simd.where(simd.lane_numbers8() == lane, job.sums[cell + lane], whole)
        total = total + simd.int_to_float64(whole) * job.units[limb]
    return total


@inlined
def _rounded(job: Clusters, values: simd.Vector) -> simd.Vector:
    return simd.to_float64(simd.to_float32(values)) if job.single_centers else values


@routine
def _to_sphere(job: Clusters, j: int, size: float) -> float:
    """Bring a new centre whose largest value is `size` to unit length, and return its shift."""
    d, single = job.d, job.single_centers
    squares = shift = simd.zeros8()
    for start in range(0, d, 8):
        new = eight(job.new, single, j * d + start, d - start)
        if simd.bits(new != 0.0):
            new = new / size
            squares = squares + new * new
    length = math.sqrt(simd.total(squares))
    for start in range(0, d, 8):
        at, left = j * d + start, d - start
        new, old = eight(job.new, single, at, left), eight(job.old, single, at, left)
        if simd.bits((new != 0.0) | (old != 0.0)):
            new = _rounded(job, new / size / length) if size > 0 else old
            put_eight(job.new, single, at, left, new)
            shift = shift + (new - old) * (new - old)
    total: float = simd.total(shift)
    return total


@Kernel
def _update(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    d, single = job.d, job.single_centers
    for j in range(first, end):
        weight = job.figures[j] = simd.lane(_join(job, j, d, 1), 0) / job.one
        movable, changed = job.running != 0 and weight > 0, 0
        shift = potential = largest = simd.zeros8()
        for start in range(0, d, 8):
            total = _join(job, j, start, d - start)
            new = old = eight(job.old, single, j * d + start, d - start)
            if simd.bits((total != 0.0) | (old != 0.0)) == 0:
                continue
            if movable:
                mean = total / weight
                far = simd.magnitude(mean - old) > simd.magnitude(mean) * MEAN_ROUNDING
                new = _rounded(job, simd.where(far, mean, old))
            put_eight(job.new, single, j * d + start, d - start, new)
            changed |= simd.bits(new != old)
            largest = simd.maximum(simd.magnitude(new), largest)
            shift = shift + (new - old) * (new - old)
            potential = potential + old * (old * weight - total * 2.0)
        job.figures[job.k + j], job.figures[2 * job.k + j] = (
            simd.total(shift),
            simd.total(potential),
        )
        if job.spherical and changed:
            job.figures[job.k + j] = _to_sphere(job, j, simd.greatest(largest))
