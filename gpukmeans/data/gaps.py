"""Find the rows that `missing=` leaves out. A gap is a NaN, which a table's nulls become too."""

from __future__ import annotations

import functools

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, namespace, tiles, to_host
from gpukmeans.data.moments import Columns
from gpukmeans.data.sources.blocks import Naming

MISSING = ("error", "skip", "mean", "partial")


def skipped_rows(X: Array, missing: str) -> Array:
    """Return which (batch, n) rows have a gap, or for "partial" nothing but gaps."""
    xp = namespace(X)
    found = xp.empty(X.shape[:2], dtype=xp.bool)
    for tile in tiles(X, X.shape[2]):
        rows = X[(*tile, ...)]
        gaps = (rows != rows).mT
        if isinstance(gaps, np.ndarray):  # which is slow to reduce short rows
            gaps = np.ascontiguousarray(gaps)
        found[tile] = (xp.any if missing == "skip" else xp.all)(gaps, axis=1)
    return found


def without_gaps(
    columns: Columns, weights: Array | None, missing: str
) -> tuple[Array | None, HostArray | None]:
    """Return the weights with 0 for each of the `skipped_rows`, and which those are, if any."""
    skipped = np.concatenate(list(columns.sweep(functools.partial(_skipped, missing))), axis=1)
    if not skipped.any():
        return weights, None
    kept = np.where(skipped, 0.0, 1.0 if weights is None else to_host(weights))
    if kept.any(axis=1).all():
        return kept, skipped
    if missing == "partial":  # then no column has a value, which is refused by name
        return weights, None
    raise ValueError(
        "Every row of X that has weight has a gap, so missing='skip' leaves none. Leave the "
        "emptiest columns out, or use missing='partial' or 'mean'."
    )


def _skipped(missing: str, X: Array, weights: Array | None, naming: Naming) -> HostArray:
    return to_host(skipped_rows(X, missing))
