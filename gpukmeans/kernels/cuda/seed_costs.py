"""The passes over the rows in k-means++: what each trial would cost, and what new seeds leave.

A row's cost is its weight times its scaled squared distance to the nearest seed.
"""

from __future__ import annotations

import triton
import triton.language as tl

from gpukmeans.kernels.cuda.rows import widen

SPANS = tl.constexpr(512)  # most runs of rows in a problem; each has one program and one sum
TRIALS = tl.constexpr(16)  # enough for 2 + ln k up to three million centres
# From here trials are ranked by a float32 matrix product. Costs always come from differences.
PRODUCT_FROM_COLUMNS = tl.constexpr(32)


@triton.jit
def _scaled_gaps(ours: tl.tensor, theirs: tl.tensor, scale: tl.tensor) -> tl.tensor:
    """Return (ours − theirs) × scale in float32, with no step that overflows."""
    if ours.dtype.primitive_bitwidth < 32 or ours.dtype.is_fp32():
        factor = tl.minimum(scale, 2.0**126).to(tl.float32)
        return ours.to(tl.float32) * factor - theirs.to(tl.float32) * factor
    else:
        return ((widen(ours) - widen(theirs)) * scale).to(tl.float32)


@triton.jit
def sq_distances_between(
    x: tl.tensor, row_stride: tl.tensor, column_stride: tl.tensor, rows: tl.tensor,
    others: tl.tensor, scale: tl.tensor, D: tl.constexpr, COLUMNS: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """Return the (rows, others) scaled squared distances between two lists of rows of x."""
    squares = tl.zeros((rows.shape[0], others.shape[0], COLUMNS), tl.float32)
    for start in range(0, D, COLUMNS):
        columns = (start + tl.arange(0, COLUMNS))[None, None, :]
        cells = x + columns * column_stride
        ours = tl.load(cells + rows[:, None, None] * row_stride, columns < D, 0.0)
        theirs = tl.load(cells + others[None, :, None] * row_stride, columns < D, 0.0)
        gaps = _scaled_gaps(ours, theirs, scale)
        squares += gaps * gaps
    return tl.sum(squares, 2).to(tl.float64)


@triton.jit
def _product_distances(
    x: tl.tensor, row_stride: tl.tensor, column_stride: tl.tensor, rows: tl.tensor,
    others: tl.tensor, origin: tl.tensor, scale: tl.tensor, D: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """Approximate `sq_distances_between` in matrix form."""
    products = tl.zeros((rows.shape[0], others.shape[0]), tl.float32)
    our_squares = tl.zeros((rows.shape[0], 32), tl.float32)
    their_squares = tl.zeros((others.shape[0], 32), tl.float32)
    for start in range(0, D, 32):
        columns = (start + tl.arange(0, 32))[None, :]
        cells, shift = x + columns * column_stride, tl.load(origin + columns, columns < D, 0.0)
        ours = tl.load(cells + rows[:, None] * row_stride, columns < D, 0.0)
        theirs = tl.load(cells + others[:, None] * row_stride, columns < D, 0.0)
        ours, theirs = _scaled_gaps(ours, shift, scale), _scaled_gaps(theirs, shift, scale)
        products = tl.dot(ours, tl.trans(theirs), products, input_precision="tf32x3")
        our_squares += ours * ours
        their_squares += theirs * theirs
    norms = tl.sum(our_squares, 1)[:, None] + tl.sum(their_squares, 1)[None, :]
    return tl.maximum(norms - 2.0 * products, 0.0).to(tl.float64)


@triton.jit
def score_trials(
    x: tl.tensor, problem_stride: tl.tensor, row_stride: tl.tensor, column_stride: tl.tensor,
    weights: tl.tensor, origin: tl.tensor, scales: tl.tensor, candidates: tl.tensor,
    costs: tl.tensor, remaining: tl.tensor,
    n: tl.tensor, span: tl.tensor, spans: tl.tensor, slots: tl.tensor,
    D: tl.constexpr, ROWS: tl.constexpr, SLOTS: tl.constexpr, TOGETHER: tl.constexpr,
    WEIGHTED: tl.constexpr,
) -> None:  # fmt: skip
    """Write the cost that each trial of TOGETHER slots would leave in one span of rows."""
    program, runs = tl.program_id(0).to(tl.int64), tl.cdiv(slots, TOGETHER)
    b, own_span = program // runs // spans, program // runs % spans
    trial = (b * SLOTS + program % runs * TOGETHER) * TRIALS + tl.arange(0, TOGETHER * TRIALS)
    others, scale = tl.load(candidates + trial), tl.load(scales + b)
    x += b * problem_stride
    total = tl.zeros((ROWS, TOGETHER * TRIALS), tl.float64)
    for start in range(0, span, ROWS):
        rows = own_span * span + start + tl.arange(0, ROWS)
        real = tl.minimum(rows, n - 1)
        if D >= PRODUCT_FROM_COLUMNS:
            new = _product_distances(
                x, row_stride, column_stride, real, others, origin + b * D, scale, D
            )
        else:
            new = sq_distances_between(x, row_stride, column_stride, real, others, scale, D, 1)
        if WEIGHTED:
            new *= tl.load(weights + b * n + real)[:, None]
        total += tl.minimum(new, tl.load(costs + b * n + rows, rows < n, 0.0)[:, None])
    cells = remaining + (trial // TRIALS * spans + own_span) * TRIALS + trial % TRIALS
    tl.store(cells, tl.sum(total, 0))


@triton.jit
def accept_winners(
    x: tl.tensor, problem_stride: tl.tensor, row_stride: tl.tensor, column_stride: tl.tensor,
    weights: tl.tensor, scales: tl.tensor, winners: tl.tensor, costs: tl.tensor,
    span_costs: tl.tensor, seeds: tl.tensor, counts: tl.tensor,
    n: tl.tensor, k: tl.tensor, span: tl.tensor, spans: tl.tensor, slots: tl.tensor,
    D: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, SLOTS: tl.constexpr,
    WEIGHTED: tl.constexpr,
) -> None:  # fmt: skip
    """Make the round's winners seeds, and lower the costs in one span of rows."""
    program = tl.program_id(0).to(tl.int64)
    b, each = program // spans, tl.arange(0, SLOTS)
    winners += b * SLOTS
    if program % spans == 0:
        won = tl.load(winners + each, each < slots, -1)
        count, kept = tl.load(counts + b), (won >= 0).to(tl.int32)
        tl.store(seeds + b * k + count + tl.cumsum(kept, 0) - 1, won, won >= 0)
        tl.debug_barrier()
        tl.store(counts + b, count + tl.sum(kept, 0))
    scale, leading = tl.load(scales + b), tl.maximum(tl.load(winners), 0)
    total = tl.zeros((ROWS,), tl.float64)
    for start in range(0, span, ROWS):
        rows = program % spans * span + start + tl.arange(0, ROWS)
        nearest = tl.full((ROWS,), float("inf"), tl.float64)
        for slot in range(0, slots, 4):  # the first slot's winner stands in for any dropped
            some = slot + tl.arange(0, 4)
            others = tl.load(winners + some, some < slots, -1)
            new = sq_distances_between(
                x + b * problem_stride, row_stride, column_stride, tl.minimum(rows, n - 1),
                tl.where(others < 0, leading, others), scale, D, COLUMNS,
            )  # fmt: skip
            nearest = tl.minimum(nearest, tl.min(new, 1))
        if WEIGHTED:
            nearest *= tl.load(weights + b * n + rows, rows < n, 0.0)
        nearest = tl.minimum(nearest, tl.load(costs + b * n + rows, rows < n, 0.0))
        tl.store(costs + b * n + rows, nearest, rows < n)
        total += nearest
    tl.store(span_costs + program, tl.sum(total, 0))
