"""Each cluster's weighted column medians, by sorting clusters of like size side by side."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    as_float64,
    dense_copy,
    namespace,
    nbytes,
    segment_add,
    tiles,
    to_device_of,
    to_host,
)

# Sorting takes about this many bytes a row, and may use half of X's size and this many besides.
# A larger cluster is searched in tiles instead, which is slower.
SORTING_BYTES, SPARE_BYTES = 64, 2**25
PIVOTS = 256  # drawn from each tile in a round of that search; more need fewer rounds


def sorted_medians(
    X: Array, weights: Array | None, labels: Array, guesses: Array, scale: HostArray
) -> Array:
    """Return the clusters' weighted column medians, as `NormPasses.medians` defines them."""
    xp = namespace(labels)
    batch, k, d = guesses.shape
    n = labels.shape[1]
    scale = scale.ravel()
    order, starts = _by_cluster(labels, k)
    sizes = np.diff(starts)
    wanted = np.flatnonzero(scale)
    wanted = wanted[np.argsort(-sizes[wanted], kind="stable")]
    # As many values as a tile of X would hold, were X endless.
    room = next(tiles(xp.broadcast_to(labels[:1, :1], (1, 2**26)), 4))[1].stop
    pieces = [xp.reshape(guesses, (-1, d))]
    huge = np.count_nonzero(sizes[wanted] * SORTING_BYTES > nbytes(X) // 2 + SPARE_BYTES)
    for cluster in map(int, wanted[:huge]):
        rows = order[int(starts[cluster]) : int(starts[cluster + 1])]
        b = cluster // k
        own = None if weights is None else weights[b, :]
        factor = float(scale[cluster])
        columns = (partial(_tiles_of, X[b, :, j], own, factor, rows) for j in range(d))
        pieces.append(to_device_of(np.array([[_searched(column) for column in columns]]), labels))
    for group in _groups(wanted[huge:], sizes, room // d):
        size = to_device_of(sizes[group], labels)[:, None]
        longest = int(sizes[group[0]])
        real = xp.arange(longest) < size
        places = xp.where(
            real, to_device_of(starts[group], labels)[:, None] + xp.arange(longest), 0
        )
        rows = xp.reshape(xp.take(order, xp.reshape(places, (-1,))), places.shape)
        del places
        counts = None
        if weights is not None:
            counts = xp.reshape(
                xp.take(xp.reshape(weights, (-1,)), xp.reshape(rows, (-1,))), rows.shape
            )
            counts = xp.where(
                real, xp.ceil(counts * to_device_of(scale[group], labels)[:, None]), 0.0
            )
        rows %= n
        problems = to_device_of(group // k, labels)[:, None, None]
        step = max(1, room // longest)
        found = []
        for first in range(0, d, step):
            strip = xp.arange(first, min(first + step, d))[:, None]
            values = as_float64(X[problems, rows[:, None, :], strip])
            found.append(_middle(xp.where(real[:, None, :], values, xp.inf), size, counts))
        pieces.append(xp.concat(found, axis=1))
    sources = np.arange(batch * k)
    sources[wanted] = batch * k + np.arange(len(wanted))
    return xp.reshape(
        xp.take(xp.concat(pieces), to_device_of(sources, labels), axis=0), guesses.shape
    )


def _by_cluster(labels: Array, k: int) -> tuple[Array, HostArray]:
    """Return the batch's rows in the order of their clusters, and where each cluster starts."""
    xp = namespace(labels)
    batch = labels.shape[0]
    kind = xp.int32 if batch * k < 2**31 else xp.int64
    clusters = xp.reshape(xp.arange(batch, dtype=kind)[:, None] * k + labels, (-1,))
    order = xp.argsort(clusters, stable=False)
    clusters = xp.take(clusters, order)
    starts = xp.searchsorted(clusters, xp.arange(batch * k + 1, dtype=kind))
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


def _tiles_of(
    column: Array, weights: Array | None, scale: float, rows: Array
) -> Iterator[tuple[Array, Array]]:
    """Yield the column's values in `rows`, which run on through the batch, and their counts."""
    xp = namespace(rows)
    for _, part in tiles(rows[None, :], 1):
        own = rows[part] % column.shape[0]
        counts = xp.ones_like(own) if weights is None else xp.ceil(weights[own] * scale)
        yield as_float64(column[own]), xp.astype(counts, xp.int64)


def _searched(column: Callable[[], Iterator[tuple[Array, Array]]]) -> float:
    """Return the median of counted values, by narrowing it down to the gaps between pivots."""
    total = sum(int(namespace(counts).sum(counts)) for _, counts in column())
    lower, through = _ranked(column, (total + 1) // 2, -math.inf)
    upper = lower if 2 * through > total else _ranked(column, through + 1, lower)[0]
    return (lower + upper) / 2 + 0.0


def _ranked(
    column: Callable[[], Iterator[tuple[Array, Array]]], rank: int, low: float
) -> tuple[float, int]:
    """Return the least value whose running count reaches `rank`, and that count. It is > `low`."""
    high = math.inf
    while True:
        samples = []
        for values, _ in column():
            inside = values[(values > low) & (values < high)]
            samples.append(dense_copy(inside[:: inside.shape[0] // PIVOTS + 1], "float64"))
        xp = namespace(samples[0])
        pivots = xp.sort(xp.unique_values(xp.concat(samples)))
        # Even bins lie between the pivots, and odd ones on them.
        bins = xp.zeros((2 * pivots.shape[0] + 1, 1), dtype=xp.int64)
        for values, counts in column():
            places = xp.searchsorted(pivots, values) + xp.searchsorted(pivots, values, side="right")
            segment_add(bins, places, counts[:, None])
        running = np.cumsum(to_host(bins))
        place = int(np.searchsorted(running, rank))
        edges = [low, *to_host(pivots).tolist(), high]
        low, high = edges[place // 2], edges[place // 2 + 1]
        if place % 2:
            return high, int(running[place])
