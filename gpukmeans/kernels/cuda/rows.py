"""Read the caller's rows in place, and measure the distances that define a label."""

from __future__ import annotations

from typing import Any

import numpy as np
import triton
import triton.language as tl

from gpukmeans.backend.arrays import Array
from gpukmeans.kernels.cuda.launch import Launch, Options, Stride
from gpukmeans.kernels.cuda.runtime import xp

EXACT = Options(enable_fp_fusion=False)


def row_arguments(X: Array) -> dict[str, Any]:
    """Return the kernel arguments that describe X (batch, n, d)."""
    batch, n, d = X.shape
    strides = [stride // X.dtype.itemsize for stride in X.strides]
    return {
        "x": X,
        "n": n,
        "D": d,
        "problem_stride": Stride(strides[0] if batch > 1 else 0),
        "row_stride": Stride(strides[1]),
        "column_stride": Stride(strides[2] if d > 1 else 1),
    }


def ceil_div(a: int, b: int) -> int:
    """Return a / b, rounded up."""
    return -(-a // b)


def power_of_two(least: int) -> int:
    """Return the smallest power of two that is at least `least`."""
    return 1 << (least - 1).bit_length()


def own_sq_distances(X: Array, centers: Array, labels: Array) -> Array:
    """Return the (batch, n) squared distances from the rows to their labelled centres."""
    batch, n, d = X.shape
    result, rows = xp.empty((batch, n), np.float64), 256 if d <= 16 else 64
    arguments = {"centers": centers, "labels": labels, "result": result, "k": centers.shape[1]}
    arguments |= row_arguments(X) | {"ROWS": rows}
    Launch(_own_distances, batch * ceil_div(n, rows), arguments, EXACT)()
    return result


def sq_lengths(X: Array) -> Array:
    """Return the rows' (batch, n) squared lengths, in one launch however many the columns."""
    batch, n, d = X.shape
    return own_sq_distances(X, xp.zeros((batch, 1, d)), xp.zeros((batch, n), np.int32))


@triton.jit
def widen(values: tl.tensor) -> tl.tensor:
    """Return `values` in float64."""
    if values.dtype.is_bf16():
        values = values.to(tl.float32)
    return values.to(tl.float64)


@triton.jit
def sq_distance(
    rows: tl.tensor, column_stride: tl.tensor, centers: tl.tensor, live: tl.tensor, D: tl.constexpr
) -> tl.tensor:
    """Return `rounding.sq_distances` between the pointers `rows` and `centers`, bit for bit."""
    COUNT: tl.constexpr = live.shape[0]
    LANES: tl.constexpr = 8 if D > 4 else 4
    lanes = tl.zeros((COUNT, LANES), tl.float64)
    for start in tl.range(0, D, LANES, loop_unroll_factor=8):
        columns = (start + tl.arange(0, LANES))[None, :]
        inside = live[:, None] & (columns < D)
        row = tl.load(rows[:, None] + columns * column_stride, inside, 0.0)
        gap = widen(row) - tl.load(centers[:, None] + columns, inside, 0.0).to(tl.float64)
        lanes += gap * gap
    if LANES == 8:
        lanes = tl.sum(tl.reshape(lanes, (COUNT, 4, 2)), 2)
    return tl.sum(tl.sum(tl.reshape(lanes, (COUNT, 2, 2)), 2), 1)


@triton.jit
def _own_distances(
    x: tl.tensor, problem_stride: tl.tensor, row_stride: tl.tensor, column_stride: tl.tensor,
    centers: tl.tensor, labels: tl.tensor, result: tl.tensor, n: tl.tensor, k: tl.tensor,
    D: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    b, rows = block_rows(tl.program_id(0), n, ROWS)
    live = rows < n
    own = centers + (b * k + tl.load(labels + b * n + rows, live, 0)) * D
    distances = sq_distance(x + b * problem_stride + rows * row_stride, column_stride, own, live, D)
    tl.store(result + b * n + rows, distances, live)


@triton.jit
def locate(block: tl.tensor, n: tl.tensor, ROWS: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Return the problem and first row of `block`, when each problem is cut into ROWS at a time."""
    block, blocks = block.to(tl.uint32), ((n - 1) // ROWS + 1).to(tl.uint32)
    b = block // blocks
    return b.to(tl.int64), (block - b * blocks).to(tl.int64) * ROWS


@triton.jit
def block_rows(block: tl.tensor, n: tl.tensor, ROWS: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Return the problem and the rows of `block`."""
    b, start = locate(block, n, ROWS)
    return b, start + tl.arange(0, ROWS)
