"""Greedy k-means++ that draws rows in proportion to their distance, not to its square."""

from __future__ import annotations

from collections.abc import Callable

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    as_float64,
    over_rows,
    take_rows,
    to_device_of,
    to_host,
)
from gpukmeans.kernels.generic.norms import NormPasses, whole_scale
from gpukmeans.kernels.generic.seeds import draw


def seeds_by_cost(
    passes: NormPasses, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
) -> Array:
    """See `Kernels.greedy_seeds`."""
    xp, X, weights = passes.xp, passes.block.X, passes.block.weights
    start = to_device_of(first, X)
    near = xp.full(X.shape[:2], xp.inf, dtype=xp.float64)
    rows = [start[:, None]]
    seeds = xp.empty((X.shape[0], passes.k, X.shape[2]), dtype=xp.float64)
    for count in range(1, passes.k):
        seeds[:, count - 1 : count, :] = as_float64(take_rows(X, rows[-1]))
        passes.cover(near, seeds[:, :count, :])
        costs = near if weights is None else near * weights
        trials = draw(costs, uniforms[count - 1], start)
        scale = whole_scale(to_host(over_rows(xp.sum, costs)))
        del costs  # before the next step makes another
        gains = passes.gains(near, seeds[:, :count, :], as_float64(take_rows(X, trials)), scale)
        rows.append(xp.take_along_axis(trials, xp.argmax(gains, axis=1, keepdims=True), axis=1))
        tick()
    return xp.concat(rows, axis=1)
