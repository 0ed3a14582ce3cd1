"""Count the seeds on which a default fit finds a data set's true clusters, beside scikit-learn.

The folder holds pairs of text files NAME.data.gz and NAME.labels0.gz, as in the SIPU sets of
Fränti and Sieranoja that Gagolewski packages. A fit finds the clusters if its centroid index is 0.
"""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin

import gpukmeans as gk

MOST_SECONDS = 6.0  # for one library on one set; it then gets fewer seeds
FITS: dict[str, Callable[[np.ndarray, int, int], np.ndarray]] = {
    "gpukmeans": lambda X, k, seed: gk.fit(X, k, random_state=seed).centers,
    "scikit-learn": lambda X, k, seed: KMeans(k, random_state=seed).fit(X).cluster_centers_,
    "with `n_init=10`": lambda X, k, seed: (
        KMeans(k, n_init=10, random_state=seed).fit(X).cluster_centers_
    ),
}


def _finds(centers: np.ndarray, truth: np.ndarray) -> bool:
    pairs = ((centers, truth), (truth, centers))
    return all(len(set(pairwise_distances_argmin(*pair))) == len(truth) for pair in pairs)


def _row(path: Path, seeds: int) -> str:
    X, labels = np.loadtxt(path), np.loadtxt(str(path).replace(".data.", ".labels0."))
    truth = np.array([X[labels == label].mean(axis=0) for label in np.unique(labels)])
    cells, medians = [], []
    for fit in FITS.values():
        time.sleep(0.2)  # lets the threads of the library before stop spinning
        seconds, found = [], []
        while len(found) < seeds and sum(seconds) < MOST_SECONDS:
            start = time.perf_counter()
            found.append(fit(X, len(truth), len(found)))
            seconds.append(time.perf_counter() - start)
        medians.append(statistics.median(seconds))
        count = sum(_finds(centers, truth) for centers in found)
        cells.append(f"{count}/{len(found)}, {medians[-1] * 1e3:,.1f} ms")
    name = path.name.partition(".")[0]
    return f"| {name} | {' | '.join(cells)} | {medians[2] / medians[0]:.0f}× |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.true_clusters", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=100)
    args = parser.parse_args()
    print(f"| Set | {' | '.join(FITS)} | Ratio to the last |\n|---|--:|--:|--:|--:|")
    for data in sorted(args.folder.glob("*.data.gz")):
        print(_row(data, args.seeds), flush=True)
