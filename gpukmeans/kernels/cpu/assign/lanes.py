"""Assignment for few centres or few columns, with a row in each vector lane.

Scoring a row against every centre then costs less than keeping bounds for groups would. Each row
keeps one margin instead (after Hamerly, 2010): at most how much farther the runner-up is than its
own centre. It is scored again only once the centres' moves have used that up.
"""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.kernels.cpu.assign.distances import measure_chunk
from gpukmeans.kernels.cpu.assign.state import (
    COUNTERS,
    DOWN,
    FAR,
    FARTHEST,
    NO_KEY,
    RECHECKED,
    SCORED,
    STRAYED,
    State,
    at_least,
    at_most,
    open_state,
)
from gpukmeans.kernels.cpu.assign.sums import relabel
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.exact import sq_distance
from gpukmeans.kernels.cpu.runtime.jit import F32, F64, I32, Kernel, inlined, routine
from gpukmeans.kernels.cpu.runtime.rows import (
    FLOAT32,
    PREFETCH_ROWS,
    gather,
    locate,
    prefetch_row,
    read,
    row_address,
)
from gpukmeans.kernels.cpu.runtime.simd import WIDTH, Vector

PANEL = 4  # centres scored at once, against two vectors of rows
EVERY_LANE = (1 << 2 * WIDTH) - 1
AHEAD = 2 * PREFETCH_ROWS  # these rows are short
TRANSPOSED_COLUMNS = 5  # from here on, transposing whole rows beats gathering each value
# Of two vectors of rows. So many close calls mark rows far from the origin, so the rest of their
# chunk is scored by differences.
MANY_CONTESTED = 5
# Rounding a row y and a centre moves their distance D by at most 2⁻²⁴ (2‖y‖ + D), and a margin has
# two distances. `State.grow` and `shrink` allow for the share of D.
SHIFT_ERROR = 1.01 * 2.0**-22
HALF = np.float32(0.5)
Panel = tuple[Vector, Vector, Vector, Vector]


@routine
def _select(job: State, b: int, start: int, rows: int, active: I32) -> int:
    """List the chunk's rows whose margins have run out, and return how many there are."""
    labels = simd.advance(job.labels, b * job.n + start)
    margins, losses = simd.advance(job.upper, b * job.n + start), simd.advance(job.moves, b * job.k)
    count = 0
    whole = rows - rows % WIDTH if job.bounded and not job.fresh else 0
    for i in range(0, whole, WIDTH):
        if job.k <= WIDTH:
            loss = simd.pick(simd.load(losses, 0), simd.load(labels, i))
        else:
            loss = simd.look_up(losses, simd.advance(labels, i))
        margin = (simd.load(margins, i) - loss) * DOWN
        simd.store(margins, i, margin)
        count = simd.append(active, count, simd.lane_numbers() + i, margin <= 0.0)
    for i in range(whole, rows, WIDTH):
        numbers = simd.lane_numbers() + i
        count = simd.append(active, count, numbers, numbers < rows)
    return count


@routine
def _stage_by_columns(
    job: State, thread: int, b: int, start: int, active: I32, count: int, buffer: F64, columns: F32
) -> None:
    """Write the listed rows, shifted and scaled, as `columns`, gathering one at a time."""
    offsets = simd.advance(job.row_offsets, thread * job.pitch)
    scale = job.scale[b]
    for slot in range(count):
        offsets[slot] = active[slot] * job.row_stride
    for j in range(job.d):
        base = row_address(job, b, start) + job.offsets[j]
        origin = job.origin[b * job.d + j]
        gather(job.form, job.swapped, base, offsets, count, buffer)
        for slot in range(0, count, 8):
            y = simd.to_float32((simd.load8(buffer, slot) - origin) * scale)
            simd.store(columns, j * job.pitch + slot, y)


@inlined
def _stage_row(row: int, form: int, d: int, origin: F64, scale: float, out: F32) -> None:
    for j in range(0, d, 8):
        # What lies past the row's end lands in columns that are never scored.
        y = (read(row, form, j, j + 8) - simd.load8(origin, j)) * scale
        simd.store(out, 8 * j, simd.to_float32(y))


@routine
def _stage_by_rows(
    job: State, b: int, start: int, active: I32, count: int, buffer: F64, columns: F32
) -> None:
    """As `_stage_by_columns`, reading eight rows whole and transposing them."""
    d = job.d
    scale = job.scale[b]
    origin = simd.advance(job.origin, b * job.d)
    squares = simd.advance(columns, ((d + 7) & -8) * job.pitch)
    base = row_address(job, b, start)
    last = base + (min(job.chunk, job.n - start) - 1) * job.row_stride
    plain = job.form == FLOAT32 and max(base, last) <= job.last_safe
    for slot in range(min(count, AHEAD)):
        prefetch_row(job, b, start + active[slot])
    for first in range(0, count, 8):
        for r in range(min(8, count - first)):
            if first + r + AHEAD < count:
                prefetch_row(job, b, start + active[first + r + AHEAD])
            if plain:
                _stage_row(
                    base + active[first + r] * job.row_stride,
                    FLOAT32,
                    d,
                    origin,
                    scale,
                    simd.advance(squares, 8 * r),
                )
            else:
                row, form = locate(job, b, start + active[first + r], d, buffer)
                _stage_row(row, form, d, origin, scale, simd.advance(squares, 8 * r))
        for j in range(0, d, 8):
            out = simd.advance(columns, j * job.pitch + first)
            simd.transpose8(simd.advance(squares, 8 * j), out, job.pitch)


@inlined
def _by_products(job: State, z: F32, columns: F32, norms: Vector) -> Panel:
    """Return the scores of two vectors of rows against a panel of centres."""
    last = job.d * PANEL
    s0, s1 = norms + z[last], norms + z[last + 1]
    s2, s3 = norms + z[last + 2], norms + z[last + 3]
    for j in range(job.d):
        y = simd.load_pair(columns, j * job.pitch)
        at = j * PANEL
        s0, s1 = simd.fma(y, z[at], s0), simd.fma(y, z[at + 1], s1)
        s2, s3 = simd.fma(y, z[at + 2], s2), simd.fma(y, z[at + 3], s3)
    return s0, s1, s2, s3


@inlined
def _add_gap(sums: Vector, y: Vector, packed: float) -> Vector:
    gap = y + packed * HALF
    return simd.fma(gap, gap, sums)


@inlined
def _by_differences(job: State, z: F32, columns: F32, real: int) -> Panel:
    """As `_by_products`, in twice the time, but with no error from large norms."""
    s0 = simd.spread_like(0.0, simd.load_pair(columns, 0))
    s1, s2, s3 = s0 + FAR * (real < 2), s0 + FAR * (real < 3), s0 + FAR * (real < 4)
    for j in range(job.d):
        y = simd.load_pair(columns, j * job.pitch)
        at = j * PANEL
        s0, s1 = _add_gap(s0, y, z[at]), _add_gap(s1, y, z[at + 1])
        s2, s3 = _add_gap(s2, y, z[at + 2]), _add_gap(s3, y, z[at + 3])
    return s0, s1, s2, s3


@inlined
def _best_two(
    job: State, b: int, columns: F32, norms: Vector, direct: bool
) -> tuple[Vector, Vector]:
    """Return each row's best centre and margin."""
    keep = ~job.index_mask
    best = second = simd.spread_like(NO_KEY, simd.as_int32(norms))
    for c in range(0, job.places, PANEL):
        z = simd.advance(job.packed, (b * job.places + c) * job.height)
        if direct:
            s0, s1, s2, s3 = _by_differences(job, z, columns, job.k - c)
        else:
            s0, s1, s2, s3 = _by_products(job, z, columns, norms)
        k0, k1 = simd.as_int32(s0) & keep | c, simd.as_int32(s1) & keep | c + 1
        k2, k3 = simd.as_int32(s2) & keep | c + 2, simd.as_int32(s3) & keep | c + 3
        low = simd.minimum(k0, k1)
        high = simd.maximum(k0, k1)
        second = simd.minimum(simd.minimum(second, high), simd.maximum(best, low))
        best = simd.minimum(best, low)
        low = simd.minimum(k2, k3)
        high = simd.maximum(k2, k3)
        second = simd.minimum(simd.minimum(second, high), simd.maximum(best, low))
        best = simd.minimum(best, low)
    error = simd.fma(norms, 0.0 if direct else job.slack, job.floor[b])
    lower = at_most(job, simd.as_float32(second), error)
    margins = lower - at_least(job, simd.as_float32(best), error)
    return best & job.index_mask, margins - simd.root(norms) * SHIFT_ERROR if direct else margins


@routine
def _score(job: State, b: int, columns: F32, count: int, margins: F32, nearest: I32) -> bool:
    """Find each staged row's best centre and margin. Return whether all lie within FARTHEST."""
    within = EVERY_LANE
    direct = False
    for slot in range(0, count, 2 * WIDTH):
        own = simd.advance(columns, slot)
        y = simd.load_pair(own, 0)
        norms = y * y
        for j in range(1, job.d):
            y = simd.load_pair(own, j * job.pitch)
            norms = simd.fma(y, y, norms)
        within &= simd.bits(norms <= FARTHEST**2)
        labels, margin = simd.as_int32(y), y
        if not direct:
            labels, margin = _best_two(job, b, own, norms, False)
            listed = (1 << min(2 * WIDTH, count - slot)) - 1
            direct = simd.count_bits(simd.bits(margin <= 0.0) & listed) >= MANY_CONTESTED
        if direct:
            labels, margin = _best_two(job, b, own, norms, True)
        simd.store(margins, slot, margin)
        simd.store(nearest, slot, labels)
    return within == EVERY_LANE


@routine
def _exact_nearest(job: State, b: int, i: int, buffer: F64) -> int:
    row, form = locate(job, b, i, job.d, buffer)
    label, least = 0, math.inf
    for c in range(job.k):
        distance = sq_distance(row, form, simd.advance(job.centers, (b * job.k + c) * job.d), job.d)
        if distance < least:
            label, least = c, distance
    return label


@Kernel
def assign_in_lanes(address: int, thread: int, first: int, end: int) -> None:
    """Label chunks of rows."""
    job = open_state(address)
    d, pitch = job.d, job.pitch
    buffer = simd.advance(job.doubles, thread * job.doubles_each)
    columns = simd.advance(job.floats, thread * job.floats_each)
    margins = simd.advance(columns, job.floats_each - pitch)
    active = simd.advance(job.ints, thread * job.ints_each)
    nearest = simd.advance(active, pitch)
    for item in range(first, end):
        b, start = item // job.chunks, item % job.chunks * job.chunk
        count = _select(job, b, start, min(job.chunk, job.n - start), active)
        if d >= TRANSPOSED_COLUMNS and job.in_place:
            _stage_by_rows(job, b, start, active, count, buffer, columns)
        else:
            _stage_by_columns(job, thread, b, start, active, count, buffer, columns)
        if not _score(job, b, columns, count, margins, nearest) and job.guessing:
            job.counters[thread * COUNTERS + STRAYED] += 1
            return
        job.counters[thread * COUNTERS + SCORED] += count * job.k

        for slot in range(0, count, WIDTH):
            contested = simd.bits(simd.load(margins, slot) <= 0.0)
            contested &= (1 << min(WIDTH, count - slot)) - 1
            while contested:
                row = slot + simd.lowest_bit(contested)
                nearest[row] = _exact_nearest(job, b, start + active[row], buffer)
                job.counters[thread * COUNTERS + RECHECKED] += 1
                contested &= contested - 1
        if job.bounded:
            kept = simd.advance(job.upper, b * job.n + start)
            for slot in range(count):
                kept[active[slot]] = margins[slot]
        relabel(job, thread, b, start, active, nearest, count)
        if job.costing:
            measure_chunk(job, thread, b, start, job.centers)
