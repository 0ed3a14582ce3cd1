"""The siblings of `fit`: trees, medoids, size limits and one column."""

from __future__ import annotations

from pathlib import Path

import gpukmeans as gk
from benchmarks.features import Contest, case
from benchmarks.features.inputs import mixture


@case("fit_bisecting", (1_000, 50_000, 500_000))
def bisecting(n: int, _: Path) -> Contest:
    """Split by largest inertia, with each library's default start."""
    from sklearn.cluster import BisectingKMeans

    X, k = mixture(n, 16, 32), 32
    return Contest(
        f"{n:,} × 16, k = {k}",
        lambda: gk.fit_bisecting(X, k, random_state=0).inertia,
        {"scikit-learn": lambda: BisectingKMeans(k, random_state=0).fit(X).inertia_},
        float,
    )


def medoids(n: int, metric: str, sample_size: int | None) -> Contest:
    """Time the peer with the distance matrix that it needs."""
    import kmedoids
    from sklearn.metrics import pairwise_distances

    X, k = mixture(n, 16, 10), 10

    def peer() -> float:
        return float(
            kmedoids.fasterpam(pairwise_distances(X, metric=metric), k, random_state=0).loss
        )

    return Contest(
        f"{n:,} × 16, k = {k}",
        lambda: (
            gk.fit_medoids(X, k, metric=metric, sample_size=sample_size, random_state=0).inertia
        ),
        {"kmedoids": peer},
        float,
    )


@case("fit_medoids, exact", (150, 1_000, 10_000))
def exact_medoids(n: int, _: Path) -> Contest:
    """Try every row, as the peer does."""
    return medoids(n, "euclidean", n)


@case("fit_medoids, exact, Manhattan", (150, 1_000, 10_000))
def manhattan_medoids(n: int, _: Path) -> Contest:
    """Try every row, in a metric that no matrix product measures."""
    return medoids(n, "manhattan", n)


@case("fit_medoids, sampled by default", (12_000,))
def sampled_medoids(n: int, _: Path) -> Contest:
    """Compare the default's loss with that of the peer's exact search, at a size it can hold."""
    return medoids(n, "euclidean", None)


@case("fit_hierarchical", (1_000, 30_000, 300_000))
def hierarchical(n: int, _: Path) -> Contest:
    """Neither labels the rows."""
    from superkmeans import SuperKMeans

    X, k = mixture(n, 40, 100), n // 30
    return Contest(
        f"{n:,} × 40, k = {k:,}",
        lambda: gk.fit_hierarchical(X, k, compute_labels=False, random_state=0).centers,
        {"superkmeans": lambda: SuperKMeans(k, 40, hierarchical=True).train(X)},
        lambda centers: (gk.Clustering.from_centers(centers).nearest(X)[1] ** 2).sum(),
    )


@case("fit_balanced", (1_000, 4_000, 40_000))
def balanced(n: int, _: Path) -> Contest:
    """Equal sizes, from one start. The peer rounds distances to thousandths."""
    from k_means_constrained import KMeansConstrained

    X, k = 20 * mixture(n, 7, 9), 20
    peer = KMeansConstrained(k, size_min=n // k, size_max=n // k, n_init=1, random_state=0)
    return Contest(
        f"{n:,} × 7, k = {k}",
        lambda: gk.fit_balanced(X, k, random_state=0).labels,
        {"k-means-constrained": lambda: peer.fit_predict(X)},
        lambda labels: sum(X[labels == c].var(axis=0).sum() for c in range(k)),
    )


@case("fit, one column", (1_000, 50_000, 500_000))
def one_column(n: int, _: Path) -> Contest:
    """Both are exact."""
    from ckmeans import ckmeans

    X, k = mixture(n, 1, 9, "float64"), 7
    return Contest(
        f"{n:,} × 1, k = {k}", lambda: gk.fit(X, k), {"ckmeans": lambda: ckmeans(X[:, 0], k)}
    )
