"""The stop rules, the other rules for empty clusters, and the farthest start."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpukmeans as gk
from tests.support import oracle
from tests.support.backends import COMPILED, host, only
from tests.support.checks import assert_exact


@only(*COMPILED)
@pytest.mark.parametrize(
    ("stop", "tol"), [("max-shift", 0.03), ("inertia", 2e-3), ("labels", 100.0)]
)
def test_each_rule_stops_where_it_says(backend, stop, tol, rng):
    X = rng.normal(size=(1500, 2))
    states = oracle.lloyd(X, X[:6], 80)
    inertias = [oracle.inertia(X, *state) for state in states]
    reached = {
        "max-shift": lambda i: np.linalg.norm(states[i][0] - states[i - 1][0], axis=1).max() <= tol,
        "inertia": lambda i: inertias[i - 1] - inertias[i] <= tol * inertias[i - 1],
        "labels": lambda i: i > 1 and (states[i - 1][1] == states[i - 2][1]).all(),
    }[stop]

    result = backend.fit(X, 6, init=X[:6], stop=stop, tol=tol)

    assert result.converged
    assert 3 < result.n_iter == next(filter(reached, range(1, 80)))
    assert_array_equal(host(result.labels), states[result.n_iter][1])


@pytest.fixture
def lopsided(rng):
    """Return 300 rows near 0, 30 near 50 and one at 60, and a start with one useless centre."""
    X = np.r_[rng.normal(size=(300, 2)), rng.normal(size=(30, 2)) + 50, [[60.0, 60.0]]]
    return X, np.array([[0, 0], [50, 50], [-900.0, 0]])


@only(*COMPILED)
def test_each_rule_refills_as_it_says(backend, lopsided):
    X, start = lopsided
    fits = {
        empty: backend.fit(X, 3, init=start, empty=empty, max_iter=1)
        for empty in ("farthest", "random", "split", "keep")
    }
    third = {empty: host(result.centers)[2] for empty, result in fits.items()}
    assert_array_equal(third["farthest"], X[-1])
    assert (X[:-1] == third["random"]).all(axis=1).any()
    assert 100 < host(fits["split"].sizes)[2] < 200
    assert_array_equal(third["keep"], start[2])
    for result in fits.values():
        assert_exact(result, X)


@pytest.mark.parametrize("empty", ["random", "split"])
@pytest.mark.parametrize("seed", range(4))
def test_repeated_rows_fill_every_cluster_that_can_be(empty, seed):
    X = np.repeat([[0.0], [1.0], [2.0], [3.0]], [500, 1, 1, 1], axis=0)
    assert gk.fit(X, 4, init=np.zeros((4, 1)), empty=empty, random_state=seed).inertia == 0
    with pytest.warns(gk.ConvergenceWarning, match="only 4 distinct"):
        result = gk.fit(X, 6, init=np.zeros((6, 1)), empty=empty, random_state=seed)
    assert result.converged
    assert result.n_iter < 20


@only(*COMPILED)
def test_the_farthest_start_takes_different_rows_with_weight(backend):
    corners = [[9.0, 0], [-9, 0], [0, 9], [0, -9]]
    X = np.array([*corners * 300, [1, 1], [-1, -1], [99, 99]])
    weights = np.r_[np.ones(1202), 0]
    result = backend.fit(X, 4, init="farthest", sample_weight=weights, refine=False)
    assert np.round(host(result.centers)).tolist() == corners
