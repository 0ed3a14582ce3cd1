"""A thread's scratch for one chunk: its rows' copies, and their best keys in each group."""

from __future__ import annotations

from typing import NamedTuple

from gpukmeans.kernels.cpu.assign.state import COUNTERS, NO_KEY, SCORED, State
from gpukmeans.kernels.cpu.assign.tile import TILE_ROWS, best_two
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F32, F64, I32, inlined, routine
from gpukmeans.kernels.cpu.runtime.simd import WIDTH

SPARE = 32  # slots past a list's end that whole vectors and tiles may touch
LISTS = 5


class Scratch(NamedTuple):
    """Pointers into the scratch. A slot is a row's position among the staged ones."""

    buffer: F64  # for `locate`
    work: F32  # for `quantize_point`
    staged: F32  # (slots, pitch) quantized copies
    lower: F32  # (rows, stride) the chunk's bounds, unless they are kept in whole vectors
    best: I32  # (slots, stride) each group's least key, or NO_KEY if it was skipped
    second: I32  # (slots, stride) and its runner-up
    wanted: I32  # (stride / WIDTH, slots) a bit for each group that is to be scored
    active: I32  # (slots,) the row in each slot
    homes: I32  # (slots,) the group that is scored first; in the end, the label
    bucket: I32  # (slots,) the slots that want one group
    bucket_best: I32
    bucket_second: I32


def scratch_sizes(chunk: int, pitch: int, stride: int) -> tuple[int, int]:
    """Return how many floats and ints a scratch takes."""
    slots = chunk + SPARE
    return slots * (pitch + stride) + 2 * pitch + SPARE, slots * (
        2 * stride + stride // WIDTH + LISTS
    )


@routine
def scratch_of(job: State, thread: int) -> Scratch:
    """Return the thread's scratch."""
    slots = job.chunk + SPARE
    stride = job.stride
    staged = simd.advance(job.floats, thread * job.floats_each)
    best = simd.advance(job.ints, thread * job.ints_each)
    lists = simd.advance(best, slots * (2 * stride + stride // WIDTH))
    return Scratch(
        simd.advance(job.doubles, thread * job.doubles_each),
        simd.advance(staged, slots * (job.pitch + stride)),
        staged,
        simd.advance(staged, slots * job.pitch),
        best,
        simd.advance(best, slots * stride),
        simd.advance(best, slots * 2 * stride),
        lists,
        simd.advance(lists, slots),
        simd.advance(lists, 2 * slots),
        simd.advance(lists, 3 * slots),
        simd.advance(lists, 4 * slots),
    )


@inlined
def fields_of(job: State, scratch: Scratch, slot: int) -> F32:
    """Return the fields of a slot's quantized copy."""
    return simd.advance(scratch.staged, slot * job.pitch + job.depth)


@routine
def score_bucket(job: State, scratch: Scratch, first: int, places: int, count: int) -> None:
    """Score the bucket's rows against packed centres, from place `first` of all problems on."""
    packed = simd.advance(job.packed, first * job.height)
    simd.store(scratch.bucket, count, simd.spread_like(0, simd.lane_numbers()))
    for p in range(0, count, TILE_ROWS):
        slots = simd.advance(scratch.bucket, p)
        best, second = simd.advance(scratch.bucket_best, p), simd.advance(scratch.bucket_second, p)
        best_two(
            scratch.staged,
            job.pitch,
            slots,
            packed,
            places,
            job.depth,
            job.directs,
            job.index_mask,
            best,
            second,
        )


@routine
def score_wanted(job: State, scratch: Scratch, thread: int, b: int, count: int) -> None:
    """Fill in the keys that the first `count` slots want, a group at a time."""
    stride, bucket = job.stride, scratch.bucket
    for g in range(job.groups):
        wanted = simd.advance(scratch.wanted, g // WIDTH * (job.chunk + SPARE))
        if g % WIDTH == 0:
            simd.store(wanted, count, simd.spread_like(0, simd.lane_numbers()))
        bit = 1 << g % WIDTH
        size = 0
        for slot in range(0, count, WIDTH):
            wants = simd.load(wanted, slot) & bit > 0
            size = simd.append(bucket, size, simd.lane_numbers() + slot, wants)
        score_bucket(job, scratch, b * job.places + g * job.size, job.size, size)
        for p in range(size):
            cell = bucket[p] * stride + g
            scratch.best[cell] = scratch.bucket_best[p]
            scratch.second[cell] = scratch.bucket_second[p]
        job.counters[thread * COUNTERS + SCORED] += size * job.size


@inlined
def want_only(job: State, scratch: Scratch, slot: int, home: int) -> None:
    """Clear a slot's keys, and have it want one group."""
    for g in range(0, job.stride, WIDTH):
        numbers = simd.lane_numbers()
        simd.store(scratch.best, slot * job.stride + g, simd.spread_like(NO_KEY, numbers))
        scratch.wanted[g // WIDTH * (job.chunk + SPARE) + slot] = simd.bits(numbers == home - g)
