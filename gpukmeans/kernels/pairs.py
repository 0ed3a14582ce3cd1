"""Distances between all rows of two sets, in any of the metrics."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from gpukmeans.backend.arrays import Array, assign, namespace, tiles
from gpukmeans.kernels.contract import Block, Kernels
from gpukmeans.kernels.generic import GenericKernels
from gpukmeans.kernels.globe import arcs
from gpukmeans.kernels.rounding import SQUARED
from gpukmeans.kernels.wrapper import WrappedKernels


def pair_distances(kernels: Kernels, block: Block, points: Array, dtype: Any) -> Array:
    """Return the (batch, n, m) distances from the block's rows to `points` (batch, m, d).

    They are in the kernels' metric: for cosine, half the squared distance between unit rows.
    Equal rows give zero. Other distances are right to about 1e-6 in float32 and 1e-9 in float64,
    however far from the origin the rows lie.
    """
    plain, xp = underlying(kernels), namespace(points)
    if kernels.metric != "haversine":
        return plain.pairs(kernels.metric, block, points, dtype)
    (batch, n, _), m = block.X.shape, points.shape[1]
    result = xp.empty((batch, n, m), dtype=dtype)
    for _, rows in tiles(block.X[:1, ...], batch * m):
        part = replace(block, X=block.X[:, rows, :], weights=None)
        chords = plain.pairs("euclidean", part, points, xp.float64)
        assign(result, (slice(None), rows, ...), arcs(chords))
    return result


def as_distances(metric: str, costs: Array) -> Array:
    """Return the distances that `rounding.costs` stand for."""
    if metric == "cosine":
        return costs * 0.5
    lengths = namespace(costs).sqrt(costs) if metric in SQUARED else costs
    return arcs(lengths) if metric == "haversine" else lengths


def underlying(kernels: Kernels) -> GenericKernels:
    """Return the set that a metric's kernels are built on, which measures pairs in any metric."""
    inner = kernels.euclidean if isinstance(kernels, WrappedKernels) else kernels
    assert isinstance(inner, GenericKernels)
    return inner
