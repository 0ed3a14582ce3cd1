import array_api_strict
import dask.array
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gpukmeans as gk
from gpukmeans.model import exemplars

X = np.random.default_rng(0).integers(1, 9, size=(3000, 2)).astype(float)  # with many ties


def assert_nearest(found, model, rows, n):
    labels = model.predict(rows)
    lengths = model.nearest(rows)[1][:, 0]
    for c, (indices, distances) in enumerate(zip(*map(np.asarray, found), strict=True)):
        own = np.flatnonzero((labels == c) & ~np.isnan(rows).any(axis=1))
        best = own[np.argsort(lengths[own], stable=True)][:n]
        assert_array_equal(indices, np.pad(best, (0, n - len(best)), constant_values=-1))
        assert_allclose(distances[: len(best)], lengths[best])
        assert np.isinf(distances[len(best) :]).all()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "chebyshev", "haversine"])
@pytest.mark.parametrize("n", [1, 70, 900])
def test_each_clusters_nearest_rows_in_order(metric, n, monkeypatch):
    monkeypatch.setattr(exemplars, "RUN_ROWS", 170)
    model = gk.fit(X, 4, metric=metric, random_state=0)
    assert_nearest(model.exemplars(X, n), model, X, n)


@pytest.mark.parametrize("kind", ["dataset", "dask", "sparse", "frame", "strict"])
def test_rows_held_in_other_ways(kind, tmp_path):
    np.save(tmp_path / "rows.npy", X)
    dataset = gk.open_dataset(tmp_path / "rows.npy")
    given = {
        "dataset": dataset,
        "dask": dask.array.from_array(X, chunks=(700, 1)),
        "sparse": sparse.csr_array(X),
        "frame": pd.DataFrame(X),
        "strict": array_api_strict.asarray(X),
    }[kind]
    model = gk.fit(dataset, 4, init=X[:4], memory_limit="100kB")  # which is then read in blocks
    assert_nearest(model.exemplars(given, 90), model, X, 90)


@pytest.mark.parametrize("missing", ["skip", "mean", "partial"])
def test_trimmed_rows_and_rows_with_gaps_are_never_chosen(missing, rng):
    rows = np.where(rng.random((200, 3)) < 0.1, np.nan, rng.normal(size=(200, 3)))
    model = gk.fit(rows, 2, missing=missing, trim=0.1, scale="power", random_state=0)
    assert_nearest(model.exemplars(rows, 150), model, rows, 150)


def test_a_batch_has_them_for_each_problem():
    batch = X.reshape(3, -1, 2)
    model = gk.fit(batch, 4, random_state=0)
    for b, found in enumerate(zip(*model.exemplars(batch, 30), strict=True)):
        assert_nearest(found, gk.Clustering.from_centers(model.centers[b]), batch[b], 30)


@pytest.mark.parametrize(("n", "message"), [(0, "n=0"), (1.5, "n=1.5"), (10**14, "answer")])
def test_bad_counts(n, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        gk.Clustering.from_centers(X[:2]).exemplars(X, n)
