"""The rows that lie farthest from their centres, which `trim=` leaves out."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, download, namespace, to_device_of
from gpukmeans.data.sources.tallies import cluster_sums
from gpukmeans.data.sources.weights import weighted

SLACK = 1 + 1e-12  # so that 0.29 of 100 rows is 29, whichever way the product is rounded


@dataclass(frozen=True)
class FarRows:
    """Some rows of a batch, in order. All figures are (m,) and on the host."""

    places: HostArray  # problem × n + row
    labels: HostArray
    costs: HostArray  # at a weight of 1
    weights: HostArray | None = None

    def __getitem__(self, which: HostArray | slice) -> FarRows:
        """Return some of the rows."""
        return FarRows(*(figures[which] for figures in self._figures))

    @classmethod
    def joined(cls, pieces: Sequence[FarRows]) -> FarRows:
        """Return the rows of all the pieces."""
        return cls(*map(np.concatenate, zip(*(piece._figures for piece in pieces), strict=True)))

    @property
    def _figures(self) -> list[HostArray]:
        return [figures for figures in vars(self).values() if figures is not None]


def far_rows(
    labels: Array, costs: Array, weights: Array | None, floors: HostArray, k: int, first: int = 0
) -> tuple[FarRows, HostArray]:
    """Return the rows whose `costs` reach the (batch,) `floors`, and what all others cost.

    That is a (batch, k) weighted sum for each cluster. Rows count from `first`. It spoils `costs`.
    """
    xp = namespace(costs)
    far = costs >= to_device_of(floors[:, None], costs)
    (places,) = xp.nonzero(xp.reshape(far, (-1,)))
    figures = [labels, costs] if weights is None else [labels, costs, weights]
    picked = [xp.take(xp.reshape(figure, (-1,)), places) for figure in figures]
    costs[far] = 0.0
    near = cluster_sums(labels, weighted(costs, weights), k)
    places += first
    near, *found = download(near, places, *picked)
    return FarRows(*found), near


def max_cost(costs: HostArray, weights: HostArray | None, allowed: float) -> float:
    """Return the least of the costs beyond which rows weigh at most `allowed`, or NaN if all do.

    Rows that tie at that cost are all kept, so that the cost alone tells which rows are trimmed.
    """
    allowed *= SLACK
    if weights is None:
        place = len(costs) - 1 - int(allowed)
        return float(np.partition(costs, place)[place]) if place >= 0 else np.nan

    def weight_beyond(cost: float) -> float:
        return float(np.einsum("i,i", weights, costs > cost))

    if weight_beyond(-np.inf) <= allowed:
        return np.nan
    ordered = np.sort(costs)  # ranking the weights too would take four times the memory
    place = bisect.bisect_left(ordered, True, key=lambda cost: weight_beyond(cost) <= allowed)
    return float(ordered[place])
