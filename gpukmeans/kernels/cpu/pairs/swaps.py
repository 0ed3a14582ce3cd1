"""The medoid swap search, with a candidate in each vector lane."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.cpu.pairs.matrix import distance_matrix
from gpukmeans.kernels.cpu.pairs.tile import HALF_SQUARED, L1, L2, LINF
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F64, I64, Kernel, inlined, opener, routine
from gpukmeans.kernels.cpu.runtime.rows import Rows, aligned, gather, padded, row_address
from gpukmeans.kernels.cpu.runtime.simd import Vector
from gpukmeans.kernels.cpu.runtime.threads import run, thread_count
from gpukmeans.kernels.distance import Norm
from gpukmeans.kernels.generic.swaps import GROUP, TABLED_DISTANCES, TIE
from gpukmeans.kernels.records import Panel

# Up to this many medoids, ranking them all afresh in vectors beats measuring only the rows that a
# swap affects.
TABLED_MEDOIDS = 32
MIRRORED_COLUMNS = 192  # from here on, looking a distance up the other way round beats measuring
AHEAD = 12  # rows of distances to prefetch, since they lie too far apart for the processor to


class Swapping(Rows):
    """The arguments of `_sweep`. An item is a run, and shapes leave out the axis of runs."""

    norm: int  # a `Norm`
    k: int
    slots: int  # k, rounded up to whole vectors
    groups: int
    fresh: int  # nothing has been measured yet
    count: int  # of candidates
    candidates: I64  # (count,) for all runs
    distances: F64  # (n, count) for all runs
    medoids: I64  # (k,)
    losses: F64  # ()
    left: I64  # ()
    columns: F64  # (slots / 8, d, 8) the medoids' values
    length: int  # n, rounded up to whole vectors by rows at no distance
    reach: F64  # (2, length) each row's distances to its nearest two medoids
    owners: I64  # (2, length) their slots
    tabled: int
    table: F64  # (k, length) if `tabled`, each row's distance to every medoid
    room: int
    scratch: F64  # (room,) the (k, GROUP) losses of swaps, and then a row


_open = opener(Swapping)


@inlined
def _add_column(norm: int, costs: Vector, columns: F64, row: F64, j: int) -> Vector:
    gaps = simd.load8(columns, 8 * j) - row[j]
    if norm == L1:
        return costs + simd.magnitude(gaps)
    if norm == LINF:
        return simd.maximum(costs, simd.magnitude(gaps))
    return simd.fma(gaps, gaps, costs)


@inlined
def _as_distance(norm: int, cost: float) -> float:
    return math.sqrt(cost) if norm == L2 else 0.5 * cost if norm == HALF_SQUARED else cost


@routine
def _measure(job: Swapping, r: int, i: int, row: F64) -> None:
    """Find row i's nearest two medoids."""
    d, norm = job.d, job.norm
    gather(job.form, job.swapped, row_address(job, 0, i), job.offsets, d, row)
    near = far = simd.zeros8() + math.inf
    own = other = simd.lane_numbers8()
    for first in range(0, job.k, 8):
        columns = simd.advance(job.columns, (r * job.slots + first) * d)
        even = odd = simd.zeros8()
        for j in range(0, d - 1, 2):
            even = _add_column(norm, even, columns, row, j)
            odd = _add_column(norm, odd, columns, row, j + 1)
        if d & 1:
            even = _add_column(norm, even, columns, row, d - 1)
        slots = simd.lane_numbers8() + first
        costs = simd.maximum(even, odd) if norm == LINF else even + odd
        costs = simd.where(slots < job.k, costs, math.inf)
        for lane in range(min(8, job.k - first) if job.tabled else 0):
            cell = (r * job.k + first + lane) * job.length + i
            job.table[cell] = _as_distance(norm, simd.lane(costs, lane))
        other = simd.where(costs < near, own, simd.where(costs < far, slots, other))
        own = simd.where(costs < near, slots, own)
        near, far = simd.minimum(near, costs), simd.minimum(far, simd.maximum(near, costs))
    for rank in range(2):
        at = (2 * r + rank) * job.length + i
        cost = simd.least(near)
        lane = simd.lowest_bit(simd.bits(near == cost))
        job.reach[at] = _as_distance(norm, cost)
        job.owners[at] = simd.lane(own, lane)
        taken = simd.lane_numbers8() == lane
        near, own = simd.where(taken, far, near), simd.where(taken, other, own)


@routine
def _place(job: Swapping, r: int, slot: int, row: F64) -> None:
    """Copy a medoid's values to `columns`."""
    address = row_address(job, 0, job.medoids[r * job.k + slot])
    gather(job.form, job.swapped, address, job.offsets, job.d, row)
    for j in range(job.d):
        job.columns[(r * job.slots + slot - slot % 8) * job.d + 8 * j + slot % 8] = row[j]


@routine
def _rank_all(job: Swapping, r: int, slot: int, distances: F64) -> None:
    """Put a new medoid's distances in the table, and find each row's nearest two."""
    length = job.length
    table = simd.advance(job.table, r * job.k * length)
    at = 2 * r * length
    for i in range(job.n):
        table[slot * length + i] = distances[i * job.count]
    for i in range(0, job.n, 8):
        near = simd.load8(table, i)
        own = simd.lane_numbers8() & 0
        far = near + math.inf
        for s in range(1, job.k):
            x = simd.load8(table, s * length + i)
            own = simd.where(x < near, s, own)
            near, far = simd.minimum(near, x), simd.minimum(far, simd.maximum(near, x))
        simd.store(job.reach, at + i, near)
        simd.store(job.reach, at + length + i, far)
        simd.store(job.owners, at + i, own)


@routine
def _rank_affected(job: Swapping, r: int, slot: int, distances: F64, row: F64) -> None:
    """Bring each row's nearest two up to date, given a new medoid's distances."""
    _place(job, r, slot, row)
    reach, owners = job.reach, job.owners
    for i in range(job.n):
        distance = distances[i * job.count]
        one = 2 * r * job.length + i
        two = one + job.length
        if (owners[one] == slot) | (owners[two] == slot):
            if distance > reach[two]:
                _measure(job, r, i, row)
                continue
            stays = two if owners[one] == slot else one
            reach[one], owners[one] = reach[stays], owners[stays]
            reach[two] = math.inf
        if distance < reach[one]:
            reach[two], owners[two] = reach[one], owners[one]
            reach[one], owners[one] = distance, slot
        elif distance < reach[two]:
            reach[two], owners[two] = distance, slot


@routine
def _total(job: Swapping, r: int) -> None:
    loss = simd.zeros8()
    for i in range(0, job.n, 8):
        near = simd.load8(job.reach, 2 * r * job.length + i)
        loss = loss + (near * simd.load8(job.weights, i) if job.weighted else near)
    job.losses[r] = simd.total(loss)


@inlined
def _price(x: Vector, near: float, far: float, weight: float, cell: F64, total: Vector) -> Vector:
    """Add a row to eight candidates' `total`, and what losing its medoid adds to their `cell`."""
    kept = simd.minimum(x, near)
    simd.store(cell, 0, simd.fma(simd.minimum(x, far) - kept, weight, simd.load8(cell, 0)))
    return simd.fma(kept, weight, total)


@routine
def _best_swap(job: Swapping, r: int, first: int, prices: F64) -> int:
    """Return slot × GROUP + column of the group's best swap, or -1 if none lowers the loss."""
    n = job.n
    cells = job.k * GROUP
    near = simd.advance(job.reach, 2 * r * job.length)
    far, owners = simd.advance(near, job.length), simd.advance(job.owners, 2 * r * job.length)
    t0 = t1 = t2 = t3 = simd.zeros8()
    for cell in range(0, cells, 8):
        simd.store(prices, cell, t0)
    for i in range(n):
        x = simd.advance(job.distances, i * job.count + first)
        own = simd.advance(prices, owners[i] * GROUP)
        for line in range(0, GROUP, 8):
            simd.prefetch(simd.address_of(simd.advance(x, AHEAD * job.count + line)))
        a = near[i]
        b = far[i]
        w = job.weights[i] if job.weighted else 1.0
        t0 = _price(simd.load8(x, 0), a, b, w, own, t0)
        t1 = _price(simd.load8(x, 8), a, b, w, simd.advance(own, 8), t1)
        t2 = _price(simd.load8(x, 16), a, b, w, simd.advance(own, 16), t2)
        t3 = _price(simd.load8(x, 24), a, b, w, simd.advance(own, 24), t3)
    least = t0 + math.inf
    for cell in range(0, cells, 8):
        part = cell % GROUP // 8
        total = t0 if part == 0 else t1 if part == 1 else t2 if part == 2 else t3
        losses = simd.load8(prices, cell) + total
        simd.store(prices, cell, losses)
        least = simd.minimum(least, losses)
    best = simd.least(least)
    tie = TIE * job.losses[r]
    found = -1
    if best < job.losses[r] - 2 * tie:
        for cell in range(0, cells, 8):
            winners = simd.bits(simd.load8(prices, cell) <= best + tie)
            if winners:
                found = cell + simd.lowest_bit(winners)
                break
    return found


@Kernel
def _sweep(address: int, thread: int, start: int, end: int) -> None:
    job = _open(address)
    for r in range(start, end):
        prices = simd.advance(job.scratch, r * job.room)
        row = simd.advance(prices, job.k * GROUP)
        if job.fresh:
            for slot in range(job.k):
                _place(job, r, slot, row)
            for i in range(job.n):
                _measure(job, r, i, row)
            _total(job, r)
        for first in range(0, job.count, GROUP):
            if job.left[r] == 0:
                break
            job.left[r] -= 1
            before = math.inf if job.left[r] < job.groups else -math.inf
            while job.losses[r] < before:
                before = job.losses[r]
                best = _best_swap(job, r, first, prices)
                if best < 0:
                    break
                slot, column = best // GROUP, first + best % GROUP
                job.medoids[r * job.k + slot] = job.candidates[column]
                if job.tabled:
                    _rank_all(job, r, slot, simd.advance(job.distances, column))
                else:
                    _rank_affected(job, r, slot, simd.advance(job.distances, column), row)
                _total(job, r)
                job.left[r] = job.groups - 1


class CpuSwaps:
    """Fused `Swaps`. Each run stays on one thread, so the thread count changes nothing."""

    quick = True

    def __init__(
        self, norm: Norm, block: Block, medoids: HostArray, left: HostArray, groups: int
    ) -> None:
        runs, k = medoids.shape
        _, n, d = block.X.shape
        self._norm, self._block = norm, block
        length = padded(n, 8)
        weights = None if block.weights is None else np.append(block.weights, np.zeros(length - n))
        job = self._job = Swapping(block.X, weights)
        job.norm, job.k, job.slots = norm, k, padded(k, 8)
        job.groups, job.fresh, job.room = groups, True, k * GROUP + padded(d + 1, 8)
        self.medoids = job.medoids = np.array(medoids, np.int64, order="C")
        self.losses = job.losses = np.zeros(runs)
        self.left = job.left = left.astype(np.int64)
        job.columns = aligned((runs, job.slots, d), np.float64)
        job.reach, job.owners = np.zeros((runs, 2, length)), np.empty((runs, 2, length), np.int64)
        job.length, job.tabled = length, k <= TABLED_MEDOIDS and k * n <= TABLED_DISTANCES
        job.table = np.zeros((runs, k, length)) if job.tabled else None
        job.scratch = aligned((runs, job.room), np.float64)

    def measure(self, candidates: HostArray, known: list[Panel]) -> Panel:
        """Distances are symmetric to the last bit."""
        block, points = self._block, self._block.X[:, candidates]
        _, n, d = block.X.shape
        if d < MIRRORED_COLUMNS or not known:
            return Panel(candidates, distance_matrix(self._norm, block, points, np.float64)[0])
        distances = np.empty((n, len(candidates)))
        missing = np.ones(n, bool)
        for other in known:
            distances[other.candidates] = other.distances[candidates].T
            missing[other.candidates] = False
        block = replace(block, X=block.X[:, missing])
        distances[missing] = distance_matrix(self._norm, block, points, np.float64)[0]
        return Panel(candidates, distances)

    def sweep(self, panel: Panel) -> None:
        job = self._job
        cost = panel.distances.size * int(np.count_nonzero(self.left))
        job.candidates, job.distances = panel
        job.count = len(panel.candidates)
        run(_sweep, job, len(self.left), cost, thread_count(cost))
        job.fresh, job.distances = False, None
