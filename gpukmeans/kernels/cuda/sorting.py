"""Put similar rows side by side, so that the rows of a block need the same few centres.

Rows with one key come in whatever order the atomics give. That affects only what is skipped.
"""

from __future__ import annotations

import numpy as np
import triton
import triton.language as tl

from gpukmeans.backend.arrays import Array
from gpukmeans.kernels.cuda.launch import Launch, Stride
from gpukmeans.kernels.cuda.rows import block_rows, ceil_div, power_of_two, row_arguments
from gpukmeans.kernels.cuda.runtime import xp

ROWS = 1024
SPREAD = tl.constexpr(4)  # counters for each key, so that a common one is no bottleneck


def sort_keys(keys: Array, count: int, order: Array, ranks: Array) -> None:
    """Fill `order` with the rows by their `keys`, which lie under `count`. `ranks` is scratch.

    All three are (batch, n) int32.
    """
    batch, n = keys.shape
    counts = xp.zeros(batch * count * SPREAD.value, np.int32)
    state = {"keys": keys, "counts": counts, "ranks": ranks, "order": order}
    state |= {"n": n, "count": count, "ROWS": ROWS}
    grid = batch * ceil_div(n, ROWS)
    Launch(_rank, grid, state)()
    Launch(_place, grid, state | {"ends": xp.cumsum(counts, dtype=np.int64)})()


def gather(values: Array, order: Array, out: Array) -> None:
    """Set out[b, i] = values[b, order[b, i]], for arrays (batch, n, few) of any strides."""
    batch, m, d = out.shape
    target = row_arguments(out)
    state = row_arguments(values) | {"order": order, "out": out, "n": m}
    state |= {f"out_{name}": value for name, value in target.items() if isinstance(value, Stride)}
    Launch(_gather, batch * ceil_div(m, ROWS), state | {"ROWS": ROWS, "COLUMNS": power_of_two(d)})()


@triton.jit
def _counters(
    keys: tl.tensor, n: tl.tensor, count: tl.tensor, ROWS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Return this program's rows, their places in `keys`, and their counters."""
    b, rows = block_rows(tl.program_id(0), n, ROWS)
    key = tl.load(keys + b * n + rows, rows < n, 0)
    return rows, b * n + rows, (b * count + key) * SPREAD + rows % SPREAD


@triton.jit
def _rank(
    keys: tl.tensor, counts: tl.tensor, ranks: tl.tensor, n: tl.tensor, count: tl.tensor,
    ROWS: tl.constexpr,
) -> None:  # fmt: skip
    rows, place, counter = _counters(keys, n, count, ROWS)
    tl.store(ranks + place, tl.atomic_add(counts + counter, 1, rows < n, sem="relaxed"), rows < n)


@triton.jit
def _place(
    keys: tl.tensor, ends: tl.tensor, ranks: tl.tensor, order: tl.tensor,
    n: tl.tensor, count: tl.tensor, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    rows, place, counter = _counters(keys, n, count, ROWS)
    position = tl.load(ends + counter) - 1 - tl.load(ranks + place, rows < n, 0)
    tl.store(order + position, rows.to(tl.int32), rows < n)


@triton.jit
def _gather(
    x: tl.tensor, problem_stride: tl.tensor, row_stride: tl.tensor, column_stride: tl.tensor,
    out: tl.tensor, out_problem_stride: tl.tensor, out_row_stride: tl.tensor,
    out_column_stride: tl.tensor, order: tl.tensor, n: tl.tensor,
    D: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    b, positions = block_rows(tl.program_id(0), n, ROWS)
    rows = tl.load(order + b * n + positions, positions < n, 0).to(tl.int64)[:, None]
    columns = tl.arange(0, COLUMNS).to(tl.int64)[None, :]
    inside = (positions < n)[:, None] & (columns < D)
    values = tl.load(x + b * problem_stride + rows * row_stride + columns * column_stride, inside)
    out += b * out_problem_stride + positions[:, None] * out_row_stride
    tl.store(out + columns * out_column_stride, values, inside)
