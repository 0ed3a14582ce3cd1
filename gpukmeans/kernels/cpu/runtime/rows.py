"""Read rows of any dtype, strides and byte order as float64, without copying X."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from llvmlite import ir

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import (
    CACHE_LINE,
    F64,
    I64,
    PADDING,
    Struct,
    data_address,
    inlined,
    routine,
)
from gpukmeans.kernels.cpu.runtime.primitives import (
    INT32,
    INT64,
    Builder,
    Value,
    cgutils,
    constant,
    primitive,
    returns,
)

# The dtypes that kernels read, with their bits. A format is an index here.
DTYPES = {"float64": 64, "float32": 32, "uint8": 8, "float16": 16, "bfloat16": 16, "bool": 8}
DTYPES |= {f"{kind}{bits}": bits for kind in ("int", "uint") for bits in (8, 16, 32, 64)}
FORMATS = list(DTYPES)
FLOAT64, FLOAT32 = 0, 1
VECTOR_FORMATS = 4  # the first few are read in place; each one more lengthens compiling
PREFETCH_ROWS = 20  # how far ahead: enough to cover a trip to memory
PREFETCH_BYTES = 1024  # of a row; the processor follows a longer one by itself
_FLOAT, _DOUBLE = ir.FloatType(), ir.DoubleType()


class Rows(Struct):
    """X and its weights. Every job starts with these fields."""

    start: int  # address of X[0, 0, 0]
    n: int
    d: int
    problem_stride: int
    row_stride: int
    form: int  # index into FORMATS
    swapped: int
    offsets: I64  # (run, d) of each value from the start of a run of rows
    in_place: int  # how many values in a run of rows lie side by side in a vector format
    last_safe: int  # the last address from which a run can be read in whole vectors
    row_bytes: int  # to prefetch
    weights: F64  # (batch, n)
    weighted: int

    def __init__(self, X: HostArray, weights: HostArray | None = None, run: int = 1) -> None:
        """Describe X (batch, n, d), to be read up to `run` rows at a time."""
        super().__init__()
        self.X = X
        _, self.n, self.d = X.shape
        self.problem_stride, self.row_stride, column_stride = X.strides
        self.start = data_address(X)
        self.form, self.swapped = _format(X.dtype), not X.dtype.isnative
        self.offsets = _offsets(run, self.row_stride, self.d, column_stride)
        size = X.itemsize
        adjacent = column_stride == size or self.d == 1
        side_by_side = self.d * (run if self.row_stride == self.d * size else 1) * adjacent
        self.in_place = side_by_side if self.form < VECTOR_FORMATS and not self.swapped else 0
        last = max(0, (len(X) - 1) * self.problem_stride) + max(0, (self.n - 1) * self.row_stride)
        last += max(0, (self.d - 1) * column_stride)
        self.last_safe = self.start + last + size - padded(run * self.d, 8) * size
        self.row_bytes = min(self.d * size, PREFETCH_BYTES) * adjacent
        self.weights = None if weights is None else np.ascontiguousarray(weights)
        self.weighted = weights is not None


@functools.lru_cache(8)
def _offsets(run: int, row_stride: int, d: int, column_stride: int) -> HostArray:
    return np.arange(run)[:, None] * row_stride + np.arange(d) * column_stride


@functools.cache
def _format(dtype: np.dtype[Any]) -> int:
    return FORMATS.index(dtype.name) if dtype.name in DTYPES else -1


def readable(X: Any) -> bool:
    """Return whether the kernels can read X."""
    return isinstance(X, np.ndarray) and _format(X.dtype) >= 0


def padded(count: int, multiple: int) -> int:
    """Round `count` up to a multiple."""
    return -(-count // multiple) * multiple


def aligned(shape: tuple[int, ...], dtype: Any) -> HostArray:
    """Return zeros that start on a cache line, with room to read a few vectors past their end."""
    memory = np.zeros(math.prod(shape) + PADDING, dtype)
    return np.ndarray(shape, dtype, memory, -data_address(memory) % CACHE_LINE)


def _decode(b: Builder, raw: Value, name: str) -> Value:
    """Return as float64 the values of dtype `name` whose bits are the integer vector `raw`."""
    lanes = raw.type.count
    words, singles, doubles = (ir.VectorType(kind, lanes) for kind in (INT32, _FLOAT, _DOUBLE))

    def every(value: int) -> Value:
        return constant(INT32, [value] * lanes)

    if name == "float64":
        return b.bitcast(raw, doubles)
    if name == "float32":
        return b.fpext(b.bitcast(raw, singles), doubles)
    if name == "bfloat16":
        return b.fpext(b.bitcast(b.shl(b.zext(raw, words), every(16)), singles), doubles)
    if name == "float16":
        # Not every target converts halves. Move the fields into place, then correct the bias.
        word = b.and_(b.shl(b.sext(raw, words), every(13)), every(-0x70002000))
        special = b.icmp_signed("==", b.and_(word, every(0x0F800000)), every(0x0F800000))
        word = b.select(special, b.or_(word, every(0x70000000)), word)
        unbias = constant(_DOUBLE, [2.0**112] * lanes)
        return b.fmul(b.fpext(b.bitcast(word, singles), doubles), unbias)
    if name == "bool":
        raw = b.icmp_unsigned("!=", raw, raw.type(None))
    return (b.sitofp if name.startswith("int") else b.uitofp)(raw, doubles)


def _cases(b: Builder, form: Value, count: int) -> Any:
    """Yield each of the first `count` formats, with the builder inside its branch."""
    done = b.append_basic_block()
    branches = [b.append_basic_block() for _ in range(count)]
    switch = b.switch(form, branches[0])
    for index, branch in enumerate(branches):
        switch.add_case(index, branch)
        b.position_at_end(branch)
        yield index
        b.branch(done)
    b.position_at_end(done)


@primitive(returns("float64", 8))
def read(b: Builder, address: Value, form: Value, first: Value, count: Value) -> Value:
    """Return 8 values from `first` on of the `count` that `locate` found, and zero past them."""
    values = cgutils.alloca_once(b.raw, b.result)
    for index in _cases(b, form, VECTOR_FORMATS):
        word = ir.IntType(DTYPES[FORMATS[index]])
        raw = b.fetch(b.at(b.inttoptr(address, word.as_pointer()), first), ir.VectorType(word, 8))
        b.store(_decode(b, raw, FORMATS[index]), values)
    left = b.splat(b.sub(count, first), 8)
    inside = b.icmp_signed("<", constant(INT64, list(range(8))), left)
    return b.select(inside, b.load(values), b.result(None))


@primitive(returns("void"))
def _gather(b: Builder, form: Value, base: Value, offsets: Value, count: Value, out: Value) -> None:
    """Decode values two at a time. Swapped formats are numbered after the native ones."""
    for index in _cases(b, form, 2 * len(FORMATS)):
        name = FORMATS[index % len(FORMATS)]
        word = ir.IntType(DTYPES[name])
        with cgutils.for_range_slice(b.raw, INT64(0), count, INT64(2)) as (i, _):
            raw = ir.VectorType(word, 2)(ir.Undefined)
            following = b.add(i, INT64(1))
            for slot, item in enumerate(
                [i, b.select(b.icmp_signed("<", following, count), following, i)]
            ):
                address = b.inttoptr(b.add(base, b.load(b.at(offsets, item))), word.as_pointer())
                raw = b.insert_element(raw, b.fetch(address, word), INT32(slot))
            if index >= len(FORMATS) and word.width > 8:
                raw = b.llvm("llvm.bswap.{}", raw.type, raw)
            b.put(b.at(out, i), _decode(b, raw, name))


_SWAPPED = len(FORMATS)


@routine
def gather(form: int, swapped: int, base: int, offsets: I64, count: int, out: F64) -> None:
    """Set `out[i]` to the value at address `base + offsets[i]`. It may write one more."""
    _gather(form + swapped * _SWAPPED, base, offsets, count, out)


@inlined
def row_address(rows: Rows, b: int, i: int) -> int:
    """Return the address of X[b, i, 0]."""
    return rows.start + b * rows.problem_stride + i * rows.row_stride


@inlined
def locate(rows: Rows, b: int, i: int, count: int, buffer: F64) -> tuple[int, int]:
    """Return the address and format from which to `read` the `count` values from X[b, i] on.

    Values that cannot be read in place are decoded into `buffer`.
    """
    address = rows.start + b * rows.problem_stride + i * rows.row_stride
    if count <= rows.in_place and address <= rows.last_safe:
        return address, rows.form
    gather(rows.form, rows.swapped, address, rows.offsets, count, buffer)
    return simd.address_of(buffer), FLOAT64


@inlined
def prefetch_row(rows: Rows, b: int, i: int) -> None:
    """Start loading X[b, i]."""
    address = rows.start + b * rows.problem_stride + i * rows.row_stride
    # The same count for every row: one that varied with its alignment would be mispredicted.
    for offset in range(0, rows.row_bytes, CACHE_LINE):
        simd.prefetch(address + offset)
    simd.prefetch(address + rows.row_bytes - 1)


@primitive(returns("float64", 8))
def read_doubles(b: Builder, pointer: Value, first: Value, count: Value) -> Value:
    """Return `pointer[first:first + 8]`, with zero from index `count` on."""
    left = b.splat(b.sub(count, first), 8)
    inside = b.icmp_signed("<", constant(INT64, list(range(8))), left)
    return b.select(inside, b.fetch(b.at(pointer, first), b.result), b.result(None))


@primitive(returns("float32", simd.WIDTH))
def read_singles(b: Builder, address: Value, first: Value) -> Value:
    """Return a whole vector of a located row whose format is FLOAT32."""
    return b.fetch(b.at(b.inttoptr(address, _FLOAT.as_pointer()), first), b.result)
