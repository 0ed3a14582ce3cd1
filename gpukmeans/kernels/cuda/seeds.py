"""Greedy k-means++ on the device, in rounds that the host queues without waiting.

One seed a round would leave the GPU idle, so later rounds have several slots. Each slot draws its
own trials and keeps the best. Its winner is dropped if that of an earlier slot lies nearer to it
than any seed does, for then its draw and its score are out of date.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import triton
import triton.language as tl

from gpukmeans.backend.arrays import Array, HostArray, dtype_name, to_host
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.cuda.launch import Launch
from gpukmeans.kernels.cuda.rows import ceil_div, power_of_two, row_arguments
from gpukmeans.kernels.cuda.runtime import current_card, upload, xp
from gpukmeans.kernels.cuda.seed_costs import (
    PRODUCT_FROM_COLUMNS,
    SPANS,
    TRIALS,
    accept_winners,
    score_trials,
    sq_distances_between,
)

MOST_SLOTS = tl.constexpr(64)
SEEDS_A_SLOT = tl.constexpr(8)  # a round adds at most one seed for this many that there are
ROUNDS_AHEAD = 32  # queued between looks at the count, which is also when Ctrl-C is heard
PROGRAMS = 1024  # spans in a whole batch; the same on every card, so that the sums are too


def greedy_seeds(
    block: Block, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
) -> Array:
    """Return the (batch, k) rows of greedy k-means++, with the whole step fused."""
    batch, n, d = block.X.shape
    k, trials = uniforms.shape[0] + 1, uniforms.shape[2]
    seeds = upload(np.repeat(first[:, None], k, axis=1))
    if k == 1:
        return seeds
    rows, columns = 64, min(power_of_two(d), 16)
    if current_card().interpreted:
        rows, columns = 512, min(power_of_two(d), 64)
    span = rows * ceil_div(n, rows * max(8, min(SPANS.value, PROGRAMS // batch)))
    spans, slots = ceil_div(n, span), MOST_SLOTS.value
    extent = block.stats.radius
    if dtype_name(block.X) != "float64":  # these are scaled before they are subtracted
        extent = np.maximum(extent, block.stats.largest * 2.0**-80)
    winners = np.full((batch, slots), -1)
    winners[:, 0] = first
    state = row_arguments(block.X) | {
        "seeds": seeds, "uniforms": upload(uniforms), "origin": block.origin,
        "counts": xp.zeros(batch, np.int32), "open_slots": xp.zeros(batch, np.int32),
        "candidates": xp.zeros((batch, slots, TRIALS.value), np.int64),
        "remaining": xp.empty((batch, slots, spans, TRIALS.value), np.float64),
        "proposals": xp.zeros((batch, slots), np.int64), "winners": upload(winners),
        # Scaled differences have squares well inside float32's range.
        "scales": upload(np.ldexp(1.0, 40 - np.frexp(extent)[1])),
        "costs": xp.full((batch, n), np.inf, np.float64),
        "span_costs": xp.empty((batch, spans), np.float64),
        "weights": seeds if block.weights is None else block.weights,
        "batch": batch, "n": n, "k": k, "trials": trials, "span": span, "spans": spans,
        "slots": 1, "turn": 0, "SLOTS": slots, "ROWS": rows, "COLUMNS": columns,
        "TOGETHER": 4 if d >= PRODUCT_FROM_COLUMNS.value else 1,
        "WEIGHTED": block.weights is not None,
    }  # fmt: skip
    draw, score, choose, screen, accept = (
        Launch(kernel, batch * spans, state)
        for kernel in (_draw, score_trials, _choose, _screen, accept_winners)
    )
    accept()
    count, turn = 1, 0
    while count < k:
        for _ in range(ROUNDS_AHEAD):  # sized as if no winner were dropped
            used = min(max(count // SEEDS_A_SLOT.value, 1), slots, k - count)
            draw(batch * used * trials, slots=used, turn=turn)
            score(batch * ceil_div(used, state["TOGETHER"]) * spans, slots=used)
            choose(batch * used, slots=used)
            screen(batch * used, slots=used)
            accept(slots=used)
            count, turn = count + used, turn + 1
            if count == k:
                break
        count = int(to_host(state["counts"]).min())
        tick()
    return seeds


@triton.jit
def _pick(costs: tl.tensor, target: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return the last place with a cost that starts at or before `target`, and the remainder."""
    places, starts = tl.arange(0, costs.shape[0]), tl.cumsum(costs, 0) - costs
    first = tl.min(tl.where(costs > 0, places, costs.shape[0]), 0)
    place = tl.max(tl.where((costs > 0) & ((starts <= target) | (places == first)), places, -1), 0)
    return place, target - tl.sum(tl.where(places == place, starts, 0.0), 0)


@triton.jit
def _draw(
    uniforms: tl.tensor, costs: tl.tensor, span_costs: tl.tensor, seeds: tl.tensor,
    counts: tl.tensor, open_slots: tl.tensor, candidates: tl.tensor,
    batch: tl.tensor, n: tl.tensor, k: tl.tensor, span: tl.tensor, spans: tl.tensor,
    trials: tl.tensor, slots: tl.tensor, turn: tl.tensor,
) -> None:  # fmt: skip
    """Draw one trial of one slot: first a span, then a row in it."""
    program = tl.program_id(0).to(tl.int64)
    b, slot, trial = program // trials // slots, program // trials % slots, program % trials
    count = tl.load(counts + b)
    tl.store(open_slots + b, k - count, (slot == 0) & (trial == 0))
    if slot >= k - count:
        return
    # After a drop, a step's numbers may have been used already. A turn of the circle renews them.
    step = count - 1 + slot
    uniform = tl.load(uniforms + (step * batch + b) * trials + trial)
    uniform += (turn - step).to(tl.float64) * 0.618034
    uniform -= tl.floor(uniform)
    each = tl.arange(0, SPANS)
    totals = tl.load(span_costs + b * spans + each, each < spans, 0.0)
    chosen, target = _pick(totals, uniform * tl.sum(totals, 0))
    row, found = tl.load(seeds + b * k), tl.full((), 0, tl.int1)
    for start in range(0, span, SPANS):
        first = chosen.to(tl.int64) * span + start
        inside = (first + each >= 0) & (start + each < span) & (first + each < n)
        part = tl.load(costs + b * n + first + each, inside, 0.0)
        place, _ = _pick(part, target)
        takes = (place >= 0) & ((target >= 0) | ~found)
        row, found = tl.where(takes, first + place, row), found | takes
        target -= tl.sum(part, 0)
    tl.store(candidates + (b * MOST_SLOTS + slot) * TRIALS + trial, row)


@triton.jit
def _choose(
    remaining: tl.tensor, candidates: tl.tensor, proposals: tl.tensor,
    spans: tl.tensor, trials: tl.tensor, slots: tl.tensor,
) -> None:  # fmt: skip
    """Propose the trial of one slot that leaves the least cost."""
    program = tl.program_id(0).to(tl.int64)
    slot = program // slots * MOST_SLOTS + program % slots
    trial, each = tl.arange(0, TRIALS), tl.arange(0, SPANS)[:, None]
    left = tl.load(remaining + (slot * spans + each) * TRIALS + trial[None, :], each < spans, 0.0)
    best = tl.argmin(tl.where(trial < trials, tl.sum(left, 0), float("inf")), 0)
    tl.store(proposals + slot, tl.load(candidates + slot * TRIALS + best))


@triton.jit
def _screen(
    x: tl.tensor, problem_stride: tl.tensor, row_stride: tl.tensor, column_stride: tl.tensor,
    weights: tl.tensor, scales: tl.tensor, costs: tl.tensor, open_slots: tl.tensor,
    proposals: tl.tensor, winners: tl.tensor, n: tl.tensor, slots: tl.tensor,
    D: tl.constexpr, COLUMNS: tl.constexpr, WEIGHTED: tl.constexpr,
) -> None:  # fmt: skip
    """Write one slot's proposal as its winner, or -1 if it is dropped or not needed."""
    program = tl.program_id(0).to(tl.int64)
    b, slot, others = program // slots, program % slots, tl.arange(0, MOST_SLOTS)
    row = tl.load(proposals + b * MOST_SLOTS + slot)
    apart = sq_distances_between(
        x + b * problem_stride, row_stride, column_stride,
        tl.load(proposals + b * MOST_SLOTS + others), row + tl.zeros((1,), tl.int64),
        tl.load(scales + b), D, COLUMNS,
    )  # fmt: skip
    if WEIGHTED:
        apart *= tl.load(weights + b * n + row)
    stale = (others < slot)[:, None] & (apart < tl.load(costs + b * n + row))
    keeps = (tl.max(stale.to(tl.int32)) == 0) & (slot < tl.load(open_slots + b))
    tl.store(winners + b * MOST_SLOTS + slot, tl.where(keeps, row, -1))
