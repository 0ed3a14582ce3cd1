"""Order short rows along a Hilbert curve, which never jumps, so that neighbours lie close."""

from __future__ import annotations

import numpy as np
import triton
import triton.language as tl

from gpukmeans.backend.arrays import Array
from gpukmeans.kernels.cuda.launch import Launch
from gpukmeans.kernels.cuda.rows import block_rows, ceil_div, row_arguments, widen
from gpukmeans.kernels.cuda.runtime import xp
from gpukmeans.kernels.cuda.sorting import sort_keys

QUANTILES = tl.constexpr(256)  # the curve runs through ranks, not values, so outliers do no harm
MOST_KEY_BITS = 20
KEYED_ROWS = 512


def curve_order(X: Array) -> Array:
    """Return the (batch, n) int32 order of the rows of X, which has at most four columns."""
    batch, n, d = X.shape
    picks = xp.arange(QUANTILES.value + 1) * (n - 1) // QUANTILES.value
    edges = xp.sort(X[:, picks, :].transpose(0, 2, 1).astype(np.float64, order="C"), axis=2)
    bits = max(1, min(MOST_KEY_BITS, n.bit_length() - 4) // d)
    keys, order = xp.empty((batch, n), np.int32), xp.empty((batch, n), np.int32)
    state = row_arguments(X) | {"edges": edges, "keys": keys, "BITS": bits, "ROWS": KEYED_ROWS}
    Launch(_curve_keys, batch * ceil_div(n, KEYED_ROWS), state)()
    sort_keys(keys, 1 << bits * d, order, ranks=xp.empty_like(keys))
    return order


@triton.jit
def _rank(cells: tl.tensor, live: tl.tensor, edges: tl.tensor, BITS: tl.constexpr) -> tl.tensor:
    """Return the share of a column that lies under each value, as a BITS-bit fraction."""
    values = widen(tl.load(cells, live, 0.0))
    below = tl.zeros(values.shape, tl.int32)
    for level in tl.static_range(8):
        below += tl.where(tl.load(edges + below + (128 >> level)) <= values, 128 >> level, 0)
    low, high = tl.load(edges + below), tl.load(edges + below + 1)
    part = (values - low).to(tl.float32) / (high - low).to(tl.float32)
    part = tl.where(part > 0, tl.minimum(part, 0.999), 0.0)
    return ((below << 12) + (part * 4096).to(tl.int32)) >> (20 - BITS)


@triton.jit
def _turn(first: tl.tensor, other: tl.tensor, BIT: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Below BIT, mirror the first axis where the other has that bit, and else swap the two."""
    mirrors = other & BIT != 0
    swap = tl.where(mirrors, 0, (first ^ other) & (BIT - 1))
    return first ^ tl.where(mirrors, BIT - 1, swap), other ^ swap


@triton.jit
def _curve_keys(
    x: tl.tensor, problem_stride: tl.tensor, row_stride: tl.tensor, column_stride: tl.tensor,
    edges: tl.tensor, keys: tl.tensor, n: tl.tensor, BITS: tl.constexpr, D: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """Turn each level's cube into its parent's frame; the bits then spell the key in Gray code."""
    b, rows = block_rows(tl.program_id(0), n, ROWS)
    cells, live = x + b * problem_stride + rows * row_stride, rows < n
    edges += b * D * (QUANTILES + 1)
    p = _rank(cells, live, edges, BITS)
    q = _rank(cells + column_stride, live, edges + QUANTILES + 1, BITS) if D > 1 else p
    r = _rank(cells + column_stride * 2, live, edges + 2 * QUANTILES + 2, BITS) if D > 2 else p
    s = _rank(cells + column_stride * 3, live, edges + 3 * QUANTILES + 3, BITS) if D > 3 else p
    key = tl.zeros((ROWS,), tl.int32)
    for level in tl.static_range(BITS - 1, -1, -1):
        p, _ = _turn(p, p, 1 << level)
        key = key << 1 | p >> level & 1
        if D > 1:
            p, q = _turn(p, q, 1 << level)
            key = key << 1 | q >> level & 1
        if D > 2:
            p, r = _turn(p, r, 1 << level)
            key = key << 1 | r >> level & 1
        if D > 3:
            p, s = _turn(p, s, 1 << level)
            key = key << 1 | s >> level & 1
    for doubling in tl.static_range(5):
        key ^= key >> (1 << doubling)
    tl.store(keys + b * n + rows, key, live)
