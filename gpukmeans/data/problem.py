"""The arguments that say what is clustered, and where: checked once for every front end."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, to_host
from gpukmeans.backend.devices import move, working_on
from gpukmeans.backend.errors import Argument, Message
from gpukmeans.data import queries, validation
from gpukmeans.data.budget import check_fit_fits, check_limbs_fit
from gpukmeans.data.categories import categories_of
from gpukmeans.data.column_step import learn_view
from gpukmeans.data.gaps import MISSING, without_gaps
from gpukmeans.data.kinds import as_input
from gpukmeans.data.kinds.base import Input, Setup
from gpukmeans.data.kinds.dense import DenseInput
from gpukmeans.data.scaling import SCALES
from gpukmeans.data.sources.base import AssignmentRule, Source, nearest_center
from gpukmeans.data.sources.blocks import NUMBERED, NoDirectionError, check_directions
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.data.sources.precomputed import matrix_source
from gpukmeans.data.sources.trimmed import TrimmedAssignment
from gpukmeans.data.support import Needs, check_column_step, check_support
from gpukmeans.kernels.choice import KERNELS
from gpukmeans.metrics import metric_named
from gpukmeans.metrics.partial import Partial


@dataclass
class Problem:
    """Rows with their weights, and how distances between them are measured."""

    data: Input
    weights: Array | None
    setup: Setup
    scale: str | None
    skipped: HostArray | None = None  # (batch, n) any rows whose weight `missing` made 0
    # (batch, n) the rows that have no direction under cosine, once a source has met one. Looking
    # for them beforehand would cost every fit a pass.
    directionless: HostArray | None = field(default=None, init=False)

    @property
    def pulls(self) -> Array | None:
        """The weights with which rows draw centres. A row with no direction has none."""
        if self.directionless is None:
            return self.weights
        return np.where(self.directionless, 0.0, self._host_weights())

    @property
    def assign(self) -> AssignmentRule:
        """The loop's `Rules.assign`."""
        trim = self.setup.trim
        return functools.partial(TrimmedAssignment, trim=trim) if trim else nearest_center

    @property
    def fixed_inertia(self) -> HostArray | float:
        """The (batch,) inertia of the rows with no direction, which a source's figures lack."""
        if self.directionless is None:
            return 0.0
        inertia: HostArray = np.where(self.directionless, self._host_weights(), 0.0).sum(axis=1)
        return inertia

    @contextmanager
    def source(self, k: int, passes: int, whole: bool = False) -> Iterator[Source]:
        """Yield the source (see `Input.source`), with its GPU current."""
        data, setup = self.data, self.setup
        with working_on(setup.gpu), ExitStack() as stack:
            check_fit_fits(data.shape, k, setup.gpu, labelled=data.kind != "dask")
            if setup.metric.takes_distances:
                assert isinstance(data, DenseInput)
                yield matrix_source(
                    move(data.rows, setup.gpu), self.weights, setup.metric, data.naming
                )
                return
            source = None
            with suppress(NoDirectionError):
                source = stack.enter_context(data.source(self.weights, setup, k, passes, whole))
            if source is None:
                self._find_directionless()
                setup = setup.keeping_zeros()
                source = stack.enter_context(data.source(self.pulls, setup, k, passes, whole))
            if not source.streamed:  # a stream has allowed for them
                check_limbs_fit(
                    data.shape, k, source.subset(None).block.grid.limbs, setup.memory_limit
                )
            if setup.trim:
                source.stats = replace(source.stats, variance=self._trimmed_variance(source))
            elif isinstance(source.metric, Partial):
                variance = source.metric.column_variance(source.stats)
                source.stats = replace(source.stats, variance=variance)
            yield source

    @contextmanager
    def whole_source(self, k: int, passes: int) -> Iterator[MemorySource]:
        """As `source`, for a function that takes only rows in memory and needs them all at once."""
        with self.source(k, passes, whole=True) as source:
            yield source.subset(None)

    def _trimmed_variance(self, source: Source) -> HostArray:
        """Return about the mean column variance without the outliers, which would swell `tol`."""
        middle = source.place(source.stats.origin[:, None])
        assignment = self.assign(source, 1)
        assignment.step(middle)
        weights = assignment.update(middle, np.zeros(source.shape[0], bool)).report().weights
        cost = assignment.inertia(middle)[0] / weights[:, 0]
        variance: HostArray = source.metric.variance(cost, source.shape[2])
        return variance

    def _find_directionless(self) -> None:
        batch, _, d = self.data.shape
        view = self.setup.view
        center = view.undo(np.ones((batch, 1, d)), "float64")
        pieces = self.data.answers(queries.directionless, center, self.setup)
        self.directionless = np.concatenate([to_host(found) for (found,) in pieces], axis=1)
        directed = ~self.directionless & (self._host_weights() > 0)
        naming = self.data.naming if isinstance(self.data, DenseInput) else NUMBERED
        check_directions(directed, self.scale is not None, naming)

    def _host_weights(self) -> HostArray | float:
        return 1.0 if self.weights is None else to_host(self.weights)


def make_problem(
    function: str,
    X: Any,
    needs: Needs = Needs.COORDINATES,
    *,
    device: str | None = None,
    metric: str = "euclidean",
    scale: str | None = None,
    missing: str = "error",
    trim: float = 0.0,
    takes_partial: bool = False,
    sample_weight: Any = None,
    kernels: str = "auto",
    memory_limit: int | str | None = None,
) -> Problem:
    """Check these arguments of `function`, which are as in `fit`, and learn the view of the rows.

    That takes passes over X, so check the function's other arguments first. A function that
    `takes_partial` reaches the rows only through the source's metric, and one that passes `trim`
    gives `Problem.assign` to its loop.
    """
    data = as_input(X)
    chosen = metric_named(metric)
    validation.check_option(kernels, "kernels", KERNELS)
    if scale is not None:
        validation.check_option(scale, "scale", SCALES)
    validation.check_option(missing, "missing", MISSING)
    if missing == "partial" and not takes_partial:
        raise ValueError(
            f"{function} cannot be used with missing='partial'. Use missing='mean' or 'skip', "
            "or fit."
        )
    trim = validation.check_trim(trim)
    check_support(function, needs, chosen, scale)
    check_column_step(chosen, scale, missing, trim, categories_of(data.columns))
    chosen.check_columns(data.shape[2], data.columns)
    data = data.suited(needs, chosen, scale is not None or missing != "error" or trim > 0)
    if chosen.takes_distances and data.shape[1] != data.shape[2]:
        raise ValueError(
            f"X has shape {data.shape[1:]}, but metric={metric!r} takes a square matrix. Pass "
            "the distance from each row to each other, or name the metric of these rows."
        )
    limit = validation.check_bytes(memory_limit)
    weights = data.check_weights(sample_weight)
    whole = Needs.WHOLE in needs or not chosen.distance.squared
    if whole:
        data = data.in_memory(
            limit, function if Needs.WHOLE in needs else Message(Argument("metric", metric))
        )
    elif scale == "robust":
        data = data.in_memory(limit, Message(Argument("scale", "robust")))
    setup = Setup(
        data.choose_gpu(device), kernels, chosen, chosen.view, limit, missing=missing, trim=trim
    )
    skipped = None
    if scale is not None or missing != "error":
        with working_on(setup.gpu):
            if missing in ("skip", "partial"):
                weights, skipped = without_gaps(data.moments(None, setup), weights, missing)
            view = learn_view(data, weights, setup, scale)
        if whole and scale is not None and isinstance(data, DenseInput):
            view = data.narrowed(view)
        setup = replace(setup, view=view)
    return Problem(data, weights, setup, scale, skipped)
