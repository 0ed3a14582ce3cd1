"""The choices that steer Lloyd's loop, and the one stop rule."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.data.sources.base import AssignmentRule, nearest_center
from gpukmeans.data.validation import check_count, check_option, check_seed, check_tolerance
from gpukmeans.kernels.contract import ColumnStats

STOPS = ("shift", "max-shift", "inertia", "labels")
EMPTIES = ("farthest", "random", "split", "keep")


@dataclass(frozen=True)
class Rules:
    """When to stop, how to refill empty clusters, and how to assign rows; named as in `fit`."""

    max_iter: int = 300
    tol: float = 1e-4
    stop: str = "shift"
    empty: str = "farthest"
    seed: tuple[int, ...] = (0,)
    assign: AssignmentRule = nearest_center

    def generator(self, *purpose: int) -> np.random.Generator:
        """Return the random numbers for one purpose, which no earlier draw affects.

        So a fit that resumes from a checkpoint draws what it would have drawn.
        """
        return np.random.default_rng((*self.seed, *purpose))

    def settled(
        self, stats: ColumnStats, shifts: HostArray, inertias: tuple[HostArray, HostArray] | None
    ) -> HostArray:
        """Return which problems may stop, from their centres' (batch, k) squared shifts.

        `inertias` are those before and after the iteration, which only `stop="inertia"` needs.
        """
        settled: HostArray
        if self.stop == "max-shift":
            settled = np.sqrt(shifts.max(axis=1)) <= self.tol
        elif inertias is not None:
            settled = inertias[0] - inertias[1] <= self.tol * inertias[0]
        else:
            allowed = self.tol * stats.variance if self.stop == "shift" else 0.0
            settled = np.add.reduce(shifts, axis=1) <= allowed
        return settled


def check_rules(max_iter: Any, tol: Any, stop: Any, empty: Any, random_state: Any) -> Rules:
    """Return the rules of Lloyd's loop."""
    check_option(stop, "stop", STOPS)
    check_option(empty, "empty", EMPTIES)
    max_iter = check_count(max_iter, "max_iter")
    tol = check_tolerance(tol)
    return Rules(max_iter, tol, stop, empty, (check_seed(random_state),))
