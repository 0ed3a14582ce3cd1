"""Fits and scores on the other kinds of X, and in the other metrics."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import numpy as np

import gpukmeans as gk
from benchmarks.features import Contest, at_equal_work, case, inertia_of
from benchmarks.features.inputs import mixture
from benchmarks.features.sparse import tfidf


@case("fit, weights", (1_000, 50_000, 500_000))
def weighted(n: int, _: Path) -> Contest:
    """Weights over several orders of magnitude."""
    from sklearn.cluster import KMeans

    X, weights = mixture(n, 10, 14, "float64"), np.random.default_rng(0).lognormal(size=n)
    return Contest(
        f"{n:,} × 10, k = 12",
        lambda: gk.fit(X, 12, sample_weight=weights, **at_equal_work(n)),
        {"scikit-learn": lambda: KMeans(12, random_state=0).fit(X, sample_weight=weights)},
        inertia_of,
    )


@case("fit, a batch of 16", (1_000, 5_000, 50_000))
def batch(n: int, _: Path) -> Contest:
    """As for product quantization. The peer takes one problem after another."""
    from sklearn.cluster import KMeans

    X = np.stack([mixture(n, 8, 40, seed=seed) for seed in range(16)])
    return Contest(
        f"16 of {n:,} × 8, k = 32",
        lambda: gk.fit(X, 32, **at_equal_work(n)).inertia.sum(),
        {"scikit-learn": lambda: sum(KMeans(32, random_state=0).fit(x).inertia_ for x in X)},
        float,
    )


@case("fit, Parquet embeddings", (1_000, 20_000, 200_000))
def parquet(n: int, folder: Path) -> Contest:
    """A column of lists, which the peer loads first."""
    import polars as pl
    from sklearn.cluster import KMeans

    path = folder / "rows.parquet"
    pl.DataFrame({"embedding": mixture(n, 128, 30)}).write_parquet(path)

    def loaded() -> Any:
        return KMeans(24, random_state=0).fit(pl.read_parquet(path)["embedding"].to_numpy())

    return Contest(
        f"{n:,} × 128, k = 24",
        lambda: gk.fit(gk.open_dataset(path), 24, **at_equal_work(n)),
        {"Polars + scikit-learn": loaded},
        inertia_of,
    )


def _sparse(function: str, peer: str, k: int, n: int, _: Path) -> Contest:
    from sklearn import cluster

    X, seeds = tfidf(n), range(3)  # on documents, the iterations vary severalfold with the seed

    def theirs() -> float:
        return sum(getattr(cluster, peer)(k, random_state=seed).fit(X).inertia_ for seed in seeds)

    return Contest(
        f"{n:,} × {X.shape[1]:,}, k = {k}, 3 seeds",
        lambda: sum(getattr(gk, function)(X, k, random_state=seed).inertia for seed in seeds),
        {"scikit-learn": theirs},
        float,
    )


for _name, *_arguments in [
    ("sparse fit_bisecting", "fit_bisecting", "BisectingKMeans", 12),
    ("sparse fit_minibatch", "fit_minibatch", "MiniBatchKMeans", 12),
    ("sparse fit, k = 2", "fit", "KMeans", 2),
]:
    case(_name, (1_000, 3_000, 30_000))(functools.partial(_sparse, *_arguments))


def _silhouette(metric: str, d: int, dtype: str, n: int, _: Path) -> Contest:
    from sklearn.metrics import silhouette_score

    X = mixture(n, d, 10, dtype)
    labels = gk.fit(X[:1000], 10, random_state=0).predict(X)
    return Contest(
        f"{n:,} × {d} {dtype}, k = 10",
        lambda: gk.silhouette_score(X, labels, metric=metric),
        {"scikit-learn": lambda: silhouette_score(X, labels, metric=metric)},
    )


for _name, *_arguments in [
    ("silhouette, cosine embeddings", "cosine", 384, "float32"),
    ("silhouette, manhattan", "manhattan", 12, "float64"),
    ("silhouette, wide float64", "euclidean", 768, "float64"),
]:
    case(_name, (1_000, 1_500, 15_000))(functools.partial(_silhouette, *_arguments))


@case("fit_medoids, exact, cosine embeddings", (150, 1_000, 10_000))
def cosine_medoids(n: int, _: Path) -> Contest:
    """The peer's distances come from one matrix product."""
    import kmedoids
    from sklearn.metrics import pairwise_distances

    X = mixture(n, 384, 10)
    return Contest(
        f"{n:,} × 384, k = 10",
        lambda: gk.fit_medoids(X, 10, metric="cosine", sample_size=n, random_state=0).inertia,
        {
            "kmedoids": lambda: (
                kmedoids.fasterpam(pairwise_distances(X, metric="cosine"), 10, random_state=0).loss
            )
        },
        float,
    )
