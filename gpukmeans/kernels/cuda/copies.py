"""Hide centres that repeat an earlier one. They can never win, yet would tie with it for rows."""

from __future__ import annotations

import triton
import triton.language as tl

from gpukmeans.kernels.cuda.float16 import BLANK

SEARCHED = tl.constexpr(256)  # norms compared at a time


@triton.jit
def hide_copies(
    centers: tl.tensor, center_terms: tl.tensor, k: tl.tensor, slots: tl.tensor,
    D: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """Blank one centre's norm if it equals the first centre of that norm. Slots are in order."""
    b, center = (tl.program_id(0) // k).to(tl.int64), tl.program_id(0) % k
    norms = center_terms + b * slots * 8 + 2
    own, first = tl.load(norms + center * 8), center
    start = 0
    while start < first:
        others = start + tl.arange(0, SEARCHED)
        same = (others < center) & (tl.load(norms + others * 8, others < center, 0) == own)
        first, start = tl.min(tl.where(same, others, center), 0), start + SEARCHED
    if first < center:
        differences = tl.zeros((COLUMNS,), tl.int32)
        for at in range(0, D, COLUMNS):
            columns = at + tl.arange(0, COLUMNS)
            ours = tl.load(centers + (b * k + center) * D + columns, columns < D, 0.0)
            theirs = tl.load(centers + (b * k + first) * D + columns, columns < D, 0.0)
            differences += (ours != theirs).to(tl.int32)
        blank = tl.full((), BLANK / 2, tl.float32).to(tl.int32, bitcast=True) & -65536
        tl.store(norms + center * 8, blank, tl.sum(differences, 0) == 0)
