"""The metrics. Each is the `METRIC` of the module that has its name, and needs no other file."""

from __future__ import annotations

import functools
import importlib
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpukmeans.metrics.base import Metric

_SHARED = {"__init__", "base", "norms", "partial", "sphere"}
NAMES = tuple(sorted({path.stem for path in Path(__file__).parent.glob("*.py")} - _SHARED))


def metric_named(name: object) -> Metric:
    """Return the metric that the argument `metric` names."""
    if not (isinstance(name, str) and name in NAMES):
        raise ValueError(f"metric={name!r} is unknown. Choose from: {', '.join(map(repr, NAMES))}.")
    return _load(name)


@functools.cache
def _load(name: str) -> Metric:
    metric: Metric = importlib.import_module(f"{__name__}.{name}").METRIC
    return metric
