"""Time the exact fit of one column beside the `ckmeans` package, and compare their inertias."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any

import ckmeans
import numpy as np

import gpukmeans as gk

REPEATS = 3
rng = np.random.default_rng(0)
groups = 30 * rng.normal(size=12)
CASES = {
    "1M normal": (rng.normal(size=(1, 10**6)), (2, 5, 16, 64)),
    "1M in 12 groups": (rng.choice(groups, (1, 10**6)) + rng.normal(size=10**6), (5, 16)),
    "1M log-normal": (rng.lognormal(0, 2, (1, 10**6)), (5, 16)),
    "3,072 of 768, Student's t": (rng.standard_t(5, (3072, 768)), (2, 4, 8, 16)),
}


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    call()
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def _row(name: str, values: np.ndarray, k: int) -> str:
    ours, model = _timed(lambda: gk.fit(values[..., None], k))
    theirs, found = _timed(lambda: [ckmeans.ckmeans(problem, k) for problem in values])
    inertia = np.array([sum(part.var() * len(part) for part in parts) for parts in found])
    worst = np.max(model.inertia / inertia)
    return f"| {name} | {k} | {ours * 1e3:,.0f} | {theirs / ours:.1f}× | {worst:.9f} |"


if __name__ == "__main__":
    print("| Values | k | ms | Ratio | Worst inertia ÷ the peer's |\n|---|--:|--:|--:|--:|")
    for name, (values, ks) in CASES.items():
        for k in ks:
            print(_row(name, values, k), flush=True)
