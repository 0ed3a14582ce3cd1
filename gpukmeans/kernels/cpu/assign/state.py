"""What the assignment kernels share: their arguments, and the bounds on a float32 score.

A score is ‖y‖² − 2y·z + ‖z‖² for a row y and a centre z, both less the origin and scaled by a
power of two, and in groups replaced by their `quantized`. Its key is its bits with the lowest few
replaced by the centre's place, so that one integer minimum finds both. Negative scores sort
backwards as keys, but all count as zero.
"""

from __future__ import annotations

import numpy as np

from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F32, F64, I32, I64, inlined, opener
from gpukmeans.kernels.cpu.runtime.rows import Rows
from gpukmeans.kernels.cpu.runtime.simd import Vector

# Factors that push a float32 bound outward, past the roundings of the operation that made it.
UP, DOWN = np.float32(1 + 2.0**-21), np.float32(1 - 2.0**-21)
FAR = np.float32(2.0**126)  # the score of a blank centre; no real one comes near
FARTHEST = 2.0**50  # that a scaled row may lie from the origin, for its score to hold
NO_KEY = 0x7F000000  # above every key
# What each thread counts, at these places in its own cache line.
SCORED, RECHECKED, GAP_SAVINGS, STRAYED, COUNTERS = 0, 1, 2, 3, 8


class State(Rows):
    """One assigner's arrays. Shapes leave out the batch axis, or for scratch the thread axis."""

    k: int
    cost: float  # of a step; see `threads`
    threads: int
    chunk: int  # rows in an item
    chunks: int  # items in a problem
    given: I32  # (n,) labels that were found elsewhere
    labels: I32  # (n,)
    phase: int  # of `packing.prepare`
    fresh: int  # there are no labels yet
    bounded: int  # bounds are kept from step to step
    guessing: int  # rows may lie beyond FARTHEST, or be NaN. Chunks with such count as STRAYED
    costing: int  # each chunk is measured as soon as it is labelled
    counters: I64  # (threads, COUNTERS)

    origin: F64  # (d,)
    radius: F64  # ()
    scale: F64  # ()
    floor: F32  # () what underflow may add to a score's error
    slack: float  # a score's error is at most slack × ‖y‖² + floor + a share of the distance
    grow: float  # with `shrink`, allows for that share
    shrink: float
    index_mask: int  # the bits of a key that hold a place

    centers: F64  # (k, d)
    previous: F64  # (k, d) the centres that the bounds refer to
    panel: int  # centres side by side in `packed`
    places: int  # in `packed`: the groups, then their means
    # (places / panel, height, panel). In lanes: −2z, then ‖z‖². In groups: quantized copies, with
    # steps × −2.
    packed: F32
    height: int
    order: I32  # (k,) the centre at each place
    place: I32  # (k,) the place of each centre
    moves: F32  # (k,) at least how far each centre went

    groups: int  # 0 where rows go in lanes instead
    size: int  # places in a group
    stride: int  # groups, rounded up to whole vectors
    depth: int  # words of a quantized copy before its fields
    ratio: float  # see `residual_ratio`
    direct: I64  # (directs,) the columns that are not quantized, in all problems
    directs: int
    direct_share: float  # the bound on their residual over their norm, in units of `ratio`
    origin32: F32  # (d,) the origin, if float32 holds it
    single_origin: int
    quantized: F32  # (n, pitch) the rows' quantized copies, if there is room to keep them
    keeps_quantized: int
    rescaled: I32  # () the kept quantized copies are out of date
    residuals: F32  # (k,) of the centres' quantized copies
    coarseness: F32  # (stride,) the largest of those in each group
    home: I32  # (k,) the group of each centre
    drift: F32  # (stride,) the largest move in each group
    gaps: F32  # (k, stride) at most the distance from a centre to any other in each group
    has_gaps: int
    use_gaps: int  # in this step
    measuring: int  # the items are chunks of centres, whose gaps are wanted
    upper: F32  # (n,) at least the distance to the row's centre; in lanes, the row's margin
    lower: F32  # (n, groups) at most the distance to any other centre in each group

    targets: F64  # (k, d) the centres that `distances` are wanted to
    distances: F64  # (n,)

    summing: int
    batch: int
    parts: int
    limbs: int
    width: int  # d + 1, rounded up to whole vectors
    one: float
    rounders: F64  # (limbs,) 1.5 × 2**52 × unit
    sums: I64  # (parts, batch, k, limbs, width)
    locks: I32  # (parts, batch, k), where threads share parts
    shared: int
    moved: I64  # (threads, batch)

    pitch: int  # floats from one staged row to the next
    doubles: F64  # scratch
    doubles_each: int
    floats: F32  # scratch
    floats_each: int
    ints: I32  # scratch
    ints_each: int
    row_offsets: I64  # (chunk,) scratch


open_state = opener(State)


@inlined
def at_most(job: State, scores: Vector, error: Vector) -> Vector:
    """Return lower bounds on the distances behind `scores`."""
    return simd.root(simd.maximum(scores - error, 0.0)) * job.shrink


@inlined
def at_least(job: State, scores: Vector, error: Vector) -> Vector:
    """Return upper bounds on the distances behind `scores`."""
    return simd.root(simd.maximum(scores, 0.0) + error) * job.grow
