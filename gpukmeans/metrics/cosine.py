"""The cosine distance, 1 − cos, which between unit vectors is half the squared chord."""

from __future__ import annotations

from typing import Any

from gpukmeans.backend.arrays import Array, namespace
from gpukmeans.backend.errors import Argument, Message
from gpukmeans.kernels.contract import Block, Updater
from gpukmeans.kernels.distance import Distance, Norm
from gpukmeans.kernels.views import View
from gpukmeans.metrics.sphere import SphericalMetric


class Cosine(SphericalMetric):
    """Rows and centres have unit length."""

    name = "cosine"
    view = View(unit=True)
    distance = Distance(Norm.HALF_SQUARED)
    inertia_share = 0.5

    def check_centers(self, centers: Array, name: str) -> None:
        xp = namespace(centers)
        if not bool(xp.all(xp.any(centers != 0, axis=-1))):
            raise ValueError(
                Message(
                    f"{name} has a centre that is all zero, which has no direction for ",
                    Argument("metric", "cosine"),
                    ". Pass other centres.",
                )
            )

    def nearest(self, block: Block, centers: Array, count: int, dtype: Any) -> tuple[Array, Array]:
        indices, chords = super().nearest(block, centers, count, dtype)
        chords *= chords
        chords *= 0.5
        return indices, chords

    def updater(self, block: Block, k: int) -> Updater:
        return self.kernels.unit_updater(block, k) or super().updater(block, k)


METRIC = Cosine()
