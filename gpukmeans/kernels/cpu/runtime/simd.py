"""Explicit vectors for Numba, as wide as the target's registers.

Arithmetic operators work lane by lane, spread a scalar operand over the lanes, and are never
contracted or reordered. Comparisons give vectors of booleans.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir

from gpukmeans.kernels.cpu.runtime.primitives import (
    INT32,
    INT64,
    Builder,
    Value,
    cgutils,
    constant,
    lowering,
    primitive,
    returns,
    types,
)
from gpukmeans.kernels.cpu.runtime.target import chosen

Vector: TypeAlias = Any

FEATURES = chosen().instructions
WIDTH = 16 if "avx512f" in FEATURES else 8 if "avx" in FEATURES else 4  # float32 lanes


def _last(*kinds: Any) -> Any:
    return lowering.last_vector(*kinds)


def _lanes_of(dtype: str) -> Callable[..., Any]:
    return lambda *kinds: lowering.Vec(getattr(types, dtype), _last(*kinds).lanes)


def _arithmetic(key: Any, integer: str, real: str) -> None:
    def emit(b: Builder, x: Value, y: Value) -> Value:
        return getattr(b, integer if isinstance(x.type.element, ir.IntType) else real)(x, y)

    primitive(_last, spread=True, key=key)(emit)


def _comparison(key: Any, order: str) -> None:
    def emit(b: Builder, x: Value, y: Value) -> Value:
        integer = isinstance(x.type.element, ir.IntType)
        return (b.icmp_signed if integer else b.fcmp_ordered)(order, x, y)

    primitive(_lanes_of("boolean"), spread=True, key=key)(emit)


_arithmetic(operator.add, "add", "fadd")
_arithmetic(operator.sub, "sub", "fsub")
_arithmetic(operator.mul, "mul", "fmul")
_arithmetic(operator.truediv, "sdiv", "fdiv")
_arithmetic(operator.and_, "and_", "")
_arithmetic(operator.or_, "or_", "")
_comparison(operator.lt, "<")
_comparison(operator.le, "<=")
_comparison(operator.gt, ">")
_comparison(operator.eq, "==")
_comparison(operator.ne, "!=")


def _loader(lanes: int) -> Callable[..., Vector]:
    @primitive(lambda pointer, _: lowering.Vec(pointer.dtype, lanes))
    def load(b: Builder, pointer: Value, index: Value) -> Value:
        """Return the vector that starts at `pointer[index]`."""
        return b.fetch(b.at(pointer, index), b.result)

    return load


def _constant(dtype: str, values: list[Any]) -> Callable[[], Vector]:
    @primitive(returns(dtype, len(values)))
    def make(b: Builder) -> Value:
        return constant(b.result.element, values)

    return make


def _conversion(dtype: str, instruction: str) -> Callable[[Vector], Vector]:
    return primitive(_lanes_of(dtype))(lambda b, x: getattr(b, instruction)(x, b.result))


load, load8, load_pair = _loader(WIDTH), _loader(8), _loader(2 * WIDTH)
zeros8 = _constant("float64", [0.0] * 8)
lane_numbers = _constant("int32", list(range(WIDTH)))
lane_numbers8 = _constant("int64", list(range(8)))
as_int32, as_int64 = _conversion("int32", "bitcast"), _conversion("int64", "bitcast")
as_float32 = _conversion("float32", "bitcast")
to_float32, to_float64 = _conversion("float32", "fptrunc"), _conversion("float64", "fpext")
int_to_float32 = _conversion("float32", "sitofp")
int_to_float64 = _conversion("float64", "sitofp")
fma = primitive(_last, spread=True)(Builder.fused)
minimum = primitive(_last, spread=True)(lambda b, x, y: b.extreme("<", x, y))
maximum = primitive(_last, spread=True)(lambda b, x, y: b.extreme(">", x, y))
where = primitive(_last, spread=True)(lambda b, mask, x, y: b.select(mask, x, y))
spread_like = primitive(_last, spread=True)(lambda b, value, like: value)
root = primitive(_last)(lambda b, x: b.llvm("llvm.sqrt.{}", x.type, x))
magnitude = primitive(_last)(lambda b, x: b.llvm("llvm.fabs.{}", x.type, x))
lane = primitive(lambda x, _: x.dtype)(lambda b, x, index: b.extract_element(x, index))
advance = primitive(lambda pointer, _: pointer)(Builder.at)
store = primitive(returns("void"))(lambda b, pointer, index, x: b.put(b.at(pointer, index), x))
address_of = primitive(returns("int64"))(lambda b, pointer: b.ptrtoint(pointer, INT64))
key_value = primitive(returns("float32"))(lambda b, k: b.bitcast(b.trunc(k, INT32), b.result))
count_bits = primitive(returns("int64"))(lambda b, x: b.llvm("llvm.ctpop.{}", INT64, x))


@primitive(returns("int64"))
def lowest_bit(b: Builder, x: Value) -> Value:
    """Return the position of the lowest set bit."""
    return b.llvm("llvm.cttz.{}", INT64, x, cgutils.false_bit)


@primitive(returns("int64"))
def bits(b: Builder, mask: Value) -> Value:
    """Return an integer with a bit for each true lane."""
    return b.zext(b.bitcast(mask, ir.IntType(mask.type.count)), INT64)


@primitive(lambda x, _: lowering.Vec(x.dtype, 2 * x.lanes))
def joined(b: Builder, low: Value, high: Value) -> Value:
    """Return the lanes of `low` followed by those of `high`."""
    return b.shuffle(low, high, range(2 * low.type.count))


def _reduction(combine: Callable[[Builder, Value, Value], Value]) -> Callable[[Vector], Any]:
    @primitive(lambda x: x.dtype)
    def reduce(b: Builder, x: Value) -> Value:
        """Combine neighbouring lanes, then neighbouring pairs, and so on."""
        lanes = x.type.count
        for level in range(lanes.bit_length() - 1):
            x = combine(b, x, b.shuffle(x, x, [i ^ (1 << level) for i in range(lanes)]))
        return b.extract_element(x, INT32(0))

    return reduce


total = _reduction(lambda b, x, y: b.fadd(x, y))
int_total = _reduction(lambda b, x, y: b.add(x, y))
least = _reduction(lambda b, x, y: b.extreme("<", x, y))
greatest = _reduction(lambda b, x, y: b.extreme(">", x, y))


@primitive(lambda table, indices: lowering.Vec(table.dtype, WIDTH))
def look_up(b: Builder, table: Value, indices: Value) -> Value:
    """Return `table[indices[l]]` in lane l. Separate loads beat the gather instructions."""
    result = b.result(ir.Undefined)
    for i in range(WIDTH):
        index = b.sext(b.load(b.at(indices, i)), INT64)
        result = b.insert_element(result, b.load(b.at(table, index)), INT32(i))
    return result


_PERMUTES = {16: ("avx512f", "llvm.x86.avx512.permvar.sf.512"), 8: ("avx2", "llvm.x86.avx2.permps")}


@primitive(lambda table, _: table)
def pick(b: Builder, table: Value, indices: Value) -> Value:
    """Return lane `indices[l]` of the float32 vector `table` in lane l."""
    feature, instruction = _PERMUTES.get(WIDTH, (None, ""))
    if feature in FEATURES:
        return b.llvm(instruction, table.type, table, indices)
    result = table
    for i in map(INT32, range(WIDTH)):
        result = b.insert_element(
            result, b.extract_element(table, b.extract_element(indices, i)), i
        )
    return result


@primitive(returns("int64"))
def append(b: Builder, items: Value, count: Value, values: Value, mask: Value) -> Value:
    """Add the int32 `values` where `mask` holds to a list, and return its new length.

    A whole vector past the old length may be overwritten.
    """
    if WIDTH == 16:
        name = "llvm.x86.avx512.mask.compress.{}"
        b.put(b.at(items, count), b.llvm(name, values.type, values, values, mask))
        kept = b.zext(b.bitcast(mask, ir.IntType(WIDTH)), INT64)
        return b.add(count, b.llvm("llvm.ctpop.{}", INT64, kept))
    for i in range(WIDTH):
        b.store(b.extract_element(values, INT32(i)), b.at(items, count))
        count = b.add(count, b.zext(b.extract_element(mask, INT32(i)), INT64))
    return count


@primitive(returns("void"))
def prefetch(b: Builder, address: Value) -> None:
    """Start loading a cache line. Any address is safe."""
    pointer = b.inttoptr(address, cgutils.voidptr_t)
    b.llvm("llvm.prefetch.p0", ir.VoidType(), pointer, INT32(0), INT32(3), INT32(1))


@primitive(returns("int32"))
def exchange(b: Builder, pointer: Value, index: Value, value: Value) -> Value:
    """Swap `value` into the int32 `pointer[index]` atomically, and return what was there."""
    return b.atomic_rmw("xchg", b.at(pointer, index), b.trunc(value, INT32), "acq_rel")


@primitive(lambda sums, *_: sums)
def add_gap(b: Builder, sums: Value, x: Value, pointer: Value, index: Value) -> Value:
    """Return `sums` plus the squared differences of x and the vector at `pointer[index]`."""
    difference = b.fsub(x, b.fetch(b.at(pointer, index), x.type))
    return b.fused(difference, difference, sums)


@primitive(_last)
def totals(b: Builder, *vectors: Value) -> Value:
    """Return the `total` of each vector, given as many vectors as lanes."""
    lanes = len(vectors)
    level = list(vectors)
    while len(level) > 1:
        level = [
            b.fadd(*(b.shuffle(x, y, range(odd, 2 * lanes, 2)) for odd in (0, 1)))
            for x, y in zip(level[::2], level[1::2], strict=True)
        ]
    return level[0]


@primitive(returns("void"))
def transpose8(b: Builder, square: Value, out: Value, pitch: Value) -> None:
    """Write the columns of a dense 8 × 8 float32 square as rows of `out`, `pitch` apart."""
    whole = b.fetch(square, ir.VectorType(ir.FloatType(), 64))
    rows = [b.shuffle(whole, whole, range(i, i + 16)) for i in range(0, 64, 16)]
    for _ in range(2):  # each round interleaves the halves, which rotates an index's bits by one
        rows = [
            b.shuffle(x, y, [lane + half + side for lane in range(8) for side in (0, 16)])
            for x, y in zip(rows[:2], rows[2:], strict=True)
            for half in (0, 8)
        ]
    for j in range(8):
        x = rows[j // 4]
        y = rows[2 + j // 4]
        first = j % 4 * 4
        column = b.shuffle(x, y, [first + lane + side for lane in range(4) for side in (0, 16)])
        b.put(b.at(out, b.mul(pitch, INT64(j))), column)
