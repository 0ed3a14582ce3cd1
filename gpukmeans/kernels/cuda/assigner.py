"""Hold a block's labels and totals, and choose the search that fills them."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import Array
from gpukmeans.kernels.contract import Block, Bounds, Totals
from gpukmeans.kernels.cuda.boxes import BoxSearch, suits_boxes
from gpukmeans.kernels.cuda.rows import ceil_div, own_sq_distances, power_of_two, row_arguments
from gpukmeans.kernels.cuda.runtime import xp
from gpukmeans.kernels.cuda.search import FilterSearch
from gpukmeans.kernels.cuda.update import grid_arguments

# Atomics on one cell queue up, so small totals are kept in several parts, about this large in all.
SPREAD_CELLS = 2**17
MOST_PARTS = 32


class CudaAssigner:
    """An `Assigner` that queues its work and does not wait for it."""

    _search: BoxSearch | FilterSearch

    def __init__(self, block: Block, k: int) -> None:
        self._block, self._k = block, k
        self.labels = xp.full(block.X.shape[:2], -1, np.int32)
        self._state: dict[str, Any] = {}  # kernel arguments, by name
        self._resumed = False  # boxes keep labels of their own, so they cannot resume

    def resume(self, labels: Array | None, bounds: Bounds | None = None) -> None:
        if labels is not None:
            self.labels[...] = labels
        self._resumed = True

    def assign(self, centers: Array) -> None:
        self._run(centers, None, totalled=False)

    def step(self, centers: Array, unless: Array | None = None) -> Totals:
        self._run(centers, unless, totalled=True)
        return Totals(self._state["sums"], self._state["moved"])

    def costs(self, centers: Array) -> Array:
        return own_sq_distances(self._block.X, xp.ascontiguousarray(centers), self.labels)

    def _run(self, centers: Array, unless: Array | None, totalled: bool) -> None:
        centers = xp.ascontiguousarray(centers)
        if centers.base is not None:  # launches assume the alignment of a whole allocation
            centers = centers.copy()
        if not self._state:
            self._start(centers, totalled)
        flags = self._state["unless"] if unless is None else unless.astype(np.int32, copy=False)
        self._search.run(centers, flags)

    def _start(self, centers: Array, totalled: bool) -> None:
        block, k = self._block, self._k
        batch, _, d = block.X.shape
        shape = (batch, k, block.grid.limbs, d + 1) if totalled else (1,)
        parts = min(power_of_two(ceil_div(SPREAD_CELLS, int(np.prod(shape)))), MOST_PARTS)
        self._state = row_arguments(block.X) | grid_arguments(block) | {
            "batch": batch, "k": k, "parts": parts, "centers": centers, "labels": self.labels,
            "sums": xp.zeros((parts, *shape), np.int64),
            "moved": xp.zeros(batch, np.int64),
            "unless": xp.zeros(batch, np.int32),
            "weights": self.labels if block.weights is None else block.weights,
            "WEIGHTED": block.weights is not None, "totalled": int(totalled),
        }  # fmt: skip
        if totalled and not self._resumed and suits_boxes(block, k):
            block.cache.pop("quantized", None)
            with contextlib.suppress(MemoryError):  # the filter can make do with less
                self._search = BoxSearch(block, self._state)
                return
        block.cache.pop("boxes", None)
        self._search = FilterSearch(block, self._state)
