"""Bad input gets an error that names the cause and the fix."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpukmeans as gk
from tests.support.backends import COMPILED, host, only
from tests.support.cases import mixture

X = mixture(20, 3, 4).X


@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        (np.ma.masked_greater(X, 0), ValueError, r"masked values.*X\.filled\(\)"),
        (X + 1j, TypeError, "complex.*separate columns"),
        (X[:0], ValueError, "no rows"),
        ([], ValueError, "no rows"),
        (X[:, :0], ValueError, "no columns"),
        (X[None][:0], ValueError, "no rows"),
        (X[:, 0], ValueError, r"1-D.*reshape\(-1, 1\)"),
        (3.0, ValueError, r"shape \(\).*Reshape"),
        (X[None, None], ValueError, r"shape \(1, 1, 20, 3\).*Reshape"),
        ([[1, 2], [3]], ValueError, "not a rectangular array.*same number"),
        ([["a", "b"]] * 4, TypeError, "real numbers.*text"),
        (np.array([[1, "2"]] * 4, object), TypeError, "real numbers.*text"),
        (np.zeros((4, 2), "datetime64[s]"), TypeError, "real numbers.*date"),
        ([[1, 2], [3, None]], ValueError, "NaN at row 1, column 1"),
        (np.array([[0], [1e200]]), ValueError, r"1e\+200 at row 1, column 0.*divide"),
        (np.array([[0], [1e-200]]), ValueError, "underflow.*Multiply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_rows(rows, error, message):
    with pytest.raises(error, match=message):
        gk.fit(rows, 2)


@pytest.mark.parametrize(
    ("name", "value", "error", "message"),
    [
        ("n_clusters", 0, ValueError, "=0 .*at least 1"),
        ("n_clusters", -1, ValueError, "=-1 .*at least 1"),
        ("n_clusters", 21, ValueError, "=21 .*20 rows.*at most 20"),
        ("n_clusters", 2.5, TypeError, "=2.5 .*whole number"),
        ("n_clusters", True, TypeError, "=True .*whole number"),
        ("n_init", 0, ValueError, "=0 .*at least 1"),
        ("max_iter", 0, ValueError, "=0 .*at least 1"),
        ("max_iter", None, TypeError, "=None .*whole number"),
        ("tol", -1, ValueError, "=-1 .*not negative"),
        ("tol", np.nan, ValueError, "=nan .*finite"),
        ("tol", "small", TypeError, "='small' is not a number"),
        ("metric", "hamming", ValueError, "='hamming' .*'euclidean'"),
        ("init", "kmeans", ValueError, r"='kmeans' .*'k-means\+\+'"),
        ("stop", "never", ValueError, "='never' .*'shift'"),
        ("empty", None, ValueError, "=None .*'farthest'"),
        ("kernels", ["fused"], ValueError, r"=\['fused'\] .*'generic'"),
        ("progress", "yes", ValueError, "='yes' .*'auto'"),
        ("device", "tpu", ValueError, "='tpu' .*'cuda'"),
        ("device", "cuda:-1", ValueError, "='cuda:-1' .*'cuda:1'"),
        ("callback", 3, TypeError, "=3 is not callable"),
        ("random_state", -1, ValueError, "=-1 .*non-negative integer"),
        ("random_state", 0.5, TypeError, "=0.5 .*Generator"),
        ("init", X[:3], ValueError, r" has shape \(3, 3\).*shape \(4, 3\)"),
        ("init", X[:4, :2], ValueError, r" has shape \(4, 2\).*shape \(4, 3\)"),
        ("init", lambda X, k, random_state: X[:3], ValueError, r" has shape \(3, 3\)"),
        ("init", X[:4] * np.nan, ValueError, " has a NaN.*finite centres"),
        ("init", np.full((4, 3), 1e50), ValueError, r" has .* beyond 3e\+38"),
        ("init", X[:4] + 1j, TypeError, " is complex"),
        ("sample_weight", np.ones(19), ValueError, r" has shape \(19,\).*shape \(20,\)"),
        ("sample_weight", np.ones((20, 1)), ValueError, r" has shape \(20, 1\)"),
        ("sample_weight", "balanced", TypeError, " must hold real numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_option(name, value, error, message):
    with pytest.raises(error, match=f"^{name}{message}"):
        gk.fit(X, **{"n_clusters": 4, name: value})


@pytest.mark.parametrize(
    ("value", "words"), [(np.nan, "a NaN"), (np.inf, r"\(inf\)"), (-np.inf, r"\(-inf\)")]
)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_value_that_is_not_finite_is_located(backend, dtype, value, words):
    n = backend.rows(2000)
    good = mixture(n, 3, 4, dtype).X
    model = gk.fit(good, 4, kernels="generic", init="random", max_iter=1)
    for row, column in [(0, 0), (n - 1, 2)]:
        bad = good.copy()
        bad[row, column] = value
        given, message = backend.put(bad.copy()), f"{words} at row {row}, column {column}. Drop"
        with pytest.raises(ValueError, match=message):
            backend.fit(given, 4)
        with pytest.raises(ValueError, match=message):
            model.predict(given)
        assert_array_equal(host(given), bad)


@only(*COMPILED)
@pytest.mark.parametrize("method", ["predict", "transform", "nearest"])
def test_bad_query(backend, method):
    ask = getattr(backend.fit(X, 4), method)
    with pytest.raises(ValueError, match="2 columns, but the model was fitted on 3"):
        ask(backend.put(X[:, :2]))
    with pytest.raises(ValueError, match=r"1-D.*reshape\(1, -1\)"):
        ask(backend.put(X[0]))
    with pytest.raises(ValueError, match=r"this model takes \(rows, 3\)"):
        ask(backend.put(X[None]))
    with pytest.raises(ValueError, match="NaN at row 0, column 0"):
        ask(backend.put(np.float32([[np.nan, 0, 0], [0, np.inf, 0]])))


@only(*COMPILED)
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.resize([1, 1, -1.5], 20), r"a negative weight \(-1.5\) at row 2"),
        (np.append(np.ones(19), np.nan), "a NaN .* at row 19"),
        (np.append(np.ones(19), np.inf), "an inf .* at row 19"),
        (np.zeros(20), "all zero.*positive weight"),
    ],
    ids=["negative", "nan", "inf", "zero"],
)
def test_bad_weights(backend, weights, message):
    with pytest.raises(ValueError, match=f"^sample_weight .*{message}"):
        backend.fit(X, 4, sample_weight=weights)


def test_the_first_bad_value_is_found_in_a_late_tile_of_a_batch():
    rows = np.zeros((2, 200_000, 3), np.float32)
    rows[1, 150_000:, 1] = np.nan
    with pytest.raises(ValueError, match="row 150000, column 1 of problem 1"):
        gk.fit(rows, 2, kernels="generic")


def test_a_batched_model_wants_its_batch_axis():
    model = gk.fit(np.stack([X, X]), 4)
    for rows in (X, X[None]):
        with pytest.raises(ValueError, match=r"this model takes \(2, rows, 3\)"):
            model.predict(rows)


@pytest.mark.parametrize(("n", "message"), [(0, "at least 1"), (5, "more than the 4 centres")])
def test_bad_number_of_nearest_centers(n, message):
    with pytest.raises(ValueError, match=message):
        gk.fit(X, 4).nearest(X, n)


@pytest.mark.parametrize(
    "rows", [np.ma.masked_array(X), X.astype(object), X.astype(np.longdouble), tuple(map(tuple, X))]
)
def test_unusual_containers_of_good_numbers(rows):
    result = gk.fit(rows, np.int64(4), init=X[:4].tolist(), sample_weight=[1] * 20)
    assert_array_equal(result.labels, gk.fit(X, 4, init=X[:4]).labels)
