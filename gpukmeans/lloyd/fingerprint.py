"""Tell one fit's data from another's, so that a checkpoint resumes only its own."""

from __future__ import annotations

import hashlib
from dataclasses import replace

import numpy as np

from gpukmeans.backend.arrays import Array, as_float64, to_host
from gpukmeans.data import queries
from gpukmeans.data.budget import SURELY_FITS
from gpukmeans.data.problem import Problem
from gpukmeans.data.sources.base import Source
from gpukmeans.kernels.rounding import ordered_sum
from gpukmeans.metrics import metric_named

SAMPLED_VALUES = 2**20  # in the rows that are digested whole


def fingerprint(problem: Problem, source: Source, init: Array | None) -> str:
    """Digest figures that have the same bits from every source, block size and kernel set.

    They are some rows, the middle of all, and each row's distance to a point amid them. Only the
    last shows the rows' order, and a change that leaves a median where it was. Weights, given
    centres and the scaling count as data.
    """
    batch, n, d = source.shape
    setup = problem.setup
    count = min(n, 1024, max(2, SAMPLED_VALUES // (batch * d)))
    rows = np.linspace(0, n - 1, count).astype(np.int64)
    sample = to_host(source.take(np.tile(rows, (batch, 1))))
    digest = hashlib.sha256(repr(tuple(map(int, source.shape))).encode())

    def add(array: Array | None) -> None:
        digest.update(b"-" if array is None else np.ascontiguousarray(to_host(array)).data)

    # Uneven shares put the point where rows on a lattice do not tie.
    shares = np.sqrt(np.arange(2.0, count + 2)) / count**1.5
    point = ordered_sum(sample.mT * shares)[:, None]
    metric = setup.metric if setup.metric.distance.squared else metric_named("euclidean")
    setup = replace(setup, metric=metric, memory_limit=(setup.memory_limit or SURELY_FITS) // 4)
    point = setup.view.undo(point, "float64")
    for _, costs in problem.data.answers(queries.labels_and_costs, point, setup):
        add(to_host(costs).T)
    assignment = source.assignment(1)
    start = as_float64(source.take(np.zeros((batch, 1), np.int64)))
    assignment.step(start)
    middle = assignment.update(start, np.ones(batch, bool)).centers
    for array in (middle, sample, problem.weights, init, setup.view.offset, setup.view.spread):
        add(array)
    for array in (setup.view.fill, setup.view.powers):
        if array is not None:
            add(array)
    return digest.hexdigest()
