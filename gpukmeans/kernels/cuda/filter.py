"""The hot kernel: score a block of rows against tiles of centres on the tensor cores.

Keeping an index beside a running minimum would cost more than the product. Instead the scores of
a row are seen as a table of tiles × lanes, and only the minimum of each tile and of each lane is
kept. Any two centres differ in tile or in lane. So if just one tile and one lane come within
rounding of the best score, they name the winner; otherwise they list the contenders.

Scores are compared as integers, which Hopper can do three at a time. They are squared distances,
so only those within rounding of zero are negative, and their order does not matter.
"""

from __future__ import annotations

import triton
import triton.language as tl

from gpukmeans.kernels.cuda.bounds import UP, farthest, reach, score_error
from gpukmeans.kernels.cuda.float16 import CHANGED, LANES, SPLIT_COLUMNS, SUMMARY, read_norms
from gpukmeans.kernels.cuda.rows import locate

WORST = tl.constexpr(2**31 - 1)
# A row's verdict: the one tile in contention (or -1 for several), the highest score in contention,
# and 64 bits for the lanes in contention (see `lowest_lane`).
TILE, LIMIT, LANE_BITS = (tl.constexpr(i) for i in range(3))
_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)
_STORE16, _STORE32, _STORE64 = (
    tl.constexpr(f"st.global.b{bits} [$1], $2; mov.b32 $0, 0;") for bits in (16, 32, 64)
)


@triton.jit
def lowest_bit(bits: tl.tensor) -> tl.tensor:
    """Return the position of the lowest set bit of int64 `bits`."""
    return ((bits & -bits).to(tl.float32).to(tl.int32, bitcast=True) >> 23 & 255) - 127


@triton.jit
def lowest_lane(bits: tl.tensor) -> tl.tensor:
    """Return the lane of the lowest set bit. Each 16 bits hold the lanes that one thread has."""
    bit = lowest_bit(bits)
    return (bit & 14) << 2 | (bit >> 4 & 3) << 1 | bit & 1


@triton.jit
def _lanes_under(scores: tl.tensor, limit: tl.tensor) -> tl.tensor:
    """Return (rows, 4) int16 with a bit for each lane whose score is under the row's `limit`.

    Comparisons run at half the rate of multiply-adds. So each difference is scaled until its last
    place exceeds 1, and clamped to 0 or 1, and the bits are added up as floats.
    """
    ROWS: tl.constexpr = scores.shape[0]
    steep = ((280 - (limit.to(tl.int32, bitcast=True) >> 23)) << 23).to(tl.float32, bitcast=True)
    slope, height = -steep[:, None], (limit * steep)[:, None]
    if _INTERPRETED:
        under = tl.minimum(tl.maximum(scores * slope + height, 0.0), 1.0)
    else:
        CLAMPED: tl.constexpr = "fma.rn.sat.f32 $0, $1, $2, $3;"
        under = tl.inline_asm_elementwise(
            CLAMPED, "=r,r,r,r", [scores, slope, height], tl.float32, True, 1
        )
    pair, side = tl.arange(0, 8)[None, :, None, None], tl.arange(0, 2)[None, None, None, :]
    values = ((127 + 2 * pair + side) << 23).to(tl.float32, bitcast=True)
    total = tl.sum(tl.sum(tl.reshape(under, (ROWS, 8, 4, 2)) * values, 1), 2)
    return (total + 2.0**23).to(tl.int32, bitcast=True).to(tl.int16)


@triton.jit
def _columns(
    rows: tl.tensor, start: tl.tensor, COUNT: tl.constexpr, WIDTH: tl.constexpr = 0
) -> tl.tensor:
    """Load COUNT columns of `rows`, with zeros past WIDTH if it is given."""
    columns = (start + tl.arange(0, COUNT))[None, :]
    if WIDTH > 0:
        return tl.load(rows[:, None] + columns, columns < WIDTH, 0.0)
    else:
        return tl.load(rows[:, None] + columns)


@triton.jit
def _min3(a: tl.tensor, b: tl.tensor, c: tl.tensor) -> tl.tensor:
    """Return the minimum of three, written so that no compiler pass takes the pair apart."""
    if _INTERPRETED:
        return tl.minimum(tl.minimum(a, b), c)
    else:
        BOTH: tl.constexpr = "{ .reg .s32 t; min.s32 t, $1, $2; min.s32 $0, t, $3; }"
        return tl.inline_asm_elementwise(BOTH, "=r,r,r,r", [a, b, c], tl.int32, True, 1)


@triton.jit
def _halve(values: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return the two halves of the last of three axes."""
    SHAPE: tl.constexpr = values.shape
    halves = tl.reshape(values, (SHAPE[0], SHAPE[1], 2, SHAPE[2] // 2))
    left, right = tl.split(tl.permute(halves, (0, 1, 3, 2)))
    return left, right


@triton.jit
def _tile_minima(table: tl.tensor) -> tl.tensor:
    """Return the minimum over the lanes, in chains that compile to three-way minima."""
    left, right = _halve(table)
    first, second = _halve(left)
    third, fourth = _halve(right)
    a, b = _halve(first)
    least = tl.minimum(a, b)
    a, b = _halve(second)
    least = _min3(least, a, b)
    a, b = _halve(third)
    least = _min3(least, a, b)
    a, b = _halve(fourth)
    return tl.min(_min3(least, a, b), 2)


@triton.jit
def _lane_minima(least: tl.tensor, table: tl.tensor) -> tl.tensor:
    """Lower `least` to the minimum over the tiles, in a chain of three-way minima."""
    ROWS: tl.constexpr = table.shape[0]
    across = tl.permute(table, (0, 2, 1))
    if table.shape[1] == 1:
        return tl.minimum(least, tl.min(table, 1))
    elif table.shape[1] == 2:
        a, b = tl.split(across)
        return _min3(least, a, b)
    else:
        even, odd = tl.split(tl.reshape(across, (ROWS, LANES, 2, 2)))
        a, b = tl.split(even)
        c, d = tl.split(odd)
        return _min3(_min3(least, a, b), c, d)


@triton.jit
def _store_scattered(cells: tl.tensor, values: tl.tensor) -> None:
    """Store from whichever threads hold the values, where Triton would rearrange them first."""
    BITS: tl.constexpr = values.dtype.primitive_bitwidth
    if _INTERPRETED:
        tl.store(cells, values)
    else:
        TEXT: tl.constexpr = _STORE16 if BITS == 16 else _STORE32 if BITS == 32 else _STORE64
        KINDS: tl.constexpr = "=r,l,h" if BITS == 16 else "=r,l,r" if BITS == 32 else "=r,l,l"
        tl.inline_asm_elementwise(TEXT, KINDS, [cells.to(tl.int64), values], tl.int32, False, 1)


@triton.jit
def filter_rows(
    quantized: tl.tensor, sorted_norms: tl.tensor, order: tl.tensor, needed: tl.tensor,
    packed: tl.tensor, center_terms: tl.tensor, summary: tl.tensor,
    minima: tl.tensor, verdicts: tl.tensor,
    n: tl.tensor, slots: tl.tensor, groups: tl.tensor, group_tiles: tl.tensor,
    first_block: tl.tensor, first_row: tl.tensor,
    D: tl.constexpr, WIDTH: tl.constexpr, PACKED_WIDTH: tl.constexpr, ERROR: tl.constexpr,
    ROWS: tl.constexpr, TILES: tl.constexpr, HEAD: tl.constexpr, TAIL: tl.constexpr,
    STEP: tl.constexpr, PRUNED: tl.constexpr, WIDE_GROUPS: tl.constexpr, ONE_TILE: tl.constexpr,
) -> None:  # fmt: skip
    """Write the verdicts of one block of rows, and their least score in each group visited.

    A score is half a squared distance. Rows of up to HEAD + TAIL columns stay in shared memory;
    longer ones stream through STEP columns at a time. Each product covers TILES tiles.
    """
    block = first_block + tl.program_id(0)
    b, start = locate(block, n, ROWS)
    place = b * n + start - first_row
    own = tl.minimum(tl.arange(0, ROWS), tl.minimum(n - 1 - start, ROWS).to(tl.int32))
    if PRUNED:
        rows = quantized + b * n * WIDTH + tl.load(order + place + own).to(tl.int64) * WIDTH
        left = tl.load(needed + 2 * block)
        visits = tl.load(needed + 2 * block + 1).to(tl.int32)
        minima += block.to(tl.int64) * groups * ROWS
    else:
        rows = quantized + place * WIDTH + own * WIDTH
        left, visits = tl.full((), -1, tl.int64), groups
        minima += tl.program_id(0).to(tl.int64) * groups * ROWS
    summary += b * SUMMARY
    if tl.load(summary + CHANGED) == 0:
        return

    if D <= SPLIT_COLUMNS:
        head = tl.load(rows[:, None] + (tl.arange(0, 16) % 8)[None, :])
    elif STEP == 0:
        head = _columns(rows, 0, HEAD, WIDTH * (HEAD > WIDTH))
    if TAIL > 0:
        tail = _columns(rows, HEAD, TAIL, WIDTH * (HEAD + TAIL > WIDTH))
    norms = sorted_norms + 2 * place
    term = tl.arange(0, 16)[None, :]
    ones = tl.where((term >= 4) & (term < 7), 1.0, 0.0)
    pieces = norms.to(tl.pointer_type(tl.bfloat16)) + own[:, None] * 4 + term
    row_terms = tl.load(pieces, term < 4, ones.to(tl.bfloat16))
    TERMS: tl.constexpr = tl.float32 if _INTERPRETED else tl.bfloat16  # it cannot multiply those
    row_terms = row_terms.to(TERMS)
    packed += b * slots * PACKED_WIDTH
    center_terms = (center_terms + b * slots * 8).to(tl.pointer_type(tl.bfloat16))

    fold, column = tl.arange(0, TILES), tl.arange(0, TILES * LANES)
    lane_best = tl.full((ROWS, LANES), WORST, tl.int32)
    best = tl.full((ROWS, TILES), WORST, tl.int32)
    second, best_tile, group_best = best, best, best
    for turn in range(1 if ONE_TILE else visits * group_tiles // TILES):
        tile = turn * TILES
        if WIDE_GROUPS:
            group, within = lowest_bit(left), tile % group_tiles
            left = tl.where(within + TILES == group_tiles, left & (left - 1), left)
            tile = group * group_tiles + within
        elif PRUNED:
            tile = lowest_bit(left)
            left ^= (left & -left) * (2**TILES - 1)
        first = (tile * LANES).to(tl.int64)
        centers = packed + first * PACKED_WIDTH + column * PACKED_WIDTH

        scores = tl.zeros((ROWS, TILES * LANES), tl.float32)
        if STEP == 0:
            scores = tl.dot(head, tl.trans(_columns(centers, 0, HEAD)), scores)
            if TAIL > 0:
                scores = tl.dot(tail, tl.trans(_columns(centers, HEAD, TAIL)), scores)
        else:
            for at in range(0, PACKED_WIDTH, STEP):
                piece = _columns(rows, at, STEP, WIDTH * (PACKED_WIDTH > WIDTH))
                scores = tl.dot(piece, tl.trans(_columns(centers, at, STEP)), scores)
        terms = _columns(center_terms + first * 16 + column * 16, 0, 16).to(TERMS)
        scores = tl.dot(row_terms, tl.trans(terms), scores)
        table = tl.reshape(scores.to(tl.int32, bitcast=True), (ROWS, TILES, LANES))

        lane_best = _lane_minima(lane_best, table)
        tile_best = _tile_minima(table)
        second = tl.minimum(second, tl.maximum(best, tile_best))
        best_tile = tl.where(tile_best < best, tile, best_tile)
        best = tl.minimum(best, tile_best)
        if WIDE_GROUPS:
            group_best = tl.where(within == 0, tile_best, tl.minimum(group_best, tile_best))
            _store_scattered(minima + group * ROWS + tl.arange(0, ROWS), tl.min(group_best, 1))
        elif not ONE_TILE:
            cells = fold[None, :] * ROWS + tl.arange(0, ROWS)[:, None]
            _store_scattered(minima + tile * ROWS + cells, tile_best)

    row, residual = read_norms(norms + 2 * own, True)
    score = 2.0 * tl.min(best, 1).to(tl.float32, bitcast=True)
    radius, center = reach(farthest(score, row, summary, D, ERROR), row, residual, summary, D)
    limit = (radius * radius + score_error(row, center, D, ERROR)) * (0.5 * UP)
    verdict = verdicts + tl.program_id(0).to(tl.int64) * (4 * ROWS) + tl.arange(0, ROWS) * 4
    lanes = _lanes_under(lane_best.to(tl.float32, bitcast=True), limit)
    quarters = (verdict + LANE_BITS).to(tl.pointer_type(tl.int16))[:, None] + tl.arange(0, 4)[
        None, :
    ]
    _store_scattered(quarters, lanes)

    limit = limit.to(tl.int32, bitcast=True)
    only = tl.zeros((ROWS,), tl.int32)
    if not ONE_TILE:
        close = best <= limit[:, None]
        one_tile = tl.sum(close.to(tl.int32) + (second <= limit[:, None]).to(tl.int32), 1) == 1
        only = tl.where(one_tile, tl.max(tl.where(close, best_tile + fold[None, :], 0), 1), -1)
    both = limit.to(tl.int64) << 32 | only.to(tl.int64) & 0xFFFFFFFF
    _store_scattered(verdict.to(tl.pointer_type(tl.int64)), both)
