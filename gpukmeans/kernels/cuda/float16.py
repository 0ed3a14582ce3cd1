"""Float16 copies of rows and centres, for the tensor cores, and how far they are from the truth.

The filter measures distances between quantized copies. Up to four columns, a value's quantized copy
is the sum of two halves, as the product has 16 columns to fill anyway: rows are read as (high, low,
high, low) and centres as (high, high, low, low).

The squared norms join the product as 16 more columns, in bfloat16 for its range. Each is cut into
three exact pieces: rows read (piece, piece, piece, residual, 1, 1, 1, 0...) and centres
(1, 1, 1, 0, piece, piece, piece, 0...).
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import triton
import triton.language as tl

from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.cuda.rows import block_rows, widen
from gpukmeans.kernels.cuda.runtime import upload

SPLIT_COLUMNS = tl.constexpr(4)
HALF_MAX = tl.constexpr(65504.0)
ROW_EXPONENT = 11  # rows are scaled to under 2**11, which leaves room for centres beyond them
# Floats are densest near zero, and 8- and 16-bit data are exact there. So rows are shifted only
# if they lie more than this many standard deviations away.
SHIFT_BEYOND = 4.0

LANES = tl.constexpr(64)  # centres in a tile
MOST_GROUPS = 64  # a set of groups is one int64
BLANK = tl.constexpr(1e38)  # the squared norm of a slot without a centre
ONE = tl.constexpr(0x3F80)  # in bfloat16

# One step's summary of a problem's centres: whether any changed, the largest rounding residual,
# the largest norm, 1 / (the distance at which clamping may matter), and each group's largest move.
CHANGED, RESIDUAL, NORM, CLAMPED, MOVES = (tl.constexpr(i) for i in range(5))
SUMMARY = tl.constexpr(4 + MOST_GROUPS)


def quantized_width(d: int) -> int:
    """Return the halves stored for a row, padded for 16-byte loads."""
    return 8 * math.ceil(d / 8)


def mapping_arguments(block: Block) -> dict[str, Any]:
    """Return how values map to copies: `mapping` holds each problem's shift, scale and extent."""
    if "mapping" not in block.cache:
        X, stats = block.X, block.stats
        d = X.shape[2]
        offset = np.abs(stats.origin).max(axis=1)
        far = (stats.origin**2).mean(axis=1) > SHIFT_BEYOND**2 * stats.variance
        extent = np.where(far, stats.radius, np.minimum(stats.radius + offset, stats.largest))
        in_place = X.dtype == np.float16 and X.flags.c_contiguous and d % 8 == 0 and not far.any()
        exponent = np.clip(ROW_EXPONENT - np.frexp(extent)[1], -1000, 1000)
        scale = np.ones_like(extent) if in_place else np.ldexp(1.0, exponent)
        table = np.column_stack([stats.origin * far[:, None], scale, extent * scale])
        block.cache["mapping"] = {"mapping": upload(table), "IN_PLACE": bool(in_place)}
    return block.cache["mapping"]  # type: ignore[no-any-return]


@triton.jit
def _round(values: tl.tensor, D: tl.constexpr) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Return the high and low halves of float64 `values`, and their sum in float64."""
    high = values.to(tl.float32).to(tl.float16)
    low, rounded = high, high.to(tl.float32).to(tl.float64)
    if D <= SPLIT_COLUMNS:
        low = (values - rounded).to(tl.float32).to(tl.float16)
        rounded += low.to(tl.float32).to(tl.float64)
    return high, low, rounded


@triton.jit
def _length(squares: tl.tensor) -> tl.tensor:
    """Return the float32 lengths of rows with these squared entries, rounded up."""
    return tl.sqrt(tl.sum(squares, 1).to(tl.float32)) * 1.00001


@triton.jit
def round_rows(
    x: tl.tensor, problem_stride: tl.tensor, row_stride: tl.tensor, column_stride: tl.tensor,
    mapping: tl.tensor, quantized: tl.tensor, norms: tl.tensor, n: tl.tensor,
    first_block: tl.tensor, first_row: tl.tensor,
    D: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    IN_PLACE: tl.constexpr,
) -> None:  # fmt: skip
    """Write a block's copies, their squared norms, and their distances from the true rows."""
    b, rows = block_rows(first_block + tl.program_id(0), n, ROWS)
    live, place = rows < n, b * n + rows - first_row
    mapping += b * (D + 2)
    scale = tl.load(mapping + D)
    squares, misses = tl.zeros((ROWS,), tl.float64), tl.zeros((ROWS,), tl.float64)
    for start in range(0, SPLIT_COLUMNS if D <= SPLIT_COLUMNS else WIDTH, COLUMNS):
        columns = (start + tl.arange(0, COLUMNS))[None, :]
        inside = live[:, None] & (columns < D)
        cells = x + b * problem_stride + rows[:, None] * row_stride + columns * column_stride
        rounded = widen(tl.load(cells, inside, 0.0))
        if not IN_PLACE:
            values = (rounded - tl.load(mapping + columns, columns < D, 0.0)) * scale
            high, low, rounded = _round(values, D)
            misses += tl.sum((values - rounded) * (values - rounded), 1)
            out = quantized + place[:, None] * WIDTH + columns
            tl.store(out, high, live[:, None] & (columns < WIDTH))
            if D <= SPLIT_COLUMNS:
                tl.store(out + SPLIT_COLUMNS, low, live[:, None])
        squares += tl.sum(rounded * rounded, 1)
    first, second, third = _pieces(squares)
    residual = (_length(misses[:, None]).to(tl.int32, bitcast=True) + 65535) & -65536
    tl.store(norms + 2 * place, first | second, live)
    tl.store(norms + 2 * place + 1, residual | third, live)


@triton.jit
def round_centers(
    centers: tl.tensor, unless: tl.tensor, seen: tl.tensor, mapping: tl.tensor,
    center_of: tl.tensor, packed: tl.tensor, center_terms: tl.tensor,
    moves: tl.tensor, summary: tl.tensor, next_summary: tl.tensor, queued: tl.tensor,
    k: tl.tensor, slots: tl.tensor, group_tiles: tl.tensor, chunks: tl.tensor,
    D: tl.constexpr, PACKED_WIDTH: tl.constexpr, SLOTS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """Pack the negated copies of a few slots' centres, and add them to the step's summary.

    A centre too far out is clamped. That only brings it nearer to every row.
    """
    if tl.program_id(0) == 0:
        for chunk in range(chunks):
            tl.store(queued + chunk, 0)
    b, slot = block_rows(tl.program_id(0), slots, SLOTS)
    first = tl.min(slot, 0)
    if first == 0:
        cells = tl.arange(0, 128)
        tl.store(next_summary + b * SUMMARY + cells, 0.0, cells < SUMMARY)
    if tl.load(unless + b) != 0:
        return
    center = tl.load(center_of + b * slots + slot)
    real = center >= 0
    mapping += b * (D + 2)
    scale, extent = tl.load(mapping + D), tl.load(mapping + D + 1)
    squares = tl.zeros((SLOTS, COLUMNS), tl.float64)
    misses, steps = squares, squares
    flags = tl.zeros((SLOTS, COLUMNS), tl.int32)
    for start in range(0, SPLIT_COLUMNS if D <= SPLIT_COLUMNS else PACKED_WIDTH, COLUMNS):
        columns = (start + tl.arange(0, COLUMNS))[None, :]
        inside = real[:, None] & (columns < D)
        place = (b * k + center)[:, None] * D + columns
        shift = tl.load(mapping + columns, columns < D, 0.0)
        now, then = tl.load(centers + place, inside, 0.0), tl.load(seen + place, inside, 0.0)
        tl.debug_barrier()
        tl.store(seen + place, now, inside)
        free = tl.where(inside, (now.to(tl.float64) - shift) * scale, 0.0)
        values = tl.minimum(tl.maximum(free, -HALF_MAX), HALF_MAX)
        before = tl.where(inside & (then == then), (then.to(tl.float64) - shift) * scale, 0.0)
        high, low, rounded = _round(values, D)
        step = rounded - _round(tl.minimum(tl.maximum(before, -HALF_MAX), HALF_MAX), D)[2]
        squares += rounded * rounded
        misses += (values - rounded) * (values - rounded)
        steps += step * step
        flags |= (now != then).to(tl.int32) | ((free != values).to(tl.int32) << 1)
        out = packed + (b * slots + slot)[:, None] * PACKED_WIDTH + columns
        tl.store(out, -high, columns < PACKED_WIDTH)
        if D <= SPLIT_COLUMNS:
            tl.store(out + 4, -high)
            tl.store(out + 8, -low)
            tl.store(out + 12, -low)
    large, middle, small = _pieces(tl.where(real, tl.sum(squares, 1), BLANK))
    word = tl.arange(0, 8)[None, :]
    terms = tl.where(word == 0, ONE << 16 | ONE, tl.where(word == 1, ONE, 0))
    terms = tl.where(
        word == 2, (large | middle)[:, None], tl.where(word == 3, small[:, None], terms)
    )
    tl.store(center_terms + (b * slots + slot)[:, None] * 8 + word, terms)
    tl.store(moves + b * k + center, _length(steps), real)

    summary += b * SUMMARY
    clearance = tl.maximum((-extent + HALF_MAX).to(tl.float32) * 0.99, 1e-30)
    group = first // (group_tiles * LANES)
    _raise(summary + CHANGED, tl.max(flags & 1).to(tl.float32))
    _raise(summary + RESIDUAL, tl.max(_length(misses)))
    _raise(summary + NORM, tl.max(_length(squares)))
    _raise(summary + CLAMPED, tl.max(flags >> 1).to(tl.float32) / clearance)
    _raise(summary + MOVES + group, tl.max(_length(steps)))


@triton.jit
def _pieces(sq_norms: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Return three bfloat16 that add up to half of `sq_norms` in float32, as bits of an int32.

    The first is in the high half, where it reads as a float32, and the others in the low half.
    """
    rest = (0.5 * sq_norms).to(tl.float32)
    first = rest.to(tl.int32, bitcast=True) & -65536
    rest -= first.to(tl.float32, bitcast=True)
    second = rest.to(tl.int32, bitcast=True) & -65536
    rest -= second.to(tl.float32, bitcast=True)
    return first, second >> 16, rest.to(tl.int32, bitcast=True) >> 16


@triton.jit
def read_norms(norms: tl.tensor, live: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return upper bounds on the norms and residuals that `round_rows` wrote."""
    leading = tl.load(norms, live, 0).to(tl.float32, bitcast=True)
    return tl.sqrt(leading * 2.02), tl.load(norms + 1, live, 0).to(tl.float32, bitcast=True)


@triton.jit
def _raise(cell: tl.tensor, value: tl.tensor) -> None:
    """Raise `cell` to at least `value`. Floats that are not negative order as their bits do."""
    bits = cell.to(tl.pointer_type(tl.int32))
    tl.atomic_max(bits, value.to(tl.int32, bitcast=True), sem="relaxed")
