"""Measure fits of thousands to a million clusters, beside the hierarchical modes of the peers."""

from __future__ import annotations

import argparse
import functools
import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import gpukmeans as gk

from .data import make
from .workloads import Workload

PATCHES = Workload(100_000, 128, 4096, "photos")
EMBEDDINGS = Workload(30_522, 384, 4096, "minilm")
TREES = [
    PATCHES,
    EMBEDDINGS,
    Workload(600_000, 75, 32_768, "photos"),
    Workload(250_037, 384, 32_768, "multilingual"),
    Workload(2_000_000, 64, 262_144, "photos"),
]
INDEXES = [
    Workload(100_000, 128, 1024, "photos"),
    Workload(300_000, 75, 4096, "photos"),
    Workload(30_522, 384, 256, "minilm"),
    Workload(250_037, 384, 4096, "multilingual"),
]
DEFAULTS = [PATCHES, EMBEDDINGS, Workload(100_000, 128, 4096, "mixture")]
MILLION = Workload(10_000_000, 64, 1_000_000, "photos")
JUDGED_ROWS = 200_000  # at most; every library's centres are judged on the same ones
QUERIES, NEIGHBOURS = 2000, 10
SCANNED_SHARES = (0.01, 0.03, 0.1)
REPEATS, REPEATED_SECONDS = 5, 2.0


def _timed(call: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    """Return the least time of a few calls, or that of one slow call, and the centres."""
    time.sleep(0.2)  # lets the threads of the library before stop spinning
    seconds: list[float] = []
    while len(seconds) < REPEATS and sum(seconds) < REPEATED_SECONDS:
        start = time.perf_counter()
        centers = call()
        seconds.append(time.perf_counter() - start)
    return min(seconds), centers


def _compare(w: Workload, fits: dict[str, Callable[[np.ndarray, int], np.ndarray]]) -> None:
    """Print each fit's time, and its inertia over that of the first."""
    X = make(w).X
    judged = X[:: math.ceil(len(X) / JUDGED_ROWS)]
    cells, inertias = [], []
    for name, fit in fits.items():
        try:
            seconds, centers = _timed(functools.partial(fit, X, w.k))
        except RuntimeError:  # as FAISS raises where a first-level cluster is due no centre
            cells.append(f"{name}: fails")
            continue
        distances = gk.Clustering.from_centers(centers).nearest(judged)[1]
        inertias.append(np.square(distances, dtype=np.float64).sum())
        cells.append(f"{name}: {seconds:.3g} s, {inertias[-1] / inertias[0]:.3f}")
    print(f"| {_name(w)} | {' | '.join(cells)} |", flush=True)


def _name(w: Workload) -> str:
    return f"{w.n:,} × {w.d} × {w.k:,}, {w.source}"


def _ours(function: Callable[..., gk.Clustering], **options: object) -> Callable[..., np.ndarray]:
    return lambda X, k: function(X, k, random_state=0, **options).centers


def trees(w: Workload) -> None:
    """Compare the hierarchical fits, without labels and with each library's defaults."""
    from faiss.contrib.clustering import two_level_clustering
    from superkmeans import SuperKMeans

    quiet = {"min_points_per_centroid": 1}  # changes only a warning
    fits = {
        "superkmeans": lambda X, k: SuperKMeans(k, X.shape[1], hierarchical=True).train(X),
        "FAISS": lambda X, k: two_level_clustering(X, math.isqrt(k), k, **quiet)[0],
        "inertia": _ours(gk.fit_hierarchical, compute_labels=False),
        "size": _ours(gk.fit_hierarchical, compute_labels=False, strategy="size"),
    }
    _compare(w, fits)


def defaults(w: Workload) -> None:
    """Compare the default fit with one from the other seedings, and mini-batch with ten steps."""
    fits = {
        "k-means++ or ||": _ours(gk.fit, init="k-means||" if w.n >= 20 * w.k else "k-means++"),
        "fit": _ours(gk.fit),
        "ten iterations": _ours(gk.fit, max_iter=10),
        "ten from random rows": _ours(gk.fit, max_iter=10, init="random", refine=False),
        "fit_minibatch": _ours(gk.fit_minibatch),
    }
    _compare(w, fits)


def recall(w: Workload) -> None:
    """Print the recall of FAISS's IVF index at equal numbers of scanned rows."""
    import faiss

    X = np.random.default_rng(0).permutation(make(w).X)
    queries, X = X[:QUERIES], X[QUERIES:]
    # By distance, since either of two equal rows is a right answer.
    radii = faiss.knn(queries, X, NEIGHBOURS)[1][:, -1]
    radii = np.square(queries - X[radii]).sum(axis=1, keepdims=True) * (1 + 1e-5)
    flat = faiss.Kmeans(w.d, w.k, niter=25, max_points_per_centroid=w.n, min_points_per_centroid=1)
    flat.train(X)
    tree = gk.fit_hierarchical(X, w.k, strategy="size", compute_labels=False, random_state=0)
    cells = []
    for name, centers in {"flat": flat.centroids, "size": tree.centers}.items():
        quantizer = faiss.IndexFlatL2(w.d)
        quantizer.add(centers)
        index = faiss.IndexIVFFlat(quantizer, w.d, w.k)
        index.add(X)
        shares, recalls = [0.0], [0.0]
        while shares[-1] < SCANNED_SHARES[-1]:
            faiss.cvar.indexIVF_stats.reset()
            recalls.append(np.mean(index.search(queries, NEIGHBOURS)[0] <= radii))
            shares.append(faiss.cvar.indexIVF_stats.ndis / QUERIES / len(X))
            index.nprobe = math.ceil(1.4 * index.nprobe)
        found = np.interp(SCANNED_SHARES, shares, recalls)
        cells.append(f"{name}: {', '.join(f'{100 * value:.1f}' for value in found)}")
    print(f"| {_name(w)} | {' | '.join(cells)} |", flush=True)


def million(w: Workload) -> None:
    """Print the times and the peak memory of a million clusters. It reads Linux's figures."""
    X = make(w).X

    def resident(field: str) -> int:
        return int(Path("/proc/self/status").read_text().split(field)[1].split()[0]) * 1024

    for labelled in (False, True):
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before, start, cpu = resident("VmRSS:"), time.perf_counter(), time.process_time()
        gk.fit_hierarchical(X, w.k, compute_labels=labelled, random_state=0)
        print(
            f"{_name(w)}, compute_labels={labelled}: {time.perf_counter() - start:.1f} s, "
            f"{time.process_time() - cpu:.1f} s of CPU, {(resident('VmHWM:') - before) / 1e9:.2f} "
            f"GB besides X, of {(X.nbytes + 32 * w.n + 1e8) / 1e9:.2f} GB promised",
            flush=True,
        )


JOBS = {trees: TREES, defaults: DEFAULTS, recall: INDEXES, million: [MILLION]}

if __name__ == "__main__":
    names = {job.__name__: job for job in JOBS}
    parser = argparse.ArgumentParser("python -m benchmarks.large_k", description=__doc__)
    parser.add_argument("job", choices=names)
    parser.add_argument("cases", type=int, nargs="*", help="only these, counted from 0")
    args = parser.parse_args()
    job = names[args.job]
    for case in args.cases or range(len(JOBS[job])):
        job(JOBS[job][case])
