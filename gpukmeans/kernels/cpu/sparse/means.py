"""Total the clusters of sparse rows, and turn totals into centres with the dense kernels' bits.

A cluster uses few of the columns, and a pass over all k × d values would cost more than labelling
the rows. So each cluster has a bit for each column in which its sum or its centre may not be zero.
An update visits only the vectors that hold such a column, and writes the next step's table too.
"""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F64, I32, I64, Kernel, inlined, opener
from gpukmeans.kernels.cpu.runtime.rows import aligned, padded
from gpukmeans.kernels.cpu.runtime.threads import run, thread_count
from gpukmeans.kernels.cpu.sparse.rows import Matrix, column, eight, one, put_eight, put_one
from gpukmeans.kernels.cpu.sparse.scores import Product
from gpukmeans.kernels.grid import MEAN_ROUNDING


class Clusters(Matrix):
    """The sums of k clusters, and the arguments of this module's kernels. An item is a cluster."""

    k: int
    limbs: int
    one: float
    units: F64  # (limbs,)
    scales: F64  # their reciprocals
    width: int  # d + 1, rounded up to whole vectors
    sums: I64  # (k, limbs, width)
    words: int
    support: I64  # (k, words) bits
    settled: I32  # (k,) the latest update left the centre as it was, and no row has moved since
    weights: F64  # (n,)
    weighted: int

    count: int  # of rows that move
    rows: I64  # (count,)
    left: I32  # (count,) their old labels
    joined: I32  # and their new ones

    old: F64  # (k, d), or float32 with `single_centers`
    new: F64  # likewise
    single_centers: int
    running: int
    spherical: int
    figures: F64  # (3, k) weights, shifts and potentials
    starts: I64  # (threads, 8 × words) of the vectors that a cluster uses
    table: F64  # see `Product`
    pitch: int
    line_of: I32
    center_norms: F64

    def __init__(self, block: Block, k: int) -> None:
        super().__init__(block.X)
        self.k, self.limbs, self.one = k, block.grid.limbs, block.grid.one
        self.units, self.words = np.array(block.grid.units), self.d // 64 + 1
        self.scales, self.weighted = 1 / self.units, block.weights is not None
        self.weights = None if block.weights is None else np.ascontiguousarray(block.weights)
        self.width = padded(self.d + 1, 8)
        self.sums, self.figures = aligned((k, self.limbs, self.width), np.int64), np.empty((3, k))
        self.support, self.settled = np.zeros((k, self.words), np.int64), np.zeros(k, np.int32)
        self.starts = np.empty((min(k, thread_count(self._cost())), 8 * self.words), np.int64)

    def move(self, rows: HostArray, old: HostArray, new: HostArray) -> None:
        """Take `rows` out of the sums of their old clusters, if any, and into the new ones'."""
        self.count, self.rows, self.left, self.joined = len(rows), rows, old, new
        cost = len(rows) * (self.k + 16 * self.limbs * len(self.data) / (len(self.indptr) - 1))
        run(_move, self, self.k, cost, thread_count(cost))

    def include(self, centers: HostArray) -> None:
        """Set the bits for dense (1, k, d) centres that did not come from `update`."""
        self.old, self.single_centers = centers, centers.itemsize == 4
        self.settled[:] = False
        run(_include, self, self.k, centers.size, thread_count(centers.size))

    def fill(self, product: Product) -> None:
        """Make updates write to `product`, whose table must be zero."""
        self.table, self.pitch = product.table, product.pitch
        self.line_of, self.center_norms = product.line_of, product.center_norms

    def update(self, centers: HostArray, running: bool, spherical: bool) -> HostArray:
        """Return the new centres, and leave the report in `figures`."""
        new = np.empty_like(centers) if running else centers
        self.old, self.new, self.running, self.spherical = centers, new, running, spherical
        self.single_centers = centers.itemsize == 4
        run(_update, self, self.k, self._cost(), len(self.starts))
        self.old = None
        return new

    def _cost(self) -> int:
        return self.k * self.d // 2 + 8 * min(self.k * self.d, len(self.data))


_open = opener(Clusters)


@inlined
def _add(job: Clusters, limbs: int, cell: int, value: float, sign: int) -> None:
    """Add the limbs of `Grid.split` to a cell of the sums, or take them away."""
    for limb in range(limbs):
        whole = np.rint(value * job.scales[limb])
        job.sums[cell + limb * job.width] += sign * int(whole)
        value -= whole * job.units[limb]


@inlined
def _add_row(job: Clusters, limbs: int, i: int, j: int, sign: int) -> None:
    weight = job.weights[i] if job.weighted else 1.0
    cell = j * limbs * job.width
    for p in range(job.indptr[i], job.indptr[i + 1]):
        where = column(job, p)
        for limb in range(limbs):
            simd.prefetch(simd.address_of(job.sums) + 8 * (cell + limb * job.width + where))
        job.support[j * job.words + (where >> 6)] |= 1 << (where & 63)
    for p in range(job.indptr[i], job.indptr[i + 1]):
        _add(job, limbs, cell + column(job, p), one(job.data, job.single, p) * weight, sign)
    _add(job, limbs, cell + job.d, job.one * weight, sign)


@Kernel
def _move(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    for j in range(first, end):  # one cluster's sums at a time stay in cache
        for item in range(job.count):
            sign = int(job.joined[item] == j) - int(job.left[item] == j)
            if sign == 0:
                continue
            job.settled[j] = False
            if job.limbs == 1:  # constants unroll the loop over limbs
                _add_row(job, 1, job.rows[item], j, sign)
            elif job.limbs == 2:
                _add_row(job, 2, job.rows[item], j, sign)
            else:
                _add_row(job, job.limbs, job.rows[item], j, sign)


@Kernel
def _include(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    for j in range(first, end):
        for start in range(0, job.d, 8):
            values = eight(job.old, job.single_centers, j * job.d + start, job.d - start)
            job.support[j * job.words + (start >> 6)] |= simd.bits(values != 0.0) << (start & 63)


@inlined
def _join(job: Clusters, j: int, start: int) -> simd.Vector:
    """Return `Grid.join` of eight columns."""
    total = simd.zeros8()
    cell = j * job.limbs * job.width + start
    for limb in range(job.limbs - 1, -1, -1):
        whole = simd.int_to_float64(simd.load8(job.sums, cell + limb * job.width))
        total = total + whole * job.units[limb]
    return total


@inlined
def _list_vectors(job: Clusters, j: int, starts: I64) -> int:
    count = 0
    for word in range(job.words):
        found = job.support[j * job.words + word]
        for shift in range(0, 64 if found else 0, 8):
            starts[count] = 64 * word + shift
            count += (found >> shift & 255) != 0
    return count


@inlined
def _rounded(job: Clusters, values: simd.Vector) -> simd.Vector:
    return simd.to_float64(simd.to_float32(values)) if job.single_centers else values


@inlined
def _begin(job: Clusters, j: int) -> None:
    """Copy a settled centre, or clear any other, which also brings it into the cache."""
    single = job.single_centers
    at = j * job.d
    settled = job.settled[j]
    for start in range(0, job.d, 8):
        values = eight(job.old, single, at + start, job.d - start) if settled else simd.zeros8()
        put_eight(job.new, single, at + start, job.d - start, values)


@inlined
def _to_mean(job: Clusters, j: int, starts: I64, count: int) -> float:
    """Report a cluster and write its mean. Return the largest value, or -1 if it has not moved."""
    d, single, changed = job.d, job.single_centers, 0
    weight = job.figures[j] = simd.lane(_join(job, j, d & -8), d & 7) / job.one
    potential = largest = simd.zeros8()
    for p in range(count):
        at, left = j * d + starts[p], d - starts[p]
        total = simd.where(simd.lane_numbers8() < left, _join(job, j, starts[p]), 0.0)
        old = eight(job.old, single, at, left)
        potential = potential + old * (old * weight - total * 2.0)
        if job.running:
            mean = total / weight if weight > 0 else old
            far = simd.magnitude(mean - old) > simd.magnitude(mean) * MEAN_ROUNDING
            new = _rounded(job, simd.where(far, mean, old))
            put_eight(job.new, single, at, left, new)
            changed |= simd.bits(new != old)
            largest = simd.maximum(simd.magnitude(new), largest)
    job.figures[job.k + j] = 0.0
    job.figures[2 * job.k + j] = simd.total(potential)
    return simd.greatest(largest) if changed else -1.0


@inlined
def _to_sphere(job: Clusters, j: int, starts: I64, count: int, size: float) -> None:
    """Bring a mean whose largest value is `size` to unit length. With none, keep the old centre."""
    d = job.d
    single = job.single_centers
    squares = simd.zeros8()
    for p in range(count):
        new = eight(job.new, single, j * d + starts[p], d - starts[p]) / size
        squares = squares + new * new
    length = math.sqrt(simd.total(squares))
    for p in range(count):
        at, left = j * d + starts[p], d - starts[p]
        new = eight(job.new, single, at, left) / size / length
        put_eight(job.new, single, at, left, new if size > 0 else eight(job.old, single, at, left))


@inlined
def _measure(job: Clusters, j: int, starts: I64, count: int) -> None:
    d, single, changed = job.d, job.single_centers, 0
    shift = norm = simd.zeros8()
    for p in range(count):
        at, left = j * d + starts[p], d - starts[p]
        new, old = eight(job.new, single, at, left), eight(job.old, single, at, left)
        shift, norm = shift + (new - old) * (new - old), norm + new * new
        changed |= simd.bits(new != old)
    job.figures[job.k + j], job.center_norms[j] = simd.total(shift), simd.total(norm)
    job.settled[j] = changed == 0


@inlined
def _tabulate(job: Clusters, j: int) -> None:
    """Copy a new centre to the table, and clear the bits of columns that it has left."""
    single = job.single_centers
    for word in range(job.words):
        found = job.support[j * job.words + word]
        while found:
            where = 64 * word + simd.lowest_bit(found)
            value = one(job.new, single, j * job.d + where)
            found = found & (found - 1)
            if job.line_of[where] >= 0:
                put_one(job.table, single, job.line_of[where] * job.pitch + j, value)
            if value == 0 and simd.lane(_join(job, j, where & -8), where & 7) == 0:
                job.support[j * job.words + word] &= ~(1 << (where & 63))


@Kernel
def _update(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    starts = simd.advance(job.starts, thread * 8 * job.words)
    for j in range(first, end):
        if job.running:
            _begin(job, j)
        if job.settled[j]:
            continue
        count = _list_vectors(job, j, starts)
        size = _to_mean(job, j, starts, count)
        if job.spherical and size >= 0:
            _to_sphere(job, j, starts, count, size)
        if job.running:
            _measure(job, j, starts, count)
            _tabulate(job, j)
