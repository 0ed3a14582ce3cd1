"""Each cluster's weighted column medians, by sorting clusters of like size side by side."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gpukmeans.arrays import Array, HostArray, as_float64, beside, namespace, tiles, to_host


def sorted_medians(
    X: Array, weights: Array | None, labels: Array, guesses: Array, scale: HostArray
) -> Array:
    """See `Passes.medians`."""
    xp, (batch, k, d) = namespace(labels), guesses.shape
    n, scale = labels.shape[1], scale.ravel()
    order, starts = _by_cluster(labels, k)
    sizes = np.diff(starts)
    wanted = np.flatnonzero(scale)
    wanted = wanted[np.argsort(-sizes[wanted], kind="stable")]
    # As many values as a tile of X would hold, were X endless.
    room = next(tiles(xp.broadcast_to(labels[:1, :1], (1, 2**26)), 4))[1].stop
    pieces = [xp.reshape(guesses, (-1, d))]
    for group in _groups(wanted, sizes, room // d):
        size, longest = beside(sizes[group], labels)[:, None], int(sizes[group[0]])
        real = xp.arange(longest) < size
        places = xp.where(real, beside(starts[group], labels)[:, None] + xp.arange(longest), 0)
        rows = xp.reshape(xp.take(order, xp.reshape(places, (-1,))), places.shape)
        del places
        counts = None
        if weights is not None:
            counts = xp.reshape(
                xp.take(xp.reshape(weights, (-1,)), xp.reshape(rows, (-1,))), rows.shape
            )
            counts = xp.where(real, xp.ceil(counts * beside(scale[group], labels)[:, None]), 0.0)
        rows %= n
        problems, step = beside(group // k, labels)[:, None, None], max(1, room // longest)
        found = []
        for first in range(0, d, step):
            columns = xp.arange(first, min(first + step, d))[:, None]
            values = as_float64(X[problems, rows[:, None, :], columns])
            found.append(_middle(xp.where(real[:, None, :], values, xp.inf), size, counts))
        pieces.append(xp.concat(found, axis=1))
    sources = np.arange(batch * k)
    sources[wanted] = batch * k + np.arange(len(wanted))
    return xp.reshape(xp.take(xp.concat(pieces), beside(sources, labels), axis=0), guesses.shape)


def _by_cluster(labels: Array, k: int) -> tuple[Array, HostArray]:
    """Return the batch's rows in the order of their clusters, and where each cluster starts."""
    xp, batch = namespace(labels), labels.shape[0]
    kind = xp.int32 if batch * k < 2**31 else xp.int64
    clusters = xp.reshape(xp.arange(batch, dtype=kind)[:, None] * k + labels, (-1,))
    order = xp.argsort(clusters, stable=False)
    starts = xp.searchsorted(xp.take(clusters, order), xp.arange(batch * k + 1, dtype=kind))
    return order, to_host(starts)


def _groups(clusters: HostArray, sizes: HostArray, rows: int) -> Iterator[HostArray]:
    """Yield runs of `clusters`, largest first, that fit `rows` when padded to equal sizes."""
    while len(clusters):
        count = max(1, rows // int(sizes[clusters[0]]))
        yield clusters[:count]
        clusters = clusters[count:]


def _middle(values: Array, size: Array, counts: Array | None) -> Array:
    """Return the medians of `values` (clusters, columns, rows), whose padding is infinite."""
    xp = namespace(values)
    if counts is None:
        values = xp.sort(values, axis=2, stable=False)
        ranks = xp.stack([(size - 1) // 2, size // 2], axis=2)
        ranks = xp.broadcast_to(ranks, (*values.shape[:2], 2))
    else:
        order = xp.argsort(values, axis=2, stable=False)
        running = xp.take_along_axis(
            xp.broadcast_to(counts[:, None, :], order.shape), order, axis=2
        )
        running = xp.cumulative_sum(running, axis=2)  # of whole numbers, so exact
        half = running[..., -1:] / 2
        ranks = xp.stack(
            [xp.count_nonzero(m, axis=2) for m in (running < half, running <= half)], axis=2
        )
        ranks = xp.take_along_axis(order, ranks, axis=2)
    pair = xp.take_along_axis(values, ranks, axis=2)
    return (pair[..., 0] + pair[..., 1]) / 2 + 0.0  # a sort may leave either zero in the middle
