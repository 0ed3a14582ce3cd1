"""Judge swaps of a medoid for another row, for all medoids at once.

This is the idea of FasterPAM (Schubert and Rousseeuw, 2021). A row whose nearest and second
nearest medoids are at distances a and b ends at min(x, a) from a candidate at distance x, or at
min(x, b) if its own medoid is the one that goes. So one pass over the rows prices all k swaps.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from array_api_compat import is_cupy_array

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    concatenated,
    namespace,
    take_rows,
    tiles,
    to_host,
    with_entries,
)
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.records import Panel

# Candidates judged together. More fill vectors and GPUs better, and waste more at each swap.
GROUP = 32
# Losses within this share of each other count as equal. It is far above their rounding errors,
# so every kernel set makes the same swaps, even where rows tie.
TIE = 1e-9
TABLED_DISTANCES = 2**18  # from rows to medoids, that a run may keep to make its swaps cheaper


# From a block, points and a dtype, as `Kernels.pairs` with its distance bound.
Measure = Callable[[Block, Array, Any], Array]


class GenericSwaps:
    """`Swaps` in array calls."""

    quick = False

    def __init__(
        self, pairs: Measure, block: Block, medoids: HostArray, left: HostArray, groups: int
    ) -> None:
        self.medoids = medoids.copy()
        self._groups = groups
        self._pairs = pairs
        self._block = block
        self.left = left.copy()
        self._runs = [_Run(pairs, block, own) for own in self.medoids]
        self.losses = np.array([run.loss for run in self._runs])

    def measure(self, candidates: HostArray, known: list[Panel]) -> Panel:
        points = take_rows(self._block.X, candidates[None, :])
        distances = self._pairs(self._block, points, namespace(points).float64)
        return Panel(candidates, distances[0, ...])

    def sweep(self, panel: Panel) -> None:
        candidates, distances = panel
        for r, run in enumerate(self._runs):
            for first in range(0, len(candidates), GROUP):
                if self.left[r] == 0:
                    break
                self.left[r] -= 1
                # The loss must fall each time, so that no rounding can keep the loop going.
                before = np.inf if self.left[r] < self._groups else -np.inf
                while run.loss < before and (best := run.best_swap(distances, first)) is not None:
                    before = run.loss
                    slot, column = best
                    run.swap(slot, candidates[column], distances[:, column])
                    self.left[r] = self._groups - 1
            run.forget_prices()
            self.losses[r] = run.loss


class _Run:
    """One set of medoids, and each row's nearest two."""

    def __init__(self, pairs: Measure, block: Block, medoids: HostArray) -> None:
        xp = self._xp = namespace(block.origin)
        n = block.X.shape[1]
        self._pairs, self._block, self._medoids = pairs, block, medoids
        self._weights = xp.ones(n) if block.weights is None else block.weights[0, :]
        self._slots = xp.arange(len(medoids))
        self._rows = xp.arange(n)
        self._table = self._distances(self._rows) if n * len(medoids) <= TABLED_DISTANCES else None
        self._state = self._nearest_two(self._rows)
        self._settle()

    def forget_prices(self) -> None:
        """Call this before another panel's distances are judged."""
        self._prices: dict[int, HostArray] = {}  # each group's (k, GROUP) losses, by first column

    def best_swap(self, distances: Array, first: int) -> tuple[int, int] | None:
        """Return the slot and column of the best swap in a panel's group, if it lowers the loss."""
        if first not in self._prices:
            # Later groups are priced in vain if this one has a swap, but spare a GPU their waits.
            stop = distances.shape[1] if is_cupy_array(distances) else first + GROUP
            losses = self._losses(distances[:, first:stop])
            self._prices = {i: losses[:, i - first :][:, :GROUP] for i in range(first, stop, GROUP)}
        table = self._prices[first]
        tie = TIE * self.loss
        if table.min() >= self.loss - 2 * tie:
            return None
        slot, column = divmod(int(np.argmax(table <= table.min() + tie)), GROUP)
        return slot, first + column

    def swap(self, slot: int, row: int, distances: Array) -> None:
        """Put the `row` that lies at these distances in `slot`."""
        self._medoids[slot] = row
        if self._table is not None:
            self._table[:, slot] = distances
            self._state = self._nearest_two(self._rows)
        else:
            own, other, _, far = self._state
            (stale,) = self._xp.nonzero((own == slot) | (other == slot) | (distances < far))
            both = zip(self._state, self._nearest_two(stale), strict=True)
            self._state = [with_entries(state, stale, fresh) for state, fresh in both]
        self._settle()

    def _settle(self) -> None:
        self.loss = float(self._xp.sum(self._state[2] * self._weights))
        self.forget_prices()

    def _losses(self, candidates: Array) -> HostArray:
        """Return the (k, m) losses after each swap for a candidate at these (n, m) distances."""
        xp = self._xp
        own, _, near, far = self._state
        losses = 0.0
        for _, rows in tiles(candidates[None, ...], len(self._medoids) + 2 * candidates.shape[1]):
            kept = xp.minimum(candidates[rows, :], near[rows, None])
            orphaned = xp.minimum(candidates[rows, :], far[rows, None])
            orphaned -= kept
            members = xp.where(own[rows] == self._slots[:, None], self._weights[rows], 0.0)
            losses = losses + members @ orphaned + self._weights[rows] @ kept
        return to_host(losses)

    def _nearest_two(self, rows: Array) -> list[Array]:
        """Return the slots of the rows' nearest and second nearest medoids, then the distances."""
        xp = self._xp
        found = []
        for _, part in tiles(rows[None, :], self._block.X.shape[2] + len(self._medoids)):
            gaps = self._distances(rows[part]) if self._table is None else self._table[part, :]
            own = xp.argmin(gaps, axis=1)
            others = xp.where(own[:, None] == self._slots, xp.inf, gaps)
            found.append(
                (own, xp.argmin(others, axis=1), xp.min(gaps, axis=1), xp.min(others, axis=1))
            )
        return [concatenated(parts) for parts in zip(*found, strict=True)]

    def _distances(self, rows: Array) -> Array:
        block = self._block
        points = take_rows(block.X, self._medoids[None, :])
        whole = rows.shape[0] == block.X.shape[1]
        part = block if whole else replace(block, X=take_rows(block.X, rows[None, :]), weights=None)
        return self._pairs(part, points, self._xp.float64)[0, ...]
