import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from gpukmeans.data import queries
from gpukmeans.data.kinds.base import Setup
from gpukmeans.data.kinds.sparse import SparseInput
from gpukmeans.data.sources.sparse import sparse_block
from gpukmeans.kernels.choice import sparse_kernels
from gpukmeans.metrics.base import Metric
from tests.support import oracle
from tests.support.sparse import documents


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def ordinary(rng):
    return documents(dtype="float32").toarray(), rng.normal(size=(37, 61)).astype(np.float32)


def sharing_no_column(rng):
    """All distances are 2 but for rounding, which must fall as it does for dense rows."""
    X, centers = np.zeros((150, 122)), np.zeros((19, 122))
    X[:, ::2], centers[:, 1::2] = unit(documents().toarray()), unit(rng.random((19, 61)) ** 9)
    X[:3] = 0
    return X, centers


def long_centres(rng):
    """Each lane has hundreds of terms, many of which round half-way."""
    X = unit(documents(40, 6001, 4).toarray())
    centers = (rng.random((9, 6001)) ** 4 * (rng.random((9, 6001)) < 0.8)).astype(np.float32)
    centers[:4] = rng.integers(0, 2**12, (4, 6001)) * 2.0 ** rng.integers(-30, -15, (4, 6001))
    return X * rng.uniform(0.1, 9, (40, 1)), centers


def small_integers(rng):
    X = np.sign(documents().toarray())
    return X, X[rng.integers(0, 12, 20)]


def one_huge_column(rng):
    X = documents().toarray()
    X[:, 17] = 1.7e9 + rng.random(150)
    return X, (X[:9] + X[9:18]) / 2


def almost_on_the_centres(rng):
    X = documents().toarray()
    return X, X[:40] + rng.normal(size=(40, 61)) * np.logspace(-16, -1, 40)[:, None]


def extreme(rng):
    X = documents().toarray() * 10.0 ** rng.integers(-170, 130, (150, 1))
    return X, X[:30] * 1.5


@pytest.fixture(
    params=[
        ordinary,
        sharing_no_column,
        long_centres,
        small_integers,
        one_huge_column,
        almost_on_the_centres,
        extreme,
    ]
)
def case(request, rng):
    return request.param(rng)


@pytest.fixture(params=["generic", "fused"])
def measured(request, case, monkeypatch):
    """The kernels, block and centres, and the true squared distances."""
    monkeypatch.setattr("gpukmeans.kernels.sparse.rows.HOST_TILE", 2000)
    (X, centers), kernels = case, sparse_kernels(request.param, False)
    block = sparse_block(SparseInput(sparse.csr_array(X)).rows(Setup()), None, kernels)
    return Metric(kernels), block, centers[None], oracle.sq_distances(X, centers)


def test_exact_distances_have_the_dense_bits(measured):
    metric, block, centers, expected = measured
    rows, chosen = np.indices(expected.shape).reshape(2, -1)
    assert_array_equal(
        metric.kernels.measurer(block.X, centers).exact(rows, chosen), expected.ravel()
    )


def test_labels_are_exact_and_costs_accurate(measured):
    *arguments, expected = measured
    labels, costs = queries.labels_and_costs(*arguments)
    assert_array_equal(labels[0], expected.argmin(axis=1))
    assert_allclose(costs[0], expected.min(axis=1), rtol=1e-13)


def test_distances(measured):
    *arguments, expected = measured
    (distances,) = queries.distances("float64", *arguments)
    assert_allclose(distances[0], np.sqrt(expected), rtol=1e-9, atol=1e-155)  # squares underflow


@pytest.mark.parametrize("count", [2, 9])
def test_nearest_centres_are_in_exact_order(measured, count):
    *arguments, expected = measured
    indices, distances = queries.nearest(count, "float64")(*arguments)
    assert_array_equal(indices[0], np.argsort(expected, axis=1, kind="stable")[:, :count])
    assert_allclose(distances[0], np.sqrt(np.sort(expected, axis=1)[:, :count]), rtol=1e-9)
