"""Mini-batch k-means and BFR, beside scikit-learn's methods for rows that come in blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import gpukmeans as gk
from benchmarks.features import Contest, case
from benchmarks.features.inputs import mixture

BLOCK_ROWS = 1000


def _inertia(X: np.ndarray) -> Callable[[Any], float]:
    """Return a measure of any library's model, over all rows."""

    def loss(model: Any) -> float:
        centers = model.centers if hasattr(model, "centers") else model.cluster_centers_
        return float(np.sum((X - centers[model.predict(X)]) ** 2, dtype=np.float64))

    return loss


def _blocks(X: np.ndarray) -> Iterator[np.ndarray]:
    return (X[start : start + BLOCK_ROWS] for start in range(0, len(X), BLOCK_ROWS))


def _partial_fit(X: np.ndarray, k: int) -> dict[str, Callable[[], Any]]:
    from sklearn.cluster import MiniBatchKMeans

    def run() -> Any:
        model = MiniBatchKMeans(k, random_state=0)
        for block in _blocks(X):
            model.partial_fit(block)
        return model

    return {"scikit-learn partial_fit": run}


def _whole(n: int, d: int, k: int) -> Contest:
    from sklearn.cluster import MiniBatchKMeans

    X = mixture(n, d, k)
    return Contest(
        f"{n:,} × {d}, k = {k}",
        lambda: gk.fit_minibatch(X, k, random_state=0),
        {"scikit-learn": lambda: MiniBatchKMeans(k, random_state=0).fit(X)},
        _inertia(X),
    )


@case("fit_minibatch", rows=(1_000, 30_000, 300_000))
def narrow(n: int, folder: Path) -> Contest:
    """A table of a few columns."""
    return _whole(n, 16, 16)


@case("fit_minibatch, embeddings", rows=(1_000, 20_000, 200_000))
def wide(n: int, folder: Path) -> Contest:
    """Many columns and clusters."""
    return _whole(n, 128, 100)


@case("MiniBatch.update", rows=(1_000, 50_000, 500_000))
def updates(n: int, folder: Path) -> Contest:
    """A stream in random order."""
    X, k = mixture(n, 32, 32), 32

    def ours() -> Any:
        stream = gk.MiniBatch(k, random_state=0)
        for block in _blocks(X):
            stream.update(block)
        return stream

    return Contest(f"{n:,} × 32, k = {k}", ours, _partial_fit(X, k), _inertia(X))


@case("fit_bfr, sorted blocks", rows=(1_000, 100_000, 1_000_000))
def one_pass(n: int, folder: Path) -> Contest:
    """A stream that is sorted by cluster."""
    X, k = mixture(n, 16, 16), 16
    X = X[np.argsort(gk.fit(X, k, random_state=0).labels, kind="stable")]
    return Contest(
        f"{n:,} × 16, k = {k}",
        lambda: gk.fit_bfr(_blocks(X), k, random_state=0),
        _partial_fit(X, k),
        _inertia(X),
    )
