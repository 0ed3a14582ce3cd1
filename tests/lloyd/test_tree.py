import functools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gpukmeans as gk
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.lloyd import merging
from gpukmeans.lloyd.nodes import Loader, centers_of, owners
from gpukmeans.lloyd.tree import Tree, apportion
from gpukmeans.metrics.base import Metric
from tests.support import oracle
from tests.support.backends import BACKENDS, CPU, only
from tests.support.checks import assert_exact, assert_means, assert_same_bits

FUSED = {"kernels": "fused", "random_state": 0}


def many_blobs(rng, k=600, each=12):
    truth = np.arange(k * each) % k
    return (10 * rng.normal(size=(k, 12)))[truth] + rng.normal(size=(k * each, 12)), truth


def test_shares_follow_the_claims_within_their_limits():
    claims = np.log([1e-300, 1.0, 3.0, 100.0])
    assert_array_equal(apportion(claims, np.array([9, 99, 99, 7]), 48), [1, 10, 30, 7])
    assert_array_equal(apportion(claims, np.array([2, 3, 4, 5]), 48), [2, 3, 4, 5])
    assert_array_equal(apportion(np.zeros(4), np.full(4, 9), 10), [3, 3, 2, 2])


@only(*CPU)
def test_each_centre_is_the_mean_of_all_rows_in_its_leaf(backend, rng, monkeypatch):
    monkeypatch.setattr("gpukmeans.lloyd.nodes.HOST_COPY_VALUES", 900)  # less than a leaf
    X = rng.normal(size=(3000, 3)) + 1e6
    weights = rng.integers(4, size=3000) / 4
    source = MemorySource.of(X[None], weights[None], Metric(backend.kernels()), "float64")
    loader = Loader(source)
    tree = Tree(loader, "inertia", rng)
    tree.grow(7, lambda: None)
    centers = centers_of(loader, tree.leaves, tree.costs)[0]
    assert_array_equal(np.sort(tree.leaves.rows), np.flatnonzero(weights))
    labels = np.zeros(len(X), np.int64)
    labels[tree.leaves.rows] = owners(tree.leaves)
    assert_means(centers, X, labels, weights)
    assert tree.costs.sum() == pytest.approx(oracle.inertia(X, centers, labels, weights), rel=1e-12)


def test_auto_seeds_many_clusters_from_a_tree_and_finds_them_all(rng):
    X, truth = many_blobs(rng)
    result = gk.fit(X, 600, refine=False, **FUSED)
    assert_same_bits(result, gk.fit(X, 600, init="hierarchical", refine=False, **FUSED))
    assert oracle.same_partition(result.labels, truth)


def test_the_seeds_are_better_than_those_of_kmeans_plusplus(rng):
    X = rng.standard_t(4, size=(6000, 24)).astype(np.float32)
    ours, theirs = (gk.fit(X, 512, init=init, **FUSED) for init in ("auto", "k-means++"))
    assert ours.inertia < theirs.inertia


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_a_batch_is_seeded_problem_by_problem(rng, metric):
    X = rng.normal(size=(3, 100, 4)) + np.array([0, 50, -50])[:, None, None]
    weights = rng.random((3, 100))
    result = gk.fit(X, 5, init="hierarchical", metric=metric, sample_weight=weights, max_iter=1)
    assert result.sizes.all()
    if metric == "euclidean":
        assert_exact(result, X[2], weights[2], problem=2)


def test_sparse_rows_are_refused():
    with pytest.raises(ValueError, match="init='hierarchical' cannot be used with sparse X"):
        gk.fit(sparse.eye(5, format="csr"), 2, init="hierarchical")


def test_neighbours_are_sought_in_groups_of_bounded_size(rng, monkeypatch):
    kernels = BACKENDS["numpy-fused"].kernels()
    points = rng.random((1, 1000, 2))
    whole = merging.cheapest_partners(points, np.ones(1000), kernels)[0]
    compared = []
    nearest = kernels.nearest
    monkeypatch.setattr(merging, "LARGEST_GROUP", 300)
    monkeypatch.setattr(
        kernels, "nearest", lambda *a: compared.append(a[1].shape[1]) or nearest(*a)
    )
    partners, costs = merging.cheapest_partners(points, np.ones(1000), kernels)
    assert compared == [250] * 4
    assert np.mean(partners == whole) > 0.9
    np.testing.assert_allclose(costs, ((points[0] - points[0, partners]) ** 2).sum(axis=1) / 2)


def test_refinement_among_neighbours_mends_as_much_as_among_all_pairs(rng, monkeypatch):
    X, truth = many_blobs(rng, k=60)
    monkeypatch.setattr("gpukmeans.lloyd.moves.ALL_PAIRS", 8)
    X = np.tile(X, (30, 1))  # more than a small table, which has a search of its own
    assert not oracle.same_partition(gk.fit(X, 60, init=X[:120:2] + 1e-3).labels[:720], truth)
    result = gk.fit(X, 60, init=X[:120:2] + 1e-3, refine=True, **FUSED)
    assert oracle.same_partition(result.labels[:720], truth)


def test_minibatch_starts_many_clusters_from_a_tree_and_takes_few_steps(rng):
    X = (rng.normal(size=(40_000, 8)) * rng.choice([0.1, 1], (40_000, 1))).astype(np.float32)
    result = gk.fit_minibatch(X, 512, **FUSED)
    ten = gk.fit(X, 512, init="random", refine=False, max_iter=10, **FUSED)
    assert result.inertia < ten.inertia
    assert sum(step.moved for step in result.history) <= len(X)
    assert_array_equal(result.labels, result.predict(X))


@pytest.mark.parametrize("fit", [gk.fit, gk.fit_minibatch])
def test_fewer_distinct_rows_than_seeds(rng, fit):
    X = np.repeat(rng.normal(size=(100, 3)), 7, axis=0)
    with pytest.warns(gk.ConvergenceWarning, match="only 100 distinct rows"):
        assert fit(X, 512, **FUSED).inertia == 0


def test_the_memory_at_hand_changes_no_seed_but_a_limit_spares_the_file(rng, tmp_path, monkeypatch):
    X = rng.normal(size=(30_000, 8))
    np.save(tmp_path / "x.npy", X)
    dataset = gk.open_dataset(tmp_path / "x.npy")
    options = FUSED | {"max_iter": 1}
    expected = gk.fit(X, 512, **options)
    limited = gk.fit(dataset, 512, memory_limit=3_000_000, **options)
    assert_array_equal(limited.centers, gk.fit(X, 512, init="k-means||", **options).centers)
    monkeypatch.setattr("gpukmeans.data.budget.host_bytes", lambda: 6_000_000)
    assert_array_equal(gk.fit(dataset, 512, **options).centers, expected.centers)


@pytest.mark.parametrize(("d", "init"), [(3, "k-means++"), (30, "hierarchical")])
def test_only_wide_partial_rows_are_seeded_from_the_tree(d, init, rng):
    X = rng.normal(size=(1500, d))
    X[::7, 1] = np.nan
    result = gk.fit(X, 512, missing="partial", max_iter=1, **FUSED)
    assert_same_bits(result, gk.fit(X, 512, missing="partial", max_iter=1, init=init, **FUSED))


def test_streamed_partial_rows_refuse_the_tree(rng):
    X = rng.normal(size=(50_000, 8))
    with pytest.raises(ValueError, match="missing='partial' on rows that are streamed"):
        gk.fit(X, 5, missing="partial", init="hierarchical", memory_limit="4MB")


@pytest.mark.parametrize(
    "fit", [gk.fit_minibatch, functools.partial(gk.fit_hierarchical, max_iter=1)]
)
def test_skipped_rows_stay_out_of_a_tree(rng, fit):
    X = rng.normal(size=(3000, 3))
    X[::7, 1] = np.nan
    result = fit(X, 512, missing="skip", **FUSED)
    assert_array_equal(result.labels < 0, np.isnan(X[:, 1]))
    assert_array_equal(result.labels, result.predict(X))
