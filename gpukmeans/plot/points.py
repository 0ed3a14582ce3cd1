"""The rows, coloured by cluster, with the centres."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpukmeans.backend.arrays import HostArray, to_host
from gpukmeans.backend.devices import working_on
from gpukmeans.backend.interop import adopt
from gpukmeans.backend.wording import quoted
from gpukmeans.data.kinds.base import Input
from gpukmeans.data.support import Needs, check_support
from gpukmeans.model.clustering import Clustering
from gpukmeans.plot import style
from gpukmeans.plot.plane import DrawnRows, Plane, across_centers, along_columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_MARKERS = 20_000  # beyond this, markers hide each other and draw slowly
CELL_POINTS = 1.5  # the side of a density cell, in points: a lone row must stay visible
MOST_CELLS = 800  # on each side
LONE_OPACITY = 0.45  # of a cell with one row; the fullest cell has 1
LONE_REACH = 4  # a cell with no other this many cells around it gets a marker, to be noticed
MOST_NUMBERED = 32  # centres that carry their number
MOST_CONTRASTED = 2000  # centres whose hues are chosen by their neighbours', in quadratic time
MOST_BARS = 200
SIMILAR_SPANS = 2.5  # axes in one unit are drawn to one scale, unless that squeezes one more


def clusters(
    result: Clustering,
    X: Any,
    ax: Axes | None = None,
    *,
    columns: str | int | Sequence[str | int] | None = None,
) -> Axes:
    """Draw every row of X in the colour of its nearest centre, and the centres.

    One column gives a histogram, and two are drawn as they are. More are projected on the two
    principal components of the centres, after the model's scaling. Over 20,000 rows are drawn as a
    density image, in which each cell mixes the colours of all its rows. Places under
    `metric="haversine"` are drawn as a map, with longitude across. Rows labelled −1 are only
    counted, and a gap is drawn at the centre's value.

    Parameters
    ----------
    result : Clustering
    X : anything that `result.predict` takes, for a single problem
    ax : matplotlib.axes.Axes, optional
    columns : one or two names or positions, optional
        Draw these instead of a projection.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from gpukmeans import fit
    >>> X, ax = [[0, 0], [0, 1], [8, 8], [8, 9], [9, 9]], Figure().subplots()
    >>> clusters(fit(X, 2), X, ax).get_title()
    '5 rows in 2 clusters'
    """
    style.matplotlib()
    if not isinstance(result, Clustering):
        raise TypeError(f"result is a {type(result).__name__}. Pass what fit returned, and then X.")
    data = result._as_input(X)
    check_support("plot.clusters", Needs.COORDINATES, result._setup.metric)
    if data.batched:
        raise ValueError(
            "A batch of problems cannot be drawn. Pass the model and the rows of one problem."
        )
    drawn = drawn_rows(result, data)
    labels = drawn.labels[drawn.labels >= 0]
    centers = drawn.centers
    k, d = centers.shape
    view = replace(result._setup.keeping_zeros().view, gap_marks=None)
    known = result.columns or data.columns
    with working_on(data.choose_gpu(None)):
        if columns is None and d > 2:
            plane = across_centers(drawn, centers, view, known, np.bincount(labels, minlength=k))
        else:
            names = (
                ["Latitude", "Longitude"] if view.embedding else [f"Column {j}" for j in range(d)]
            )
            usual = [1, 0] if view.embedding else list(range(d))
            chosen = usual if columns is None else _positions(columns, known or (), d)
            plane = along_columns(drawn, centers, view, known or names, chosen)

    ax = style.axes(ax)
    colors = style.colors(_hues(plane.centers))
    size = "small" if plane.projected and known else "medium"
    if len(plane.points) == 1:
        _histogram(ax, plane, labels, colors)
    else:
        spans = np.ptp(plane.points, axis=1)
        one_unit = plane.projected or result.scale is None
        shared = ax.get_shared_x_axes().joined(ax, ax) or ax.get_shared_y_axes().joined(ax, ax)
        (_markers if len(labels) <= MOST_MARKERS else _density)(ax, plane.points, labels, colors)
        _centers(ax, plane.centers[0], plane.centers[1], colors)
        if one_unit and not shared and spans.max() < SIMILAR_SPANS * spans.min():
            ax.set_aspect("equal", adjustable="datalim")
        ax.set_ylabel(style.literal(plane.titles[1]), size=size)
    ax.set_xlabel(style.literal(plane.titles[0]), size=size)
    ax.set_title(style.census(len(labels), k, data.shape[1] - len(labels)))
    return ax


def drawn_rows(result: Clustering, data: Input, device: str | None = None) -> DrawnRows:
    """Label the rows, and return those that a picture shows."""
    labels = to_host(adopt(result.predict(data, device=device), "labels"))
    if labels.max() < 0:
        raise ValueError("No row of X has a cluster: all are trimmed or skipped. Pass other rows.")
    centers = to_host(adopt(result.centers, "centers")).astype(np.float64)
    return DrawnRows(data, labels, centers, result.missing != "error")


def _positions(columns: Any, names: Sequence[str], d: int) -> list[int]:
    chosen = [columns] if isinstance(columns, str | numbers.Integral) else list(columns)
    found: list[Any] = [names.index(c) if c in names else c for c in chosen]
    valid = all(isinstance(c, numbers.Integral) and -d <= int(c) < d for c in found)
    if len(found) not in (1, 2) or not valid:
        raise ValueError(
            f"columns={columns!r} cannot be drawn. Pass one or two positions below {d}"
            + (f", or names from: {quoted(names)}." if names else ".")
        )
    return [int(c) % d for c in found]


def _hues(centers: HostArray) -> HostArray:
    """Return a hue for each centre. Where hues must repeat, the same ones lie far apart."""
    hues = np.arange(centers.shape[1])
    if len(hues) <= MOST_CONTRASTED:
        spans = np.ptp(centers, axis=1, keepdims=True)
        places = centers / np.where(spans > 0, spans, 1)
        for i in range(style.HUES, len(hues)):
            nearest = np.full(style.HUES, np.inf)
            np.minimum.at(nearest, hues[:i], np.square(places[:, :i] - places[:, [i]]).sum(axis=0))
            hues[i] = nearest.argmax()
    return hues


def _markers(ax: Axes, points: HostArray, labels: HostArray, colors: HostArray) -> None:
    order = np.random.default_rng(0).permutation(len(labels))  # no cluster lies on top
    size = float(np.clip(500 / len(labels) ** 0.5, 3, 30))
    x, y = points[:, order]
    ax.scatter(x, y, size, colors[labels[order]], alpha=0.75, linewidths=0)


def _cells(values: HostArray, count: int) -> tuple[HostArray, float, float]:
    """Return each value's place among `count` equal cells, and the range that those cover."""
    low, high = float(values.min()), float(values.max())
    if low == high:
        low, high = low - max(0.5, abs(low) / 100), high + max(0.5, abs(low) / 100)
    elif (values[:MOST_MARKERS] % 1 == 0).all() and high - low < 8 * count:
        # Whole numbers in cells of another width would show as stripes.
        width = np.ceil((high - low + 1) / count)
        low, high = low - 0.5, low - 0.5 + width * ((high - low + 0.5) // width + 1)
        count = round((high - low) / width)
    cells = ((values - low) * (count / (high - low))).astype(np.intp)
    return np.minimum(cells, count - 1, out=cells), low, high


def _density(ax: Axes, points: HostArray, labels: HostArray, colors: HostArray) -> None:
    inches = np.divide(ax.bbox.size, ax.figure.dpi)
    sides = np.clip(inches * 72 / CELL_POINTS, 16, MOST_CELLS).astype(int)
    (x, left, right), (y, bottom, top) = map(_cells, points, sides)
    width, height = int(x.max()) + 1, int(y.max()) + 1
    cells = y * width + x
    counts = np.bincount(cells, minlength=width * height)
    image = np.empty((width * height, 4))
    for channel, levels in enumerate(colors.T):
        image[:, channel] = np.bincount(cells, levels[labels], len(counts)) / np.maximum(counts, 1)
    fullness = np.log(np.maximum(counts, 1)) / np.log(max(2, int(counts.max())))
    image[:, 3] = (counts > 0) * (LONE_OPACITY + (1 - LONE_OPACITY) * fullness)
    shown = ax.imshow(
        image.reshape(height, width, 4).clip(0, 1),
        extent=(left, right, bottom, top),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
    )
    shown.sticky_edges.x[:] = shown.sticky_edges.y[:] = []  # the frame would hide the outermost
    ax.autoscale()
    filled = (counts > 0).reshape(height, width)
    around = sliding_window_view(np.pad(filled, LONE_REACH), (2 * LONE_REACH + 1,) * 2)
    lone = np.flatnonzero(filled & (around.sum(axis=(2, 3)) == 1))
    x = left + (lone % width + 0.5) * (right - left) / width
    y = bottom + (lone // width + 0.5) * (top - bottom) / height
    ax.scatter(x, y, 8, image[lone, :3].clip(0, 1), linewidths=0)


def _centers(ax: Axes, x: HostArray, y: HostArray, colors: HostArray) -> None:
    k = len(x)
    if k > MOST_NUMBERED:
        size = float(np.clip(1500 / k, 0.5, 14))
        ax.scatter(x, y, size, "black", linewidths=0, zorder=3)
        return
    size = 170 if k <= 10 else 130
    ax.scatter(x, y, size, "white", edgecolors=list(colors * 0.7), linewidths=1.4, zorder=3)
    text: dict[str, Any] = {"ha": "center", "va": "center_baseline", "size": 8 if k <= 10 else 6.5}
    for i in range(k):
        ax.text(x[i], y[i], str(i), color="black", weight="bold", clip_on=True, **text)


def _histogram(ax: Axes, plane: Plane, labels: HostArray, colors: HostArray) -> None:
    """Draw stacked bars, with a tick under each so that a lone row is seen."""
    cells, low, high = _cells(plane.points[0], int(np.clip(len(labels) ** 0.5, 15, MOST_BARS)))
    width = (high - low) / (cells.max() + 1)
    pairs, counts = np.unique(cells * len(colors) + labels, return_counts=True)
    cells, owners = np.divmod(pairs, len(colors))
    before = np.cumsum(counts) - counts
    bottoms = before - before[np.searchsorted(cells, cells)]
    tallest = (bottoms + counts).max()
    left = low + cells * width
    corners = [(left, bottoms), (left + width, bottoms)]
    corners += [(left + width, bottoms + counts), (left, bottoms + counts)]
    bars = np.transpose(corners, (2, 0, 1))
    ax.add_collection(
        style.matplotlib("collections").PolyCollection(bars, color=colors[owners], linewidths=0.3)
    )
    below = np.full(len(left), -0.025 * tallest)
    ax.scatter(left + width / 2, below, 25, colors[owners], marker="|")
    x = plane.centers[0]
    if len(x) <= MOST_NUMBERED:
        ax.vlines(x, 0, 1.07 * tallest, "black", "dotted", linewidths=0.8)
    _centers(ax, x, np.full(len(x), 1.07 * tallest), colors)
    ax.set_ylabel("Rows")
    style.count_on(ax.yaxis)
