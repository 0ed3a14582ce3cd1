"""Lloyd's loop with two centres over a list of rows, read where they lie.

A bisecting fit runs the loop once for every split, mostly on few rows, where its set-up and its
Python would take most of the time. This gives the same bits, from the same sums and the same
update, and gives up where a side is empty.
"""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.cpu.assign.assigner import CpuAssigner
from gpukmeans.kernels.cpu.assign.state import open_state
from gpukmeans.kernels.cpu.assign.sums import relabel
from gpukmeans.kernels.cpu.assign.totals import CHUNK, PITCH, plan_relabelling
from gpukmeans.kernels.cpu.assign.update import CpuUpdater, move_center, open_means
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.exact import sq_distance, sq_distances_to_two
from gpukmeans.kernels.cpu.runtime.jit import F64, I32, I64, Kernel, Struct, opener, routine
from gpukmeans.kernels.cpu.runtime.rows import PREFETCH_ROWS, aligned, locate, prefetch_row
from gpukmeans.kernels.cpu.runtime.simd import WIDTH
from gpukmeans.kernels.cpu.runtime.threads import WORTH_A_THREAD, run
from gpukmeans.kernels.records import Split

# A bound gives way by this share, and by this much for underflow: far more than all its roundings.
SLACK, FLOOR = 1e-9, 1e-150
STEP, UPDATE, MEASURE, DIVIDE, ALL = 1, 2, 4, 8, 15
# Places in `Splitting.figures`. The two sides' costs come last.
DRIFT, ITERATIONS, MOVED, SHIFT, CONVERGED, OVER, LEFT, WORST, WORST_COST, COSTS = range(10)


class Splitting(Struct):
    """The arguments of `_work`."""

    phase: int
    state: int  # the address of the `State` that holds X, the labels and the sums
    means: int  # the address of the `Means` that holds the centres
    threads: int
    count: int
    rows: I64  # (count,)
    max_iter: int
    allowed: float  # the summed squared shift at which to stop
    figures: F64
    # (count,) the drift of the centres up to which a row keeps its side. At the end they make way
    # for the rows' costs, and those for the rows of the left side and then of the right.
    expiries: F64
    divided: I64


_open = opener(Splitting)


@routine
def _step(job: Splitting, thread: int, start: int) -> None:
    """Label the chunk's rows that the centres' moves may have sent to the other side."""
    state = open_state(job.state)
    means = open_means(job.means)
    rows, expiries = simd.advance(job.rows, start), simd.advance(job.expiries, start)
    active: I32 = simd.advance(state.ints, 2 * thread * PITCH)
    sides = simd.advance(active, PITCH)
    buffer = simd.advance(state.doubles, thread * state.doubles_each)
    d = state.d
    size = min(CHUNK, job.count - start)
    drift = job.figures[DRIFT]
    count = 0
    if job.figures[ITERATIONS] == 0:
        for i in range(size):
            state.labels[rows[i]], expiries[i] = -1, 0.0
    for i in range(0, size, WIDTH):
        places = simd.lane_numbers() + i
        due = (simd.load(expiries, i) <= drift) & (places < size)
        count = simd.append(active, count, places, due)
    for slot in range(count):
        prefetch_row(state, 0, rows[active[min(slot + PREFETCH_ROWS, count - 1)]])
        i = active[slot]
        row, form = locate(state, 0, rows[i], d, buffer)
        left, right = sq_distances_to_two(row, form, means.centers, means.pitch, d)
        near, far = math.sqrt(min(left, right)), math.sqrt(max(left, right))
        expiries[i] = (drift + far) * (1 - SLACK) - near * (1 + SLACK) - FLOOR
        active[slot] = rows[i]
        sides[slot] = right < left
    relabel(state, thread, 0, 0, active, sides, count)


@routine
def _update(job: Splitting) -> None:
    """Move the centres, or after the last step only weigh the sides."""
    state = open_state(job.state)
    means = open_means(job.means)
    figures = job.figures
    for side in range(2):
        move_center(means, side)
    if means.running[0] == 0 or min(means.figures[0], means.figures[1]) == 0:
        figures[OVER] = 1
        return
    moved, left, right = 0, means.figures[2], means.figures[3]
    for thread in range(job.threads):
        moved += state.moved[thread]
    figures[DRIFT] += (math.sqrt(left) + math.sqrt(right)) * (1 + SLACK) + FLOOR
    figures[CONVERGED] = left + right <= job.allowed or moved == figures[MOVED]
    figures[SHIFT] = left + right
    figures[MOVED] = moved
    figures[ITERATIONS] += 1
    means.running[0] = figures[CONVERGED] == 0 and figures[ITERATIONS] < job.max_iter


@routine
def _measure(job: Splitting, thread: int, start: int) -> None:
    state = open_state(job.state)
    means = open_means(job.means)
    buffer = simd.advance(state.doubles, thread * state.doubles_each)
    for i in range(start, min(start + CHUNK, job.count)):
        prefetch_row(state, 0, job.rows[min(i + PREFETCH_ROWS, job.count - 1)])
        row, form = locate(state, 0, job.rows[i], state.d, buffer)
        center = simd.advance(means.centers, state.labels[job.rows[i]] * means.pitch)
        cost = sq_distance(row, form, center, state.d)
        job.expiries[i] = cost * state.weights[job.rows[i]] if state.weighted else cost


@routine
def _divide(job: Splitting) -> None:
    """Total each side's costs in the order of the rows, and then list each side's rows."""
    labels, left, right, rights = open_state(job.state).labels, 0.0, 0.0, 0
    for i in range(job.count):
        side = labels[job.rows[i]]
        left, right = left + job.expiries[i] * (1 - side), right + job.expiries[i] * side
        rights += side
        if job.expiries[i] > job.figures[WORST_COST]:
            job.figures[WORST], job.figures[WORST_COST] = job.rows[i], job.expiries[i]
    job.figures[COSTS] = left
    job.figures[COSTS + 1] = right
    job.figures[LEFT] = job.count - rights
    lefts = 0
    rights = job.count - rights
    for i in range(job.count):
        side = labels[job.rows[i]]
        job.divided[lefts + side * (rights - lefts)] = job.rows[i]
        lefts, rights = lefts + 1 - side, rights + side


@Kernel
def _work(address: int, thread: int, first: int, end: int) -> None:
    """Run one phase, or a whole split. Items are chunks of the rows."""
    job = _open(address)
    while job.phase & (STEP | UPDATE) and job.figures[OVER] == 0:
        for chunk in range(first, end if job.phase & STEP else first):
            _step(job, thread, chunk * CHUNK)
        if job.phase & UPDATE:
            _update(job)
        if job.phase != ALL:
            break
    for chunk in range(first, end if job.phase & MEASURE else first):
        _measure(job, thread, chunk * CHUNK)
    if job.phase & DIVIDE:
        _divide(job)


class CpuTwoMeans(CpuAssigner):
    """Lloyd's loop for two centres, as one kernel."""

    def __init__(self, block: Block, dtype: str) -> None:
        super().__init__(block, 2)
        state, self._dtype = self._job, dtype
        self._means = CpuUpdater(block, 2).reading(plan_relabelling(state, block), dtype)
        job = self._splitting = Splitting()
        job.state, job.means, job.threads = state.address, self._means.address, state.threads
        job.figures, job.expiries = np.zeros(COSTS + 2), aligned((state.n,), np.float64)
        job.divided = job.expiries.view(np.int64)

    def __call__(
        self, rows: HostArray, centers: HostArray, allowed: float, max_iter: int
    ) -> Split | None:
        job = self._splitting
        state = self._job
        means = self._means
        count = len(rows)
        job.rows, job.count, job.allowed, job.max_iter = rows, count, allowed, min(max_iter, 2**62)
        for total in (job.figures, state.sums, state.moved):
            total.fill(0)
        means.centers[..., : state.d], means.running[0] = centers, 1
        chunks = -(-count // CHUNK)
        cost = count * (8 + state.d // 2)
        if cost < 2 * WORTH_A_THREAD:
            self._run(ALL, chunks, 0)
        else:
            while not job.figures[OVER]:
                self._run(STEP, chunks, cost)
                self._run(UPDATE, 1, 0)
            self._run(MEASURE, chunks, cost)
            self._run(DIVIDE, 1, 0)
        figures, weights = job.figures.tolist(), means.figures[0, 0].tolist()
        if not all(weights):
            return None
        left = int(figures[LEFT])
        return Split(
            means.centers[..., : state.d].astype(self._dtype),
            (job.divided[:left].copy(), job.divided[left:count].copy()),
            weights,
            figures[COSTS:],
            figures[SHIFT],
            bool(figures[CONVERGED]),
            int(figures[WORST]),
            figures[WORST_COST],
        )

    def _run(self, phase: int, items: int, cost: float) -> None:
        self._splitting.phase = phase
        run(_work, self._splitting, items, cost, self._job.threads)
