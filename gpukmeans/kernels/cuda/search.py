"""Queue the kernels of one assignment: round the centres, plan, filter, settle."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpukmeans.arrays import Array, to_host
from gpukmeans.kernels.base import Block, Totals
from gpukmeans.kernels.cuda import halves
from gpukmeans.kernels.cuda.bounds import EVERYWHERE, accumulator_error, plan
from gpukmeans.kernels.cuda.budget import Budget, share
from gpukmeans.kernels.cuda.filter import filter_rows
from gpukmeans.kernels.cuda.launch import Launch, Options
from gpukmeans.kernels.cuda.rows import (
    EXACT,
    ceil_div,
    own_sq_distances,
    power_of_two,
    row_arguments,
)
from gpukmeans.kernels.cuda.runtime import current_card, xp
from gpukmeans.kernels.cuda.settle import recheck, sift
from gpukmeans.kernels.cuda.totals import move_rows
from gpukmeans.kernels.cuda.sorting import gather, sort_keys
from gpukmeans.kernels.cuda.tiling import choose_tiling
from gpukmeans.kernels.cuda.update import grid_arguments
from gpukmeans.kernels.groups import group_order

PACK_SLOTS = 16
TUNE = {"rw": 1, "re": 4, "rp": 32, "mw": 1, "me": 4, "mp": 32, "mc": 64, "spots": 512}
SORT_STEPS = (1, 40, 160)


class FilterSearch:
    """Labels a block's rows. The host never waits here, except in the steps that sort them."""

    def __init__(self, block: Block, state: dict[str, Any]) -> None:
        self._block, self._k, self._card = block, state["k"], current_card()
        batch, n, d = block.X.shape
        tiling = self._tiling = choose_tiling(d, self._k, self._card)
        self._steps = 0
        state = state | halves.mapping_arguments(block) | {
            "WIDTH": halves.image_width(d), "PACKED_WIDTH": tiling.packed_width(d),
            "ROWS": tiling.rows, "TILES": tiling.tiles, "STEP": tiling.step, "HEAD": tiling.head,
            "TAIL": tiling.tail, "ONE_TILE": self._k <= halves.LANES.value, "ASM": tiling.asm,
            "ERROR": accumulator_error(self._card.arch),
        }  # fmt: skip
        # Labels, distances and an earlier run's labels; or k-means||'s costs and owners instead.
        row_bytes = (16 if state["TOTALLED"] else 24) + 8 * state["WEIGHTED"]
        spare = block.allowance - batch * n * row_bytes
        spare -= state["sums"].nbytes + 8 * state["centers"].nbytes
        while True:
            self.budget = share(block, self._k, tiling, spare, state["IN_PLACE"], state["TOTALLED"])
            try:
                self.state = state | self._allocate(state, self.budget)
                break
            except MemoryError:
                if spare <= 0:
                    raise
                block.cache.pop("images", None)
                spare = spare // 2 - 2**24
        self._bind(pruned=False)

    def run(self, centers: Array, unless: Array) -> None:
        """Queue one assignment."""
        if self.budget.prune and self._steps in SORT_STEPS:
            if to_host(unless).any():  # some centres are about to jump, so group them afterwards
                return
            self._regroup(centers)
        self._steps += 1
        self._summaries.reverse()
        summary, next_summary = self._summaries
        self._pack(centers=centers, unless=unless, summary=summary, next_summary=next_summary)
        if self._plan is not None:
            self._plan(summary=summary)
        for chunk, (first_block, blocks, first_row) in enumerate(self._chunks):
            if not self.budget.keep_images:
                self._round_rows(blocks, first_block=first_block, first_row=first_row)
            where = {"chunk": chunk, "first_block": first_block}
            self._filter(blocks, summary=summary, first_row=first_row, first_block=first_block)
            spots = ceil_div(blocks * self._tiling.rows, TUNE["spots"])
            self._sift(spots, summary=summary, blocks=blocks, **where)
            self._recheck(centers=centers, **where)
            if self._move is not None:
                self._move(**where)

    def _allocate(self, state: dict[str, Any], budget: Budget) -> dict[str, Any]:
        """Return the buffers that `budget` allows, with the rows' images made if it keeps them."""
        block, rows, k = self._block, self._tiling.rows, self._k
        batch, n, d = block.X.shape
        each = ceil_div(n, rows)
        blocks, capacity = batch * each, budget.chunk_blocks * rows
        self._chunks = [
            (
                first,
                min(budget.chunk_blocks, blocks - first),
                0 if budget.keep_images else first // each * n + first % each * rows,
            )
            for first in range(0, blocks, budget.chunk_blocks)
        ]
        slots = budget.groups * budget.group_tiles * halves.LANES.value
        center_of = np.full((batch, slots), -1, np.int32)
        center_of[:, :k] = np.arange(k)
        summaries = xp.zeros((2, batch, halves.SUMMARY.value), np.float32)
        self._summaries = [summaries[0], summaries[1]]
        buffers = {
            "slots": slots,
            "groups": budget.groups,
            "group_tiles": budget.group_tiles,
            "GROUPS": max(2, power_of_two(budget.groups)),
            "WIDE_GROUPS": budget.group_tiles > 1,
            "center_of": xp.asarray(center_of),
            "packed": xp.empty((batch, slots, state["PACKED_WIDTH"]), np.float16),
            "center_terms": xp.empty((batch, slots, 8), np.int32),
            "seen": xp.full((batch, k, d), np.nan, state["centers"].dtype),
            "moves": xp.empty((batch, k), np.float32),
            "summary": summaries,
            "next_summary": summaries,
            "capacity": capacity,
            "queue": xp.empty(capacity, np.int32),
            "verdicts": xp.empty((capacity, 4), np.int32),
            "blocks": 0,
            "TOGETHER": self._tiling.tiles if budget.group_tiles == 1 else 1,
            "queued": xp.empty(len(self._chunks), np.int64),
            "chunks": len(self._chunks),
            "chunk": 0,
            "first_block": 0,
            "first_row": self._chunks[-1][2],
        }
        bounded = blocks if budget.prune else budget.chunk_blocks
        buffers["minima"] = xp.empty((bounded, budget.groups, rows), np.int32)
        pruning = {
            "order": ((batch, n), np.int32),
            "held": ((batch, n), np.int32),
            "upper": ((batch, n), np.float32),
            "sorted_norms": ((batch, n, 2), np.int32),
            "drift": ((blocks, budget.groups), np.float32),
            "needed": ((blocks, 2), np.int64),
        }
        for name, (shape, dtype) in pruning.items():
            buffers[name] = xp.empty(shape if budget.prune else 1, dtype)

        if "images" in block.cache:
            return buffers | block.cache["images"]  # type: ignore[no-any-return]
        count = batch * n if budget.keep_images else capacity
        images = {"norms": xp.empty((count, 2), np.int32), "images": block.X}
        if not state["IN_PLACE"]:
            images["images"] = xp.empty((count, state["WIDTH"]), np.float16)
        columns = 4 if d <= halves.SPLIT_COLUMNS.value else min(power_of_two(d), 32)
        arguments = state | buffers | images | {"COLUMNS": columns}
        self._round_rows = Launch(halves.round_rows, blocks, arguments, Options(rows // 16 if d > 16 else 4))
        if budget.keep_images:
            self._round_rows()
            block.cache["images"] = images
        return buffers | images

    def _bind(self, pruned: bool) -> None:
        """Prepare the launches, over sorted rows if `pruned`."""
        state = self.state | {"PRUNED": pruned}
        if not pruned:
            state |= {"held": state["labels"], "sorted_norms": state["norms"]}
        d = state["D"]
        columns = 4 if d <= halves.SPLIT_COLUMNS.value else min(power_of_two(d), 64)
        programs = state["batch"] * state["slots"] // PACK_SLOTS
        shape = {"SLOTS": PACK_SLOTS, "COLUMNS": max(columns, 4)}
        self._pack = Launch(halves.round_centers, programs, state | shape)
        self._plan = Launch(plan, len(state["needed"]), state) if pruned else None
        self._filter = Launch(filter_rows, 0, state, self._tiling.options)
        self._sift = Launch(sift, 0, state | {"SPOTS": TUNE["spots"]})

        def worker(kernel: Any, t: str, entries: int, shape: dict[str, int]) -> Launch:
            entries = 128 if self._card.interpreted else entries * TUNE[t + "e"]
            programs = 2 if self._card.interpreted else TUNE[t + "p"] * self._card.processors
            programs = min(programs, ceil_div(state["capacity"], entries))
            options = EXACT._replace(num_warps=TUNE[t + "w"])
            return Launch(kernel, programs, state | shape | {"ENTRIES": entries}, options)

        self._recheck = worker(recheck, "r", 8 if d <= 4 else 2 if d <= 16 else 1, {})
        columns = min(power_of_two(d + (d < 8)), TUNE["mc"])
        self._move = None
        if state["TOTALLED"]:
            self._move = worker(move_rows, "m", max(1, min(8, 64 // columns)), {"COLUMNS": columns})

    def _regroup(self, centers: Array) -> None:
        """Group the centres afresh and sort the rows to match, which forgets all bounds."""
        state = self.state
        order = group_order(centers, state["group_tiles"] * halves.LANES.value)
        state["center_of"][:, : self._k] = order
        state["seen"].fill(np.nan)
        labels, held = state["labels"], state["held"]
        slot_of = xp.argsort(order, axis=1).astype(np.int32)
        gather(slot_of[..., None], labels, held[..., None])
        sort_keys(held, self._k, state["order"])
        gather(labels[..., None], state["order"], held[..., None])
        gather(state["norms"].reshape(*labels.shape, 2), state["order"], state["sorted_norms"])
        state["upper"].fill(0)
        state["drift"].fill(EVERYWHERE.value)
        if self._plan is None:
            self._bind(pruned=True)
