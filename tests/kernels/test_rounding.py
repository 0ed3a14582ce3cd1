import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpukmeans.kernels.rounding import UNIT32, contest_limit, product_error, sq_distances
from tests.support import oracle


@pytest.mark.parametrize("d", [*range(1, 18), 130])
def test_sq_distances_add_in_the_documented_order(d, rng):
    X, centers = rng.lognormal(0, 3, (200, d)), rng.normal(size=(5, d))
    assert_array_equal(sq_distances(X[:, None], centers), oracle.sq_distances(X, centers))


@pytest.mark.parametrize("d", [1, 3, 64, 770])
@pytest.mark.parametrize("offset", [0, 100, 1e4])
def test_float32_products_stay_within_the_bounds(d, offset, rng):
    X, centers = (np.float32(rng.normal(offset, 1, (n, d))) for n in (300, 40))
    norms, center_norms = np.sum(X * X, axis=1, keepdims=True), np.sum(centers * centers, axis=1)
    scores = np.float64(norms - 2 * X @ centers.T + center_norms)
    exact, gamma = oracle.sq_distances(X, centers), product_error(d, UNIT32)

    assert (np.abs(scores - exact) <= gamma * (np.sqrt(norms) + np.sqrt(center_norms)) ** 2).all()
    limit = contest_limit(scores.min(axis=1), np.float64(norms[:, 0]), gamma)
    assert (scores[np.arange(300), exact.argmin(axis=1)] <= limit).all()
