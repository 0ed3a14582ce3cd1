"""16-bit copies of rows and centres, which multiply twice as fast as float32 and exactly.

A quantized copy is a point less the origin, scaled, and rounded to whole multiples of a step of its
own. It takes `depth` words of two int16 each, and then the float32 fields below. The filter
measures distances between quantized copies, and a true distance differs from that by at most the
two residuals.

A few columns that would use up the int16 range, such as one with −9999 for its gaps, are left out
of the words. They follow the fields as float32, and are measured by direct differences.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from llvmlite import ir

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.cpu.assign.state import State, at_most
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F32, F64, inlined
from gpukmeans.kernels.cpu.runtime.primitives import INT32, Builder, Value, primitive, returns
from gpukmeans.kernels.cpu.runtime.rows import FLOAT32, read, read_doubles, read_singles
from gpukmeans.kernels.cpu.runtime.simd import FEATURES, WIDTH, Vector

# REACH is at least the copy's norm, and so bounds the residuals of the centres near it.
SQ_NORM, STEP, RESIDUAL, REACH, FIELDS = 0, 1, 2, 3, 4
SEGMENT = 256  # words whose products add up in an int32. Shorter ones leave long rows more digits
LONGEST = 45_000.0  # steps in a segment's norm, so that a product of two fits an int32
LARGEST = 32_767.0
PER_LONGEST, PER_LARGEST = np.float32(1 / LONGEST), np.float32(1 / LARGEST)
SMALLEST_STEP = np.float32(2.0**-60)  # a product of two is still a normal float32
SINGLE_SCALE = 2.0**80  # within this factor of 1, float32 holds a scale and the offsets it is for
STRIDE = 16  # values that are shifted at once; a multiple of every WIDTH
ROUNDER = np.float32(1.5 * 2**23)
MOST_DIRECT = 8  # columns; each takes as long as four others
DOMINANT = 4.0  # times the reach of all narrower columns together, from which a column is direct

_PAIR_PRODUCTS = {
    16: ("avx512bw", "llvm.x86.avx512.pmaddw.d.512"),
    8: ("avx2", "llvm.x86.avx2.pmadd.wd"),
    4: ("sse2", "llvm.x86.sse2.pmadd.wd"),
}


def residual_ratio(d: int) -> float:
    """Return a bound on a quantized copy's residual over its norm: half a step in each column."""
    return 1.05 * (0.5 * math.sqrt(d) / LARGEST + 2.0**-21)


def direct_columns(reach: HostArray) -> HostArray:
    """Return the columns to measure directly, from how far each reaches from the origin."""
    order = reach.argsort()
    squares = np.square(reach[order])
    narrower = squares.cumsum()[-MOST_DIRECT - 1 : -1]
    dominant = (squares[len(reach) - len(narrower) :] > DOMINANT**2 * narrower) & (narrower > 0)
    count = len(narrower) - dominant.argmax() if dominant.any() else 0
    return order[len(reach) - count :].astype(np.int64)


def add_pair_products(b: Builder, sums: Value, x: Value, y: Value) -> Value:
    """Return int32 `sums` plus, in each lane, the products of the two int16 in x and y."""
    halves = ir.VectorType(ir.IntType(16), 2 * WIDTH)
    x, y = b.bitcast(x, halves), b.bitcast(y, halves)
    feature, instruction = _PAIR_PRODUCTS[WIDTH]
    if feature in FEATURES:
        return b.add(sums, b.llvm(instruction, sums.type, x, y))
    wide = ir.VectorType(INT32, 2 * WIDTH)
    products = b.mul(b.sext(x, wide), b.sext(y, wide))
    even, odd = (b.shuffle(products, products, range(i, 2 * WIDTH, 2)) for i in (0, 1))
    return b.add(sums, b.add(even, odd))


@primitive(returns("void"))
def _store_halves(b: Builder, out: Value, index: Value, whole: Value) -> None:
    """Store the low 16 bits of each lane, from the int16 at `index` on."""
    halves = ir.VectorType(ir.IntType(16), WIDTH)
    b.put(b.at(b.bitcast(out, halves.element.as_pointer()), index), b.trunc(whole, halves))


@inlined
def _shift(job: State, row: int, form: int, b: int, work: F32) -> None:
    """Write a located point less the origin, scaled, and padded with zeros to whole vectors."""
    d = job.d
    scale = job.scale[b]
    done = 0
    if form == FLOAT32 and job.single_origin and 1 / SINGLE_SCALE <= scale <= SINGLE_SCALE:
        done = d & -STRIDE
        for j in range(0, done, WIDTH):
            y = read_singles(row, j) - simd.load(job.origin32, b * d + j)
            simd.store(work, j, y * np.float32(scale))
    origin: F64 = simd.advance(job.origin, b * d)
    for j in range(done, d, STRIDE):
        low = (read(row, form, j, d) - read_doubles(origin, j, d)) * scale
        high = simd.zeros8()
        if j + 8 < d:
            high = (read(row, form, j + 8, d) - read_doubles(origin, j + 8, d)) * scale
        simd.store(work, j, simd.to_float32(simd.joined(low, high)))


@inlined
def _set_aside(job: State, row: int, form: int, b: int, work: F32, out: F32) -> tuple[float, float]:
    """Move the direct columns from `work` to `out`. Return their norm, and what rounding lost."""
    squares = lost = 0.0
    for i in range(job.directs):
        j = job.direct[i]
        value = simd.lane(read(row, form, j & -8, job.d), j & 7)
        y = (value - job.origin[b * job.d + j]) * job.scale[b]
        out[i] = y
        work[j] = 0.0
        squares += y * y
        lost += abs(y - out[i])
        if job.origin[b * job.d + j] != 0:
            lost += abs(y) * 2.0**-52
    return math.sqrt(squares), lost


@inlined
def quantize_point(job: State, row: int, form: int, b: int, work: F32, out: F32) -> float:
    """Write the copy of a located point of problem b, and return at least its norm.

    `work` is scratch.
    """
    d = job.d
    fields = simd.advance(out, job.depth)
    _shift(job, row, form, b, work)
    direct_norm = direct_loss = 0.0
    aside = simd.advance(work, (d + STRIDE - 1) & -STRIDE)  # the words may spill into the fields
    if job.directs:
        direct_norm, direct_loss = _set_aside(job, row, form, b, work, aside)
    zeros = widest = simd.as_float32(simd.lane_numbers() & 0)
    total = longest = np.float32(0)
    for first in range(0, d, 2 * SEGMENT):
        squares = zeros
        for j in range(first, min(d, first + 2 * SEGMENT), WIDTH):
            y = simd.load(work, j)
            squares = simd.fma(y, y, squares)
            widest = simd.maximum(simd.magnitude(y), widest)
        total += simd.total(squares)
        longest = max(longest, simd.total(squares))
    norm = math.sqrt(total)
    step = max(math.sqrt(longest) * PER_LONGEST, simd.greatest(widest) * PER_LARGEST, SMALLEST_STEP)
    inverse = np.float32(1) / step
    misses = zeros
    sq_steps = 0.0
    for first in range(0, d, 2 * SEGMENT):
        wholes = simd.lane_numbers() & 0
        for j in range(first, min(d, first + 2 * SEGMENT), WIDTH):
            # Adding the rounder leaves the nearest whole number in the low bits.
            steps = simd.load(work, j) * inverse
            rounded = steps + ROUNDER
            whole = simd.as_int32(rounded) - simd.as_int32(simd.spread_like(ROUNDER, steps))
            _store_halves(out, j, whole)
            miss = steps - (rounded - ROUNDER)
            wholes = wholes + whole * whole
            misses = simd.fma(miss, miss, misses)
        sq_steps += simd.int_total(wholes)
    fields[SQ_NORM] = sq_steps * np.float64(step) ** 2
    fields[STEP] = step
    # Besides what was measured, float32 rounded each value three times.
    measured = math.sqrt(simd.total(misses)) * step + direct_loss
    fields[RESIDUAL] = measured * 1.02 + norm * 2.0**-22 + 2.0**-50
    fields[REACH] = norm + fields[RESIDUAL] + direct_norm * job.direct_share
    for i in range(job.directs):
        fields[FIELDS + i] = aside[i]
    return float(norm + direct_norm)


@inlined
def score_error(job: State, b: int, fields: F32) -> Any:
    """Return the part of a score's rounding bound that does not grow with the distance."""
    return fields[SQ_NORM] * np.float32(job.slack) + job.floor[b]


@inlined
def leeway(job: State, fields: F32, distance: Any, residual: Any) -> Any:
    """Bound how far off a `distance` is to a centre whose residual is at most `residual`.

    Such a centre's norm is at most the row's plus the distance, which bounds its residual too.
    """
    by_norm = (distance + fields[REACH]) * np.float32(job.ratio)
    return min(by_norm, residual) + fields[RESIDUAL]


@inlined
def upper_bound(job: State, b: int, fields: F32, key: int, group: int) -> Any:
    """Bound from above the true distance to the centre of `group` that has this key."""
    score = simd.key_value(max(key, 0)) + score_error(job, b, fields)
    distance = math.sqrt(score) * np.float32(job.grow)
    return distance + leeway(job, fields, distance, job.coarseness[b * job.stride + group])


@inlined
def lower_bounds(job: State, b: int, fields: F32, keys: Vector, first: int) -> Vector:
    """Bound from below the true distances to the groups from `first` on, given their least keys."""
    distances = at_most(job, simd.as_float32(keys), score_error(job, b, fields))
    by_norm = (distances + fields[REACH]) * job.ratio
    residuals = simd.minimum(by_norm, simd.load(job.coarseness, b * job.stride + first))
    return distances - (residuals + fields[RESIDUAL])
