"""Lloyd's algorithm: assign, update, refill, test."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray
from gpukmeans.data.sources.base import Assignment, Source
from gpukmeans.kernels.contract import Report
from gpukmeans.lloyd.empty import at_random, beside_largest, refill
from gpukmeans.lloyd.rules import Rules
from gpukmeans.lloyd.trace import Trace

# Called after each iteration with the trace so far, the centres, and the labels that match them.
Observer = Callable[[Trace, Array, Assignment], None]
REFILLING = 1  # a purpose of random numbers


@dataclass(frozen=True)
class Solution:
    """The outcome for each problem of a batch. Centres and labels are on the working device."""

    centers: Array  # (batch, k, d)
    labels: Array | None  # (batch, n), or None where they are left to a final pass
    inertia: HostArray  # (batch,)
    sizes: HostArray  # (batch, k)
    weights: HostArray  # (batch, k) as in `Report`
    costs: HostArray  # (batch, k) each cluster's cost in the source's units, if it was asked for
    n_iter: HostArray  # (batch,)
    converged: HostArray  # (batch,)
    history: HostArray  # (batch, iterations, 3): inertia, shift, rows moved


def lloyd(
    source: Source,
    centers: Array,
    rules: Rules,
    running: HostArray | None = None,
    by_cluster: bool = False,
) -> Solution:
    """Iterate from `centers` until `rules` say to stop. With `max_iter=0`, only label the rows."""
    trace = Trace.start(np.ones(centers.shape[0], bool) if running is None else running)
    assignment = rules.assign(source, centers.shape[1])
    assignment.step(centers)
    centers = iterate(source, assignment, centers, rules, trace)
    return conclude(source, assignment, centers, rules, trace, by_cluster)


def iterate(
    source: Source,
    assignment: Assignment,
    centers: Array,
    rules: Rules,
    trace: Trace,
    observe: Observer | None = None,
) -> Array:
    """Go on from an assignment that has stepped to `centers`, and return the last centres."""
    inertia = assignment.inertia(centers)[0] if rules.stop == "inertia" else None
    while np.count_nonzero(trace.running) and len(trace) < rules.max_iter:
        update = assignment.update(centers, trace.running)
        centers = update.centers
        # Queued before the report is read, so that a GPU never waits for the host.
        assignment.step(centers, unless=None if rules.empty == "keep" else update.has_empty)
        report = update.report()
        trace.record(report)
        centers, refilled = _refill(source, assignment, centers, rules, trace, report.weights)
        inertias = None
        if inertia is not None:
            inertias = inertia, assignment.inertia(centers)[0]
            inertia = inertias[1]
        settled = rules.settled(source.stats, report.shifts, inertias) | (trace.moved[-1] == 0)
        if np.count_nonzero(settled):
            trace.running = trace.running & (refilled | ~settled)
        if observe is not None:
            observe(trace, centers, assignment)
    return centers


def conclude(
    source: Source,
    assignment: Assignment,
    centers: Array,
    rules: Rules,
    trace: Trace,
    by_cluster: bool = False,
) -> Solution:
    """Refill clusters that the last assignment emptied, and measure the result.

    A centre that is put on a row keeps that row, so k rounds are enough.
    """
    for rounds_left in range(0 if rules.empty == "keep" else centers.shape[1], -1, -1):
        report = current(assignment, centers)
        if rounds_left == 0 or report.weights.all():
            break
        centers, refilled = refill(source, assignment, centers, report.weights == 0)
        if not refilled.any():
            break
        assignment.step(centers)
    inertia, costs = assignment.inertia(centers, by_cluster)
    return Solution(
        centers=centers,
        labels=assignment.labels,
        inertia=inertia * source.inertia_unit,
        sizes=assignment.sizes(report.weights),
        weights=report.weights,
        costs=costs,
        n_iter=trace.n_iter,
        converged=~trace.running,
        history=trace.history(report, inertia, source.inertia_unit),
    )


def current(assignment: Assignment, centers: Array) -> Report:
    """Return the figures of the latest step, and move no centre."""
    return assignment.update(centers, np.zeros(centers.shape[0], bool)).report()


def _refill(
    source: Source,
    assignment: Assignment,
    centers: Array,
    rules: Rules,
    trace: Trace,
    weights: HostArray,
) -> tuple[Array, HostArray | bool]:
    """Give empty clusters new centres, step to them, and return which problems had one moved."""
    before, trace.refilled = trace.refilled, None
    if rules.empty == "keep" or np.count_nonzero(weights) == weights.size:
        return centers, False
    empty = (weights == 0) & trace.running[:, None]
    if not empty.any():
        return centers, False
    # Only the farthest row is sure to fill a cluster, so it has the second try.
    stubborn = empty if rules.empty == "farthest" else empty & (False if before is None else before)
    refilled = np.zeros(len(empty), bool)
    fresh = empty & ~stubborn
    if fresh.any():
        rng = rules.generator(REFILLING, len(trace))
        if rules.empty == "random":
            centers, refilled = at_random(source, centers, fresh, rng)
        else:
            centers, refilled = beside_largest(source, assignment, centers, weights, fresh, rng)
    if stubborn.any():
        centers, again = refill(source, assignment, centers, stubborn)
        refilled |= again
    trace.refilled = empty
    assignment.step(centers)
    return centers, refilled
