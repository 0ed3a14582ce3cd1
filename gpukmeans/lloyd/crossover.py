"""Let restarts learn from each other: start further runs from the best parts of two.

A child starts from both parents' centres, and Ward's method joins their clusters until k are left
(Fränti, 2000). Where the parents agree it keeps their centres, and elsewhere the cheaper ones.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, to_host
from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.weights import normalized
from gpukmeans.lloyd.loop import Solution
from gpukmeans.lloyd.tables import TableSearch, is_table

PARENTS = 8  # the best runs that are kept; more keep variety for longer, and take memory
GENERATIONS = 6  # of a small table, each of as many children as parents
RUNS_A_CHILD = 2  # of other rows, where each child takes a run
# Beyond these, the parents would take too much memory, or the host too long for the joins.
MOST_VALUES = 2**18
MOST_CLUSTERS = 4096
SAME_INERTIA = 1e-9  # runs this close are taken for one


@dataclass(frozen=True)
class Parents:
    """Each problem's best runs so far, on the host, the best first."""

    points: HostArray  # (batch, runs, k, d) their centres
    inertias: HostArray  # (batch, runs)

    def joined(self, other: Parents) -> Parents:
        """Return the best of both, with repeats of one solution after all others."""
        inertias = np.concatenate([self.inertias, other.inertias], axis=1)
        each = np.arange(len(inertias))[:, None]
        order = inertias.argsort(axis=1, kind="stable")
        ranked = inertias[each, order]
        repeats = np.diff(ranked, axis=1, prepend=-np.inf) <= SAME_INERTIA * ranked
        order = order[each, repeats.argsort(axis=1, kind="stable")[:, :PARENTS]]
        points = np.concatenate([self.points, other.points], axis=1)
        return Parents(points[each, order], inertias[each, order])


def with_run(parents: Parents | None, run: Solution) -> Parents:
    """Return the parents, if any, and one more."""
    new = Parents(to_host(run.centers)[:, None], run.inertia[:, None])
    return new if parents is None else parents.joined(new)


def child_runs(source: Source, k: int, n_init: int) -> int:
    """Return how many runs from children follow `n_init` from seeds."""
    batch, _, d = source.shape
    if n_init == 1 or not 2 < k <= MOST_CLUSTERS or batch * k * d > MOST_VALUES:
        return 0
    return 1 if is_table(source, k) else n_init // RUNS_A_CHILD


def child(source: Source, parents: Parents, rng: np.random.Generator) -> Array:
    """Return the centres from which the next run starts."""
    batch, runs, k, _ = parents.points.shape
    if is_table(source, k):
        return source.place(_evolved(source, parents, rng))
    # The better ranks are drawn more often.
    chances = 1 / np.arange(1, runs + 1)
    pair = rng.choice(runs, min(2, runs), replace=False, p=chances / chances.sum())
    both = source.place(np.concatenate([parents.points[:, p] for p in pair], axis=1))
    assignment = source.assignment(both.shape[1])
    assignment.step(both)
    update = assignment.update(both, np.ones(batch, bool))
    search = TableSearch(source, update.centers, normalized(update.report().weights)[0], k)
    joined = search(np.arange(batch), search.table.rows).centers + search.origin
    return source.place(source.metric.with_centers(joined, parents.points[:, 0]))


def _evolved(source: Source, parents: Parents, rng: np.random.Generator) -> HostArray:
    """Return the best centres of a small table after some generations."""
    batch, runs, k, d = parents.points.shape
    search = TableSearch.of(source, k)
    problems = np.repeat(np.arange(batch), runs)

    def searched(starts: HostArray) -> Parents:
        found = search(problems, starts.reshape(batch * runs, -1, d))
        costs = found.costs.sum(axis=1).reshape(batch, runs)
        return Parents(found.centers.reshape(batch, runs, k, d), costs)

    parents = searched(parents.points - search.origin[:, None])
    for _ in range(min(runs - 1, GENERATIONS)):
        order = rng.permutation(runs)
        couples = [parents.points[:, order], parents.points[:, np.roll(order, 1)]]
        parents = parents.joined(searched(np.concatenate(couples, axis=2)))
    return search(np.arange(batch), parents.points[:, 0], 0.0).centers + search.origin
