import pickle

import numpy as np
import pytest

import gpukmeans as gk

X = np.random.default_rng(0).normal(size=(400, 2)) + np.tile([[0, 0], [20, 0]], (200, 1))


def test_partial_fit_keeps_running_weighted_means_across_a_pickle():
    weights = np.linspace(1, 3, len(X))
    model = gk.MiniBatchKMeans(2, init=X[:2])
    for rows in np.split(np.arange(len(X)), 4):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[rows], sample_weight=weights[rows])))
    means = [np.average(X[i::2], axis=0, weights=weights[i::2]) for i in range(2)]
    np.testing.assert_allclose(model.cluster_centers_, means)
    np.testing.assert_array_equal(model.labels_, model.predict(X[rows]))
    assert model.inertia_ == pytest.approx(-model.score(X[rows], sample_weight=weights[rows]))
    assert model.n_steps_ == 4


def test_partial_fit_goes_on_from_a_fit():
    model = gk.MiniBatchKMeans(2, init=X[:2], batch_size=100, random_state=0).fit(X)
    before, steps = model.cluster_centers_.copy(), model.n_steps_
    model.partial_fit(before[:1] + 1)
    np.testing.assert_allclose(model.cluster_centers_ - before, [[1 / 201] * 2, [0, 0]], atol=1e-12)
    assert model.n_steps_ == steps + 1


def test_partial_fit_goes_on_from_edited_centres():
    model = gk.MiniBatchKMeans(2, init=X[:2]).partial_fit(X)
    model.cluster_centers_[:] = model.cluster_centers_[::-1].copy()
    assert model.partial_fit(X).labels_[:2].tolist() == [1, 0]


def test_without_labels():
    model = gk.MiniBatchKMeans(2, batch_size=100, random_state=0).fit(X)
    labels = model.set_params(compute_labels=False).fit_predict(X)
    assert not hasattr(model, "labels_")
    np.testing.assert_array_equal(labels, model.predict(X))
    assert model.inertia_ == pytest.approx(-model.score(X), rel=0.3)


def test_epochs_and_steps():
    model = gk.MiniBatchKMeans(2, batch_size=100, max_iter=3, max_no_improvement=None).fit(X)
    assert (model.n_iter_, model.n_steps_) == (3, 12)


def test_too_small_a_sample_is_enlarged():
    with pytest.warns(RuntimeWarning, match="Using 9"):
        model = gk.MiniBatchKMeans(3, init_size=2, max_no_improvement=0, random_state=0).fit(X)
    assert len(model.cluster_centers_) == 3


@pytest.mark.parametrize("seed", range(3))
def test_no_cluster_is_left_empty_among_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(0, 3, (3000, 3)) * (rng.random((3000, 1)) < 0.2).astype(float)
    model = gk.MiniBatchKMeans(20, random_state=seed).fit(rows)
    assert len(set(model.labels_)) == 20
    np.testing.assert_array_equal(model.labels_, model.predict(rows))


@pytest.mark.parametrize("sizes", [[500] * 6, [20, 6000, 300, 30, 4000]], ids=["even", "uneven"])
@pytest.mark.parametrize("seed", range(3))
def test_partial_fit_finds_groups_that_come_one_after_another(sizes, seed):
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(len(sizes)), sizes)
    rows = 8 * rng.normal(size=(len(sizes), 5))[group] + 0.4 * rng.normal(size=(len(group), 5))
    model = gk.MiniBatchKMeans(len(sizes), random_state=seed)
    for block in np.array_split(rows, 30):
        model.partial_fit(block)
    assert sorted(np.bincount(model.predict(rows))) == sorted(sizes)


@pytest.mark.parametrize("options", [{"reassignment_ratio": 0}, {"init": X[[0, 2]]}])
def test_centres_can_be_kept_from_jumping(options):
    model = gk.MiniBatchKMeans(2, random_state=0, **options).partial_fit(X[::2])
    assert model.partial_fit(X[1::2]).cluster_centers_[:, 0].max() < 18
