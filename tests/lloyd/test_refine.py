import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris

import gpukmeans as gk
from gpukmeans.lloyd import tables
from tests.support import oracle
from tests.support.backends import COMPILED, REFERENCE, host, only
from tests.support.checks import assert_exact, assert_same_bits, assert_same_clustering


def grid(side, seed=0, rows=40, d=2):
    """Return rows around the points of a square grid, and those points."""
    truth = np.zeros((side * side, d))
    truth[:, :2] = np.indices((side, side)).reshape(2, -1).T * 7.0
    noise = np.random.default_rng(seed).normal(size=(rows, *truth.shape))
    return (truth + noise).reshape(-1, d), truth


def finds(centers, truth):
    """Return whether the centroid index is 0."""
    found = (oracle.nearest(*pair) for pair in ((centers, truth), (truth, centers)))
    return all(len(set(nearest)) == len(truth) for nearest in found)


@pytest.mark.parametrize("d", [2, 12])
@pytest.mark.parametrize("table_rows", [0, tables.MOST_ROWS], ids=["merges", "table"])
def test_the_default_fit_finds_clusters_that_lloyd_misses(d, table_rows, monkeypatch):
    monkeypatch.setattr(tables, "MOST_ROWS", table_rows)
    X, truth = grid(6, d=d)
    found = {
        refine: [
            finds(gk.fit(X, 36, refine=refine, random_state=s).centers, truth) for s in range(10)
        ]
        for refine in ("auto", False)
    }
    assert all(found["auto"])
    assert sum(found[False]) < 7


@only(*COMPILED)
@pytest.mark.parametrize("table_rows", [0, tables.MOST_ROWS], ids=["merges", "table"])
def test_a_bad_start_is_repaired_alike_everywhere(backend, table_rows, monkeypatch):
    monkeypatch.setattr(tables, "MOST_ROWS", table_rows)
    X, truth = grid(4)
    start, seen = X[::16][:16], []  # all in one cluster

    result = backend.fit(X, 16, init=start, refine=True, callback=seen.append)

    assert not finds(gk.fit(X, 16, init=start).centers, truth)
    assert finds(host(result.centers), truth)
    assert_exact(result, X)
    assert_same_clustering(result, REFERENCE.fit(X, 16, init=start, refine=True))
    inertias = [i.inertia for i in result.history]
    assert result.converged
    assert [i.iteration for i in seen] == list(range(1, result.n_iter + 1))
    assert_allclose([i.inertia for i in seen], inertias, rtol=1e-9)
    assert (np.diff(inertias) <= 1e-14 * inertias[-1]).all()  # a sum of costs is rounded


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "chebyshev"])
def test_refining_never_raises_the_inertia(metric, rng):
    X, weights = rng.standard_t(2, (400, 3)), rng.random(400)
    options = {"metric": metric, "sample_weight": weights, "init": "random"}
    ratios = [
        gk.fit(X, 10, random_state=s, **options).inertia
        / gk.fit(X, 10, random_state=s, refine=False, **options).inertia
        for s in range(4)
    ]
    assert max(ratios) <= 1


def test_many_rows_without_structure_are_left_as_they_are(rng):
    X = rng.normal(size=(10_000, 16))
    assert_same_bits(*(gk.fit(X, 8, random_state=0, refine=refine) for refine in (True, False)))


@only(*COMPILED)
@pytest.mark.parametrize("table_rows", [0, tables.MOST_ROWS], ids=["merges", "table"])
def test_each_problem_of_a_batch_is_refined_by_itself(backend, table_rows, monkeypatch):
    monkeypatch.setattr(tables, "MOST_ROWS", table_rows)
    X, truth = grid(3)
    starts = np.stack([truth, X[::9][:9], truth])
    result = backend.fit(np.stack([X] * 3), 9, init=starts, refine=True)
    assert all(finds(centers, truth) for centers in host(result.centers))
    assert result.n_iter[0] == gk.fit(X, 9, init=truth).n_iter < result.n_iter[1]
    assert len(result.history) == result.n_iter.max()
    assert_array_equal(result.history[-1].inertia, result.inertia)
    assert_exact(result, X, problem=1)


def test_max_iter_bounds_refinement_too():
    X, _ = grid(4)
    plain = gk.fit(X, 16, init=X[::16][:16])
    for extra in range(4):
        result = gk.fit(X, 16, init=X[::16][:16], refine=True, max_iter=plain.n_iter + extra)
        assert len(result.history) == result.n_iter <= plain.n_iter + extra
        assert (result.inertia < plain.inertia) == (extra >= 2)


@only(*COMPILED)
def test_single_rows_move_where_lloyd_is_stuck(backend):
    X = load_iris().data
    inertias = {
        refine: {
            round(backend.fit(X, 3, random_state=s, refine=refine).inertia, 4) for s in range(6)
        }
        for refine in (True, False)
    }
    assert inertias[True] == {78.8514}
    assert 78.8557 in inertias[False]


@pytest.mark.parametrize("weighted", [False, True])
def test_a_small_table_ends_below_the_best_of_ten_plain_runs(weighted, rng):
    X = rng.standard_t(4, (300, 8))
    options = {"sample_weight": rng.random(300) if weighted else None}
    for seed in range(5):
        plain = gk.fit(X, 25, n_init=10, refine=False, random_state=seed, **options)
        assert gk.fit(X, 25, random_state=seed, **options).inertia < 0.98 * plain.inertia


def test_a_small_table_is_searched_alike_far_from_zero_and_from_a_file(rng, tmp_path):
    X = rng.integers(0, 2**20, (400, 3)) * 1.0
    options = {"init": X[:30], "refine": True, "sample_weight": rng.random(400), "random_state": 0}
    whole = gk.fit(X, 30, **options)
    np.save(tmp_path / "X.npy", X)
    streamed = gk.fit(gk.open_dataset(tmp_path / "X.npy"), 30, memory_limit="80kB", **options)
    assert_same_clustering(streamed, whole)
    far = gk.fit(X + 2.0**40, 30, **options | {"init": X[:30] + 2.0**40})
    assert_array_equal(far.labels, whole.labels)


def test_two_clusters_that_were_kept_empty_can_be_merged():
    X, truth = grid(2)
    init = [[90.0, 0.0], [0.0, 90.0], truth.mean(axis=0)]
    kept, refined = (gk.fit(X, 3, init=init, empty="keep", refine=r) for r in (False, True))
    assert np.isfinite(refined.centers).all()
    assert refined.inertia < kept.inertia


def uneven_mixture(seed, n):
    """Return rows in more groups than there will be clusters, and that number of clusters."""
    rng = np.random.default_rng(seed)
    groups, k, d = (int(rng.integers(*span)) for span in [(5, 12), (2, 5), (1, 9)])
    group = rng.choice(groups, n, p=rng.dirichlet(np.full(groups, 0.4)))
    return 10 * rng.normal(size=(groups, d))[np.sort(group)] + rng.normal(size=(n, d)), k


@pytest.mark.parametrize("kind", ["plain", "weighted", "cosine"])
def test_few_clusters_end_near_the_best_of_many_runs(kind, rng):
    options = {"weighted": {"sample_weight": rng.random(800) ** 4}, "cosine": {"metric": "cosine"}}
    ratios = []
    for seed in range(12):
        X, k = uneven_mixture(seed, 800)
        own = {"random_state": seed, **options.get(kind, {})}
        X = np.c_[X, np.full(len(X), 10.0)]
        best = gk.fit(X, k, n_init=10, refine=False, **own).inertia
        ratios.append([gk.fit(X, k, refine=r, **own).inertia / best for r in ("auto", False)])
    refined, plain = np.max(ratios, axis=0)
    assert refined < 1.02 < plain


def three_in_a_row(n):
    """Return groups at 0, 10 and 18, and two centres that pair the wrong two."""
    noise = np.random.default_rng(0).normal(scale=0.1, size=(n, 1))
    return np.array([[0.0], [10.0], [18.0]])[np.arange(n) % 3] + noise, [[5.0], [18.0]]


@only(*COMPILED)
@pytest.mark.parametrize("n", [600, 36_000])
def test_a_whole_group_changes_sides_alike_everywhere(backend, n):
    X, start = three_in_a_row(n)
    options = {"init": start, "refine": True, "random_state": 0}
    result = backend.fit(X, 2, **options)
    assert_allclose(gk.fit(X, 2, init=start).centers, start, atol=0.05)
    assert_allclose(np.sort(host(result.centers)[:, 0]), [0, 14], atol=0.05)
    assert_exact(result, X)
    assert_same_clustering(result, REFERENCE.fit(X, 2, **options))


def test_a_far_row_that_a_sample_would_miss_gets_a_centre():
    X, start = three_in_a_row(200_000)
    X[7] = 6000.0
    for seed in range(3):
        result = gk.fit(X, 2, init=start, refine=True, random_state=seed)
        assert sorted(result.sizes) == [1, len(X) - 1]


def test_each_problem_of_a_batch_is_regrouped_by_itself():
    X, start = three_in_a_row(21_000)
    result = gk.fit(np.stack([X, X]), 2, init=[start, [[0.0], [14.0]]], refine=True)
    assert_allclose(result.inertia[0], result.inertia[1])
    assert result.n_iter[1] < result.n_iter[0]


def test_a_regrouping_is_the_same_from_a_file_and_from_any_checkpoint(tmp_path):
    X, start = three_in_a_row(36_000)
    options = {"init": start, "refine": True, "random_state": 0}
    whole = gk.fit(X, 2, **options)
    np.save(tmp_path / "X.npy", X)
    streamed = gk.fit(gk.open_dataset(tmp_path / "X.npy"), 2, memory_limit="1MB", **options)
    assert_array_equal(streamed.centers, whole.centers)
    for last in range(1, whole.n_iter + 1):

        def stop(step, last=last):
            if step.iteration == last:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            gk.fit(X, 2, checkpoint=tmp_path / str(last), callback=stop, **options)
        assert_same_bits(gk.fit(X, 2, checkpoint=tmp_path / str(last), **options), whole)
