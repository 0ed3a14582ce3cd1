"""The arguments that say what is clustered, and where: checked once for every front end."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from gpukmeans import validation
from gpukmeans.algorithms.scaling import SCALES
from gpukmeans.arrays import Array
from gpukmeans.budget import check_fit_fits
from gpukmeans.devices import working_on
from gpukmeans.inputs import take_in
from gpukmeans.inputs.base import Input, Setup
from gpukmeans.kernels.choice import KERNELS, METRICS
from gpukmeans.kernels.views import View
from gpukmeans.sources.base import Source
from gpukmeans.sources.memory import MemorySource
from gpukmeans.support import check_places, check_support


@dataclass(frozen=True)
class Problem:
    """Rows with their weights, and how distances between them are measured."""

    data: Input
    weights: Array | None
    setup: Setup
    scale: str | None

    @contextmanager
    def source(self, k: int, passes: int, whole: bool = False) -> Iterator[Source]:
        """Yield the source (see `Input.source`), with its GPU current."""
        data, setup = self.data, self.setup
        with working_on(setup.gpu):
            check_fit_fits(data.shape, k, setup.gpu, labelled=data.kind != "dask")
            with data.source(self.weights, setup, k, passes, whole) as source:
                yield source

    @contextmanager
    def whole_source(self, k: int, passes: int) -> Iterator[MemorySource]:
        """As `source`, for a function that takes only rows in memory and needs them all at once."""
        with self.source(k, passes, whole=True) as source:
            assert isinstance(source, MemorySource)
            yield source


def pose(
    function: str,
    X: Any,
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
    data = take_in(X)
    validation.check_option(metric, "metric", METRICS)
    validation.check_option(kernels, "kernels", KERNELS)
    if scale is not None:
        validation.check_option(scale, "scale", SCALES)
    check_support(function, data.kind, metric=metric, scale=scale)
    check_places(metric, data.shape[2], data.columns)
    view, limit = View.for_metric(metric), validation.check_bytes(memory_limit)
    setup = Setup(data.choose_gpu(device), kernels, metric, view, limit)
    weights = data.check_weights(sample_weight)
    if scale is not None:
        with working_on(setup.gpu):
            setup = replace(setup, view=View(*data.scaling(scale, weights, setup), view.unit))
    return Problem(data, weights, setup, scale)
