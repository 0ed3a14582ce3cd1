import numpy as np
import pytest

import gpukmeans as gk


def least_cost(X, weights):
    """Solve the linear program in a centre and a radius for each row."""
    linprog = pytest.importorskip("scipy.optimize").linprog
    n, d = X.shape
    center, radii = np.tile(np.eye(d), (n, 1)), np.repeat(np.eye(n), d, axis=0)
    sides = np.block([[-center, -radii], [center, -radii]])
    limits = np.concatenate([-X.ravel(), X.ravel()])
    return linprog(np.append(np.zeros(d), weights), sides, limits, bounds=(None, None)).fun


@pytest.mark.parametrize(("n", "d"), [(40, 1), (10, 2), (100, 2), (30, 5), (100, 12)])
@pytest.mark.parametrize("kind", ["skewed", "whole", "stretched", "heavy-tailed"])
def test_one_cluster_comes_close_to_the_linear_program(n, d, kind, rng):
    X = {
        "skewed": rng.exponential(size=(n, d)),
        "whole": rng.integers(0, 4, (n, d)).astype(float),
        "stretched": rng.normal(size=(n, d)) * np.exp(rng.normal(size=d)),
        "heavy-tailed": rng.standard_cauchy((n, d)),
    }[kind]
    for weights, start in ((np.ones(n), X[:1]), (rng.random(n), X[:1] + 100)):
        model = gk.fit(X, 1, metric="chebyshev", init=start, sample_weight=weights, kernels="fused")
        assert 1 - 1e-7 <= model.inertia / least_cost(X, weights) <= 1.01


def test_each_cluster_of_a_default_fit_is_solved(rng):
    X = rng.exponential(size=(240, 4)) + 30 * rng.integers(0, 2, (240, 1))
    model = gk.fit(X, 4, metric="chebyshev", random_state=0, kernels="fused")
    clusters = (X[model.labels == c] for c in range(4))
    assert model.inertia <= 1.002 * sum(least_cost(rows, np.ones(len(rows))) for rows in clusters)


def test_an_outlier_does_not_blur_its_cluster(rng):
    X = rng.normal(size=(300, 3))
    X[-1, 0] = 1e9
    model = gk.fit(X, 1, metric="chebyshev", init=X[:1] + 3, kernels="fused")
    assert np.abs(model.centers).max() < 0.3
