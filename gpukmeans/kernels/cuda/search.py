"""Queue one assignment by the float16 filter: round, plan, filter, sift, recheck, move."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, download, to_host
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.cuda import float16, runs
from gpukmeans.kernels.cuda.bounds import EVERYWHERE, accumulator_error, plan
from gpukmeans.kernels.cuda.budget import share, spare_bytes
from gpukmeans.kernels.cuda.buffers import (
    center_buffers,
    event_buffers,
    quantized_buffers,
    row_buffers,
)
from gpukmeans.kernels.cuda.copies import hide_copies
from gpukmeans.kernels.cuda.filter import filter_rows
from gpukmeans.kernels.cuda.launch import Launch, Options
from gpukmeans.kernels.cuda.rows import EXACT, ceil_div, power_of_two
from gpukmeans.kernels.cuda.runtime import current_card, upload
from gpukmeans.kernels.cuda.settle import recheck, sift
from gpukmeans.kernels.cuda.sorting import gather, sort_keys
from gpukmeans.kernels.cuda.tiling import choose_tiling
from gpukmeans.kernels.cuda.totals import move_rows
from gpukmeans.kernels.groups import group_order

PACK_SLOTS = 16  # centres that one program rounds
COPIES_FROM_CENTERS = 128  # fewer starting centres cannot hold enough copies to matter
SIFTED = 512  # verdicts that one program sifts
RUNS = {"ENTRIES": 32, "COLUMNS": 32, "SPAN": 256}
WORKERS = 32  # programs on each processor that take turns at the queue
# Whole blocks of rows skip a group only where clusters hold this share of the variance.
PRUNE_FROM_EXPLAINED = 0.3
# Rows are sorted once they have labels, and again as clusters drift. Each time costs a full pass.
SORT_STEPS = (1, 40, 160)
# Values in all centres. The host groups this few sooner than a hundred small launches do.
GROUPED_ON_HOST = 2**18


class FilterSearch:
    """Labels a block's rows. The host never waits here, except in the steps that sort them."""

    def __init__(self, block: Block, state: dict[str, Any]) -> None:
        """Plan and allocate. `state` holds the kernel arguments that every search needs."""
        self._card, self._steps, self._variance = current_card(), 0, block.stats.variance
        k, d = state["k"], state["D"]
        tiling = self._tiling = choose_tiling(d, k, self._card)
        state = state | float16.mapping_arguments(block) | {
            "WIDTH": float16.quantized_width(d), "PACKED_WIDTH": tiling.packed_width(d),
            "ROWS": tiling.rows, "TILES": tiling.tiles, "STEP": tiling.step, "HEAD": tiling.head,
            "TAIL": tiling.tail, "ONE_TILE": k <= float16.LANES.value,
            "ERROR": accumulator_error(self._card.arch),
            "chunk": 0, "blocks": 0, "first_block": 0, "first_row": 0,
        }  # fmt: skip
        spare = spare_bytes(block, state)
        while True:
            self.budget = share(block, k, tiling, spare, state["IN_PLACE"], state["totalled"] == 1)
            try:
                self._allocate(block, state)
                break
            except MemoryError:
                if spare <= 0:
                    raise
                block.cache.pop("quantized", None)
                spare = spare // 2 - 2**24
        self._bind(pruned=False)

    def run(self, centers: Array, unless: Array) -> None:
        """Queue one assignment."""
        state = self.state
        if self.budget.prune and self._steps in SORT_STEPS:
            held, weights, points = download(unless, state["sums"][:, :, :, 0, -1], centers)
            if held.any():  # some centres are about to jump, so group them afterwards
                return
            if self._plan is not None or self._explained(points, weights) >= PRUNE_FROM_EXPLAINED:
                self._regroup(points if points.size <= GROUPED_ON_HOST else centers)
        summary = state["next_summary"]
        state["next_summary"], state["summary"] = state["summary"], summary
        self._pack(
            centers=centers, unless=unless, summary=summary, next_summary=state["next_summary"]
        )
        if self._steps == 0 and state["k"] >= COPIES_FROM_CENTERS and self._plan is None:
            grid, shape = state["batch"] * state["k"], {"centers": centers, "COLUMNS": 128}
            Launch(hide_copies, grid, state | shape, Options(num_warps=1))()
        self._steps += 1
        if self._plan is not None:
            self._plan(summary=summary)
        for chunk, (first, blocks, row) in enumerate(self._chunks):
            if not self.budget.keep_quantized:
                self._round_rows(blocks, first_block=first, first_row=row)
            self._filter(blocks, summary=summary, first_block=first, first_row=row)
            programs = ceil_div(blocks * self._tiling.rows, SIFTED)
            self._sift(programs, summary=summary, blocks=blocks, chunk=chunk, first_block=first)
            self._recheck(centers=centers, chunk=chunk, first_block=first)
            for launch, reads_queue in self._movers:
                launch(**({"chunk": chunk, "first_block": first} if reads_queue else {}))

    def _allocate(self, block: Block, state: dict[str, Any]) -> None:
        """Allocate what the budget allows, and make the rows' quantized copies if it keeps them."""
        budget, (batch, n, d), rows = self.budget, block.X.shape, self._tiling.rows
        each = ceil_div(n, rows)
        self._chunks = [  # first block, blocks, and the row that the quantized copies start at
            (
                first,
                min(budget.chunk_blocks, batch * each - first),
                0 if budget.keep_quantized else first // each * n + first % each * rows,
            )
            for first in range(0, batch * each, budget.chunk_blocks)
        ]
        state = state | center_buffers(state, budget) | row_buffers(state, budget)
        if budget.in_runs:
            state |= event_buffers(state)
        state["first_row"] = self._chunks[-1][2]  # the largest, so that its type holds them all
        quantized = block.cache.get("quantized")
        if quantized is None:
            quantized = quantized_buffers(
                state, batch * n if budget.keep_quantized else state["capacity"]
            )
            shape = {"COLUMNS": min(power_of_two(max(d, 4)), 32)}
            options = Options(num_warps=rows // 16 if d > 16 else 4)
            self._round_rows = Launch(
                float16.round_rows, batch * each, state | quantized | shape, options
            )
            if budget.keep_quantized:
                self._round_rows()
                block.cache["quantized"] = quantized
        self.state = state | quantized

    def _bind(self, pruned: bool) -> None:
        """Prepare the launches, over sorted rows if `pruned`."""
        state = self.state | {"PRUNED": pruned}
        if not pruned:
            state |= {"held": state["labels"], "sorted_norms": state["norms"]}
        d = state["D"]
        shape = {"SLOTS": PACK_SLOTS, "COLUMNS": min(power_of_two(max(d, 4)), 64)}
        programs = state["batch"] * state["slots"] // PACK_SLOTS
        self._pack = Launch(
            float16.round_centers, programs, state | shape, Options(4 if d > 8 else 1)
        )
        self._plan = Launch(plan, len(self.state["needed"]), state) if pruned else None
        self._filter = Launch(filter_rows, 0, state, self._tiling.options)
        self._sift = Launch(sift, 0, state | {"SPOTS": SIFTED})
        self._recheck = self._worker(recheck, 32 if d <= 4 else 8 if d <= 16 else 4, state)
        self._movers = self._bind_movers(state) if state["totalled"] else []

    def _bind_movers(self, state: dict[str, Any]) -> list[tuple[Launch, bool]]:
        """Return the launches that update the totals, each with whether it reads the queue."""
        d = state["D"]
        if not self.budget.in_runs:
            columns = min(power_of_two(d + (d < 8)), 64)
            entries = min(32, 256 // columns)
            return [(self._worker(move_rows, entries, state | {"COLUMNS": columns}), True)]
        strips = ceil_div(d, RUNS["COLUMNS"]) + 1
        programs = strips * ceil_div(self._workers, strips)
        reservers = ceil_div(len(state["counters"]), 1024)
        return [
            (self._worker(runs.rank_events, 128, state), True),
            (Launch(runs.reserve_events, reservers, state | {"ENTRIES": 1024}), False),
            (self._worker(runs.list_events, 128, state), True),
            (Launch(runs.add_events, programs, state | RUNS, EXACT._replace(num_warps=1)), False),
        ]

    @property
    def _workers(self) -> int:
        return 2 if self._card.interpreted else WORKERS * self._card.processors

    def _worker(self, kernel: Any, entries: int, state: dict[str, Any]) -> Launch:
        """Return a launch that fills the card with warps that take turns at the queue."""
        entries = 128 if self._card.interpreted else entries
        programs = min(self._workers, ceil_div(state["capacity"], entries))
        return Launch(kernel, programs, state | {"ENTRIES": entries}, EXACT._replace(num_warps=1))

    def _explained(self, centers: HostArray, weights: HostArray) -> float:
        """Return the share of the variance that lies between clusters, on average over problems.

        `weights` are the (parts, batch, k) first limbs of the clusters' weights.
        """
        shares = weights.sum(axis=0, dtype=np.float64)
        shares /= shares.sum(axis=1, keepdims=True)
        offsets = centers - np.einsum("bk,bkd->bd", shares, centers)[:, None]
        between = np.einsum("bk,bk->b", shares, np.vecdot(offsets, offsets)) / centers.shape[2]
        return float(np.mean(between / (self._variance + 1e-300)))

    def _regroup(self, centers: Array) -> None:
        """Group the centres afresh and sort the rows to match, which forgets all bounds."""
        state, k = self.state, centers.shape[1]
        order = to_host(group_order(centers, state["group_tiles"] * float16.LANES.value))
        center_of = np.full(state["center_of"].shape, -1, np.int32)
        center_of[:, :k] = order
        state["center_of"][...] = upload(center_of)
        state["seen"].fill(np.nan)
        labels, held = state["labels"], state["held"]
        gather(
            upload(np.argsort(order, axis=1).astype(np.int32)[..., None]), labels, held[..., None]
        )
        sort_keys(held, k, state["order"], ranks=state["upper"].view(np.int32))
        gather(labels[..., None], state["order"], held[..., None])
        gather(state["norms"].reshape(*labels.shape, 2), state["order"], state["sorted_norms"])
        state["upper"].fill(0)
        state["drift"].fill(EVERYWHERE.value)
        if self._plan is None:
            self._bind(pruned=True)
