"""Find moves that may lift k-means out of a local minimum: merge two clusters and split a third.

Joining clusters of weights v and w whose centres lie D apart adds vw / (v + w) × D² to the inertia
(Ward's cost), and splitting a cluster into those two takes as much away. So a move whose split
saves more than its merge costs is sure to pay, even before Lloyd's algorithm tidies up.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from array_api_compat import is_cupy_array

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    as_float64,
    download,
    namespace,
    tiles,
    to_device_of,
    to_host,
)
from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.blocks import make_block
from gpukmeans.kernels.choice import choose_kernels
from gpukmeans.kernels.distance import L2
from gpukmeans.lloyd.empty import nudges
from gpukmeans.lloyd.loop import Solution, iterate
from gpukmeans.lloyd.merging import cheapest_partners, ward
from gpukmeans.lloyd.rules import Rules
from gpukmeans.lloyd.trace import Trace

# A split that saves this share of a merge's cost is worth a try. Evenly spread rows offer 1/8.
WORTH_TRYING = 0.55
# A split saves only part of what its cluster costs, so a cluster that costs less than this share of
# the cheapest merge is left alone. That ends many searches with no pass over the rows.
WORTH_SPLITTING = 0.75
SPLIT_STEP = 0.5  # in column spreads, from a centre to the first guesses at its halves
# Up to here, differences are quicker than setting a product or a kernel up.
FEW_DIFFERENCES, FEW_ON_GPU = 2**15, 2**27
ALL_PAIRS = 2048  # clusters. Among more, each looks for a partner only among its neighbours
SPLIT_RULES = Rules(max_iter=2, tol=0.0, empty="keep")  # each turns the cut to a wider direction


@dataclass(frozen=True)
class Move:
    """Cluster `freed` joins `kept`, and its centre takes half of cluster `split`."""

    kept: int
    freed: int
    split: int
    halves: HostArray  # (2, d)
    ratio: float  # what the split saves over what the merge costs


def find_moves(
    source: Source, solution: Solution, active: HostArray, rules: Rules
) -> list[list[Move]]:
    """Return each active problem's moves that are worth a try, best first. None share a cluster."""
    squared = source.metric.distance.squared
    partners, merges = _merges(source, solution, squared)
    wanted = _worth_splitting(solution, merges, squared) & active[:, None]
    if not np.count_nonzero(wanted):
        return [[] for _ in active]
    parents, halves, savings = _splits(source, solution, wanted, squared, rules.generator())
    return [
        _pair_off(*problem)
        for problem in zip(partners, merges, parents, halves, savings, strict=True)
    ]


def is_clear(source: Source, solution: Solution) -> HostArray:
    """Return the problems whose clusters lie so far apart that none is worth splitting."""
    squared = source.metric.distance.squared
    merges = _merges(source, solution, squared)[1]
    return np.asarray(~_worth_splitting(solution, merges, squared).any(axis=1))


def _worth_splitting(solution: Solution, merges: HostArray, squared: bool) -> HostArray:
    floor = WORTH_SPLITTING * merges.min(axis=1, keepdims=True) if squared else 0.0
    return solution.costs > floor


def make_moves(source: Source, solution: Solution, moves: list[list[Move]]) -> Array:
    """Return the centres after each problem's moves."""
    centers = np.array(to_host(solution.centers))
    for own, weights, chosen in zip(centers, solution.weights, moves, strict=True):
        for move in chosen:
            both = weights[move.kept] + weights[move.freed]  # zero if two were kept empty
            share = weights[move.freed] / both if both else 0.0
            own[move.kept] += share * (own[move.freed] - own[move.kept])
            own[[move.split, move.freed]] = move.halves
    return source.place(centers)


def _merges(source: Source, solution: Solution, squared: bool) -> tuple[HostArray, HostArray]:
    """Return each cluster's (batch, k) cheapest partner, and the cost of joining the two."""
    batch, k, _ = solution.centers.shape
    if k > ALL_PAIRS:
        kernels = choose_kernels(source.metric.kernels.name, solution.centers, k, 1)
        found = [
            cheapest_partners(solution.centers[b : b + 1, ...], weights, kernels, squared)
            for b, weights in enumerate(solution.weights)
        ]
        return np.stack([own[0] for own in found]), np.stack([own[1] for own in found])
    points = as_float64(solution.centers)
    xp = namespace(points)
    masses = to_device_of(solution.weights, points)
    numbers = xp.arange(k)
    partners, costs = np.empty((batch, k), np.int64), np.empty((batch, k))
    for tile in tiles(points, k):
        gaps = _sq_gaps(points[(*tile, ...)], points[tile[0], ...], source.metric.kernels.name)
        wards = ward(masses[tile][..., None], masses[tile[0], None, :], gaps, squared)
        wards = xp.where(numbers[tile[1], None] == numbers, xp.inf, wards)
        partners[tile], costs[tile] = download(xp.argmin(wards, axis=2), xp.min(wards, axis=2))
    return partners, costs


def _sq_gaps(some: Array, points: Array, kernels: str) -> Array:
    """Return the squared distances from `some` points to all."""
    work = math.prod(some.shape) * points.shape[1]
    if is_cupy_array(points) and work <= FEW_ON_GPU:
        from gpukmeans.backend.cupy_fused import squared_gaps

        return squared_gaps(some[:, :, None, :], points[:, None, :, :])
    if work <= FEW_DIFFERENCES:
        differences = some[:, :, None, :] - points[:, None, :, :]
        return namespace(points).vecdot(differences, differences)
    # A matrix product would wake BLAS's threads, which then spin against those of fused kernels.
    chosen = choose_kernels(kernels, some, points.shape[1], 1)
    return chosen.pairs(L2, make_block(some, None, chosen), points, points.dtype) ** 2


def _splits(
    source: Source, solution: Solution, wanted: HostArray, squared: bool, rng: np.random.Generator
) -> tuple[HostArray, HostArray, HostArray]:
    """Halve all `wanted` clusters at once, with a few of Lloyd's iterations on more centres.

    Return the (batch, m) clusters, their (batch, m, 2, d) halves, and what each split saves.
    """
    batch, k = wanted.shape
    count = int(wanted.sum(axis=1).max())
    parents = np.argsort(~wanted, axis=1, kind="stable")[:, :count]
    at = (np.arange(batch)[:, None], parents)
    steps = SPLIT_STEP * nudges(source, solution.costs[at] * wanted[at], solution.weights[at], rng)
    guesses = to_host(solution.centers)
    guesses = np.concatenate([guesses, guesses[at] + steps], axis=1)
    guesses[at] -= steps

    running = np.asarray(wanted.any(axis=1))
    centers = source.place(guesses)
    assignment = source.assignment(k + count)
    assignment.step(centers)
    centers = iterate(source, assignment, centers, SPLIT_RULES, Trace.start(running))
    update = assignment.update(centers, running)
    centers = to_host(update.centers)
    weights = update.report().weights
    halves = np.stack([centers[at], centers[:, k:]], axis=2)
    gaps = as_float64(halves[:, :, 0]) - halves[:, :, 1]
    savings = ward(weights[at], weights[:, k:], (gaps * gaps).sum(axis=2), squared)
    return parents, halves, savings * wanted[at]


def _pair_off(
    partners: HostArray,
    merges: HostArray,
    parents: HostArray,
    halves: HostArray,
    savings: HostArray,
) -> list[Move]:
    """Give the best split the cheapest merge, the next the next, and so on."""
    moves: list[Move] = []
    used: set[int] = set()
    # A pair's lower index is kept, whichever of the two found it cheaper by rounding.
    pairs = np.sort([np.arange(len(partners)), partners], axis=0).tolist()
    queue = sorted(zip(merges.tolist(), *pairs, strict=True), reverse=True)
    for s in np.argsort(-savings, kind="stable").tolist():
        split = int(parents[s])
        while queue and not used.isdisjoint(queue[-1][1:]):
            queue.pop()
        if not queue or savings[s] <= WORTH_TRYING * queue[-1][0]:
            break
        free = (m for m in reversed(queue) if split not in m[1:] and used.isdisjoint(m[1:]))
        cost, kept, freed = next(free, (np.inf, 0, 0))
        if split not in used and savings[s] > WORTH_TRYING * cost:
            ratio = float(savings[s]) / max(float(cost), 1e-9 * float(savings[s]))
            moves.append(Move(kept, freed, split, halves[s], ratio))
            used |= {kept, freed, split}
    return moves
