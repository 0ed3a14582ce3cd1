"""The assignment rule of trimmed k-means: the farthest share of the weight joins no cluster.

Each step labels all rows as usual, and then takes the exact sums of the farthest from the totals.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, among, namespace, to_device_of, to_host
from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.coverage import nearest_costs
from gpukmeans.data.sources.far_rows import FarRows, max_cost
from gpukmeans.data.sources.ranking import leaders
from gpukmeans.data.sources.weights import weighted
from gpukmeans.kernels.contract import Report, Totals, Update

# Only rows that cost more than a floor are ranked. A sample of this many gives the floor, which
# changes nothing but the time; a source of under four times as many has all its rows ranked.
SAMPLE_ROWS = 2048
MARGIN = 4.0  # standard errors; with less the floor is more often too high, which costs a pass
GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread the sample evenly, yet follow no period
TAKEN_VALUES = 2**20  # fetched at once: more take memory, and fewer read a file more often


class _Members(NamedTuple):
    """Labelled rows in order, as compactly as half of all rows need."""

    keys: HostArray  # `FarRows.places` × k + label
    weights: HostArray | None

    def without(self, other: _Members) -> _Members:
        """Return the rows that `other` lacks, or labels otherwise."""
        own = ~among(self.keys, other.keys)
        return _Members(self.keys[own], None if self.weights is None else self.weights[own])


class TrimmedAssignment:
    """The `Assignment` that leaves out up to the share `trim` of each problem's weight."""

    labels = None  # the final pass finds them, with the model's radius
    _kept: tuple[HostArray, HostArray]  # places and weighted costs of ranked rows not trimmed
    _costs: HostArray  # (batch, k) of all rows that are not

    def __init__(self, source: Source, k: int, trim: float) -> None:
        self._source = source
        self._k = k
        self._trim = trim
        self._nearest = source.assignment(k)
        self._updater = source.metric.updater(source.block, k)
        self._allowed: HostArray | None = None  # (batch,) weights
        self._trimmed: _Members | None = None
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
        self._replace_trimmed(self._farthest(centers, self._allowed))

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
        places, labels = np.divmod(self._trimmed.keys, self._k)
        return self._nearest.sizes(weights) - self._tally(places, labels, None)

    def costliest(self, centers: Array, counts: HostArray) -> list[HostArray]:
        places, costs = self._kept
        problems, rows = np.divmod(places[costs > 0], self._source.shape[1])
        picks = leaders(problems, costs[costs > 0], counts)
        return np.split(rows[picks], problems[picks].searchsorted(np.arange(1, len(counts))))

    def _farthest(self, centers: Array, allowed: HostArray) -> _Members:
        """Return the rows to trim, and keep what the others cost."""
        far, near = self._nearest.far_rows(centers, self._floors(centers))
        beyond = self._beyond(far, allowed)
        if beyond is None:
            del far
            far, near = self._nearest.far_rows(centers, np.zeros(len(allowed)))
            beyond = self._beyond(far, allowed)
            assert beyond is not None
        kept = far[~beyond]
        costs = weighted(kept.costs, kept.weights)
        self._kept = kept.places, costs
        self._costs = near + self._tally(kept.places, kept.labels, costs)
        keys = far.places[beyond]
        keys *= self._k
        keys += far.labels[beyond]
        return _Members(keys, None if far.weights is None else far.weights[beyond])

    def _floors(self, centers: Array) -> HostArray:
        """Return (batch,) costs that a little more than the trimmed share is likely to reach."""
        if self._sample is None:
            return np.zeros(len(self._switched))
        costs = to_host(nearest_costs(self._sample.block, self._sample.metric, centers)[1])
        expected = self._trim * SAMPLE_ROWS + 1
        place = max(0, SAMPLE_ROWS - math.ceil(expected + MARGIN * math.sqrt(expected)))
        return np.partition(costs, place, axis=1)[:, place]

    def _edges(self, places: HostArray, each: int = 1) -> HostArray:
        """Return where each problem starts and ends among sorted `places`, `each` to a row."""
        batch, n, _ = self._source.shape
        return places.searchsorted(np.arange(batch + 1) * (n * each))

    def _beyond(self, far: FarRows, allowed: HostArray) -> HostArray | None:
        """Return which rows cost more than their problem's `max_cost`, unless too few are far."""
        edges = self._edges(far.places)
        beyond = np.empty(len(far.places), bool)
        for b, weight in enumerate(allowed):
            span = slice(edges[b], edges[b + 1])
            own = far[span]
            limit = max_cost(own.costs, own.weights, weight)
            if math.isnan(limit):
                return None
            beyond[span] = own.costs > limit
        return beyond

    def _replace_trimmed(self, new: _Members) -> None:
        """Bring the sums up to date from the rows that have come, gone or changed their label."""
        old, self._trimmed = self._trimmed, new
        if old is None:
            self._sums = self._total(new)
            return
        come, gone = new.without(old), old.without(new)
        self._sums = self._sums + self._total(come) - self._total(gone)
        places = come.keys // self._k, gone.keys // self._k
        for own, other in (places, places[::-1]):
            self._switched = self._switched + np.diff(self._edges(own[~among(own, other)]))

    def _total(self, members: _Members) -> Array:
        """Return the `Totals.sums` of these rows, or 0 if there are none."""
        source = self._source
        batch, n, d = source.shape
        edges = self._edges(members.keys, self._k)
        most = int(np.diff(edges).max())
        total: Array = 0
        step = max(1, TAKEN_VALUES // (batch * max(d, 4)))  # indices outweigh a shorter row
        for start in range(0, most, step):
            index = edges[:-1, None] + np.arange(start, min(start + step, most))
            places, labels = np.divmod(members.keys.take(index, mode="clip"), self._k)
            # Problems with fewer rows are filled up with rows of a spare cluster.
            labels[index >= edges[1:, None]] = self._k
            X = source.take(places % n)
            own = members.weights
            own = None if own is None else to_device_of(own.take(index, mode="clip"), X)
            block = replace(source.block, X=X, weights=own, limit=None)
            totaller = source.metric.kernels.totaller(block, self._k + 1)
            sums = totaller.total(to_device_of(labels.astype(np.int32), X))
            total = total + namespace(X).sum(sums[:, :, : self._k, ...], axis=0, keepdims=True)
        return total

    def _tally(self, places: HostArray, labels: HostArray, values: HostArray | None) -> HostArray:
        """Return the (batch, k) sums of `values` over each cluster's rows, or their numbers."""
        batch, n, _ = self._source.shape
        cells = places // n * self._k + labels
        return np.bincount(cells, values, batch * self._k).reshape(batch, self._k)
