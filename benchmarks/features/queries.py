"""A fitted model's queries, in each metric and on each kind of X."""

from __future__ import annotations

import functools
import importlib
from pathlib import Path
from typing import Any

import numpy as np

import gpukmeans as gk
from benchmarks.features import Contest, case
from benchmarks.features.inputs import mixture
from benchmarks.features.sparse import tfidf

ROWS = (1_000, 50_000, 500_000)
D, K = 40, 24


def _models(X: Any, k: int = K, metric: str = "euclidean") -> tuple[gk.Clustering, Any]:
    from sklearn.cluster import KMeans

    ours = gk.fit(X[:1000], k, metric=metric, max_iter=3, random_state=0)
    return ours, KMeans(k, init=ours.centers, max_iter=1).fit(X[:1000])


def _shape(n: int) -> str:
    return f"{n:,} × {D}, k = {K}"


def _in_metric(query: str, metric: str, n: int, _: Path) -> Contest:
    from sklearn.metrics import pairwise_distances, pairwise_distances_argmin
    from sklearn.neighbors import NearestNeighbors

    X = mixture(n, D, K)
    model = _models(X, metric=metric)[0]
    brute = NearestNeighbors(n_neighbors=3, algorithm="brute", metric=metric).fit(model.centers)
    peer = {
        "predict": lambda: pairwise_distances_argmin(X, model.centers, metric=metric),
        "transform": lambda: pairwise_distances(X, model.centers, metric=metric),
        "nearest": lambda: brute.kneighbors(X),
    }[query]
    ours = functools.partial(getattr(model, query), X, *[3] * (query == "nearest"))
    return Contest(_shape(n), ours, {"scikit-learn": peer})


case("predict, cosine", ROWS)(functools.partial(_in_metric, "predict", "cosine"))
for _query in ("transform", "nearest"):
    for _metric in ("cosine", "manhattan", "chebyshev"):
        case(f"{_query}, {_metric}", ROWS)(functools.partial(_in_metric, _query, _metric))


@case("nearest, few centres", ROWS)
def few_centers(n: int, _: Path) -> Contest:
    """The best two of twelve, as for a margin."""
    import faiss

    X = mixture(n, D, 12)
    model, flat = _models(X, 12)[0], faiss.IndexFlatL2(D)
    flat.add(model.centers)
    peers = {"FAISS": lambda: flat.search(X, 2)}
    return Contest(f"{n:,} × {D}, 2 of 12", lambda: model.nearest(X, 2), peers)


def _frame(library: str, n: int) -> Any:
    columns = {f"x{j}": values for j, values in enumerate(mixture(n, D, K, "float64").T.copy())}
    return importlib.import_module(library).DataFrame(columns)


def _of_frame(library: str, n: int, _: Path) -> Contest:
    frame = _frame(library, n)
    ours, theirs = _models(frame)
    peers = {"scikit-learn": lambda: theirs.predict(frame)}
    return Contest(_shape(n), lambda: ours.predict(frame), peers)


case("predict from pandas", ROWS)(functools.partial(_of_frame, "pandas"))
case("predict from Polars", ROWS)(functools.partial(_of_frame, "polars"))


@case("profile", ROWS)
def profile(n: int, _: Path) -> Contest:
    """Each cluster's size, and each column's mean, median and spread, beside the overall."""
    frame = _frame("pandas", n)
    ours, theirs = _models(frame)

    def grouped() -> Any:
        groups = frame.groupby(theirs.predict(frame))
        overall = frame.mean(), frame.median()
        return groups.size(), groups.mean(), groups.median(), groups.std(ddof=0), overall

    return Contest(_shape(n), lambda: ours.profile(frame), {"scikit-learn + pandas": grouped})


@case("predict, .npy file", ROWS)
def of_file(n: int, folder: Path) -> Contest:
    """The peer maps the file."""
    X, path = mixture(n, D, K), folder / "rows.npy"
    np.save(path, X)
    ours, theirs = _models(X)
    peers = {"scikit-learn": lambda: theirs.predict(np.load(path, mmap_mode="r"))}
    return Contest(_shape(n), lambda: ours.predict(gk.open_dataset(path)), peers)


@case("predict, Dask's local scheduler", ROWS)
def of_dask(n: int, _: Path) -> Contest:
    """The peer is mapped over the chunks."""
    import dask.array as da

    X = mixture(n, D, K)
    (ours, theirs), rows = _models(X), da.from_array(X, chunks=(-(-n // 8), -1))

    def mapped() -> Any:
        return rows.map_blocks(theirs.predict, drop_axis=1, dtype=np.int32).compute()

    return Contest(_shape(n), lambda: ours.predict(rows).compute(), {"scikit-learn": mapped})


@case("sparse transform", (1_000, 10_000, 100_000))
def of_sparse(n: int, _: Path) -> Contest:
    """Documents."""
    X = tfidf(n)
    ours, theirs = _models(X)
    peers = {"scikit-learn": lambda: theirs.transform(X)}
    return Contest(f"{n:,} × {X.shape[1]:,}, k = {K}", lambda: ours.transform(X), peers)
