"""Cosine as a case of Euclidean: between unit vectors, 1 − cos is half the squared distance."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from gpukmeans.arrays import Array, HostArray, beside, dtype_name, namespace, to_host
from gpukmeans.kernels.base import Block, Report, Totals, Update, Updater
from gpukmeans.kernels.pairs import pair_distances
from gpukmeans.kernels.rounding import sq_shifts
from gpukmeans.kernels.views import View
from gpukmeans.kernels.wrapper import WrappedKernels


class SphericalKernels(WrappedKernels):
    """See `Kernels`. The rows have unit length, and so does each centre."""

    metric = "cosine"

    def updater(self, block: Block, k: int) -> Updater:
        """See `Kernels.updater`. A cluster whose rows cancel out keeps its centre."""
        to_means = self.euclidean.updater(block, k)

        def update(totals: Totals, centers: Array, running: HostArray) -> Update:
            means = to_means(totals, centers, running)
            if not running.any():
                return means
            xp = namespace(centers)
            units = self.view(means.centers, View(unit=True), dtype_name(centers))
            moves = xp.any(means.centers != centers, axis=2, keepdims=True) & ~xp.isnan(units)
            new = xp.where(moves & beside(running, centers)[:, None, None], units, centers)
            shifts = sq_shifts(new, centers)

            def report() -> Report:
                return replace(means.report(), shifts=np.asarray(to_host(shifts)))

            return Update(new, means.has_empty, report)

        return update

    def distances(self, block: Block, centers: Array, dtype: Any) -> Array:
        """See `Kernels.distances`."""
        return pair_distances(self, block, centers, dtype)

    def nearest(self, block: Block, centers: Array, count: int, dtype: Any) -> tuple[Array, Array]:
        """See `Kernels.nearest`."""
        indices, chords = self.euclidean.nearest(block, centers, count, dtype)
        return indices, _cosine(chords)


def _cosine(chords: Array) -> Array:
    chords *= chords
    chords *= 0.5
    return chords
