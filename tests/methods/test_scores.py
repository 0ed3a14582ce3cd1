import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukmeans as gk
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.kernels.cpu.pairs import separation
from gpukmeans.kernels.generic import separation as generic_separation
from gpukmeans.methods.scores.silhouette import silhouettes
from gpukmeans.metrics.base import Metric
from tests.support.backends import COMPILED, CPU, host, only

metrics = pytest.importorskip("sklearn.metrics")
cdist = pytest.importorskip("scipy.spatial.distance").cdist

SCORES = ["silhouette_score", "davies_bouldin_score", "calinski_harabasz_score"]
SCIPY_NAMES = {"manhattan": "cityblock"}


def blobs(n, d, k, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(k, size=n)
    return rng.normal(size=(n, d)) + 2 * rng.normal(size=(k, d))[labels], labels


def reference(X, labels, metric="euclidean"):
    distances = cdist(X, X, SCIPY_NAMES.get(metric, metric))
    np.fill_diagonal(distances, 0)
    return metrics.silhouette_samples(distances, labels, metric="precomputed")


def samples(backend, X, labels, **options):
    kernels = "fused" if backend.fused else "generic"
    return host(gk.silhouette_samples(backend.put(X), labels, kernels=kernels, **options))


@only(*COMPILED)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "chebyshev"])
@pytest.mark.parametrize(("n", "d", "k"), [(7, 2, 3), (530, 3, 4), (300, 133, 200)])
def test_silhouettes_match_the_definition(backend, metric, n, d, k):
    X, labels = blobs(n, d, k)
    found = samples(backend, X, backend.put(labels), metric=metric)
    assert_allclose(found, reference(X, labels, metric), atol=1e-9)


@only(*CPU)
@pytest.mark.parametrize(("dtype", "offset"), [("float32", 1e5), ("float64", 1e12), ("int32", 1e9)])
def test_offsets_and_far_groups_cost_no_accuracy(backend, dtype, offset):
    X, labels = blobs(400, 3, 6)
    X = (5 * X + offset * np.where(labels < 3, 1, -1)[:, None]).astype(dtype)
    assert_allclose(samples(backend, X, labels), reference(X, labels), atol=1e-6)


@pytest.mark.parametrize("name", SCORES[1:])
def test_offsets_leave_the_other_scores_alone(name):
    X, labels = blobs(400, 3, 6)
    X = X + 1e9
    assert getattr(gk, name)(X, labels) == pytest.approx(getattr(metrics, name)(X - 1e9, labels))


@only(*CPU)
def test_singletons_and_identical_rows_score_zero(backend):
    assert_array_equal(samples(backend, np.ones((4, 2)), [0, 0, 1, 1]), 0)
    assert_array_equal(samples(backend, np.array([[0.0], [0], [3]]), [0, 0, 1]), [1, 1, 0])


@only(*CPU)
def test_labellings_can_share_a_pass(backend, rng, monkeypatch):
    monkeypatch.setattr(separation, "SUMS_BYTES", 200_000)
    monkeypatch.setattr(generic_separation, "TEMPORARIES", 400)
    X, labels = blobs(800, 2, 5)
    labellings = [labels, labels // 2, *(rng.integers(k, size=800) for k in (1, 2, 9, 300, 40))]
    source = MemorySource.of(X[None], None, Metric(backend.kernels()), "float64")
    found = silhouettes(source, [np.int32(labels) for labels in labellings])
    for labels, widths in zip(labellings, found, strict=True):
        assert_allclose(widths, reference(X, labels) if labels.any() else np.nan, atol=1e-9)


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize(("n", "d", "k"), [(60, 2, 3), (1500, 40, 1200)])
def test_scores_agree_with_scikit_learn(name, n, d, k):
    X, labels = blobs(n, d, k)
    assert getattr(gk, name)(X, labels) == pytest.approx(getattr(metrics, name)(X, labels))


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("library", ["array_api_strict", "pandas"])
def test_other_libraries_and_scaling(name, library):
    module = pytest.importorskip(library)
    X, labels = blobs(90, 3, 4)
    given = (module.DataFrame if library == "pandas" else module.asarray)(X * [1, 10, 100])
    expected = getattr(metrics, name)(X / X.std(axis=0), labels)
    assert getattr(gk, name)(given, labels, scale="zscore") == pytest.approx(expected)


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("n", [50, 1200])
def test_weighted_equals_repeated(name, n, rng):
    X, labels = blobs(n, 4, 20)
    weights = rng.integers(4, size=n) * (labels != 3)
    score = getattr(gk, name)
    repeated = score(np.repeat(X, weights, axis=0), np.repeat(labels, weights))
    assert score(X, labels, sample_weight=weights) == pytest.approx(repeated, rel=1e-10)
    assert score(X, labels, sample_weight=np.full(n, 1 / n)) == pytest.approx(score(X, labels))


@pytest.mark.parametrize("name", SCORES)
def test_degenerate_clusters_follow_scikit_learn(name):
    for X in ([[0.0], [0], [1], [1]], [[0.0], [2], [1], [1]], [[1.0]] * 4):
        assert getattr(gk, name)(X, [0, 0, 1, 1]) == getattr(metrics, name)(X, [0, 0, 1, 1])


def test_a_sample_is_explicit_and_seeded():
    X, labels = blobs(2000, 3, 4)
    exact = gk.silhouette_score(X, labels)
    one, same, other = (
        gk.silhouette_score(X, labels, sample_size=500, random_state=seed) for seed in (0, 0, 1)
    )
    assert one == same != other
    assert one == pytest.approx(exact, abs=0.04)
    assert gk.silhouette_score(X, labels, sample_size=2001) == exact
    tiny = gk.silhouette_score(X, labels, sample_size=1, random_state=0)
    assert tiny == pytest.approx(exact, abs=0.25)


def test_the_thread_count_changes_no_bit(monkeypatch):
    X, labels = blobs(4000, 9, 30)
    many = gk.silhouette_samples(X, labels)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert_array_equal(gk.silhouette_samples(X, labels), many)


@pytest.mark.parametrize("name", SCORES)
def test_thousands_of_clusters_take_little_memory(name):
    X, labels = blobs(12_000, 2, 6000)
    getattr(gk, name)(X[:1500], labels[:1500])
    tracemalloc.start()
    try:
        getattr(gk, name)(X, labels)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([0, 0, 0, 0], {}, "all rows in one cluster"),
        ([0, 0, 1, 1], {"sample_weight": [1, 1, 0, 0]}, "all rows with weight in one cluster"),
        ([0, 1, 2, 3], {}, "cluster of its own"),
        ([0, 1, 1], {}, r"shape \(3,\), but X has 4 rows"),
    ],
)
def test_labels_that_cannot_be_scored(name, labels, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(gk, name)(np.eye(4), labels, **options)


@pytest.mark.parametrize("name", SCORES)
def test_bad_rows_are_refused(name):
    with pytest.raises(ValueError, match="NaN at row 2"):
        getattr(gk, name)([[0], [1], [np.nan]], [0, 0, 1])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("kernels", ["auto", "generic"])
@pytest.mark.parametrize(("dtype", "offset"), [("float32", 0), ("float64", 1e4)])
def test_sparse_equals_dense(metric, kernels, dtype, offset, rng):
    X, labels = blobs(600, 320, 5)
    X[:, 1:] *= rng.random((600, 319)) < np.linspace(0.005, 0.5, 319)
    X[:, 0] += offset
    X[1], X[2] = X[0], X[2] * (metric == "cosine")
    X, weights = X.astype(dtype), rng.integers(3, size=600)
    sparse = pytest.importorskip("scipy.sparse").csr_array(X)
    options = {"metric": metric, "sample_weight": weights, "kernels": kernels}
    for score, more in [
        (gk.silhouette_samples, {}),
        (gk.silhouette_score, {"sample_size": 99, "random_state": 0}),
    ]:
        expected = score(X, labels, **options, **more)
        assert_allclose(
            score(sparse, labels, **options, **more),
            expected,
            atol=1e-6 if dtype == "float32" else 1e-8,
        )


@only("numpy-generic", "strict-generic", "cupy-generic")
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("kind", ["copies", "near copies", "tight groups", "one light cluster"])
def test_rows_that_a_product_cannot_tell_apart(backend, metric, kind, rng, monkeypatch):
    monkeypatch.setattr("gpukmeans.kernels.generic.separation_products.MOST_SCRATCH", 60_000)
    X, labels = blobs(300, 4, 5)
    if kind == "tight groups":
        X = 1e-3 * X + 100 * rng.normal(size=(2, 4))[labels % 2]
    else:
        X[150:] = X[:150] + (1e-8 if kind == "near copies" else 0)
    if kind == "one light cluster":
        labels[[0, 150, 151]] = 5
    rows = X / np.linalg.norm(X, axis=1, keepdims=True) if metric == "cosine" else X
    distances = cdist(rows, rows, "sqeuclidean" if metric == "cosine" else "euclidean")
    expected = metrics.silhouette_samples(distances, labels, metric="precomputed")
    assert_allclose(samples(backend, X, labels, metric=metric), expected, rtol=0, atol=2e-9)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("far_group", [0, 1000])
def test_a_sample_that_misses_a_tiny_cluster_still_estimates_the_score(rng, far_group, weighted):
    """The tiny cluster is the nearest to most rows, so the score depends on it."""
    X, labels = rng.normal(size=(3000, 3)), np.zeros(3000, int)
    X[:2], labels[:2] = X[:2] + 4, 1
    X[2 : 2 + far_group], labels[2 : 2 + far_group] = X[2 : 2 + far_group] + 500, 2
    weights = rng.integers(1, 4, 3000) if weighted else None
    exact = gk.silhouette_score(X, labels, sample_weight=weights)
    for seed in range(4):
        options = {"sample_weight": weights, "sample_size": 200, "random_state": seed}
        assert gk.silhouette_score(X, labels, **options) == pytest.approx(exact, abs=0.03)


@pytest.mark.parametrize("kernels", ["generic", "fused"])
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("offset", [3, 1e2, 1e5])
def test_float32_cosine_silhouettes_of_nearly_parallel_rows(rng, offset, sparse, kernels):
    labels = np.arange(300) % 4
    X = (rng.normal(size=(300, 6)) + np.eye(6)[labels] + offset).astype(np.float32)
    X[labels > 1, 0] *= -1  # two bundles, so that the rows as a whole are not parallel
    expected = gk.silhouette_samples(X.astype(np.float64), labels, metric="cosine")
    X = pytest.importorskip("scipy.sparse").csr_array(X) if sparse else X
    found = gk.silhouette_samples(X, labels, metric="cosine", kernels=kernels)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, atol=3e-6)


def test_choose_k_scores_nearly_parallel_float32_rows_as_accurately(rng):
    X = (rng.normal(size=(300, 6)) + 20 * np.eye(6)[np.arange(300) % 3] + 1e6).astype(np.float32)
    selection = gk.choose_k(X, [1, 3], metric="cosine", random_state=0)
    expected = gk.silhouette_score(X.astype(np.float64), selection.best.labels, metric="cosine")
    assert selection.silhouette[1] == pytest.approx(expected, abs=1e-7)
