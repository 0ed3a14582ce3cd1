"""Sparse TF-IDF rows, beside scikit-learn."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

import gpukmeans as gk
from benchmarks.features import Contest, case, inertia_of

ROWS = (1_000, 10_000, 100_000)
K = 20
TOPICS = 30
TOPICAL = 0.3  # the share of a document's words that come from its topic
ITERATIONS = 10


def tfidf(n: int, words: int = 100_000, dtype: str = "float64", hashed: int | None = None) -> Any:
    """Return unit rows of about 90 terms, with Zipf's frequencies and an order for each topic.

    Words that occur in no document have no column, unless they are `hashed` into that many.
    """
    from scipy import sparse
    from sklearn.feature_extraction.text import TfidfTransformer

    rng = np.random.default_rng(0)
    owners = np.repeat(np.arange(n), 5 + rng.lognormal(4.3, 0.7, n).astype(int))
    ranks = (10 * (words / 10 + 1) ** rng.random(len(owners)) - 10).astype(np.int64)
    topics = rng.choice(TOPICS, n, p=rng.dirichlet(np.full(TOPICS, 4.0)))
    shifts = rng.integers(500, words // 2, TOPICS)[topics[owners]]
    ranks = np.where(rng.random(len(owners)) < TOPICAL, ranks // 8 + shifts, ranks)
    columns = rng.integers(0, hashed, words) if hashed else rng.permutation(words)
    counts = sparse.csr_matrix(
        (np.ones(len(owners)), (owners, columns[ranks])), (n, hashed or words)
    )
    if not hashed:
        counts = counts[:, np.unique(counts.indices)]
    return TfidfTransformer().fit_transform(counts).astype(dtype)


def _shape(X: Any) -> str:
    return f"{X.shape[0]:,} × {X.shape[1]:,}, {X.nnz:,} stored, k = {K}"


def _from_centers(X: Any, metric: str = "euclidean") -> Contest:
    from sklearn.cluster import KMeans

    options = {"init": X[:K].toarray(), "max_iter": ITERATIONS, "tol": 0}
    return Contest(
        _shape(X),
        lambda: gk.fit(X, K, metric=metric, **options),
        {"scikit-learn": lambda: KMeans(K, n_init=1, **options).fit(X)},
        inertia_of if metric == "euclidean" else None,
    )


@case("sparse fit from given centres", ROWS)
def from_centers(n: int, _: Path) -> Contest:
    """Ten iterations."""
    return _from_centers(tfidf(n))


@case("sparse cosine fit from given centres", ROWS)
def cosine(n: int, _: Path) -> Contest:
    """scikit-learn has no cosine, so it does the Euclidean fit of the same unit rows."""
    return _from_centers(tfidf(n, dtype="float32"), "cosine")


@case("sparse fit, 2**20 hashed columns", (1_000, 5_000, 50_000))
def hashed(n: int, _: Path) -> Contest:
    """The centres are larger than the rows."""
    return _from_centers(tfidf(n, dtype="float32", hashed=2**20))


@case("sparse default fit", (1_000, 5_000, 50_000))
def default(n: int, _: Path) -> Contest:
    """Seeding and all."""
    from sklearn.cluster import KMeans

    X = tfidf(n)
    peers = {"scikit-learn": lambda: KMeans(K, random_state=0).fit(X)}
    return Contest(_shape(X), lambda: gk.fit(X, K, random_state=0), peers, inertia_of)


@case("sparse predict", ROWS)
def predict(n: int, _: Path) -> Contest:
    """With the same centres on both sides."""
    from sklearn.cluster import KMeans

    X = tfidf(n)
    options = {"init": X[:K].toarray(), "max_iter": 2}
    ours, theirs = gk.fit(X, K, **options), KMeans(K, n_init=1, **options).fit(X)
    return Contest(_shape(X), lambda: ours.predict(X), {"scikit-learn": lambda: theirs.predict(X)})
