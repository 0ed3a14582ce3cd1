"""Send rows down a binary tree of centres."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, namespace


def descend(
    label: Callable[[Array, Array], Array], n: int, pairs: Array, children: HostArray
) -> Array:
    """Return each of n rows' leaf. `label` gives some rows' sides, from one split's centres."""
    xp = namespace(pairs)
    members = [xp.arange(0)] * (len(children) + 1)
    stack = [(0, xp.arange(n))]
    while stack:
        split, rows = stack.pop()
        if split < 0:
            members[~split] = rows
        elif rows.shape[0]:
            labels = label(rows, pairs[:, 2 * split : 2 * split + 2, :])
            stack += zip(children[split].tolist(), sides(rows, labels), strict=True)
    return labels_of(members)


def sides(rows: Array, labels: Array) -> tuple[Array, Array]:
    """Return those of `rows` (m,) whose label in `labels` (1, m) is 0, and the others."""
    xp = namespace(rows)
    left = labels[0, :] == 0
    # Indexing by a mask branches on every row, which is several times slower.
    return xp.take(rows, xp.nonzero(left)[0]), xp.take(rows, xp.nonzero(~left)[0])


def labels_of(members: list[Array]) -> Array:
    """Return the (1, n) int32 labels of rows 0 to n, given each cluster's rows."""
    xp = namespace(members[0])
    sizes = [rows.shape[0] for rows in members]
    if isinstance(members[0], np.ndarray):
        labels = np.empty((1, sum(sizes)), np.int32)
        for label, rows in enumerate(members):
            labels[0, rows] = label
        return labels
    # The standard cannot assign through indices.
    places = xp.argsort(xp.concat(members))
    ends = xp.asarray(np.cumsum(sizes))
    return xp.astype(xp.searchsorted(ends, places, side="right"), xp.int32)[None, :]
