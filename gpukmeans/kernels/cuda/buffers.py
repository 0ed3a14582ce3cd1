"""Allocate the filter's arrays, under the names that its kernels take them by."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpukmeans.kernels.cuda.budget import Budget
from gpukmeans.kernels.cuda.float16 import LANES, SUMMARY
from gpukmeans.kernels.cuda.rows import ceil_div, power_of_two
from gpukmeans.kernels.cuda.runs import COUNTERS
from gpukmeans.kernels.cuda.runtime import upload, xp


def center_buffers(state: dict[str, Any], budget: Budget) -> dict[str, Any]:
    """Return what `float16.round_centers` fills. Centres take slots in groups, and then blanks."""
    batch, k, d = state["centers"].shape
    slots = budget.groups * budget.group_tiles * LANES.value
    center_of = np.full((batch, slots), -1, np.int32)
    center_of[:, :k] = np.arange(k)
    summary, next_summary = xp.zeros((2, batch, SUMMARY.value), np.float32)
    return {
        "slots": slots,
        "groups": budget.groups,
        "group_tiles": budget.group_tiles,
        "GROUPS": max(2, power_of_two(budget.groups)),
        "WIDE_GROUPS": budget.group_tiles > 1,
        "TOGETHER": state["TILES"] if budget.group_tiles == 1 else 1,
        "center_of": upload(center_of),
        "packed": xp.empty((batch, slots, state["PACKED_WIDTH"]), np.float16),
        "center_terms": xp.empty((batch, slots, 8), np.int32),
        "seen": xp.full((batch, k, d), np.nan, state["centers"].dtype),
        "moves": xp.empty((batch, k), np.float32),
        "summary": summary,
        "next_summary": next_summary,
    }


def row_buffers(state: dict[str, Any], budget: Budget) -> dict[str, Any]:
    """Return one chunk's scratch, and the bounds, which are stand-ins if nothing is pruned."""
    batch, n, rows = state["batch"], state["n"], state["ROWS"]
    blocks, capacity = batch * ceil_div(n, rows), budget.chunk_blocks * rows
    chunks = ceil_div(blocks, budget.chunk_blocks)
    bounds = {
        "order": ((batch, n), np.int32),
        "held": ((batch, n), np.int32),  # the labels, in that order
        "sorted_norms": ((batch, n, 2), np.int32),
        "upper": ((batch, n), np.float32),
        "drift": ((blocks, budget.groups), np.float32),
        "needed": ((blocks, 2), np.int64),
    }
    bounded = blocks if budget.prune else budget.chunk_blocks
    return {
        **{name: xp.empty(s if budget.prune else 1, dtype) for name, (s, dtype) in bounds.items()},
        "minima": xp.empty((bounded, budget.groups, rows), np.int32),
        "capacity": capacity,
        "verdicts": xp.empty((capacity, 4), np.int32),
        "queue": xp.empty(capacity, np.int32),
        "chunks": chunks,
        "queued": xp.empty(chunks, np.int64),
    }


def event_buffers(state: dict[str, Any]) -> dict[str, Any]:
    """Return what the kernels of `runs` pass on."""
    counters = xp.zeros(state["batch"] * state["k"] * COUNTERS.value, np.int32)
    return {
        "counters": counters,
        "starts": xp.empty_like(counters),
        "events": xp.empty(2 * state["capacity"], np.int64),
        "event_count": xp.empty(1, np.int32),
    }


def quantized_buffers(state: dict[str, Any], rows: int) -> dict[str, Any]:
    """Return what `float16.round_rows` fills for that many rows."""
    quantized = state["x"] if state["IN_PLACE"] else xp.empty((rows, state["WIDTH"]), np.float16)
    return {"quantized": quantized, "norms": xp.empty((rows, 2), np.int32)}
