"""Total the clusters of sparse rows, and turn totals into centres with the dense kernels' bits.

A cluster uses few of the columns, and a pass over all k × d values would cost more than labelling
the rows. So each cluster has a bit for each column in which its sum or its centre may not be zero,
and an update visits only those. It also writes the table and the norms that the next step needs.
"""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.arrays import HostArray
from gpukmeans.kernels.base import Block
from gpukmeans.kernels.cpu import simd
from gpukmeans.kernels.cpu.jit import F64, I32, I64, Kernel, inlined, opener
from gpukmeans.kernels.cpu.sparse_costs import split_norm
from gpukmeans.kernels.cpu.sparse_rows import (
    Matrix,
    add_in_lane,
    column,
    eight,
    one,
    put_eight,
    put_one,
)
from gpukmeans.kernels.cpu.sparse_scores import AHEAD, Product
from gpukmeans.kernels.cpu.threads import run, thread_count
from gpukmeans.kernels.grid import MEAN_ROUNDING


class Clusters(Matrix):
    """The sums of k clusters, and the arguments of this module's kernels. An item is a cluster."""

    k: int
    limbs: int
    one: float
    units: F64  # (limbs,)
    scales: F64  # their reciprocals
    sums: I64  # (k, d + 1, limbs)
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
    norms: F64  # (3, k) see `Costs`
    table: F64  # see `Product`
    pitch: int
    line_of: I32
    room: int  # d, and a vector more
    columns: I64  # (threads, room) one cluster's
    values: F64  # (threads, 2, room) there: its sums, which become its centre, and its old centre

    def __init__(self, block: Block, k: int) -> None:
        super().__init__(block.X)
        self.k, self.limbs, self.one = k, block.grid.limbs, block.grid.one
        self.units, self.words, self.room = np.array(block.grid.units), self.d // 64 + 1, self.d + 8
        self.scales, self.weighted = 1 / self.units, block.weights is not None
        self.weights = None if block.weights is None else np.ascontiguousarray(block.weights)
        self.sums = np.zeros((k, self.d + 1, self.limbs), np.int64)
        self.support, self.settled = np.zeros((k, self.words), np.int64), np.zeros(k, np.int32)
        self.figures, self.norms = np.empty((3, k)), np.empty((3, k))

    def move(self, rows: HostArray, old: HostArray, new: HostArray) -> None:
        """Take `rows` out of the sums of their old clusters, if any, and into the new ones'."""
        self.count, self.rows, self.left, self.joined = len(rows), rows, old, new
        cost = len(rows) * (1 + len(self.data) / (len(self.indptr) - 1)) * 8 * self.limbs
        run(_move, self, self.k, cost, thread_count(cost))

    def include(self, centers: HostArray) -> None:
        """Set the bits for dense (1, k, d) centres that did not come from `update`."""
        self.old, self.single_centers = centers, centers.itemsize == 4
        self.settled[:] = False
        run(_include, self, self.k, centers.size, thread_count(centers.size))

    def update(
        self, centers: HostArray, product: Product | None, spherical: bool
    ) -> tuple[HostArray, HostArray, HostArray]:
        """Return the new centres, their `norms` and the `figures`, and bring `product` up to date.

        Without one, no centre moves and only the figures count.
        """
        self.running, self.spherical = product is not None, spherical
        new = centers if product is None else np.empty_like(centers)
        if product is not None:
            self.table, self.pitch, self.line_of = product.table, product.pitch, product.line_of
        self.old, self.new, self.single_centers = centers, new, centers.itemsize == 4
        cost = centers.size + 12 * min(centers.size, len(self.data))
        threads = min(self.k, thread_count(cost))
        self.columns = np.empty((threads, self.room), np.int64)
        self.values = np.empty((threads, 2, self.room))
        run(_update, self, self.k, cost, threads)
        self.old = self.new = self.columns = self.values = None
        return new, self.norms.copy(), self.figures.copy()


_open = opener(Clusters)


@inlined
def _add(job: Clusters, limbs: int, cell: int, value: float, sign: int) -> None:
    """Add the limbs of `Grid.split` to a cell of the sums, or take them away."""
    for limb in range(limbs):
        whole = np.rint(value * job.scales[limb])
        job.sums[cell * limbs + limb] += sign * int(whole)
        value -= whole * job.units[limb]


@inlined
def _add_row(job: Clusters, limbs: int, i: int, j: int, sign: int) -> None:
    weight, cell = job.weights[i] if job.weighted else 1.0, j * (job.d + 1)
    for p in range(job.indptr[i], job.indptr[i + 1]):
        where = column(job, p)
        simd.prefetch(simd.address_of(job.sums) + 8 * limbs * (cell + where))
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
def _join(job: Clusters, cell: int) -> float:
    """See `Grid.join`."""
    cell *= job.limbs
    total = 0.0
    for limb in range(job.limbs - 1, 1, -1):
        total += job.sums[cell + limb] * job.units[limb]
    if job.limbs > 1:  # the usual limbs need no loop
        total += job.sums[cell + 1] * job.units[1]
    return float(total + job.sums[cell] * job.units[0])


@inlined
def _tabulate(job: Clusters, j: int, where: int, value: float) -> None:
    if job.line_of[where] >= 0:
        put_one(job.table, job.single_centers, job.line_of[where] * job.pitch + j, value)


@inlined
def _gather(job: Clusters, j: int, columns: I64, totals: F64, olds: F64) -> int:
    """List cluster j's columns with their sums and old values, and return how many there are.

    Those where both are zero are dropped, so that no figure depends on the cluster's past.
    """
    listed, count, size = 0, 0, 4 if job.single_centers else 8
    for word in range(job.words):
        found = job.support[j * job.words + word]
        while found:
            columns[listed] = 64 * word + simd.lowest_bit(found)
            listed, found = listed + 1, found & (found - 1)
    for p in range(listed):
        where, later = columns[p], columns[min(p + AHEAD, listed - 1)]
        simd.prefetch(simd.address_of(job.sums) + 8 * job.limbs * (j * (job.d + 1) + later))
        simd.prefetch(simd.address_of(job.old) + size * (j * job.d + later))
        total = _join(job, j * (job.d + 1) + where)
        old = one(job.old, job.single_centers, j * job.d + where)
        if abs(total) + abs(old) != 0:
            columns[count], totals[count], olds[count] = where, total, old
            count += 1
        elif job.running:
            _tabulate(job, j, where, 0.0)
            job.support[j * job.words + (where >> 6)] &= ~(1 << (where & 63))
    simd.store(totals, count, simd.zeros8())
    simd.store(olds, count, simd.zeros8())
    return count


@inlined
def _rounded(job: Clusters, values: simd.Vector) -> simd.Vector:
    return simd.to_float64(simd.to_float32(values)) if job.single_centers else values


@inlined
def _to_sphere(job: Clusters, count: int, columns: I64, news: F64, olds: F64, size: float) -> None:
    """Bring a mean whose largest value is `size` to unit length. With none, keep the old centre."""
    for p in range(0, count, 8):
        simd.store(news, p, simd.load8(news, p) / size)
    squares = simd.zeros8()
    for p in range(count):
        squares = add_in_lane(squares, columns[p], news[p] * news[p])
    length = math.sqrt(simd.total(squares))
    for p in range(0, count, 8):
        unit = _rounded(job, simd.load8(news, p) / length)
        simd.store(news, p, unit if size > 0 else simd.load8(olds, p))


@inlined
def _begin_center(job: Clusters, j: int) -> None:
    """Copy a settled centre, or clear any other, which also brings it into the cache."""
    single, at = job.single_centers, j * job.d
    for start in range(0, job.d, 8):
        left = job.d - start
        values = eight(job.old, single, at + start, left) if job.settled[j] else simd.zeros8()
        put_eight(job.new, single, at + start, left, values)


@inlined
def _write_center(job: Clusters, j: int, count: int, columns: I64, news: F64) -> None:
    _begin_center(job, j)
    size = 4 if job.single_centers else 8
    for p in range(count):
        later = job.line_of[columns[min(p + AHEAD, count - 1)]]
        simd.prefetch(simd.address_of(job.table) + size * (later * job.pitch + j))
        put_one(job.new, job.single_centers, j * job.d + columns[p], news[p])
        _tabulate(job, j, columns[p], news[p])


@Kernel
def _update(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    columns = simd.advance(job.columns, thread * job.room)
    news = simd.advance(job.values, 2 * thread * job.room)
    olds = simd.advance(news, job.room)
    for j in range(first, end):
        if job.settled[j]:
            if job.running:
                _begin_center(job, j)
            continue
        count = _gather(job, j, columns, news, olds)
        weight = job.figures[j] = _join(job, j * (job.d + 1) + job.d) / job.one
        shift = potential = largest = simd.zeros8()
        changed = 0
        for p in range(0, count, 8):
            total, old = simd.load8(news, p), simd.load8(olds, p)
            mean = total / weight if job.running and weight > 0 else old
            far = simd.magnitude(mean - old) > simd.magnitude(mean) * MEAN_ROUNDING
            new = _rounded(job, simd.where(far, mean, old))
            simd.store(news, p, new)
            changed |= simd.bits(new != old)
            largest = simd.maximum(simd.magnitude(new), largest)
            potential = potential + old * (old * weight - total * 2.0)
        if job.spherical and changed:
            _to_sphere(job, count, columns, news, olds, simd.greatest(largest))
        changed = 0
        for p in range(0, count, 8):
            shift = simd.add_gap(shift, simd.load8(news, p), olds, p)
            changed |= simd.bits(simd.load8(news, p) != simd.load8(olds, p))
        job.figures[job.k + j] = simd.total(shift)
        job.figures[2 * job.k + j] = simd.total(potential)
        if job.running:
            split_norm(news, 0, 0, count, simd.advance(job.norms, j), job.k)
            _write_center(job, j, count, columns, news)
            job.settled[j] = changed == 0
