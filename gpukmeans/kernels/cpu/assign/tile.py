"""The register tile: a few gathered rows against a run of packed centres."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from llvmlite import ir

from gpukmeans.kernels.cpu.assign.quantized_rows import (
    FIELDS,
    SEGMENT,
    SQ_NORM,
    STEP,
    add_pair_products,
)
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
LONE_CHAINS = 4  # running sums for one row and one vector, which else waits for each addition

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


class _Layout(NamedTuple):
    """Of a quantized copy."""

    depth: Value
    directs: Value
    plain: bool = False  # it is known to have one segment, and no direct column

    def height(self, b: Builder) -> Value:
        return b.add(b.add(self.depth, INT64(FIELDS)), self.directs)


def _products(
    b: Builder, rows: list[Value], columns: list[Value], first: Value, end: Value
) -> list[Value]:
    """Return the products of each row and vector of centres over one segment, as float32."""
    count = len(rows) * len(columns)
    chains = LONE_CHAINS if count == 1 else 1
    sums = [
        [cgutils.alloca_once_value(b.raw, _KEYS(None)) for _ in range(count)] for _ in range(chains)
    ]
    for width in sorted({chains, 1}, reverse=True):
        stop = b.sub(end, b.srem(b.sub(end, first), INT64(width)))
        with cgutils.for_range_slice(b.raw, first, stop, INT64(width)) as (start, _):
            for chain, cells in enumerate(sums[:width]):
                word = b.add(start, INT64(chain))
                offset = b.mul(word, INT64(PANEL))
                centers = [b.fetch(b.at(column, offset), _KEYS) for column in columns]
                words = [b.splat(b.fetch(b.at(row, word), INT32), WIDTH) for row in rows]
                for (y, z), cell in zip(itertools.product(words, centers), cells, strict=True):
                    b.store(add_pair_products(b, b.load(cell), z, y), cell)
        first = stop
    totals = (functools.reduce(b.add, map(b.load, cells)) for cells in zip(*sums, strict=True))
    return [b.sitofp(total, _FLOATS) for total in totals]


def _scores(b: Builder, rows: list[Value], columns: list[Value], layout: _Layout) -> list[Value]:
    """Return a vector of scores for each copy in `rows`, and within it each vector of centres."""

    def field(index: Value | int) -> Iterator[tuple[Value, Value]]:
        word = b.add(layout.depth, INT64(index) if isinstance(index, int) else index)
        theirs = [b.fetch(b.at(column, b.mul(word, INT64(PANEL))), _FLOATS) for column in columns]
        return itertools.product([b.splat(b.load(b.at(row, word)), WIDTH) for row in rows], theirs)

    def segment(first: Value) -> Iterator[tuple[Value, Value]]:
        end = b.add(first, INT64(SEGMENT))
        end = b.select(b.icmp_signed("<", end, layout.depth), end, layout.depth)
        products = _products(b, rows, columns, first, end)
        return zip(products, itertools.starmap(b.fmul, field(STEP)), strict=True)

    terms = zip(segment(INT64(0)), field(SQ_NORM), strict=True)
    first_scores = [b.fused(*factors, b.fadd(*norms)) for factors, norms in terms]
    if layout.plain:
        return first_scores
    scores = [cgutils.alloca_once_value(b.raw, score) for score in first_scores]
    with cgutils.for_range_slice(b.raw, INT64(SEGMENT), layout.depth, INT64(SEGMENT)) as (first, _):
        for factors, cell in zip(segment(first), scores, strict=True):
            b.store(b.fused(*factors, b.load(cell)), cell)
    with cgutils.for_range(b.raw, layout.directs) as loop:
        for values, cell in zip(field(b.add(loop.index, INT64(FIELDS))), scores, strict=True):
            gap = b.fsub(*values)
            b.store(b.fused(gap, gap, b.load(cell)), cell)
    return [b.load(cell) for cell in scores]


@primitive(returns("float32", WIDTH))
def vector_scores(b: Builder, copy: Value, packed: Value, depth: Value, directs: Value) -> Value:
    """Return one quantized copy's scores against a vector of packed centres."""
    return _scores(b, [copy], [packed], _Layout(depth, directs))[0]


def _least_two(
    b: Builder, rows: list[Value], packed: Value, places: Value, layout: _Layout, index_mask: Value
) -> Pair:
    keep = b.splat(b.trunc(b.not_(index_mask), INT32), WIDTH)
    none = constant(INT32, [NO_KEY] * WIDTH)
    leaders = [[cgutils.alloca_once_value(b.raw, none) for _ in range(2)] for _ in rows]
    height = layout.height(b)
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
            cells = itertools.product(leaders, indices)
            scores = _scores(b, rows, columns, layout)
            for score, ((low, high), index) in zip(scores, cells, strict=True):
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
    return pair


@primitive(returns("void"))
def best_two(
    b: Builder,
    staged: Value,
    pitch: Value,
    slots: Value,
    packed: Value,
    places: Value,
    depth: Value,
    directs: Value,
    index_mask: Value,
    best: Value,
    second: Value,
) -> None:
    """Write the two least keys of the rows `slots[:TILE_ROWS]` among `places` packed centres."""
    starts = [b.mul(b.sext(b.load(b.at(slots, r)), INT64), pitch) for r in range(TILE_ROWS)]
    rows = [b.at(staged, start) for start in starts]
    plain = b.and_(
        b.icmp_signed("<=", depth, INT64(SEGMENT)), b.icmp_signed("==", directs, INT64(0))
    )
    # Code of its own for the usual copies keeps their scores in registers.
    with b.if_else(plain) as branches:
        for branch, known in zip(branches, (True, False), strict=True):
            with branch:
                pair = _least_two(
                    b, rows, packed, places, _Layout(depth, directs, known), index_mask
                )
                b.put(best, pair[0])
                b.put(second, pair[1])
