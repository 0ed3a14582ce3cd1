"""16-bit copies of rows and centres, which multiply twice as fast as float32 and exactly.

A quantized copy is a point less the origin, scaled, and rounded to whole multiples of a step of its
own. It takes `depth` words of two int16 each, and then the float32 fields below. The filter
measures distances between quantized copies, and a true distance differs from that by at most the
two residuals.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from llvmlite import ir

from gpukmeans.kernels.cpu.assign.state import State, at_most
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F32, F64, inlined, routine
from gpukmeans.kernels.cpu.runtime.primitives import INT32, Builder, Value, primitive, returns
from gpukmeans.kernels.cpu.runtime.rows import read, read_doubles
from gpukmeans.kernels.cpu.runtime.simd import FEATURES, WIDTH, Vector

SQ_NORM, STEP, RESIDUAL, FIELDS = 0, 1, 2, 3
LONGEST = 45_000.0  # steps in a quantized copy's norm, so that a product of two fits an int32
LARGEST = 32_767.0
SMALLEST_STEP = 2.0**-60  # a product of two is still a normal float32
ROUNDER = np.float32(1.5 * 2**23)

_PAIR_PRODUCTS = {
    16: ("avx512bw", "llvm.x86.avx512.pmaddw.d.512"),
    8: ("avx2", "llvm.x86.avx2.pmadd.wd"),
    4: ("sse2", "llvm.x86.sse2.pmadd.wd"),
}


def residual_ratio(d: int) -> float:
    """Return a bound on a quantized copy's residual over its norm: half a step in each column."""
    return 1.05 * (0.5 * math.sqrt(d) / LARGEST + 2.0**-21)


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
def quantize_point(job: State, row: int, form: int, b: int, work: F32, out: F32) -> float:
    """Write the copy of a located point of problem b, and return its norm. `work` is scratch."""
    d, scale = job.d, job.scale[b]
    origin: F64 = simd.advance(job.origin, b * d)
    squares = widest = simd.zeros8()
    simd.store(work, d & -WIDTH, simd.as_float32(simd.lane_numbers() & 0))
    for j in range(0, d, 8):
        y = (read(row, form, j, d) - read_doubles(origin, j, d)) * scale
        squares = simd.fma(y, y, squares)
        widest = simd.maximum(simd.magnitude(y), widest)
        simd.store(work, j, simd.to_float32(y))
    norm = math.sqrt(simd.total(squares))
    step = np.float32(max(norm / LONGEST, simd.greatest(widest) / LARGEST, SMALLEST_STEP))
    inverse, wholes = np.float32(1) / step, simd.lane_numbers() & 0
    misses = simd.as_float32(wholes)
    for j in range(0, d, WIDTH):
        # Adding the rounder leaves the nearest whole number in the low bits.
        steps = simd.load(work, j) * inverse
        rounded = steps + ROUNDER
        whole = simd.as_int32(rounded) - simd.as_int32(simd.spread_like(ROUNDER, steps))
        _store_halves(out, j, whole)
        miss = steps - (rounded - ROUNDER)
        wholes = wholes + whole * whole
        misses = simd.fma(miss, miss, misses)
    fields = simd.advance(out, job.depth)
    fields[SQ_NORM] = simd.int_total(wholes) * np.float64(step) ** 2
    fields[STEP] = step
    # Besides what was measured, float32 rounded each value three times.
    fields[RESIDUAL] = math.sqrt(simd.total(misses)) * step * 1.02 + norm * 2.0**-22 + 2.0**-50
    return norm


@inlined
def score_error(job: State, b: int, fields: F32) -> Any:
    """Return the part of a score's rounding bound that does not grow with the distance."""
    return fields[SQ_NORM] * np.float32(job.slack) + job.floor[b]


@inlined
def leeway(job: State, fields: F32, distance: Any, residual: Any) -> Any:
    """Bound how far off a `distance` is to a centre whose residual is at most `residual`.

    Such a centre's norm is at most the row's plus the distance, which bounds its residual too.
    """
    by_norm = (distance + math.sqrt(fields[SQ_NORM])) * np.float32(job.ratio)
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
    by_norm = (distances + math.sqrt(fields[SQ_NORM])) * job.ratio
    residuals = simd.minimum(by_norm, simd.load(job.coarseness, b * job.stride + first))
    return distances - (residuals + fields[RESIDUAL])


_add_pairs = primitive(lambda sums, *_: sums)(
    lambda b, sums, x, copy, j: add_pair_products(b, sums, x, b.splat(b.load(b.at(copy, j)), WIDTH))
)


@routine
def vector_scores(job: State, copy: F32, packed: F32) -> Vector:
    """Return one quantized copy's scores against a vector of packed centres."""
    panel = job.panel
    products = simd.lane_numbers() & 0
    for j in range(job.depth):
        products = _add_pairs(products, simd.load(packed, j * panel), copy, j)
    ours, theirs = simd.advance(copy, job.depth), simd.advance(packed, job.depth * panel)
    steps = simd.load(theirs, STEP * panel) * ours[STEP]
    norms = simd.load(theirs, SQ_NORM * panel) + ours[SQ_NORM]
    return simd.fma(simd.int_to_float32(products), steps, norms)
