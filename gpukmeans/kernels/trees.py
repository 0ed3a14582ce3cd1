"""Send rows down a binary tree of centres."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gpukmeans.arrays import Array, HostArray, namespace, take_rows
from gpukmeans.kernels.base import Block, Kernels
from gpukmeans.kernels.sparse.rows import SparseRows


def descend(children: HostArray, kernels: Kernels, block: Block, pairs: Array) -> tuple[Array]:
    """Return the leaf that each row reaches by taking the nearer centre at every split.

    Split s has the centres `pairs[0, 2s:2s + 2]`, and `children[s]` holds for each the next
    split, or ~label. The left one wins a tie. Bound to `children`, this is a `Query`.
    """
    xp, n = namespace(pairs), block.X.shape[1]
    if not len(children):
        return (xp.zeros((1, n), dtype=xp.int32),)
    if kernels.name == "fused" and isinstance(block.X, np.ndarray):
        from gpukmeans.kernels.cpu import trees
        from gpukmeans.kernels.cpu.rows import readable

        if readable(block.X):
            return (trees.descend(children, kernels.metric, block.X, pairs),)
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


def _part(block: Block, rows: Array) -> Block:
    X = block.X.take(rows) if isinstance(block.X, SparseRows) else take_rows(block.X, rows[None, :])
    return replace(block, X=X, weights=None, cache={})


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
