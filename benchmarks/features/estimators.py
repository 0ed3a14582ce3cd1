"""The scikit-learn estimators, and `fit` from data frames."""

from __future__ import annotations

import functools
import importlib
from pathlib import Path

import numpy as np

import gpukmeans as gk
from benchmarks.features import Contest, at_equal_work, case, inertia_of
from benchmarks.features.inputs import mixture

D, K = 16, 16
ROWS = (1_000, 50_000, 500_000)


def _shape(n: int) -> str:
    return f"{n:,} × {D}, k = {K}"


def _fit(name: str, n: int, _: Path) -> Contest:
    from sklearn import cluster

    X = mixture(n, D, K)
    ours, peer = (getattr(library, name)(K, random_state=0) for library in (gk, cluster))
    return Contest(
        _shape(n), lambda: ours.fit(X), {"scikit-learn": lambda: peer.fit(X)}, inertia_of
    )


def _query(name: str, method: str, n: int, _: Path) -> Contest:
    from sklearn import cluster

    X = mixture(n, D, K)
    ours, peer = (
        getattr(getattr(library, name)(K, random_state=0).fit(X[:5000]), method)
        for library in (gk, cluster)
    )
    return Contest(_shape(n), lambda: ours(X), {"scikit-learn": lambda: peer(X)})


for _name in ("KMeans", "MiniBatchKMeans", "BisectingKMeans"):
    case(f"{_name}.fit", ROWS)(functools.partial(_fit, _name))
for _name, _method in [
    ("KMeans", "predict"),
    ("KMeans", "transform"),
    ("KMeans", "score"),
    ("MiniBatchKMeans", "partial_fit"),
    ("BisectingKMeans", "predict"),
]:
    case(f"{_name}.{_method}", ROWS)(functools.partial(_query, _name, _method))


@case("KMedoids.fit", (1_000, 3_000, 10_000))
def medoids(n: int, _: Path) -> Contest:
    """The peer holds all n² distances, which limits the sizes."""
    import kmedoids

    X = mixture(n, D, K)
    ours = gk.KMedoids(K, random_state=0)
    peer = kmedoids.KMedoids(K, metric="euclidean", random_state=0)
    return Contest(_shape(n), lambda: ours.fit(X), {"kmedoids": lambda: peer.fit(X)}, inertia_of)


def _from_frame(library: str, n: int, _: Path) -> Contest:
    from sklearn.cluster import KMeans

    columns = {f"x{j}": values for j, values in enumerate(mixture(n, D, K, "float64").T.copy())}
    columns["x0"] = np.rint(columns["x0"]).astype(np.int64)
    frame = importlib.import_module(library).DataFrame(columns)
    return Contest(
        _shape(n),
        lambda: gk.fit(frame, K, **at_equal_work(n)),
        {"scikit-learn": lambda: KMeans(K, random_state=0).fit(frame)},
        inertia_of,
    )


case("fit from pandas", ROWS)(functools.partial(_from_frame, "pandas"))
case("fit from Polars", ROWS)(functools.partial(_from_frame, "polars"))
