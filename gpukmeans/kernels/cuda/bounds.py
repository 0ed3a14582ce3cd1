"""Which centres can still win a row, given the filter's rounding and the centres' moves.

All lengths here are between float16 copies (see `float16`), in float32.
"""

from __future__ import annotations

import triton
import triton.language as tl

from gpukmeans.kernels.cuda.float16 import (
    CHANGED,
    CLAMPED,
    MOVES,
    NORM,
    RESIDUAL,
    SPLIT_COLUMNS,
    SUMMARY,
    read_norms,
)
from gpukmeans.kernels.cuda.rows import block_rows

EVERYWHERE = tl.constexpr(1e18)  # a reach that covers every centre, but no blank slot
UP = tl.constexpr(1 + 2.0**-18)  # outweighs the float32 rounding of the formulas below


def accumulator_error(arch: int) -> float:
    """Return the tensor cores' error for each column added, relative to the sum of |terms|.

    They multiply exactly, cut each term to the largest one's exponent, and cut the sum to float32.
    Hopper adds 16 terms at a time and keeps 25 bits: 17 × 2**-25 + 2**-23 for 16 columns. Other
    cards are allowed a whole last place a column; Ampere's 8 terms and 24 bits need 0.69 of one.
    """
    return 2.0**-23 * (0.33 if arch == 90 else 1.0)


@triton.jit
def score_error(
    row: tl.tensor, center: tl.tensor, D: tl.constexpr, ERROR: tl.constexpr
) -> tl.tensor:
    """Bound the error in the squared distance between copies with norms `row` and `center`."""
    COLUMNS: tl.constexpr = (D + 15) // 16 * 16
    SUBNORMAL: tl.constexpr = 2.0**-14 * COLUMNS**0.5  # are aligned as if they were this large
    product = (2.01 * COLUMNS * ERROR) * (row + SUBNORMAL) * (center + SUBNORMAL)
    # The two norms are rounded to float32, and join the product as 16 more columns.
    return product + (16 * ERROR + 2.0**-23) * (row + center) * (row + center)


@triton.jit
def farthest(
    score: tl.tensor, row: tl.tensor, summary: tl.tensor, D: tl.constexpr, ERROR: tl.constexpr
) -> tl.tensor:
    """Bound from above the distance whose square the filter computed as `score`."""
    score = tl.maximum(score, 0.0)
    # At distance δ the centre's norm is at most row + δ, so the error is under GROWTH × δ² plus
    # its value at a centre of twice the row's norm.
    GROWTH: tl.constexpr = 2.1 * ((D + 15) // 16 * 16 + 32) * ERROR
    loose = (score + score_error(row, 2.0 * row + 2.0**-14, D, ERROR)) * (1 / (1 - GROWTH))
    center = tl.minimum(tl.load(summary + NORM), row + tl.sqrt(loose))
    return tl.sqrt(score + score_error(row, center, D, ERROR)) * UP


@triton.jit
def reach(
    distance: tl.tensor, row: tl.tensor, residual: tl.tensor, summary: tl.tensor, D: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Bound the distance and norm of every centre truly as near as one within `distance`.

    Rounding a centre changes a distance by at most its residual. Rounding the row by r changes the
    difference of two squared distances by 2 r·(c − c′), and the two centres are no farther apart
    than their norms or their distances allow.
    """
    RELATIVE: tl.constexpr = 2.0**-21 if D <= SPLIT_COLUMNS else 1.01 * 2.0**-11
    UNDERFLOW: tl.constexpr = 2.0**-24 * D**0.5
    center = (row + distance + 2.0 * residual + 2.0 * UNDERFLOW) * (1 + 4 * RELATIVE)
    center = tl.minimum(tl.load(summary + NORM), center)
    rounding = tl.minimum(tl.load(summary + RESIDUAL), RELATIVE * center + UNDERFLOW)
    rounding += 2.0**-50 * (row + center)  # shifting rounds too, in float64
    near = distance + rounding
    apart = tl.minimum(center + rounding, near + residual)
    result = (tl.sqrt(near * near + 4.0 * residual * apart) + rounding) * UP
    # A clamped centre is farther than it looks, so it rules nothing out.
    result = tl.where(distance * tl.load(summary + CLAMPED) >= 1.0, EVERYWHERE, result)
    return tl.minimum(result, EVERYWHERE), center


@triton.jit
def plan(
    summary: tl.tensor, moves: tl.tensor, held: tl.tensor, upper: tl.tensor,
    sorted_norms: tl.tensor, minima: tl.tensor, drift: tl.tensor, needed: tl.tensor,
    n: tl.tensor, k: tl.tensor, groups: tl.tensor,
    D: tl.constexpr, ERROR: tl.constexpr, ROWS: tl.constexpr, GROUPS: tl.constexpr,
    TOGETHER: tl.constexpr,
) -> None:  # fmt: skip
    """Write the set of groups that some row of a block may now be nearest to.

    `minima` holds each row's least score in each group when the block last visited it, and `drift`
    how far the group's centres can have moved since. The filter visits TOGETHER groups at a time.
    """
    block = tl.program_id(0).to(tl.int64)
    b, rows = block_rows(tl.program_id(0), n, ROWS)
    summary += b * SUMMARY
    if tl.load(summary + CHANGED) == 0:
        return
    live, place = rows < n, b * n + rows
    row, residual = read_norms(sorted_norms + 2 * place, live)
    own_move = tl.load(moves + b * k + tl.load(held + place, live, 0))
    limit, _ = reach(tl.load(upper + place, live, 0.0) + own_move, row, residual, summary, D)

    group = tl.arange(0, GROUPS)
    exists = group < groups
    drifted = tl.load(drift + block * groups + group, exists, 0.0)
    drifted = tl.minimum((drifted + tl.load(summary + MOVES + group, exists, 0.0)) * UP, EVERYWHERE)
    cells = minima + (block * groups + group)[:, None] * ROWS + tl.arange(0, ROWS)[None, :]
    scores = 2.0 * tl.load(cells, exists[:, None], 0).to(tl.float32, bitcast=True)
    within = limit[None, :] + drifted[:, None]
    ceiling = (within * within + score_error(row[None, :], row[None, :] + within, D, ERROR)) * UP
    any_row = tl.max((exists[:, None] & live[None, :] & (scores <= ceiling)).to(tl.int32), 1)
    any_row |= (drifted >= EVERYWHERE).to(tl.int32)  # never visited, so its minima mean nothing
    runs = tl.reshape(any_row, (GROUPS // TOGETHER, TOGETHER))
    wanted = tl.reshape(tl.max(runs, 1)[:, None] + 0 * runs, (GROUPS,)) > 0
    tl.debug_barrier()
    tl.store(drift + block * groups + group, tl.where(wanted, 0.0, drifted), exists)
    tl.store(needed + 2 * block, tl.sum(wanted.to(tl.int64) << group.to(tl.int64), 0))
    tl.store(needed + 2 * block + 1, tl.sum(wanted.to(tl.int64), 0))
