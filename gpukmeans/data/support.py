"""What each function needs of the rows and the metric. Only what has no meaning is refused."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Flag, auto

from gpukmeans.backend.errors import Argument, Message, Part
from gpukmeans.data.categories import Category
from gpukmeans.metrics.base import Metric


class Needs(Flag):
    """What a function cannot do without."""

    NOTHING = 0
    COORDINATES = auto()  # and not only distances
    MEANS = auto()  # centres that follow from their clusters' sums
    DENSE = auto()  # rows, since it has no sparse kernels
    LOCAL = auto()  # rows that this process reads, and not Dask's workers
    WHOLE = auto()  # all rows in memory at once


def check_support(function: str, needs: Needs, metric: Metric, scale: str | None = None) -> None:
    """Refuse a metric that `function` or `scale` has no meaning in."""
    asked = Argument("metric", metric.name)
    if scale is not None and not metric.scalable:
        raise ValueError(
            Message(asked, " cannot be used with ", Argument("scale", scale), ". Leave scale out.")
        )
    if metric.takes_distances and Needs.COORDINATES in needs:
        raise ValueError(
            f"{function} cannot be used with {asked}: it needs columns, and X holds only "
            "distances. To cluster those, use fit_medoids or KMedoids."
        )
    if Needs.MEANS in needs and not metric.distance.squared:
        raise ValueError(
            f"{function} cannot be used with {asked}, whose centres no running sum gives. "
            "Use fit, or metric='euclidean' or 'cosine'."
        )


def check_column_step(
    metric: Metric, scale: str | None, missing: str, trim: float, categories: Sequence[Category]
) -> None:
    """Refuse a treatment of the columns that has no meaning in `metric`."""
    gaps = Argument("missing", missing)
    refusals: list[tuple[bool, Part]] = [
        (scale == "power" and metric.view.unit, Argument("scale", scale)),
        (missing != "error" and metric.takes_distances, gaps),
        (missing == "mean" and not metric.scalable, gaps),
        (missing == "partial" and not metric.centers_are_means, gaps),
        (trim > 0 and not metric.distance.squared, Argument("trim", trim)),
        (bool(categories) and not metric.scalable, "a category"),
    ]
    for refused, asked in refusals:
        if refused:
            chosen = Argument("metric", metric.name)
            advice = Message(". Leave that out, or use ", Argument("metric", "euclidean"), ".")
            raise ValueError(Message(chosen, " cannot be used with ", asked, advice))
