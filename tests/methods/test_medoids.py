import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukmeans as gk
from gpukmeans.model.results import ConvergenceWarning
from tests.support.backends import COMPILED, CPU, REFERENCE, host, only
from tests.support.cases import WIDE_METRICS
from tests.support.checks import assert_same_bits

SEARCHES = pytest.mark.parametrize("sample_size", [None, 40], ids=["exact", "sampled"])


def fit(backend, X, k, weights=None, **options):
    options = {"kernels": "fused" if backend.fused else "generic", "random_state": 0} | options
    return gk.fit_medoids(backend.put(X), k, sample_weight=backend.put(weights), **options)


def distances(X, Y, metric="euclidean"):
    X, Y = X.astype(np.float64), Y.astype(np.float64)
    if metric == "cosine":
        X, Y = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (X, Y))
        return 1 - X @ Y.T
    order = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}[metric]
    return np.linalg.norm(X[:, None] - Y, order, axis=2)


def assert_true_figures(result, X, weights=1.0, metric="euclidean"):
    medoids, labels = host(result.medoids), host(result.labels)
    assert (medoids.dtype, labels.dtype) == (np.int64, np.int32)
    assert_array_equal(host(result.centers), X[medoids])
    table = distances(X, X[medoids], metric)
    assert_allclose(table[np.arange(len(X)), labels], table.min(axis=1), atol=1e-14)
    assert_allclose(result.inertia, (table.min(axis=1) * weights).sum(), rtol=1e-11, atol=1e-13)
    assert_array_equal(host(result.sizes), np.bincount(labels, minlength=len(medoids)))
    inertias = [step.inertia for step in result.history]
    assert inertias == sorted(inertias, reverse=True)
    assert (inertias[-1], len(inertias)) == (result.inertia, result.n_iter)


@only(*COMPILED)
@pytest.mark.parametrize("metric", WIDE_METRICS)
@pytest.mark.parametrize("k", [1, 2, 11])
def test_no_swap_would_help(backend, rng, metric, k):
    X, weights = rng.normal(size=(70, 5)).astype(np.float32), rng.integers(0, 4, 70) * 2.5
    result = fit(backend, X, k, weights, metric=metric, n_init=1)
    assert_true_figures(result, X, weights, metric)
    table, medoids = distances(X, X, metric), host(result.medoids)
    assert result.converged
    assert weights[medoids].all()
    for slot in range(k):
        rest = table[:, np.delete(medoids, slot)].min(axis=1, initial=np.inf)
        losses = weights @ np.minimum(table[:, weights > 0], rest[:, None])
        assert losses.min() >= result.inertia * (1 - 1e-6)


@only(*COMPILED)
@pytest.mark.parametrize("metric", WIDE_METRICS)
@SEARCHES
def test_every_backend_makes_the_same_swaps_among_ties(backend, rng, metric, sample_size):
    X, weights = rng.integers(1, 6, (130, 3)) * 0.1, rng.integers(0, 3, 130) * 1.0
    options = {"metric": metric, "sample_size": sample_size, "init": "random", "n_init": 2}
    result, reference = (fit(each, X, 4, weights, **options) for each in (backend, REFERENCE))
    assert_true_figures(result, X, weights, metric)
    assert_array_equal(host(result.medoids), reference.medoids)
    assert_array_equal(host(result.labels), host(result.predict(backend.put(X))))
    assert result.n_iter == reference.n_iter
    assert weights[reference.medoids].all()


@pytest.mark.parametrize(("metric", "best"), [("euclidean", 98.131155), ("manhattan", 162.5)])
def test_finds_the_best_medoids_of_iris(metric, best):
    X = pytest.importorskip("sklearn.datasets").load_iris().data
    options = {"metric": metric, "kernels": "fused"}
    losses = [gk.fit_medoids(X, 3, random_state=seed, **options).inertia for seed in range(50)]
    assert np.isclose(losses, best, rtol=1e-7).sum() >= 49


@pytest.mark.parametrize("metric", WIDE_METRICS)
@pytest.mark.parametrize("k", [1, 2, 19])
def test_measuring_only_affected_rows_makes_the_same_swaps(rng, monkeypatch, metric, k):
    X, options = rng.integers(1, 7, (150, 3)), {"metric": metric, "n_init": 1, "random_state": 0}
    tabled = gk.fit_medoids(X, k, kernels="fused", **options)
    monkeypatch.setattr("gpukmeans.kernels.cpu.pairs.swaps.TABLED_MEDOIDS", 0)
    assert_same_bits(gk.fit_medoids(X, k, kernels="fused", **options), tabled)


def test_threads_and_memory_change_nothing(rng, monkeypatch, tmp_path):
    X, options = rng.normal(size=(500, 200)), {"kernels": "fused", "random_state": 1, "n_init": 4}
    gk.fit_medoids(X, 9, **options).save(tmp_path / "model")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    tight, usual = gk.fit_medoids(X, 9, memory_limit="3MB", **options), gk.load(tmp_path / "model")
    assert_same_bits(tight, usual)
    assert_array_equal(tight.medoids, usual.medoids)


@pytest.mark.parametrize("judges", [1000, 3000])
def test_a_sample_finds_small_far_clusters_and_comes_near_the_exact_loss(rng, monkeypatch, judges):
    monkeypatch.setattr("gpukmeans.methods.medoids.sampled.JUDGES", judges)
    X = rng.normal(size=(3000, 4)) + 6 * rng.integers(0, 2, (3000, 4)) * [1, 1, 0, 0]
    X[:3] += 1e4
    exact, sampled = (
        gk.fit_medoids(X, 5, sample_size=size, kernels="fused", random_state=0)
        for size in (10**9, 100)
    )
    assert_true_figures(sampled, X)
    assert sampled.sizes.min() == 3
    assert sampled.inertia <= 1.005 * exact.inertia


def test_copies_of_a_row_do_not_crowd_out_other_candidates(monkeypatch):
    monkeypatch.setattr("gpukmeans.methods.medoids.sampled.NEARBY", 1)
    X = np.repeat([[0.0], [1.0], [2.0], [3.0], [50.0]], [40, 200, 40, 40, 30], axis=0)
    for seed in range(5):
        result = gk.fit_medoids(X, 1, init=[349], sample_size=1, random_state=seed)
        assert result.centers[0, 0] == 1


@only(*CPU)
@SEARCHES
def test_offsets_and_scaling_leave_the_medoids(backend, rng, sample_size):
    X, options = rng.integers(0, 999, (90, 2)) * 1.0, {"sample_size": sample_size, "n_init": 1}
    plain, offset = (fit(backend, rows, 3, **options) for rows in (X, X + 1e12))
    assert_array_equal(plain.medoids, offset.medoids)
    X = (X * [1, 1e3]).astype(np.float32)
    scaled = fit(backend, X, 3, scale="zscore", **options)
    Z = (X - X.mean(axis=0, dtype=float)) / X.std(axis=0, dtype=float)
    assert_array_equal(scaled.centers, X[scaled.medoids], strict=True)
    assert_array_equal(scaled.labels, scaled.predict(X))
    assert_allclose(scaled.inertia, distances(Z, Z[scaled.medoids]).min(axis=1).sum())


@only(*CPU)
@SEARCHES
def test_too_few_distinct_rows_warn(backend, sample_size):
    X = np.repeat([[0.1], [0.7], [5.3]], [60, 1, 2], axis=0)
    assert fit(backend, X, 3, sample_size=sample_size).inertia == 0
    with pytest.warns(ConvergenceWarning, match="only 3 distinct"):
        result = fit(backend, X, 5, sample_size=sample_size)
    assert_true_figures(result, X)
    assert len(set(result.medoids)) == 5
    with pytest.warns(ConvergenceWarning, match="only 2 distinct"):
        result = fit(backend, X, 3, (X[:, 0] > 0.5) * (X[:, 0] < 9) * 1.0, sample_size=sample_size)
    assert result.inertia == 0


@only(*CPU)
@SEARCHES
def test_starts_from_indices_centres_or_a_callable(backend, rng, sample_size):
    X = rng.normal(size=(80, 2)) + 20 * rng.integers(0, 2, (80, 2))
    best = fit(backend, X, 4).medoids[::-1]
    for init in (best, best.tolist(), X[best] + 1e-6, lambda X, k, random_state: X[best]):
        assert_array_equal(fit(backend, X, 4, init=init, sample_size=sample_size).medoids, best)
    for init in ("k-means++", "k-means||", "farthest", np.zeros((4, 2))):
        assert set(fit(backend, X, 4, init=init, sample_size=sample_size).medoids) == set(best)
    assert not fit(backend, X, 4, init=np.zeros((4, 2)), max_iter=1).converged


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"init": [0, 0]}, "2 different row indices from 0 to 3"),
        ({"init": [0, 4]}, "2 different row indices"),
        ({"init": [0.0, 1.0]}, "2 different row indices"),
        ({"sample_size": 1}, "sample_size=1 is less than n_clusters=2"),
        ({"n_init": 0}, "n_init=0 is too small"),
        (
            {"X": np.broadcast_to(np.nan, (3_000_000, 2)), "sample_size": 3_000_000},
            "3,000,000 rows.*The most is 200,000 rows. Leave sample_size out",
        ),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        gk.fit_medoids(**{"X": np.eye(4), "n_clusters": 2} | options)


@pytest.mark.large
@pytest.mark.parametrize(("n", "d", "k"), [(6000, 32, 8), (6_000_000, 2, 3)])
def test_keeps_the_memory_promise(rng, n, d, k):
    X = rng.standard_normal((n, d), np.float32)
    gk.fit_medoids(X[:200], k, sample_size=50, kernels="fused")
    tracemalloc.start()
    try:
        gk.fit_medoids(X, k, random_state=0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes + 32 * n + 100e6
