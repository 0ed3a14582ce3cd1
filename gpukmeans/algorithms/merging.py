"""Reduce weighted points to fewer, by joining those whose union adds least to the inertia."""

from __future__ import annotations

import numpy as np

from gpukmeans.algorithms.moves import _merges
from gpukmeans.arrays import Array, HostArray
from gpukmeans.kernels.scatter import column_sums


def cheapest_groups(points: Array, weights: HostArray, joins: int) -> tuple[HostArray, float]:
    """Make the `joins` cheapest joins, at most m / 2, among (1, m, d) points of these (m,) weights.

    Return each point's group, numbered in order of first member, and the cheapest join's cost.
    """
    partners, costs = (found[0] for found in _merges(points, weights[None], squared=True))
    parents = list(range(len(weights)))

    def root(point: int) -> int:
        while parents[point] != point:
            parents[point] = parents[parents[point]]
            point = parents[point]
        return point

    for point in np.argsort(costs, kind="stable").tolist():
        first, second = sorted((root(point), root(int(partners[point]))))
        if joins and first != second:
            parents[second], joins = first, joins - 1
    roots = [root(point) for point in range(len(parents))]
    return np.unique(roots, return_inverse=True)[1], float(costs.min())


def pooled(points: HostArray, weights: HostArray, groups: HostArray) -> tuple[HostArray, HostArray]:
    """Return the groups' means and weights, from (m, d) points. A constant column stays exact."""
    totals, heaviest = np.bincount(groups, weights), np.empty(groups.max() + 1, np.int64)
    order = np.argsort(weights, kind="stable")
    heaviest[groups[order]] = order
    means = points[heaviest]
    shares = weights / np.where(totals > 0, totals, 1.0)[groups]
    means += column_sums(groups, (points - means[groups]) * shares[:, None], len(totals))
    return means, totals
