"""Measure the data in one pass."""

from __future__ import annotations

import numpy as np
import triton
import triton.language as tl

from gpukmeans.backend.arrays import Array, HostArray, to_host
from gpukmeans.kernels.contract import ColumnStats
from gpukmeans.kernels.cuda.launch import Launch
from gpukmeans.kernels.cuda.rows import ceil_div, power_of_two, row_arguments, widen
from gpukmeans.kernels.cuda.runtime import upload, xp
from gpukmeans.kernels.generic.column_stats import mean_variance

PROGRAMS = 512  # the same on every card, so that the sums are too
TILE = 2048


def column_stats(X: Array, origin: HostArray) -> ColumnStats:
    """Return the statistics of X about `origin`, in one pass."""
    batch, n, d = X.shape
    columns = min(power_of_two(d), 64)
    strips, rows = ceil_div(d, columns), TILE // columns
    parts = max(1, min(PROGRAMS // (batch * strips), n // (4 * rows)))
    partial = xp.empty((batch, strips, parts, columns + 4), np.float64)
    arguments = {"origin": upload(origin), "partial": partial, "parts": parts}
    arguments |= row_arguments(X) | {"ROWS": rows, "COLUMNS": columns}
    Launch(_column_stats, batch * strips * parts, arguments)()

    found = to_host(partial)
    squares, radius, largest, smallest = np.moveaxis(found[..., columns:], -1, 0)
    with np.errstate(all="ignore"):
        sums = found[..., :columns].sum(axis=2).reshape(batch, -1)[:, :d]
        squares = squares.sum(axis=(1, 2))
    return ColumnStats(
        origin=origin,
        radius=np.where(np.isfinite(squares), radius.max(axis=(1, 2)), np.nan),
        mean=sums / n,
        variance=mean_variance(sums, squares, n),
        largest=float(largest.max()),
        smallest=float(smallest.min()),
    )


@triton.jit
def _column_stats(
    x: tl.tensor, problem_stride: tl.tensor, row_stride: tl.tensor, column_stride: tl.tensor,
    origin: tl.tensor, partial: tl.tensor, n: tl.tensor, parts: tl.tensor,
    D: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    STRIPS: tl.constexpr = (D + COLUMNS - 1) // COLUMNS
    KIND: tl.constexpr = x.dtype.element_ty
    # Comparisons are much cheaper in float32, which holds the narrow types exactly.
    PLAIN: tl.constexpr = (
        tl.float32 if KIND.primitive_bitwidth < 32 or KIND.is_fp32() else tl.float64
    )
    program = tl.program_id(0).to(tl.int64)
    b = program // parts // STRIPS
    columns = program // parts % STRIPS * COLUMNS + tl.arange(0, COLUMNS)
    shift = tl.load(origin + b * D + columns, columns < D, 0.0)[None, :]
    sums = tl.zeros((ROWS, COLUMNS), tl.float64)
    squares = tl.zeros((ROWS, COLUMNS), tl.float64)
    low = tl.full((ROWS, COLUMNS), float("inf"), PLAIN)
    high, least = -low, low
    for start in tl.range(program % parts * ROWS, n, parts * ROWS, num_stages=3):
        rows = (start + tl.arange(0, ROWS).to(tl.int64))[:, None]
        inside = (rows < n) & (columns < D)[None, :]
        place = x + b * problem_stride + rows * row_stride + columns[None, :] * column_stride
        values = tl.load(place, inside, 0.0).to(PLAIN)
        offsets = tl.where(inside, widen(values) - shift, 0.0)
        sums += offsets
        squares += offsets * offsets
        low = tl.where(inside, tl.minimum(low, values), low)
        high = tl.where(inside, tl.maximum(high, values), high)
        least = tl.where(values != 0, tl.minimum(least, tl.abs(values)), least)
    bottom, top = tl.min(low, 0)[None, :].to(tl.float64), tl.max(high, 0)[None, :].to(tl.float64)
    out = partial + program * (COLUMNS + 4)
    tl.store(out + tl.arange(0, COLUMNS), tl.sum(sums, 0))
    tl.store(out + COLUMNS, tl.sum(tl.sum(squares, 0), 0))
    tl.store(out + COLUMNS + 1, tl.max(tl.maximum(top - shift, shift - bottom)))
    tl.store(out + COLUMNS + 2, tl.max(tl.maximum(top, -bottom)))
    tl.store(out + COLUMNS + 3, tl.min(tl.min(least, 0), 0).to(tl.float64))
