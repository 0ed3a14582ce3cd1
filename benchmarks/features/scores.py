"""The scores, `choose_k`, and the queries that return distances."""

from __future__ import annotations

import functools

import numpy as np

import gpukmeans as gk
from benchmarks.features import Contest, case
from benchmarks.features.inputs import mixture


def _score(name: str, d: int, dtype: str, n: int, _folder) -> Contest:
    from sklearn import metrics

    X = mixture(n, d, 10, dtype)
    labels = gk.fit(X[:5000], 10, random_state=0).predict(X)
    ours, peer = (functools.partial(getattr(home, name), X, labels) for home in (gk, metrics))
    return Contest(f"{n:,} × {d} {dtype}, k = 10", ours, {"scikit-learn": peer})


for _title, _name, _d, _dtype, _rows in [
    ("silhouette, narrow", "silhouette_score", 8, "float64", (1_000, 3_000, 30_000)),
    ("silhouette, wide", "silhouette_score", 384, "float32", (1_000, 2_000, 20_000)),
    ("Davies–Bouldin", "davies_bouldin_score", 32, "float32", (1_000, 100_000, 1_000_000)),
    ("Calinski–Harabasz", "calinski_harabasz_score", 32, "float32", (1_000, 100_000, 1_000_000)),
]:
    case(_title, _rows)(functools.partial(_score, _name, _d, _dtype))


@case("choose_k", (1_000, 5_000, 50_000))  # the peer's time grows with n²
def choose_k(n: int, _folder) -> Contest:
    """Both sides take exact silhouettes, and return the best one."""
    from sklearn.cluster import KMeans
    from sklearn.metrics import silhouette_score

    X, ks = mixture(n, 16, 6, "float64"), range(2, 11)

    def loop() -> float:
        return max(silhouette_score(X, KMeans(k, random_state=0).fit_predict(X)) for k in ks)

    return Contest(
        f"{n:,} × 16, k = 2 to 10",
        lambda: gk.choose_k(X, ks, silhouette_rows=None, random_state=0).silhouette.max(),
        {"scikit-learn": loop},
        lambda best: 1 - best,
    )


def _model(n: int, d: int, k: int) -> tuple[np.ndarray, gk.Clustering]:
    rows = mixture(n + 8 * k, d, k)
    return rows[:n], gk.fit(rows[n:], k, max_iter=5, random_state=0)


@case("transform", (1_000, 100_000, 1_000_000))
def transform(n: int, _folder) -> Contest:
    """Distances to all centres."""
    from sklearn.cluster import KMeans

    X, model = _model(n, 32, 64)
    peer = KMeans(64, init=model.centers, max_iter=1).fit(model.centers)
    return Contest(
        f"{n:,} × 32, k = 64",
        lambda: model.transform(X),
        {"scikit-learn": lambda: peer.transform(X)},
    )


@case("nearest", (1_000, 30_000, 300_000))
def nearest(n: int, _folder) -> Contest:
    """The cells that a search of an inverted index would probe."""
    import faiss
    from sklearn.neighbors import NearestNeighbors

    X, model = _model(n, 128, 1024)
    brute = NearestNeighbors(n_neighbors=10, algorithm="brute").fit(model.centers)
    flat = faiss.IndexFlatL2(128)
    flat.add(model.centers)
    return Contest(
        f"{n:,} × 128, 10 of 1,024",
        lambda: model.nearest(X, 10),
        {"scikit-learn": lambda: brute.kneighbors(X), "FAISS": lambda: flat.search(X, 10)},
    )


@case("silhouette, sparse", (1_000, 2_000, 15_000))
def sparse_silhouette(n: int, _folder) -> Contest:
    """Rows like documents: a few words are in most of them, and most words in few."""
    from scipy.sparse import csr_array
    from sklearn.metrics import silhouette_score

    rng, d, words = np.random.default_rng(0), 30_000, 60
    places = np.repeat(np.arange(n), words), (d ** rng.random(n * words)).astype(int)
    X, labels = csr_array((rng.random(n * words), places), (n, d)), rng.integers(10, size=n)
    return Contest(
        f"{n:,} × {d:,}, cosine, k = 10",
        lambda: gk.silhouette_score(X, labels, metric="cosine"),
        {"scikit-learn": lambda: silhouette_score(X, labels, metric="cosine")},
    )
