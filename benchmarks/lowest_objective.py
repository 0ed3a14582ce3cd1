"""Measure how far fits end above the best known inertia, beside scikit-learn and breathing k-means.

The folder holds `rows.npz`, with an array for each set, and `best_known.json`, which maps each set
to {k: inertia}, as for the sets that Gribel and Vidal collected for HG-means. A fit that ends below
the best known value counts as no gap.
"""

from __future__ import annotations

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from bkmeans import BKMeans
from sklearn.cluster import KMeans

import gpukmeans as gk

Fit = Callable[[np.ndarray, int, int], float]
FITS: dict[str, Fit] = {
    "gpukmeans": lambda X, k, seed: gk.fit(X, k, random_state=seed).inertia,
    "with `n_init=20`": lambda X, k, seed: gk.fit(X, k, n_init=20, random_state=seed).inertia,
    "scikit-learn, `n_init=10`": lambda X, k, seed: (
        KMeans(k, n_init=10, random_state=seed).fit(X).inertia_
    ),
    "bkmeans": lambda X, k, seed: BKMeans(n_clusters=k, random_state=seed).fit(X).inertia_,
}


def _measure(fit: Fit, X: np.ndarray, best: dict[str, float], seeds: int) -> tuple[float, float]:
    """Return the mean gap over all k and seeds, and the seconds that one seed takes for all k."""
    time.sleep(0.2)  # lets the threads of the library before stop spinning
    fit(X[:100], 5, 0)
    start = time.perf_counter()
    gaps = [fit(X, int(k), seed) / known - 1 for k, known in best.items() for seed in range(seeds)]
    return float(np.maximum(gaps, 0).mean()), (time.perf_counter() - start) / seeds


def _line(name: str, figures: np.ndarray) -> str:
    return f"| {name} | {' | '.join(f'{gap:.2%}, {seconds:.3f} s' for gap, seconds in figures)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.lowest_objective", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    sets = np.load(args.folder / "rows.npz")
    print(f"| Set | {' | '.join(FITS)} |\n|---|{'--:|' * len(FITS)}")
    table = []
    for name, best in json.loads((args.folder / "best_known.json").read_text()).items():
        X = sets[name]
        table.append(np.array([_measure(fit, X, best, args.seeds) for fit in FITS.values()]))
        print(_line(f"{name}, {len(X):,} × {X.shape[1]}", table[-1]), flush=True)
    print(_line("Mean gap, total time", np.sum(table, axis=0) / [len(table), 1]))
