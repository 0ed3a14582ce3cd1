"""Reduce weighted points to fewer, by joining those whose union adds least to the inertia."""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, download, namespace, take_rows, to_host
from gpukmeans.data.sources.blocks import make_block
from gpukmeans.kernels.contract import Kernels
from gpukmeans.kernels.groups import group_order
from gpukmeans.kernels.scatter import column_sums

# The lighter of a cheap pair finds among its nearest a join that costs at most twice as much.
NEIGHBOURS = 3
# Neighbours are sought in groups of at most this many nearby points, so that the time is not
# quadratic. Smaller groups miss more cheap joins.
LARGEST_GROUP = 2**14
# A join that another has ruled out gives way to one of up to this many times the cost. A higher
# limit needs fewer rounds, but may join real clusters while pieces of one are left.
DEARER_JOIN = 1.1


def ward(first: Array, second: Array, sq_distances: Array, squared: bool) -> Array:
    """Return the cost of joining clusters of these weights, or its like for an unsquared metric."""
    reduced = first * (second / (first + second + 1e-300))
    return reduced * (sq_distances if squared else sq_distances**0.5)


def cheapest_partners(
    points: Array, weights: HostArray, kernels: Kernels, squared: bool = True
) -> tuple[HostArray, HostArray]:
    """Return a partner for each of (1, m, d) points of (m,) weights, and the cost of joining it.

    A partner is one of a few neighbours, and at least as heavy. Where none is, the cost is
    infinite.
    """
    numbers = np.arange(len(weights))
    others, distances = _neighbours(points, min(NEIGHBOURS + 1, len(weights)), kernels)
    costs = ward(weights[:, None], weights[others], distances**2, squared)
    # Two heavy points could each join a light one cheaply, and so end up together at a great cost.
    costs[(others == numbers[:, None]) | (weights[others] < weights[:, None])] = np.inf
    best = costs.argmin(axis=1)
    return others[numbers, best], costs[numbers, best]


def _neighbours(points: Array, count: int, kernels: Kernels) -> tuple[HostArray, HostArray]:
    """Return the (m, count) nearest points in each point's group, with itself, and how far."""
    m = points.shape[1]
    if m <= LARGEST_GROUP:
        wide = namespace(points).float64
        found = kernels.nearest(make_block(points, None, kernels), points, count, wide)
        nearest, gaps = download(*found)
        return nearest[0], gaps[0]
    groups = -(-m // LARGEST_GROUP)
    others = np.empty((m, count), np.int64)
    distances = np.empty((m, count))
    for own in np.array_split(to_host(group_order(points, -(-m // groups)))[0], groups):
        nearest, distances[own] = _neighbours(take_rows(points, own[None]), count, kernels)
        others[own] = own[nearest]
    return others, distances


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


def cheapest_pairs(points: Array, weights: HostArray, joins: int, kernels: Kernels) -> HostArray:
    """Return each point's group after up to `joins` cheap joins, none of which builds on another.

    In a chain, as `cheapest_groups` allows, each join would cost more than it does alone.
    """
    partners, costs = cheapest_partners(points, weights, kernels)
    order = np.argsort(costs, kind="stable")[: np.isfinite(costs).sum()]
    order = order[costs[order] <= DEARER_JOIN * costs[order[:joins][-1]]]
    groups = list(range(len(weights)))
    joined: set[int] = set()
    for point, partner in zip(order.tolist(), partners[order].tolist(), strict=True):
        if point not in joined and groups[partner] == partner and joins:
            groups[point] = partner
            joined.add(partner)
            joins -= 1
    return np.unique(groups, return_inverse=True)[1]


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
