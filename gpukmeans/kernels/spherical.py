"""Metrics on a sphere, as cases of Euclidean: the nearest point is that of the shortest chord.

Between unit vectors, 1 − cos is half the squared chord.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    dtype_name,
    namespace,
    tiles,
    to_device_of,
    to_host,
)
from gpukmeans.kernels.contract import Block, Report, Totals, Update, Updater
from gpukmeans.kernels.globe import RADIUS, arcs
from gpukmeans.kernels.pairs import pair_distances
from gpukmeans.kernels.rounding import sq_shifts
from gpukmeans.kernels.views import View
from gpukmeans.kernels.wrapper import WrappedKernels


class SphericalKernels(WrappedKernels):
    """See `Kernels`. The rows have unit length, and so does each centre."""

    metric = "cosine"

    def view(self, X: Array, view: View, dtype: str) -> Array:
        """See `Kernels.view`. Fused views know no `keeps_zeros`, so their NaNs are done again."""
        rows = super().view(X, view, dtype)
        if view.keeps_zeros and isinstance(rows, np.ndarray):
            for tile in tiles(rows, rows.shape[2]):
                if np.isnan(rows[(*tile, 0)]).any():
                    rows[tile] = view.of(tile[0]).apply(X[tile], dtype)
        return rows

    def on_sphere(self, points: Array, dtype: str) -> Array:
        """Return the nearest points on the sphere, or NaN for its middle."""
        return self.euclidean.view(points, View(unit=True), dtype)

    def updater(self, block: Block, k: int) -> Updater:
        """See `Kernels.updater`. A cluster whose rows cancel out keeps its centre."""
        to_means = self.euclidean.updater(block, k)

        def update(totals: Totals, centers: Array, running: HostArray) -> Update:
            means = to_means(totals, centers, running)
            if not running.any():
                return means
            xp = namespace(centers)
            units = self.on_sphere(means.centers, dtype_name(centers))
            moves = xp.any(means.centers != centers, axis=2, keepdims=True) & ~xp.isnan(units)
            new = xp.where(moves & to_device_of(running, centers)[:, None, None], units, centers)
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


class GlobeKernels(SphericalKernels):
    """See `Kernels`. Rows and centres lie on the globe, and distances are great-circle arcs."""

    metric = "haversine"

    def view(self, X: Array, view: View, dtype: str) -> Array:
        """See `Kernels.view`."""
        return view.apply(X, dtype)

    def on_sphere(self, points: Array, dtype: str) -> Array:
        """See `SphericalKernels.on_sphere`."""
        return super().on_sphere(points, dtype) * RADIUS

    def nearest(self, block: Block, centers: Array, count: int, dtype: Any) -> tuple[Array, Array]:
        """See `Kernels.nearest`."""
        xp = namespace(centers)
        indices, chords = self.euclidean.nearest(block, centers, count, xp.float64)
        return indices, xp.astype(arcs(chords), dtype, copy=False)


def _cosine(chords: Array) -> Array:
    chords *= chords
    chords *= 0.5
    return chords
