"""What the metrics on a sphere share. The nearest point there is that of the shortest chord."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, dtype_name, namespace, to_device_of, to_host
from gpukmeans.kernels.contract import Block, Report, Totals, Update, Updater
from gpukmeans.kernels.rounding import UNIT64, sq_shifts
from gpukmeans.kernels.views import View
from gpukmeans.metrics.base import Metric


class SphericalMetric(Metric):
    """A centre lies in the direction of its cluster's mean. If the rows cancel out, it stays."""

    radius = 1.0

    def center_of(self, means: Array, dtype: str = "float64") -> Array:
        units = self.kernels.view(means, View(unit=True), dtype)
        return units if self.radius == 1 else units * self.radius

    def with_centers(self, means: Array, fallback: Array) -> Array:
        xp = namespace(means)
        return xp.where(xp.any(means != 0, axis=-1, keepdims=True), means, fallback)

    def stand_ins(self, means: Array, weights: Array) -> tuple[Array, Array]:
        # A group draws its centre as much as its rows agree.
        xp = namespace(means)
        lengths = xp.sqrt(xp.vecdot(means, means))
        rows = self.center_of(xp.where(lengths[..., None] > 0, means, 1.0))
        return rows, weights * xp.maximum(lengths, to_device_of(np.array(UNIT64), means))

    def place(self, points: Array, like: Array, dtype: str) -> Array:
        return self.center_of(to_device_of(points, like), dtype)

    def updater(self, block: Block, k: int) -> Updater:
        to_means = self.kernels.updater(block, k)

        def update(totals: Totals, centers: Array, running: HostArray) -> Update:
            means = to_means(totals, centers, running)
            if not running.any():
                return means
            xp = namespace(centers)
            units = self.center_of(means.centers, dtype_name(centers))
            moves = xp.any(means.centers != centers, axis=2, keepdims=True) & ~xp.isnan(units)
            new = xp.where(moves & to_device_of(running, centers)[:, None, None], units, centers)
            shifts = sq_shifts(new, centers)

            def report() -> Report:
                return replace(means.report(), shifts=np.asarray(to_host(shifts)))

            return Update(new, means.has_empty, report)

        return update
