import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukmeans as gk
from tests.support import oracle
from tests.support.backends import host
from tests.support.cases import mixture

CASE = mixture(1000, 3, 12, np.float64)


@pytest.mark.parametrize("max_iter", [1, 3])
def test_max_iter_ends_the_loop_with_matching_labels(backend, max_iter):
    case = CASE.shrunk(backend.rows(1000))
    result = backend.fit(case.X, 12, init=case.init, max_iter=max_iter)
    centers, labels = oracle.lloyd(case.X, case.init, max_iter)[-1]
    assert (result.n_iter, result.converged) == (max_iter, False)
    assert_array_equal(host(result.labels), labels)
    assert_allclose(host(result.centers), centers, atol=1e-12)


@pytest.mark.parametrize("tol", [1e-1, 1e-3])
@pytest.mark.parametrize("scale", [1, 1e-9, 1e9])
def test_tol_is_relative_to_the_variance(tol, scale):
    X = CASE.X * scale
    result = gk.fit(X, 12, init=CASE.init * scale, tol=tol)
    *earlier, last = (iteration.shift for iteration in result.history)
    assert result.converged
    assert 0 < last <= tol * X.var(axis=0).mean() < min(earlier)


def test_with_no_tolerance_the_result_is_a_fixed_point():
    result = gk.fit(CASE.X, 12, init=CASE.init, tol=0)
    again = gk.fit(CASE.X, 12, init=result.centers, tol=0)
    assert result.history[-1].moved == 0
    assert again.n_iter == 1
    assert_array_equal(again.centers, result.centers)
