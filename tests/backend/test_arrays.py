import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpukmeans.backend.arrays import segment_add, take_rows, tiles
from tests.support.backends import host, only

each_library = only("numpy-generic", "strict-generic", "cupy-generic")


@pytest.mark.parametrize(
    ("batch", "n", "width"), [(1, 1, 1), (1, 100_003, 7), (500, 33, 100), (3, 5, 10**7)]
)
def test_tiles_cover_each_row_once(batch, n, width):
    visits = np.zeros((batch, n), int)
    for tile in tiles(visits, width):
        visits[tile] += 1
    assert_array_equal(visits, 1)


@each_library
@pytest.mark.parametrize("width", [4, 40, 400])
def test_segment_add_is_exact_with_repeats_gaps_and_signs(backend, width, rng):
    segments, values = rng.choice([0, 2, 3], 500), rng.integers(-(2**52), 2**52, (500, width))
    totals = backend.put(np.ones((5, width), np.int64))
    segment_add(totals, backend.put(segments), backend.put(values))
    assert_array_equal(host(totals), [1 + values[segments == s].sum(axis=0) for s in range(5)])


@each_library
def test_take_rows(backend, rng):
    X, rows = rng.random((2, 9, 3)), rng.integers(0, 9, (2, 4))
    assert_array_equal(host(take_rows(backend.put(X), rows)), [X[0, rows[0]], X[1, rows[1]]])
