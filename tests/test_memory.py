"""Working memory stays under X's size + 32 bytes a row + 100 MB."""

import tracemalloc

import numpy as np
import pytest

import gpukmeans as gk
from tests.support.backends import CPU, GPU, only


def promise(X):
    return X.nbytes + 32 * len(X) + 100e6


def exercise(backend, X, k, init, weights=None):
    result = backend.fit(X, k, init=init, sample_weight=weights, max_iter=2)
    result.predict(X)


@only(*CPU)
@pytest.mark.parametrize(
    ("n", "d", "k", "dtype", "init"),
    [
        (200_000, 256, 8, np.uint8, "random"),  # a float32 copy would break the promise
        (150_000, 256, 8, np.float16, "random"),
        (50_000, 8, 1000, np.float32, "random"),  # and so would an n × k array
        (4_000_000, 1, 4, np.float32, "k-means++"),  # and a few more values for each row
        (4_000_000, 1, 4, np.float32, "k-means||"),
    ],
)
def test_on_the_cpu(backend, n, d, k, dtype, init, rng):
    X = rng.integers(0, 256, (n, d), np.uint8).astype(dtype)
    exercise(backend, X[:2000], k, init)  # compiling is not working memory
    tracemalloc.start()
    try:
        exercise(backend, X, k, init)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 4 * n <= peak <= promise(X)


@pytest.mark.large
def test_a_refined_fit_of_weighted_narrow_rows(rng):
    n = 16_000_000
    X = (rng.normal(size=(n, 1)) + 10 * rng.integers(0, 5, (n, 1))).astype(np.float16)
    options = {"init": "farthest", "tol": 1e-3, "random_state": 0, "kernels": "fused"}
    weights = rng.random(n, np.float32)
    gk.fit(X[:2000], 5, sample_weight=weights[:2000], **options)
    tracemalloc.start()
    try:
        gk.fit(X, 5, sample_weight=weights, **options)
        assert tracemalloc.get_traced_memory()[1] <= promise(X)
    finally:
        tracemalloc.stop()


ON_A_CARD = [
    (3_000_000, 64, 8, np.uint8, "random", False),
    (2_000_000, 64, 8, np.float16, "k-means++", False),
    (1_000_000, 64, 520, np.float32, "random", False),
    (10_000_000, 3, 8, np.uint8, "k-means++", False),
    (10_000_000, 3, 8, np.float32, "k-means||", True),
]


@only(*GPU)
@pytest.mark.parametrize(
    ("n", "d", "k", "dtype", "init", "weighted"),
    [
        (400_000, 64, 8, np.uint8, "random", False),
        (30_000, 8, 3000, np.float64, "random", False),
        *(pytest.param(*case, marks=pytest.mark.card) for case in ON_A_CARD),
    ],
)
def test_on_the_gpu(backend, n, d, k, dtype, init, weighted, rng):
    import cupy

    X = cupy.asarray(rng.integers(0, 256, (n, d), np.uint8)).astype(dtype)
    weights = cupy.asarray(rng.random(n)) if weighted else None
    pool, peak = cupy.cuda.MemoryPool(), 0

    def allocate(size):
        nonlocal peak
        memory = pool.malloc(size)
        peak = max(peak, pool.used_bytes())
        return memory

    with cupy.cuda.using_allocator(allocate):
        exercise(backend, X, k, init, weights)
    assert 4 * n <= peak <= promise(X)
