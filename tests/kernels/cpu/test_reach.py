import numpy as np
import pytest

import gpukmeans as gk
from gpukmeans.kernels.cpu.reach import reach
from tests.support import oracle


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("place", [0, 17_001, -1])
def test_the_largest_magnitude_is_found_wherever_it_is(dtype, place, rng):
    X, origin = rng.normal(size=(1, 7001, 3)).astype(dtype), np.full((1, 3), 2.0)
    X.flat[place] = -123.456
    frame = reach(X, origin)
    assert -X.flat[place] <= frame.largest <= 123.457
    assert frame.radius[0] >= np.abs(X - origin).max()
    for fault in (np.nan, -np.nan, np.inf, -np.inf):
        X.flat[place] = fault
        assert np.isnan(reach(X, origin).radius[0])


def test_labels_stay_exact_far_from_zero(rng):
    X = rng.normal(size=(9000, 40)) + 1e12
    model = gk.fit(X[:300], 20, kernels="fused", random_state=0)
    np.testing.assert_array_equal(model.predict(X), oracle.nearest(X, model.centers))
