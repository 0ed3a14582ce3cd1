"""Move centres towards the points of least summed Chebyshev distance."""

from __future__ import annotations

import numpy as np

from gpukmeans.arrays import Array, HostArray, as_float64, beside, dense_copy, dtype_name, to_host
from gpukmeans.kernels.norms.passes import Passes

PASSES = 30
NARROWING = 0.8


class Descent:
    """Follows the rows' pulls (see `Passes.pulls`), in steps as long as a narrowing width."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._shape = shape

    def __call__(
        self, passes: Passes, centers: Array, scale: HostArray, changed: HostArray, costs: HostArray
    ) -> Array:
        """Return new centres where `scale` is not 0, keeping any that would cost no less."""
        xp, scale = passes.xp, scale * changed
        zeros = beside(np.zeros((*self._shape, 1)), centers)
        widths = to_host(passes.medians(passes.costs(centers)[..., None], zeros, scale))[..., 0]
        scale, widths = scale * (widths > 0), np.where(widths > 0, widths, 1.0)
        new = as_float64(centers)
        for _ in range(PASSES):
            pulls = passes.pulls(new, widths, scale)
            up, down = pulls[0, ...], pulls[1, ...]
            new = new + beside(widths, new)[..., None] * (up - down) / xp.maximum(up + down, 1.0)
            widths = widths * NARROWING
        new = dense_copy(new, dtype_name(centers))
        return xp.where(beside(passes.totals(new)[1] < costs, new)[..., None], new, centers)
