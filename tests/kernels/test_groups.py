import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpukmeans.kernels.groups import group_order, group_size
from tests.support.backends import host, only

each_library = only("numpy-generic", "strict-generic", "cupy-generic")


@pytest.mark.parametrize(("k", "size"), [(1, 16), (64, 16), (65, 32), (1000, 256)])
def test_group_size(k, size):
    assert group_size(k, tile=16, most_groups=4) == size


@each_library
@pytest.mark.parametrize("k", [1, 16, 17, 129])
@pytest.mark.parametrize("scale", [0, 1, 1e130])
def test_the_order_holds_each_center_once(backend, k, scale, rng):
    order = host(group_order(backend.put(scale * rng.normal(size=(2, k, 5))), 16))
    assert_array_equal(np.sort(order, axis=1), [np.arange(k)] * 2)


@each_library
def test_nearby_centers_share_a_group(backend, rng):
    clumps = rng.permutation(64) % 4
    centers = 100 * clumps[:, None] + rng.normal(size=(1, 64, 5))
    order = host(group_order(backend.put(centers), 16))[0]
    assert_array_equal(np.ptp(clumps[order].reshape(4, 16), axis=1), 0)
