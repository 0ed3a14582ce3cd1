"""Move each centre to the mean of its cluster."""

from __future__ import annotations

from gpukmeans.arrays import (
    Array,
    HostArray,
    as_float64,
    beside,
    dense_copy,
    dtype_name,
    namespace,
    to_host,
)
from gpukmeans.kernels.base import Report, Totals, Update
from gpukmeans.kernels.grid import MEAN_ROUNDING, Grid
from gpukmeans.kernels.rounding import ordered_sum


def update(grid: Grid, origin: Array, totals: Totals, centers: Array, running: HostArray) -> Update:
    """See `Updater`."""
    xp = namespace(centers)
    joined = grid.join(xp.sum(totals.sums, axis=0))
    sums, weights = joined[..., :-1], joined[..., -1:] / grid.one
    active, filled = beside(running, centers), weights > 0
    old = as_float64(centers)
    means = sums / xp.where(filled, weights, 1.0)
    moves = active[:, None, None] & filled & (xp.abs(means - old) > MEAN_ROUNDING * xp.abs(means))
    new = dense_copy(xp.where(moves, means, old), dtype_name(centers))

    step, middle = as_float64(new) - old, origin[:, None, :]
    terms = [step * step, (old - middle) * (weights * (old + middle) - 2.0 * sums)]
    figures = to_host(ordered_sum(xp.stack(terms)))
    report = Report(
        weights=to_host(weights[..., 0]),
        shifts=figures[0],
        potentials=figures[1],
        moved=to_host(totals.moved).copy(),
    )
    return Update(new, active & ~xp.all(filled, axis=(1, 2)), lambda: report)
