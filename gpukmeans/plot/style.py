"""The axes and colours that all plots share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.backend.extras import require
from gpukmeans.backend.wording import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

HUES = 20  # that the eye tells apart


def matplotlib(module: str = "") -> Any:
    """Return Matplotlib, or one of its modules."""
    return require(f"matplotlib.{module}".rstrip("."), "plot", "Plotting")


def axes(ax: Axes | None, inches: tuple[float, float] | None = None) -> Axes:
    """Return `ax`, or the axes of a new figure of that size."""
    if ax is None:
        new: Axes = matplotlib("pyplot").subplots(figsize=inches, layout="constrained")[1]
        return new
    if not hasattr(ax, "add_collection"):
        raise TypeError(f"ax is a {type(ax).__name__}. Pass one Matplotlib Axes, or None.")
    return ax


def colors(hues: HostArray) -> HostArray:
    """Return the RGB of each hue number: Matplotlib's ten usual colours, then paler ones."""
    pairs = np.array(matplotlib().colormaps["tab20"].colors)
    result: HostArray = np.concatenate([pairs[::2], pairs[1::2]])[hues % HUES]
    return result


def count_on(axis: Any) -> None:
    """Keep the ticks of an axis on whole numbers."""
    axis.set_major_locator(matplotlib("ticker").MaxNLocator("auto", integer=True, min_n_ticks=1))


def census(n: int, k: int, unlabelled: int) -> str:
    """Return such as "90 rows in 3 clusters, and 2 in none"."""
    rest = f", and {unlabelled:,} in none" * (unlabelled > 0)
    return f"{counted(n, 'row')} in {counted(k, 'cluster')}{rest}"


def literal(name: str) -> str:
    """Return a column's name such that Matplotlib does not read it as mathematics."""
    return name.replace("$", r"\$")
