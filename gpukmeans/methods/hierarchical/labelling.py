"""Passes over all of a tree's centres: exact labels, with no cluster left empty."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    take_rows,
    to_device_of,
    to_host,
    with_entries,
)
from gpukmeans.data import queries
from gpukmeans.data.kinds.base import joined
from gpukmeans.data.problem import Problem
from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.ranking import top_distinct
from gpukmeans.data.sources.tallies import tally
from gpukmeans.kernels.records import Nodes
from gpukmeans.lloyd.nodes import Loader, centers_of
from gpukmeans.methods.hierarchical import pruning
from gpukmeans.model.clustering import Clustering
from gpukmeans.model.results import last_pass

PRUNING_SHARE = (
    0.2  # of a `memory_limit`. Blocks of rows take half, and the centres much of the rest
)


def labelled(model: Clustering, problem: Problem, source: Source, centers: Array) -> Clustering:
    """Return the model with each row at its nearest of the (1, k, d) centres, in X's units."""
    centers, labels, costs, sizes = _nearest(problem, source, centers)
    if problem.weights is not None:
        costs *= to_host(problem.weights)
    give_back = problem.data.give_back
    return replace(
        model,
        centers=give_back(centers),
        labels=give_back(labels),
        inertia=float(costs.sum()),
        sizes=give_back(sizes[None]),
    )


def iterated(
    problem: Problem, loader: Loader, centers: Array, costs: HostArray
) -> tuple[Array, HostArray]:
    """Return the centres and sizes after one of Lloyd's iterations, and renew the rows' `costs`.

    Unlike the loop, this never holds the exact sums of all clusters at once.
    """
    centers, labels = _nearest(problem, loader.source, centers)[:2]
    rows = np.argsort(labels[0], kind="stable")
    if loader.weights is not None:
        rows = rows[loader.weights[rows] > 0]
    sizes = tally(labels[:, rows], None, centers.shape[1])[0]
    filled = np.flatnonzero(sizes)
    means = centers_of(loader, Nodes(rows, np.append(0, sizes[filled].cumsum())), costs)
    return _with_centers(problem, centers, filled, means), sizes


def _with_centers(problem: Problem, centers: Array, places: HostArray, viewed: Array) -> Array:
    """Return the centres, in X's units, with the `viewed` ones at these rising places."""
    new = problem.setup.view.undo(viewed, problem.data.dtype)
    return with_entries(centers.mT, to_device_of(places, centers), new.mT).mT


def _nearest(
    problem: Problem, source: Source, centers: Array
) -> tuple[Array, HostArray, HostArray, HostArray]:
    """Return the centres, each row's exact label and unweighted cost, and the sizes.

    A centre that wins no row moves to one of the costliest, and only such centres are tried again.
    """
    view = problem.setup.view
    k = centers.shape[1]
    query: queries.Query = queries.labels_and_costs
    if k >= pruning.LEAST_CENTERS and isinstance(centers, np.ndarray):
        kernels = source.metric.kernels
        limit = problem.setup.memory_limit
        room = pruning.ROOM if limit is None else min(pruning.ROOM, int(PRUNING_SHARE * limit))
        viewed = kernels.view(centers, view, "float64") if view else centers
        query = pruning.Groups.of(viewed, kernels, room)
        del viewed
    labels, costs = _answer(problem, query, centers)
    pulls = None if problem.pulls is None else to_host(problem.pulls)
    before = k
    while True:
        sizes = tally(labels, None, k)[0]
        empty = np.flatnonzero(sizes == 0)
        if not 0 < len(empty) < before:
            break
        before = len(empty)
        (rows,) = top_distinct(costs.copy() if pulls is None else costs * pulls, np.array([before]))
        if not len(rows):
            break
        empty = empty[: len(rows)]
        centers = _with_centers(problem, centers, empty, source.take(rows[None]))
        moved = take_rows(centers, empty[None])
        found, new = _answer(problem, queries.labels_and_costs, moved)
        found = empty.astype(np.int32)[found]
        wins = pruning.beats(found, new, labels, costs)
        labels[wins] = found[wins]
        costs[wins] = new[wins]
    return centers, labels, costs, sizes


def _answer(problem: Problem, query: queries.Query, centers: Array) -> list[HostArray]:
    """Return the answers of all rows, on the host."""
    data = problem.data
    setup = last_pass(problem, True)
    if data.kind == "dask":
        return list(joined(data.answers(query, centers, setup), data.shape[1]))
    return [to_host(part) for part in data.answer(query, centers, setup)]
