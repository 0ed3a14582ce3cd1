import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris

import gpukmeans as gk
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
def test_the_default_fit_finds_clusters_that_lloyd_misses(d):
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
def test_a_bad_start_is_repaired_alike_everywhere(backend):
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
    assert (np.diff(inertias) <= 0).all()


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


def test_data_without_structure_are_left_as_they_are(rng):
    X = rng.normal(size=(3000, 16))
    assert_same_bits(*(gk.fit(X, 8, random_state=0, refine=refine) for refine in (True, False)))


@only(*COMPILED)
def test_each_problem_of_a_batch_is_refined_by_itself(backend):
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


def test_two_clusters_that_were_kept_empty_can_be_merged():
    X, truth = grid(2)
    init = [[90.0, 0.0], [0.0, 90.0], truth.mean(axis=0)]
    kept, refined = (gk.fit(X, 3, init=init, empty="keep", refine=r) for r in (False, True))
    assert np.isfinite(refined.centers).all()
    assert refined.inertia < kept.inertia
