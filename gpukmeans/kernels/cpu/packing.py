"""Lay the centres out for the filter, and measure how far they moved."""

from __future__ import annotations

import math

from gpukmeans.kernels.cpu import simd
from gpukmeans.kernels.cpu.images import RESIDUAL, STEP, make_image
from gpukmeans.kernels.cpu.jit import F64, Kernel, routine
from gpukmeans.kernels.cpu.rows import FLOAT64, read_doubles
from gpukmeans.kernels.cpu.sheet import fields_of, sheet_of
from gpukmeans.kernels.cpu.state import FAR, UP, State, open_state

# Rows are scaled to about 2**40 and centres to at most 2**50: their squares can be summed in
# float32, and a range of 2**90 below them stays clear of underflow.
SCALED_ROWS = 40
CENTER_HEADROOM = 2.0**10
LARGEST_SCALE = 480  # exponent; its square must be finite
UNDERFLOW32, UNDERFLOW64 = 2.0**-100, 2.0**-1000
ROUND_UP = float(UP)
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
def _pack_image(job: State, thread: int, b: int, place: int, point: F64) -> float:
    """Pack a point's image, and return its residual."""
    sheet, panel = sheet_of(job, thread), job.panel
    make_image(job, simd.address_of(point), FLOAT64, b, sheet.work, sheet.staged)
    fields = fields_of(job, sheet, 0)
    fields[STEP] *= -2
    out = simd.advance(job.packed, (b * job.places + place - place % panel) * job.height)
    for j in range(job.height):
        out[j * panel + place % panel] = sheet.staged[j]
    return float(fields[RESIDUAL])


@routine
def _choose_scale(job: State, b: int) -> bool:
    """Set the problem's scale, and return whether it changed."""
    d = job.d
    origin, farthest = simd.advance(job.origin, b * d), simd.zeros8()
    for c in range(job.k):
        center = simd.advance(job.centers, (b * job.k + c) * d)
        for j in range(0, d, 8):
            offset = read_doubles(center, j, d) - read_doubles(origin, j, d)
            farthest = simd.maximum(simd.magnitude(offset), farthest)
    extent = max(job.radius[b], simd.greatest(farthest) / CENTER_HEADROOM)
    scale = math.ldexp(1.0, min(SCALED_ROWS - math.frexp(extent)[1], LARGEST_SCALE))
    changed: bool = scale != job.scale[b]
    job.scale[b], job.floor[b] = scale, UNDERFLOW32 + UNDERFLOW64 * scale * scale
    return changed


@Kernel
def prepare(address: int, thread: int, first: int, end: int) -> None:
    """Pack each problem's centres, and set its `moves` and `drift`."""
    job = open_state(address)
    d, k, panel = job.d, job.k, job.panel
    mean = simd.advance(job.doubles, thread * job.doubles_each)
    for b in range(first, end):
        rescaled = job.rescaled[b] = _choose_scale(job, b)
        coarseness = simd.advance(job.coarseness, b * job.stride)
        moves, drift = simd.advance(job.moves, b * k), simd.advance(job.drift, b * job.stride)
        if job.fresh:
            for place in range(job.places):
                row = (b * job.places + place - place % panel) * job.height + job.depth * panel
                job.packed[row + place % panel] = FAR
        for g in range(job.groups):
            drift[g] = coarseness[g] = 0.0
        largest = runner_up = 0.0
        for c in range(k):
            center = simd.advance(job.centers, (b * k + c) * d)
            before = simd.advance(job.previous, (b * k + c) * d)
            squares, differs = simd.zeros8(), 0
            for j in range(0, d, 8):
                step = read_doubles(center, j, d) - read_doubles(before, j, d)
                differs |= simd.bits(simd.magnitude(step) > 0.0)
                step = step * job.scale[b]
                squares = simd.fma(step, step, squares)
            move = 0.0
            if differs or rescaled:
                if job.groups:
                    place = job.place[b * k + c]
                    job.residuals[b * k + c] = _pack_image(job, thread, b, place, center)
                else:
                    _pack_floats(job, b, c, center)
                move = JUMP if rescaled else math.sqrt(simd.total(squares)) * ROUND_UP + UNDERFLOW32
            moves[c] = move
            runner_up, largest = max(runner_up, min(largest, move)), max(largest, move)
            if job.groups:
                g = job.home[b * k + c]
                drift[g] = max(drift[g], moves[c])
                coarseness[g] = max(coarseness[g], job.residuals[b * k + c])
        if not job.groups:
            # A margin loses the move of the row's own centre and the largest of any other.
            for c in range(k):
                other = runner_up if moves[c] * UP >= largest > runner_up * UP * UP else largest
                moves[c] = (moves[c] + other) * UP
        elif job.fresh:
            for g in range(job.groups):
                members = min(job.size, k - g * job.size)
                for j in range(d):
                    mean[j] = 0.0
                for place in range(g * job.size, g * job.size + members):
                    center = simd.advance(job.centers, (b * k + job.order[b * k + place]) * d)
                    for j in range(0, d, 8):
                        share = read_doubles(center, j, d) * (1.0 / members)
                        simd.store(mean, j, simd.load8(mean, j) + share)
                _pack_image(job, thread, b, job.groups * job.size + g, mean)
