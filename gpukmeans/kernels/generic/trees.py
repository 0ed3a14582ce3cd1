"""Split clusters in two, and send rows down the tree that this makes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, namespace, take_rows
from gpukmeans.kernels.contract import Block, Kernels
from gpukmeans.kernels.rounding import SQUARED
from gpukmeans.kernels.sparse.rows import SparseRows

# Beyond these, a row's number does not fit the fused lists, or its rounding their bounds.
MOST_ROWS, MOST_COLUMNS = 2**31 - 1, 2**20


@dataclass(frozen=True)
class Split:
    """The two sides of a cluster, each of which has weight."""

    centers: Array  # (1, 2, d)
    rows: tuple[Array, Array]  # their numbers in the whole block
    weights: list[float]
    costs: list[float]
    shift: float  # in the last iteration
    converged: bool
    worst: int  # the first of the rows that cost most, with their weights
    worst_cost: float


class TwoMeans(Protocol):
    """A fused form of Lloyd's loop with two centres, which gives the loop's own bits."""

    def __call__(self, rows: Array, centers: Array, allowed: float, max_iter: int) -> Split | None:
        """Split `rows`, until the summed squared shift is `allowed`. None if a side is empty."""


def two_means(kernels: Kernels, block: Block, dtype: str) -> TwoMeans | None:
    """Return the fused loop for centres of that dtype, if there is one for these rows."""
    _, n, d = block.X.shape
    fits = kernels.metric == "euclidean" and n <= MOST_ROWS and d <= MOST_COLUMNS
    if not (fits and fused_on_cpu(kernels, block)):
        return None
    from gpukmeans.kernels.cpu.assign.two_means import CpuTwoMeans

    return CpuTwoMeans(block, dtype)


def descend(children: HostArray, kernels: Kernels, block: Block, pairs: Array) -> tuple[Array]:
    """Return the leaf that each row reaches by taking the nearer centre at every split.

    Split s has the centres `pairs[0, 2s:2s + 2]`, and `children[s]` holds for each the next
    split, or ~label. The left one wins a tie. Bound to `children`, this is a `Query`.
    """
    xp, n = namespace(pairs), block.X.shape[1]
    if not len(children):
        return (xp.zeros((1, n), dtype=xp.int32),)
    if fused_on_cpu(kernels, block):
        from gpukmeans.kernels.cpu.assign import trees

        metric = "euclidean" if kernels.metric in SQUARED else kernels.metric
        return (trees.descend(children, metric, block.X, pairs),)
    members, stack = [xp.arange(0)] * (len(children) + 1), [(0, xp.arange(n))]
    while stack:
        split, rows = stack.pop()
        if split < 0:
            members[~split] = rows
        elif rows.shape[0]:
            assigner = kernels.assigner(_part(block, rows) if split else block, 2)
            assigner.assign(pairs[:, 2 * split : 2 * split + 2, :])
            stack += zip(children[split].tolist(), sides(rows, assigner.labels), strict=True)
    return (labels_of(members),)


def fused_on_cpu(kernels: Kernels, block: Block) -> bool:
    """Return whether the Numba kernels were chosen, and can read the block."""
    if kernels.name != "fused" or not isinstance(block.X, np.ndarray):
        return False
    from gpukmeans.kernels.cpu.runtime.rows import readable

    return readable(block.X)


def _part(block: Block, rows: Array) -> Block:
    X = block.X.take(rows) if isinstance(block.X, SparseRows) else take_rows(block.X, rows[None, :])
    return replace(block, X=X, weights=None)


def sides(rows: Array, labels: Array) -> tuple[Array, Array]:
    """Return those of `rows` (m,) whose label in `labels` (1, m) is 0, and the others."""
    xp, left = namespace(rows), labels[0, :] == 0
    # Indexing by a mask branches on every row, which is several times slower.
    return xp.take(rows, xp.nonzero(left)[0]), xp.take(rows, xp.nonzero(~left)[0])


def labels_of(members: list[Array]) -> Array:
    """Return the (1, n) int32 labels of rows 0 to n, given each cluster's rows."""
    xp, sizes = namespace(members[0]), [rows.shape[0] for rows in members]
    if isinstance(members[0], np.ndarray):
        labels = np.empty((1, sum(sizes)), np.int32)
        for label, rows in enumerate(members):
            labels[0, rows] = label
        return labels
    # The standard cannot assign through indices.
    places = xp.argsort(xp.concat(members))
    ends = xp.asarray(np.cumsum(sizes))
    return xp.astype(xp.searchsorted(ends, places, side="right"), xp.int32)[None, :]
