"""Keep the best of several runs."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any

import numpy as np

from gpukmeans.algorithms.lloyd import Solution
from gpukmeans.arrays import beside, namespace


def better(old: Solution, new: Solution) -> Solution:
    """Return, for each problem, the solution of lower inertia; `old` on a tie."""
    wins = new.inertia < old.inertia
    if wins.all() or not wins.any():
        return new if wins.all() else old
    length = max(old.history.shape[1], new.history.shape[1])
    old, new = _extended(old, length), _extended(new, length)
    merged: dict[str, Any] = {}
    for field in fields(Solution):
        kept, fresh = getattr(old, field.name), getattr(new, field.name)
        if kept is None or fresh is None:
            merged[field.name] = None
            continue
        chosen = beside(wins.reshape(-1, *[1] * (kept.ndim - 1)), kept)
        merged[field.name] = namespace(kept).where(chosen, fresh, kept)
    merged["history"] = merged["history"][:, : merged["n_iter"].max()]
    return Solution(**merged)


def _extended(solution: Solution, length: int) -> Solution:
    """Lengthen the history with iterations in which nothing moves."""
    history = np.zeros((len(solution.inertia), length, 3))
    history[:, :, 0] = solution.inertia[:, None]
    history[:, : solution.history.shape[1]] = solution.history
    return replace(solution, history=history)
