"""Fits and queries in the cosine, Manhattan and Chebyshev metrics.

Every library starts from the same rows, and makes at most ITERATIONS iterations.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gpukmeans as gk
from benchmarks.features import Contest, case
from benchmarks.features.inputs import mixture

ITERATIONS = 20
SCIPY_NAMES = {"cosine": "cosine", "manhattan": "cityblock", "chebyshev": "chebyshev"}


def _cdist(X: np.ndarray, centers: np.ndarray, metric: str) -> np.ndarray:
    from scipy.spatial.distance import cdist

    return cdist(X, centers, SCIPY_NAMES[metric])


def _fits(X: np.ndarray, k: int, metric: str, peers: dict[str, Callable[[], Any]]) -> Contest:
    """Return the contest of fits, each of which gives its centres."""
    return Contest(
        f"{len(X):,} × {X.shape[1]}, k = {k}",
        lambda: gk.fit(X, k, metric=metric, init=X[:k], max_iter=ITERATIONS, tol=0).centers,
        peers,
        lambda centers: _cdist(X, centers, metric).min(axis=1).sum(),
    )


@case("fit, cosine", (1_000, 20_000, 200_000))
def _cosine(rows: int, _: Path) -> Contest:
    import faiss
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import normalize

    d, k = 64, 8 if rows <= 1_000 else 64
    X = mixture(rows, d, k)

    def scikit_learn() -> np.ndarray:
        units = normalize(X)
        return KMeans(k, init=units[:k], max_iter=ITERATIONS, tol=0).fit(units).cluster_centers_

    def spherical_faiss() -> np.ndarray:
        units = X.copy()
        faiss.normalize_L2(units)
        model = faiss.Kmeans(d, k, niter=ITERATIONS, spherical=True, max_points_per_centroid=rows)
        model.train(units, init_centroids=units[:k])
        model.assign(units)
        return model.centroids

    peers = {"normalize + scikit-learn": scikit_learn, "FAISS, spherical": spherical_faiss}
    return _fits(X, k, "cosine", peers)


def _scipy_loop(X: np.ndarray, k: int, metric: str) -> np.ndarray:
    """Fit as users do by hand. For Chebyshev they take means, which do not minimise its sum."""
    middle = np.median if metric == "manhattan" else np.mean
    centers = X[:k].copy()
    labels = _cdist(X, centers, metric).argmin(axis=1)
    for _ in range(ITERATIONS):
        for cluster in np.flatnonzero(np.bincount(labels)):
            centers[cluster] = middle(X[labels == cluster], axis=0)
        before, labels = labels, _cdist(X, centers, metric).argmin(axis=1)
        if (labels == before).all():
            break
    return centers


def _norm_fit(metric: str, rows: int, _: Path) -> Contest:
    k = 8 if rows <= 1_000 else 32
    X = mixture(rows, 16, k)
    peers = {"SciPy cdist + NumPy": partial(_scipy_loop, X, k, metric)}
    if metric == "manhattan" and rows <= 1_000:  # it has no limit on iterations
        from Bio.Cluster import clustercentroids, kcluster

        def biopython() -> np.ndarray:
            start = _cdist(X, X[:k], metric).argmin(axis=1).astype(np.intc)
            labels = kcluster(X, k, method="m", dist="b", initialid=start)[0]
            return clustercentroids(X, clusterid=labels, method="m")[0]

        peers["Biopython"] = biopython
    return _fits(X, k, metric, peers)


def _norm_predict(metric: str, rows: int, _: Path) -> Contest:
    from sklearn.metrics import pairwise_distances_argmin

    X = mixture(rows, 16, 32)
    model = gk.fit(X[:1_000], 32, metric=metric, random_state=0)
    peers = {
        "SciPy cdist + NumPy": lambda: _cdist(X, model.centers, metric).argmin(axis=1),
        "scikit-learn": lambda: pairwise_distances_argmin(X, model.centers, metric=metric),
    }
    return Contest(f"{rows:,} × 16, k = 32", partial(model.predict, X), peers)


for _metric in ("manhattan", "chebyshev"):
    case(f"fit, {_metric}", (1_000, 20_000, 200_000))(partial(_norm_fit, _metric))
    case(f"predict, {_metric}", (1_000, 50_000, 500_000))(partial(_norm_predict, _metric))
