"""The elbow of a curve of inertia against k."""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import HostArray

# A corner is sharp if the step into it is this many times any later step,
SHARPNESS = 2.0
VISIBLE_SHARE = 1e-4  # and shows in a chart if that step is this share of the curve's height.
ROUNDING = 1e-12  # of the first inertia; smaller steps count as this


def elbow(ks: HostArray, inertia: HostArray) -> int | None:
    """Return the k at which a chart of the inertia bends, or None with fewer than three ks.

    That is the point farthest below the line from the first fit to the last (Kneedle), unless a
    sharper corner lies further on. The ks count as evenly spaced, as 2, 4, 8 are drawn.
    """
    if len(ks) < 3:
        return None
    if not inertia.all():
        return int(ks[np.argmin(inertia)])
    falling = np.minimum.accumulate(inertia)
    below = np.linspace(falling[0], falling[-1], len(ks)) - falling
    knee = 1 + int(np.argmax(below[1:-1]))
    steps = -np.diff(falling)
    later = np.maximum.accumulate(steps[::-1])[::-1]
    visible = steps[:-1] > VISIBLE_SHARE * (falling[0] - falling[-1])
    sharpness = visible * steps[:-1] / np.maximum(later[1:], ROUNDING * falling[0])
    onward = sharpness[knee - 1 :]
    return int(ks[knee + onward.argmax() * (onward.max() >= SHARPNESS)])
