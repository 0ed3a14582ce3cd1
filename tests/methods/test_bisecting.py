import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukmeans as gk
from gpukmeans.methods.hierarchical.bisecting import grow_tree
from gpukmeans.model.results import ConvergenceWarning
from tests.support.backends import COMPILED, CPU, host, only
from tests.support.cases import WIDE_METRICS
from tests.support.checks import assert_exact, assert_means, assert_same_bits

GAPS = {
    "manhattan": lambda gaps: np.abs(gaps).sum(axis=1),
    "chebyshev": lambda gaps: np.abs(gaps).max(axis=1),
    "euclidean": lambda gaps: (gaps**2).sum(axis=1),
}


def on(backend):
    return {"kernels": "fused" if backend.fused else "generic", "random_state": 0}


def ends(rows, k, random_state):
    return rows[[rows[:, 0].argmin(), rows[:, 0].argmax()]]


def naive_leaf(tree, row, metric):
    split = 0
    while split >= 0:
        gaps = tree.pairs[2 * split : 2 * split + 2].astype(np.float64) - row
        split = tree.children[split, GAPS[metric](gaps).argmin()]
    return ~split


@only(*COMPILED)
@pytest.mark.parametrize("k", [1, 2, 7])
def test_labels_are_the_nearest_centres(backend, rng, k):
    X, weights = rng.normal(size=(200, 3)).astype(np.float32) + 1e4, rng.integers(0, 4, 200) * 1.5
    result = gk.fit_bisecting(backend.put(X), k, sample_weight=backend.put(weights), **on(backend))
    assert_exact(result, X, weights)
    inertias = [step.inertia for step in result.history]
    assert inertias == sorted(inertias, reverse=True)
    assert (inertias[-1], len(inertias), result.converged) == (result.inertia, result.n_iter, True)


@pytest.mark.parametrize(
    ("strategy", "theirs"), [("inertia", "biggest_inertia"), ("size", "largest_cluster")]
)
def test_makes_the_splits_of_scikit_learn_from_the_same_starts(rng, strategy, theirs):
    pytest.importorskip("sklearn", "1.9")  # before that, it refuses a callable's two centres
    cluster = pytest.importorskip("sklearn.cluster")
    X = rng.normal(size=(500, 4)) ** 3
    peer = cluster.BisectingKMeans(9, init=ends, tol=0, bisecting_strategy=theirs).fit(X)
    tree, labels, inertia = grow_tree(X, 9, init=ends, tol=0, strategy=strategy)
    assert_array_equal(labels, peer.labels_)
    assert_allclose(tree.centers, peer.cluster_centers_)
    assert_allclose(inertia, peer.inertia_)
    assert_means(tree.centers, X, labels)
    assert gk.fit_bisecting(X, 9, init=ends, tol=0, strategy=strategy).inertia < inertia


@pytest.mark.parametrize("strategy", ["inertia", "size"])
def test_weights_count_as_repeats(rng, strategy):
    X, counts = rng.normal(size=(80, 2)), rng.integers(1, 9, 80)
    options = {"init": ends, "tol": 0, "strategy": strategy}
    weighted = gk.fit_bisecting(X, 6, sample_weight=counts, **options)
    assert_allclose(weighted.centers, gk.fit_bisecting(X.repeat(counts, 0), 6, **options).centers)


@only(*COMPILED)
@pytest.mark.parametrize("metric", WIDE_METRICS)
@pytest.mark.parametrize("scale", [None, "zscore"])
def test_descending_gives_the_training_leaves(backend, rng, metric, scale):
    X = rng.integers(1, 5, (120, 3)).astype(np.float32)  # full of ties
    tree, labels, inertia = grow_tree(backend.put(X), 5, metric=metric, scale=scale, **on(backend))
    tree = pickle.loads(pickle.dumps(tree))
    assert_array_equal(host(tree.predict(backend.put(X))), host(labels), strict=True)
    assert_allclose(tree.measure(backend.put(X))[1], inertia, rtol=1e-12)
    if scale is None and metric != "cosine":
        new = rng.integers(0, 6, (40, 3))
        expected = [naive_leaf(tree, row, metric) for row in new]
        assert_array_equal(host(tree.predict(backend.put(new))), expected)
        assert_allclose(inertia, GAPS[metric](X - tree.centers[host(labels)]).sum(), rtol=1e-6)


@only(*CPU)
@pytest.mark.parametrize("strategy", ["inertia", "size"])
@pytest.mark.parametrize("init", ["auto", "random", "farthest", "k-means||"])
def test_identical_rows_are_not_split(backend, strategy, init):
    X = np.repeat([[0.1], [0.7], [5.3], [5.4]], [50, 1, 2, 1], axis=0)
    options = {"strategy": strategy, "init": init} | on(backend)
    assert sorted(gk.fit_bisecting(X, 4, **options).sizes) == [1, 1, 2, 50]
    with pytest.warns(ConvergenceWarning, match="only 4 distinct"):
        assert_exact(gk.fit_bisecting(X, 6, **options), X)
    with pytest.warns(ConvergenceWarning, match="only 1 distinct"):
        tree, labels, _ = grow_tree(X[:50], 3, **options)
    assert tree.centers.shape == (3, 1)
    assert_array_equal(tree.predict(X[:50]), labels)


@only(*CPU)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_rows_give_the_tree_of_dense_ones(backend, rng, metric):
    X = rng.integers(1, 9, (90, 6)) * (rng.random((90, 6)) < 0.4) + np.eye(6)[0] * rng.random(
        (90, 1)
    )
    S = pytest.importorskip("scipy.sparse").coo_array(X)
    options = {"metric": metric, "tol": 0} | on(backend)
    dense, leaves, inertia = grow_tree(X, 5, init=ends, **options)
    options["init"] = lambda rows, k, random_state: ends(rows.toarray(), k, random_state)
    tree, labels, _ = grow_tree(S, 5, **options)
    assert_allclose(tree.centers, dense.centers)
    for found in (labels, tree.predict(S), tree.predict(X), dense.predict(S)):
        assert_array_equal(found, leaves)
    assert_allclose(tree.measure(S)[1], inertia)
    result = gk.fit_bisecting(S, 5, **options | {"init": "auto"})
    assert_array_equal(result.labels, result.predict(X))


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8", ">f4"])
@pytest.mark.parametrize(
    "options", [{}, {"max_iter": 2, "n_init": 2}, {"tol": 0, "init": "random", "strategy": "size"}]
)
def test_fused_splits_have_the_bits_of_the_shared_loop(rng, dtype, options):
    noisy = rng.gamma(2, 9, (1200, 11)), None
    tied = rng.integers(0, 4, (300, 2)), rng.integers(0, 3, 300) * 0.3
    outlying = np.minimum(abs(rng.standard_cauchy((400, 2))), 250), rng.random(400)
    for X, weights in (noisy, tied, outlying):
        both = {"sample_weight": weights, "random_state": 0} | options
        fused, generic = (
            gk.fit_bisecting(X.astype(dtype), 6, kernels=kernels, **both)
            for kernels in ("fused", "generic")
        )
        assert_same_bits(fused, generic)


def test_threads_share_a_large_split_and_change_nothing(rng, monkeypatch):
    X, options = rng.normal(size=(3000, 20)), {"kernels": "fused", "random_state": 0}
    whole = gk.fit_bisecting(X, 4, **options)
    for module in ("runtime.threads", "assign.two_means"):
        monkeypatch.setattr(f"gpukmeans.kernels.cpu.{module}.WORTH_A_THREAD", 100)
    assert_same_bits(gk.fit_bisecting(X, 4, **options), whole)


@only(*COMPILED)
def test_a_few_far_rows_get_a_cluster(backend, rng):
    X = rng.normal(size=(1000, 2))
    X[:500, 0] += 10
    X[:2, 1] += 200  # too few to pull a centre their way, yet the costlier split to miss
    assert host(gk.fit_bisecting(backend.put(X), 2, **on(backend)).sizes).min() == 2


def test_a_far_group_does_not_cut_later_splits_short(rng):
    X = rng.normal(size=(400, 2))
    alone = gk.fit_bisecting(X, 4, init=ends)
    to_device_of = gk.fit_bisecting(np.vstack([X, [[1e6, 0]]]), 5, init=ends)
    assert_allclose(to_device_of.centers[:4], alone.centers)


def test_a_seed_repeats_and_restarts_help(rng, tmp_path):
    X = rng.normal(size=(300, 6))
    once = gk.fit_bisecting(X, 2, random_state=3)
    once.save(tmp_path / "model")
    assert_same_bits(gk.load(tmp_path / "model"), gk.fit_bisecting(X, 2, random_state=3))
    few, many = (gk.fit_bisecting(X, 2, n_init=n, random_state=0).inertia for n in (1, 20))
    assert many < few
    assert not gk.fit_bisecting(X, 4, max_iter=1, random_state=3).converged


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"strategy": "largest"}, ValueError, "strategy='largest' is unknown"),
        ({"init": np.eye(2)}, TypeError, "init cannot hold centres"),
        ({"init": "best"}, ValueError, "init='best' is unknown"),
        ({"n_clusters": 5}, ValueError, "more than the 4 rows"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        gk.fit_bisecting(**{"X": np.eye(4), "n_clusters": 2} | options)


def test_costs_whose_squares_overflow_are_split_alike(rng):
    rows = rng.normal(size=(60, 2))
    plain, huge = (gk.fit_bisecting(rows * unit, 4, random_state=0) for unit in (1, 2.0**400))
    assert_array_equal(huge.labels, plain.labels)
