"""What the fits that never hold all rows have in common."""

from __future__ import annotations

from typing import Any

from gpukmeans.arrays import Array, HostArray
from gpukmeans.clustering import Clustering
from gpukmeans.inputs.base import Input
from gpukmeans.problem import Problem


def is_empty(block: Any) -> bool:
    """Return whether a stream's block is an array or table without rows, as a filter may leave."""
    shape: tuple[int, ...] = getattr(block, "shape", ())
    return len(shape) == 2 and shape[0] == 0


def unlabelled_model(
    problem: Problem, data: Input, centers: Array, inertia: float, sizes: HostArray, n_iter: int
) -> Clustering:
    """Return a model without labels or history, in the library of `data`.

    The (1, k, d) centres are in the data's units, and the sizes are (k,).
    """
    return Clustering(
        centers=data.give_back(centers),
        labels=None,
        inertia=float(inertia),
        sizes=data.give_back(sizes[None].copy()),
        n_iter=n_iter,
        converged=False,
        history=(),
        metric=problem.setup.metric,
        scale=problem.scale,
        columns=problem.data.columns,
        _setup=problem.setup,
    )
