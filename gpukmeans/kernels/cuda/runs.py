"""Move long rows between the totals in runs, which take far fewer atomics than rows do.

A move is two events: a row joins one cluster and leaves another. A counting sort puts each
cluster's events side by side, and a tile of them is then added up before it touches the totals.
"""

from __future__ import annotations

import triton
import triton.language as tl

from gpukmeans.kernels.cuda.rows import widen
from gpukmeans.kernels.cuda.settle import find
from gpukmeans.kernels.cuda.totals import add_up, count_moved, queued_spots
from gpukmeans.kernels.cuda.update import two_to

COUNTERS = tl.constexpr(4)  # for each cluster, so that a large one is no bottleneck
# What replaces a queued row's verdict, after its new label.
OLD, JOIN_RANK, LEAVE_RANK = (tl.constexpr(i) for i in range(1, 4))


@triton.jit
def rank_events(
    order: tl.tensor, held: tl.tensor, labels: tl.tensor, verdicts: tl.tensor, queue: tl.tensor,
    queued: tl.tensor, counters: tl.tensor, event_count: tl.tensor, moved: tl.tensor,
    n: tl.tensor, k: tl.tensor, capacity: tl.tensor, chunk: tl.tensor, first_block: tl.tensor,
    ROWS: tl.constexpr, ENTRIES: tl.constexpr, PRUNED: tl.constexpr,
) -> None:  # fmt: skip
    """Give the queued rows their new labels, and number each cluster's events."""
    tl.store(event_count, 0, tl.program_id(0) == 0)
    counts = tl.load(queued + chunk)
    count = (counts + (counts >> 32)).to(tl.int32)
    for start in range(tl.program_id(0) * ENTRIES, count, tl.num_programs(0) * ENTRIES):
        spots, live = queued_spots(queue, counts, capacity, start, ENTRIES)
        b, position = find(spots, first_block, n, ROWS)
        verdict, place = verdicts + 4 * spots, b * n + position
        old, new = tl.load(held + place, live, 0), tl.load(verdict, live, 0)
        tl.store(verdict + OLD, old, live)
        live &= new != old
        own = counters + b * k * COUNTERS + spots % COUNTERS
        joins = tl.atomic_add(own + new * COUNTERS, 1, live, sem="relaxed")
        leaves = tl.atomic_add(own + old * COUNTERS, 1, live & (old >= 0), sem="relaxed")
        tl.store(verdict + JOIN_RANK, joins, live)
        tl.store(verdict + LEAVE_RANK, leaves, live)
        tl.debug_barrier()  # every thread has read the old labels
        tl.store(held + place, new, live)
        if PRUNED:
            tl.store(labels + b * n + tl.load(order + place, live, 0), new, live)
        usual = tl.max(tl.where(live, b, 0), 0)
        count_moved(moved + usual, (live & (b == usual)).to(tl.int32))
        tl.atomic_add(moved + b, 1, live & (b != usual), sem="relaxed")


@triton.jit
def reserve_events(
    counters: tl.tensor, starts: tl.tensor, event_count: tl.tensor, batch: tl.tensor, k: tl.tensor,
    ENTRIES: tl.constexpr,
) -> None:  # fmt: skip
    """Give some counters a stretch of the list each, in whatever order programs come."""
    cells = tl.program_id(0).to(tl.int64) * ENTRIES + tl.arange(0, ENTRIES)
    live = cells < batch.to(tl.int64) * k * COUNTERS
    counts = tl.load(counters + cells, live, 0)
    first = tl.atomic_add(event_count, tl.sum(counts, 0), sem="relaxed")
    tl.store(starts + cells, first + tl.cumsum(counts, 0) - counts, live)
    tl.store(counters + cells, 0, live)


@triton.jit
def list_events(
    order: tl.tensor, verdicts: tl.tensor, queue: tl.tensor, queued: tl.tensor, starts: tl.tensor,
    events: tl.tensor,
    n: tl.tensor, k: tl.tensor, capacity: tl.tensor, chunk: tl.tensor, first_block: tl.tensor,
    ROWS: tl.constexpr, ENTRIES: tl.constexpr, PRUNED: tl.constexpr,
) -> None:  # fmt: skip
    """Write each event as 32 bits of cluster (of all problems), 31 of row, and 1 for leaving."""
    counts = tl.load(queued + chunk)
    count = (counts + (counts >> 32)).to(tl.int32)
    for start in range(tl.program_id(0) * ENTRIES, count, tl.num_programs(0) * ENTRIES):
        spots, live = queued_spots(queue, counts, capacity, start, ENTRIES)
        b, position = find(spots, first_block, n, ROWS)
        verdict = verdicts + 4 * spots
        row = tl.load(order + b * n + position, live, 0).to(tl.int64) if PRUNED else position
        new, old = tl.load(verdict, live, 0), tl.load(verdict + OLD, live, 0)
        live &= new != old
        for leaves in tl.static_range(2):
            cluster = b * k + (old if leaves else new)
            happens = live & (old >= 0) if leaves else live
            place = tl.load(starts + cluster * COUNTERS + spots % COUNTERS, happens, 0)
            place += tl.load(verdict + JOIN_RANK + leaves, happens, 0)
            tl.store(events + place, cluster << 32 | row << 1 | leaves, happens)


@triton.jit
def add_events(
    x: tl.tensor, problem_stride: tl.tensor, row_stride: tl.tensor, column_stride: tl.tensor,
    weights: tl.tensor, events: tl.tensor, event_count: tl.tensor, sums: tl.tensor,
    n: tl.tensor, k: tl.tensor, top: tl.tensor, bits: tl.tensor, limbs: tl.tensor,
    D: tl.constexpr, ENTRIES: tl.constexpr, COLUMNS: tl.constexpr, WEIGHTED: tl.constexpr,
    SPAN: tl.constexpr,
) -> None:  # fmt: skip
    """Add spans of events to the totals, ENTRIES of one cluster at a time.

    Each program takes one strip of columns. The weight is a strip of its own.
    """
    STRIPS: tl.constexpr = (D + COLUMNS - 1) // COLUMNS + 1
    count, programs = tl.load(event_count), tl.num_programs(0) // STRIPS
    strip = tl.program_id(0) % STRIPS
    weighs = strip == STRIPS - 1
    columns = strip * COLUMNS + tl.arange(0, COLUMNS)
    span = tl.minimum(tl.cdiv(tl.cdiv(count, programs), ENTRIES) * ENTRIES, SPAN)
    for first in range(tl.program_id(0) // STRIPS * span, count, tl.maximum(programs * span, 1)):
        start, end = first, tl.minimum(first + span, count)
        while start < end:
            index = start + tl.arange(0, ENTRIES)
            event = tl.load(events + index, index < end, -1)
            cluster = tl.load(events + start) >> 32
            live, b = event >> 32 == cluster, (cluster.to(tl.int32) // k).to(tl.int64)
            row = (event & 0xFFFFFFFF) >> 1
            weight = tl.where(live, tl.where(event & 1 == 1, -1.0, 1.0), 0.0).to(tl.float64)
            if WEIGHTED:
                weight *= tl.load(weights + b * n + row, live, 0.0)
            cells = sums + cluster * limbs * (D + 1)
            if weighs:
                own = D + tl.arange(0, 1)
                add_up(
                    weight[:, None] * two_to(top - 1), cells + own, own == D, top, bits, limbs, D
                )
            else:
                rows = (x + b * problem_stride + row * row_stride)[:, None]
                inside = live[:, None] & (columns < D)[None, :]
                values = widen(tl.load(rows + columns[None, :] * column_stride, inside, 0.0))
                add_up(values * weight[:, None], cells + columns, columns < D, top, bits, limbs, D)
            start += tl.sum(live.to(tl.int32), 0)
