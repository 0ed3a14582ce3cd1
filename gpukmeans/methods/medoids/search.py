"""K-medoids by eager swaps, with every row as a candidate and every row judged."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpukmeans.backend.arrays import HostArray, nbytes
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.generic.swaps import GROUP, TABLED_DISTANCES, TIE
from gpukmeans.kernels.records import Panel, Swaps
from gpukmeans.metrics.base import Metric

# Distances are measured for a panel of groups at a time. Wider panels repay their set-up better,
# and narrower ones stay in cache. An odd number keeps a panel's rows from crowding a few sets.
PANEL_GROUPS = 7
PANEL_BYTES = 16_000_000
STATE_BYTES = 16_000_000  # for the runs that go side by side, sharing each panel
RESERVE = 24_000_000  # for the rest: temporaries and compiled code
# Fused kernels measure rows this short faster than they read distances back from beyond the cache.
CHEAP_COLUMNS, CACHED = 48, 3_000_000


@dataclass(frozen=True)
class SwapRun:
    """One search: the medoids at its start and after each pass, and the loss after each pass."""

    medoids: list[HostArray]  # (k,) rows
    losses: list[float]  # in the source's units
    converged: bool


def best_of(runs_found: list[SwapRun]) -> SwapRun:
    """Return the first swap_run whose loss ties with the lowest."""
    return runs_found[_first_lowest([swap_run.losses[-1] for swap_run in runs_found])]


def _first_lowest(losses: list[float]) -> int:
    limit = min(losses) * (1 + TIE)
    return next(place for place, loss in enumerate(losses) if loss <= limit)


def search(
    metric: Metric,
    block: Block,
    candidates: HostArray,
    starts: HostArray,
    *,
    max_iter: int,
    allowance: int,
    tick: Callable[[HostArray], None],
) -> SwapRun:
    """Swap from each of `starts` (runs, k) until no candidate row helps, and return the best.

    `allowance` bytes decide how many distances are kept between passes, which changes no result.
    """
    _, n, d = block.X.shape
    k = starts.shape[1]
    groups = -(-len(candidates) // GROUP)
    candidates = candidates[np.arange(groups * GROUP) % len(candidates)]
    width = GROUP * max(1, min(PANEL_GROUPS, min(PANEL_BYTES, allowance // 4) // (8 * n * GROUP)))
    each = 8 * (4 * n + min(k * n, TABLED_DISTANCES) + (k + 8) * (d + GROUP))
    together = max(1, min(len(starts), min(STATE_BYTES, allowance // 4) // each))
    spare = allowance - RESERVE - together * each - nbytes(block.X)
    cheap = d <= CHEAP_COLUMNS and 8 * n * len(candidates) > CACHED
    kept: list[Panel] = []

    def sweep(swaps: Swaps, index: int) -> None:
        if index < len(kept):
            return swaps.sweep(kept[index])
        panel = swaps.measure(candidates[index * width : (index + 1) * width], kept)
        if 8 * n * width * (len(kept) + 3) <= spare and not (cheap and swaps.quick):
            kept.append(panel)
        return swaps.sweep(panel)

    # Runs that met the same candidates first would mostly end alike, so each joins a group later.
    left = groups + np.arange(len(starts)) % groups
    runs_found = []
    for run in range(0, len(starts), together):
        swaps = metric.kernels.swaps(
            metric.distance, block, starts[run : run + together], left[run : run + together], groups
        )
        medoids = [swaps.medoids.copy()]
        losses: list[HostArray] = []
        passes = np.zeros(len(swaps.left), np.int64)
        while np.count_nonzero(swaps.left) and len(losses) < max_iter:
            passes += swaps.left > 0
            for index in range(-(-len(candidates) // width)):
                if np.count_nonzero(swaps.left):
                    sweep(swaps, index)
                    tick(swaps.medoids != medoids[-1])
            medoids.append(swaps.medoids.copy())
            losses.append(swaps.losses.copy())
        r = _first_lowest(losses[-1].tolist())
        path, own = [rows[r] for rows in medoids], [float(loss[r]) for loss in losses]
        runs_found.append(SwapRun(path[: passes[r] + 1], own[: passes[r]], not swaps.left[r]))
    return best_of(runs_found)
