"""Lay the centres out for the filter, and measure how far they moved."""

from __future__ import annotations

import math

from gpukmeans.kernels.cpu.assign.quantized_rows import RESIDUAL, STEP, quantize_point
from gpukmeans.kernels.cpu.assign.scratch import fields_of, scratch_of
from gpukmeans.kernels.cpu.assign.state import FAR, UP, State, open_state
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F64, Kernel, routine
from gpukmeans.kernels.cpu.runtime.rows import FLOAT64, read_doubles
from gpukmeans.kernels.cpu.runtime.threads import WORTH_A_THREAD, run

# Rows are scaled to about 2**40 and centres to at most 2**50: their squares can be summed in
# float32, and a range of 2**90 below them stays clear of underflow.
SCALED_ROWS = 40
CENTER_HEADROOM = 2.0**10
LARGEST_SCALE = 480  # exponent; its square must be finite
UNDERFLOW32, UNDERFLOW64 = 2.0**-100, 2.0**-1000
ROUND_UP = float(UP)
PLACES_AN_ITEM = 16
BEGIN, PACK, FINISH, ALL = 1, 2, 4, 7
JUMP = 2.0**100  # a move that voids every bound


@routine
def _pack_floats(job: State, b: int, place: int, point: F64) -> None:
    d, panel, scale = job.d, job.panel, job.scale[b]
    first = (b * job.places + place - place % panel) * (d + 1) + place % panel
    out, origin = simd.advance(job.packed, first), simd.advance(job.origin, b * d)
    squares = simd.zeros8()
    for j in range(0, d, 8):
        z = (read_doubles(point, j, d) - read_doubles(origin, j, d)) * scale
        squares = simd.fma(z, z, squares)
    for j in range(d):
        out[j * panel] = (point[j] - origin[j]) * scale * -2.0
    out[d * panel] = simd.total(squares)


@routine
def _pack_quantized(job: State, thread: int, b: int, place: int, point: F64) -> float:
    """Pack a point's quantized copy, and return its residual."""
    scratch = scratch_of(job, thread)
    panel = job.panel
    quantize_point(job, simd.address_of(point), FLOAT64, b, scratch.work, scratch.staged)
    fields = fields_of(job, scratch, 0)
    fields[STEP] *= -2
    out = simd.advance(job.packed, (b * job.places + place - place % panel) * job.height)
    for j in range(job.height):
        out[j * panel + place % panel] = scratch.staged[j]
    return float(fields[RESIDUAL])


@routine
def _choose_scale(job: State, b: int) -> bool:
    """Set the problem's scale, and return whether it changed."""
    d = job.d
    origin = simd.advance(job.origin, b * d)
    farthest = simd.zeros8()
    for c in range(job.k):
        center = simd.advance(job.centers, (b * job.k + c) * d)
        for j in range(0, d, 8):
            offset = read_doubles(center, j, d) - read_doubles(origin, j, d)
            farthest = simd.maximum(simd.magnitude(offset), farthest)
    extent = max(job.radius[b], simd.greatest(farthest) / CENTER_HEADROOM)
    scale = math.ldexp(1.0, min(SCALED_ROWS - math.frexp(extent)[1], LARGEST_SCALE))
    changed: bool = scale != job.scale[b]
    job.scale[b] = scale
    job.floor[b] = UNDERFLOW32 + UNDERFLOW64 * scale * scale
    return changed


@routine
def _begin(job: State, b: int) -> None:
    job.rescaled[b] = _choose_scale(job, b)
    if job.fresh:
        for place in range(job.places):
            top = (b * job.places + place - place % job.panel) * job.height
            job.packed[top + job.depth * job.panel + place % job.panel] = FAR


@routine
def _pack_panel(job: State, thread: int, b: int, first: int) -> None:
    """Pack the centres that changed among 16 places, and set their moves."""
    d, k = job.d, job.k
    for place in range(first, min(first + PLACES_AN_ITEM, k)):
        c = b * k + (job.order[b * k + place] if job.groups else place)
        center, before = simd.advance(job.centers, c * d), simd.advance(job.previous, c * d)
        squares = simd.zeros8()
        differs = 0
        for j in range(0, d, 8):
            step = read_doubles(center, j, d) - read_doubles(before, j, d)
            differs |= simd.bits(simd.magnitude(step) > 0.0)
            step = step * job.scale[b]
            squares = simd.fma(step, step, squares)
        job.moves[c] = 0.0
        if differs or job.rescaled[b] or job.fresh:
            if job.groups:
                job.residuals[c] = _pack_quantized(job, thread, b, place, center)
            else:
                _pack_floats(job, b, place, center)
            move = math.sqrt(simd.total(squares)) * ROUND_UP + UNDERFLOW32
            job.moves[c] = JUMP if job.rescaled[b] else move
            for j in range(d):
                before[j] = center[j]


@routine
def _set_margin_losses(job: State, b: int) -> None:
    """Charge each margin the move of the row's own centre and the largest of any other."""
    moves = simd.advance(job.moves, b * job.k)
    largest = 0.0
    runner_up = 0.0
    for c in range(job.k):
        runner_up, largest = max(runner_up, min(largest, moves[c])), max(largest, moves[c])
    for c in range(job.k):
        other = runner_up if moves[c] * UP >= largest > runner_up * UP * UP else largest
        moves[c] = (moves[c] + other) * UP


@routine
def _summarize_groups(job: State, thread: int, b: int) -> None:
    """Set each group's drift and coarseness, and at first pack its mean."""
    d, k = job.d, job.k
    mean = simd.advance(job.doubles, thread * job.doubles_each)
    for g in range(job.groups):
        members = min(job.size, k - g * job.size)
        cell = b * job.stride + g
        order = simd.advance(job.order, b * k + g * job.size)
        job.drift[cell] = job.coarseness[cell] = 0.0
        for i in range(members):
            job.drift[cell] = max(job.drift[cell], job.moves[b * k + order[i]])
            job.coarseness[cell] = max(job.coarseness[cell], job.residuals[b * k + order[i]])
        if job.fresh:
            for j in range(d):
                mean[j] = 0.0
            for i in range(members):
                center = simd.advance(job.centers, (b * k + order[i]) * d)
                for j in range(0, d, 8):
                    share = read_doubles(center, j, d) * (1.0 / members)
                    simd.store(mean, j, simd.load8(mean, j) + share)
            _pack_quantized(job, thread, b, job.groups * job.size + g, mean)


@Kernel
def _prepare(address: int, thread: int, first: int, end: int) -> None:
    """Run the phases in `job.phase`. Items are panels in phase PACK alone, and else problems."""
    job = open_state(address)
    panels = -(-job.k // PLACES_AN_ITEM)
    for item in range(first, end):
        b = item
        own = (0, panels if job.phase == ALL else 0)
        if job.phase == PACK:
            b = item // panels
            own = (item % panels, item % panels + 1)
        if job.phase & BEGIN:
            _begin(job, b)
        for panel in range(own[0], own[1]):
            _pack_panel(job, thread, b, panel * PLACES_AN_ITEM)
        if job.phase & FINISH and job.groups:
            _summarize_groups(job, thread, b)
        elif job.phase & FINISH:
            _set_margin_losses(job, b)


def prepare(job: State) -> None:
    """Pack each problem's centres, and set its `moves`, `drift` and `coarseness`."""
    cost = 6 * job.centers.size
    threads = job.threads
    split = job.batch < threads and cost >= 2 * WORTH_A_THREAD
    for job.phase in (BEGIN, PACK, FINISH) if split else (ALL,):
        items = job.batch * (-(-job.k // PLACES_AN_ITEM) if job.phase == PACK else 1)
        run(_prepare, job, items, cost, threads)
