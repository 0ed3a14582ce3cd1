import numpy as np
import pytest

import gpukmeans as gk


def test_predict_descends_the_tree():
    X = np.random.default_rng(0).normal(size=(400, 2))
    model = gk.BisectingKMeans(7, random_state=0).fit(X)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    assert (model.labels_ != model.transform(X).argmin(axis=1)).any()
    assert model.inertia_ == pytest.approx(((X - model.cluster_centers_[model.labels_]) ** 2).sum())


@pytest.mark.parametrize(
    ("strategy", "sizes"), [("biggest_inertia", [1, 1, 4]), ("largest_cluster", [2, 2, 2])]
)
def test_the_strategy_picks_the_next_split(strategy, sizes):
    X = [[0.0], [0.1], [1.0], [1.1], [1000.0], [1010.0]]
    model = gk.BisectingKMeans(3, bisecting_strategy=strategy, n_init=3, random_state=0)
    assert sorted(np.bincount(model.fit_predict(X))) == sizes
