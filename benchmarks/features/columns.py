"""Tables with categories, gaps, skew and outliers, beside scikit-learn's pipelines."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

import gpukmeans as gk
from benchmarks.features import Contest, at_equal_work, case, inertia_of
from benchmarks.features.inputs import mixture

D, K = 9, 7
ROWS = (1_000, 50_000, 500_000)


def _beside_pipeline(X: Any, step: Any, **options: Any) -> Contest:
    from sklearn.cluster import KMeans
    from sklearn.pipeline import make_pipeline

    return Contest(
        f"{len(X):,} × {X.shape[1]}, k = {K}",
        lambda: gk.fit(X, K, **options, **at_equal_work(len(X))),
        {"scikit-learn": lambda: make_pipeline(step, KMeans(K, random_state=0)).fit(X)},
        inertia_of,
    )


@case("fit, categories", ROWS)
def categories(n: int, _: Path) -> Contest:
    """Two of the columns are cut into five values each."""
    import pandas as pd
    from sklearn.compose import make_column_transformer
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    frame = pd.DataFrame(mixture(n, D, K, "float64")).add_prefix("x")
    for name in ("x0", "x1"):
        frame[name] = pd.qcut(frame[name], 5, labels=list("abcde"))
    step = make_column_transformer((OneHotEncoder(), ["x0", "x1"]), remainder=StandardScaler())
    return _beside_pipeline(frame, step, scale="zscore")


@case("fit, gaps filled with means", ROWS)
def gaps(n: int, _: Path) -> Contest:
    """A tenth of the cells is missing."""
    from sklearn.impute import SimpleImputer

    X = mixture(n, D, K, "float64")
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    return _beside_pipeline(X, SimpleImputer(), missing="mean")


@case("fit, power scaling", ROWS)
def skewed(n: int, _: Path) -> Contest:
    """Every column is log-normal."""
    from sklearn.preprocessing import PowerTransformer

    X = np.exp(mixture(n, D, K, "float64") / 2)
    return _beside_pipeline(X, PowerTransformer(), scale="power")


@case("fit, trimmed", ROWS)
def trimmed(n: int, _: Path) -> Contest:
    """The peer fits, drops the farthest hundredth, and goes on from its centres."""
    from sklearn.cluster import KMeans

    X = mixture(n, D, K, "float64")

    def theirs() -> Any:
        first = KMeans(K, random_state=0).fit(X)
        costs = np.square(X - first.cluster_centers_[first.labels_]).sum(axis=1)
        return KMeans(K, init=first.cluster_centers_).fit(X[costs <= np.quantile(costs, 0.99)])

    return Contest(
        f"{n:,} × {D}, k = {K}",
        lambda: gk.fit(X, K, trim=0.01, random_state=0),
        {"scikit-learn, twice": theirs},
        inertia_of,
    )


@case("exemplars", ROWS)
def exemplars(n: int, _: Path) -> Contest:
    """The five nearest rows of each cluster."""
    from sklearn.metrics import pairwise_distances_argmin_min

    X = mixture(n, 64, K)
    model = gk.fit(X[:1000], K, random_state=0)

    def theirs() -> list[np.ndarray]:
        labels, distances = pairwise_distances_argmin_min(X, model.centers)
        clusters = (np.flatnonzero(labels == c) for c in range(K))
        return [rows[np.argpartition(distances[rows], 5)[:5]] for rows in clusters]

    return Contest(f"{n:,} × 64, k = {K}", lambda: model.exemplars(X, 5), {"scikit-learn": theirs})
