"""K-medoids by eager swaps, with every row as a candidate and every row judged."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpukmeans.arrays import Array, HostArray
from gpukmeans.kernels.base import Block, Kernels
from gpukmeans.kernels.swaps import GROUP, TABLED_DISTANCES, TIE, Swaps, start_swaps

# Distances are measured for a panel of groups at a time. Wider panels repay their set-up better,
# and narrower ones stay in cache. An odd number keeps a panel's rows from crowding a few sets.
PANEL_GROUPS = 7
PANEL_BYTES = 16_000_000
STATE_BYTES = 16_000_000  # for the runs that go side by side, sharing each panel
RESERVE = 24_000_000  # for the rest: temporaries and compiled code


@dataclass(frozen=True)
class Course:
    """One search: the medoids at its start and after each pass, and the loss after each pass."""

    medoids: list[HostArray]  # (k,) rows
    losses: list[float]  # in the source's units
    converged: bool


def best_of(courses: list[Course]) -> Course:
    """Return the first course whose loss ties with the lowest."""
    lowest = min(course.losses[-1] for course in courses)
    return next(course for course in courses if course.losses[-1] <= lowest * (1 + TIE))


def search(
    kernels: Kernels,
    block: Block,
    candidates: HostArray,
    starts: HostArray,
    *,
    max_iter: int,
    allowance: int,
    tick: Callable[[HostArray], None],
) -> Course:
    """Swap from each of `starts` (runs, k) until no candidate row helps, and return the best.

    `allowance` bytes decide how many distances are kept between passes, which changes no result.
    """
    (_, n, d), k = block.X.shape, starts.shape[1]
    groups = -(-len(candidates) // GROUP)
    candidates = np.resize(candidates, groups * GROUP)
    width = GROUP * max(1, min(PANEL_GROUPS, min(PANEL_BYTES, allowance // 4) // (8 * n * GROUP)))
    each = 8 * (4 * n + min(k * n, TABLED_DISTANCES) + (k + 8) * (d + GROUP))
    together = max(1, min(len(starts), min(STATE_BYTES, allowance // 4) // each))
    room = (allowance - RESERVE - together * each) // (8 * n * width) - 2
    kept: dict[int, Array] = {}

    def sweep(swaps: Swaps, first: int) -> None:
        panel = candidates[first : first + width]
        distances = kept[first] if first in kept else swaps.measure(panel)
        if len(kept) < room:
            kept[first] = distances
        swaps.sweep(distances, panel)

    # Runs that met the same candidates first would mostly end alike, so each joins a group later.
    left, courses = groups + np.arange(len(starts)) % groups, []
    for run in range(0, len(starts), together):
        swaps = start_swaps(
            kernels, block, starts[run : run + together], left[run : run + together], groups
        )
        medoids = [swaps.medoids.copy()]
        losses: list[HostArray] = []
        passes = np.zeros(len(swaps.left), np.int64)
        while np.count_nonzero(swaps.left) and len(losses) < max_iter:
            passes += swaps.left > 0
            for first in range(0, len(candidates), width):
                if np.count_nonzero(swaps.left):
                    sweep(swaps, first)
                    tick(swaps.medoids != medoids[-1])
            medoids.append(swaps.medoids.copy())
            losses.append(swaps.losses.copy())
        by_run = zip(np.stack(medoids, 1), np.stack(losses, 1).tolist(), passes, strict=True)
        courses += [
            Course(list(rows[: count + 1]), own[:count], not rest)
            for (rows, own, count), rest in zip(by_run, swaps.left, strict=True)
        ]
    return best_of(courses)
