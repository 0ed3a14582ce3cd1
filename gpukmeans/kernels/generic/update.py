"""Move each centre to the mean of its cluster."""

from __future__ import annotations

from array_api_compat import is_cupy_array

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    as_float64,
    dense_copy,
    download,
    dtype_name,
    namespace,
    to_device_of,
)
from gpukmeans.kernels.contract import Block, Report, Totals, Update
from gpukmeans.kernels.grid import MEAN_ROUNDING, Grid
from gpukmeans.kernels.rounding import ordered_sum

# Values in all centres. The host moves this few in less time than a GPU's forty launches take.
UPDATED_ON_HOST = 2**13


def update(block: Block, totals: Totals, centers: Array, running: HostArray) -> Update:
    """Move the centres of running problems to their means."""
    if not (is_cupy_array(centers) and centers.size <= UPDATED_ON_HOST):
        return _update(block.grid, block.origin, totals, centers, running)
    sums, moved, old = download(totals.sums, totals.moved, centers)
    found = _update(block.grid, block.stats.origin, Totals(sums, moved), old, running)
    return Update(
        to_device_of(found.centers, centers), to_device_of(found.has_empty, centers), found.report
    )


def _update(
    grid: Grid, origin: Array, totals: Totals, centers: Array, running: HostArray
) -> Update:
    xp = namespace(centers)
    joined = grid.join(xp.sum(totals.sums, axis=0))
    sums = joined[..., :-1]
    weights = joined[..., -1:] / grid.one
    active = to_device_of(running, centers)
    filled = weights > 0
    old = as_float64(centers)
    means = sums / xp.where(filled, weights, 1.0)
    moves = active[:, None, None] & filled & (xp.abs(means - old) > MEAN_ROUNDING * xp.abs(means))
    new = dense_copy(xp.where(moves, means, old), dtype_name(centers))

    step = as_float64(new) - old
    middle = origin[:, None, :]
    terms = [step * step, (old - middle) * (weights * (old + middle) - 2.0 * sums)]
    figures = ordered_sum(xp.stack(terms))
    moved = xp.asarray(totals.moved, copy=True)

    def report() -> Report:
        masses, (shifts, potentials), count = download(weights[..., 0], figures, moved)
        return Report(masses, shifts, potentials, count)

    return Update(new, active & ~xp.all(filled, axis=(1, 2)), report)
