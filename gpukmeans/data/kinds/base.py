"""What the front ends may ask of X, whatever its kind."""

from __future__ import annotations

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import (
    HOST_TILE,
    Array,
    HostArray,
    namespace,
    over_rows,
    to_device_of,
    to_host,
)
from gpukmeans.backend.devices import choose_gpu, working_on
from gpukmeans.data import queries, validation
from gpukmeans.data.budget import Sizes, check_answer_fits
from gpukmeans.data.gaps import skipped_rows
from gpukmeans.data.moments import Columns
from gpukmeans.data.prices import PricedMetric
from gpukmeans.data.queries import Labelling, Query, with_zero_rows, without_rows
from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.blocks import PLAIN, Naming, NoDirectionError, block_in, checked_stats
from gpukmeans.data.sources.part import Plan
from gpukmeans.data.sources.precomputed import to_medoids
from gpukmeans.data.sources.tallies import tally
from gpukmeans.data.support import Needs
from gpukmeans.kernels.choice import choose_kernels
from gpukmeans.kernels.origin import robust_origin
from gpukmeans.kernels.views import View
from gpukmeans.metrics.base import Metric
from gpukmeans.metrics.euclidean import METRIC as EUCLIDEAN
from gpukmeans.metrics.partial import Partial

# Array calls are slow at distances, so these are worth the fused kernels as soon as a fit is.
DISTANCE_PASSES = 30


@dataclass(frozen=True)
class Setup:
    """Where and how rows are measured."""

    gpu: int | None = None
    kernels: str = "auto"
    metric: Metric = EUCLIDEAN
    view: View = PLAIN
    memory_limit: int | None = None
    prices: HostArray | None = None  # (batch, k) under size limits, in units of inertia
    medoids: HostArray | None = None  # (batch, k) the centres' columns, where X holds distances
    missing: str = "error"  # as in `fit`; the view fills or marks the gaps
    trim: float = 0.0
    max_cost: HostArray | None = None  # (batch,) a row that adds more to the inertia has no label

    @property
    def needs_dense(self) -> bool:
        """Whether sparse rows must be made dense, to be scaled, left out or priced."""
        changed = self.view.spread is not None or self.missing != "error"
        return changed or self.trim > 0 or self.prices is not None

    def metric_for(self, X: Array, k: int, passes: int, n: int | None = None) -> Metric:
        """Return the metric, on kernels for `passes` assignments to k centres of n rows like X."""
        work = passes * self.metric.pass_cost
        kernels = choose_kernels(self.kernels, X, k, work, n)
        marks = self.view.gap_marks
        return self.metric.on(kernels) if marks is None else Partial(kernels, marks)

    def keeping_zeros(self) -> Setup:
        """Return the setup in which a row with no direction is viewed as zeros."""
        return replace(self, view=replace(self.view, keeps_zeros=self.view.unit))

    def answer(
        self, query: Query, X: Array, centers: Array, naming: Naming, n: int | None = None
    ) -> tuple[Array, ...]:
        """Run `query` on some of n rows, on the working device, and centres in the data's units."""
        if self.max_cost is not None and query in (queries.labels, queries.labels_and_costs):
            untrimmed = replace(self, max_cost=None)
            answer = untrimmed.answer(queries.labels_and_costs, X, centers, naming, n)
            answer = without_rows(answer, answer[1] > to_device_of(self.max_cost[:, None], X))
            return answer[:1] if query == queries.labels else answer
        answer = ()
        with suppress(NoDirectionError):
            answer = self._answer(query, X, centers, naming, n)
        answer = answer or self.keeping_zeros()._answer(query, X, centers, naming, n)
        skips = self.missing in ("skip", "partial")
        return without_rows(answer, skipped_rows(X, self.missing)) if skips else answer

    def _answer(
        self, query: Query, X: Array, centers: Array, naming: Naming, n: int | None
    ) -> tuple[Array, ...]:
        labelling = query if isinstance(query, Labelling) else None
        metric = self.metric_for(X, centers.shape[1], 1 if labelling else DISTANCE_PASSES, n)
        kernels = metric.kernels
        if self.prices is not None:
            metric = PricedMetric(metric, self.prices)
        if self.medoids is not None:
            X = centers = to_medoids(X, self.medoids, naming)
        centers = to_device_of(centers, X)
        centers = kernels.view(centers, self.view, "float64") if self.view else centers
        rows = kernels.view(X, self.view, "float64") if self.view else X
        found = metric.label(rows, centers, labelling.costed) if labelling else None
        if labelling and found:
            answer = labelling.finish(self.metric, *found)
        else:
            stats = checked_stats(
                X, self.view, naming, kernels.column_stats(rows, robust_origin(centers))
            )
            answer = query(metric, block_in(stats, rows, None), centers)
        return with_zero_rows(answer, rows, self.prices) if self.view.keeps_zeros else answer


class Input(ABC):
    """The caller's X. Methods that take a `Setup` run with its GPU current."""

    kind: str  # "array", "batch", "sparse", "dataset" or "dask"
    original: Any  # as the caller gave it
    shape: tuple[int, int, int]  # (batch, n, d)
    dtype: str  # of the centres
    batched: bool = False
    columns: tuple[str, ...] | None = None
    on_gpu: bool = False

    def choose_gpu(self, device: str | None) -> int | None:
        """Return the GPU that `device` names for these rows, or None for the CPU."""
        return choose_gpu(device, None)

    def check_weights(self, sample_weight: Any) -> Array | None:
        """Return the weights in the form that the other methods take."""
        return validation.check_weights(sample_weight, self.shape)

    def suited(self, needs: Needs, metric: Metric, scaled: bool) -> Input:
        """Return the same rows in a form that meets these needs, but for `Needs.WHOLE`."""
        return self

    def in_memory(self, limit: int | None, purpose: str) -> Input:
        """Return the input with all its rows at hand, for `purpose`, within `limit` bytes."""
        return self

    def widened(self) -> Input:
        """Return the same rows, to be viewed and measured in float64."""
        wide = copy.copy(self)
        wide.dtype = "float64"
        return wide

    def give_back(self, array: Array) -> Array:
        """Return a result (batch, ...) in the caller's library, less a batch axis that X lacked."""
        return to_host(array)[0]

    def moments(self, weights: Array | None, setup: Setup) -> Columns:
        """Return what measures the columns, a pass at a time."""
        raise NotImplementedError

    @abstractmethod
    def source(
        self, weights: Array | None, setup: Setup, k: int, passes: int, whole: bool = False
    ) -> AbstractContextManager[Source]:
        """Return the viewed rows, ready for about `passes` assignments to k centres.

        With `whole`, the source is a `MemorySource` even if that takes a copy.
        """

    @abstractmethod
    def answer(self, query: Query, centers: Array, setup: Setup) -> tuple[Array, ...]:
        """Return the results of `query` over all rows. See `Setup.answer`."""

    def ask(self, query: Query, centers: Array, setup: Setup, row_bytes: int) -> list[Array]:
        """Return `answer` in the caller's library, unless its `row_bytes` a row cannot fit."""
        with working_on(setup.gpu):
            if self.kind != "dask":
                check_answer_fits(self.shape, row_bytes, setup.gpu if self.on_gpu else None)
            return [self.give_back(result) for result in self.answer(query, centers, setup)]

    def answers(self, query: Query, centers: Array, setup: Setup) -> Iterator[tuple[Array, ...]]:
        """Yield `answer` for one stretch of rows after another."""
        yield self.answer(query, centers, setup)

    def blocks(self, setup: Setup) -> Iterator[tuple[Array, Naming]]:
        """Yield the rows as they are, in (batch, m, d) blocks on the working device."""
        dense = self.suited(Needs.DENSE | Needs.LOCAL, setup.metric, False)
        return dense.blocks(setup)

    def dense_pieces(self, values: int = HOST_TILE) -> Iterator[Array]:
        """Yield one problem's rows where they live, as (m, d) arrays of about that many values."""
        step = max(1, values // self.shape[2])
        for block, _ in self.blocks(Setup(self.choose_gpu(None))):
            m = block.shape[1]
            yield from (block[0, start : min(start + step, m), :] for start in range(0, m, step))

    def glimpse(self, count: int) -> HostArray | None:
        """Return up to `count` rows from all over a single problem, if they are cheap to get."""
        return None

    def plan(self, setup: Setup, k: int, passes: int, naming: Naming) -> Plan:
        """Return the plan of a source in parts."""
        metric = functools.partial(setup.metric_for, k=k, passes=passes, n=self.shape[1])
        return Plan(metric, setup.view, self.working_dtype(setup.view), naming, self.shape[1])

    def totals(
        self, labels: Array, costs: Array, weights: Array | None, k: int
    ) -> tuple[HostArray, HostArray]:
        """Return the (batch,) inertias and (batch, k) sizes from an answer's labels and costs."""
        return self.inertia(costs, weights), to_host(tally(labels, None, k))

    def inertia(self, costs: Array, weights: Array | None) -> HostArray:
        """Return the (batch,) inertias from an answer's costs, which it may weight in place."""
        if weights is not None:
            costs *= to_device_of(weights, costs)
        return to_host(over_rows(namespace(costs).sum, costs))

    def row_sizes(self, stored: int, setup: Setup, dtype: str | None = None) -> Sizes:
        """Return the sizes of a row that takes `stored` bytes, and whose view may have `dtype`."""
        d = setup.view.width(self.shape[2])
        each = np.dtype(dtype or self.working_dtype(setup.view)).itemsize
        return Sizes(stored, d * each * bool(setup.view), d)

    def working_dtype(self, view: View) -> str:
        """Return the dtype of the viewed rows and of the centres during a fit.

        Scaled columns keep float64, since one outlier could leave float32 no digits for the rest.
        So do embedded rows: float32 would move a place on the globe by up to a metre.
        """
        wide = view.embedding or (view.spread is not None and not view.narrow)
        return "float64" if wide else self.dtype


def joined(pieces: Iterable[tuple[Array, ...]], n: int) -> tuple[Array, ...]:
    """Return the answers for consecutive rows as arrays of all n, holding one piece at a time."""
    results: tuple[Array, ...] = ()
    start = 0
    for piece in pieces:
        count = piece[0].shape[1]
        xp = namespace(piece[0])
        if count == n:
            return piece
        results = results or tuple(
            xp.empty((part.shape[0], n, *part.shape[2:]), dtype=part.dtype) for part in piece
        )
        for result, part in zip(results, piece, strict=True):
            result[:, start : start + count, ...] = part
        start += count
    return results
