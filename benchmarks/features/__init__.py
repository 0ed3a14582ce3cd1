"""Every feature, through each interface, beside what a user would otherwise pick.

Each module here lists its cases with `case`. Run them with `python -m benchmarks.features`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SMALL_ROWS = 1_000


@dataclass(frozen=True)
class Contest:
    """The same job as calls without arguments. Preparing the input is not timed."""

    shape: str  # such as "50,000 × 16, k = 8"
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    loss: Callable[[Any], float] | None = None  # of any call's result; lower is better


def at_equal_work(n: int) -> dict[str, Any]:
    """Return our options for a fit of n rows: a small one is not refined, as no peer's is."""
    return {"random_state": 0, "refine": n > SMALL_ROWS}


def inertia_of(model: Any) -> float:
    """Return the inertia of a `Clustering`, an estimator, or a pipeline that ends in one."""
    model = model[-1] if hasattr(model, "steps") else model
    return float(model.inertia_ if hasattr(model, "inertia_") else model.inertia)


# Builds a contest from a row count and a scratch folder, importing its peers as it does.
Builder = Callable[[int, Path], Contest]
CASES: dict[str, tuple[Builder, Sequence[int]]] = {}


def case(name: str, rows: Sequence[int]) -> Callable[[Builder], Builder]:
    """Register a builder, to be run at each of `rows`: about 1,000, a usual size, and ten times."""

    def register(build: Builder) -> Builder:
        CASES[name] = (build, rows)
        return build

    return register
