"""Greedy k-means++ that scores all of a step's candidates in one pass over the rows.

A candidate at least twice as far from a row's nearest seed as the row is cannot take that row, so
most rows are never read. Distances are float64 differences, and totals are kept by fixed chunks,
so neither the thread count nor the vector width changes a seed.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F64, I32, I64, Kernel, inlined, opener, routine
from gpukmeans.kernels.cpu.runtime.rows import (
    PREFETCH_ROWS,
    Rows,
    aligned,
    gather,
    locate,
    padded,
    prefetch_row,
    read,
    read_doubles,
    row_address,
)
from gpukmeans.kernels.cpu.runtime.simd import WIDTH
from gpukmeans.kernels.cpu.runtime.threads import LONGEST_CALL, WORTH_A_THREAD, run, thread_count
from gpukmeans.kernels.rounding import SEED_TIE

CHUNK = 512  # rows; a draw searches the chunks' totals, then one chunk
NARROW = 4  # up to this many columns, lanes hold candidates instead of columns
MOST_TRIALS = 24  # a row has a bit for each
PROPOSE, SCORE, CHOOSE, ALL = 1, 2, 4, 7


class Seeding(Rows):
    """The arguments of `_work`. Shapes leave out the batch axis."""

    phase: int
    steps: int  # seeds to choose in one call
    batch: int
    k: int
    trials: int
    lanes: int  # trials, rounded up to whole vectors
    width: int  # d, rounded up to whole vectors
    chunks: int
    length: int  # n, rounded up to whole vectors by rows that cost nothing
    uniforms: F64  # (k - 1, batch, trials)
    seeds: I64  # (k,)
    chosen: I64  # () how many so far
    candidates: I64  # (trials,)
    points: F64  # (lanes + 1, width) the candidates, then the latest seed
    columns: F64  # (lanes / 8, NARROW, 8) the candidates' first columns
    reach: F64  # (k,) a quarter of the squared distance from each seed to its nearest candidate
    nearest: F64  # (length,) squared distance to the nearest seed, the latest aside
    owners: I32  # (length,) that seed
    takers: I32  # (length,) a bit for each candidate that would take the row
    winner: I64  # () the candidate that became the latest seed
    totals: F64  # (chunks, lanes) each chunk's cost, were each candidate a seed
    costs: F64  # (chunks,) the winner's totals
    scratch: F64  # (threads, width + CHUNK)
    lists: I32  # (threads, CHUNK + 16)


_open = opener(Seeding)


@inlined
def _to_eight(job: Seeding, row: int, form: int, points: F64) -> simd.Vector:
    """Return the squared distances from a located row to eight points."""
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = simd.zeros8()
    w = job.width
    for j in range(0, job.d, 8):
        x = read(row, form, j, job.d)
        p = simd.advance(points, j)
        s0, s1 = simd.add_gap(s0, x, p, 0), simd.add_gap(s1, x, p, w)
        s2, s3 = simd.add_gap(s2, x, p, 2 * w), simd.add_gap(s3, x, p, 3 * w)
        s4, s5 = simd.add_gap(s4, x, p, 4 * w), simd.add_gap(s5, x, p, 5 * w)
        s6, s7 = simd.add_gap(s6, x, p, 6 * w), simd.add_gap(s7, x, p, 7 * w)
    return simd.totals(s0, s1, s2, s3, s4, s5, s6, s7)


@inlined
def _to_four(job: Seeding, row: int, form: int, points: F64) -> simd.Vector:
    """As `_to_eight`, with the same bits, for the four candidates of a small k."""
    s0 = s1 = s2 = s3 = simd.zeros8()
    w = job.width
    for j in range(0, job.d, 8):
        x = read(row, form, j, job.d)
        p = simd.advance(points, j)
        s0, s1 = simd.add_gap(s0, x, p, 0), simd.add_gap(s1, x, p, w)
        s2, s3 = simd.add_gap(s2, x, p, 2 * w), simd.add_gap(s3, x, p, 3 * w)
    return simd.totals(s0, s1, s2, s3, s0, s1, s2, s3)


@inlined
def _to_eight_narrow(job: Seeding, row: int, form: int, columns: F64) -> simd.Vector:
    """As `_to_eight`, for short rows and points stored by columns: no lane is left idle."""
    x = read(row, form, 0, 8)
    squares = simd.zeros8()
    for j in range(NARROW):
        if j < job.d:
            squares = simd.add_gap(squares, simd.spread_like(simd.lane(x, j), x), columns, 8 * j)
    return squares


@routine
def _settle(job: Seeding, b: int, chunk: int, buffer: F64, listed: I32) -> None:
    """Give the latest seed the chunk's rows that it takes. Doing so twice changes nothing."""
    seed = simd.advance(job.points, (b * (job.lanes + 1) + job.lanes) * job.width)
    bit = 1 << job.winner[b]
    start = chunk * CHUNK
    count = 0
    first, owner = b * job.length + start, job.chosen[b] - 1
    for i in range(0, min(CHUNK, job.n - start), WIDTH):
        takers = simd.load(job.takers, first + i)
        count = simd.append(listed, count, simd.lane_numbers() + i, takers & bit > 0)
        simd.store(job.takers, first + i, takers & 0)
    for slot in range(count):
        i = listed[slot]
        if job.d > NARROW:
            prefetch_row(job, b, start + listed[min(slot + PREFETCH_ROWS, count - 1)])
        row, form = locate(job, b, start + i, job.d, buffer)
        squares = simd.zeros8()
        for j in range(0, job.d, 8):
            squares = simd.add_gap(squares, read(row, form, j, job.d), seed, j)
        job.nearest[first + i] = simd.total(squares)
        job.owners[first + i] = owner


@routine
def _draw(job: Seeding, b: int, uniform: float, buffer: F64, listed: I32) -> int:
    """Return a row drawn in proportion to its cost, or the first seed if none has any."""
    costs = simd.advance(job.costs, b * job.chunks)
    target = 0.0
    for chunk in range(job.chunks):
        target += costs[chunk]
    target *= uniform
    found, drawn = -1, job.seeds[b * job.k]
    for chunk in range(job.chunks):
        if costs[chunk] > 0:
            found = chunk
            if target < costs[chunk]:
                break
            target -= costs[chunk]
    if found >= 0:
        _settle(job, b, found, buffer, listed)
        for i in range(found * CHUNK, min((found + 1) * CHUNK, job.n)):
            cost = job.nearest[b * job.length + i] * (
                job.weights[b * job.n + i] if job.weighted else 1.0
            )
            if cost > 0:
                drawn = i
                target = target - cost
                if target < 0:
                    break
    return int(drawn)


@routine
def _propose(job: Seeding, b: int, buffer: F64, listed: I32) -> None:
    """Draw the next candidates, and find how near they come to each seed."""
    points = simd.advance(job.points, b * (job.lanes + 1) * job.width)
    step = job.chosen[b]
    for t in range(job.trials):
        i = job.seeds[b * job.k]
        if step:
            i = _draw(
                job, b, job.uniforms[((step - 1) * job.batch + b) * job.trials + t], buffer, listed
            )
        job.candidates[b * job.trials + t] = i
        gather(job.form, job.swapped, row_address(job, b, i), job.offsets, job.d, buffer)
        for j in range(job.d):
            points[t * job.width + j] = buffer[j]
            if j < NARROW:
                job.columns[(b * job.lanes + t - t % 8) * NARROW + 8 * j + t % 8] = buffer[j]
    for s in range(step):
        row, form = locate(job, b, job.seeds[b * job.k + s], job.d, buffer)
        least = math.inf
        for t in range(0, job.trials, 8):
            distances = _to_eight(job, row, form, simd.advance(points, t * job.width))
            real = simd.lane_numbers8() < job.trials - t
            least = min(least, simd.least(simd.where(real, distances, math.inf)))
        job.reach[b * job.k + s] = least / 4


@routine
def _score(job: Seeding, b: int, chunk: int, buffer: F64, listed: I32) -> None:
    """Total the chunk's cost with each candidate, and note who would take each row."""
    _settle(job, b, chunk, buffer, listed)
    start = chunk * CHUNK
    count = 0
    reach = simd.advance(job.reach, b * job.k)
    first = b * job.length + start
    rows = min(CHUNK, job.n - start)
    weights = simd.advance(job.weights, b * job.n + start)
    for i in range(0, rows, WIDTH):
        nearest = simd.load(job.nearest, first + i)
        reached = nearest > simd.look_up(reach, simd.advance(job.owners, first + i))
        count = simd.append(listed, count, simd.lane_numbers() + i, reached)
        simd.store(buffer, i, simd.where(reached, 0.0, nearest))
    if job.weighted:
        for i in range(rows):
            buffer[i] *= weights[i]
    unreached = simd.zeros8()
    for i in range(0, rows, 8):
        unreached = unreached + read_doubles(buffer, i, rows)

    for t in range(0, job.trials, 8):
        points = simd.advance(job.points, (b * (job.lanes + 1) + t) * job.width)
        columns = simd.advance(job.columns, (b * job.lanes + t) * NARROW)
        totals = simd.spread_like(simd.total(unreached), unreached)
        for slot in range(count):
            i = listed[slot]
            row, form = locate(job, b, start + i, job.d, buffer)
            if job.d <= NARROW:
                distances = _to_eight_narrow(job, row, form, columns)
            else:
                prefetch_row(job, b, start + listed[min(slot + PREFETCH_ROWS, count - 1)])
                if job.trials - t <= 4:
                    distances = _to_four(job, row, form, points)
                else:
                    distances = _to_eight(job, row, form, points)
            job.takers[first + i] |= simd.bits(distances < job.nearest[first + i]) << t
            lowered = simd.minimum(distances, job.nearest[first + i])
            totals = totals + (lowered * weights[i] if job.weighted else lowered)
        simd.store(job.totals, (b * job.chunks + chunk) * job.lanes + t, totals)


@routine
def _choose(job: Seeding, b: int, buffer: F64) -> None:
    """Make the candidate that leaves the least cost the next seed."""
    totals = simd.advance(job.totals, b * job.chunks * job.lanes)
    winner, least = 0, math.inf
    for t in range(job.trials):
        buffer[t] = 0.0
        for chunk in range(job.chunks):
            buffer[t] += totals[chunk * job.lanes + t]
        least = min(least, buffer[t])
    while buffer[winner] > least * (1 + SEED_TIE):
        winner += 1
    for chunk in range(job.chunks):
        job.costs[b * job.chunks + chunk] = totals[chunk * job.lanes + winner]
    points = simd.advance(job.points, b * (job.lanes + 1) * job.width)
    for j in range(0, job.d, 8):
        simd.store(points, job.lanes * job.width + j, simd.load8(points, winner * job.width + j))
    job.seeds[b * job.k + job.chosen[b]] = job.candidates[b * job.trials + winner]
    job.winner[b] = winner
    job.chosen[b] += 1


@Kernel
def _work(address: int, thread: int, first: int, end: int) -> None:
    """Run one phase, or whole steps. Items are chunks in phase SCORE, and otherwise problems."""
    job = _open(address)
    buffer = simd.advance(job.scratch, thread * (job.width + CHUNK))
    listed = simd.advance(job.lists, thread * (CHUNK + 16))
    for item in range(first, end):
        b = item
        chunks = (0, job.chunks if job.phase == ALL else 0)
        if job.phase == SCORE:
            b = item // job.chunks
            chunks = (item % job.chunks, item % job.chunks + 1)
        for _ in range(job.steps):
            if job.phase & PROPOSE:
                _propose(job, b, buffer, listed)
            for chunk in range(chunks[0], chunks[1]):
                _score(job, b, chunk, buffer, listed)
            if job.phase & CHOOSE:
                _choose(job, b, buffer)


def greedy_seeds(
    block: Block, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
) -> HostArray:
    """Return the (batch, k) rows of greedy k-means++, with the whole step fused."""
    batch, n, d = block.X.shape
    job = Seeding(block.X, block.weights)
    k = len(uniforms) + 1
    trials = uniforms.shape[2]
    job.batch, job.k, job.trials, job.chunks = batch, k, trials, -(-n // CHUNK)
    job.lanes, job.width = padded(trials, 8), padded(d, 8)
    job.uniforms, job.seeds = np.ascontiguousarray(uniforms), np.zeros((batch, k), np.int64)
    job.seeds[:, 0] = first
    job.candidates = np.zeros((batch, trials), np.int64)
    job.points = aligned((batch, job.lanes + 1, job.width), np.float64)
    job.columns, job.length = aligned((batch, job.lanes, NARROW), np.float64), padded(n, WIDTH)
    job.reach, job.nearest = np.zeros((batch, k)), np.zeros((batch, job.length))
    job.nearest[:, :n] = np.inf
    job.owners, job.takers = np.zeros((2, batch, job.length), np.int32)
    job.winner, job.chosen = np.zeros((2, batch), np.int64)
    job.totals, job.costs = np.zeros((batch, job.chunks, job.lanes)), np.zeros((batch, job.chunks))
    cost = n * job.lanes * (job.width + 24) // 16  # of one step of one problem
    threads = thread_count(batch * k * cost)
    job.scratch = aligned((threads, job.width + CHUNK), np.float64)
    job.lists = aligned((threads, CHUNK + 16), np.int32)

    split = cost > LONGEST_CALL or (batch < threads and cost > 2 * WORTH_A_THREAD)
    steps = 1 if split else max(1, LONGEST_CALL // cost)
    for done in range(0, k, steps):
        job.steps = min(steps, k - done)
        for job.phase in (PROPOSE, SCORE, CHOOSE) if split else (ALL,):
            if job.phase == SCORE:
                run(_work, job, batch * job.chunks, batch * cost, threads)
            else:
                run(_work, job, batch, batch * (k * d if split else cost * job.steps), threads)
        tick()
    seeds: HostArray = job.seeds
    return seeds
