import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpukmeans.data.sources.ranking import top_distinct
from tests.support.backends import only


@only("numpy-generic", "strict-generic", "cupy-generic")
@pytest.mark.parametrize("n", [1, 10, 1000, 300_001])
@pytest.mark.parametrize("levels", [1, 3, 10**9])
def test_top_distinct_equals_a_full_sort(backend, n, levels, rng):
    costs, counts = np.float64(rng.integers(0, levels, (3, n))), np.array([1, 0, 40])
    picks = top_distinct(backend.put(costs), counts)
    for b in range(3):
        values, first = np.unique(costs[b], return_index=True)
        assert_array_equal(picks[b], first[values > 0][::-1][: counts[b]])
