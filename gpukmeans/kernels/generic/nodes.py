"""Small k-means problems on the `lattice`, many at a time, as padded batches of matrix products."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from array_api_compat import is_cupy_array

from gpukmeans.backend.arrays import (
    GPU_TILE,
    HOST_TILE,
    Array,
    HostArray,
    as_float64,
    download,
    namespace,
    nbytes,
    sq_norms,
    take_rows,
    to_device_of,
)
from gpukmeans.kernels.lattice import FARTHEST, LEAST_RADIUS, reach
from gpukmeans.kernels.records import Codebooks, Nodes, NodeSeeds
from gpukmeans.kernels.rounding import sq_distances

LONGEST_RUN = 512  # of a node's rows that are labelled as one problem of a batch


def fit_nodes(
    X: Array, nodes: Nodes, weights: HostArray, seeds: NodeSeeds, iterations: int
) -> Codebooks:
    """Seed and iterate nodes of like sizes together."""
    xp = namespace(X)
    d = X.shape[2]
    sizes = np.diff(nodes.edges)
    books = Codebooks.empty(len(sizes), int(seeds.wanted.max()), d)
    for batch, places, real in _batches(X, nodes.edges[:-1], sizes, d + int(seeds.offered.max())):
        rows = _padded_rows(X, nodes.rows[places])
        origins = rows[:, :1, :]
        radii = xp.max(xp.abs(rows - origins), axis=(1, 2), keepdims=True)
        scales = reach(d) / xp.clip(radii, LEAST_RADIUS, None)
        points = _on_lattice(rows, origins, scales)
        masses = to_device_of(weights[places] * real, X)[:, None, :]
        centers, used = _seeds(points, masses, NodeSeeds(*(part[batch] for part in seeds)))
        numbers = xp.arange(centers.shape[1])[:, None]
        for _ in range(iterations):
            shares = xp.where(_labels(points, centers, used)[:, None, :] == numbers, masses, 0.0)
            totals = xp.sum(shares, axis=2, keepdims=True)
            means = xp.round((shares @ points) / xp.clip(totals, 1.0, None))
            centers = xp.where(totals > 0, means, centers)
        found = download(origins[:, 0, :], scales[:, 0, 0], centers, used)
        books.origins[batch] = found[0]
        books.scales[batch] = found[1]
        books.centers[batch, : centers.shape[1]] = found[2] * found[3][..., None]
        books.counts[batch] = found[3].sum(axis=1)
    return books


def label_nodes(X: Array, nodes: Nodes, books: Codebooks) -> tuple[HostArray, HostArray]:
    """Cut the nodes into runs of rows, and label runs of like lengths together."""
    labels = np.empty(len(nodes.rows), np.int32)
    costs = np.empty(len(nodes.rows))
    edges = np.union1d(nodes.edges, np.arange(0, len(nodes.rows), LONGEST_RUN))
    owners = np.searchsorted(nodes.edges, edges[:-1], side="right") - 1
    most = books.centers.shape[1]
    for batch, places, real in _batches(X, edges[:-1], np.diff(edges), X.shape[2], most):
        origins, scales, centers, counts = (part[owners[batch]] for part in books)
        used = to_device_of(np.arange(counts.max()) < counts[:, None], X)
        centers = as_float64(to_device_of(centers[:, : counts.max()], X))
        origins = to_device_of(origins[:, None, :], X)
        scales = to_device_of(scales[:, None, None], X)
        rows = _padded_rows(X, nodes.rows[places])
        own = _labels(_on_lattice(rows, origins, scales), centers, used)
        found = download(own, sq_distances(rows, take_rows(origins + centers / scales, own)))
        labels[places[real]] = found[0][real]
        costs[places[real]] = found[1][real]
    return labels, costs


def _batches(
    X: Array, starts: HostArray, sizes: HostArray, width: int, centers: int = 0
) -> Iterator[tuple[HostArray, HostArray, HostArray]]:
    """Yield runs of rows, their (runs, m) places padded with the first, and which are real."""
    budget = max(GPU_TILE, nbytes(X) // 64) if is_cupy_array(X) else HOST_TILE
    order = np.argsort(-sizes, kind="stable")
    while len(order):
        longest = int(sizes[order[0]])
        count = max(1, budget // (longest * (width + centers) + centers * width))
        batch, order = np.split(order, [count])
        steps = np.arange(longest)
        real = steps < sizes[batch, None]
        yield batch, starts[batch, None] + steps * real, real


def _padded_rows(X: Array, rows: HostArray) -> Array:
    values = as_float64(take_rows(X, rows.reshape(1, -1)))
    return namespace(X).reshape(values, (*rows.shape, X.shape[2]))


def _on_lattice(rows: Array, origins: Array, scales: Array) -> Array:
    xp = namespace(rows)
    limit = float(reach(rows.shape[2]))
    return xp.round(xp.clip((rows - origins) * scales, -limit, limit))


def _labels(points: Array, centers: Array, used: Array) -> Array:
    xp = namespace(points)
    norms = xp.where(used[..., None], sq_norms(centers), xp.inf)
    return xp.argmin(norms.mT + points @ (-2.0 * centers).mT, axis=2)


def _seeds(points: Array, masses: Array, seeds: NodeSeeds) -> tuple[Array, Array]:
    """Return the (nodes, most, d) greedy seeds, and which of them count."""
    xp = namespace(points)
    numbers = np.arange(seeds.offered.max())
    places = seeds.candidates[:, numbers]
    # A repeat of the first candidate never wins.
    candidates = take_rows(
        points, np.where(numbers < seeds.offered[:, None], places, places[:, :1])
    )
    distances = sq_norms(candidates) + sq_norms(points).mT - 2.0 * (candidates @ points.mT)
    nearest = xp.full(masses.shape, float(FARTHEST), dtype=xp.float64)
    picks = []
    totals = [nearest @ masses.mT]
    for _ in range(seeds.wanted.max()):
        remaining = xp.minimum(distances, nearest) @ masses.mT
        picks.append(xp.argmin(remaining, axis=1))
        totals.append(xp.min(remaining, axis=1, keepdims=True))
        nearest = xp.minimum(nearest, take_rows(distances, picks[-1]))
    lowered = xp.diff(xp.concat(totals, axis=1)[..., 0], axis=1) < 0
    wanted = to_device_of(np.arange(len(picks)) < seeds.wanted[:, None], points)
    return take_rows(candidates, xp.concat(picks, axis=1)), lowered & wanted
