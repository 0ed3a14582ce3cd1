"""Whether clusters are parted by valleys in the density of the rows, or merely cut out of a cloud.

No silhouette tells that: one even square of rows scores 0.4, and true groups of embeddings may
score 0.1. But along any tube through a Gaussian, uniform or other log-concave cloud, the density
has a single peak. So rows are counted along the tube that joins neighbouring centres.
"""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, namespace, to_host
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.kernels.distance import L2

FEWEST_ROWS = 50  # with fewer, even a clear valley could be chance
MOST_PAIRS = 64  # of centres that are tried; one valley is enough
TUBE_SHARE = 0.8  # of two clusters' rows lie in their tube; a wider one takes in other clusters
STEPS = 12  # from one centre to the other
WINDOW = 4  # steps over which rows are counted; fewer find narrower valleys, among more noise
DEPTH = 0.85  # a valley holds at most this share of the lower peak beside it,
SURPRISE = 3.0  # and falls short of it by this many standard errors
ROUNDING = 1e-9  # of a squared length


def has_valley(source: MemorySource, centers: Array) -> bool:
    """Return whether the rows thin out between some of the (1, k, d) centres, or are too few."""
    xp = namespace(centers)
    distances = source.metric.kernels.pairs(L2, source.block, centers, xp.float64)
    squares = np.square(to_host(distances)[0])
    weights = source.block.weights
    weights = np.ones(len(squares)) if weights is None else to_host(weights)[0]
    if weights.sum() ** 2 < FEWEST_ROWS * np.square(weights).sum():
        return True
    labels = squares.argmin(axis=1)
    filled = np.unique(labels[weights > 0])
    rows = _in_span(squares[:, filled], to_host(centers)[0, filled].astype(np.float64))
    # Means, since a centre on a sphere may lie far outside its rows.
    points = np.array([np.average(rows[labels == c], 0, weights[labels == c]) for c in filled])
    pooled = np.zeros((2, 2))
    for a, b in _neighbours(points):
        line = points[b] - points[a]
        gap = line @ line
        offsets = rows - points[a]
        along = offsets @ line / gap  # 0 at a, and 1 at b
        aside = np.vecdot(offsets, offsets) - along**2 * gap
        own = np.isin(labels, filled[[a, b]])
        inside = aside <= np.quantile(aside[own], TUBE_SHARE) + ROUNDING * gap
        counts = _windows(along[inside], weights[inside])
        peaks = np.minimum(_highest_before(counts), _highest_before(counts[:, ::-1])[:, ::-1])
        if _fall_short(counts, peaks).any():
            return True
        ends = counts[:, [0, -1]]
        pooled += [counts[:, STEPS // 2], ends[:, ends[0].argmin()]]
    return bool(_fall_short(*pooled))  # many small clusters are telling only together


def _in_span(squares: HostArray, centers: HostArray) -> HostArray:
    """Return the rows that have these squared distances to the centres, in the centres' span.

    Noise in the many other directions would make a tube too wide to keep other clusters out.
    """
    offsets = centers - centers[0]
    values, vectors = np.linalg.eigh(offsets @ offsets.T)
    kept = values > ROUNDING * values[-1]
    products = (squares[:, :1] - squares + np.vecdot(offsets, offsets)) / 2
    rows: HostArray = products @ (vectors[:, kept] / np.sqrt(values[kept]))
    return rows


def _neighbours(points: HostArray) -> list[tuple[int, int]]:
    """Return the longest edges of the points' minimum spanning tree, by Prim's method."""
    edges = []
    gaps = np.full(len(points), np.inf)
    links = np.zeros(len(points), int)
    outside = np.ones(len(points), bool)
    latest = 0
    for _ in points[1:]:
        outside[latest] = False
        new = np.square(points - points[latest]).sum(axis=1)
        links[new < gaps] = latest
        gaps = np.minimum(gaps, new)
        latest = int(np.where(outside, gaps, np.inf).argmin())
        edges.append((gaps[latest], int(links[latest]), latest))
    return [(a, b) for gap, a, b in sorted(edges, reverse=True)[:MOST_PAIRS] if gap > 0]


def _windows(along: HostArray, weights: HostArray) -> HostArray:
    """Return the weight about each step from 0 to 1, and below it the variance of that."""
    reach = WINDOW / STEPS / 2
    edges = np.linspace(-reach, 1 + reach, STEPS + WINDOW + 1)
    places = np.digitize(along, edges)
    bins = [np.bincount(places, own, len(edges) + 1)[1:-1] for own in (weights, weights**2)]
    return np.array([np.convolve(counts, np.ones(WINDOW), "valid") for counts in bins])


def _highest_before(counts: HostArray) -> HostArray:
    highest: HostArray = np.maximum.accumulate(counts, axis=1)
    return highest


def _fall_short(counts: HostArray, peaks: HostArray) -> HostArray:
    error = np.sqrt(counts[1] + peaks[1])
    short: HostArray = (counts[0] < DEPTH * peaks[0]) & (peaks[0] - counts[0] > SURPRISE * error)
    return short
