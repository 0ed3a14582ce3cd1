import numpy as np
import pytest

from gpukmeans.kernels.generic import direct
from gpukmeans.kernels.rounding import sq_distances


@pytest.mark.parametrize("offset", [0, 1e9])
def test_labels_are_exact(offset):
    X = np.random.default_rng(0).normal(size=(1, 200, 5)) + offset
    expected = sq_distances(X[:, :, None], X[:, None, :9]).argmin(axis=2).astype(np.int32)
    np.testing.assert_array_equal(direct.label(X, X[:, :9], False)[0], expected, strict=True)


@pytest.mark.parametrize("value", [0.5, 0.5 + 1e-9, np.nan, np.inf, 1e200])
def test_near_ties_and_faults_are_left_to_the_assigner(value):
    assert direct.label(np.array([[[value]]]), np.array([[[-1e6], [0.0], [1.0]]]), True) is None
