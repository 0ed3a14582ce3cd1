"""Total the rows that lie near their groups' means, about those means."""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import (
    HOST_TILE,
    Array,
    HostArray,
    as_float64,
    namespace,
    tiles,
    to_device_of,
    to_host,
)
from gpukmeans.kernels.records import Absorbed
from gpukmeans.kernels.scatter import column_sums

ROWS_A_GROUP = 4  # at least, in a tile, or adding the tiles' sums would be most of the work


def absorb(
    X: Array, weights: Array | None, labels: Array, means: HostArray, scales: HostArray | None
) -> Absorbed:
    """Add rows to the groups that their labels name, as `Kernels.absorb` defines it."""
    xp = namespace(X)
    m, d = means.shape
    middles = to_device_of(means, X)
    factors = None if scales is None else to_device_of(scales, X)
    joined = xp.ones(X.shape[1], dtype=xp.bool)
    counts, sums, squares = (xp.zeros((m, width), dtype=xp.float64) for width in (2, d, d))
    for _, rows in tiles(X, max(1, min(8 * d, HOST_TILE // (ROWS_A_GROUP * m)))):
        own = xp.astype(labels[0, rows], xp.int64)
        gaps = as_float64(X[0, rows, :]) - xp.take(middles, own, axis=0)
        gaps_squared = gaps * gaps
        if factors is not None:
            with np.errstate(over="ignore"):
                joined[rows] = xp.vecdot(gaps_squared, xp.take(factors, own, axis=0)) <= 1.0
        inside = xp.astype(joined[rows], xp.float64)
        mass = inside if weights is None else inside * weights[0, rows]
        if weights is not None:
            gaps *= mass[:, None]
            gaps_squared *= mass[:, None]
        own = xp.where(joined[rows], own, m)  # the rest go to a group that is dropped
        counts += column_sums(own, xp.stack([inside, mass], axis=1), m + 1)[:m, :]
        sums += column_sums(own, gaps, m + 1)[:m, :]
        squares += column_sums(own, gaps_squared, m + 1)[:m, :]
    sizes, masses = to_host(counts).T
    return Absorbed(joined, sizes.astype(np.int64), masses, to_host(sums), to_host(squares))
