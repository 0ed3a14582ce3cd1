"""Give queued rows their new labels, and move them between the clusters' exact totals."""

from __future__ import annotations

import triton
import triton.language as tl

from gpukmeans.kernels.cuda.rows import widen
from gpukmeans.kernels.cuda.settle import find
from gpukmeans.kernels.cuda.update import two_to


@triton.jit
def queued_spots(
    queue: tl.tensor, counts: tl.tensor, capacity: tl.tensor, start: tl.tensor, COUNT: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Return COUNT spots from both ends of the queue, and which of them exist."""
    front, count = counts.to(tl.int32), (counts + (counts >> 32)).to(tl.int32)
    index = start + tl.arange(0, COUNT)
    entry = queue + tl.where(index < front, index, capacity - count + index)
    return tl.load(entry, index < count, 0), index < count


@triton.jit
def move_rows(
    x: tl.tensor, problem_stride: tl.tensor, row_stride: tl.tensor, column_stride: tl.tensor,
    weights: tl.tensor, order: tl.tensor, held: tl.tensor, labels: tl.tensor,
    verdicts: tl.tensor, queue: tl.tensor, queued: tl.tensor, sums: tl.tensor, moved: tl.tensor,
    batch: tl.tensor, n: tl.tensor, k: tl.tensor, capacity: tl.tensor, chunk: tl.tensor,
    first_block: tl.tensor, parts: tl.tensor, top: tl.tensor, bits: tl.tensor, limbs: tl.tensor,
    D: tl.constexpr, ROWS: tl.constexpr, ENTRIES: tl.constexpr, COLUMNS: tl.constexpr,
    PRUNED: tl.constexpr, WEIGHTED: tl.constexpr,
) -> None:  # fmt: skip
    """Take ENTRIES rows at a time from both ends of the queue, in turn with the other programs."""
    counts = tl.load(queued + chunk)
    count = (counts + (counts >> 32)).to(tl.int32)
    sums += (tl.program_id(0) % parts).to(tl.int64) * batch * k * limbs * (D + 1)
    # Rows of one problem are counted here, so that they need no atomic each.
    counted, tally = tl.full((), 0, tl.int64), tl.zeros((ENTRIES,), tl.int32)
    for start in range(tl.program_id(0) * ENTRIES, count, tl.num_programs(0) * ENTRIES):
        spots, live = queued_spots(queue, counts, capacity, start, ENTRIES)
        b, position = find(spots, first_block, n, ROWS)
        place = b * n + position
        old, new = tl.load(held + place, live, 0), tl.load(verdicts + 4 * spots, live, 0)
        row = tl.load(order + place, live, 0).to(tl.int64) if PRUNED else position
        live &= new != old
        usual = tl.max(tl.where(live, b, -1), 0)
        if usual >= 0:
            weight = tl.full((ENTRIES,), 1.0, tl.float64)
            if WEIGHTED:
                weight = tl.load(weights + b * n + row, live, 0.0)
            _move(
                x + b * problem_stride + row * row_stride, column_stride, weight,
                sums + b * k * limbs * (D + 1), old, new, live, top, bits, limbs, D, COLUMNS,
            )  # fmt: skip
            tl.debug_barrier()  # every thread has read the old labels
            tl.store(held + place, new, live)
            if PRUNED:
                tl.store(labels + b * n + row, new, live)
            if usual != counted:
                count_moved(moved + counted, tally)
                counted, tally = usual, tl.zeros((ENTRIES,), tl.int32)
            tally += (live & (b == usual)).to(tl.int32)
            tl.atomic_add(moved + b, 1, live & (b != usual), sem="relaxed")
    count_moved(moved + counted, tally)


@triton.jit
def count_moved(cell: tl.tensor, tally: tl.tensor) -> None:
    """Add the sum of `tally` to `cell`."""
    total = tl.sum(tally, 0).to(tl.int64)
    tl.atomic_add(cell, total, total > 0, sem="relaxed")


@triton.jit
def _move(
    rows: tl.tensor, column_stride: tl.tensor, weight: tl.tensor, sums: tl.tensor,
    old: tl.tensor, new: tl.tensor, live: tl.tensor,
    top: tl.tensor, bits: tl.tensor, limbs: tl.tensor, D: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """Take rows out of cluster `old`, unless that is -1, and add them to cluster `new`."""
    source = (sums + old.to(tl.int64) * limbs * (D + 1))[:, None]
    target = (sums + new.to(tl.int64) * limbs * (D + 1))[:, None]
    live, leaves, weight = live[:, None], (live & (old >= 0))[:, None], weight[:, None]
    # The weight is a last column, and goes with the others where there is room for it.
    for start in tl.range(0, D, COLUMNS, num_stages=1):
        columns = (start + tl.arange(0, COLUMNS))[None, :]
        values = widen(tl.load(rows[:, None] + columns * column_stride, live & (columns < D), 0.0))
        if D % COLUMNS != 0:
            values = tl.where(columns == D, two_to(top - 1), values)
        _shift(
            values * weight, source + columns, target + columns, live, leaves, top, bits, limbs, D
        )
    if D % COLUMNS == 0:
        _shift(weight * two_to(top - 1), source + D, target + D, live, leaves, top, bits, limbs, D)


@triton.jit
def _shift(
    values: tl.tensor, source: tl.tensor, target: tl.tensor, live: tl.tensor, leaves: tl.tensor,
    top: tl.tensor, bits: tl.tensor, limbs: tl.tensor, D: tl.constexpr,
) -> None:  # fmt: skip
    """Add `Grid.split` of `values` at `target`, and subtract it at `source`."""
    limb = 0
    while limb < limbs:
        # Adding 1.5 × 2**52 units rounds to a whole number of units, held in the low bits.
        magic = two_to(top - bits * (limb + 1) + 52) * 1.5
        rounded = values + magic
        whole = rounded.to(tl.int64, bitcast=True) - magic.to(tl.int64, bitcast=True)
        values -= rounded - magic
        tl.atomic_add(target + limb * (D + 1), whole, live & (whole != 0), sem="relaxed")
        tl.atomic_add(source + limb * (D + 1), -whole, leaves & (whole != 0), sem="relaxed")
        limb = tl.where(tl.max((live & (values != 0)).to(tl.int32)) > 0, limb + 1, limbs)


@triton.jit
def add_up(
    values: tl.tensor, cells: tl.tensor, inside: tl.tensor,
    top: tl.tensor, bits: tl.tensor, limbs: tl.tensor, D: tl.constexpr,
) -> None:  # fmt: skip
    """Add `Grid.split` of `values`, summed over rows. Up to 128 limbs add exactly in float64."""
    for limb in range(limbs):
        magic = two_to(top - bits * (limb + 1) + 52) * 1.5
        rounded = (values + magic) - magic
        values -= rounded
        whole = (tl.sum(rounded, 0) * two_to(bits * (limb + 1) - top)).to(tl.int64)
        tl.atomic_add(cells + limb * (D + 1), whole, inside & (whole != 0), sem="relaxed")
