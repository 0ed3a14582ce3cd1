"""Each group's column sums for given labels, with the same bits on every run."""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import Array, namespace, segment_add
from gpukmeans.kernels.grid import Grid

# Off the host, values this far below the largest keep all their bits.
RANGE = 2.0**-80


def column_sums(groups: Array, values: Array, count: int) -> Array:
    """Return the (count, d) sums of the float64 rows `values` (m, d) in each of their `groups`."""
    xp = namespace(values)
    m, d = values.shape
    if isinstance(values, np.ndarray):
        cells = groups[:, None] * np.int64(d) + np.arange(d)
        return np.bincount(cells.reshape(-1), values.reshape(-1), count * d).reshape(count, d)
    largest = float(xp.max(xp.abs(values)))
    grid = Grid.covering(largest, largest * RANGE, "float64", m, None)
    totals = xp.zeros((count, grid.limbs * d), dtype=xp.int64)
    segment_add(totals, xp.astype(groups, xp.int64), xp.reshape(grid.split(values), (m, -1)))
    return grid.join(xp.reshape(totals, (count, grid.limbs, d)))
