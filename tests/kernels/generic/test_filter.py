import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpukmeans.kernels.generic import filter as float32_filter
from gpukmeans.kernels.generic.room import Room
from tests.support import oracle
from tests.support.backends import host, only
from tests.support.steps import assert_steps_match, batch_problem

each_library = only("numpy-generic", "strict-generic", "cupy-generic")


def filtered(backend, X, centers):
    block = backend.block(X[None])
    found = float32_filter.Filter(block, float32_filter.float32_error(block.X))
    span = slice(0, 1), slice(0, len(X))
    return host(found.labels(span, found.factors(backend.put(centers[None]))))[0]


@each_library
@pytest.mark.parametrize("k", [1, 40, 255, 256, 700])
@pytest.mark.parametrize(
    ("scale", "offset", "dtype"),
    [(1, 0, "float32"), (1, 1e5, "float32"), (1e-100, 0, "float64"), (1e100, 1e108, "float64")],
)
def test_it_settles_most_rows_and_all_of_them_rightly(backend, k, scale, offset, dtype, rng):
    X = (scale * rng.normal(size=(1000, 9)) + offset).astype(dtype)
    labels = filtered(backend, X[300:], X[:k])
    settled = labels != float32_filter.CONTESTED
    assert settled.mean() > 0.5
    assert_array_equal(labels[settled], oracle.nearest(X[300:], X[:k])[settled])


@each_library
@pytest.mark.parametrize("copies", [2, 255, 256, 257])
def test_copies_of_a_centre_contest_a_row_however_many(backend, copies, rng):
    X = rng.normal(size=(20, 3))
    assert_array_equal(filtered(backend, X, np.zeros((copies, 3))), float32_filter.CONTESTED)


@each_library
def test_centres_beyond_float32s_range_are_measured_or_beaten(backend, rng):
    X, far = rng.normal(size=(20, 2)), np.array([[1e90, 0], [1e60, 1e60]])
    assert_array_equal(filtered(backend, X, far), float32_filter.CONTESTED)
    assert_array_equal(filtered(backend, X, np.vstack([far, [0, 1e6]])), 2)


@each_library
@pytest.mark.parametrize("cache", [0, 20_000, 10**6], ids=["no rows", "some rows", "all rows"])
def test_little_memory_changes_no_step(backend, cache, monkeypatch):
    monkeypatch.setattr(float32_filter, "room_for", lambda block: Room(cache, 30_000))
    assigner = assert_steps_match(backend, *batch_problem(300, 17, 20, weighted=True))
    assert assigner._block.cache["float32"].values.shape[1] == min(300, cache // (3 * 19 * 4))
