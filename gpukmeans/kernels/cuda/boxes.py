"""Assignment in up to four columns, on plain cores, when clusters have many rows.

The rows are sorted once along a curve, so that each block fills a small box. Only the few
centres whose cells can touch that box are measured, and those directly, so nothing needs a recheck.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import triton
import triton.language as tl

from gpukmeans.backend.arrays import Array
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.cuda.curve import curve_order
from gpukmeans.kernels.cuda.launch import Launch
from gpukmeans.kernels.cuda.rows import EXACT, block_rows, ceil_div, widen
from gpukmeans.kernels.cuda.runtime import xp
from gpukmeans.kernels.cuda.sorting import gather
from gpukmeans.kernels.cuda.totals import add_up, count_moved
from gpukmeans.kernels.cuda.update import two_to

MOST_COLUMNS = 4
BOX_ROWS = 128
BOX_CENTERS = 64  # tested against a box at a time
OPTIONS = EXACT._replace(num_warps=1)
# Sorting pays from this many rows in all, if each cluster spans about two boxes in each column.
BOXES_FROM_ROWS = 2**18
MARGIN = tl.constexpr(2.0**-46)  # outweighs the rounding of the distances on both sides


def suits_boxes(block: Block, k: int) -> bool:
    """Tell whether boxes will beat the float16 filter over the steps of a run."""
    batch, n, d = block.X.shape
    roomy = k * BOX_ROWS * 2 ** (d - 1) <= n < 2**31
    return bool(d <= MOST_COLUMNS and roomy and batch * n >= BOXES_FROM_ROWS)


class BoxSearch:
    """Labels a block's rows and keeps their totals. `state` holds what every search needs."""

    def __init__(self, block: Block, state: dict[str, Any]) -> None:
        batch, n, _ = block.X.shape
        if "boxes" not in block.cache:
            block.cache["boxes"] = _sorted_rows(block.X)
        state = state | block.cache["boxes"] | {"held": xp.full((batch, n), -1, np.int32)}
        state["owners"] = xp.full(len(state["boxes"]), -1, np.int32)
        state |= {"ROWS": BOX_ROWS, "CENTERS": BOX_CENTERS}
        self._launch = Launch(_step, batch * ceil_div(n, BOX_ROWS), state, OPTIONS)

    def run(self, centers: Array, unless: Array) -> None:
        """Queue one step."""
        self._launch(centers=centers, unless=unless)


def _sorted_rows(X: Array) -> dict[str, Array]:
    """Return the rows' order along the curve, the rows so ordered by columns, and their boxes."""
    batch, n, d = X.shape
    order = curve_order(X)
    columns = xp.empty((batch, d, n), X.dtype)
    gather(X, order, columns.transpose(0, 2, 1))
    boxes = xp.empty((batch * ceil_div(n, BOX_ROWS), 2, d), np.float64)
    state = {"columns": columns, "boxes": boxes, "n": n, "D": d, "ROWS": BOX_ROWS}
    Launch(_measure_boxes, len(boxes), state, OPTIONS)()
    return {"order": order, "columns": columns, "boxes": boxes}


@triton.jit
def _measure_boxes(
    columns: tl.tensor, boxes: tl.tensor, n: tl.tensor, D: tl.constexpr, ROWS: tl.constexpr
) -> None:
    b, positions = block_rows(tl.program_id(0), n, ROWS)
    boxes += tl.program_id(0).to(tl.int64) * 2 * D
    for column in tl.static_range(D):
        values = widen(tl.load(columns + (b * D + column) * n + tl.minimum(positions, n - 1)))
        tl.store(boxes + column, tl.min(values, 0))
        tl.store(boxes + D + column, tl.max(values, 0))


@triton.jit
def _point(cells: tl.tensor, stride: tl.tensor, D: tl.constexpr) -> tl.tuple:
    """Return the four float64 coordinates at `cells`. Those past D are zero."""
    first = widen(tl.load(cells))
    zero = tl.zeros_like(first)
    return (
        first,
        widen(tl.load(cells + stride)) if D > 1 else zero,
        widen(tl.load(cells + stride + stride)) if D > 2 else zero,
        widen(tl.load(cells + stride + stride + stride)) if D > 3 else zero,
    )


@triton.jit
def _sq_distance(p: tl.tuple, q: tl.tuple, D: tl.constexpr) -> tl.tensor:
    """Return `rounding.sq_distances` between two points, bit for bit."""
    total = (p[0] - q[0]) * (p[0] - q[0])
    if D > 1:
        total += (p[1] - q[1]) * (p[1] - q[1])
    if D == 3:
        total += (p[2] - q[2]) * (p[2] - q[2])
    if D == 4:
        total += (p[2] - q[2]) * (p[2] - q[2]) + (p[3] - q[3]) * (p[3] - q[3])
    return total


@triton.jit
def _may_win(
    rivals: tl.tuple, leader: tl.tuple, low: tl.tuple,
    high: tl.tuple, D: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """Tell which rivals are as near as the leader to some point of the box.

    The difference of two squared distances is linear in the point, so it is least at a corner.
    """
    theirs = tl.zeros_like(rivals[0])
    ours, farthest = theirs, tl.zeros_like(leader[0])
    for i in tl.static_range(D):
        corner = tl.where(rivals[i] > leader[i], high[i], low[i])
        theirs += (corner - rivals[i]) * (corner - rivals[i])
        ours += (corner - leader[i]) * (corner - leader[i])
        span = tl.maximum(high[i] - leader[i], leader[i] - low[i])
        farthest += span * span
    return theirs - ours <= (theirs + farthest) * MARGIN


@triton.jit
def _contenders(
    centers: tl.tensor, start: tl.tensor, k: tl.tensor, leader: tl.tuple, low: tl.tuple,
    high: tl.tuple, D: tl.constexpr, CENTERS: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """Return the indices of CENTERS centres, with k for those that cannot win a row of the box."""
    each = start + tl.arange(0, CENTERS)
    rivals = _point(centers + tl.minimum(each, k - 1) * D, 1, D)
    return tl.where(_may_win(rivals, leader, low, high, D), tl.minimum(each, k), k)


@triton.jit
def _add_rows(
    cells: tl.tensor, n: tl.tensor, weights: tl.tensor, sums: tl.tensor,
    top: tl.tensor, bits: tl.tensor, limbs: tl.tensor, D: tl.constexpr,
) -> None:  # fmt: skip
    """Add a box's rows, times signed `weights`, to one cluster's totals."""
    only = tl.arange(0, 1)
    for column in tl.static_range(D + 1):
        values = widen(tl.load(cells + n.to(tl.int64) * column)) if column < D else two_to(top - 1)
        add_up((weights * values)[:, None], sums + column + only, only == 0, top, bits, limbs, D)


@triton.jit
def _step(
    columns: tl.tensor, boxes: tl.tensor, owners: tl.tensor, order: tl.tensor, weights: tl.tensor,
    centers: tl.tensor, unless: tl.tensor, held: tl.tensor, labels: tl.tensor,
    sums: tl.tensor, moved: tl.tensor, batch: tl.tensor, n: tl.tensor, k: tl.tensor,
    parts: tl.tensor, top: tl.tensor, bits: tl.tensor, limbs: tl.tensor,
    D: tl.constexpr, ROWS: tl.constexpr, CENTERS: tl.constexpr, WEIGHTED: tl.constexpr,
) -> None:  # fmt: skip
    """Label one box. Its owner is twice one of its labels, plus 1 if there are others."""
    box = tl.program_id(0).to(tl.int64)
    b, positions = block_rows(tl.program_id(0), n, ROWS)
    low, high = _point(boxes + box * 2 * D, 1, D), _point(boxes + box * 2 * D + D, 1, D)
    owner = tl.load(owners + box)
    if tl.load(unless + b) != 0:
        return
    centers += b * k * D

    # Any centre will do as the leader, but one that is near rules out more.
    known = owner >> 1
    if known < 0:
        least = tl.full((), float("inf"), tl.float64)
        for start in range(0, k, CENTERS):
            each = tl.minimum(start + tl.arange(0, CENTERS), k - 1)
            gaps = _sq_distance(_point(centers + each * D, 1, D), low, D)
            known = tl.where(tl.min(gaps, 0) < least, start + tl.argmin(gaps, 0), known)
            least = tl.minimum(least, tl.min(gaps, 0))
    leader = _point(centers + tl.minimum(known, k - 1) * D, 1, D)

    # The leader always contends. Rows are read only once another centre does too.
    live, positions = positions < n, tl.minimum(positions, n - 1)
    cells, place = columns + b * D * n + positions, b * n + positions
    best = tl.full((ROWS,), float("inf"), tl.float64)
    new, contested = tl.zeros((ROWS,), tl.int32) + known, tl.full((), 0, tl.int1)
    for start in range(0, k, CENTERS):
        left = _contenders(centers, start, k, leader, low, high, D, CENTERS)
        left = tl.where(left == known, k, left)
        center = tl.min(left, 0)
        if center < k:
            rows = _point(cells, n, D)
            if not contested:
                best, contested = _sq_distance(rows, leader, D), tl.full((), 1, tl.int1)
            while center < k:
                distance = _sq_distance(rows, _point(centers + center * D, 1, D), D)
                wins = (distance < best) | ((distance == best) & (center < new))
                new, best = tl.where(wins, center, new), tl.minimum(distance, best)
                center = tl.min(tl.where(left > center, left, k), 0)
    if not contested and owner == 2 * known:
        return

    old, last = tl.load(held + place), tl.max(new, 0)
    tl.store(owners + box, 2 * last + (tl.min(new, 0) != last).to(tl.int32))
    live &= new != old
    if tl.max(live.to(tl.int32), 0) > 0:
        row = b * n + tl.load(order + place, live, 0)
        weight = tl.load(weights + row, live, 0.0) if WEIGHTED else tl.full((), 1.0, tl.float64)
        sums += (box % parts * batch + b) * k * limbs * (D + 1)
        cluster = tl.min(tl.where(live, tl.where(old < 0, new, tl.minimum(old, new)), k), 0)
        while cluster < k:  # few clusters meet in a box, so add each one's rows up first
            signs = (live & (new == cluster)).to(tl.int32) - (live & (old == cluster)).to(tl.int32)
            _add_rows(
                cells, n, signs * weight, sums + cluster * limbs * (D + 1), top, bits, limbs, D
            )
            later = tl.minimum(tl.where(old > cluster, old, k), tl.where(new > cluster, new, k))
            cluster = tl.min(tl.where(live, later, k), 0)
        tl.store(held + place, new, live)
        tl.store(labels + row, new, live)
        count_moved(moved + b, live.to(tl.int32))
