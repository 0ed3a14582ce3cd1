"""Reduce weighted points to fewer, by joining those whose union adds least to the inertia."""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, to_host
from gpukmeans.data.sources.blocks import make_block
from gpukmeans.kernels.contract import Kernels
from gpukmeans.kernels.scatter import column_sums
from gpukmeans.lloyd.moves import ward

# The lighter of a cheap pair finds among its nearest a join that costs at most twice as much.
NEIGHBOURS = 3


def cheapest_partners(
    points: Array, weights: HostArray, kernels: Kernels
) -> tuple[HostArray, HostArray]:
    """Return a partner for each of (1, m, d) points of (m,) weights, and the cost of joining it.

    A partner is at least as heavy. Where no neighbour is, the cost is infinite. Unlike
    refinement, which compares all pairs once a round, this looks at a few neighbours, since a
    stream asks again after every few joins.
    """
    count = min(NEIGHBOURS + 1, len(weights))
    numbers = np.arange(len(weights))
    found = kernels.nearest(make_block(points, None, kernels), points, count, points.dtype)
    others, distances = (to_host(values)[0] for values in found)
    costs = ward(weights[:, None], weights[others], distances**2, squared=True)
    # Two heavy points could each join a light one cheaply, and so end up together at a great cost.
    costs[(others == numbers[:, None]) | (weights[others] < weights[:, None])] = np.inf
    best = costs.argmin(axis=1)
    return others[numbers, best], costs[numbers, best]


def cheapest_groups(points: Array, weights: HostArray, joins: int, kernels: Kernels) -> HostArray:
    """Return each point's group, in order of first member, after up to `joins` cheapest joins."""
    partners, costs = cheapest_partners(points, weights, kernels)
    parents = list(range(len(weights)))

    def root(point: int) -> int:
        while parents[point] != point:
            point = parents[point]
        return point

    for point in np.argsort(costs, kind="stable")[: np.isfinite(costs).sum()].tolist():
        first, second = sorted((root(point), root(int(partners[point]))))
        parents[second] = first
        joins = joins - (first != second)
        if joins == 0:
            break
    roots = np.array(parents)
    while (roots != roots[roots]).any():
        roots = roots[roots]
    return np.unique(roots, return_inverse=True)[1]


def pooled(points: HostArray, weights: HostArray, groups: HostArray) -> tuple[HostArray, HostArray]:
    """Return the groups' means and weights, from (m, d) points. A constant column stays exact."""
    totals = np.bincount(groups, weights)
    heaviest = np.empty(groups.max() + 1, np.int64)
    order = np.argsort(weights, kind="stable")
    heaviest[groups[order]] = order
    means = points[heaviest]
    shares = weights / np.where(totals > 0, totals, 1.0)[groups]
    means += column_sums(groups, (points - means[groups]) * shares[:, None], len(totals))
    return means, totals
