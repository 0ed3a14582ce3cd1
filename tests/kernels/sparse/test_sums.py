import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpukmeans.kernels.sparse import sums
from tests.support.backends import host, only

each_library = only("numpy-generic", "cupy-generic")


@each_library
@pytest.mark.parametrize("few", [0, 5, 60], ids=["on the device", "shared", "on the host"])
def test_sums_in_order_add_one_term_after_another(backend, few, rng, monkeypatch):
    monkeypatch.setattr(sums, "FEW_VALUES", 0)
    monkeypatch.setattr(sums, "FEW_SEGMENTS", few)
    segments = rng.geometric(0.2, 500)
    terms = rng.normal(size=500) * 10.0 ** rng.integers(0, 9, 500)
    expected = np.zeros(60)
    for segment, term in zip(segments, terms, strict=True):
        expected[segment] += term
    segments, terms = backend.put(segments), backend.put(terms)
    assert_array_equal(host(sums.sums_in_order(segments, terms, 60)), expected)
    assert_array_equal(host(sums.sums_in_order(segments[:0], terms[:0], 3)), np.zeros(3))


@each_library
@pytest.mark.parametrize("lengths", [[1], [0, 8, 0], [9, 0, 64, 65, 3, 600, 0]], ids=str)
def test_a_tree_adds_each_term_to_its_own_row_once(backend, lengths, rng):
    indptr, terms = np.cumsum([0, *lengths]), np.float64(rng.integers(1, 10**6, (2, sum(lengths))))
    found = sums.SumTree(backend.put(indptr), max(lengths)).sums(backend.put(terms))
    assert_array_equal(host(found).T, [row.sum(axis=1) for row in np.split(terms, indptr[1:-1], 1)])
