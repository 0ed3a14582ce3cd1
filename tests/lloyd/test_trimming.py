"""`trim=`: the farthest rows move no centre."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import gpukmeans as gk
from gpukmeans.data.sources import trimmed
from tests.support.backends import host
from tests.support.tables import SOURCES, groups, partial_costs, with_gaps

CLEAN, TRUTH, CENTERS = groups()
BAD = [5, 50, 333]
X = CLEAN.copy()
X[BAD, [0, 0, 3]] = 1e9, -9999, 400
START = CLEAN[[0, 4, 1, 2]]


def trimmed_lloyd(rows, centers, count, iterations):
    """Return the centres, labels and inertias of naive trimmed k-means."""
    inertias = []
    for iteration in range(iterations + 1):
        costs = partial_costs(rows, centers)
        kept = costs.min(axis=1) <= np.sort(costs.min(axis=1))[-1 - count]
        labels = np.where(kept, costs.argmin(axis=1), -1)
        inertias.append(costs.min(axis=1)[kept].sum())
        if iteration < iterations:
            centers = np.array([np.nanmean(rows[labels == j], axis=0) for j in range(len(centers))])
    return centers, labels, inertias[1:]


def test_it_is_lloyds_algorithm_without_the_farthest_rows(backend):
    rows = X[:100].clip(-1e4, 1e4)
    result = backend.fit(rows, 4, init=START, trim=0.29, max_iter=2)
    centers, labels, inertias = trimmed_lloyd(rows, START, 29, 2)
    assert_allclose(host(result.centers), centers, rtol=1e-12)
    assert_array_equal(host(result.labels), labels)
    assert_array_equal(host(result.sizes), np.bincount(labels[labels >= 0]))
    assert_allclose([step.inertia for step in result.history], inertias)


@pytest.mark.parametrize("margin", [4.0, -2.0], ids=["usual", "floor too high"])
def test_the_sampled_floor_changes_nothing(margin, monkeypatch):
    monkeypatch.setattr(trimmed, "SAMPLE_ROWS", 128)
    monkeypatch.setattr(trimmed, "TAKEN_VALUES", 100)
    monkeypatch.setattr(trimmed, "MARGIN", margin)
    result = gk.fit(X, 4, init=START, trim=0.1, max_iter=3)
    assert_allclose(result.centers, trimmed_lloyd(X, START, 60, 3)[0], rtol=1e-12)


def test_it_goes_with_partial_distances():
    rows = with_gaps(X, 0.1)
    result = gk.fit(rows, 4, init=START, trim=0.05, missing="partial", max_iter=3)
    centers, labels, _ = trimmed_lloyd(rows, START, 30, 3)
    assert_allclose(result.centers, centers, rtol=1e-9)
    assert_array_equal(result.labels, labels)


@pytest.mark.parametrize("scale", [None, "zscore", "minmax", "robust", "power"])
@pytest.mark.parametrize("seed", range(3))
def test_typing_errors_get_no_centre_and_spoil_no_scale(scale, seed):
    result = gk.fit(X, 4, trim=0.01, scale=scale, random_state=seed)
    kept = result.labels >= 0
    assert not kept[BAD].any()
    assert kept.sum() == 594
    assert adjusted_rand_score(TRUTH[kept], result.labels[kept]) == 1
    clean = gk.fit(CLEAN, 4, trim=0.005, scale=scale, random_state=seed)
    assert result.inertia == pytest.approx(clean.inertia, rel=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_a_clump_of_one_wrong_value_is_trimmed_among_many_clusters(seed):
    rows, truth, _ = groups(4000, 4, 20, apart=12, seed=seed)
    rows[:36] = -999
    labels = gk.fit(rows, 20, trim=0.01, random_state=seed).labels
    assert (labels[:36] == -1).all()
    assert adjusted_rand_score(truth[36:], labels[36:]) > 0.97


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "haversine"])
def test_the_model_keeps_the_radius(metric, tmp_path):
    rows = CLEAN[:, :2]
    gk.fit(rows, 4, trim=0.05, metric=metric, random_state=0).save(tmp_path / "m")
    result = gk.load(tmp_path / "m")
    assert_array_equal(result.predict(rows), result.labels)
    new = 1.2 * rows[::-1] + 1
    indices, distances = (answer[:, 0] for answer in result.nearest(new))
    assert_array_equal(result.predict(new), np.where(distances > result.radius, -1, indices))
    assert result.radius == pytest.approx(np.sort(result.nearest(rows)[1][:, 0])[-31])
    assert (result.trim, gk.fit(rows, 2).radius) == (0.05, None)


def test_one_column_is_trimmed_too():
    rows = np.r_[np.arange(300) % 3 * 10 + np.linspace(0, 1, 300), 1e6][:, None]
    assert gk.fit(rows, 3, trim=0.01, random_state=0).sizes.min() > 96


def test_a_weight_counts_as_copies():
    weights = np.arange(len(X)) % 3
    found = gk.fit(X, 4, init=START, trim=0.03, sample_weight=weights, stop="labels")
    expected = gk.fit(np.repeat(X, weights, axis=0), 4, init=START, trim=0.03, stop="labels")
    assert_allclose(found.centers, expected.centers, rtol=1e-12)
    assert_array_equal(np.repeat(found.labels, weights), expected.labels)
    assert_array_equal(found.sizes, np.bincount(found.labels + 1)[1:])


def test_rows_that_tie_at_the_radius_are_all_kept():
    labels = gk.fit([[0.0]] * 7 + [[-1.0], [1.0], [9.0]], 1, init=[[0.0]], trim=0.2).labels
    assert labels.tolist() == [0] * 9 + [-1]


@pytest.mark.parametrize("empty", ["farthest", "random", "split"])
def test_an_empty_cluster_is_not_refilled_with_an_outlier(empty):
    result = gk.fit(X, 4, init=[*CENTERS[:3], [-1e5] * 5], trim=0.01, empty=empty, random_state=0)
    assert result.sizes.min() > 3
    assert (result.labels[BAD] == -1).all()


def test_an_empty_cluster_takes_the_row_of_most_weighted_cost():
    rows = np.array([[0.0, 0], [0, 0], [3, 0], [-2, 0], [500, 0]])
    options = {"sample_weight": [50, 50, 1, 2, 1], "trim": 0.01, "empty": "farthest"}
    result = gk.fit(rows, 2, init=[[0, 0], [0, 1e4]], **options)
    assert_array_equal(result.labels, [0, 0, 1, 0, -1])


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_every_source_gives_the_same_bits(source):
    rows, options = source(X)
    shared = {"trim": 0.05, "max_iter": 2, "sample_weight": 1 + np.arange(len(X)) % 3}
    found = gk.fit(rows, 4, init=START, **shared, **options)
    expected = gk.fit(X, 4, init=START, **shared)
    assert_array_equal(found.centers, expected.centers)
    assert_array_equal(found.labels, expected.labels)
    assert_array_equal(expected.predict(rows), expected.labels)
    assert (np.asarray(gk.fit(rows, 4, random_state=0, **shared, **options).labels)[BAD] < 0).all()


def test_each_problem_of_a_batch_has_its_own_radius():
    batch = np.stack([X, 10 * CLEAN.round()])
    result = gk.fit(batch, 4, init=np.stack([START, 10 * START]), trim=0.05, stop="labels")
    alone = gk.fit(batch[1], 4, init=10 * START, trim=0.05, stop="labels")
    assert_array_equal(result.labels[1], alone.labels)
    assert result.radius[1] == alone.radius
    assert (gk.fit(batch, 4, trim=0.05, random_state=0).labels[0, BAD] == -1).all()


def test_a_checkpoint_resumes_to_the_same_result(tmp_path):
    def stop(step):
        if step.iteration == 2:
            raise KeyboardInterrupt

    options = {"init": CLEAN[:16:4], "trim": 0.05, "checkpoint": tmp_path / "c"}
    with pytest.raises(KeyboardInterrupt):
        gk.fit(X, 4, callback=stop, **options)
    with pytest.raises(ValueError, match=r"trim=0\.05, not 0\.1"):
        gk.fit(X, 4, **options | {"trim": 0.1})
    found, expected = gk.fit(X, 4, **options), gk.fit(X, 4, **options | {"checkpoint": None})
    assert_array_equal(found.centers, expected.centers)
    assert found.history == expected.history


def test_choose_k_scores_only_the_rows_that_are_kept():
    selection = gk.choose_k(X, range(2, 7), trim=0.01, random_state=0)
    kept = selection.best.labels >= 0
    assert selection.best_k == 4
    assert selection.silhouette[2] == pytest.approx(gk.silhouette_score(X[kept], TRUTH[kept]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trim": 5}, "trim=5 is not between 0 and 0.5"),
        ({"trim": np.nan}, "trim=nan is not between"),
        ({"trim": "1%"}, "is not a number"),
        ({"trim": 0.1, "metric": "manhattan"}, "cannot be used with trim=0.1"),
    ],
)
def test_a_bad_share_is_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gk.fit(X, 4, **options)
