"""The last pass of a fit that started from a tree: exact labels, and no empty cluster."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, to_device_of, to_host, with_entries
from gpukmeans.data import queries
from gpukmeans.data.kinds.base import joined
from gpukmeans.data.problem import Problem
from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.ranking import top_distinct
from gpukmeans.data.sources.tallies import tally
from gpukmeans.methods.hierarchical import pruning
from gpukmeans.model.clustering import Clustering
from gpukmeans.model.results import last_pass

PRUNING_SHARE = (
    0.2  # of a `memory_limit`. Blocks of rows take half, and the centres much of the rest
)


def labelled(model: Clustering, problem: Problem, source: Source, centers: Array) -> Clustering:
    """Return the model with each row at its nearest of the (1, k, d) centres, in X's units.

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
        moved = view.undo(source.take(rows[None]), problem.data.dtype)
        centers = with_entries(centers.mT, to_device_of(empty, centers), moved.mT).mT
        found, new = _answer(problem, queries.labels_and_costs, moved)
        found = empty.astype(np.int32)[found]
        wins = pruning.beats(found, new, labels, costs)
        labels[wins] = found[wins]
        costs[wins] = new[wins]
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


def _answer(problem: Problem, query: queries.Query, centers: Array) -> list[HostArray]:
    """Return the answers of all rows, on the host."""
    data = problem.data
    setup = last_pass(problem, True)
    if data.kind == "dask":
        return list(joined(data.answers(query, centers, setup), data.shape[1]))
    return [to_host(part) for part in data.answer(query, centers, setup)]
