import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gpukmeans as gk
from tests.support.checks import assert_exact, assert_same_bits, assert_same_clustering
from tests.support.sparse import documents, each_metric, each_setup, fit_both

X = documents()
START = X[:5].toarray()


def with_value(value, row=7, column=3):
    rows = X.toarray()
    rows[row, column] = value
    return sparse.csr_array(rows)


def shuffled(rows, rng):
    """Return the same matrix with each row's entries in a random order."""
    owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    order = np.lexsort((rng.random(rows.nnz), owners))
    return sparse.csr_array((rows.data[order], rows.indices[order], rows.indptr), rows.shape)


def with_indices(rows, dtype):
    rows = rows.copy()
    rows.indices, rows.indptr = rows.indices.astype(dtype), rows.indptr.astype(dtype)
    return rows


@each_setup
@each_metric
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("weighted", [False, True])
def test_fit_equals_the_dense_one(setup, metric, dtype, weighted, rng):
    rows = documents(dtype=dtype)
    weights = rng.random(150) * (rng.random(150) > 0.1) if weighted else None
    ours, dense = fit_both(rows, 11, setup, init=rows[:11], metric=metric, sample_weight=weights)
    assert_same_clustering(ours, dense)
    assert ours.centers.dtype == dtype
    assert_array_equal(ours.predict(rows), ours.labels)
    for step, expected in zip(ours.history, dense.history, strict=True):
        assert_allclose([step.inertia, step.shift], [expected.inertia, expected.shift], rtol=1e-9)
        assert step.moved == expected.moved


@each_setup
@pytest.mark.parametrize("init", ["auto", "k-means++", "k-means||", "random", "farthest"])
def test_every_init_gives_the_dense_fit(setup, init, rng):
    ours, dense = fit_both(X, 6, setup, init=init, sample_weight=rng.random(150), refine=False)
    assert_same_clustering(ours, dense)


@each_setup
def test_default_fit_is_exact_and_repeatable(setup):
    result = gk.fit(X, 7, random_state=1, **setup)
    assert_exact(result, X.toarray())
    assert_same_bits(result, gk.fit(X, 7, random_state=1, **setup))


def test_the_farthest_rows_are_different_ones():
    rows = X[[*range(20)] * 3]
    assert gk.fit(rows, 20, init="farthest", max_iter=1).inertia == 0


def test_a_callable_init_gets_the_matrix():
    result = gk.fit(X, 5, init=lambda rows, k, random_state: rows[:k], refine=False)
    assert_same_bits(result, gk.fit(X, 5, init=START))


@each_setup
@each_metric
@pytest.mark.parametrize("empty", ["farthest", "random", "split"])
def test_empty_clusters_are_refilled_as_in_the_dense_fit(setup, metric, empty):
    init = START[[0, 0, 0, 0, 1, 1]]
    ours, dense = fit_both(X, 6, setup, init=init, metric=metric, empty=empty)
    assert_array_equal(ours.labels, dense.labels)
    assert_allclose(ours.centers, dense.centers, atol=1e-12)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
@pytest.mark.parametrize("flavor", ["matrix", "array"])
def test_every_format(form, flavor):
    rows = getattr(sparse, f"{form}_{flavor}")(X[:30])
    assert_same_bits(gk.fit(rows, 5, init=START), gk.fit(X[:30], 5, init=START))


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int32", "uint64", "float32", "longdouble"]
)
def test_every_dtype(dtype):
    rows = sparse.csr_array(np.ceil(abs(X.toarray()) * 9).astype(dtype))
    assert_same_clustering(*fit_both(rows, 5, {}, init=START))


@each_setup
@each_metric
@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("flaw", ["none", "unsorted", "duplicates", "zeros", "strided"])
def test_untidy_read_only_matrices(setup, metric, index, flaw, rng):
    rows = X
    if flaw in ("duplicates", "zeros"):
        shares = np.tile([0.5, 0.5] if flaw == "duplicates" else [1.0, 0.0], X.nnz)
        indices = np.repeat(X.indices, 2)
        if flaw == "zeros":
            indices[1::2] = rng.integers(0, X.shape[1], X.nnz)
        rows = sparse.csr_array((np.repeat(X.data, 2) * shares, indices, 2 * X.indptr), X.shape)
    rows = with_indices(shuffled(rows, rng) if flaw in ("unsorted", "zeros") else rows, index)
    if flaw == "strided":
        rows.data, rows.indices = (np.repeat(a, 2)[::2] for a in (rows.data, rows.indices))
    rows.has_canonical_format = True  # as after a change by hand
    for array in (rows.data, rows.indices, rows.indptr):
        array.flags.writeable = False
    before = dict(vars(rows))
    options = {"init": START, "metric": metric, **setup}
    # Stored zeros regroup the terms of a row's cost, and so its rounding.
    check = assert_same_clustering if flaw == "zeros" else assert_same_bits
    check(gk.fit(rows, 5, **options), gk.fit(X, 5, **options))
    assert all(vars(rows)[name] is value for name, value in before.items())


@each_setup
def test_empty_rows(setup):
    rows = sparse.vstack([X[:0], 0 * X[:3], X, sparse.csr_array((4, 61))], format="csr")
    assert_same_clustering(*fit_both(rows, 5, setup, init=START))
    nothing = gk.fit(sparse.csr_array((9, 4)), 1, **setup)
    assert nothing.inertia == 0
    assert not nothing.centers.any()


@each_setup
def test_fewer_distinct_rows_than_clusters(setup):
    with pytest.warns(gk.ConvergenceWarning, match="only 3 distinct"):
        assert gk.fit(X[[0, 1, 2] * 5], 5, random_state=0, **setup).inertia == 0


@each_setup
@each_metric
def test_queries_in_pieces_equal_the_dense_ones(setup, metric, monkeypatch):
    monkeypatch.setattr("gpukmeans.data.kinds.sparse.VIEWED_VALUES", 1)
    model, rows = gk.fit(X, 3, init=START[:3], metric=metric, **setup), documents(seed=1)
    assert_array_equal(model.predict(rows), model.predict(rows.toarray()))
    assert_allclose(model.transform(rows), model.transform(rows.toarray()), rtol=1e-9)
    with pytest.raises(ValueError, match="NaN at row 140, column 3"):
        model.predict(with_value(np.nan, row=140))


@each_setup
@each_metric
@pytest.mark.parametrize(("value", "fault"), [(np.nan, "a NaN"), (-np.inf, "an infinite value.*")])
def test_bad_values_are_named(setup, metric, value, fault):
    with pytest.raises(ValueError, match=f"{fault} at row 7, column 3"):
        gk.fit(with_value(value), 2, metric=metric, **setup)


@each_setup
@pytest.mark.parametrize("stored", [False, True])
def test_cosine_puts_a_zero_row_at_distance_1(setup, stored):
    rows = X.copy()
    rows.data[rows.indptr[9] : rows.indptr[10]] = 0
    if not stored:
        rows.eliminate_zeros()
    result = gk.fit(rows, 2, metric="cosine", **setup)
    assert (result.labels[9], result.transform(rows)[9].tolist()) == (0, [1, 1])


def altered(name, place, value):
    rows = X.copy()
    getattr(rows, name)[place] = value
    return rows


@pytest.mark.parametrize(
    ("rows", "options", "error", "message"),
    [
        (with_value(1e200), {}, ValueError, r"1e\+200 at row 7, column 3"),
        (X * 1e-200, {}, ValueError, "underflow"),
        (X * 1j, {}, TypeError, "complex"),
        (X[:0], {}, ValueError, "no rows"),
        (sparse.coo_array(np.ones(4)), {}, ValueError, "1-D"),
        (altered("indices", X.indptr[4], 61), {}, ValueError, "column 61 at row 4.*61 columns"),
        (altered("indices", 0, -1), {}, ValueError, "column -1 at row 0"),
        (altered("indptr", 3, 10**6), {}, ValueError, "indptr must"),
        (X, {"memory_limit": "10kB"}, ValueError, "too small.*dense centres.*Pass memory_limit"),
        (X, {"sample_weight": X[:, :1]}, TypeError, "sample_weight is a sparse"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(rows, options, error, message):
    with pytest.raises(error, match=message):
        gk.fit(rows, 2, **options)


@each_metric
def test_bisecting_equals_the_dense_one(metric, rng):
    options = {"metric": metric, "init": "random", "sample_weight": rng.random(150)}
    fits = (gk.fit_bisecting(rows, 6, random_state=0, **options) for rows in (X, X.toarray()))
    assert_same_clustering(*fits)


@pytest.mark.large
@each_metric
@pytest.mark.parametrize("init", ["auto", "k-means||", "farthest"])
def test_a_million_columns_take_a_few_copies_of_the_centres(init, metric, rng):
    n, d, k = 5000, 10**6, 8
    parts = rng.random(20 * n), rng.integers(0, d, 20 * n), np.arange(n + 1) * 20
    rows, options = sparse.csr_array(parts, (n, d)), {"init": init, "metric": metric}
    gk.fit(X, k, **options)
    tracemalloc.start()
    gk.fit(rows, k, refine=False, max_iter=3, random_state=0, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * k * d * 8


@pytest.mark.gpu
@each_metric
@pytest.mark.parametrize("device", [None, "cpu"])
def test_cupy_matrices_give_cupy_results(metric, device):
    import cupy
    import cupyx.scipy.sparse

    rows = cupyx.scipy.sparse.csr_matrix(sparse.csr_matrix(X))
    result = gk.fit(rows, 5, init=START, metric=metric, device=device)
    assert isinstance(result.labels, cupy.ndarray)
    assert isinstance(result.transform(rows), cupy.ndarray)
    assert_same_clustering(result, gk.fit(X, 5, init=START, metric=metric))


@each_setup
@pytest.mark.parametrize("kind", ["ties", "copies", "one huge column"])
def test_seeds_are_those_of_the_dense_rows(setup, kind, rng):
    """Two rows that would each take the other tie, and rounding must not choose between them."""
    dense = documents(12, 61, 30).toarray()
    if kind == "ties":
        dense = np.vstack([dense, dense * rng.uniform(0.9, 1.1, dense.shape)])
    elif kind == "copies":
        dense = np.repeat(dense, 2, axis=0)
    else:
        dense = np.vstack([dense, -dense])
        dense[:, 17] = 1.7e9
    for seed in range(6):
        options = {"init": "k-means++", "max_iter": 1, "refine": False, "random_state": seed}
        found, expected = fit_both(sparse.csr_array(dense), 16, setup, empty="keep", **options)
        assert_array_equal(found.centers, expected.centers)
