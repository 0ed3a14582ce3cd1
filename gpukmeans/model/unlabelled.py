"""What the fits that never hold all rows have in common."""

from __future__ import annotations

from typing import Any

from gpukmeans.backend.arrays import Array, HostArray
from gpukmeans.data.kinds import as_features, as_input
from gpukmeans.data.kinds.base import Input
from gpukmeans.data.problem import Problem
from gpukmeans.model.clustering import Clustering


def is_empty(block: Any) -> bool:
    """Return whether a stream's block is an array or table without rows, as a filter may leave."""
    shape: tuple[int, ...] = getattr(block, "shape", ())
    return len(shape) == 2 and shape[0] == 0


def block_input(block: Any, width: int | None, columns: tuple[str, ...] | None) -> Input:
    """Return the input of a block that must have the width and columns of earlier ones, if any."""
    data = as_features(block, columns) if width is None else as_input(block, columns)
    if data.batched:
        raise ValueError("The block is 3-D. Pass blocks of shape (rows, columns).")
    if width not in (None, data.shape[2]):
        raise ValueError(
            f"The block has {data.shape[2]} columns, but the earlier ones had {width}. "
            "Pass the same columns, in the same order."
        )
    return data


def unlabelled_model(
    problem: Problem,
    data: Input,
    centers: Array,
    inertia: float,
    sizes: HostArray,
    n_iter: int,
    columns: tuple[str, ...] | None,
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
        metric=problem.setup.metric.name,
        scale=problem.scale,
        columns=columns,
        _setup=problem.setup,
    )
