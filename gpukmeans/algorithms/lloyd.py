"""Lloyd's algorithm: assign, update, refill, test."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpukmeans.algorithms.empty import refill
from gpukmeans.algorithms.trace import Trace
from gpukmeans.arrays import Array, HostArray
from gpukmeans.kernels.base import Report
from gpukmeans.sources.base import Assignment, Source

# Called after each iteration with the trace so far, the centres, and the labels that match them.
Observer = Callable[[Trace, Array, Assignment], None]


@dataclass(frozen=True)
class Solution:
    """The outcome for each problem of a batch. Centres and labels are on the working device."""

    centers: Array  # (batch, k, d)
    labels: Array  # (batch, n)
    inertia: HostArray  # (batch,)
    sizes: HostArray  # (batch, k)
    filled: HostArray  # (batch,) clusters that have weight
    n_iter: HostArray  # (batch,)
    converged: HostArray  # (batch,)
    history: HostArray  # (batch, iterations, 3): inertia, shift, rows moved


def lloyd(
    source: Source, centers: Array, max_iter: int, tol: float, observe: Observer | None = None
) -> Solution:
    """Iterate from `centers` until their summed squared shift is at most `tol` × variance.

    Unchanged labels give a shift of zero, so they always stop the loop.
    """
    batch, k, _ = centers.shape
    threshold = tol * source.frame.variance
    running, n_iter, trace = np.ones(batch, bool), np.zeros(batch, np.int64), Trace()
    assignment = source.assignment(k)
    assignment.step(centers)
    while np.count_nonzero(running) and len(trace) < max_iter:
        update = assignment.update(centers, running)
        centers = update.centers
        # Queued before the report is read, so that a GPU never waits for the host.
        assignment.step(centers, unless=update.has_empty)
        report = update.report()
        unsettled = trace.record(report) > threshold
        empty = (report.weights == 0) & running[:, None]
        if np.count_nonzero(empty):
            centers, refilled = refill(source, assignment, centers, empty)
            assignment.step(centers)
            unsettled |= refilled
        n_iter += running
        running = running & unsettled
        if observe is not None:
            observe(trace, centers, assignment)

    centers, report = _fill_last(source, assignment, centers)
    inertia = assignment.inertia(centers)
    return Solution(
        centers=centers,
        labels=assignment.labels,
        inertia=inertia * source.weight_unit,
        sizes=assignment.sizes(report.weights),
        filled=np.count_nonzero(report.weights, axis=1),
        n_iter=n_iter,
        converged=~running,
        history=trace.history(report, inertia, source.weight_unit),
    )


def _fill_last(source: Source, assignment: Assignment, centers: Array) -> tuple[Array, Report]:
    """Refill clusters that the last assignment emptied, and report on the final ones.

    A centre that is put on a row keeps that row, so k rounds are enough.
    """
    batch, k, _ = centers.shape
    for rounds_left in range(k, -1, -1):
        report = assignment.update(centers, np.zeros(batch, bool)).report()
        if rounds_left == 0 or report.weights.all():
            break
        centers, refilled = refill(source, assignment, centers, report.weights == 0)
        if not refilled.any():
            break
        assignment.step(centers)
    return centers, report
