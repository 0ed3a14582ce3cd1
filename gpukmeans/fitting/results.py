"""Turn an algorithm's solution into the caller's model."""

from __future__ import annotations

import warnings
from contextvars import ContextVar
from dataclasses import replace

import numpy as np

from gpukmeans import queries
from gpukmeans.algorithms.lloyd import Solution
from gpukmeans.arrays import Array
from gpukmeans.budget import left_for_blocks, row_bytes
from gpukmeans.clustering import Clustering
from gpukmeans.devices import working_on
from gpukmeans.history import figure, iterations
from gpukmeans.problem import Problem


class ConvergenceWarning(UserWarning):
    """X has fewer distinct rows than clusters, so some clusters are empty."""


# The estimators raise scikit-learn's class instead. Warning filters are not safe among threads.
UNFILLED: ContextVar[type[Warning]] = ContextVar("unfilled", default=ConvergenceWarning)


def to_model(problem: Problem, solution: Solution) -> Clustering:
    """Return the model of a solution in the problem's view. Close the source first, to free it."""
    view, centers = problem.setup.view, solution.centers
    with working_on(problem.setup.gpu):
        centers = view.undo(centers, problem.data.dtype) if view else centers
        if view or solution.labels is None:
            solution = _measured(problem, solution, centers)
        return as_model(problem, replace(solution, centers=centers))


def as_model(problem: Problem, solution: Solution, medoids: Array | None = None) -> Clustering:
    """Return the model of a solution that is already in the data's units, with its GPU current."""
    data, setup = problem.data, problem.setup
    return Clustering(
        centers=data.give_back(solution.centers),
        labels=data.give_back(solution.labels),
        inertia=figure(solution.inertia, data.batched),
        sizes=data.give_back(solution.sizes),
        n_iter=figure(solution.n_iter, data.batched),
        converged=figure(solution.converged, data.batched),
        history=iterations(solution.history, data.batched),
        metric=setup.metric,
        scale=problem.scale,
        columns=data.columns,
        medoids=None if medoids is None else data.give_back(medoids),
        _setup=setup,
    )


def _measured(problem: Problem, solution: Solution, centers: Array) -> Solution:
    """Label and measure the rows just as `predict` will: a fit's view of them was rounded."""
    data, setup, k = problem.data, problem.setup, centers.shape[1]
    costed = bool(setup.view) or not len(solution.history[0])
    held = data.shape[0] * data.shape[1] * row_bytes(costed, problem.weights is not None)
    setup = replace(setup, memory_limit=left_for_blocks(setup.memory_limit, held))
    if not costed:
        return replace(solution, labels=data.answer(queries.labels, centers, setup)[0])
    labels, costs = data.answer(queries.labels_and_costs, centers, setup)
    inertia, sizes = data.totals(labels, costs, problem.weights, k)
    history = solution.history.copy()
    if history.size:
        history[..., 0] = history[..., 0] - history[:, -1:, 0] + inertia[:, None]
    return replace(solution, labels=labels, inertia=inertia, sizes=sizes, history=history)


def warn_if_unfilled(solution: Solution, stacklevel: int = 3) -> None:
    """Warn of clusters that no refilling could give a row."""
    weights = solution.weights
    if np.count_nonzero(weights) < weights.size:
        k, distinct = weights.shape[1], int(np.count_nonzero(weights, axis=1).min())
        warnings.warn(
            f"X has only {distinct} distinct rows with weight, fewer than n_clusters={k}, so "
            f"{k - distinct} clusters are empty. Use n_clusters={distinct}.",
            UNFILLED.get(),
            stacklevel=stacklevel,
        )
