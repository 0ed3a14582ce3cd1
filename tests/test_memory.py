"""Working memory stays under X's size + 32 bytes a row + 100 MB."""

import tracemalloc

import numpy as np
import pytest

import gpukmeans as gk
from tests.support.backends import CPU, GPU, NATIVE, host, only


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


@pytest.mark.parametrize(("k", "weighted"), [(2, True), (300, False)])
def test_solving_one_column(k, weighted, rng):
    X = rng.standard_normal((3_000_000, 1))
    weights = rng.random(len(X)) if weighted else None
    assert peak_of(lambda: gk.fit(X, k, sample_weight=weights))[1] <= promise(X)


@pytest.mark.parametrize("weighted", [False, True])
def test_trimming_half_the_rows(weighted, rng):
    X = rng.standard_normal((3_000_000, 8), np.float32)
    weights = rng.random(len(X)) if weighted else None
    options = {"init": X[:4], "trim": 0.5, "sample_weight": weights, "max_iter": 2}
    assert peak_of(lambda: gk.fit(X, 4, kernels="fused", **options))[1] <= promise(X)


def peak_of(call):
    call()  # compiling is not working memory
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("shape", "options"), [((100_000, 20, 2), {}), ((16, 20_000, 128), {"scale": "minmax"})]
)
def test_a_large_batch(shape, options, rng):
    X = rng.random(shape, np.float32)
    options = options | {"max_iter": 3, "kernels": "fused", "random_state": 0}
    result, peak = peak_of(lambda: gk.fit(X, 3, **options))
    assert peak <= X.nbytes + 32 * shape[0] * shape[1] + 100e6
    np.testing.assert_array_equal(result.labels, result.predict(X))


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (gk.fit, {"metric": "manhattan", "max_iter": 2}),
        (gk.fit, {"metric": "chebyshev", "max_iter": 2}),
        (gk.fit_bisecting, {"max_iter": 2}),
        (gk.fit_hierarchical, {}),
        (gk.fit_medoids, {"sample_size": 300}),
    ],
)
def test_a_scaled_copy_that_is_needed_whole(function, options, rng):
    group = rng.integers(2, size=300_000)
    X = rng.random((300_000, 128), np.float32) + np.float32(4) * group[:, None].astype(np.float32)
    X[0] = 1e14  # from the mean, float32 could not tell the other rows apart
    options = options | {"scale": "zscore", "kernels": "fused", "random_state": 0}
    result, peak = peak_of(lambda: function(X, 3, **options))
    assert peak <= promise(X)
    assert sorted(result.sizes) == sorted([1, *np.bincount(group[1:])])
    np.testing.assert_array_equal(result.labels, result.predict(X))


@only(*NATIVE)
def test_a_batch_in_groups_is_the_same_fit(backend, rng, monkeypatch):
    X, weights = rng.normal(size=(5, 40, 2)), rng.random((5, 40))
    options = {"init": X[:, :3], "sample_weight": weights, "scale": "zscore"}
    whole = backend.fit(X, 3, **options)
    monkeypatch.setattr("gpukmeans.data.budget.GROUP_BYTES", 10_000)
    grouped = backend.fit(X, 3, **options)
    for name in ("centers", "labels", "n_iter", "sizes"):
        np.testing.assert_array_equal(host(getattr(grouped, name)), host(getattr(whole, name)))
    np.testing.assert_allclose(grouped.history[-1].inertia, whole.inertia)
    X[4, 7, 1] = np.nan
    with pytest.raises(ValueError, match="row 7, column 1 of problem 4"):
        backend.fit(X, 3)


@pytest.mark.parametrize("tiny", [1e-300, 1e-200])
def test_one_tiny_value_keeps_to_the_limit_and_its_bits(tiny, rng, tmp_path):
    X = rng.normal(size=(5000, 500))
    X[0] = tiny
    X[1:, 0] += 100
    np.save(tmp_path / "x.npy", X)
    options = {"init": X[:400], "max_iter": 2, "kernels": "fused", "memory_limit": "60MB"}
    result, peak = peak_of(lambda: gk.fit(gk.open_dataset(tmp_path), 400, **options))
    assert peak <= 60e6
    assert result.centers[0, 1] == pytest.approx(tiny, rel=0, abs=1e-290)


@pytest.mark.parametrize("n", [1000, 9000], ids=["whole", "streamed"])
def test_values_of_every_size_count_against_the_limit(n, rng, tmp_path):
    np.save(tmp_path / "x.npy", 10.0 ** rng.uniform(-250, 0, (n, 500)))
    with pytest.raises(ValueError, match="memory_limit of 60MB is too small"):
        gk.fit(gk.open_dataset(tmp_path), 400, memory_limit="60MB")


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


@pytest.mark.parametrize(
    ("n", "d", "k", "dtype", "kernels"),
    [
        (6_000_000, 1, 100, np.uint8, "fused"),
        (200_000, 32, 40_000, np.float32, "fused"),
        (6000, 1536, 64, np.float32, "generic"),
    ],
    ids=["many rows", "many centres", "long rows"],
)
def test_a_tree(n, d, k, dtype, kernels, rng):
    X = rng.integers(0, 256, (n, 1), np.uint8) + rng.integers(0, 4, (n, d), np.uint8).astype(dtype)
    gk.fit_hierarchical(X[:2000], 8, kernels="fused")  # compiling is not working memory
    tracemalloc.start()
    try:
        gk.fit_hierarchical(X, k, kernels=kernels, random_state=0)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 4 * n <= peak <= promise(X)
