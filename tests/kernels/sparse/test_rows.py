import array_api_strict as xp
import numpy as np
from numpy.testing import assert_array_equal

from gpukmeans.kernels.sparse.rows import SparseRows, spans, sums_in_order


def test_sums_in_order_add_one_term_after_another(rng):
    segments, terms = (
        rng.geometric(0.2, 500),
        rng.normal(size=500) * 10.0 ** rng.integers(0, 9, 500),
    )
    expected = np.zeros(60)
    for segment, term in zip(segments, terms, strict=True):
        expected[segment] += term
    assert_array_equal(sums_in_order(segments, terms, 60), expected)
    assert_array_equal(sums_in_order(segments[:0], terms[:0], 3), np.zeros(3))


def test_spans_cover_everything_in_small_parts(rng):
    sizes = rng.integers(0, 30, 200)
    parts = list(spans(sizes, 20))
    assert_array_equal(np.concatenate([np.arange(200)[part] for part in parts]), np.arange(200))
    assert all(part.stop > part.start and sizes[part][1:].sum() <= 20 for part in parts)
    assert list(spans(sizes[:0])) == []


def test_owners_in_another_library():
    rows = SparseRows(xp.ones(4), xp.arange(4), xp.asarray([0, 0, 3, 3, 4, 4]), 4)
    assert_array_equal(np.from_dlpack(rows.owners), [1, 1, 1, 3])
