"""Keep the clusters' exact sums up to date as rows change label."""

from __future__ import annotations

from gpukmeans.kernels.cpu.assign.state import State
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F64, I32, inlined, routine
from gpukmeans.kernels.cpu.runtime.rows import locate, prefetch_row, read

AHEAD = 6  # rows to prefetch; each takes long to add


@inlined
def _keep_changed(labels: I32, rows: I32, new: I32, count: int) -> int:
    """Shorten the lists to the rows whose labels change, and return their length."""
    simd.store(rows, count, simd.lane_numbers() & 0)
    kept = 0
    for slot in range(0, count, simd.WIDTH):
        numbers, wanted = simd.load(rows, slot), simd.load(new, slot)
        old = simd.look_up(labels, simd.advance(rows, slot))
        changed = (wanted != old) & (simd.lane_numbers() < count - slot)
        simd.append(rows, kept, numbers, changed)
        kept = simd.append(new, kept, wanted, changed)
    return kept


@routine
def relabel(job: State, thread: int, b: int, start: int, rows: I32, new: I32, count: int) -> None:
    """Give rows `start + rows[:count]` the labels `new`. Both lists are overwritten.

    Adding 1.5 × 2**52 units rounds a value to whole units, half to even as `Grid.split` does, and
    leaves their number in the low bits.
    """
    labels = simd.advance(job.labels, b * job.n + start)
    if not job.summing:
        for slot in range(count):
            labels[rows[slot]] = new[slot]
        return
    count = _keep_changed(labels, rows, new, count)
    job.moved[thread * job.batch + b] += count
    d, width, limbs, sums, rounders = job.d, job.width, job.limbs, job.sums, job.rounders
    buffer: F64 = simd.advance(job.doubles, thread * job.doubles_each)
    first = (thread % job.parts * job.batch + b) * job.k
    for slot in range(count):
        if job.groups:  # or the rows have just been read, and are short
            prefetch_row(job, b, start + rows[min(slot + AHEAD, count - 1)])
        i = start + rows[slot]
        joins, leaves = first + new[slot], first + labels[rows[slot]]
        labels[rows[slot]] = new[slot]
        row, form = locate(job, b, i, d, buffer)
        weight = job.weights[b * job.n + i] if job.weighted else 1.0
        # Every thread takes the lower lock first, so none can wait for another in a ring.
        locks = (joins, joins) if leaves < first else (min(joins, leaves), max(joins, leaves))
        if job.shared:
            while simd.exchange(job.locks, locks[0], 1):
                pass
            while locks[1] != locks[0] and simd.exchange(job.locks, locks[1], 1):
                pass
        for j in range(0, width, 8):
            values = read(row, form, j, d) if j < d else simd.zeros8()
            values = simd.where(simd.lane_numbers8() == d - j, job.one, values) * weight
            for limb in range(limbs):
                rounder = simd.spread_like(rounders[limb], values)
                rounded = values + rounder
                units = simd.as_int64(rounded) - simd.as_int64(rounder)
                cell = (joins * limbs + limb) * width + j
                simd.store(sums, cell, simd.load8(sums, cell) + units)
                if leaves >= first:
                    cell = (leaves * limbs + limb) * width + j
                    simd.store(sums, cell, simd.load8(sums, cell) - units)
                values = values - (rounded - rounder)
                if simd.bits(values == 0.0) == 255:
                    break
        if job.shared:
            if locks[1] != locks[0]:
                simd.exchange(job.locks, locks[1], 0)
            simd.exchange(job.locks, locks[0], 0)
