"""What a model can be asked about each row."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, namespace, to_device_of
from gpukmeans.data.sources.blocks import zero_rows
from gpukmeans.kernels.contract import Block
from gpukmeans.metrics.base import Metric

# From the metric, some rows and the centres, arrays that start with the axes (batch, rows).
Query = Callable[[Metric, Block, Array], tuple[Array, ...]]


def distances(dtype: str, metric: Metric, block: Block, centers: Array) -> tuple[Array]:
    """Return each row's distance to every centre."""
    return (metric.distances(block, centers, getattr(namespace(centers), dtype)),)


def nearest(count: int, dtype: str) -> Query:
    """Return the query for the indices and distances of each row's `count` nearest centres."""
    if count == 1:
        return Labelling(True, functools.partial(_with_distance, dtype))
    return functools.partial(_ranked, count, dtype)


def _ranked(
    count: int, dtype: str, metric: Metric, block: Block, centers: Array
) -> tuple[Array, Array]:
    return metric.nearest(block, centers, count, getattr(namespace(centers), dtype))


@dataclass(frozen=True)
class Labelling:
    """A query whose answer follows from each row's label, and if `costed` its `Distance.costs`."""

    costed: bool
    finish: Callable[..., tuple[Array, ...]]  # of the metric and those arrays

    def __call__(self, metric: Metric, block: Block, centers: Array) -> tuple[Array, ...]:
        """Label the rows, and finish."""
        return self.finish(metric, *metric.labelled(block, centers, self.costed))


def _alone(metric: Metric, labels: Array) -> tuple[Array]:
    return (labels,)


def _with_inertia(metric: Metric, labels: Array, costs: Array) -> tuple[Array, Array]:
    share = metric.inertia_share
    return labels, costs if share == 1 else costs * share


def _with_loss(metric: Metric, labels: Array, costs: Array) -> tuple[Array, Array]:
    return labels, metric.distance.from_costs(costs)


def _with_distance(dtype: str, metric: Metric, labels: Array, costs: Array) -> tuple[Array, Array]:
    xp = namespace(costs)
    return labels[..., None], xp.astype(metric.distance.from_costs(costs), getattr(xp, dtype))[
        ..., None
    ]


labels = Labelling(False, _alone)
# With what each row adds to the inertia at a weight of 1.
labels_and_costs = Labelling(True, _with_inertia)
# Likewise for medoids, whose inertia adds up distances.
labels_and_distances = Labelling(True, _with_loss)


def directionless(metric: Metric, block: Block, centers: Array) -> tuple[Array]:
    """Return which rows are all zero."""
    return (zero_rows(block.X),)


def with_zero_rows(
    answer: tuple[Array, ...], rows: Array, prices: HostArray | None = None
) -> tuple[Array, ...]:
    """Return a cosine query's `answer` with the zero `rows` at distance 1 from every centre.

    Its integers are indices, which the tie or the `prices` put in order. The rest are distances.
    """
    zero = zero_rows(rows)
    xp = namespace(zero)
    results = []
    for result in answer:
        tied = xp.ones(1, dtype=result.dtype)
        if xp.isdtype(result.dtype, "integral"):
            count = math.prod(result.shape[2:])
            order = np.arange(count)[None] if prices is None else prices.argsort(stable=True)
            order = order[:, :count].astype(np.int32).reshape(-1, 1, *result.shape[2:])
            tied = to_device_of(order, result)
        results.append(xp.where(zero if result.ndim == 2 else zero[..., None], tied, result))
    return tuple(results)


def without_rows(answer: tuple[Array, ...], left_out: Array) -> tuple[Array, ...]:
    """Return `answer` with no centre for the (batch, rows) that are `left_out`.

    Their indices are −1, their distances NaN, and what they add to the inertia 0.
    """
    xp = namespace(left_out)
    results = []
    for result in answer:
        blank = xp.zeros(1, dtype=result.dtype)
        if xp.isdtype(result.dtype, "integral"):
            blank -= 1
        elif result.ndim > 2:
            blank += math.nan
        mask = left_out if result.ndim == 2 else left_out[..., None]
        results.append(xp.where(mask, blank, result))
    return tuple(results)
