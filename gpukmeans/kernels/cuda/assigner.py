"""Queue the kernels of one assignment: round the centres, plan, filter, settle."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpukmeans.arrays import Array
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
from gpukmeans.kernels.cuda.sorting import sort_rows
from gpukmeans.kernels.cuda.tiling import choose_tiling
from gpukmeans.kernels.cuda.update import grid_arguments
from gpukmeans.kernels.groups import group_order

# Atomics on one cell queue up, so small totals are kept in several parts, about this large in all.
SPREAD_CELLS = 2**17
MOST_PARTS = 32
PACK_SLOTS = 16
TUNE = {"rw": 1, "re": 4, "rp": 32, "mw": 1, "me": 4, "mp": 32, "mc": 64, "spots": 512}
SORT_STEPS = (1, 40, 160)


class CudaAssigner:
    """See `Assigner`. The host never waits here, except in the steps that sort the rows."""

    def __init__(self, block: Block, k: int) -> None:
        self._block, self._k, self._card = block, k, current_card()
        self._tiling = choose_tiling(block.X.shape[2], k, self._card)
        self.labels = xp.full(block.X.shape[:2], -1, np.int32)
        self._state: dict[str, Any] = {}  # kernel arguments, by name
        self._steps = 0

    def assign(self, centers: Array) -> None:
        """See `Assigner.assign`."""
        if not self._state:
            self._start(centers, totalled=False)
        self._run(centers, None)

    def step(self, centers: Array, unless: Array | None = None) -> Totals:
        """See `Assigner.step`."""
        if not self._state:
            self._start(centers, totalled=True)
        totals = Totals(self._state["sums"], self._state["moved"])
        if self._budget.prune and self._steps in SORT_STEPS:
            if unless is not None and unless.any():  # centres are about to jump: group them then
                return totals
            self._regroup(centers)
        self._run(centers, unless)
        self._steps += 1
        return totals

    def sq_distances(self, centers: Array) -> Array:
        """See `Assigner.sq_distances`."""
        return own_sq_distances(self._block.X, xp.ascontiguousarray(centers), self.labels)

    def _run(self, centers: Array, unless: Array | None) -> None:
        state, centers = self._state, xp.ascontiguousarray(centers)
        self._summaries.reverse()
        summary, next_summary = self._summaries
        unless = state["unless"] if unless is None else unless.astype(np.int32, copy=False)
        self._pack(centers=centers, unless=unless, summary=summary, next_summary=next_summary)
        if self._plan is not None:
            self._plan(summary=summary)
        for chunk, (first_block, blocks, first_row) in enumerate(self._chunks):
            if not self._budget.keep_images:
                self._round_rows(blocks, first_block=first_block, first_row=first_row)
            where = {"chunk": chunk, "first_block": first_block}
            self._filter(blocks, summary=summary, first_row=first_row, **where)
            spots = ceil_div(blocks * self._tiling.rows, TUNE["spots"])
            self._sift(spots, summary=summary, blocks=blocks, **where)
            self._recheck(centers=centers, **where)
            if self._move is not None:
                self._move(**where)

    def _start(self, centers: Array, totalled: bool) -> None:
        block, tiling = self._block, self._tiling
        batch, n, d = block.X.shape
        cells = batch * self._k * block.grid.limbs * (d + 1) * totalled
        parts = min(power_of_two(ceil_div(SPREAD_CELLS, cells or SPREAD_CELLS)), MOST_PARTS)
        state = row_arguments(block.X) | grid_arguments(block) | halves.mapping_arguments(block)
        state |= {"batch": batch, "k": self._k, "parts": parts, "centers": centers}
        state |= {"WIDTH": halves.image_width(d), "PACKED_WIDTH": tiling.packed_width(d)}
        state |= {"ROWS": tiling.rows, "TILES": tiling.tiles, "STEP": tiling.step}
        state |= {"HEAD": tiling.head, "TAIL": tiling.tail, "ONE_TILE": self._k <= halves.LANES.value}
        state |= {"ASM": tiling.asm}
        state |= {"ERROR": accumulator_error(self._card.arch), "TOTALLED": totalled}
        state |= {"WEIGHTED": block.weights is not None, "labels": self.labels}
        state["weights"] = self.labels if block.weights is None else block.weights
        shape = (parts, batch, self._k, block.grid.limbs, d + 1)
        state["sums"] = xp.zeros(shape if totalled else 1, np.int64)
        state["moved"] = xp.zeros(batch, np.int64)

        # Labels, distances and an earlier run's labels; or k-means||'s costs and owners instead.
        row_bytes = (16 if totalled else 24) + (0 if block.weights is None else 8)
        spare = block.allowance - batch * n * row_bytes - 8 * parts * cells - 8 * centers.nbytes
        while True:
            self._budget = share(block, self._k, tiling, spare, state["IN_PLACE"], totalled)
            try:
                self._state = state | self._allocate(state, self._budget)
                break
            except MemoryError:
                if spare <= 0:
                    raise
                block.cache.pop("images", None)
                spare = spare // 2 - 2**24
        self._bind(pruned=False)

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
            "unless": xp.zeros(batch, np.int32),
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
        state = self._state | {"PRUNED": pruned}
        if not pruned:
            state |= {"held": self.labels, "sorted_norms": state["norms"]}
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
        state = self._state
        order = group_order(centers, state["group_tiles"] * halves.LANES.value)
        state["center_of"][:, : self._k] = order
        state["seen"].fill(np.nan)
        sort_rows(state | {"slot_of": xp.argsort(order, axis=1)})
        state["drift"].fill(EVERYWHERE.value)
        if self._plan is None:
            self._bind(pruned=True)
