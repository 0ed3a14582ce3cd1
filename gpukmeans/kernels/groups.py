"""Groups of nearby centres, for skipping work by the triangle inequality.

A row keeps an upper bound on its distance to its own centre, and a lower bound on its distance to
each group. When centres move, the first grows by its centre's move and each of the others shrinks
by the largest move in its group. A group whose bound stays above the row's cannot win it.
Grouping affects only how much is skipped, never a label.
"""

from __future__ import annotations

import math

from gpukmeans.arrays import Array, namespace, take_rows


def group_size(k: int, tile: int, most_groups: int) -> int:
    """Return the smallest multiple of `tile` that puts k centres in at most `most_groups`."""
    return tile * math.ceil(math.ceil(k / tile) / max(1, most_groups))


def group_order(centers: Array, size: int) -> Array:
    """Return an order (batch, k) of the centres in which each run of `size` lies close together.

    As in a k-d tree, each part is sorted along its widest direction and halved. All parts of one
    level are split at once, so that a GPU makes few launches. To make them equal, the centres are
    padded with blanks that always sort last.
    """
    xp = namespace(centers)
    batch, k, d = centers.shape
    levels = (math.ceil(k / size) - 1).bit_length()
    order = xp.broadcast_to(xp.arange(size << levels), (batch, size << levels))
    points = xp.astype(centers, xp.float64)
    points = points - xp.mean(points, axis=1, keepdims=True)
    points = xp.astype(points / (xp.max(xp.abs(points)) + 1e-300), xp.float32)
    for level in range(levels):
        shape = (batch, 1 << level, size << (levels - level))
        real = xp.reshape(order < k, shape)
        share = xp.astype(real, xp.float32)[..., None]
        part = xp.reshape(take_rows(points, xp.where(order < k, order, 0)), (*shape, d)) * share
        count = xp.sum(share, axis=2, keepdims=True) + 1e-9
        part = (part - xp.sum(part, axis=2, keepdims=True) / count) * share
        along = part @ xp.matrix_transpose(part[:, :, :1, :])
        for _ in range(2):  # power iteration
            along = part @ (xp.matrix_transpose(part) @ along)
            along = along / (xp.max(xp.abs(along), axis=2, keepdims=True) + 1e-30)
        ranks = xp.argsort(xp.where(real, along[..., 0], math.inf), axis=2)
        order = xp.reshape(xp.take_along_axis(xp.reshape(order, shape), ranks, axis=2), (batch, -1))
    return order[:, :k]
