"""One round of refinement: try merge-and-split moves, and keep them only if the inertia falls."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gpukmeans.algorithms.lloyd import Solution, lloyd
from gpukmeans.algorithms.moves import Move, find_moves, make_moves
from gpukmeans.algorithms.restarts import followed
from gpukmeans.algorithms.rules import Rules
from gpukmeans.arrays import HostArray, download
from gpukmeans.kernels.rounding import sq_distances
from gpukmeans.sources.base import Source

TRIAL_ITERATIONS = 3  # in which moves must pay; nearly all of a local move's gain comes at once
LEAST_GAIN = 1e-6  # relative; anything less may be rounding, which differs between devices
# Another round follows one that gained this share of the inertia, or whose best split saved this
# many times its merge's cost, which marks real clusters. Lower values trade time for inertia.
LARGE_GAIN = 0.02
CLEAR_RATIO = 4.0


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
    trial_rules = replace(rules, max_iter=TRIAL_ITERATIONS)
    trial = lloyd(source, make_moves(source, solution, moves), trial_rules, running, True)
    gains = 1 - trial.inertia / np.where(running, solution.inertia, 1.0)
    wins = running & (gains > LEAST_GAIN)
    if wins.any():
        solution = followed(solution, _as_one_iteration(source, solution, trial), wins)
    clear = np.array([any(move.ratio > CLEAR_RATIO for move in own) for own in moves])
    return solution, wins, wins & (clear | (gains > LARGE_GAIN))


def _surest(moves: list[Move]) -> list[Move]:
    """Return the moves that are sure to pay, or else all."""
    return [move for move in moves if move.ratio > 1] or moves


def _as_one_iteration(source: Source, before: Solution, trial: Solution) -> Solution:
    shifts = sq_distances(*download(trial.centers, before.centers)).sum(axis=1)
    history = np.stack([trial.inertia, shifts, np.full_like(shifts, source.shape[1])], axis=1)
    ones = np.ones(len(shifts), np.int64)
    return replace(trial, history=history[:, None], n_iter=ones, converged=ones == 0)
