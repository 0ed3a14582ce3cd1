import numpy as np
from numpy.testing import assert_allclose

from gpukmeans.data.sources.weights import draw_distinct


def test_distinct_rows_are_drawn_one_after_another_by_weight():
    weights = np.tile([0.6, 0.0, 0.3, 0.1], (3000, 1))
    first, second = draw_distinct(weights, (3000, 4, 1), 2, seed=0).T
    assert (first != second).all()
    assert_allclose(np.bincount(first) / 3000, weights[0], atol=0.03)
    assert_allclose(np.mean(second[first == 0] == 2), 0.75, atol=0.04)


def test_the_few_rows_with_weight_are_found_in_every_tile():
    weights, rows = np.zeros((1, 200_000)), [3, 70_000, 199_999]
    weights[0, rows] = 1.0, 1e-100, 0.5
    assert set(draw_distinct(weights, (1, 200_000, 1), 4, seed=0)[0]) == set(rows)
