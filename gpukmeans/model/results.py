"""Turn an algorithm's solution into the caller's model."""

from __future__ import annotations

import warnings
from contextvars import ContextVar
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, download, to_host
from gpukmeans.backend.devices import working_on
from gpukmeans.backend.errors import Argument, Message
from gpukmeans.backend.public import public
from gpukmeans.data import queries
from gpukmeans.data.budget import left_for_blocks, row_bytes
from gpukmeans.data.kinds.base import Setup, joined
from gpukmeans.data.problem import Problem
from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.far_rows import max_cost
from gpukmeans.lloyd.loop import Solution
from gpukmeans.model.clustering import Clustering
from gpukmeans.model.drift import usual_range
from gpukmeans.model.history import figure, iterations


@public
class ConvergenceWarning(UserWarning):
    """X has fewer distinct rows than clusters, so some clusters are empty."""


# The estimators raise scikit-learn's class instead. Warning filters are not safe among threads.
UNFILLED: ContextVar[type[Warning]] = ContextVar("unfilled", default=ConvergenceWarning)


class Measures(NamedTuple):
    """Each row's label and weighted cost, and the (batch,) inertias and (batch, k) sizes."""

    labels: Array
    costs: Array
    inertia: HostArray
    sizes: HostArray


def to_model(problem: Problem, solution: Solution, warn: bool = True) -> Clustering:
    """Return the model of a solution in the problem's view. Close the source first, to free it."""
    view, centers = problem.setup.view, solution.centers
    with working_on(problem.setup.gpu):
        centers = view.undo(centers, problem.data.dtype) if view else centers
        if problem.setup.trim:
            problem = _with_max_cost(problem, centers)
        if view or solution.labels is None:
            solution = _measured(problem, solution, centers)
        if warn:
            warn_if_unfilled(solution.weights, solution.sizes, stacklevel=4)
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
        metric=setup.metric.name,
        scale=problem.scale,
        columns=data.columns,
        medoids=None if medoids is None else data.give_back(medoids),
        _setup=setup,
        _usual=usual_range(data, setup.metric, solution.centers, solution.sizes),
    )


def measure(
    problem: Problem,
    centers: Array,
    query: queries.Query = queries.labels_and_costs,
    source: Source | None = None,
) -> Measures:
    """Label and measure the rows just as `predict` will, since a fit's view of them was rounded.

    The centres are in the data's units, and their GPU is current. `query` gives the labels and
    costs. An open `source` may save uploading the rows again.
    """
    data = problem.data
    if source is not None and not (source.streamed or problem.setup.view):
        labels, costs = query(source.metric, source.subset(None).block, centers)
    else:
        labels, costs = data.answer(query, centers, last_pass(problem, True))
    return Measures(labels, costs, *data.totals(labels, costs, problem.weights, centers.shape[1]))


def last_pass(problem: Problem, costed: bool) -> Setup:
    """Return the setup for a pass whose results for all rows are held, within any limit."""
    setup = problem.setup
    batch, n, _ = problem.data.shape
    if setup.memory_limit is None:
        return setup
    held = batch * n * row_bytes(costed, problem.weights is not None)
    return replace(setup, memory_limit=left_for_blocks(setup.memory_limit, held))


def _with_max_cost(problem: Problem, centers: Array) -> Problem:
    """Return the problem whose queries trim the share of its rows that the fit did."""
    pieces = problem.data.answers(queries.labels_and_costs, centers, last_pass(problem, True))
    labels, costs = joined((tuple(download(*piece)) for piece in pieces), problem.data.shape[1])
    weights = None if problem.pulls is None else to_host(problem.pulls)
    limits = np.empty(len(costs))
    for b, labelled in enumerate(labels >= 0):
        own = None if weights is None else weights[b] / weights[b].max() * labelled
        total = np.count_nonzero(labelled) if own is None else own.sum()
        limits[b] = max_cost(costs[b], own, problem.setup.trim * float(total))
    return replace(problem, setup=replace(problem.setup, max_cost=limits))


def _measured(problem: Problem, solution: Solution, centers: Array) -> Solution:
    setup = problem.setup
    if not (setup.view or setup.trim) and len(solution.history[0]):  # the figures hold as they are
        (labels,) = problem.data.answer(queries.labels, centers, last_pass(problem, False))
        return replace(solution, labels=labels)
    labels, _, inertia, sizes = measure(problem, centers)
    history = solution.history.copy()
    if history.size:
        history[..., 0] = history[..., 0] - history[:, -1:, 0] + inertia[:, None]
    return replace(solution, labels=labels, inertia=inertia, sizes=sizes, history=history)


def warn_if_unfilled(weights: HostArray, sizes: HostArray, stacklevel: int = 3) -> None:
    """Warn of clusters that no refilling could give a row, from their (batch, k) figures.

    Rows that a fit's view told apart by its last bits may be alike to the centres that it returns.
    """
    if np.count_nonzero(weights) + np.count_nonzero(sizes) < 2 * weights.size:
        k = weights.shape[1]
        distinct = int(((weights > 0) & (sizes > 0)).sum(axis=1).min())
        warnings.warn(
            Message(
                f"X has only {distinct} distinct rows with weight, fewer than ",
                Argument("n_clusters", k),
                f", so {k - distinct} clusters are empty. Use ",
                Argument("n_clusters", distinct),
                ".",
            ),
            UNFILLED.get(),
            stacklevel=stacklevel,
        )
