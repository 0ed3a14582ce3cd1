"""Judge swaps of a medoid for another row, for all medoids at once.

This is the idea of FasterPAM (Schubert and Rousseeuw, 2021). A row whose nearest and second
nearest medoids are at distances a and b ends at min(x, a) from a candidate at distance x, or at
min(x, b) if its own medoid is the one that goes. So one pass over the rows prices all k swaps.
"""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from gpukmeans.arrays import Array, HostArray, beside, namespace, take_rows, tiles, to_host
from gpukmeans.kernels.base import Block, Kernels
from gpukmeans.kernels.pairs import pair_distances
from gpukmeans.kernels.trees import fused_on_cpu

# Candidates judged together. More fill vectors and GPUs better, and waste more at each swap.
GROUP = 32
# Losses within this share of each other count as equal. It is far above their rounding errors,
# so every kernel set makes the same swaps, even where rows tie.
TIE = 1e-9
TABLED_DISTANCES = 2**18  # from rows to medoids, that a run may keep to make its swaps cheaper


class Panel(NamedTuple):
    """Whole groups of candidates."""

    candidates: HostArray  # (m,) int64 rows
    distances: Array  # (n, m) float64, from every row


class Swaps(Protocol):
    """Independent searches among one block's rows. The arrays are on the host, and change."""

    medoids: HostArray  # (runs, k) int64 rows
    losses: HostArray  # (runs,) the weighted sums of distances
    left: HostArray  # (runs,) groups that must yet pass without a swap; at 0 a run is over

    def measure(self, candidates: HostArray, known: list[Panel]) -> Panel:
        """Return the panel of these rows. Some of its distances may be in the `known` ones."""

    def sweep(self, panel: Panel) -> None:
        """Take each group of the panel's candidates in turn.

        While a swap for one of the group lowers the loss, make the best: on a tie, that of the
        first medoid and then the first candidate.
        """


def start_swaps(
    kernels: Kernels, block: Block, medoids: HostArray, left: HostArray, groups: int
) -> Swaps:
    """Return searches from `medoids` (runs, k), over candidates that come in that many groups.

    A run whose `left` is more than `groups` sits out the difference first.
    """
    if fused_on_cpu(kernels, block):
        from gpukmeans.kernels.cpu.swaps import CpuSwaps

        return CpuSwaps(kernels.metric, block, medoids, left, groups)
    return GenericSwaps(kernels, block, medoids, left, groups)


class GenericSwaps:
    """See `Swaps`."""

    def __init__(
        self, kernels: Kernels, block: Block, medoids: HostArray, left: HostArray, groups: int
    ) -> None:
        self.medoids, self._groups = medoids.copy(), groups
        self._kernels, self._block, self.left = kernels, block, left.copy()
        self._runs = [_Run(kernels, block, own) for own in self.medoids]
        self.losses = np.array([run.loss for run in self._runs])

    def measure(self, candidates: HostArray, known: list[Panel]) -> Panel:
        """See `Swaps.measure`."""
        points = take_rows(self._block.X, candidates[None, :])
        distances = pair_distances(self._kernels, self._block, points, namespace(points).float64)
        return Panel(candidates, distances[0, ...])

    def sweep(self, panel: Panel) -> None:
        """See `Swaps.sweep`."""
        candidates, distances = panel
        for r, run in enumerate(self._runs):
            for first in range(0, len(candidates), GROUP):
                if self.left[r] == 0:
                    break
                self.left[r] -= 1
                group = distances[:, first : first + GROUP]
                # The loss must fall each time, so that no rounding can keep the loop going.
                before = np.inf if self.left[r] < self._groups else -np.inf
                while run.loss < before and (best := run.best_swap(group)) is not None:
                    before, (slot, column) = run.loss, best
                    run.swap(slot, candidates[first + column], group[:, column])
                    self.left[r] = self._groups - 1
            self.losses[r] = run.loss


class _Run:
    """One set of medoids, and each row's nearest two."""

    def __init__(self, kernels: Kernels, block: Block, medoids: HostArray) -> None:
        xp = self._xp = namespace(block.origin)
        n = block.X.shape[1]
        self._kernels, self._block, self._medoids = kernels, block, medoids
        self._weights = xp.ones(n) if block.weights is None else block.weights[0, :]
        self._slots = xp.arange(len(medoids))
        self._own, self._other = xp.zeros(n, dtype=xp.int64), xp.zeros(n, dtype=xp.int64)
        self._near, self._far = xp.zeros(n), xp.zeros(n)
        self._measure(xp.ones(n, dtype=xp.bool))

    def best_swap(self, group: Array) -> tuple[int, int] | None:
        """Return the slot and the column of the best swap, if it lowers the loss."""
        xp, losses = self._xp, 0.0
        for _, rows in tiles(group[None, ...], len(self._medoids) + GROUP):
            kept = xp.minimum(group[rows, :], self._near[rows, None])
            orphaned = xp.minimum(group[rows, :], self._far[rows, None]) - kept
            members = xp.where(self._own[rows] == self._slots[:, None], self._weights[rows], 0.0)
            losses = losses + members @ orphaned + self._weights[rows] @ kept
        table, tie = to_host(losses), TIE * self.loss
        if table.min() >= self.loss - 2 * tie:
            return None
        return divmod(int(np.argmax(table <= table.min() + tie)), GROUP)

    def swap(self, slot: int, row: int, distances: Array) -> None:
        """Put the `row` that lies at these distances in `slot`."""
        self._medoids[slot] = row
        self._measure((self._own == slot) | (self._other == slot) | (distances < self._far))

    def _measure(self, stale: Array) -> None:
        """Find the nearest two medoids of the rows where `stale` is true."""
        xp, block = self._xp, self._block
        points = take_rows(block.X, beside(self._medoids[None, :], stale))
        rows, found = xp.nonzero(stale)[0][None, :], []
        for tile in tiles(rows, block.X.shape[2] + len(self._medoids)):
            part = Block(take_rows(block.X, rows[tile]), None, block.frame, block.grid)
            gaps = pair_distances(self._kernels, part, points, xp.float64)[0, ...]
            own = xp.argmin(gaps, axis=1)
            others = xp.where(own[:, None] == self._slots, xp.inf, gaps)
            found.append(
                (own, xp.argmin(others, axis=1), xp.min(gaps, axis=1), xp.min(others, axis=1))
            )
        states = (self._own, self._other, self._near, self._far)
        for state, parts in zip(states, zip(*found, strict=True), strict=True):
            state[stale] = xp.concat(parts)
        self.loss = float(xp.sum(self._near * self._weights))
