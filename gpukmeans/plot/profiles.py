"""The profile as a chart: a row for each cluster, and a column for each of the table's."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpukmeans.backend.wording import counted
from gpukmeans.model.clustering import Clustering
from gpukmeans.model.descriptions import MOST_OTHERS, descriptions, strength
from gpukmeans.model.segments import Numbers, Segments, Values
from gpukmeans.plot import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More would not be legible on a slide.
MOST_CLUSTERS = 12
MOST_COLUMNS = 10
# Lengths in cells of the table.
NAMES_WIDTH = 2.9
HEADER_HEIGHT = 0.75
FOOTER_HEIGHT = 0.55
CELL_INCHES = (1.05, 0.68)  # of a new figure, and at which text has its full size
TEXT_POINTS = 11
LINE_LETTERS = 40  # of a description
CELL_LETTERS = 12
DEPTH = 0.62  # of the colour map's reach; beyond it, black text is hard to read
GREY = "#595959"


def profile(
    result: Clustering,
    data: Any,
    ax: Axes | None = None,
    *,
    describe_by: Sequence[str] | None = None,
    sample_weight: Any = None,
) -> Axes:
    """Draw what sets each cluster of `data` apart, as a table whose cells are shaded.

    A row has a cluster's size and description, its median in each column of numbers, and its
    commonest value of each category. The last row has the same for all clusters together. Of more
    than 12 clusters the largest are drawn, and of more than 10 columns the most telling.

    Parameters
    ----------
    result : Clustering
    data, describe_by, sample_weight
        As in `Clustering.profile`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from gpukmeans import fit
    >>> X, ax = [[0, 0], [0, 1], [8, 8], [8, 9], [9, 9]], Figure().subplots()
    >>> profile(fit(X, 2), X, ax).get_title("left")
    '5 rows in 2 clusters'
    """
    style.matplotlib()
    if not isinstance(result, Clustering):
        raise TypeError(
            f"result is a {type(result).__name__}. Pass what fit returned, and then the data."
        )
    return draw_segments(result._segments(data, describe_by, sample_weight, None), ax)


def figure_size(segments: Segments) -> tuple[float, float]:
    """Return the inches at which the chart's text has its full size."""
    width = NAMES_WIDTH + min(len(segments.columns), MOST_COLUMNS)
    height = HEADER_HEIGHT + min(len(segments.sizes), MOST_CLUSTERS) + 1 + FOOTER_HEIGHT
    return max(6.0, width * CELL_INCHES[0] + 0.2), height * CELL_INCHES[1] + 0.5


def draw_segments(segments: Segments, ax: Axes | None = None) -> Axes:
    """Draw the chart of `profile`."""
    k = len(segments.sizes)
    clusters = np.argsort(-segments.sizes, stable=True)[:MOST_CLUSTERS].tolist()
    columns = _telling(segments, clusters)
    chart = _Chart(style.axes(ax, figure_size(segments)), len(clusters) + 1, len(columns))
    lines = descriptions(segments)
    for row, c in enumerate([*clusters, k]):
        chart.name(row, c if c < k else None, _size(segments, c), lines[c] if c < k else "")
        for place, column in enumerate(columns):
            chart.cell(row, place, *_cell(column, c))
    for place, column in enumerate(columns):
        chart.heading(place, column.name)

    title = style.census(int(segments.sizes.sum()), k, segments.n_unlabelled)
    parts = [f"the {len(clusters)} largest"] * (len(clusters) < k)
    hidden = len(segments.columns) > len(columns)
    parts += [f"the {len(columns)} most telling of {len(segments.columns):,} columns"] * hidden
    chart.finish(title + f" ({'; '.join(parts)})" * bool(parts), _key(columns))
    return chart.ax


def _telling(segments: Segments, clusters: list[int]) -> list[Numbers | Values]:
    """Return the columns in which these clusters stand out most, with room for some not fitted."""
    columns = segments.columns
    ranked = sorted(range(len(columns)), key=lambda j: -strength(columns[j])[clusters].max())
    others = [j for j in ranked if not columns[j].is_feature][:MOST_OTHERS]
    return [columns[j] for j in sorted(list(dict.fromkeys(others + ranked))[:MOST_COLUMNS])]


class _Chart:
    """Axes on which a cell is one unit wide and high, and rows run downwards."""

    def __init__(self, ax: Axes, rows: int, columns: int) -> None:
        self.ax = ax
        self._rows = rows
        self._columns = columns
        ax.set(xlim=(-NAMES_WIDTH, columns), ylim=(rows + FOOTER_HEIGHT, -HEADER_HEIGHT))
        ax.set_axis_off()
        inches = np.array(ax.bbox.size) / ax.figure.dpi
        if ax.figure.get_layout_engine():  # which will take up most of the margins
            inches = inches * 1.2
        cells = (columns + NAMES_WIDTH, rows + HEADER_HEIGHT + FOOTER_HEIGHT)
        self._points = TEXT_POINTS * min(1.0, *(inches / cells / CELL_INCHES))
        self._shades = style.matplotlib().colormaps["RdBu_r"]

    def _text(self, x: float, y: float, text: str, size: float = 1.0, **options: Any) -> None:
        options = {"ha": "center", "va": "center", "in_layout": False, **options}
        self.ax.text(x, y, style.literal(text), size=size * self._points, **options)

    def _box(self, x: float, y: float, width: float, height: float, color: Any) -> None:
        patches = style.matplotlib("patches")
        self.ax.add_patch(patches.Rectangle((x, y), width, height, facecolor=color, linewidth=0))

    def heading(self, place: int, name: str) -> None:
        """Name a column."""
        words = textwrap.wrap(name.replace("_", " "), CELL_LETTERS, max_lines=3, placeholder="…")
        self._text(place + 0.5, -0.08, "\n".join(words), 0.9, va="bottom", weight="bold")

    def name(self, row: int, cluster: int | None, size: str, description: str) -> None:
        """Start the row of a cluster, in its colour of `plot.clusters`, or that of all."""
        left = 0.14 - NAMES_WIDTH
        if cluster is None:
            self.ax.plot([-NAMES_WIDTH, self._columns], [row, row], color=GREY, linewidth=0.8)
            self._text(left, row + 0.5, "All", ha="left", weight="bold")
            self._text(-0.1, row + 0.5, size, 0.85, ha="right", color=GREY)
            return
        self._box(-NAMES_WIDTH, row + 0.05, 0.07, 0.9, style.colors(np.array(cluster)))
        self._text(left, row + 0.24, f"Cluster {cluster}", ha="left", weight="bold")
        self._text(-0.1, row + 0.24, size, 0.85, ha="right", color=GREY)
        unbroken = re.sub("(?<!,) ", "\N{NO-BREAK SPACE}", description)  # lines end with a phrase
        words = textwrap.wrap(unbroken, LINE_LETTERS, max_lines=2, placeholder=" …")
        self._text(left, row + 0.45, "\n".join(words), 0.82, ha="left", va="top", linespacing=1.1)

    def cell(self, row: int, place: int, text: str, contrast: float) -> None:
        """Shade a cell by its contrast, from −1 to 1, and write its figure."""
        if not math.isnan(contrast):
            shade = self._shades(0.5 + DEPTH * contrast / 2)
            self._box(place + 0.03, row + 0.05, 0.94, 0.9, shade)
        self._text(place + 0.5, row + 0.5, text, 0.88 if "\n" in text else 1.0)

    def finish(self, title: str, key: str) -> None:
        """Add the title, and below the table what its figures and colours mean."""
        self.ax.set_title(title, loc="left", size=1.2 * self._points, weight="bold")
        self._text(-NAMES_WIDTH, self._rows + 0.08, key, 0.78, ha="left", va="top", color=GREY)


def _size(segments: Segments, c: int) -> str:
    sizes = segments.sizes
    if c == len(sizes):
        return counted(int(sizes.sum()), "row")
    if segments.weights is not None:
        return f"{_percent(segments.weights[c] / (segments.weights.sum() or 1))} of the weight"
    return f"{counted(int(sizes[c]), 'row')}, {_percent(sizes[c] / max(1, sizes.sum()))}"


def _cell(column: Numbers | Values, c: int) -> tuple[str, float]:
    """Return a cell's text and contrast. The row of all clusters has no contrast."""
    is_cluster = c < len(column.contrasts)
    if isinstance(column, Numbers):
        contrast = column.contrasts[c] if is_cluster else math.nan
        if math.isnan(column.means[c]):
            return "–", contrast
        return _percent(column.means[c]) if column.binary else _figure(column, c), contrast
    top = column.top[c]
    if not column.shares[c, top] > 0:
        return "–", math.nan
    value = column.values[top]
    value = value if len(value) <= CELL_LETTERS else value[: CELL_LETTERS - 1] + "…"
    contrast = column.contrasts[c, top] if is_cluster else math.nan
    return f"{value}\n{_percent(column.shares[c, top])}", contrast


def _figure(column: Numbers, c: int) -> str:
    """Return a median with enough digits to tell the clusters apart."""
    value = float(column.medians[c])
    span = float(np.nanmax(column.medians) - np.nanmin(column.medians))
    size = min(span or math.inf, max(abs(value), span / 1e4)) or 1.0
    if abs(value) >= 1e11 or size < 1e-4:
        return f"{value:.3g}"
    if abs(value) >= 1e6 and size >= 1e6:
        return f"{value / 1e6:,.1f}M"
    places = 0 if column.whole and value % 1 == 0 else max(0, 1 - math.floor(math.log10(size)))
    return f"{value:z,.{places}f}"


def _percent(share: float) -> str:
    """Return a share that is not rounded to none or to all."""
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 < share < 1 else f"{share:.0%}"


def _key(columns: Sequence[Numbers | Values]) -> str:
    numbers = [column for column in columns if isinstance(column, Numbers)]
    shown = {
        "medians": any(not column.binary for column in numbers),
        "shares of 1s": any(column.binary for column in numbers),
        "commonest values": len(numbers) < len(columns),
    }
    kinds = " and ".join(kind for kind, present in shown.items() if present)
    return f"Cells show {kinds}.\nRed is higher or more common than among all rows, and blue less."
