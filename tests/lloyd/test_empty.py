import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpukmeans as gk
from gpukmeans.lloyd.empty import refill
from tests.support.backends import host
from tests.support.cases import CASES
from tests.support.checks import assert_exact

X = np.float32([[-1], [0], [0], [1], [-20], [10], [10]])
INIT = np.float32([[0], [1000], [2000]])


def test_empty_clusters_take_the_farthest_distinct_rows(backend):
    result = backend.fit(X, 3, init=INIT, max_iter=1)
    assert_array_equal(host(result.centers), [[0], [-20], [10]])


def test_a_row_without_weight_is_never_taken(backend):
    rows, weights = np.float32([*X, [500]]), np.array([1.0] * 7 + [0])
    result = backend.fit(rows, 3, init=INIT, sample_weight=weights, max_iter=1)
    assert_array_equal(host(result.centers), [[0], [-20], [10]])


@pytest.mark.parametrize("name", ["stale_labels", "identical_centers", "unreachable_init"])
def test_no_cluster_is_empty_when_the_first_iteration_is_the_last(backend, name):
    case = CASES[name]().shrunk(backend.rows(2000))
    result = backend.fit(case.X, case.k, init=case.init, max_iter=1)
    assert host(result.sizes).all()
    assert_exact(result, case.X)


@pytest.mark.filterwarnings("ignore::gpukmeans.ConvergenceWarning")
@pytest.mark.parametrize("light", [1e-300, 1e-305, 1e-310])
def test_refilling_ends_when_weights_are_too_light_to_sum(monkeypatch, light):
    """A softmax gives such weights. A cluster of them may look empty however often it is filled."""
    calls = itertools.count()

    def counted(*arguments):
        assert next(calls) < 100, "refilling does not end"
        return refill(*arguments)

    monkeypatch.setattr("gpukmeans.lloyd.loop.refill", counted)
    rows, weights = np.array([[0.0], [1], [5], [9]]), np.array([1, light, light, light])
    result = gk.fit(rows, 2, sample_weight=weights, max_iter=10, random_state=0)
    assert_array_equal(result.predict(rows), result.labels)
