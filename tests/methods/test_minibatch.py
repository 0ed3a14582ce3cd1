import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukmeans as gk
from tests.support import oracle
from tests.support.backends import COMPILED, host, only
from tests.support.checks import assert_exact, assert_same_bits
from tests.support.ordered import ORDERED, sorted_blobs

SMALL = {"batch_size": 64, "init_size": 100, "random_state": 0}


@pytest.fixture(name="X")
def blobs():
    return sorted_blobs(1, [200, 100, 150, 50], 3).astype(np.float32)


@only(*COMPILED)
@pytest.mark.parametrize("weighted", [False, True])
def test_labels_and_inertia_are_exact(backend, X, rng, weighted):
    weights = rng.integers(0, 4, len(X)) * 0.3 if weighted else None
    kernels = "fused" if backend.fused else "generic"
    result = gk.fit_minibatch(
        backend.put(X), 4, sample_weight=backend.put(weights), kernels=kernels, **SMALL
    )
    assert type(result.centers) is type(backend.put(X))
    assert host(result.centers).dtype == np.float32
    assert_exact(result, X, weights)
    best = gk.fit(X, 4, sample_weight=weights, random_state=0).inertia
    assert result.inertia < 1.03 * best
    assert_allclose(result.history[-1].inertia, result.inertia, rtol=0.3)


@pytest.mark.parametrize("name", ORDERED)
@pytest.mark.parametrize("seed", range(3))
def test_sorted_rows_end_near_a_full_fit(name, seed):
    make, k = ORDERED[name]
    X = make(seed)
    best = gk.fit(X, k, random_state=seed).inertia
    assert gk.fit_minibatch(X, k, random_state=seed).inertia < 1.05 * best


@only(*COMPILED)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_far_row_that_no_batch_holds_gets_a_centre(backend, weighted):
    X = sorted_blobs(0, [1000, 1000, 1], 2, last_far=1000)
    weights = np.r_[np.full(2000, 50.0), 2.0] if weighted else None
    options = SMALL | {"tol": 1e9, "sample_weight": backend.put(weights)}
    assert host(gk.fit_minibatch(backend.put(X), 3, refine=False, **options).sizes).min() > 1
    assert sorted(host(gk.fit_minibatch(backend.put(X), 3, **options).sizes)) == [1, 1000, 1000]


@pytest.mark.parametrize(
    "options", [{"metric": "cosine"}, {"scale": "zscore"}, {"metric": "cosine", "scale": "robust"}]
)
def test_metric_and_scale_mean_what_they_do_in_fit(X, options, tmp_path):
    X = X * [1, 100, 0.01] if "scale" in options else X
    result = gk.fit_minibatch(X, 4, **SMALL, **options)
    assert 0.99 < result.inertia / gk.fit(X, 4, random_state=0, n_init=3, **options).inertia < 1.05
    result.save(tmp_path / "model")
    assert_array_equal(gk.load(tmp_path / "model").predict(X), result.labels)


def test_one_whole_batch_is_one_of_lloyds_iterations(X):
    start = X[[0, 1, 2, 499]]
    result = gk.fit_minibatch(X, 4, init=start, max_iter=1)
    assert_allclose(result.centers, oracle.lloyd(X, start, 1)[1][0], rtol=1e-6)


def test_each_rule_stops_the_steps(X):
    def run(**options):
        result = gk.fit_minibatch(X, 4, **SMALL | {"tol": 0, "max_no_improvement": None} | options)
        return len(result.history), result.n_iter, result.converged

    assert run(max_iter=3) == (3 * 500 // 64, 3, False)
    assert run(tol=1e6) == (1, 1, True)
    hasty, patient = run(max_no_improvement=2), run(max_no_improvement=20)
    assert hasty[0] + 18 <= patient[0] < 100 * 500 // 64
    assert hasty[2]


def test_a_seed_gives_the_same_bits_whatever_the_memory(X):
    assert_same_bits(
        gk.fit_minibatch(X, 4, **SMALL), gk.fit_minibatch(X, 4, memory_limit="20kB", **SMALL)
    )


def test_rows_without_weight_move_no_centre(X):
    weights = np.r_[np.ones(450), np.zeros(50)]
    X[450:] += 1e4
    assert gk.fit_minibatch(X, 3, sample_weight=weights, **SMALL).centers.max() < 20


@pytest.mark.parametrize(("ratio", "moves"), [(None, True), (0.01, True), (0, False)])
def test_a_centre_without_rows_moves_unless_that_is_turned_off(X, ratio, moves):
    start = np.r_[X[[0, 250, 400]], [[1e3, 1e3, 1e3]]]
    result = gk.fit_minibatch(X, 4, init=start, reassignment_ratio=ratio, **SMALL)
    assert result.sizes.all() == moves


def test_too_few_distinct_rows_give_a_warning():
    with pytest.warns(gk.ConvergenceWarning, match="only 2 distinct"):
        assert gk.fit_minibatch(np.repeat([[1.0], [2.0]], 200, axis=0), 3, **SMALL).inertia == 0


def test_without_labels_the_figures_are_estimates(X):
    exact = gk.fit_minibatch(X, 4, **SMALL)
    quick = gk.fit_minibatch(X, 4, compute_labels=False, **SMALL)
    assert quick.labels is None
    assert_array_equal(quick.centers, exact.centers)
    assert quick.sizes.sum() == len(X)
    assert_allclose(quick.sizes, exact.sizes, atol=30)
    assert_allclose(quick.inertia, exact.inertia, rtol=0.3)


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"batch_size": 1.5},
        {"init_size": 3},
        {"max_no_improvement": -1},
        {"reassignment_ratio": -0.1},
        {"reassignment_ratio": "low"},
        {"refine": "yes"},
        {"init": "best"},
        {"metric": "manhattan"},
    ],
)
def test_a_bad_argument_is_named(X, options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        gk.fit_minibatch(X, 4, **options)


def test_a_nan_that_no_batch_holds_is_found(X):
    X[321, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 321, column 2"):
        gk.fit_minibatch(X, 4, compute_labels=False, **SMALL)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("kernels", ["generic", "fused"])
def test_sparse_rows_give_what_dense_ones_do(rng, metric, kernels):
    sparse = pytest.importorskip("scipy.sparse")
    X = sorted_blobs(0, [300, 300, 1], 6, last_far=100) * (rng.random((601, 6)) < 0.9)
    options = SMALL | {
        "metric": metric,
        "refine": True,
        "kernels": kernels,
        "sample_weight": rng.random(601),
    }
    dense, result = (gk.fit_minibatch(rows, 3, **options) for rows in (X, sparse.csr_array(X)))
    assert oracle.same_partition(result.labels, dense.labels)
    assert_allclose(result.inertia, dense.inertia)
    streams = [gk.MiniBatch(3, metric=metric, kernels=kernels, random_state=0) for _ in range(2)]
    for block in np.split(X, [1, 2, 300, 500]):
        streams[0].update(block), streams[1].update(sparse.csr_array(block))
    assert_allclose(streams[1].centers, streams[0].centers, atol=1e-9)
