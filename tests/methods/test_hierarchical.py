import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gpukmeans as gk
from gpukmeans.methods.hierarchical import fit as fitting
from gpukmeans.methods.hierarchical import pruning
from tests.support import oracle
from tests.support.backends import BACKENDS, COMPILED, host, only
from tests.support.cases import CASES, mixture
from tests.support.checks import assert_exact, assert_same_bits

FUSED = {"kernels": "fused", "random_state": 0}


@pytest.fixture
def pruned(monkeypatch):
    """Prune the last pass among however few centres, in many small steps."""
    for name, value in {
        "LEAST_CENTERS": 1,
        "GROUPS_A_ROOT": 1.5,
        "VISIT_CENTERS": 1,
        "ROOM": 60_000,
        "TESTED_PAIRS": 1000,
    }.items():
        monkeypatch.setattr(pruning, name, value)


@only(*COMPILED)
@pytest.mark.parametrize(("k", "strategy"), [(1, "inertia"), (7, "size"), (90, "inertia")])
def test_every_kernel_set_grows_the_same_tree(backend, rng, k, strategy):
    X = rng.normal(size=(900, 5)).astype(np.float32) + 1e3
    weights = rng.integers(0, 4, 900) * 1.5
    options = {"strategy": strategy, "random_state": 0}
    kernels = "fused" if backend.fused else "generic"
    result = gk.fit_hierarchical(
        backend.put(X), k, sample_weight=backend.put(weights), kernels=kernels, **options
    )
    assert_exact(result, X, weights)
    assert host(result.sizes).all()
    assert (result.history[-1].inertia, len(result.history)) == (result.inertia, result.n_iter)
    expected = gk.fit_hierarchical(X, k, sample_weight=weights, kernels="fused", **options)
    assert_same_bits(result, expected)


@pytest.mark.parametrize("name", CASES)
def test_hard_cases_get_exact_labels(name, pruned):
    case = CASES[name]().shrunk(600)
    counted = case.X if case.weights is None else case.X[case.weights > 0]
    distinct = len(np.unique(counted.astype(np.float64), axis=0))
    for k in (case.k, min(len(case.X), 80)):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = gk.fit_hierarchical(case.X, k, sample_weight=case.weights, **FUSED)
        assert [w.category for w in caught] == [gk.ConvergenceWarning] * (distinct < k)
        assert_exact(result, case.X, case.weights)
        assert np.count_nonzero(result.sizes) >= min(k, distinct)


@pytest.mark.parametrize("name", ["rare_cluster", "exactly_k_distinct", "zero_weight_outliers"])
def test_rare_and_repeated_rows_get_their_clusters(name):
    case = CASES[name]()
    result = gk.fit_hierarchical(case.X, case.k, sample_weight=case.weights, **FUSED)
    counted = slice(None) if case.weights is None else case.weights > 0
    assert oracle.same_partition(result.labels[counted], case.truth[counted])


@pytest.mark.parametrize("strategy", ["inertia", "size"])
def test_as_many_clusters_as_distinct_rows_cost_nothing(rng, strategy):
    X = np.repeat(rng.normal(size=(300, 3)), [5000, *rng.integers(1, 9, 299)], axis=0)
    assert gk.fit_hierarchical(X, 300, strategy=strategy, **FUSED).inertia == 0


def test_each_strategy_wins_on_its_own_count(rng):
    X = rng.normal(size=(20_000, 6)) * rng.choice([0.05, 1.0], (20_000, 1))
    low, even = (gk.fit_hierarchical(X, 200, strategy=s, **FUSED) for s in ("inertia", "size"))
    assert low.inertia < 0.9 * even.inertia
    assert even.sizes.std() < 0.4 * even.sizes.mean() < low.sizes.std()
    assert low.inertia < 1.15 * gk.fit(X, 200, max_iter=20, **FUSED).inertia


def test_iterations_after_the_tree_are_those_of_lloyd(rng):
    X = mixture(3000, 6, 10).X
    options = FUSED | {"sample_weight": rng.integers(3, size=3000) * 1.0}
    start = gk.fit_hierarchical(X, 100, strategy="size", max_iter=0, **options)
    result = gk.fit_hierarchical(X, 100, strategy="size", **options)
    expected = gk.fit(X, 100, init=start.centers, max_iter=2, tol=0, **options)
    assert_array_equal(result.centers, expected.centers)
    assert result.n_iter == start.n_iter + 2


def test_without_labels_the_figures_count_each_row_in_its_leaf():
    X = mixture(3000, 6, 10).X
    full = gk.fit_hierarchical(X, 100, **FUSED)
    bare = gk.fit_hierarchical(X, 100, compute_labels=False, **FUSED)
    assert bare.labels is None
    assert_array_equal(bare.centers, full.centers)
    assert_allclose(bare.sizes @ bare.centers, X.sum(axis=0, dtype=np.float64), atol=0.01)
    between = bare.sizes @ np.square(bare.centers, dtype=np.float64).sum(axis=1)
    assert bare.inertia == pytest.approx(np.square(X, dtype=np.float64).sum() - between, rel=1e-5)
    assert bare.inertia > full.inertia


@pytest.mark.parametrize(
    "options", [{"metric": "cosine"}, {"scale": "zscore"}, {"metric": "haversine"}], ids=str
)
def test_views_give_the_labels_of_predict(rng, options, pruned):
    X = rng.uniform(-80, 80, (1500, 2)).astype(np.float32)
    X[:3] = 0
    result = gk.fit_hierarchical(X, 100, **options, **FUSED)
    assert_array_equal(result.labels, result.predict(X))
    if "scale" in options:
        assert result.inertia == pytest.approx(np.square(result.nearest(X)[1]).sum(), rel=1e-5)
    bare = gk.fit_hierarchical(X, 100, compute_labels=False, **options, **FUSED)
    assert 0.9999 <= bare.inertia / result.inertia < 1.2


def test_pruning_leaves_few_centres_to_compare(rng, pruned, monkeypatch):
    X = rng.random((6000, 2))
    pairs = []
    visit = pruning._Search.visit

    def counted(search, rows, members):
        pairs.append(len(rows) * len(members))
        visit(search, rows, members)

    monkeypatch.setattr(pruning._Search, "visit", counted)
    assert_exact(gk.fit_hierarchical(X, 900, **FUSED), X)
    assert 0 < sum(pairs) < 0.05 * 6000 * 900


def test_a_tie_between_groups_goes_to_the_lowest_index(rng, pruned):
    backend = BACKENDS["numpy-fused"]
    grid = np.indices((24, 24)).reshape(2, -1).T * 1.0
    centers = rng.permutation(np.tile(grid[(grid % 2 == 0).all(axis=1)], (2, 1)))
    groups = pruning.Groups.of(centers[None], backend.kernels())
    metric = pruning.Metric(backend.kernels())
    labels, _ = groups(metric, backend.block(grid[None]), centers[None])
    assert_array_equal(labels[0], oracle.nearest(grid, centers))


def test_a_centre_that_wins_no_row_is_moved(monkeypatch):
    X = np.array([[0.0], [1.0], [2.0], [10.0], [11.0], [15.0]])
    monkeypatch.setattr(fitting, "centers_of", lambda *_: np.array([[[1.0], [6.0], [11.0]]]))
    result = gk.fit_hierarchical(X, 3, **FUSED)
    assert_array_equal(result.centers[:, 0], [1.0, 15.0, 11.0])
    assert_exact(result, X)


@pytest.mark.parametrize("kind", ["file", "dask", "limited"])
@pytest.mark.parametrize("weighted", [False, True])
def test_streamed_rows_give_the_same_bits(kind, weighted, rng, tmp_path, pruned):
    X = mixture(6000, 16, 10).X
    options = FUSED | ({"sample_weight": rng.random(6000), "max_iter": 1} if weighted else {})
    rows = X
    if kind == "file":
        np.save(tmp_path / "x.npy", X)
        rows = gk.open_dataset(tmp_path / "x.npy")
    elif kind == "dask":
        rows = pytest.importorskip("dask.array").from_array(X, chunks=(3500, 16))
    else:
        options["scale"] = "minmax"
    streamed = gk.fit_hierarchical(rows, 80, memory_limit="550kB", **options)
    assert_same_bits(streamed, gk.fit_hierarchical(X, 80, **options))


def test_threads_change_no_bit(monkeypatch):
    X = mixture(30_000, 24, 50).X

    def fit(threads):
        monkeypatch.setattr(
            "gpukmeans.kernels.cpu.runtime.threads.allowed_threads", lambda: threads
        )
        return gk.fit_hierarchical(X, 1000, **FUSED)

    assert_same_bits(fit(1), fit(5))


def test_batches_and_sparse_rows_are_taken_as_dense_problems(rng):
    X = rng.normal(size=(2, 300, 4)).clip(0)
    second = gk.fit_hierarchical(X[1], 20, random_state=0)
    assert_array_equal(gk.fit_hierarchical(X, 20, random_state=0).labels[1], second.labels)
    assert_same_bits(gk.fit_hierarchical(sparse.csr_array(X[1]), 20, random_state=0), second)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategy": "even"}, "strategy='even'"),
        ({"max_iter": -1}, "max_iter=-1"),
        ({"n_clusters": 9}, "n_clusters=9"),
        ({"compute_labels": "no"}, "compute_labels='no'"),
        ({"metric": "manhattan"}, "fit_hierarchical cannot be used with metric='manhattan'"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        gk.fit_hierarchical(np.eye(4), **{"n_clusters": 2} | options)


def test_a_file_is_fitted_within_its_limit(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(pruning, "LEAST_CENTERS", 1)
    np.save(tmp_path / "x.npy", rng.random((200_000, 3), np.float32).repeat(20, axis=1))
    dataset = gk.open_dataset(tmp_path / "x.npy")
    gk.fit_hierarchical(dataset[:1000], 100, **FUSED)  # compiling is not working memory
    tracemalloc.start()
    try:
        gk.fit_hierarchical(dataset, 6000, memory_limit="30MB", **FUSED)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 200_000 * 4 < peak <= 30e6
