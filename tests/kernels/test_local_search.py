import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpukmeans.kernels.local_search import Table
from tests.support import oracle
from tests.support.backends import CPU, REFERENCE, only


@only("numpy-fused")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n", "d", "m"), [(64, 1, 5), (333, 11, 30), (21, 3, 40)])
def test_every_set_makes_the_same_moves(backend, n, d, m, weighted, rng):
    rows = rng.integers(0, 6, (2, n, d)) * 1.0  # with many ties
    weights = rng.random((2, n)) ** 8 * (rng.random((2, n)) > 0.1) if weighted else None
    problems = np.array([1, 0, 1])
    starts = rows[problems[:, None], rng.integers(n, size=(3, m))]
    arguments = Table.of(rows, weights), problems, starts, 5, 1e-4
    found = backend.kernels().local_search(*arguments)
    for pair in zip(found, REFERENCE.kernels().local_search(*arguments), strict=True):
        assert_array_equal(*pair)


@only(*CPU)
@pytest.mark.parametrize("weighted", [False, True])
def test_no_single_move_is_left_that_pays(backend, weighted, rng):
    X = rng.normal(size=(70, 6))
    w = rng.random(70) if weighted else np.ones(70)
    table = Table.of(X[None], w[None] if weighted else None)
    found = backend.kernels().local_search(table, np.array([0]), X[None, :13], 8, 0.0)
    labels = oracle.nearest(X, found.centers[0])

    def inertia(labels):
        means = [np.average(X[labels == c], 0, w[labels == c]) for c in labels]
        return w @ np.square(X - means).sum(axis=1)

    assert_allclose(found.costs.sum(), inertia(labels))
    for row in range(0, 70, 5):
        for target in range(8):
            assert inertia(np.where(np.arange(70) == row, target, labels)) >= inertia(labels)


@only(*CPU)
def test_rows_that_start_alone_are_joined_by_wards_method(backend, rng):
    hierarchy = pytest.importorskip("scipy.cluster.hierarchy")
    X = (rng.normal(size=(9, 4)) * 10).repeat(5, axis=0) + rng.normal(size=(45, 4)) / 100
    found = backend.kernels().local_search(Table.of(X[None], None), np.array([0]), X[None], 4, 0.0)
    expected = hierarchy.fcluster(hierarchy.ward(X), 4, "maxclust")
    assert len(set(zip(oracle.nearest(X, found.centers[0]), expected, strict=True))) == 4
