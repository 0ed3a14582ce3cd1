"""The searches of `kernels.local_search` in NumPy calls, one after another."""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import HostArray, tiles
from gpukmeans.kernels.local_search import (
    KEPT_SHARE,
    LEAST_REST,
    MOST_SWEEPS,
    SWEEPS_BEFORE_JOINS,
    TINY,
    Optima,
    Table,
)


def local_search(
    table: Table, problems: HostArray, starts: HostArray, k: int, tolerance: float
) -> Optima:
    """Search the numbered `problems`, each from its (m, d) `starts`, for k clusters."""
    n, d = table.rows.shape[1:]
    found = Optima(np.empty((len(problems), k, d)), np.empty((len(problems), n)))
    for item, b in enumerate(problems):
        weights = np.ones(n) if table.weights is None else table.weights[b]
        clusters = _Clusters(table.rows[b], weights, starts[item])
        if starts.shape[1] > k:
            clusters.sweep(SWEEPS_BEFORE_JOINS, tolerance)
            clusters.join(k)
        clusters.sweep(MOST_SWEEPS, tolerance)
        found.centers[item] = clusters.means
        found.costs[item] = weights * _sq_lengths(table.rows[b] - clusters.means[clusters.labels])
    return found


def _sq_lengths(gaps: HostArray) -> HostArray:
    return (gaps * gaps).cumsum(axis=-1)[..., -1]


class _Clusters:
    """One problem's rows, shared among some clusters."""

    masses: HostArray

    def __init__(self, rows: HostArray, weights: HostArray, starts: HostArray) -> None:
        self.rows = rows
        self.weights = weights
        self.means = np.array(starts, np.float64)
        self.parts = [part for _, part in tiles(rows[None], 4 * len(starts))]
        self.labels = np.concatenate([self._distances(p).argmin(axis=0) for p in self.parts])

    def sweep(self, most: int, tolerance: float) -> None:
        """Put the clusters at their means, and make up to `most` sweeps."""
        m = len(self.means)
        self.masses = np.bincount(self.labels, self.weights, m)
        for means, column in zip(self.means.T, self.rows.T, strict=True):
            sums = np.bincount(self.labels, column * self.weights, m)
            np.divide(sums, self.masses, out=means, where=self.masses > 0)
        for _ in range(most):
            own, best, targets = map(
                np.concatenate, zip(*map(self._offers, self.parts), strict=True)
            )
            gained = self._move(own.tolist(), best.tolist(), targets.tolist())
            if not gained > tolerance * (self.weights * own).cumsum()[-1]:
                break

    def join(self, k: int) -> None:
        """Join clusters until k are left. Each one's last cheapest cost stays a floor for it."""
        means = self.means
        masses = self.masses
        floors = np.full(len(means), -1.0)
        parents = np.arange(len(means))
        for _ in range(len(means) - k):
            while True:
                a = int(floors.argmin())
                costs = masses / (masses + masses[a] + TINY) * masses[a]
                costs *= _sq_lengths(means - means[a])
                costs[floors == np.inf] = costs[a] = np.inf
                b = int(costs.argmin())
                if costs[b] <= floors[a]:
                    break
                floors[a] = costs[b]
            a, b = sorted((a, b))
            masses[a] += masses[b]
            means[a] += (means[b] - means[a]) * (masses[b] / (masses[a] + TINY))
            floors[b] = np.inf
            parents[parents == b] = a
        self.means = means[floors < np.inf]
        self.labels = np.unique(parents, return_inverse=True)[1][self.labels]

    def _distances(self, part: slice) -> HostArray:
        """Return the (m, rows) squared distances of some rows."""
        rows = self.rows[part]
        distances = np.zeros((len(self.means), len(rows)))
        for means, column in zip(self.means.T, rows.T.copy(), strict=True):
            gaps = column - means[:, None]
            gaps *= gaps
            distances += gaps
        return distances

    def _offers(self, part: slice) -> tuple[HostArray, HostArray, HostArray]:
        """Return some rows' costs, their best costs in other clusters, and those clusters."""
        costs = self._distances(part)
        inside = self.labels[part], np.arange(costs.shape[1])
        own = costs[inside]
        masses = self.masses[:, None]
        costs *= masses / (self.weights[part] + np.where(masses > 0, masses, 1.0))
        costs[inside] = costs[self.masses == 0] = np.inf
        return own, costs.min(axis=0), costs.argmin(axis=0)

    def _move(self, own: list[float], best: list[float], targets: list[int]) -> float:
        """Move the rows that gain by their offers, and return the gain."""
        masses = self.masses.tolist()
        gained = 0.0
        for i, (a, weight) in enumerate(
            zip(self.labels.tolist(), self.weights.tolist(), strict=True)
        ):
            rest = masses[a] - weight
            if not best[i] * rest < own[i] * masses[a]:
                continue
            if weight == 0 or rest <= LEAST_REST * masses[a]:
                continue
            b = targets[i]
            grown = masses[b] + weight
            gaps = self.rows[i] - self.means.take((a, b), axis=0)
            leaving, joining = _sq_lengths(gaps).tolist()
            gain = leaving * (masses[a] / rest) * KEPT_SHARE - joining * (masses[b] / grown)
            if gain > 0:
                self.means[a] -= gaps[0] * (weight / rest)
                self.means[b] += gaps[1] * (weight / grown)
                masses[a] = rest
                masses[b] = grown
                self.labels[i] = b
                gained += weight * gain
        self.masses = np.array(masses)
        return gained
