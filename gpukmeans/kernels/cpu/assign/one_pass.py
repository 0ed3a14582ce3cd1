"""Label rows without surveying them first, which would read them twice.

A few rows are measured against every centre, which needs no plan either. More go to the assigner,
in a frame that is guessed from the centres.
"""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.contract import Block, ColumnStats
from gpukmeans.kernels.cpu.assign.assigner import CpuAssigner
from gpukmeans.kernels.cpu.assign.direct import ranked
from gpukmeans.kernels.cpu.assign.packing import CENTER_HEADROOM
from gpukmeans.kernels.grid import Grid
from gpukmeans.kernels.origin import robust_origin
from gpukmeans.kernels.rounding import LARGEST_VALUE

# Of n × k × (d + PAIR_COLUMNS). Beyond it, the assigner's filter repays its set-up.
MOST_WORK = 1_500_000
PAIR_COLUMNS = 16  # comparing a pair costs as much as this many more columns
# A guessed radius, over the centres' largest magnitude. Rows may lie CENTER_HEADROOM times
# as far again; a wider one would leave small distances fewer digits.
HEADROOM = 2.0**10


def label(X: HostArray, centers: HostArray, costed: bool) -> tuple[HostArray, ...] | None:
    """Label rows that have no statistics yet."""
    batch, n, d = X.shape
    k = centers.shape[1]
    if batch == 1 and n * k * (d + PAIR_COLUMNS) <= MOST_WORK:
        labels, costs = (found[..., 0] for found in ranked(X, centers, 1))
        usable = np.maximum.reduce(costs, axis=None) <= LARGEST_VALUE
    else:
        radius = np.abs(centers).max(axis=(1, 2)).astype(np.float64) * HEADROOM
        largest = float(radius.max()) * 2 * CENTER_HEADROOM
        if largest > LARGEST_VALUE / 2:
            return None
        origin = robust_origin(centers)
        stats = ColumnStats(origin, radius, origin, radius, largest, largest)  # no sums are taken
        assigner = CpuAssigner(Block(X, None, stats, Grid(0, 0, 0)), k)
        labels = assigner.labels
        costs = np.empty((batch, n * costed))
        usable = assigner.guess(centers, costs if costed else None)
    return ((labels, costs) if costed else (labels,)) if usable else None
