"""Draw our speed against the fastest peer's as a bar chart."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .report import TITLES, merge, ratio

COLORS = {"real": "#0072b2", "noise": "#999999"}


def draw(runs: Sequence[dict[str, Any]], path: Path) -> None:
    """Save one panel for each job that has ratios. Raise ValueError if none has."""
    from matplotlib.figure import Figure

    panels = {}
    for (device, job), table in merge(runs).items():
        bars = [
            (workload, value, COLORS[next(iter(row.values()))["kind"]])
            for workload, row in table.items()
            if (value := ratio(row)) is not None
        ]
        if bars:
            panels[f"{TITLES[job]} ({device})"] = bars
    if not panels:
        raise ValueError("Nothing to chart: no workload has times for both gpukmeans and a peer.")
    heights = [1.0 + 0.22 * len(bars) for bars in panels.values()]
    figure = Figure(figsize=(9, sum(heights)), layout="constrained")
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)
    for axes, (title, bars) in zip(grid[:, 0], panels.items(), strict=True):
        names, values, colors = zip(*bars, strict=True)
        axes.bar_label(axes.barh(names, values, color=colors), fmt="%.1fx", padding=3)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(title=title, xlabel="Fastest peer's time over gpukmeans's")
        axes.margins(x=0.1, y=0.01)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)
