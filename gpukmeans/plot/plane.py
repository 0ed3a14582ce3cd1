"""Place rows and centres in the one or two dimensions of a picture."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import (
    HOST_TILE,
    Array,
    HostArray,
    as_float64,
    namespace,
    to_device_of,
    to_host,
)
from gpukmeans.data.kinds.base import Input
from gpukmeans.kernels.views import View
from gpukmeans.metrics.haversine import unwrapped

NEGLIGIBLE = 1e-10  # of the first direction's variance: rounding, and no direction of its own
RESIDUAL_ROWS = 500  # that suggest a direction where the centres lie on one line
NAME_LETTERS = 24  # of a column's name, so that two fit beside an axis
NAMED_WEIGHT = 0.1  # a column with this share of a direction is named on its axis


@dataclass(frozen=True)
class Plane:
    """The coordinates of the rows (axes, n) and of the centres (axes, k), with the axes' titles."""

    points: HostArray
    centers: HostArray
    titles: list[str]
    projected: bool = False


@dataclass(frozen=True)
class DrawnRows:
    """The rows of `data` that have a cluster, each with its centre's values in its gaps."""

    data: Input
    labels: HostArray  # of all rows
    centers: HostArray
    has_gaps: bool

    def pieces(self) -> Iterator[Array]:
        """Yield the rows as `Input.dense_pieces` does."""
        start = 0
        for piece in self.data.dense_pieces():
            own = self.labels[start : start + piece.shape[0]]
            start += len(own)
            if self.has_gaps or own.min() < 0:
                rows = to_host(piece)
                yield np.where(np.isnan(rows), self.centers[own], rows)[own >= 0]
            else:
                yield piece


def along_columns(
    drawn: DrawnRows, centers: HostArray, view: View, names: Sequence[str], columns: Sequence[int]
) -> Plane:
    """Return these columns in the data's own units, or for cosine in those of unit rows."""
    on_globe, view = view.embedding is not None, view if view.unit else View()
    directions = np.zeros((len(names), len(columns)))
    directions[columns, range(len(columns))] = 1
    points, _ = _project(drawn, view, np.zeros(len(names)), directions)
    titles = [names[c] + " (rows at unit length)" * view.unit for c in columns]
    middles = view.apply(centers[None])[0][:, columns].T
    for axis in np.flatnonzero(np.equal(columns, 1) & on_globe):
        # Cutting the map at Greenwich keeps places around the date line together.
        west, east = (np.ptp(unwrapped(points[axis], middle)) for middle in (0, 180))
        for longitudes in (points, middles):
            longitudes[axis] = unwrapped(longitudes[axis], 180 if east < 0.9 * west else 0)
    return Plane(points, middles, titles)


def across_centers(
    drawn: DrawnRows, centers: HostArray, view: View, names: Sequence[str] | None, sizes: HostArray
) -> Plane:
    """Return the plane in which the centres, as the model measures them, lie farthest apart."""
    centers = view.apply(centers[None])[0]
    origin = np.average(centers, axis=0, weights=sizes)
    directions = _principal((centers - origin) * np.sqrt(sizes)[:, None])
    if directions.shape[1] < 2:
        each = itertools.chain.from_iterable(map(to_host, drawn.pieces()))
        count = min(RESIDUAL_ROWS, max(2, HOST_TILE // len(origin)))
        rows = view.apply(np.array(list(itertools.islice(each, count)))[None])[0] - origin
        spare = _principal(np.nan_to_num(rows - rows @ directions @ directions.T))
        directions = np.hstack([directions, spare, np.eye(len(origin), 2)])
        directions = np.linalg.qr(directions)[0][:, :2]
    directions *= np.sign(directions[np.abs(directions).argmax(axis=0), [0, 1]])
    points, variance = _project(drawn, view, origin, directions)
    titles = []
    for i, direction in enumerate(directions.T):
        share = points[i].var() / variance if variance > 0 else 0
        title = f"Component {i + 1} ({share:.{0 if share >= 0.1 else 1}%} of the variance)"
        titles.append(title + (_leading(direction, names) if names else ""))
    return Plane(points, ((centers - origin) @ directions).T, titles, projected=True)


def _principal(rows: HostArray) -> HostArray:
    """Return up to two leading principal directions of centred rows, as columns."""
    rows = rows / (np.abs(rows).max() or 1)
    tall = rows.shape[0] >= rows.shape[1]
    values, vectors = np.linalg.eigh(rows.T @ rows if tall else rows @ rows.T)
    vectors = vectors[:, values > NEGLIGIBLE * values[-1]][:, :-3:-1]
    vectors = vectors if tall else rows.T @ vectors
    result: HostArray = vectors / np.linalg.norm(vectors, axis=0)
    return result


def _leading(direction: HostArray, names: Sequence[str]) -> str:
    """Return a second line for a title, which names the columns that weigh most."""
    heavy = [j for j in np.argsort(-np.abs(direction))[:2] if direction[j] ** 2 >= NAMED_WEIGHT]
    terms = [f"{direction[j]:+.2f} {names[j][:NAME_LETTERS]}" for j in heavy]
    return f"\n{'  '.join(terms)} …" if terms else ""


def _project(
    drawn: DrawnRows, view: View, origin: HostArray, directions: HostArray
) -> tuple[HostArray, float]:
    """Return the viewed rows' coordinates from `origin`, and their variance over all columns."""
    data = drawn.data
    n = np.count_nonzero(drawn.labels >= 0)
    if data.kind == "sparse":
        return _project_sparse(data.original, view.unit, origin, directions)
    points, start = np.empty((directions.shape[1], n)), 0
    total, squares = np.zeros(len(origin)), 0.0
    for piece in drawn.pieces():
        xp = namespace(piece)
        count = piece.shape[0]
        rows = view.apply(piece[None, ...])[0, ...] if view else as_float64(piece)
        rows = rows - to_device_of(origin, rows)
        points[:, start : start + count] = to_host(to_device_of(directions.T.copy(), rows) @ rows.T)
        total += to_host(to_device_of(np.ones(count), rows) @ rows)
        flat = xp.reshape(rows, (-1,))
        squares += float(flat @ flat)
        start += count
    return points, squares / n - float(np.square(total / n).sum())


def _project_sparse(
    X: Any, unit: bool, origin: HostArray, directions: HostArray
) -> tuple[HostArray, float]:
    rows = X.tocsr().astype(np.float64)
    squares = to_host(rows.multiply(rows).sum(axis=1)).ravel()
    factors = np.where(squares > 0, squares, 1) ** -0.5 if unit else np.ones(len(squares))
    points = to_host(rows @ to_device_of(directions, rows.data)).T * factors
    mean = to_host(rows.T @ to_device_of(factors, rows.data)) / len(factors)
    variance = np.mean(squares * factors**2) - mean @ mean
    return points - (origin @ directions)[:, None], float(variance)
