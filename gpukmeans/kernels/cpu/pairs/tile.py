"""The costs between two runs of rows, from direct differences in register tiles.

Unlike a matrix product, differences lose nothing to offsets or near-duplicates, so float32 rows
can stay in float32. Each pair has its own sum in column order, whichever tile it falls in.
"""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F32, F64, I64, inlined, opener, routine
from gpukmeans.kernels.cpu.runtime.primitives import (
    INT64,
    Builder,
    Value,
    cgutils,
    lowering,
    primitive,
    returns,
    types,
)
from gpukmeans.kernels.cpu.runtime.rows import (
    FLOAT64,
    Rows,
    aligned,
    gather,
    padded,
    read,
    row_address,
)
from gpukmeans.kernels.cpu.runtime.simd import WIDTH, Vector
from gpukmeans.kernels.cpu.runtime.threads import thread_count
from gpukmeans.kernels.distance import Norm

Reals: TypeAlias = Any  # a pointer to float32 or float64 values

L2, HALF_SQUARED, L1, LINF = map(int, Norm)
RUN = 256  # rows of each set at a time: more repay their copying better, fewer stay in cache
DEPTH = 128  # columns at a time: a tile's share of them stays in the first-level cache
TILE_ROWS = 8 if WIDTH == 16 else 4  # two vectors of sums for each must stay in registers
MARGIN = 16  # added to a pitch, since powers of two would crowd a few cache sets
ROOM_BYTES = 40_000_000  # for all threads together, which limits their number
# Scaled so that the largest value is near 2**50, sums of squares fit float32. No gap's square
# underflows either, if the smallest value is within this factor of the largest.
SINGLE_TOP, SINGLE_RANGE, SINGLE_COLUMNS = 50, 2.0**-85, 2**20


class Pairing(Rows):
    """A block's rows, the points to measure them against, and each thread's room to do so."""

    points: int  # the address of their `Rows`
    order: I64  # if `ordered`, the row that stands at each place of both sets
    ordered: int
    cost: float  # of measuring all pairs; see `threads`
    threads: int  # that there is room for
    norm: int  # a `Norm`
    single: int  # the arithmetic is float32
    scale: float  # a power of two that multiplies every value
    unit: float  # turns a cost, or for the Euclidean norm its root, into a distance
    pitch: int  # between rows of costs
    depth_pitch: int  # between copied rows
    room: int  # values for each thread: its costs, then its copies of the rows
    copies: int  # where those start
    singles: F32
    doubles: F64
    decoded: F64  # (threads, DEPTH + 8)

    def __init__(
        self, norm: Norm, block: Block, points: HostArray, single: bool, width: int = RUN
    ) -> None:
        """Make room for `width` costs a row. `single` allows float32 where it holds the values."""
        super().__init__(block.X)
        batch, n, d = block.X.shape
        self._others = Rows(points)
        self.points, self.norm = self._others.address, norm
        scale = _single_scale(block, points) if single else None
        self.single, self.scale = scale is not None, scale or 1.0
        self.unit = 0.5 / self.scale**2 if norm == Norm.HALF_SQUARED else 1 / self.scale
        cost = batch * n * (points.shape[1] + 16) * (1 + d / (24 if self.single else 12))
        self.pitch = padded(min(width, points.shape[1]), 2 * WIDTH) + MARGIN
        self.depth_pitch = padded(min(d, DEPTH), 8) + MARGIN * (d > MARGIN)
        self.copies = RUN * self.pitch
        # Callers may reuse the copies' room for two vectors a row.
        self.room = self.copies + max((2 * RUN + MARGIN + 16) * self.depth_pitch, RUN * 2 * WIDTH)
        threads = min(thread_count(cost), max(2, ROOM_BYTES // (8 * self.room)))
        dtype = np.float32 if self.single else np.float64
        self.singles = self.doubles = aligned((threads, self.room), dtype)
        self.decoded = aligned((threads, DEPTH + 8), np.float64)
        self.cost, self.threads = cost, threads


def _single_scale(block: Block, points: HostArray) -> float | None:
    """Return the scale at which float32 arithmetic is safe, if there is one."""
    exact = np.can_cast(block.X.dtype, np.float32) and np.can_cast(points.dtype, np.float32)
    if not exact or points.shape[2] > SINGLE_COLUMNS:
        return None
    largest, smallest = block.stats.largest, block.stats.smallest
    if points is not block.X:
        sizes = np.abs(points, dtype=np.float32)
        largest = max(largest, float(sizes.max()))
        smallest = min(smallest, float(np.where(sizes > 0, sizes, np.inf).min()))
    if smallest < largest * SINGLE_RANGE:
        return None
    return math.ldexp(1.0, SINGLE_TOP - math.frexp(largest)[1])


open_rows = opener(Rows)


@primitive(returns("void"))
def put(b: Builder, pointer: Value, index: Value, x: Value) -> None:
    """Store a float64 vector at `pointer[index]`, rounded to the pointer's type."""
    if b.types[0].dtype == types.float32:
        x = b.fptrunc(x, ir.VectorType(ir.FloatType(), x.type.count))
    b.put(b.at(pointer, index), x)


@primitive(lambda x: lowering.Vec(types.float64, x.lanes))
def widen(b: Builder, x: Value) -> Value:
    """Return a vector in float64."""
    return x if x.type == b.result else b.fpext(x, b.result)


@primitive(returns("void"))
def flip8(b: Builder, square: Value, pitch: Value, out: Value, out_pitch: Value) -> None:
    """Write the columns of an 8 × 8 square as rows of `out`."""
    kind = ir.VectorType(b.context.get_value_type(b.types[0].dtype), 8)
    rows = [b.fetch(b.at(square, b.mul(pitch, INT64(i))), kind) for i in range(8)]
    for bit in (1, 2, 4):  # each round swaps one bit of the row's number with the column's
        rows = [
            b.shuffle(
                rows[i & ~bit],
                rows[i | bit],
                [(j & ~bit | i & bit) + 8 * bool(j & bit) for j in range(8)],
            )
            for i in range(8)
        ]
    for i, row in enumerate(rows):
        b.put(b.at(out, b.mul(out_pitch, INT64(i))), row)


def _add_gap(b: Builder, norm: int, cost: Value, gap: Value) -> Value:
    if norm == L2:
        return b.fused(gap, gap, cost)
    return _join(b, norm, cost, b.llvm("llvm.fabs.{}", gap.type, gap))


def _join(b: Builder, norm: int, one: Value, other: Value) -> Value:
    return b.extreme(">", one, other) if norm == LINF else b.fadd(one, other)


def _tile(norm: int) -> Any:
    @primitive(returns("int64"))
    def tile(
        b: Builder,
        rows: Value,
        row_pitch: Value,
        columns: Value,
        depth: Value,
        costs: Value,
        pitch: Value,
        resume: Value,
    ) -> Value:
        """Measure TILE_ROWS rows against two vectors of points, and return how many points."""
        dtype = b.types[0].dtype
        lanes = WIDTH * 32 // dtype.bitwidth
        kind = ir.VectorType(b.context.get_value_type(dtype), lanes)
        starts = [b.at(rows, b.mul(row_pitch, INT64(r))) for r in range(TILE_ROWS)]
        sums = [[cgutils.alloca_once_value(b.raw, kind(None)) for _ in range(2)] for _ in starts]
        with cgutils.for_range(b.raw, depth) as loop:
            column = b.at(columns, b.mul(loop.index, INT64(RUN + MARGIN)))
            points = [b.fetch(b.at(column, half * lanes), kind) for half in range(2)]
            for start, cells in zip(starts, sums, strict=True):
                x = b.splat(b.load(b.at(start, loop.index)), lanes)
                for y, cell in zip(points, cells, strict=True):
                    b.store(_add_gap(b, norm, b.load(cell), b.fsub(x, y)), cell)
        places = [
            (b.at(b.at(costs, b.mul(pitch, INT64(r))), half * lanes), cell)
            for r, cells in enumerate(sums)
            for half, cell in enumerate(cells)
        ]
        with b.if_then(resume):
            for place, cell in places:
                b.store(_join(b, norm, b.load(cell), b.fetch(place, kind)), cell)
        for place, cell in places:
            b.put(place, b.load(cell))
        return INT64(2 * lanes)

    return tile


_squares, _sums, _maxima = _tile(L2), _tile(L1), _tile(LINF)


@routine
def _copy(
    job: Pairing, thread: int, rows: Rows, b: int, first: int, end: int, left: int, out: Reals
) -> None:
    """Copy up to DEPTH columns from `left` on, of the rows at places `first` to `end`."""
    depth = min(DEPTH, job.d - left)
    buffer = simd.advance(job.decoded, thread * (DEPTH + 8))
    for i in range(first, end):
        address = row_address(rows, b, job.order[i] if job.ordered else i)
        form, skip = rows.form, left
        if rows.in_place == 0 or address > rows.last_safe:
            gather(form, rows.swapped, address, simd.advance(rows.offsets, left), depth, buffer)
            address = simd.address_of(buffer)
            form = FLOAT64
            skip = 0
        for j in range(0, depth, 8):
            x = read(address, form, skip + j, skip + depth)
            put(out, (i - first) * job.depth_pitch + j, x * job.scale)


@routine
def measure(
    job: Pairing, thread: int, b: int, top: int, height: int, first: int, width: int, room: Reals
) -> None:
    """Set `room[i * pitch + j]` to the cost from row `top + i` to point `first + j`.

    There are at most RUN rows. What lies past either set's end, up to a whole tile, is garbage.
    """
    step, pitch = job.depth_pitch, job.pitch
    rows = simd.advance(room, job.copies)
    few = simd.advance(rows, RUN * step)
    columns = simd.advance(few, 16 * step)
    for left in range(0, job.d, DEPTH):
        depth = min(DEPTH, job.d - left)
        resume = left > 0
        _copy(job, thread, job, b, top, top + height, left, rows)
        for start in range(0, width, RUN):
            count = min(RUN, width - start)
            for j in range(0, count, 16):
                at = first + start + j
                _copy(job, thread, open_rows(job.points), b, at, at + min(16, count - j), left, few)
                for c in range(0, depth, 8):
                    for half in range(0, 16, 8):
                        place = simd.advance(columns, c * (RUN + MARGIN) + j + half)
                        flip8(simd.advance(few, half * step + c), step, place, RUN + MARGIN)
            j = done = 0
            while j < count:
                y = simd.advance(columns, j)
                for i in range(0, height, TILE_ROWS):
                    x, out = simd.advance(rows, i * step), simd.advance(room, i * pitch + start + j)
                    if job.norm == L1:
                        done = _sums(x, step, y, depth, out, pitch, resume)
                    elif job.norm == LINF:
                        done = _maxima(x, step, y, depth, out, pitch, resume)
                    else:
                        done = _squares(x, step, y, depth, out, pitch, resume)
                j += done


@inlined
def as_distances(job: Pairing, costs: Vector) -> Vector:
    """Return the float64 distances that a vector of measured costs stands for."""
    return widen(simd.root(costs) if job.norm == L2 else costs) * job.unit
