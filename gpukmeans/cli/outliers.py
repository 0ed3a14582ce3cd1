"""Keep an outlier that got a centre of its own from looking like the most typical row."""

from __future__ import annotations

from typing import Any

import numpy as np

import gpukmeans as gk
from gpukmeans.backend.arrays import HOST_TILE, HostArray

# A cluster is a few outliers if it has this few rows, or this share of them up to a cap,
FEW_ROWS = 3
FEW_SHARE = 0.01
FEW_AT_MOST = 50
SMALLER_BY = 4  # and the average cluster is this many times as large.


def small_clusters(sizes: HostArray) -> HostArray:
    """Return which clusters are only a few outliers."""
    n = int(sizes.sum())
    few = min(max(FEW_ROWS, min(FEW_SHARE * n, FEW_AT_MOST)), n / len(sizes) / SMALLER_BY)
    return (sizes > 0) & (sizes <= few)


def lone_clusters(sizes: HostArray) -> HostArray:
    """Return which of the `small_clusters` have so few rows that these lie on their centre."""
    lone: HostArray = small_clusters(sizes) & (sizes <= FEW_ROWS)
    return lone


def labels_and_distances(
    model: gk.Clustering, X: Any, device: str | None = None
) -> tuple[HostArray, HostArray]:
    """Return what `--out` adds. A row of a lone cluster is measured to the nearest other centre."""
    labels, distances = (answer[:, 0].copy() for answer in model.nearest(X, 1, device=device))
    if model.radius is not None:
        labels = model.predict(X, device=device)
    lone = lone_clusters(model.sizes) & (model.prices is None)
    rows = np.flatnonzero(lone[labels] & (labels >= 0))
    if len(rows):
        distances[rows] = model.transform(X[rows], device=device)[:, ~lone].min(axis=1)
    return labels, distances


def own_distances(model: gk.Clustering, X: Any) -> HostArray:
    """Return each fitted row's distance to its label, which size limits may have set on a tie."""
    labels, distances = (answer[:, 0].copy() for answer in model.nearest(X, 1))
    tied = np.flatnonzero(labels != model.labels)
    for rows in (
        np.array_split(tied, 1 + len(tied) * len(model.sizes) // HOST_TILE) if len(tied) else ()
    ):
        distances[rows] = model.transform(X[rows])[np.arange(len(rows)), model.labels[rows]]
    return np.asarray(distances)
