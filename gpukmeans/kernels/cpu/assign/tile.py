"""The register tile: a few gathered rows against a run of packed centres."""

from __future__ import annotations

from llvmlite import ir

from gpukmeans.kernels.cpu.assign.quantized_rows import FIELDS, SQ_NORM, STEP, add_pair_products
from gpukmeans.kernels.cpu.assign.state import NO_KEY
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
from gpukmeans.kernels.cpu.runtime.simd import WIDTH

PANEL = 16  # centres side by side
# Eight running sums or more keep two multiply-add units busy; all must stay in registers.
TILE_ROWS = 8 if WIDTH == 16 else 4
MOST_PANELS = 2 if WIDTH == 16 else 1

_FLOATS, _KEYS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(INT32, WIDTH)
Pair = tuple[Value, Value]  # the least keys and the runners-up, lane by lane


def _merge(b: Builder, one: Pair, other: Pair) -> Pair:
    second = b.extreme("<", b.extreme("<", one[1], other[1]), b.extreme(">", one[0], other[0]))
    return b.extreme("<", one[0], other[0]), second


def _fold(b: Builder, left: Pair, right: Pair, lanes: int) -> Pair:
    """Merge neighbouring lanes of `left` followed by `right`, into `lanes` lanes."""
    even, odd = (
        (b.shuffle(left[0], right[0], picks), b.shuffle(left[1], right[1], picks))
        for picks in (range(0, 2 * lanes, 2), range(1, 2 * lanes, 2))
    )
    return _merge(b, even, odd)


def _scores(b: Builder, rows: list[Value], columns: list[Value], depth: Value) -> list[list[Value]]:
    """Return a vector of scores for each copy in `rows` and each vector of packed centres."""
    sums = [[cgutils.alloca_once_value(b.raw, _KEYS(None)) for _ in columns] for _ in rows]
    with cgutils.for_range(b.raw, depth) as loop:
        offset = b.mul(loop.index, INT64(PANEL))
        centers = [b.fetch(b.at(column, offset), _KEYS) for column in columns]
        for row, cells in zip(rows, sums, strict=True):
            y = b.splat(b.fetch(b.at(row, loop.index), INT32), WIDTH)
            for z, cell in zip(centers, cells, strict=True):
                b.store(add_pair_products(b, b.load(cell), z, y), cell)
    fields = [b.at(column, b.mul(depth, INT64(PANEL))) for column in columns]
    theirs = [[b.fetch(b.at(at, i * PANEL), _FLOATS) for i in (SQ_NORM, STEP)] for at in fields]
    scores = []
    for row, cells in zip(rows, sums, strict=True):
        norm, step = (b.splat(b.load(b.at(b.at(row, depth), i)), WIDTH) for i in (SQ_NORM, STEP))
        scores.append(
            [
                b.fused(b.sitofp(b.load(cell), _FLOATS), b.fmul(steps, step), b.fadd(norms, norm))
                for (norms, steps), cell in zip(theirs, cells, strict=True)
            ]
        )
    return scores


@primitive(returns("void"))
def best_two(
    b: Builder,
    staged: Value,
    pitch: Value,
    slots: Value,
    packed: Value,
    places: Value,
    depth: Value,
    index_mask: Value,
    best: Value,
    second: Value,
) -> None:
    """Write the two least keys of the rows `slots[:TILE_ROWS]` among `places` packed centres."""
    starts = [b.mul(b.sext(b.load(b.at(slots, r)), INT64), pitch) for r in range(TILE_ROWS)]
    rows = [b.at(staged, start) for start in starts]
    keep = b.splat(b.trunc(b.not_(index_mask), INT32), WIDTH)
    none = constant(INT32, [NO_KEY] * WIDTH)
    leaders = [[cgutils.alloca_once_value(b.raw, none) for _ in range(2)] for _ in rows]
    height = b.add(depth, INT64(FIELDS))
    done = INT64(0)
    for panels in range(MOST_PANELS, 0, -1):
        step = INT64(panels * PANEL)
        end = b.sub(places, b.srem(places, step))
        with cgutils.for_range_slice(b.raw, done, end, step) as (first, _):
            offsets = range(0, panels * PANEL, WIDTH)
            tops = [b.mul(b.add(first, INT64(o - o % PANEL)), height) for o in offsets]
            columns = [b.at(b.at(packed, t), o % PANEL) for t, o in zip(tops, offsets, strict=True)]
            base = b.splat(b.trunc(first, INT32), WIDTH)
            indices = [b.add(base, constant(INT32, list(range(o, o + WIDTH)))) for o in offsets]
            for scores, (low, high) in zip(_scores(b, rows, columns, depth), leaders, strict=True):
                for score, index in zip(scores, indices, strict=True):
                    key = b.or_(b.and_(b.bitcast(score, _KEYS), keep), index)
                    b.store(b.extreme("<", b.load(high), b.extreme(">", b.load(low), key)), high)
                    b.store(b.extreme("<", b.load(low), key), low)
        done = end

    # Reducing all rows together takes far fewer shuffles than reducing each.
    pairs = [(b.load(low), b.load(high)) for low, high in leaders]
    while len(pairs) > 1:
        pairs = [_fold(b, *two, WIDTH) for two in zip(pairs[::2], pairs[1::2], strict=True)]
    pair = pairs[0]
    while pair[0].type.count > TILE_ROWS:
        pair = _fold(b, pair, pair, pair[0].type.count // 2)
    b.put(best, pair[0])
    b.put(second, pair[1])
