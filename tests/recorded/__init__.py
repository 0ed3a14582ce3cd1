"""Results for fixed seeds, over every method, metric and kind of input.

After a change that is meant to give a seed another result, run `python -m tests.recorded`.
"""

import hashlib
import tempfile
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import scipy.sparse

import gpukmeans as gk

RECORD = Path(__file__).with_name("results.json")
METRICS = ("euclidean", "cosine", "manhattan", "chebyshev", "haversine")

_rng = np.random.default_rng(16)
X = (_rng.normal(size=(9, 6))[_rng.integers(9, size=900)] * 2 + _rng.normal(size=(900, 6))).astype(
    np.float32
)
WEIGHTS = _rng.integers(0, 4, len(X)) / 2
SPARSE = scipy.sparse.csr_array(np.where(X > 0.5, X, 0))
LABELS = (X[:, 0] > 0) + 2 * (X[:, 1] > 0)
MATRIX = np.abs(X[:150, None] - X[:150]).max(axis=2)


def rows_for(metric):
    return np.float64(X[:, :2]) * [8, 20] if metric == "haversine" else X


def queried(function, rows, k, **options):
    model = function(rows, k, random_state=0, **options)
    found = [model.centers, model.labels, model.sizes, model.inertia, model.n_iter]
    found += [[step.inertia for step in model.history], model.medoids, model.predict(rows)]
    return [*found, model.transform(rows), *model.nearest(rows, 2)]


def from_disk(function, **options):
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/rows.npy", np.tile(X, (4, 1)))
        return queried(function, gk.open_dataset(f"{folder}/rows.npy"), 7, **options)


def chosen(rows, **options):
    found = gk.choose_k(rows, range(2, 6), random_state=0, **options)
    return [found.inertia, found.silhouette, found.best_k, found.best.labels]


def streamed(**options):
    stream = gk.MiniBatch(5, random_state=0, **options)
    for block in np.split(X[np.argsort(X[:, 0])], 9):
        stream.update(block)
    return [stream.centers, stream.clustering().inertia, stream.predict(X)]


def estimated(name, metric):
    model = getattr(gk, name)(5, metric=metric, random_state=0).fit(X)
    return [model.cluster_centers_, model.labels_, model.predict(-X), model.score(-X)]


def scored(score, rows, **options):
    return [score(rows, LABELS[: rows.shape[0]], **options)]


def _on_kernels(kernels):
    def case(call, *arguments, **options):
        return partial(call, *arguments, kernels=kernels, **options)

    for metric in METRICS:
        rows = rows_for(metric)
        yield f"fit {metric}", case(queried, gk.fit, rows, 7, metric=metric, max_iter=20)
        yield f"few {metric}", case(queried, gk.fit, rows, 3, metric=metric, sample_weight=WEIGHTS)
        yield f"bisecting {metric}", case(queried, gk.fit_bisecting, rows, 5, metric=metric)
        yield f"medoids {metric}", case(queried, gk.fit_medoids, rows[:300], 5, metric=metric)
        sampled = case(queried, gk.fit_medoids, rows, 4, metric=metric, sample_size=100)
        yield f"sampled medoids {metric}", sampled
        yield f"silhouette {metric}", case(scored, gk.silhouette_samples, rows, metric=metric)
        yield f"choose_k {metric}", case(chosen, rows[:200], metric=metric)
    for metric in METRICS[:2]:
        for function in (gk.fit, gk.fit_bisecting, gk.fit_minibatch):
            sparse = case(queried, function, SPARSE, 6, metric=metric)
            yield f"sparse {function.__name__} {metric}", sparse
        yield f"sparse score {metric}", case(scored, gk.silhouette_samples, SPARSE, metric=metric)
        small = {"metric": metric, "batch_size": 64, "init_size": 100}
        yield f"minibatch {metric}", case(queried, gk.fit_minibatch, X, 6, **small)
        yield f"hierarchical {metric}", case(queried, gk.fit_hierarchical, X, 70, metric=metric)
        yield f"stream {metric}", case(streamed, metric=metric)
        yield f"bfr {metric}", case(queried, gk.fit_bfr, np.tile(X, (12, 1)), 6, metric=metric)
        one_pass = case(queried, gk.fit_bfr, X, 6, metric=metric, compute_labels=False)
        yield f"one pass {metric}", one_pass
        yield f"disk {metric}", case(from_disk, gk.fit, metric=metric, memory_limit="150kB")
    for init in ("k-means++", "k-means||", "hierarchical", "random", "farthest"):
        yield f"init {init}", case(queried, gk.fit, X, 12, init=init, n_init=2)
        yield f"disk {init}", case(from_disk, gk.fit, init=init, memory_limit="150kB")
    for scale in ("zscore", "minmax", "robust"):
        yield f"frame {scale}", case(queried, gk.fit, pd.DataFrame(X + 0.5), 7, scale=scale)
    for empty in ("farthest", "random", "split", "keep"):
        yield f"empty {empty}", case(queried, gk.fit, X, 5, init=X[:5] + 40, empty=empty)
    for stop in ("max-shift", "inertia", "labels"):
        yield f"stop {stop}", case(queried, gk.fit, X, 8, stop=stop, tol=0.01)
    yield "small", case(queried, gk.fit, np.float64(X[:60]), 4)
    yield "batch", case(queried, gk.fit, X.reshape(3, -1, 6), 5)
    yield "dask", case(queried, gk.fit, da.from_array(X, (300, 6)), 5, memory_limit="60kB")
    yield "disk minibatch", case(from_disk, gk.fit_minibatch, memory_limit="150kB", batch_size=64)
    yield "matrix medoids", case(queried, gk.fit_medoids, MATRIX, 4, metric="precomputed")
    yield "matrix silhouette", case(scored, gk.silhouette_samples, MATRIX, metric="precomputed")


CASES = {f"{n}, {k}": case for k in ("generic", "fused") for n, case in _on_kernels(k)}
for _score in (gk.davies_bouldin_score, gk.calinski_harabasz_score):
    CASES[_score.__name__] = partial(scored, _score, X, sample_weight=WEIGHTS)
for _name in ("KMeans", "MiniBatchKMeans", "BisectingKMeans", "KMedoids"):
    for _metric in METRICS[:2]:
        CASES[f"{_name} {_metric}"] = partial(estimated, _name, _metric)


def summary(case):
    """Return a digest of the case's integers, and a weighted sum of each array of its floats.

    Floats are left out of the digest, since a score's last bits depend on the processor.
    """
    arrays = [np.asarray(value) for value in case() if value is not None]
    digest = hashlib.sha256(b"".join(a.tobytes() for a in arrays if a.dtype.kind != "f"))
    floats = (
        np.abs(array, dtype=np.float64).ravel() for array in arrays if array.dtype.kind == "f"
    )
    return [
        digest.hexdigest()[:16],
        *(float(np.sum(a * np.sqrt(np.arange(a.size) + 1))) for a in floats),
    ]
