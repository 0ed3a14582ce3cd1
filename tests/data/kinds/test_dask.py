"""Dask arrays, on the local scheduler and on worker processes."""

import os
import signal

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import gpukmeans as gk
from gpukmeans.data.sources import dask as cluster
from tests.support.cases import mixture

X = mixture(3000, 6, 8).X
UNEVEN = ((0, 1000, 1, 0, 499, *[150] * 10), (4, 2))


def assert_as_in_memory(result, expected):
    assert isinstance(result.labels, da.Array)
    assert_array_equal(result.labels.compute(), expected.labels, strict=True)
    assert_array_equal(result.sizes, expected.sizes, strict=True)
    assert_allclose(result.centers, expected.centers, rtol=1e-6, atol=1e-7)
    assert_allclose(result.inertia, expected.inertia, rtol=1e-9)
    assert [i.moved for i in result.history] == [i.moved for i in expected.history]


@pytest.mark.parametrize(
    "options",
    [
        {"init": X[[0, 0, 1, 2, 3, 4]], "refine": True},
        {"init": "k-means||", "memory_limit": 1000},
        {"init": "random", "sample_weight": np.arange(3000) % 3, "scale": "zscore"},
        {"init": "farthest", "metric": "cosine", "max_iter": 3},
    ],
    ids=["given", "nothing kept", "weights and scale", "cosine"],
)
def test_uneven_and_empty_chunks_on_the_local_scheduler(options):
    options = {"memory_limit": "200kB"} | options
    result = gk.fit(da.from_array(X, UNEVEN), 6, random_state=0, **options)
    expected = gk.fit(X, 6, random_state=0, **options | {"memory_limit": None})
    assert_as_in_memory(result, expected)
    assert not cluster._held


def test_rows_that_fit_are_computed_once():
    computed = []
    rows = da.from_array(X, UNEVEN).map_blocks(lambda b: computed.append(b.size) or b, meta=X[:0])
    result = gk.fit(rows, 6, random_state=0)
    assert sum(computed) == X.size
    assert_as_in_memory(result, gk.fit(X, 6, random_state=0))


def test_unknown_chunks_and_lazy_weights():
    rows, kept = da.from_array(X, (800, 6)), X[:, 0] > 0
    chosen, weights = rows[rows[:, 0] > 0], abs(rows[:, 1])[rows[:, 0] > 0]
    result = gk.fit(chosen, 4, init=X[:4], sample_weight=weights, memory_limit=1000)
    assert_as_in_memory(result, gk.fit(X[kept], 4, init=X[:4], sample_weight=abs(X[kept, 1])))
    assert np.isnan(chosen.shape[0])


def test_queries_are_lazy_and_the_model_saves(tmp_path):
    rows = da.from_array(X, UNEVEN)
    model = gk.fit(rows, 4, init=X[:4], max_iter=2)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        distances, (indices, _) = model.transform(rows), model.nearest(rows, 2)
    assert_allclose(distances.compute(), model.transform(X), rtol=1e-6)
    assert_array_equal(indices.compute(), model.nearest(X, 2)[0])
    assert_array_equal(model.predict(rows, out=tmp_path / "labels.npy"), model.predict(X))

    model.save(tmp_path / "model.npz")
    assert_array_equal(gk.load(tmp_path / "model.npz").labels, model.predict(X))


def test_faults_are_named():
    bad = X.copy()
    bad[2222, 5] = np.inf
    for limit in (None, 1000):
        with pytest.raises(ValueError, match="at row 2222, column 5"):
            gk.fit(da.from_array(bad, UNEVEN), 3, memory_limit=limit)
    with pytest.raises(ValueError, match="at row 2222, column 5"):
        gk.fit(da.from_array(bad, UNEVEN), 3, metric="manhattan")
    with pytest.raises(ValueError, match="no rows"):
        gk.fit(da.from_array(X[:0]), 3)
    assert not cluster._held


def test_worker_processes_give_the_same_labels_even_if_one_is_killed():
    options = {"init": X[:6], "max_iter": 6, "tol": 0, "kernels": "generic"}
    expected = gk.fit(X, 6, **options)
    quiet = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **quiet) as workers,
        Client(workers) as client,
    ):
        rows, holding = da.from_array(X, (500, 6)), []

        def kill_one(iteration):
            if iteration.iteration == 2:
                held = client.run(lambda: sum(len(h.parts) for h in _held().values()))
                holding.append(sum(held.values()))
                os.kill(client.run(os.getpid)[max(held, key=held.get)], signal.SIGKILL)

        def _held():
            from gpukmeans.data.sources.dask import _held

            return _held

        assert_as_in_memory(gk.fit(rows, 6, **options, callback=kill_one), expected)
        assert holding[0] >= 6
        assert not any(client.run(lambda: len(_held())).values())


@pytest.mark.filterwarnings("error:Sending large graph")
def test_many_weights_travel_in_small_graphs(rng):
    rows, weights = da.arange(12_000.0, chunks=2000)[:, None], rng.random(12_000)
    options = {"init": [[0], [9]], "scale": "zscore", "sample_weight": weights, "max_iter": 1}
    expected = gk.fit(rows.compute(), 2, **options)
    small = dask.config.set({"distributed.admin.large-graph-warning-threshold": "50kB"})
    with small, Client(processes=False, n_workers=1, dashboard_address=None):
        assert gk.fit(rows, 2, **options).inertia == pytest.approx(expected.inertia)
