"""The arguments that say what is clustered, and where: checked once for every front end."""

from __future__ import annotations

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
from gpukmeans.data.kinds import as_input
from gpukmeans.data.kinds.base import Input, Setup
from gpukmeans.data.kinds.dense import DenseInput
from gpukmeans.data.scaling import SCALES
from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.blocks import NUMBERED, NoDirectionError, check_directions
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.data.sources.precomputed import matrix_source
from gpukmeans.data.support import Needs, check_support
from gpukmeans.kernels.choice import KERNELS
from gpukmeans.metrics import metric_named


@dataclass
class Problem:
    """Rows with their weights, and how distances between them are measured."""

    data: Input
    weights: Array | None
    setup: Setup
    scale: str | None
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
            yield source

    @contextmanager
    def whole_source(self, k: int, passes: int) -> Iterator[MemorySource]:
        """As `source`, for a function that takes only rows in memory and needs them all at once."""
        with self.source(k, passes, whole=True) as source:
            yield source.subset(None)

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
    sample_weight: Any = None,
    kernels: str = "auto",
    memory_limit: int | str | None = None,
) -> Problem:
    """Check these arguments of `function`, which are as in `fit`, and find the scaling.

    That takes a pass over X, so check the function's other arguments first.
    """
    data = as_input(X)
    chosen = metric_named(metric)
    validation.check_option(kernels, "kernels", KERNELS)
    if scale is not None:
        validation.check_option(scale, "scale", SCALES)
    check_support(function, needs, chosen, scale)
    chosen.check_columns(data.shape[2], data.columns)
    data = data.suited(needs, chosen, scale is not None)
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
    setup = Setup(data.choose_gpu(device), kernels, chosen, chosen.view, limit)
    if scale is not None:
        with working_on(setup.gpu):
            offset, spread = data.scaling(scale, weights, setup)
        view = replace(chosen.view, offset=offset, spread=spread)
        if whole and isinstance(data, DenseInput):
            view = data.narrowed(view)
        setup = replace(setup, view=view)
    return Problem(data, weights, setup, scale)
