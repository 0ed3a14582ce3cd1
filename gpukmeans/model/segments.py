"""What is known of each cluster's rows, for the profile's table, its chart and the report.

Arrays of k + 1 figures have one for each cluster, and a last one for all their rows together.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.data.categories import categories_of, is_encoded
from gpukmeans.data.kinds.base import Input, Setup
from gpukmeans.model.statistics import Figures, column_figures


@dataclass(frozen=True)
class Numbers:
    """A column of numbers, with its part of the `Figures`."""

    name: str
    means: HostArray
    medians: HostArray
    spreads: HostArray
    contrasts: HostArray
    whole: bool
    binary: bool
    centers: HostArray | None  # (k,) the model's, if it uses the column
    is_feature: bool


@dataclass(frozen=True)
class Values:
    """A category, with the (k + 1, values) share of the rows that have each of its values."""

    name: str
    values: tuple[str, ...]
    shares: HostArray
    is_feature: bool = False

    @classmethod
    def counted(cls, name: str, values: Sequence[str], totals: HostArray) -> Values:
        """Return the category whose values have these (k, values) weights in the clusters."""
        totals = np.vstack([totals, totals.sum(axis=0)])
        sums = totals.sum(axis=1, keepdims=True)
        return cls(name, tuple(values), totals / np.where(sums > 0, sums, np.nan))

    @property
    def top(self) -> HostArray:
        """The (k + 1,) commonest values, the first on a tie."""
        top: HostArray = self.shares.argmax(axis=1)
        return top

    @property
    def contrasts(self) -> HostArray:
        """The (k, values) shares, less those among all rows."""
        contrasts: HostArray = self.shares[:-1] - self.shares[-1]
        return contrasts


@dataclass(frozen=True)
class Segments:
    """The clusters' (k,) sizes, their weights if the rows have any, and their columns."""

    sizes: HostArray
    weights: HostArray | None
    n_unlabelled: int
    columns: tuple[Numbers | Values, ...] = ()

    @classmethod
    def of(cls, labels: HostArray, weights: HostArray | None, k: int) -> Segments:
        """Return the clusters of these labels, as yet without columns."""
        counts = np.bincount(labels + 1, minlength=k + 1)
        totals = None if weights is None else np.bincount(labels + 1, weights, k + 1)[1:]
        return cls(counts[1:], totals, int(counts[0]))

    def with_columns(self, data: Input, labels: HostArray, weights: HostArray | None) -> Segments:
        """Return the clusters with the columns of `data` too, which the model does not use."""
        zeros = np.zeros((len(self.sizes), data.shape[2]))
        figures = column_figures(data, labels, weights, zeros, Setup())
        return replace(self, columns=self.columns + _columns(data.columns or (), figures, None))


def measure_segments(
    data: Input,
    names: Sequence[str],
    labels: HostArray,
    weights: HostArray | None,
    centers: HostArray,
    setup: Setup,
) -> Segments:
    """Return the clusters that these (n,) labels and (k, d) centres give the features `data`."""
    figures = column_figures(data, labels, weights, centers, setup)
    middles = figures.means[:-1] if setup.metric.view.unit else centers  # a direction has no units
    found = Segments.of(labels, weights, len(centers))
    return replace(found, columns=_columns(names, figures, middles))


def _columns(
    names: Sequence[str], figures: Figures, centers: HostArray | None
) -> tuple[Numbers | Values, ...]:
    is_feature = centers is not None
    found: dict[int, Numbers | Values] = {
        category.start: Values(
            category.name, category.values, figures.means[:, category.span], is_feature
        )
        for category in categories_of(names)
    }
    for j in np.flatnonzero(~is_encoded(names, len(names))).tolist():
        own = {field: values[..., j] for field, values in vars(figures).items()}
        middles = None if centers is None else centers[:, j]
        found[j] = Numbers(names[j], **own, centers=middles, is_feature=is_feature)
    return tuple(found[j] for j in sorted(found))
