"""The assignment rule of trimmed k-means: the farthest share of the weight joins no cluster.

Each step labels all rows as usual, and then takes the exact sums of the farthest from the totals.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, namespace, to_device_of, to_host
from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.coverage import nearest_costs
from gpukmeans.data.sources.far_rows import FarRows, max_cost
from gpukmeans.data.sources.ranking import leaders
from gpukmeans.kernels.contract import Report, Totals, Update

# Only rows that cost more than a floor are ranked. A sample of this many gives the floor, which
# changes nothing but the time; a source of under four times as many has all its rows ranked.
SAMPLE_ROWS = 2048
MARGIN = 4.0  # standard errors; with less the floor is more often too high, which costs a pass
GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread the sample evenly, yet follow no period
TAKEN_VALUES = 2**20  # fetched at once: more take memory, and fewer read a file more often


class TrimmedAssignment:
    """The `Assignment` that leaves out up to the share `trim` of each problem's weight."""

    labels = None  # the final pass finds them, with the model's radius
    _kept: FarRows  # those ranked rows that are not trimmed
    _costs: HostArray  # (batch, k) of all rows that are not

    def __init__(self, source: Source, k: int, trim: float) -> None:
        self._source = source
        self._k = k
        self._trim = trim
        self._nearest = source.assignment(k)
        self._updater = source.metric.updater(source.block, k)
        self._allowed: HostArray | None = None  # (batch,) weights
        self._trimmed: FarRows | None = None
        self._sums: Array = 0  # of the trimmed rows
        self._switched = np.zeros(source.shape[0], np.int64)  # rows that were trimmed or let back
        batch, n, _ = source.shape
        self._sample = None
        if n >= 4 * SAMPLE_ROWS:
            uniforms = np.tile(np.arange(SAMPLE_ROWS) * GOLDEN % 1, (batch, 1))
            self._sample = source.subset(source.draw(uniforms), weighted=False)

    def step(self, centers: Array, unless: Array | None = None) -> None:
        if unless is not None and bool(namespace(unless).any(unless)):
            return
        self._nearest.step(centers)
        if self._allowed is None:
            report = self._nearest.update(centers, np.zeros(len(self._switched), bool)).report()
            self._allowed = self._trim * report.weights.sum(axis=1)
        far, near = self._nearest.far_rows(centers, self._floors(centers))
        limits = self._limits(far, self._allowed)
        if np.isnan(limits).any():
            far, near = self._nearest.far_rows(centers, np.zeros(len(limits)))
            limits = self._limits(far, self._allowed)
        beyond = far.costs > limits[far.problems]
        self._kept = far[~beyond]
        self._costs = near + self._tally(self._kept, self._kept.costs * self._kept.weights)
        self._replace_trimmed(far[beyond])

    def update(self, centers: Array, running: HostArray) -> Update:
        totals = self._nearest.totals
        sums = namespace(centers).sum(totals.sums, axis=0, keepdims=True) - self._sums
        moved = totals.moved + to_device_of(self._switched, centers)
        found = self._updater(Totals(sums, moved), centers, running)
        costs = self._costs

        def report() -> Report:
            # The usual potentials lack a term that is constant only while the same rows count.
            return replace(found.report(), potentials=costs)

        return replace(found, report=report)

    def inertia(self, centers: Array, by_cluster: bool = False) -> tuple[HostArray, HostArray]:
        return self._costs.sum(axis=1), self._costs

    def sizes(self, weights: HostArray) -> HostArray:
        if not self._source.weighted:
            return weights.astype(np.int64)
        assert self._trimmed is not None
        return self._nearest.sizes(weights) - self._tally(self._trimmed, None)

    def costliest(self, centers: Array, counts: HostArray) -> list[HostArray]:
        kept = self._kept[self._kept.costs * self._kept.weights > 0]
        picks = kept[leaders(kept.problems, kept.costs * kept.weights, counts)]
        return np.split(picks.rows, picks.problems.searchsorted(np.arange(1, len(counts))))

    def _floors(self, centers: Array) -> HostArray:
        """Return (batch,) costs that a little more than the trimmed share is likely to reach."""
        if self._sample is None:
            return np.zeros(len(self._switched))
        costs = to_host(nearest_costs(self._sample.block, self._sample.metric, centers)[1])
        expected = self._trim * SAMPLE_ROWS + 1
        place = max(0, SAMPLE_ROWS - math.ceil(expected + MARGIN * math.sqrt(expected)))
        return np.partition(costs, place, axis=1)[:, place]

    def _limits(self, far: FarRows, allowed: HostArray) -> HostArray:
        """Return each problem's `max_cost`."""
        edges = far.problems.searchsorted(np.arange(len(allowed) + 1))
        limits = np.empty(len(allowed))
        for b, weight in enumerate(allowed):
            own = far[edges[b] : edges[b + 1]]
            limits[b] = max_cost(own.costs, own.weights if self._source.weighted else None, weight)
        return limits

    def _replace_trimmed(self, new: FarRows) -> None:
        """Bring the sums up to date from the rows that have come, gone or changed their label."""
        old = new[:0] if self._trimmed is None else self._trimmed
        n = self._source.shape[1]
        places = [rows.problems * n + rows.rows for rows in (old, new)]
        if self._trimmed is not None:
            switched = np.setxor1d(places[0], places[1], assume_unique=True) // n
            self._switched = self._switched + np.bincount(switched, minlength=len(self._switched))
        before = places[0] * self._k + old.labels
        after = places[1] * self._k + new.labels
        self._sums = self._sums + self._total(new[~np.isin(after, before, assume_unique=True)])
        self._sums = self._sums - self._total(old[~np.isin(before, after, assume_unique=True)])
        self._trimmed = new

    def _total(self, far: FarRows) -> Array:
        """Return the `Totals.sums` of these rows, or 0 if there are none."""
        if not len(far.rows):
            return 0
        source = self._source
        batch, _, d = source.shape
        slots = np.arange(len(far.rows)) - far.problems.searchsorted(far.problems)
        shape = (batch, int(slots.max()) + 1)
        # Problems with fewer rows are filled up with rows of a spare cluster.
        rows = np.zeros(shape, np.int64)
        labels = np.full(shape, self._k, np.int32)
        weights = np.zeros(shape)
        rows[far.problems, slots] = far.rows
        labels[far.problems, slots] = far.labels
        weights[far.problems, slots] = far.weights
        total: Array = 0
        step = max(1, TAKEN_VALUES // (batch * d))
        for start in range(0, shape[1], step):
            span = slice(start, start + step)
            X = source.take(rows[:, span])
            own = to_device_of(weights[:, span].copy(), X) if source.weighted else None
            block = replace(source.block, X=X, weights=own, limit=None)
            totaller = source.metric.kernels.totaller(block, self._k + 1)
            sums = totaller.total(to_device_of(labels[:, span].copy(), X))
            total = total + namespace(X).sum(sums[:, :, : self._k, ...], axis=0, keepdims=True)
        return total

    def _tally(self, far: FarRows, values: HostArray | None) -> HostArray:
        """Return the (batch, k) sums of `values` over each cluster's rows, or their numbers."""
        cells = far.problems * self._k + far.labels
        return np.bincount(cells, values, len(self._switched) * self._k).reshape(-1, self._k)
