"""Results survive the ways in which a card rounds otherwise than the host."""

import cupy
import numpy as np
import pytest
from cupyx.scipy.sparse import csr_matrix
from numpy.testing import assert_array_equal
from scipy import sparse

import gpukmeans as gk
from gpukmeans.kernels.generic import filter as float32_filter
from gpukmeans.kernels.rounding import UNIT32, product_error
from simulated_gpu import runtime
from tests.support import oracle
from tests.support.backends import BACKENDS, host
from tests.support.cases import CASES
from tests.support.checks import assert_same_bits
from tests.support.sparse import documents

pytestmark = pytest.mark.gpu


@pytest.fixture
def _tf32(monkeypatch):
    """Lower every float32 product, in a way that only a measurement reveals."""
    monkeypatch.setattr(runtime.always_tf32, "value", True)
    float32_filter._cuts.cache_clear()
    yield
    float32_filter._cuts.cache_clear()


def wrong_labels(name):
    case, backend = CASES[name]().shrunk(2000), BACKENDS["cupy-generic"]
    X = case.X if case.query is None else case.query
    centers = case.X[: case.k] if case.init is None else case.init
    assigner = backend.kernels().assigner(backend.block(X[None]), case.k)
    assigner.assign(backend.put(centers[None]))
    return np.count_nonzero(host(assigner.labels)[0] != oracle.nearest(X, centers))


@pytest.mark.usefixtures("_tf32")
@pytest.mark.parametrize("name", CASES)
def test_labels_are_exact_under_tf32(name):
    assert wrong_labels(name) == 0


@pytest.mark.usefixtures("_tf32")
def test_a_bound_for_float32_alone_would_not_do(monkeypatch):
    monkeypatch.setattr(float32_filter, "tf32_product_error", lambda d: product_error(d, UNIT32))
    assert wrong_labels("near_ties") > 0


def test_cupys_setting_alone_widens_the_bound(monkeypatch):
    X = cupy.zeros((1, 1, 16))
    assert float32_filter.float32_error(X) < 1e-5
    monkeypatch.setenv("CUPY_TF32", "1")
    assert float32_filter.float32_error(X) > 1e-3


def test_the_simulation_runs_every_item_of_a_kernel_that_returns_early():
    found = cupy.searchsorted(cupy.arange(3), cupy.asarray([9, 1, 9, 2]))
    assert found.tolist() == [3, 1, 3, 2]


def test_the_simulation_flushes_subnormal_float32_values():
    assert cupy.asarray(np.float32([1e-40])).astype(np.float64).get() == 0


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_results_repeat_although_cusparses_do_not(metric):
    X = documents(200, 61, 30)
    matrix, factors = csr_matrix(sparse.csr_matrix(X)), cupy.asarray(X[:5].toarray().T)
    assert not bool((matrix @ factors == matrix @ factors).all())

    options = {"metric": metric, "device": "cuda"}
    first, second = (gk.fit(X, 6, refine=True, random_state=0, **options) for _ in range(2))

    assert_same_bits(first, second)
    assert_array_equal(first.transform(X), second.transform(X))
    assert_array_equal(*(gk.silhouette_samples(X, first.labels, **options) for _ in range(2)))
