"""Combine solutions, each problem of a batch by itself."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import HostArray, namespace, to_device_of
from gpukmeans.lloyd.loop import Solution


def better(old: Solution, new: Solution) -> Solution:
    """Return, for each problem, the solution of lower inertia; `old` on a tie."""
    return _either(old, new, new.inertia < old.inertia)


def followed(old: Solution, new: Solution, chosen: HostArray) -> Solution:
    """Return `old`, but where `chosen` is true `new`, with its iterations after those of `old`."""
    n_iter = old.n_iter + new.n_iter
    history = padded_history(new, int(n_iter.max()))
    for own, first, second, count, total in zip(
        history, old.history, new.history, old.n_iter, n_iter, strict=True
    ):
        own[:] = 0.0
        own[:count], own[count:total] = first[:count], second[: total - count]
        own[total:, 0] = own[total - 1, 0]
    return _either(old, replace(new, n_iter=n_iter, history=history), chosen)


def _either(old: Solution, new: Solution, wins: HostArray) -> Solution:
    if wins.all() or not wins.any():
        return new if wins.all() else old
    length = int(np.where(wins, new.n_iter, old.n_iter).max())
    old, new = (replace(one, history=padded_history(one, length)) for one in (old, new))
    merged: dict[str, Any] = {}
    for field in fields(Solution):
        kept, fresh = getattr(old, field.name), getattr(new, field.name)
        if kept is None or fresh is None:
            merged[field.name] = None
            continue
        chosen = to_device_of(wins.reshape(-1, *[1] * (kept.ndim - 1)), kept)
        merged[field.name] = namespace(kept).where(chosen, fresh, kept)
    return Solution(**merged)


def padded_history(solution: Solution, length: int) -> HostArray:
    """Return the history at that length, filled up with iterations in which nothing moves."""
    history = np.zeros((len(solution.inertia), length, 3))
    history[:, :, 0] = solution.inertia[:, None]
    history[:, : solution.history.shape[1]] = solution.history[:, :length]
    return history
