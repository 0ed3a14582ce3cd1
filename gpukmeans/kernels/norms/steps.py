"""The assigner and the updater that Lloyd's loop drives."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, dense_copy, dtype_name, to_device_of, to_host
from gpukmeans.kernels.contract import Block, Bounds, Report, Totals, Update
from gpukmeans.kernels.generic.norms import NormPasses, whole_scale
from gpukmeans.kernels.norms.chebyshev import Descent
from gpukmeans.kernels.rounding import sq_shifts


@dataclass(frozen=True)
class Members(Totals):
    """No sum of a cluster's rows gives its centre, so `sums` is None and the rows stand in."""

    passes: NormPasses


class NormAssigner:
    """See `Assigner`."""

    def __init__(self, passes: NormPasses) -> None:
        self._passes, self.labels = passes, passes.labels

    def resume(self, labels: Array, bounds: Bounds | None = None) -> None:
        """See `Assigner.resume`."""
        self.labels[...] = labels

    def assign(self, centers: Array) -> None:
        """See `Assigner.assign`."""
        self._passes.label(centers, tracked=False)

    def step(self, centers: Array, unless: Array | None = None) -> Totals:
        """See `Assigner.step`."""
        passes = self._passes
        if unless is None or not passes.xp.any(unless):
            passes.label(centers, tracked=True)
        return Members(None, passes.moved, passes)

    def costs(self, centers: Array) -> Array:
        """See `Assigner.costs`."""
        return self._passes.costs(centers)


class NormUpdater:
    """See `Updater`. It passes over clusters that it has placed, and that have not changed."""

    def __init__(self, block: Block, k: int, metric: str) -> None:
        shape = (block.X.shape[0], k)
        self._descent = Descent(shape) if metric == "chebyshev" else None
        self._versions = np.full(shape, -1)  # at which each cluster was last placed
        self._placed: Array | None = None

    def __call__(self, totals: Totals, centers: Array, running: HostArray) -> Update:
        """Move the centres of running problems to where their clusters cost least."""
        passes = cast("Members", totals).passes
        weights, potentials = passes.totals(centers)
        moved = to_host(totals.moved).copy()
        if running.any():
            new = self._place(passes, centers, running, weights, potentials)
            shifts = to_host(sq_shifts(new, centers))
        else:
            new, shifts = dense_copy(centers, dtype_name(centers)), np.zeros_like(weights)
        report = Report(weights, shifts, potentials, moved)
        update = Update(new, to_device_of(running & ~weights.all(axis=1), centers), lambda: report)
        if (descent := self._descent) is None:
            return update

        def learnt() -> HostArray:
            return np.stack([*self._changes(passes, centers)[1:], *descent.learnt()])

        def learn(arrays: HostArray) -> None:
            changed, replaced, *rest = arrays
            versions = self._changes(passes, centers)[0]
            self._versions = np.where(replaced, -1, versions + (changed > 0))
            for own, saved in zip(descent.learnt(), rest, strict=True):
                own[...] = saved

        return replace(update, learnt=learnt, learn=learn)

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
        if self._descent is None:
            new = passes.medians(passes.block.X, centers, scale * changed)
        else:
            new = self._descent(passes, centers, scale, potentials, changed, replaced)
        self._placed = dense_copy(new, dtype_name(centers))
        self._versions = np.where(running[:, None], versions, -1)
        return dense_copy(self._placed, dtype_name(centers))
