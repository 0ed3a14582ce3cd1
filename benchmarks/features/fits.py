"""`fit` with its defaults, refinement and scaling."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

import gpukmeans as gk

from . import Contest, at_equal_work, case, inertia_of
from .inputs import mixture


@case("fit", (1_000, 50_000, 500_000))
def default(n: int, folder: Path) -> Contest:
    """Each library's defaults."""
    from sklearn.cluster import KMeans

    X = mixture(n, 23, 30)
    peers = {"scikit-learn": lambda: KMeans(20, random_state=0).fit(X)}
    return Contest(
        f"{n:,} × 23, k = 20", lambda: gk.fit(X, 20, **at_equal_work(n)), peers, inertia_of
    )


@case("fit, against 10 restarts", (1_000, 7_500, 75_000))
def refined(n: int, folder: Path) -> Contest:
    """Round clusters on a plane, which one run of Lloyd's algorithm seldom finds."""
    from sklearn.cluster import KMeans

    rng = np.random.default_rng(0)
    truth = np.indices((6, 6)).reshape(2, -1).T * 5.5 + rng.uniform(-1, 1, (36, 2))
    X = truth[rng.integers(36, size=n)] + rng.normal(size=(n, 2))
    peers = {"scikit-learn": lambda: KMeans(36, n_init=10, random_state=0).fit(X)}
    return Contest(f"{n:,} × 2, k = 36", lambda: gk.fit(X, 36, random_state=0), peers, inertia_of)


def _scaled(n: int, scale: str, scaler: Any) -> Contest:
    from sklearn.cluster import KMeans
    from sklearn.pipeline import make_pipeline

    X = mixture(n, 11, 9, "float64") * np.geomspace(1, 1e4, 11)
    peers = {"scikit-learn": lambda: make_pipeline(scaler(), KMeans(12, random_state=0)).fit(X)}
    return Contest(
        f"{n:,} × 11, k = 12",
        lambda: gk.fit(X, 12, scale=scale, **at_equal_work(n)),
        peers,
        inertia_of,
    )


@case("fit, z-scores", (1_000, 100_000, 1_000_000))
def zscore(n: int, folder: Path) -> Contest:
    """Against a pipeline."""
    from sklearn.preprocessing import StandardScaler

    return _scaled(n, "zscore", StandardScaler)


@case("fit, robust scaling", (1_000, 100_000, 1_000_000))
def robust(n: int, folder: Path) -> Contest:
    """Against a pipeline."""
    from sklearn.preprocessing import RobustScaler

    return _scaled(n, "robust", RobustScaler)


@case("predict", (1_000, 100_000, 1_000_000))
def predict(n: int, folder: Path) -> Contest:
    """Each library's own model."""
    from sklearn.cluster import KMeans

    X = mixture(n, 23, 30)
    ours, theirs = gk.fit(X[:5000], 20, random_state=0), KMeans(20, random_state=0).fit(X[:5000])
    peers = {"scikit-learn": lambda: theirs.predict(X)}
    return Contest(f"{n:,} × 23, k = 20", lambda: ours.predict(X), peers)


def _on_disk(n: int, folder: Path) -> Contest:
    from sklearn.cluster import KMeans

    files = [folder / f"{i}.npy" for i in range(4)]
    for file, shard in zip(files, np.array_split(mixture(n, 96, 50, "float16"), 4), strict=True):
        np.save(file, shard)
    limit = max(4_000_000, n * 96)  # half of the files' size

    def loaded() -> Any:
        X = np.concatenate([np.load(file) for file in files], dtype=np.float32)
        return KMeans(40, random_state=0).fit(X)

    def ours() -> Any:
        return gk.fit(gk.open_dataset(files), 40, memory_limit=limit, **at_equal_work(n))

    return Contest(
        f"{n:,} × 96 float16, k = 40", ours, {"scikit-learn, in memory": loaded}, inertia_of
    )


case("fit, .npy shards in half their size", (1_000, 100_000, 1_000_000))(_on_disk)


@case("fit, Dask's local scheduler", (1_000, 100_000, 1_000_000))
def on_dask(n: int, folder: Path) -> Contest:
    """The rows fit in memory, so a user could also compute them and call scikit-learn."""
    import dask.array as da
    from sklearn.cluster import KMeans

    X = da.from_array(mixture(n, 23, 30), chunks=(-(-n // 8), -1))

    def ours() -> Any:
        result = gk.fit(X, 20, **at_equal_work(n))
        result.labels.compute()
        return result

    peers = {"scikit-learn, in memory": lambda: KMeans(20, random_state=0).fit(X.compute())}
    return Contest(f"{n:,} × 23, k = 20", ours, peers, inertia_of)


@case("three iterations from given centres", (300, 3_000, 30_000))
def training_step(n: int, folder: Path) -> Contest:
    """As in a training loop that updates a codebook. FAISS returns no labels, so it searches."""
    import faiss

    X, k = mixture(n, 16, 8), 8

    def theirs() -> Any:
        model = faiss.Kmeans(16, k, niter=3, min_points_per_centroid=1, max_points_per_centroid=n)
        model.train(X, init_centroids=X[:k])
        return model.assign(X)

    return Contest(
        f"{n:,} × 16, k = {k}",
        lambda: gk.fit(X, k, init=X[:k], max_iter=3, tol=0),
        {"FAISS": theirs},
    )
