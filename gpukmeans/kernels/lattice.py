"""The whole numbers in which a tree's nodes are split.

A row becomes round((x − origin) × scale), clipped to ±`reach`. The origin is the node's first row,
and the scale takes the largest offset in the node to the reach. Products, distances and weighted
sums of such points are exact in any order, so every kernel set finds the same split, with no
rounding to bound. What one lattice cannot tell apart, the finer one of a child can.
"""

from __future__ import annotations

import math

TOTAL_WEIGHT = 2**21  # of a node, at most: times a distance, that is still exact in float64
FARTHEST = 2**31 - 1  # above every squared distance
LEAST_RADIUS = 1e-150  # keeps a scale finite, and any offset times it


def reach(d: int) -> int:
    """Return the largest coordinate at which squared distances in d columns fit an int32."""
    return math.isqrt((FARTHEST - 1) // (4 * d))
