"""Distances between all rows of two sets, in any of the metrics."""

from __future__ import annotations

from typing import Any

from gpukmeans.arrays import Array
from gpukmeans.kernels.base import Block, Kernels
from gpukmeans.kernels.generic import GenericKernels
from gpukmeans.kernels.wrapper import WrappedKernels


def pair_distances(kernels: Kernels, block: Block, points: Array, dtype: Any) -> Array:
    """Return the (batch, n, m) distances from the block's rows to `points` (batch, m, d).

    They are in the kernels' metric: for cosine, half the squared distance between unit rows.
    Equal rows give zero. Other distances are right to about 1e-6 in float32 and 1e-9 in float64,
    however far from the origin the rows lie.
    """
    return underlying(kernels).pairs(kernels.metric, block, points, dtype)


def underlying(kernels: Kernels) -> GenericKernels:
    """Return the set that a metric's kernels are built on, which measures pairs in any metric."""
    inner = kernels.euclidean if isinstance(kernels, WrappedKernels) else kernels
    assert isinstance(inner, GenericKernels)
    return inner
