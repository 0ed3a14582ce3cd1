import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from gpukmeans.lloyd.merging import cheapest_groups
from gpukmeans.model.summaries import Summaries
from tests.support.backends import COMPILED, host, only


def assert_summarises(found, X, weights, labels):
    assert_array_equal(found.sizes, np.bincount(labels))
    assert_allclose(found.weights, np.bincount(labels, weights))
    for j in range(len(found)):
        rows, own = X[labels == j], weights[labels == j]
        mean = np.average(rows, axis=0, weights=own)
        assert_allclose(found.means[j], mean, rtol=1e-14)
        assert_allclose(found.scatter[j], own @ (rows - mean) ** 2, rtol=1e-7)


@only(*COMPILED)
def test_absorbing_and_merging_keep_the_rows_figures(backend, rng):
    X, weights, labels = rng.normal(1e6, 1, (200, 3)), rng.random(200), rng.integers(0, 4, 200)
    found = Summaries.at(X[:4])
    for part in (slice(0, 80), slice(80, 200)):
        arrays = (backend.put(a[None, part]) for a in (X, weights, labels))
        found, _ = found.absorbed(backend.kernels(), *arrays)
    assert_summarises(found, X, weights, labels)
    assert_summarises(found.merged(np.array([0, 1, 1, 0])), X, weights, np.isin(labels, [1, 2]) * 1)


@only(*COMPILED)
def test_only_rows_within_the_ellipsoid_join(backend):
    rows = np.array([[[9.0, 0.0], [0.0, 2.0], [8.0, 0.8], [0.0, 0.0]]])
    radii, labels = np.array([[100.0, 1.0], [np.nan, np.nan]]), np.array([[0, 0, 0, 1]])
    empty = Summaries.at(np.zeros((2, 2)))
    found, joined = empty.absorbed(
        backend.kernels(), backend.put(rows), None, backend.put(labels), radii
    )
    assert host(joined).tolist() == [True, False, False, False]
    assert found.means.tolist() == [[9.0, 0.0], [0.0, 0.0]]


@only(*COMPILED)
def test_a_light_point_is_no_bridge_between_heavy_ones(backend):
    points = backend.put(np.array([[[0.0], [4.0], [10.0], [50.0], [53.0]]]))
    weights = np.array([100.0, 0.01, 100.0, 1.0, 1.0])
    assert cheapest_groups(points, weights, 2, backend.kernels()).tolist() == [0, 0, 1, 2, 2]


@only(*COMPILED)
def test_light_points_are_joined_before_nearer_heavy_ones(backend):
    points = backend.put(np.array([[[0.0], [1.0], [20.0], [25.0], [90.0]]]))
    weights = np.array([100.0, 100.0, 1.0, 1.0, 1.0])
    assert cheapest_groups(points, weights, 1, backend.kernels()).tolist() == [0, 1, 2, 2, 3]
    assert cheapest_groups(points, weights, 2, backend.kernels()).tolist() == [0, 0, 1, 1, 2]
