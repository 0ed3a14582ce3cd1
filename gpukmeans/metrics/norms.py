"""What Manhattan and Chebyshev share: no product measures them, and no mean minimises them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, dense_copy, dtype_name, to_device_of, to_host
from gpukmeans.kernels.contract import Block, Report, Totals, Update
from gpukmeans.kernels.generic.norms import NormPasses, NormSeedCosts, RowTotals, whole_scale
from gpukmeans.kernels.generic.seeds import greedy_seeds
from gpukmeans.kernels.rounding import sq_shifts
from gpukmeans.metrics.base import Metric


class NormMetric(Metric):
    """A cost is the distance itself, not its square, so outliers count for less."""

    pass_cost = 4

    def label(self, X: Array, centers: Array, costed: bool) -> None:
        return None

    def assigner(self, block: Block, k: int) -> NormPasses:
        return self.kernels.norm_passes(self.distance, block, k)

    def greedy_seeds(
        self, block: Block, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
    ) -> Array:
        costs = NormSeedCosts(self.assigner(block, len(uniforms) + 1))
        return greedy_seeds(costs, to_device_of(first, block.X), uniforms, tick)

    def nearest(self, block: Block, centers: Array, count: int, dtype: Any) -> tuple[Array, Array]:
        return self.assigner(block, centers.shape[1]).nearest(centers, count, dtype)


class NormUpdater(ABC):
    """An `Updater` that passes over clusters that it has placed, and that have not changed."""

    def __init__(self, block: Block, k: int) -> None:
        self._versions = np.full((block.X.shape[0], k), -1)  # at which each was last placed
        self._placed: Array | None = None

    @abstractmethod
    def move(
        self,
        passes: NormPasses,
        centers: Array,
        scale: HostArray,
        costs: HostArray,
        changed: HostArray,
        replaced: HostArray,
    ) -> Array:
        """Return new centres for the clusters whose `scale` is not 0, and that now cost `costs`.

        Clusters that have `changed` have other rows, or a centre that the caller has `replaced`.
        """

    def __call__(self, totals: Totals, centers: Array, running: HostArray) -> Update:
        """Move the centres of running problems to where their clusters cost least."""
        passes = cast("RowTotals", totals).passes
        weights, potentials = passes.totals(centers)
        moved = to_host(totals.moved).copy()
        if running.any():
            new = self._place(passes, centers, running, weights, potentials)
            shifts = to_host(sq_shifts(new, centers))
        else:
            new = dense_copy(centers, dtype_name(centers))
            shifts = np.zeros_like(weights)
        report = Report(weights, shifts, potentials, moved)
        return Update(new, to_device_of(running & ~weights.all(axis=1), centers), lambda: report)

    def _changes(
        self, passes: NormPasses, centers: Array
    ) -> tuple[HostArray, HostArray, HostArray]:
        """Return the clusters' versions, which changed, and which the caller gave a new centre."""
        versions = to_host(passes.versions).reshape(self._versions.shape)
        replaced = self._versions < 0
        if self._placed is not None:
            replaced |= to_host(passes.xp.any(centers != self._placed, axis=2))
        return versions, replaced | (versions != self._versions), replaced

    def _place(
        self,
        passes: NormPasses,
        centers: Array,
        running: HostArray,
        weights: HostArray,
        potentials: HostArray,
    ) -> Array:
        versions, changed, replaced = self._changes(passes, centers)
        # A cluster that costs nothing is empty, or lies on its centre.
        scale = whole_scale(weights) * (running[:, None] & (potentials > 0))
        new = self.move(passes, centers, scale, potentials, changed, replaced)
        self._placed = dense_copy(new, dtype_name(centers))
        self._versions = np.where(running[:, None], versions, -1)
        return dense_copy(self._placed, dtype_name(centers))
