import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpukmeans.kernels.cpu.kernels import CpuKernels
from tests.support import oracle
from tests.support.backends import BACKENDS


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
@pytest.mark.parametrize("levels", [2, 1000])
@pytest.mark.parametrize(
    ("n", "d", "k", "count"),
    [(300, 1, 2, 2), (260, 3, 19, 17), (9, 131, 2100, 10), (20, 5, 1030, 256), (40, 40, 70, 3)],
)
def test_the_order_is_exact_through_ties(dtype, levels, n, d, k, count, rng):
    step = 1 if dtype == "int16" else 0.1  # tenths round, which turns ties into near-ties
    X, centers = (rng.integers(levels, size=(2, m, d)) * step + 3 for m in (n, k))
    X, centers = X.astype(dtype), centers.astype(np.result_type(dtype, "float32"))
    block = BACKENDS["numpy-fused"].block(X)
    indices, distances = CpuKernels().nearest(block, centers, count, centers.dtype)
    for b in range(2):
        squares = oracle.sq_distances(X[b], centers[b])
        assert_array_equal(indices[b], np.argsort(squares, stable=True)[:, :count])
        assert_array_equal(distances[b], np.sqrt(np.sort(squares)[:, :count]).astype(centers.dtype))


@pytest.mark.parametrize(("d", "k", "count"), [(1, 2, 2), (13, 4, 3), (8, 9, 9), (40, 32, 5)])
def test_few_centres_are_ranked_directly_in_the_same_order(d, k, count, rng):
    X, centers = (rng.integers(3, size=(1, m, d)) * 0.1 + 3 for m in (20_000, k))
    indices, distances = CpuKernels().nearest(
        BACKENDS["numpy-fused"].block(X), centers, count, "f8"
    )
    squares = oracle.sq_distances(X[0], centers[0])
    assert_array_equal(indices[0], np.argsort(squares, stable=True)[:, :count])
    assert_array_equal(distances[0], np.sqrt(np.sort(squares)[:, :count]))
