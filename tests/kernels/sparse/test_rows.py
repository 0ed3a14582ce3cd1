import array_api_strict as xp
import numpy as np
from numpy.testing import assert_array_equal

from gpukmeans.kernels.sparse.rows import SparseRows, spans


def test_spans_cover_everything_in_small_parts(rng):
    sizes = rng.integers(0, 30, 200)
    parts = list(spans(sizes, 20))
    assert_array_equal(np.concatenate([np.arange(200)[part] for part in parts]), np.arange(200))
    assert all(part.stop > part.start and sizes[part][1:].sum() <= 20 for part in parts)
    assert list(spans(sizes[:0])) == []


def test_owners_in_another_library():
    rows = SparseRows(xp.ones(4), xp.arange(4), xp.asarray([0, 0, 3, 3, 4, 4]), 4)
    assert_array_equal(np.from_dlpack(rows.owners), [1, 1, 1, 3])
