"""Groups of nearby centres, for skipping work by the triangle inequality.

A row keeps an upper bound on its distance to its own centre, and a lower bound on its distance to
each group. When centres move, the first grows by its centre's move and each of the others shrinks
by the largest move in its group. A group whose bound stays above the row's cannot win it.
Grouping affects only how much is skipped, never a label.
"""

from __future__ import annotations

import math

from gpukmeans.backend.arrays import Array, namespace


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
    padded = size << levels
    order = xp.arange(batch * padded) % padded
    # Columns come first, since sums over a short last axis are slow.
    points = xp.zeros((d, batch, padded), dtype=xp.float32)
    offsets = xp.astype(centers, xp.float64) - xp.astype(centers[:, :1, :], xp.float64)
    offsets = xp.astype(offsets / (xp.max(xp.abs(offsets)) + 1e-300), xp.float32)
    points[:, :, :k] = xp.permute_dims(offsets, (2, 0, 1))
    for level in range(levels):
        parts, length = batch << level, padded >> level
        part, real = xp.reshape(points, (d, parts, length)), xp.reshape(order < k, (parts, length))
        share = xp.astype(real, xp.float32)
        count = xp.sum(share, axis=1, keepdims=True) + 1e-9
        part = (part - xp.sum(part, axis=2, keepdims=True) / count) * share
        part /= xp.max(xp.abs(part), axis=(0, 2), keepdims=True) + 1e-30
        # One step of power iteration. Matrix products would wake BLAS's spinning threads.
        along = xp.sum(part * part[:, :, :1], axis=0)
        along = xp.sum(part * xp.sum(part * along, axis=2, keepdims=True), axis=0)
        ranks = xp.argsort(xp.where(real, along, math.inf), axis=1)
        moves = xp.reshape(ranks + xp.arange(0, parts * length, length)[:, None], (-1,))
        order, points = xp.take(order, moves), xp.take(xp.reshape(part, (d, -1)), moves, axis=1)
    return xp.reshape(order, (batch, padded))[:, :k]
