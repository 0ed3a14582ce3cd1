"""Order the rows by cluster, so that the rows of a block need the same few groups of centres.

Rows of one cluster come in whatever order the atomics give. That affects only what is skipped.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import triton
import triton.language as tl

from gpukmeans.kernels.cuda.launch import Launch
from gpukmeans.kernels.cuda.rows import block_rows, ceil_div
from gpukmeans.kernels.cuda.runtime import xp

ROWS = 1024
SPREAD = tl.constexpr(8)  # counters for each cluster, so that a large one is no bottleneck


def sort_rows(state: dict[str, Any]) -> None:
    """Fill `order`, `held` and `sorted_norms` from `labels` and `slot_of`, by a counting sort."""
    batch, n = state["labels"].shape
    counts = xp.zeros((batch, state["k"] * SPREAD.value), np.int32)
    # `upper` is about to be reset, so it can hold each row's rank meanwhile.
    arguments = state | {"counts": counts, "ranks": state["upper"].view(np.int32), "ROWS": ROWS}
    grid = batch * ceil_div(n, ROWS)
    Launch(_rank, grid, arguments)()
    ends = xp.cumsum(counts.reshape(-1), dtype=np.int64)
    Launch(_place, grid, arguments | {"ends": ends})()
    state["upper"].fill(0)


@triton.jit
def _bucket(
    labels: tl.tensor, slot_of: tl.tensor, b: tl.tensor, rows: tl.tensor, n: tl.tensor, k: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    label = tl.load(labels + b * n + rows, rows < n, 0)
    return label, (b * k + tl.load(slot_of + b * k + label)) * SPREAD + rows % SPREAD


@triton.jit
def _rank(
    labels: tl.tensor, slot_of: tl.tensor, counts: tl.tensor, ranks: tl.tensor,
    n: tl.tensor, k: tl.tensor, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    b, rows = block_rows(tl.program_id(0), n, ROWS)
    _, bucket = _bucket(labels, slot_of, b, rows, n, k)
    rank = tl.atomic_add(counts + bucket, 1, rows < n, sem="relaxed")
    tl.store(ranks + b * n + rows, rank, rows < n)


@triton.jit
def _place(
    labels: tl.tensor, slot_of: tl.tensor, ends: tl.tensor, ranks: tl.tensor, norms: tl.tensor,
    order: tl.tensor, held: tl.tensor, sorted_norms: tl.tensor,
    n: tl.tensor, k: tl.tensor, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    b, rows = block_rows(tl.program_id(0), n, ROWS)
    live, pair = rows < n, tl.arange(0, 2)[None, :]
    label, bucket = _bucket(labels, slot_of, b, rows, n, k)
    place = tl.load(ends + bucket) - 1 - tl.load(ranks + b * n + rows, live, 0)
    tl.store(order + place, rows.to(tl.int32), live)
    tl.store(held + place, label, live)
    both = tl.load(norms + 2 * (b * n + rows)[:, None] + pair, live[:, None])
    tl.store(sorted_norms + 2 * place[:, None] + pair, both, live[:, None])
