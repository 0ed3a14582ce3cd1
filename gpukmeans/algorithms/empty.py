"""Give clusters that lost all their rows a new centre."""

from __future__ import annotations

import numpy as np

from gpukmeans.arrays import Array, HostArray, beside, namespace
from gpukmeans.sources.base import Assignment, Source


def refill(
    source: Source, assignment: Assignment, centers: Array, empty: HostArray
) -> tuple[Array, HostArray]:
    """Move the centres where `empty` (batch, k) is true onto the rows that add most to inertia.

    Return the centres, and which problems had one moved. A centre stays where it is when every
    row already lies on a centre.
    """
    rows = np.full(empty.shape, -1)
    for b, picks in enumerate(assignment.costliest(centers, empty.sum(axis=1))):
        rows[b, np.flatnonzero(empty[b])[: len(picks)]] = picks
    moved = beside(rows >= 0, centers)[..., None]
    centers = namespace(centers).where(moved, source.take(np.maximum(rows, 0)), centers)
    return centers, np.asarray((rows >= 0).any(axis=1))
