"""Label a few NumPy rows with one matrix product, which needs no survey and no tiles."""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import HostArray, as_float64
from gpukmeans.kernels.rounding import (
    LARGEST_VALUE,
    UNIT64,
    contest_limit,
    product_error,
    sq_distances,
)

MOST_VALUES = 2**17  # of (n + k) × (k + d): beyond it, the assigner's set-up hardly shows


def label(X: HostArray, centers: HostArray, costed: bool) -> tuple[HostArray, ...] | None:
    """Label rows that have no statistics yet.

    It declines a batch, many rows, and any row with two contenders.
    """
    batch, n, d = X.shape
    k = centers.shape[1]
    if batch > 1 or (n + k) * (k + d) > MOST_VALUES:
        return None
    points = as_float64(centers[0])
    rows, points = as_float64(X[0]) - points[0], points - points[0]
    with np.errstate(all="ignore"):
        norms = np.einsum("ij,ij->i", rows, rows)
        if not norms.max() <= LARGEST_VALUE:
            return None
    # Rows lie along the last axis, where reductions are quick however few the centres are.
    scores = (-2 * points) @ rows.T
    scores += np.einsum("ij,ij->i", points, points)[:, None]
    scores += norms
    close = scores <= contest_limit(scores.min(axis=0), norms, product_error(d, UNIT64))
    if np.count_nonzero(close) != n or not close.any(axis=0).all():
        return None
    labels = (np.arange(k, dtype=np.float32) @ close.astype(np.float32)).astype(np.int32)
    if not costed:
        return (labels[None],)
    return labels[None], sq_distances(X, centers.take(labels, axis=1))
