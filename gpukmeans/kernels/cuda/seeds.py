"""Greedy k-means++ on the device: three launches a seed, and the host never waits for one."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import triton
import triton.language as tl

from gpukmeans.arrays import Array, HostArray
from gpukmeans.kernels.base import Block
from gpukmeans.kernels.cuda.launch import Launch
from gpukmeans.kernels.cuda.rows import ceil_div, power_of_two, row_arguments, widen
from gpukmeans.kernels.cuda.runtime import current_card, xp

SPANS = tl.constexpr(512)  # most runs of rows in a problem; each has one program and one sum
TRIALS = tl.constexpr(16)  # enough for 2 + ln k up to three million centres


def greedy_seeds(
    block: Block, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
) -> Array:
    """See `Kernels.greedy_seeds`."""
    batch, n, d = block.X.shape
    steps, _, trials = uniforms.shape
    tile, widest = (2**15, 64) if current_card().interpreted else (256, 16)
    columns = min(power_of_two(d), widest)
    rows = min(tile // columns, 1024)
    span = rows * ceil_div(n, rows * SPANS.value)
    spans = ceil_div(n, span)
    seeds = xp.asarray(np.repeat(first[:, None], steps + 1, axis=1))
    state = row_arguments(block.X) | {
        "seeds": seeds,
        "uniforms": xp.asarray(uniforms),
        "candidates": xp.asarray(np.repeat(first[:, None], TRIALS.value, axis=1)),
        # Scaled differences have squares well inside float32's range.
        "scales": xp.asarray(np.ldexp(1.0, 40 - np.frexp(block.frame.radius)[1])),
        "costs": xp.full((batch, n), np.inf, np.float64),
        "weights": seeds if block.weights is None else block.weights,
        "span_costs": xp.empty((batch, spans), np.float64),
        "remaining": xp.zeros((batch, spans, TRIALS.value), np.float64),
        "batch": batch, "k": steps + 1, "trials": trials, "span": span, "spans": spans, "step": 0,
        "ROWS": rows, "COLUMNS": columns, "WEIGHTED": block.weights is not None,
    }  # fmt: skip
    accept = Launch(_accept, batch * spans, state)
    draw = Launch(_draw, batch * trials, state)
    score = Launch(_score, batch * spans, state)
    accept()
    for step in range(steps):
        draw(step=step)
        score()
        accept(step=step + 1)
        tick()
    return seeds


@triton.jit
def _sq_distances(
    x: tl.tensor, row_stride: tl.tensor, column_stride: tl.tensor, rows: tl.tensor,
    others: tl.tensor, scale: tl.tensor, D: tl.constexpr, COLUMNS: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """Return the (rows, others) scaled squared distances between two lists of rows of x."""
    squares = tl.zeros((rows.shape[0], others.shape[0], COLUMNS), tl.float32)
    for start in tl.range(0, D, COLUMNS, loop_unroll_factor=4):
        columns = (start + tl.arange(0, COLUMNS))[None, None, :]
        cells = x + columns * column_stride
        ours = tl.load(cells + rows[:, None, None] * row_stride, columns < D, 0.0)
        theirs = tl.load(cells + others[None, :, None] * row_stride, columns < D, 0.0)
        if ours.dtype.primitive_bitwidth < 32 or ours.dtype.is_fp32():
            # Halving first keeps the difference finite, and two factors keep the scale so.
            root = tl.sqrt(scale).to(tl.float32)
            gaps = (0.5 * ours.to(tl.float32) - 0.5 * theirs.to(tl.float32)) * root * root
        else:
            gaps = ((widen(ours) - widen(theirs)) * scale).to(tl.float32)
        squares += gaps * gaps
    return tl.sum(squares, 2).to(tl.float64)


@triton.jit
def _score(
    x: tl.tensor, problem_stride: tl.tensor, row_stride: tl.tensor, column_stride: tl.tensor,
    weights: tl.tensor, scales: tl.tensor, candidates: tl.tensor, costs: tl.tensor,
    remaining: tl.tensor, n: tl.tensor, span: tl.tensor, spans: tl.tensor,
    D: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, WEIGHTED: tl.constexpr,
) -> None:  # fmt: skip
    """Write the cost that each candidate would leave in one span of rows."""
    program = tl.program_id(0).to(tl.int64)
    b, trial = program // spans, tl.arange(0, TRIALS)
    others, scale = tl.load(candidates + b * TRIALS + trial), tl.load(scales + b)
    total = tl.zeros((ROWS, TRIALS), tl.float64)
    for start in range(0, span, ROWS):
        rows = program % spans * span + start + tl.arange(0, ROWS)
        new = _sq_distances(
            x + b * problem_stride, row_stride, column_stride, tl.minimum(rows, n - 1), others,
            scale, D, COLUMNS,
        )  # fmt: skip
        if WEIGHTED:
            new *= tl.load(weights + b * n + rows, rows < n, 0.0)[:, None]
        total += tl.minimum(new, tl.load(costs + b * n + rows, rows < n, 0.0)[:, None])
    tl.store(remaining + program * TRIALS + trial, tl.sum(total, 0))


@triton.jit
def _accept(
    x: tl.tensor, problem_stride: tl.tensor, row_stride: tl.tensor, column_stride: tl.tensor,
    weights: tl.tensor, scales: tl.tensor, candidates: tl.tensor, costs: tl.tensor,
    remaining: tl.tensor, span_costs: tl.tensor, seeds: tl.tensor,
    n: tl.tensor, k: tl.tensor, span: tl.tensor, spans: tl.tensor, trials: tl.tensor,
    step: tl.tensor,
    D: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, WEIGHTED: tl.constexpr,
) -> None:  # fmt: skip
    """Make the best candidate a seed, and lower the costs in one span of rows."""
    program = tl.program_id(0).to(tl.int64)
    b, trial, each = program // spans, tl.arange(0, TRIALS), tl.arange(0, SPANS)[:, None]
    left = tl.load(remaining + (b * spans + each) * TRIALS + trial[None, :], each < spans, 0.0)
    best = tl.argmin(tl.where(trial < trials, tl.sum(left, 0), float("inf")), 0)
    seed, scale = tl.load(candidates + b * TRIALS + best), tl.load(scales + b)
    tl.store(seeds + b * k + step, seed, program % spans == 0)
    total = tl.zeros((ROWS, 1), tl.float64)
    for start in range(0, span, ROWS):
        rows = program % spans * span + start + tl.arange(0, ROWS)
        new = _sq_distances(
            x + b * problem_stride, row_stride, column_stride, tl.minimum(rows, n - 1),
            seed + tl.zeros((1,), tl.int64), scale, D, COLUMNS,
        )  # fmt: skip
        place, live = (b * n + rows)[:, None], (rows < n)[:, None]
        if WEIGHTED:
            new *= tl.load(weights + place, live, 0.0)
        new = tl.minimum(new, tl.load(costs + place, live, 0.0))
        tl.store(costs + place, new, live)
        total += new
    tl.store(span_costs + program, tl.sum(total))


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
    candidates: tl.tensor, batch: tl.tensor, n: tl.tensor, k: tl.tensor, span: tl.tensor,
    spans: tl.tensor, trials: tl.tensor, step: tl.tensor,
) -> None:  # fmt: skip
    """Draw one candidate: first a span, then a row in it."""
    program = tl.program_id(0).to(tl.int64)
    b, each = program // trials, tl.arange(0, SPANS)
    totals = tl.load(span_costs + b * spans + each, each < spans, 0.0)
    uniform = tl.load(uniforms + step.to(tl.int64) * batch * trials + program)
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
    tl.store(candidates + b * TRIALS + program % trials, row)
