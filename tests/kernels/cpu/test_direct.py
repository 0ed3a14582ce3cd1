import numpy as np
import pytest

from gpukmeans.kernels.cpu import direct
from gpukmeans.kernels.rounding import sq_distances


@pytest.mark.parametrize("d", [1, 8, 13, 40])
@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f4", "F"), (">i2", "C"), ("u1", "C")])
def test_labels_and_costs_have_the_reference_bits(d, dtype, order):
    rng = np.random.default_rng(d)
    X = (rng.random((1, 50, d)) * 9).astype(dtype, order=order)
    centers = np.repeat(rng.random((1, 4, d)) * 9, 2, axis=1)  # each is tied with its twin
    expected = sq_distances(X[:, :, None], centers[:, None])
    labels, costs = direct.labels_and_costs(X, centers)
    np.testing.assert_array_equal(labels, expected.argmin(axis=2))
    np.testing.assert_array_equal(costs, expected.min(axis=2))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e141])
def test_values_to_refuse_are_left_to_the_survey(value):
    assert direct.labels_and_costs(np.array([[[0.0], [value]]]), np.zeros((1, 2, 1))) is None
