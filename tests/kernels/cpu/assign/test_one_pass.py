import numpy as np
import pytest

from gpukmeans.kernels.cpu.assign.one_pass import label
from gpukmeans.kernels.rounding import sq_distances

# (n, d, k): measured directly, in lanes, and in groups.
SHAPES = [(50, 1, 8), (50, 13, 8), (50, 40, 8), (9000, 3, 8), (9000, 24, 8), (1500, 40, 70)]


def assert_exact(X, centers):
    expected = sq_distances(X[:, :, None], centers[:, None])
    labels, costs = label(X, centers, costed=True)
    np.testing.assert_array_equal(labels, expected.argmin(axis=2))
    np.testing.assert_array_equal(costs, expected.min(axis=2))
    np.testing.assert_array_equal(label(X, centers, costed=False), [labels])


@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f4", "F"), (">i2", "C"), ("u1", "C")])
def test_labels_and_costs_have_the_reference_bits(n, d, k, dtype, order, rng):
    X = (rng.random((1, n, d)) * 9).astype(dtype, order=order)
    assert_exact(X, np.repeat(rng.random((1, k // 2, d)) * 9, 2, axis=1))  # each ties with its twin


@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
@pytest.mark.parametrize(("offset", "spread"), [(1e12, 1), (0, 1e-130), (0, 1e60)])
def test_a_guessed_frame_suits_any_scale_and_far_rows(n, d, k, offset, spread, rng):
    X = rng.normal(size=(2, n, d)) * spread + offset
    X[:, k::5] *= np.geomspace(1, 1e4, X[:, k::5].shape[1])[:, None]
    assert_exact(X[:1], X[:1, :k])
    assert_exact(X, X[:, :k])


@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf, -np.inf, 1e141])
@pytest.mark.parametrize("place", [0, 37, -1])
def test_values_to_refuse_are_left_to_the_survey(n, d, k, value, place, rng):
    X, centers = rng.normal(size=(1, n, d)), rng.normal(size=(1, k, d))
    X.flat[place] = value
    assert label(X, centers, costed=True) is None
    assert label(X, centers * 1e139, costed=False) is None
