"""What `fit` and its result promise, on every backend."""

import contextlib

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gpukmeans as gk
from tests.support import oracle
from tests.support.backends import COMPILED, CPU, NATIVE, REFERENCE, host, only
from tests.support.cases import CASES, LARGE_CASES, SHAPES, mixture
from tests.support.checks import assert_exact, assert_means, assert_same_clustering

NARROW = ["float32", "float16", "bfloat16", "bool", "int8", "uint8", "int16", "uint16"]
WIDE = ["float64", "int32", "uint32", "int64", "uint64"]


@pytest.mark.parametrize("name", CASES)
def test_hard_case(backend, name):
    case = CASES[name]()
    case = case.shrunk(100) if backend.interpreted else case
    X, init, weights = arguments = [backend.put(a) for a in (case.X, case.init, case.weights)]
    originals = [(a, host(a).copy()) for a in arguments if a is not None]

    with pytest.warns(gk.ConvergenceWarning) if case.filled else contextlib.nullcontext():
        result = backend.fit(
            X,
            case.k,
            init="auto" if init is None else init,
            sample_weight=weights,
            max_iter=backend.iterations(12),
            tol=0,
        )

    assert_exact(result, case.X, case.weights)
    centers, labels = host(result.centers), host(result.labels)
    counted = slice(None) if case.weights is None else case.weights > 0
    assert len(np.unique(labels[counted])) == (case.filled or case.k)
    if case.truth is not None:
        assert oracle.same_partition(labels[counted], case.truth[counted])
        assert result.converged
    if result.converged:
        assert_means(centers, case.X, labels, case.weights)
    if case.inertia is not None:
        assert result.inertia == case.inertia
    assert_array_equal(host(result.predict(X)), labels)
    if case.query is not None:
        predicted = host(result.predict(backend.put(case.query)))
        assert_array_equal(predicted, oracle.nearest(case.query, centers))
    for array, original in originals:
        assert_array_equal(host(array), original)


@pytest.mark.large
@only(*NATIVE)
@pytest.mark.parametrize("name", LARGE_CASES)
def test_large_case(backend, name):
    case = LARGE_CASES[name]()
    X = case.X
    if backend.on_gpu and X.strides[1] == 0:  # keep it a view there too
        import cupy

        X = cupy.broadcast_to(backend.put(X[:, :1].copy()), X.shape)
    result = backend.fit(X, case.k, init=case.init)
    assert_array_equal(host(result.labels), case.truth)
    assert_array_equal(host(result.centers), case.init)
    assert_array_equal(host(result.sizes), np.bincount(case.truth))
    assert result.inertia == case.inertia


@only(*COMPILED)
@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
def test_every_backend_gives_the_same_clustering(backend, n, d, k):
    case = mixture(n, d, k)
    result = backend.fit(case.X, k, init=case.init, max_iter=10)
    assert_exact(result, case.X)
    assert_same_clustering(result, REFERENCE.fit(case.X, k, init=case.init, max_iter=10))


@pytest.mark.parametrize("dtype", NARROW + WIDE)
def test_dtype(backend, dtype, rng):
    kind = np.dtype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
    shape = (backend.rows(1000) // 2, 8)
    if kind.kind in "iu":  # the whole range, so that a wrong sign or width shows
        X = rng.integers(np.iinfo(kind).min, np.iinfo(kind).max, shape, kind, endpoint=True)
    else:
        X = rng.random(shape) < 0.5 if dtype == "bool" else rng.normal(size=shape).astype(kind)
    result = backend.fit(X, 5, init="random", max_iter=2)
    assert host(result.centers).dtype == (np.float32 if dtype in NARROW else np.float64)
    assert_exact(result, X)
    converted = X.astype(host(result.centers).dtype)
    assert_same_clustering(result, REFERENCE.fit(converted, 5, init="random", max_iter=2))


def _unaligned(X):
    table = np.zeros(len(X), [("flag", "u1"), ("values", X.dtype, X.shape[1:])])
    table["values"] = X
    return table["values"]


LAYOUTS = {
    "fortran": np.asfortranarray,
    "every other row": lambda X: np.repeat(X, 2, axis=0)[::2],
    "every other column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "inner columns": lambda X: np.pad(X, 1, constant_values=np.nan)[1:-1, 1:-1],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "byte-swapped": lambda X: X.astype(X.dtype.newbyteorder()),
    "unaligned": _unaligned,
    "nested lists": np.ndarray.tolist,
}


@only(*CPU)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_changes_nothing(backend, layout, dtype):
    X = mixture(700, 17, 6, dtype).X
    view = LAYOUTS[layout](X)
    result = backend.fit(view, 6)
    assert_same_clustering(result, backend.fit(X.astype(result.centers.dtype), 6))
    assert_array_equal(result.predict(view), result.labels)


@only(*CPU)
def test_memory_mapped_rows(backend, tmp_path):
    X = mixture(700, 17, 6).X
    np.save(tmp_path / "rows.npy", X)
    result = backend.fit(np.load(tmp_path / "rows.npy", mmap_mode="r"), 6)
    assert type(result.labels) is np.ndarray
    assert_same_clustering(result, backend.fit(X, 6))


@pytest.mark.parametrize("d", [3, 64])
def test_a_batch_equals_its_problems_alone(backend, d, rng):
    """They differ in scale and in when they converge, and one starts with empty clusters."""
    n, k, max_iter = backend.rows(900) // 2, 8, backend.iterations(60)
    X = np.stack([mixture(n, d, k, seed=seed).X for seed in range(4)])
    X[1] = X[1, np.arange(n) % k]
    X[2] = X[2] * 1e4 + 1e6
    init, weights = X[:, :k].copy(), rng.uniform(0.5, 2, (4, n))
    init[3, 5:] += 1000

    result = backend.fit(X, k, init=init, sample_weight=weights, max_iter=max_iter)

    assert len(set(result.n_iter)) > 1
    assert len(result.history) == result.n_iter.max()
    assert_array_equal(host(result.predict(backend.put(X))), host(result.labels))
    for b in range(4):
        alone = REFERENCE.fit(X[b], k, init=init[b], sample_weight=weights[b], max_iter=max_iter)
        assert_exact(result, X[b], weights[b], problem=b)
        assert_array_equal(host(result.labels)[b], alone.labels)
        assert_allclose(host(result.centers)[b], alone.centers, rtol=1e-6)
        assert (result.n_iter[b], result.converged[b]) == (alone.n_iter, alone.converged)


@only(*COMPILED)
@pytest.mark.parametrize("init", ["k-means++", "k-means||", "random"])
def test_a_seeded_batch_is_exact(backend, init):
    X = np.stack([mixture(301, 3, 8, seed=seed).X + 100 * seed for seed in range(5)])
    result = backend.fit(X, 8, init=init, n_init=2, max_iter=10)
    assert host(result.sizes).all()
    for b in range(5):
        assert_exact(result, X[b], problem=b)


@only(*COMPILED)
def test_integer_weights_equal_repeated_rows(backend, rng):
    case, weights = mixture(600, 3, 8), rng.integers(0, 6, 600)
    weighted = backend.fit(case.X, 8, init=case.init, sample_weight=weights, tol=0)
    repeated = backend.fit(np.repeat(case.X, weights, axis=0), 8, init=case.init, tol=0)
    assert_array_equal(host(weighted.centers), host(repeated.centers))
    assert_allclose(weighted.inertia, repeated.inertia, rtol=1e-12)


@only(*COMPILED)
@pytest.mark.parametrize("weight", [7.0, 1e-200, 1e200])
def test_a_constant_weight_only_scales_the_inertia(backend, weight):
    case = mixture(600, 3, 8)
    plain = backend.fit(case.X, 8, init=case.init)
    weighted = backend.fit(case.X, 8, init=case.init, sample_weight=np.full(600, weight))
    assert_allclose(host(weighted.centers), host(plain.centers), rtol=1e-6)
    assert_allclose(weighted.inertia, weight * plain.inertia, rtol=1e-9)


@only(*COMPILED)
def test_the_order_of_the_rows_changes_no_bit_of_a_centre(backend, rng):
    case, order = mixture(900, 3, 8, np.float64), rng.permutation(900)
    result, shuffled = (backend.fit(X, 8, init=case.init, tol=0) for X in (case.X, case.X[order]))
    assert_array_equal(host(result.centers), host(shuffled.centers))


@pytest.mark.parametrize("name", ["exact_ties", "near_ties"])
def test_predict_does_not_depend_on_the_batch_size(backend, name):
    case = CASES[name]().shrunk(100)
    model = backend.fit(case.X, case.k, init=case.init)
    expected = oracle.nearest(case.query, host(model.centers))
    for rows in (slice(0, 1), slice(1, 2), slice(2, 9), slice(9, 100)):
        assert_array_equal(host(model.predict(backend.put(case.query[rows]))), expected[rows])


@pytest.mark.parametrize("name", ["far_groups_float64", "exact_ties", "near_ties", "many_way_tie"])
def test_transform_and_nearest(backend, name):
    case = CASES[name]().shrunk(150)
    model = backend.fit(case.X, case.k, init=case.init)
    query = case.X if case.query is None else case.query
    squares = oracle.sq_distances(query, host(model.centers))
    ranking, rtol = np.argsort(squares, stable=True), 1e-9 + np.finfo(query.dtype).eps

    distances = host(model.transform(backend.put(query)))
    assert distances.dtype == query.dtype
    summed_in_float32 = backend.fused and query.dtype == np.float32 and query.shape[1] > 32
    assert_allclose(distances, np.sqrt(squares), rtol=1e-6 if summed_in_float32 else rtol)
    for count in {1, 2, case.k}:
        indices, distances = map(host, model.nearest(backend.put(query), count))
        assert_array_equal(indices, ranking[:, :count].astype(np.int32), strict=True)
        assert_allclose(distances, np.sqrt(np.sort(squares)[:, :count]), rtol=rtol)


@pytest.mark.filterwarnings("ignore::gpukmeans.ConvergenceWarning")
def test_any_small_problem_is_solved_exactly(backend):
    # Each new width compiles GPU kernels.
    widths = st.sampled_from([3, 64]) if backend.on_gpu else st.integers(1, 40)

    @settings(max_examples=5 if backend.interpreted else 15 if backend.on_gpu else 40)
    @given(
        seed=st.integers(0, 2**32),
        n=st.integers(1, 200),
        d=widths,
        k=st.integers(1, 12),
        levels=st.sampled_from([2, 5, 10**6]),
        scale=st.sampled_from([1, 0.1, 1e-20, 1e20]),
        offset=st.sampled_from([0, -3, 1e5]),
        dtype=st.sampled_from([np.float32, np.float64]),
        weighted=st.booleans(),
        init=st.sampled_from(["k-means++", "k-means||", "random"]),
        max_iter=st.integers(1, backend.iterations(20)),
    )
    def check(seed, n, d, k, levels, scale, offset, dtype, weighted, init, max_iter):
        rng, k = np.random.default_rng(seed), min(k, n)
        X = ((rng.integers(0, levels, (n, d)) + offset) * scale).astype(dtype)
        weights = np.append(rng.choice([0, 0.3, 1, 50], n - 1), 1.0) if weighted else None
        result = backend.fit(X, k, init=init, sample_weight=weights, max_iter=max_iter, tol=0)
        assert_exact(result, X, weights)
        labels, counted = host(result.labels), weights > 0 if weighted else slice(None)
        assert len(np.unique(labels[counted])) == min(k, len(np.unique(X[counted], axis=0)))
        inertias = [iteration.inertia for iteration in result.history]
        assert inertias == sorted(inertias, reverse=True)

    check()
