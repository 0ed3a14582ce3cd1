"""Turn the filter's verdicts into labels: sift out the clear ones, and recheck the rest exactly.

A spot is a row's place among the verdicts of one launch. The queue holds the spots of contested
rows from its front, and those of rows that simply moved from its back. Either way the new label
replaces the verdict's tile.
"""

from __future__ import annotations

import triton
import triton.language as tl

from gpukmeans.kernels.cuda.bounds import UP
from gpukmeans.kernels.cuda.filter import LANE_BITS, LIMIT, lowest_bit, lowest_lane
from gpukmeans.kernels.cuda.float16 import CHANGED, LANES, SUMMARY
from gpukmeans.kernels.cuda.rows import locate, sq_distance


@triton.jit
def find(
    spots: tl.tensor, first_block: tl.tensor, n: tl.tensor, ROWS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Return the problem of each spot, and its position among that problem's rows."""
    b, start = locate(first_block + spots // ROWS, n, ROWS)
    return b, start + spots % ROWS


@triton.jit
def _lanes(verdict: tl.tensor, live: tl.tensor) -> tl.tensor:
    return tl.load((verdict + LANE_BITS).to(tl.pointer_type(tl.int64)), live, 0)


@triton.jit
def sift(
    verdicts: tl.tensor, summary: tl.tensor, center_of: tl.tensor, held: tl.tensor,
    upper: tl.tensor, queue: tl.tensor, queued: tl.tensor,
    n: tl.tensor, slots: tl.tensor, capacity: tl.tensor, chunk: tl.tensor, first_block: tl.tensor,
    blocks: tl.tensor, totalled: tl.tensor,
    ROWS: tl.constexpr, SPOTS: tl.constexpr, PRUNED: tl.constexpr,
) -> None:  # fmt: skip
    """Queue the rows that are contested or have moved. Without totals, label the clear ones."""
    spots = tl.program_id(0) * SPOTS + tl.arange(0, SPOTS)
    b, position = find(spots, first_block, n, ROWS)
    live = (spots < blocks * ROWS) & (position < n)
    verdict, place = verdicts + 4 * spots, b * n + position
    tile, lanes = tl.load(verdict, live, 0), _lanes(verdict, live)
    old = tl.load(held + place, live, 0)
    live &= tl.load(summary + b * SUMMARY + CHANGED, live, 0.0) != 0
    if PRUNED:
        limit = tl.load(verdict + LIMIT, live, 0).to(tl.float32, bitcast=True)
        tl.store(upper + place, tl.sqrt(2.0 * limit) * UP, live)
    clear = live & (tile >= 0) & ((lanes & (lanes - 1)) == 0)
    winner = tl.load(center_of + b * slots + tile * LANES + lowest_lane(lanes), clear, 0)
    contested = live & ~clear
    flags = contested.to(tl.int32)
    if totalled != 0:
        flags += (clear & (winner != old)).to(tl.int32) << 16
    else:
        tl.store(held + place, winner, clear)

    total = tl.sum(flags, 0).to(tl.int64)
    if total != 0:  # one atomic reserves both ends
        taken = tl.atomic_add(queued + chunk, (total & 65535) + (total >> 16 << 32), sem="relaxed")
        rank = tl.cumsum(flags, 0) - flags
        front = (taken & 0xFFFFFFFF).to(tl.int32) + (rank & 65535)
        back = capacity - 1 - (taken >> 32).to(tl.int32) - (rank >> 16)
        tl.store(queue + tl.where(contested, front, back), spots, flags != 0)
        tl.store(verdict, winner, flags > 1)


@triton.jit
def recheck(
    x: tl.tensor, problem_stride: tl.tensor, row_stride: tl.tensor, column_stride: tl.tensor,
    centers: tl.tensor, center_of: tl.tensor, order: tl.tensor, held: tl.tensor,
    minima: tl.tensor, verdicts: tl.tensor, queue: tl.tensor, queued: tl.tensor,
    n: tl.tensor, k: tl.tensor, slots: tl.tensor, groups: tl.tensor, group_tiles: tl.tensor,
    chunk: tl.tensor, first_block: tl.tensor, totalled: tl.tensor,
    D: tl.constexpr, ROWS: tl.constexpr, GROUPS: tl.constexpr, ENTRIES: tl.constexpr,
    PRUNED: tl.constexpr,
) -> None:  # fmt: skip
    """Find the nearest contender of each contested row, ENTRIES rows at a time."""
    count = (tl.load(queued + chunk) & 0xFFFFFFFF).to(tl.int32)
    for start in range(tl.program_id(0) * ENTRIES, count, tl.num_programs(0) * ENTRIES):
        index = start + tl.arange(0, ENTRIES)
        live = index < count
        spots = tl.load(queue + index, live, 0)
        b, position = find(spots, first_block, n, ROWS)
        row = tl.load(order + b * n + position, live, 0).to(tl.int64) if PRUNED else position
        verdict = verdicts + 4 * spots
        only_tile = tl.load(verdict, live, 0)

        block = (spots // ROWS + (first_block if PRUNED else 0)).to(tl.int64)
        group = tl.arange(0, GROUPS)[None, :]
        several = (only_tile < 0)[:, None] & (group < groups)
        least = tl.load(
            (minima + block * groups * ROWS + spots % ROWS)[:, None] + group * ROWS, several, 0
        )
        close = several & (least <= tl.load(verdict + LIMIT, live, 0)[:, None])
        near = tl.sum(close.to(tl.int64) << group.to(tl.int64), 1)

        winner = _nearest(
            x + b * problem_stride + row * row_stride, column_stride, centers + b * k * D,
            center_of + b * slots, live, _lanes(verdict, live), only_tile, near, group_tiles, D,
        )  # fmt: skip
        tl.store(verdict, winner, live)
        if totalled == 0:
            tl.store(held + b * n + position, winner, live)


@triton.jit
def _nearest(
    rows: tl.tensor, column_stride: tl.tensor, centers: tl.tensor, center_of: tl.tensor,
    live: tl.tensor, lanes: tl.tensor, only_tile: tl.tensor, near: tl.tensor,
    group_tiles: tl.tensor, D: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """Return each row's nearest centre among its `lanes` of `only_tile` or of groups `near`."""
    lanes_left, within = lanes, tl.zeros(live.shape, tl.int32)
    best = tl.full(live.shape, float("inf"), tl.float64)
    winner = tl.full(live.shape, 2**31 - 1, tl.int32)
    while tl.max(live.to(tl.int32), 0) > 0:
        tile = tl.where(only_tile >= 0, only_tile, lowest_bit(near) * group_tiles + within)
        center = tl.load(center_of + tile * LANES + lowest_lane(lanes_left), live, -1)
        distance = sq_distance(
            rows, column_stride, centers + center.to(tl.int64) * D, center >= 0, D
        )
        wins = (center >= 0) & ((distance < best) | ((distance == best) & (center < winner)))
        best, winner = tl.where(wins, distance, best), tl.where(wins, center, winner)

        lanes_left &= lanes_left - 1
        tile_done = lanes_left == 0
        lanes_left = tl.where(tile_done, lanes, lanes_left)
        within += tile_done.to(tl.int32)
        near = tl.where(within == group_tiles, near & (near - 1), near)
        within = tl.where(within == group_tiles, 0, within)
        live &= ~(tile_done & (near == 0))
    return winner
