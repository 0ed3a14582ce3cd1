import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukmeans as gk
from tests.support import oracle
from tests.support.backends import COMPILED, host, only
from tests.support.cases import mixture

X = mixture(200, 3, 4).X


def test_a_result_is_immutable():
    result = gk.fit(X, 4)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.inertia = 0.0
    for array in (result.centers, result.labels, result.sizes):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_a_result_does_not_share_the_callers_memory():
    init = X[:4].copy()
    result = gk.fit(X[:4], 4, init=init)
    assert init.flags.writeable
    assert not np.shares_memory(result.centers, init)
    assert not np.shares_memory(result.centers, X)


@only(*COMPILED)
def test_the_types_of_the_figures(backend):
    result = backend.fit(X, 4)
    assert [type(f) for f in (result.inertia, result.n_iter, result.converged)] == [
        float,
        int,
        bool,
    ]
    assert host(result.sizes).dtype == np.int64


def test_repr():
    result = gk.fit([[0], [1], [10], [11]], 2, init=[[0], [10]])
    assert repr(result) == (
        "Clustering(n_clusters=2, n_rows=4, n_columns=1, inertia=1, n_iter=2, converged=True)"
    )
    assert repr(gk.fit(np.stack([X, X]), 4)).startswith("Clustering(batch=2, n_clusters=4,")


@only(*COMPILED)
def test_queries_of_a_batch(backend):
    rows = np.stack([X, 3 * X[::-1]])
    model = backend.fit(rows, 4)
    distances = host(model.transform(backend.put(rows[:, :50])))
    indices, _ = model.nearest(backend.put(rows[:, :50]), 3)
    for b in range(2):
        squares = oracle.sq_distances(rows[b, :50], host(model.centers)[b])
        assert_allclose(distances[b], np.sqrt(squares), rtol=1e-6)
        assert_array_equal(host(indices)[b], np.argsort(squares, stable=True)[:, :3])


@pytest.mark.parametrize("library", ["torch", pytest.param("cupy", marks=pytest.mark.gpu)])
def test_editing_arrays_that_cannot_be_frozen_leaves_the_model(library, tmp_path):
    rows = pytest.importorskip(library).asarray(X)
    result, twin = (gk.fit_medoids(rows, 4, random_state=0, kernels="generic") for _ in range(2))
    names = ("centers", "labels", "sizes", "medoids")
    for name in names:
        getattr(result, name)[...] = 0
    assert (result.centers == twin.centers).all()
    assert (result.predict(rows) == twin.labels).all()
    result.save(tmp_path / "model")
    for name in names:
        assert getattr(gk.load(tmp_path / "model"), name).tolist() == getattr(twin, name).tolist()


def test_centres_in_a_frame_are_matched_by_name():
    pd = pytest.importorskip("pandas")
    model = gk.Clustering.from_centers(pd.DataFrame({"lat": [0.0, 50.0], "lon": [50.0, 0.0]}))
    assert model.columns == ("lat", "lon")
    assert model.predict(pd.DataFrame({"lon": [1.0], "lat": [49.0]})).tolist() == [1]
    listed = gk.Clustering.from_centers(pd.DataFrame({"e": [[1.0, 0.0], [0.0, 1.0]]}), "cosine")
    assert listed.predict([[1.0, 9.0]]).tolist() == [1]
    with pytest.raises(ValueError, match="latitude and then longitude"):
        gk.Clustering.from_centers(pd.DataFrame({"lon": [1.0], "lat": [2.0]}), "haversine")
