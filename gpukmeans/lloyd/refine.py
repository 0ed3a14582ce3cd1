"""One round of refinement: try other centres, and keep them only if the inertia falls."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, download
from gpukmeans.data.sources.base import Source
from gpukmeans.kernels.rounding import sq_distances
from gpukmeans.lloyd.loop import Solution, lloyd
from gpukmeans.lloyd.moves import Move, find_moves, is_clear, make_moves
from gpukmeans.lloyd.regrouping import regrouped
from gpukmeans.lloyd.restarts import followed
from gpukmeans.lloyd.rules import Rules
from gpukmeans.lloyd.tables import improved

Round = Callable[[Source, Solution, HostArray, Rules], tuple[Solution, HostArray, HostArray]]

TRIAL_ITERATIONS = 3  # in which moves must pay; nearly all of a local move's gain comes at once
LEAST_GAIN = 1e-6  # relative; anything less may be rounding, which differs between devices
# Another round follows one that gained this share of the inertia, or whose best split saved this
# many times its merge's cost, which marks real clusters. Lower values trade time for inertia.
LARGE_GAIN = 0.02
CLEAR_RATIO = 4.0
MANY_ROWS = 2000  # in a table, from which single rows gain too little among clear clusters


def refine_once(
    source: Source, solution: Solution, active: HostArray, rules: Rules
) -> tuple[Solution, HostArray, HostArray]:
    """Return the solution after a round, the problems that improved, and those worth another.

    A round that improves a problem counts as one iteration, after which it has not converged.
    """
    moves = [_surest(found) for found in find_moves(source, solution, active, rules)]
    running = np.array([bool(own) for own in moves])
    if not any(moves):
        return solution, running, running
    centers = make_moves(source, solution, moves)
    solution, wins, gains = _tried(source, solution, centers, running, rules)
    clear = np.array([any(move.ratio > CLEAR_RATIO for move in own) for own in moves])
    return solution, wins, wins & (clear | (gains > LARGE_GAIN))


def regroup_once(
    source: Source, solution: Solution, active: HostArray, rules: Rules
) -> tuple[Solution, HostArray, HostArray]:
    """As `refine_once`, for the round that few clusters start with. Merges and splits follow it."""
    centers, wins = regrouped(source, solution, active, rules.generator())
    if wins.any():
        solution, wins, _ = _tried(source, solution, centers, wins, rules)
    return solution, wins, active & (solution.weights.shape[1] > 2)


def search_table(
    source: Source, solution: Solution, active: HostArray, rules: Rules
) -> tuple[Solution, HostArray, HostArray]:
    """As `refine_once`, for the last round that a small table takes."""
    wins = active & ~is_clear(source, solution) if source.shape[1] >= MANY_ROWS else active
    centers = solution.centers
    if wins.any():
        centers, wins = improved(source, solution, wins, rules.generator())
    if wins.any():
        solution, wins, _ = _tried(source, solution, centers, wins, rules, iterations=0)
    return solution, wins, np.zeros_like(wins)


def _tried(
    source: Source,
    solution: Solution,
    centers: Array,
    running: HostArray,
    rules: Rules,
    iterations: int = TRIAL_ITERATIONS,
) -> tuple[Solution, HostArray, HostArray]:
    """Return the better of `solution` and a short run from `centers`, its wins, and their gains."""
    trial = lloyd(source, centers, replace(rules, max_iter=iterations), running, True)
    gains = 1 - trial.inertia / np.where(running, solution.inertia, 1.0)
    wins = running & (gains > LEAST_GAIN)
    if wins.any():
        solution = followed(solution, _as_one_iteration(source, solution, trial), wins)
    return solution, wins, gains


def _surest(moves: list[Move]) -> list[Move]:
    """Return the moves that are sure to pay, or else all."""
    return [move for move in moves if move.ratio > 1] or moves


def _as_one_iteration(source: Source, before: Solution, trial: Solution) -> Solution:
    shifts = sq_distances(*download(trial.centers, before.centers)).sum(axis=1)
    history = np.stack([trial.inertia, shifts, np.full_like(shifts, source.shape[1])], axis=1)
    ones = np.ones(len(shifts), np.int64)
    return replace(trial, history=history[:, None], n_iter=ones, converged=ones == 0)
