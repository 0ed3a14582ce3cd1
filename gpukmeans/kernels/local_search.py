"""Search from some centres for k clusters of a small table, on the host.

1. Each row joins its nearest centre.
2. If there are more than k, a few sweeps follow, and then the two clusters whose union adds least
   to the inertia are joined until k are left (Ward's method).
3. Sweeps follow until one gains little.

A sweep makes Hartigan's moves. A row pulls its own mean towards itself, so Lloyd's algorithm can
leave it in the wrong cluster. Taking a row of weight w out of a cluster of weight W saves
W / (W − w) times its cost there, and adding it to one costs only W / (W + w) times as much. A sweep
finds each row's best other cluster, and then moves in turn the rows that still gain.

All sums run in order and without fused multiply-add, so every kernel set makes the same moves.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpukmeans.backend.arrays import HostArray

TILE = 32  # rows that are measured together
SWEEPS_BEFORE_JOINS = 2  # fewer leave Ward's method rougher clusters, and more gain nothing
MOST_SWEEPS = 100
KEPT_SHARE = 1 - 1e-9  # of what leaving saves, so that rounding moves no row
# A cluster keeps this share of its weight at least, or its new mean would be mostly rounding.
LEAST_REST = 1e-9
TINY = 1e-300  # keeps the join of two empty clusters at no cost


class Table(NamedTuple):
    """The rows of each problem, in dense float64."""

    rows: HostArray  # (batch, n, d)
    weights: HostArray | None  # (batch, n) in [0, 1]
    tiles: HostArray  # (batch, tiles, d, TILE) the rows again, filled up with zeros

    @classmethod
    def of(cls, rows: HostArray, weights: HostArray | None) -> Table:
        """Return the table of dense float64 rows and weights."""
        batch, n, d = rows.shape
        whole, rest = divmod(n, TILE)
        tiles = np.zeros((batch, whole + 1, d, TILE))
        tiles[:, :whole] = rows[:, : n - rest].reshape(batch, whole, TILE, d).swapaxes(2, 3)
        tiles[:, whole, :, :rest] = rows[:, n - rest :].swapaxes(1, 2)
        return cls(rows, weights, tiles)


class Optima(NamedTuple):
    """Where each search ended."""

    centers: HostArray  # (searches, k, d) the clusters' means
    costs: HostArray  # (searches, n) each row's weight × squared distance to its mean
