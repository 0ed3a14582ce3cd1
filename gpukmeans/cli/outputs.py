"""The files that a command writes: checked before the work, and written atomically after it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from gpukmeans.backend.extras import require
from gpukmeans.backend.files import check_writable, replacing

STDOUT = "-"
PLOT_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp")
PLOT_DPI = 150


def labels_only(path: str) -> bool:
    """Return whether `--out path` gets the clusters alone."""
    return path.lower().endswith(".npy")


def check_paths(outputs: Mapping[str, str | None], inputs: Sequence[str | None]) -> None:
    """Refuse a flag's file if it cannot be written, or would replace an input or another output."""
    taken: dict[Path, str] = {}
    for flag, path in outputs.items():
        if path is None:
            continue
        if path == STDOUT:
            if flag != "--out":
                raise ValueError(f"{flag} cannot go to standard output. Name a file.")
            continue
        target = check_writable(path)
        if target in taken:
            raise ValueError(f"{taken[target]} and {flag} are both {path}. Name two files.")
        if target.exists() and any(_is_same_file(target, other) for other in inputs):
            raise ValueError(f"{flag} {path} would replace an input. Name another file.")
        taken[target] = flag
        if flag.startswith("--plot"):
            if Path(path).suffix.lower() not in PLOT_SUFFIXES:
                raise ValueError(f"{flag} {path}: end the name in .png, .svg, .pdf or .jpg.")
            require("matplotlib", "plot", flag)


def _is_same_file(target: Path, other: str | None) -> bool:
    """Compare with an input, which may be no file, or be standard input redirected from one."""
    try:
        found = os.fstat(sys.stdin.fileno()) if other == STDOUT else Path(other or "").stat()
    except (OSError, ValueError, AttributeError):
        return False
    return os.path.samestat(target.stat(), found)


def save_plot(
    path: str, panels: Sequence[Callable[..., object]], inches: tuple[float, float] | None = None
) -> None:
    """Draw each panel on axes of its own, side by side. No display is needed."""
    figures = require("matplotlib.figure", "plot", "--plot")
    size = (7.5, 5.5) if len(panels) == 1 else (5.5 * len(panels), 4.2)
    figure = figures.Figure(inches or size, layout="constrained")
    for draw, axes in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
        draw(ax=axes)
    with replacing(path) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=PLOT_DPI)


def show(text: str, out: str | None = None) -> None:
    """Print a report, on stderr if the table `out` takes stdout."""
    print(text, file=sys.stderr if out == STDOUT else sys.stdout)


def new_seed(seed: int | None) -> int:
    """Return `seed`, or a new one that is short enough to type again."""
    return int(np.random.default_rng().integers(10**6)) if seed is None else seed
