"""The cosine, Manhattan and Chebyshev metrics, from `fit` to the saved model."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukmeans as gk
from gpukmeans.kernels.contract import promised_bytes
from tests.support.backends import COMPILED, CPU, REFERENCE, host, only
from tests.support.cases import mixture

NORMS = ["manhattan", "chebyshev"]
each_norm = pytest.mark.parametrize("metric", NORMS)
each_metric = pytest.mark.parametrize("metric", ["cosine", *NORMS])


def rows(n=300, d=5, k=4, seed=0):
    return mixture(n, d, k, np.float64, seed).X


def naive(metric, X, centers):
    if metric == "cosine":
        X, centers = (A / np.linalg.norm(A, axis=1, keepdims=True) for A in (X, centers))
        return 1 - X @ centers.T
    gaps = np.abs(X[:, None] - centers)
    return gaps.sum(axis=2) if metric == "manhattan" else gaps.max(axis=2)


@each_metric
def test_a_model_answers_in_its_metric(backend, metric, rng):
    X = rows(backend.rows(200))
    weights = rng.choice([0, 0.3, 5.0], len(X))
    options = {"init": X[:4], "sample_weight": weights, "max_iter": 2}
    model = backend.fit(X, 4, metric=metric, **options)
    table = naive(metric, X, host(model.centers))
    assert_array_equal(host(model.labels), table.argmin(axis=1))
    assert_array_equal(host(model.sizes), np.bincount(table.argmin(axis=1)))
    assert model.inertia == pytest.approx(weights @ table.min(axis=1), rel=1e-10)
    assert_array_equal(host(model.predict(backend.put(X))), host(model.labels))
    assert_allclose(host(model.transform(backend.put(X))), table, rtol=1e-8, atol=1e-14)
    for count in (1, 3):
        indices, distances = model.nearest(backend.put(X), count)
        assert_array_equal(host(indices), table.argsort(axis=1)[:, :count])
        assert_allclose(host(distances), np.sort(table, axis=1)[:, :count], rtol=1e-8, atol=1e-14)


@only(*CPU)
@each_metric
@pytest.mark.parametrize("empty", ["farthest", "random", "split", "keep"])
def test_history_is_true_and_never_rises(backend, metric, empty):
    X, seen = rows(), []
    start = X[[0, 0, 1, 2, 3, 3]]
    model = backend.fit(X, 6, metric=metric, init=start, empty=empty, callback=seen.append)
    true = [naive(metric, X, step.centers).min(axis=1).sum() for step in seen]
    assert_allclose([step.inertia for step in model.history], true, rtol=1e-9)
    assert_allclose([step.inertia for step in seen], true, rtol=1e-9)
    assert (np.diff(true) <= 1e-12 * true[0]).all()
    assert model.converged
    assert empty == "keep" or model.sizes.all()


@only(*CPU)
@pytest.mark.parametrize("metric", ["cosine", "manhattan"])
def test_iterations_are_the_textbook_ones(backend, metric):
    X = rows(d=9, k=2)
    centers, units = X[:5], X / np.linalg.norm(X, axis=1, keepdims=True)
    model = backend.fit(X, 5, metric=metric, init=centers, tol=0)
    for step in model.history:
        labels, old = naive(metric, X, centers).argmin(axis=1), centers
        if metric == "cosine":
            centers = np.array([units[labels == c].sum(axis=0) for c in range(5)])
            centers /= np.linalg.norm(centers, axis=1, keepdims=True)
        else:
            centers = np.array([np.median(X[labels == c], axis=0) for c in range(5)])
            assert step.shift == pytest.approx(np.square(centers - old).sum())
    assert_allclose(model.centers, centers, rtol=1e-12 * (metric == "cosine"))


@only(*CPU)
@each_metric
def test_weights_act_as_copies(backend, metric, rng):
    X = rows()
    counts = rng.integers(0, 4, len(X))
    options = {"metric": metric, "init": X[:4], "tol": 0}
    weighted = backend.fit(X, 4, sample_weight=counts, **options)
    repeated = backend.fit(np.repeat(X, counts, axis=0), 4, **options)
    assert_array_equal(np.repeat(weighted.labels, counts), repeated.labels)
    assert weighted.inertia == pytest.approx(
        repeated.inertia, rel=1e-4 if metric == "chebyshev" else 1e-12
    )


@only(*CPU)
@each_metric
def test_a_batch_equals_its_problems_one_by_one(backend, metric):
    X = np.stack([rows(100, seed=seed) * 100**seed for seed in range(3)])
    together = backend.fit(X, 3, metric=metric, init=X[:, :3])
    for b in range(3):
        alone = backend.fit(X[b], 3, metric=metric, init=X[b, :3])
        assert_array_equal(together.centers[b], alone.centers)
        assert together.n_iter[b] == alone.n_iter


@only(*COMPILED[1:])
@each_norm
@pytest.mark.parametrize("init", ["k-means++", "k-means||", "farthest"])
def test_every_kernel_set_gets_the_same_bits(backend, metric, init, rng):
    X = np.stack([rows(120, 10, seed=seed) for seed in range(2)]).astype(np.float32)
    options = {"metric": metric, "init": init, "sample_weight": rng.random(X.shape[:2])}
    options |= {"refine": False, "max_iter": 300 if backend.library == "numpy" else 2}
    found, expected = backend.fit(X, 5, **options), REFERENCE.fit(X, 5, **options)
    assert_array_equal(host(found.centers), expected.centers, strict=True)
    assert_array_equal(host(found.labels), expected.labels)


@each_norm
def test_the_thread_count_changes_no_bit(metric, monkeypatch):
    X, models = rows(20_000, 12, 8), []
    for threads in (1, 5):
        monkeypatch.setattr(
            "gpukmeans.kernels.cpu.norms.passes.thread_count", lambda _, t=threads: t
        )
        models.append(gk.fit(X, 12, metric=metric, random_state=0, max_iter=8, kernels="fused"))
    assert_array_equal(models[0].centers, models[1].centers)
    assert_array_equal(models[0].labels, models[1].labels)
    assert models[0].history == models[1].history


@only(*CPU)
@each_norm
def test_seeds_are_drawn_by_distance_and_not_its_square(backend, metric):
    """A row 300 away is 3% of the distances from either group, and 90% of their squares."""
    X = np.repeat([[0.0], [1.0], [300.0]], [10_000, 10_000, 1], axis=0)
    options = {"metric": metric, "max_iter": 1, "refine": False}
    fits = (backend.fit(X, 2, random_state=seed, **options) for seed in range(5))
    assert all(sorted(model.centers[:, 0]) == [0, 1] for model in fits)


@only(*CPU)
@each_norm
def test_too_few_distinct_rows_cost_nothing(backend, metric):
    with pytest.warns(gk.ConvergenceWarning):
        model = backend.fit(np.tile([[1.0, 2.0], [5.0, 0.0]], (20, 1)), 3, metric=metric)
    assert model.inertia == 0


def test_cosine_ignores_lengths(rng):
    X = rows()
    model = gk.fit(X, 4, metric="cosine", random_state=0)
    stretched = X * 2.0 ** rng.integers(-30, 30, (len(X), 1))
    assert_array_equal(gk.fit(stretched, 4, metric="cosine", random_state=0).labels, model.labels)
    assert_allclose(np.linalg.norm(model.centers, axis=1), 1)


@each_metric
def test_a_scaled_model_survives_saving(metric, tmp_path):
    X = rows() * [1, 10, 100, 1, 1]
    model = gk.fit(X, 4, metric=metric, scale="zscore", random_state=0)
    model.save(tmp_path / "model.npz")
    scaled, centers = ((A - X.mean(axis=0)) / X.std(axis=0) for A in (X, model.centers))
    table = naive(metric, scaled, centers)
    assert_array_equal(gk.load(tmp_path / "model.npz").predict(X), table.argmin(axis=1))
    assert model.inertia == pytest.approx(table.min(axis=1).sum())


@pytest.mark.large
@only(*CPU)
@each_norm
@pytest.mark.parametrize("weighted", [False, True])
def test_the_memory_promise_holds_for_huge_clusters(backend, metric, weighted, rng):
    X = rng.integers(0, 255, (6_000_000, 2), np.uint8)
    weights = rng.random(len(X)) if weighted else None
    backend.fit(X[:100], 2, metric=metric)
    tracemalloc.start()
    try:
        backend.fit(X, 2, metric=metric, sample_weight=weights, max_iter=1, refine=False)
        assert tracemalloc.get_traced_memory()[1] <= promised_bytes(X.nbytes, (1, *X.shape))
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("function", [gk.fit, gk.fit_bisecting, gk.fit_bfr])
def test_directions_that_the_centres_cannot_tell_apart_are_reported(function, rng):
    X = rng.normal(size=(200, 5)).astype(np.float32)
    X[:100] += 1e12  # so scaling leaves the other rows only their last bits
    with pytest.warns(gk.ConvergenceWarning, match="only 2 distinct rows"):
        result = function(X, 6, metric="cosine", scale="zscore", random_state=0)
    assert np.count_nonzero(result.sizes) == 2


ZERO_ROWS = [0, 7, 150, 299]
COSINE = {"metric": "cosine", "random_state": 0}


@pytest.fixture(params=["dense", "sparse", "stored zeros", "dataset", "dask"])
def holding(request, tmp_path):
    """Return a function that turns an array into one kind of X."""

    def hold(X):
        if request.param == "dataset":
            np.save(tmp_path / f"{len(X)}.npy", X)
            return gk.open_dataset(tmp_path / f"{len(X)}.npy")
        if request.param == "dask":
            return pytest.importorskip("dask.array").from_array(X, (70, -1))
        if request.param == "dense":
            return X
        matrix = pytest.importorskip("scipy.sparse").csr_array(np.ones_like(X))
        matrix.data[:] = X.ravel()
        if request.param == "sparse":
            matrix.eliminate_zeros()
        return matrix

    hold.streams = request.param in ("dense", "dataset", "dask")
    return hold


def with_zero_rows():
    X = rows()
    X[ZERO_ROWS] = 0
    return X, np.delete(X, ZERO_ROWS, axis=0)


@pytest.mark.parametrize("kernels", ["generic", "fused"])
def test_a_zero_row_moves_no_centre_and_lies_at_distance_1(holding, kernels):
    (X, others), weights = with_zero_rows(), np.arange(300) % 3 + 1.0
    options = {"init": others[:4], "tol": 0, "kernels": kernels, **COSINE}
    expected = gk.fit(others, 4, sample_weight=np.delete(weights, ZERO_ROWS), **options)
    for limit in (None, "40kB") if holding.streams else (None,):
        steps = []
        options |= {"memory_limit": limit, "callback": steps.append}
        result = gk.fit(holding(X), 4, sample_weight=weights, **options)
        assert_allclose(result.centers, expected.centers, atol=1e-14)
        assert_array_equal(np.asarray(result.labels)[ZERO_ROWS], 0)
        assert result.inertia == pytest.approx(expected.inertia + weights[ZERO_ROWS].sum())
        assert steps[-1].inertia == pytest.approx(result.inertia)
    assert_array_equal(np.asarray(result.transform(holding(X)))[ZERO_ROWS], 1)
    for count in (1, 3):
        indices, distances = map(np.asarray, result.nearest(holding(X[:1]), count))
        assert (indices.tolist(), distances.tolist()) == ([list(range(count))], [[1] * count])


@pytest.mark.parametrize(
    "fit", [gk.fit, gk.fit_bisecting, gk.fit_medoids, gk.fit_minibatch, gk.fit_bfr]
)
@pytest.mark.parametrize("k", [1, 4])
def test_no_method_seeds_on_zero_rows(fit, k):
    X = np.concatenate([np.zeros((2000, 5)), rows()])
    inits = ["auto", "random", "farthest", "k-means||"]
    for options in [{}] if fit is gk.fit_bfr else [{"init": init} for init in inits]:
        result = fit(X, k, **options, **COSINE)
        assert_array_equal(result.labels[:2000], 0)
        distances = naive("cosine", rows(), result.centers)
        assert result.inertia == pytest.approx(2000 + distances.min(axis=1).sum())
        assert len(set(distances.argmin(axis=1))) == k


def test_choose_k_counts_zero_rows_in_every_figure(holding):
    X, _ = with_zero_rows()
    X, options = holding(X), {"sample_weight": np.arange(300) % 3 + 1, **COSINE}
    fits = [gk.fit(X, k, **options) for k in (2, 3, 4)]
    selection = gk.choose_k(X, [2, 3, 4], **options)
    assert_allclose(selection.inertia, [fit.inertia for fit in fits])
    scores = [gk.silhouette_score(X, fit.labels, **options) for fit in fits]
    assert_allclose(selection.silhouette, scores)


def test_the_silhouette_puts_zero_rows_at_distance_1(holding):
    metrics = pytest.importorskip("sklearn.metrics")
    X, _ = with_zero_rows()
    labels = (X[:, 0] > X[:, 1]) + np.arange(300) % 2
    expected = metrics.silhouette_samples(X, labels, metric="cosine")
    assert_allclose(gk.silhouette_samples(holding(X), labels, metric="cosine"), expected, atol=1e-9)


def test_only_an_x_with_no_direction_is_refused(holding):
    with pytest.raises(ValueError, match="Every row of X that has weight is all zero"):
        gk.fit(holding(np.zeros((9, 3))), 2, **COSINE)
    X, _ = with_zero_rows()
    X[200, 3] = np.nan
    with pytest.raises(ValueError, match=r"NaN at .*row 200.*column 3"):
        gk.fit(holding(X), 2, **COSINE)


def test_a_problem_with_no_direction_is_named_in_a_large_batch(rng):
    X = rng.random((60_000, 4, 2))
    X[-1] = 0
    with pytest.raises(ValueError, match="all zero in problem 59999"):
        gk.fit(X, 2, init=X[0, :2], max_iter=1, **COSINE)
