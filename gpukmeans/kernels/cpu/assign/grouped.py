"""Assignment that skips whole groups of centres by the triangle inequality.

A chunk goes through four passes. Rows whose bounds still hold are dropped. The rest are scored
against their home group, which gives a tight upper bound; then against the groups that this bound
cannot rule out; and last their labels and bounds are renewed. Rows with no label yet take the group
with the nearest mean as their home, and only the gaps between centres can rule others out.
"""

from __future__ import annotations

import math
from typing import Any

from gpukmeans.kernels.cpu.assign.distances import measure_chunk
from gpukmeans.kernels.cpu.assign.quantized_rows import (
    leeway,
    lower_bounds,
    quantize_point,
    score_error,
    upper_bound,
)
from gpukmeans.kernels.cpu.assign.scratch import (
    SPARE,
    Scratch,
    fields_of,
    score_bucket,
    score_wanted,
    scratch_of,
    want_only,
)
from gpukmeans.kernels.cpu.assign.state import (
    COUNTERS,
    DOWN,
    FAR,
    FARTHEST,
    GAP_SAVINGS,
    NO_KEY,
    RECHECKED,
    STRAYED,
    UP,
    State,
    open_state,
)
from gpukmeans.kernels.cpu.assign.sums import relabel
from gpukmeans.kernels.cpu.assign.tile import PANEL, vector_scores
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.exact import sq_distance
from gpukmeans.kernels.cpu.runtime.jit import F32, I32, Kernel, inlined, routine
from gpukmeans.kernels.cpu.runtime.rows import (
    FLOAT64,
    PREFETCH_BYTES,
    PREFETCH_ROWS,
    locate,
    prefetch_row,
)
from gpukmeans.kernels.cpu.runtime.simd import WIDTH, Vector


@inlined
def _bounds(job: State, scratch: Scratch, first: int, i: int) -> F32:
    """Return row i's lower bounds, in a chunk that starts at row `first` of all problems.

    Those that are not whole vectors are padded in the scratch while the chunk is worked on.
    """
    if job.bounded and job.groups == job.stride:
        return simd.advance(job.lower, (first + i) * job.stride)
    return simd.advance(scratch.lower, i * job.stride)


@routine
def _put_back(job: State, scratch: Scratch, first: int, rows: int) -> None:
    """Store a chunk's bounds without their padding."""
    groups, stride = job.groups, job.stride
    lower = simd.advance(job.lower, first * groups)
    # A whole vector may spill into the chunk's next rows, but not into another thread's.
    whole = max(0, rows - -(-(stride - groups) // groups))
    for i in range(whole):
        for g in range(0, stride, WIDTH):
            simd.store(lower, i * groups + g, simd.load(scratch.lower, i * stride + g))
    for i in range(whole, rows):
        for g in range(groups):
            lower[i * groups + g] = scratch.lower[i * stride + g]


@routine
def _select(job: State, scratch: Scratch, thread: int, b: int, start: int) -> int:
    """Loosen the chunk's bounds by the centres' moves, and list the rows where they now meet."""
    rows = min(job.chunk, job.n - start)
    stride = job.stride
    first = b * job.n + start
    if job.fresh or not job.bounded:
        for i in range(0, rows, WIDTH):
            simd.store(scratch.active, i, simd.lane_numbers() + i)
        return rows
    labels, upper = simd.advance(job.labels, first), simd.advance(job.upper, first)
    kept = simd.advance(job.lower, first * job.groups)
    lower = _bounds(job, scratch, first, 0)
    drift = simd.advance(job.drift, b * stride)
    groups = job.groups
    moves, gaps = simd.advance(job.moves, b * job.k), simd.advance(job.gaps, b * job.k * stride)
    count, savings, use_gaps = 0, 0, job.use_gaps
    for i in range(rows):
        label = labels[i]
        bound = upper[i] = (upper[i] + moves[label]) * UP
        open_groups = 0
        for g in range(0, stride, WIDTH):
            least = simd.load(kept, i * groups + g) - simd.load(drift, g)
            least = simd.where(simd.lane_numbers() < groups - g, least, math.inf)
            if use_gaps:
                by_gap = simd.load(gaps, label * stride + g) - bound
                savings += simd.count_bits(simd.bits((least <= bound) & (by_gap > bound)))
                least = simd.maximum(least, by_gap)
            least = least * DOWN
            simd.store(lower, i * stride + g, least)
            open_groups |= simd.bits(least <= bound)
        scratch.homes[i] = open_groups
    # A pass of its own, because a store whose address waits on a test holds up later loads.
    for i in range(0, rows, WIDTH):
        numbers = simd.lane_numbers() + i
        reopened = (simd.load(scratch.homes, i) > 0) & (numbers < rows)
        count = simd.append(scratch.active, count, numbers, reopened)
    job.counters[thread * COUNTERS + GAP_SAVINGS] += savings
    return count


@inlined
def _copy(source: F32, target: F32, count: int) -> None:
    for j in range(0, count, 8):
        simd.store(target, j, simd.load8(source, j))


@routine
def _stage_rows(job: State, scratch: Scratch, b: int, start: int, count: int) -> bool:
    """Stage the listed rows, and have each want its home group. Give up at one that strays."""
    pitch = job.pitch
    kept = simd.advance(job.quantized, (b * job.n + start) * job.pitch)
    reuse = job.keeps_quantized and not job.rescaled[b]  # a new scale voids every bound as well
    for slot in range(count):
        i, ahead = scratch.active[slot], scratch.active[min(slot + PREFETCH_ROWS, count - 1)]
        copy = simd.advance(scratch.staged, slot * pitch)
        if reuse:
            for j in range(0, min(pitch, PREFETCH_BYTES // 4), 16):
                simd.prefetch(simd.address_of(simd.advance(kept, ahead * pitch + j)))
            _copy(simd.advance(kept, i * pitch), copy, pitch)
        else:
            prefetch_row(job, b, start + ahead)
            row, form = locate(job, b, start + i, job.d, scratch.buffer)
            if (
                not quantize_point(job, row, form, b, scratch.work, copy) <= FARTHEST
                and job.guessing
            ):
                return False
            if job.keeps_quantized:
                _copy(copy, simd.advance(kept, i * pitch), pitch)
        scratch.bucket[slot] = slot
    means = job.groups * job.size
    if job.fresh and job.groups > 1:
        score_bucket(job, scratch, b * job.places + means, job.places - means, count)
    for slot in range(count):
        if not job.fresh:
            home = job.home[b * job.k + job.labels[b * job.n + start + scratch.active[slot]]]
        else:
            home = scratch.bucket_best[slot] & job.index_mask if job.groups > 1 else 0
        scratch.homes[slot] = home
        want_only(job, scratch, slot, home)
    return True


@routine
def _want_rivals(job: State, scratch: Scratch, thread: int, b: int, start: int, count: int) -> None:
    """Have each slot want the groups that might beat the best centre of its home group."""
    stride = job.stride
    known = job.bounded and not job.fresh
    savings = 0
    for slot in range(count):
        home = scratch.homes[slot]
        key = scratch.best[slot * stride + home]
        bound = upper_bound(job, b, fields_of(job, scratch, slot), key, home)
        leader = job.order[b * job.k + home * job.size + (key & job.index_mask)]
        lower = _bounds(job, scratch, b * job.n + start, scratch.active[slot])
        for g in range(0, stride, WIDTH):
            numbers = simd.lane_numbers() + g
            least: Vector = simd.load(lower, g)
            if not known:
                least = simd.where(numbers < job.groups, 0.0, simd.spread_like(math.inf, least))
            before = simd.bits(least <= bound)
            if job.use_gaps:
                by_gap = (simd.load(job.gaps, (b * job.k + leader) * stride + g) - bound) * DOWN
                least = simd.maximum(least, by_gap)
            simd.store(lower, g, least)
            wanted = simd.bits(least <= bound)
            savings += simd.count_bits(before ^ wanted)
            scratch.wanted[g // WIDTH * (job.chunk + SPARE) + slot] = wanted & ~simd.bits(
                numbers == home
            )
    job.counters[thread * COUNTERS + GAP_SAVINGS] += savings


@inlined
def _limit(job: State, b: int, fields: F32, bound: float, residual: Any) -> Any:
    """Return the highest score of a centre within `bound` whose residual is at most `residual`."""
    reach = bound + 1.02 * leeway(job, fields, 2 * bound, residual)
    return ((reach / job.shrink) ** 2 + score_error(job, b, fields)) * UP


@inlined
def _near_groups(job: State, best: I32, limit: float) -> int:
    """Return a bit for each group with a key within `limit`. Skipped ones hold NO_KEY."""
    near = 0
    for g in range(0, job.stride, WIDTH):
        near |= simd.bits(simd.as_float32(simd.load(best, g)) <= limit) << g
    return near


@routine
def _recheck(job: State, scratch: Scratch, b: int, i: int, slot: int, bound: float) -> int:
    """Return row i's nearest centre, by exact distances to those that may be within `bound`."""
    d = job.d
    copy = simd.advance(scratch.staged, slot * job.pitch)
    fields = fields_of(job, scratch, slot)
    row, form = locate(job, b, i, d, scratch.buffer)
    label = 0
    least = math.inf
    best = simd.advance(scratch.best, slot * job.stride)
    near = _near_groups(job, best, _limit(job, b, fields, bound, FAR))
    while near:
        g = simd.lowest_bit(near)
        near &= near - 1
        key, second = scratch.best[slot * job.stride + g], scratch.second[slot * job.stride + g]
        limit = _limit(job, b, fields, bound, job.coarseness[b * job.stride + g])
        if simd.key_value(key) > limit:
            continue
        for first in range(g * job.size, (g + 1) * job.size, WIDTH):
            close = simd.bits(simd.lane_numbers() + first == g * job.size + (key & job.index_mask))
            if simd.key_value(second) <= limit:
                top = (b * job.places + first - first % PANEL) * job.height + first % PANEL
                scores = vector_scores(copy, simd.advance(job.packed, top), job.depth, job.directs)
                close = simd.bits(scores <= limit)
            while close:
                c = job.order[b * job.k + first + simd.lowest_bit(close)]
                distance = sq_distance(row, form, simd.advance(job.centers, (b * job.k + c) * d), d)
                if distance < least or (distance == least and c < label):
                    label, least = c, distance
                close &= close - 1
    return label


@routine
def _conclude(job: State, scratch: Scratch, thread: int, b: int, start: int, count: int) -> None:
    """Renew the slots' bounds, and leave their labels in `scratch.homes`."""
    stride = job.stride
    first = b * job.n + start
    for slot in range(count):
        i = scratch.active[slot]
        best = simd.advance(scratch.best, slot * stride)
        keys = simd.load(best, 0)
        groups = simd.lane_numbers()
        for g in range(WIDTH, stride, WIDTH):
            groups = simd.where(simd.load(best, g) < keys, simd.lane_numbers() + g, groups)
            keys = simd.minimum(simd.load(best, g), keys)
        key = simd.least(keys)
        winner = simd.lane(groups, simd.lowest_bit(simd.bits(keys == key)))
        label = job.order[b * job.k + winner * job.size + (key & job.index_mask)]
        fields = fields_of(job, scratch, slot)
        bound = upper_bound(job, b, fields, key, winner)
        lower = _bounds(job, scratch, first, i)
        second = scratch.second[slot * stride + winner]
        scratch.homes[slot] = label
        if not job.bounded:  # so no lower bound is needed, unless a rival comes close
            loosest = _limit(job, b, fields, bound, FAR)
            if _near_groups(job, best, loosest) == 1 << winner and simd.key_value(second) > loosest:
                continue
        contested = 0
        for g in range(0, stride, WIDTH):
            keys = simd.where(simd.lane_numbers() + g == winner, second, simd.load(best, g))
            least = lower_bounds(job, b, fields, keys, g)
            least = simd.where(keys < NO_KEY, least, simd.load(lower, g))
            simd.store(lower, g, least)
            contested |= simd.bits(least <= bound)
        if contested:
            job.counters[thread * COUNTERS + RECHECKED] += 1
            exact = _recheck(job, scratch, b, start + i, slot, bound)
            if exact != label:
                # The upper bound holds for the nearer centre too, but the filter's choice is now
                # one of the others in its group.
                scratch.homes[slot] = exact
                lower[winner] = 0.0
        if job.bounded:
            job.upper[first + i] = bound


@routine
def _measure_gaps(job: State, scratch: Scratch, thread: int, b: int, start: int) -> None:
    """Set the gaps of a chunk of centres, by scoring them as if they were rows."""
    d = job.d
    stride = job.stride
    count = min(job.chunk, job.k - start)
    for slot in range(count):
        center = simd.address_of(simd.advance(job.centers, (b * job.k + start + slot) * d))
        quantize_point(
            job, center, FLOAT64, b, scratch.work, simd.advance(scratch.staged, slot * job.pitch)
        )
        for g in range(0, stride, WIDTH):
            scratch.wanted[g // WIDTH * (job.chunk + SPARE) + slot] = -1
    score_wanted(job, scratch, thread, b, count)
    for slot in range(count):
        c = b * job.k + start + slot
        own = slot * stride + job.home[c]
        if job.home[c] * job.size + (scratch.best[own] & job.index_mask) == job.place[c]:
            scratch.best[own] = scratch.second[own]
        for g in range(0, stride, WIDTH):
            keys = simd.load(scratch.best, slot * stride + g)
            gaps = lower_bounds(job, b, fields_of(job, scratch, slot), keys, g)
            simd.store(
                job.gaps,
                c * stride + g,
                simd.where(simd.lane_numbers() + g < job.groups, gaps, FAR),
            )


@Kernel
def assign_in_groups(address: int, thread: int, first: int, end: int) -> None:
    """Label chunks of rows, or while `job.measuring` set the gaps of chunks of centres."""
    job = open_state(address)
    scratch = scratch_of(job, thread)
    for item in range(first, end):
        b, start = item // job.chunks, item % job.chunks * job.chunk
        if job.measuring:
            _measure_gaps(job, scratch, thread, b, start)
            continue
        count = _select(job, scratch, thread, b, start)
        if not _stage_rows(job, scratch, b, start, count):
            job.counters[thread * COUNTERS + STRAYED] += 1
            return
        score_wanted(job, scratch, thread, b, count)
        _want_rivals(job, scratch, thread, b, start, count)
        score_wanted(job, scratch, thread, b, count)
        _conclude(job, scratch, thread, b, start, count)
        relabel(job, thread, b, start, scratch.active, scratch.homes, count)
        if job.bounded and job.groups < job.stride:
            _put_back(job, scratch, b * job.n + start, min(job.chunk, job.n - start))
        if job.costing:
            measure_chunk(job, thread, b, start, job.centers)
