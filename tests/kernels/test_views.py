import numpy as np
import pytest

from gpukmeans.kernels.views import View
from tests.support.backends import host


@pytest.mark.parametrize("d", [1, 3, 77])
def test_every_kernel_set_gives_unit_rows_the_same_bits(backend, rng, d):
    X, view = rng.standard_normal((2, 9, d)), View(unit=True)
    found = host(backend.kernels().view(backend.put(X), view, "float64"))
    np.testing.assert_array_equal(found, view.apply(X))
    np.testing.assert_allclose(found, X / np.linalg.norm(X, axis=2, keepdims=True))
