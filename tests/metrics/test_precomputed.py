"""Medoids and the silhouette from a matrix of distances."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukmeans as gk
from tests.support.cases import mixture

X = mixture(260, 3, 4, np.float64).X
ALL = np.abs(X[:, None] - X[:200]).sum(axis=2)
D, NEW = ALL[:200], ALL[200:]
LABELS = np.arange(200) % 3
GIVEN = {"metric": "precomputed"}


@pytest.mark.parametrize("weights", [None, LABELS])
@pytest.mark.parametrize("init", ["auto", "random", [1, 2, 4, 5]])
def test_medoids_are_those_of_the_rows(init, weights, tmp_path):
    options = {"init": init, "sample_weight": weights, "random_state": 0}
    result = gk.fit_medoids(D, 4, **options, **GIVEN)
    expected = gk.fit_medoids(X[:200], 4, metric="manhattan", **options)
    assert_array_equal(result.medoids, expected.medoids)
    assert_array_equal(result.labels, expected.labels)
    assert result.inertia == pytest.approx(expected.inertia)
    result.save(tmp_path / "model")
    for model in (result, gk.load(tmp_path / "model"), pickle.loads(pickle.dumps(result))):
        assert_array_equal(model.predict(NEW), expected.predict(X[200:]))
        assert_array_equal(model.transform(NEW), NEW[:, result.medoids])
        for count in (1, 3):
            assert_allclose(model.nearest(NEW, count), expected.nearest(X[200:], count))


@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
def test_distances_run_from_a_row_to_a_column(rng, dtype):
    metrics = pytest.importorskip("sklearn.metrics")
    matrix = (rng.integers(1, 250, (200, 200)) * (1 - np.eye(200))).astype(dtype)
    result = gk.fit_medoids(matrix, 1, **GIVEN)
    assert result.inertia == matrix.sum(axis=0).min()
    expected = metrics.silhouette_samples(matrix.astype(float), LABELS, **GIVEN)
    assert_allclose(gk.silhouette_samples(matrix, LABELS, **GIVEN), expected, atol=1e-7)


def test_a_sampled_silhouette_takes_rows_and_columns():
    options = {"sample_size": 60, "random_state": 0, "sample_weight": LABELS + 1}
    expected = gk.silhouette_score(X[:200], LABELS, metric="manhattan", **options)
    assert gk.silhouette_score(D, LABELS, **options, **GIVEN) == pytest.approx(expected)


def test_stored_distances():
    da = pytest.importorskip("dask.array")
    result = gk.fit_medoids(da.from_array(D, 70), 4, **GIVEN)
    assert_array_equal(result.predict(da.from_array(NEW, 25)), result.predict(NEW))


def test_cross_validation_cuts_the_matrix_both_ways():
    score = pytest.importorskip("sklearn.model_selection").cross_val_score
    expected = score(gk.KMedoids(4, metric="manhattan", random_state=0), X[:200], cv=3)
    assert_allclose(score(gk.KMedoids(4, random_state=0, **GIVEN), D, cv=3), expected)


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ((5, 9), -1, "Negative values in data: X has -1 at row 5, column 9"),
        ((5, 9), np.nan, "NaN at row 5, column 9"),
        ((5, 9), np.inf, "infinite value .* at row 5, column 9"),
        ((5, 5), 3, "3 at row 5, column 5.*not similarities"),
    ],
)
def test_values_that_are_no_distances_are_named(place, value, message):
    bad = D.copy()
    bad[place] = value
    with pytest.raises(ValueError, match=message):
        gk.fit_medoids(bad, 3, **GIVEN)
    with pytest.raises(ValueError, match=message):
        gk.silhouette_score(bad, LABELS, **GIVEN)
    if place != (5, 5):
        with pytest.raises(ValueError, match=message):
            gk.fit_medoids(D, 3, **GIVEN).predict(bad[:20])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gk.fit_medoids(NEW, 3, **GIVEN), r"shape \(60, 200\).*square"),
        (lambda: gk.fit(D, 3, **GIVEN), "use fit_medoids"),
        (lambda: gk.fit_medoids(D, 3, scale="zscore", **GIVEN), "Leave scale out"),
        (lambda: gk.fit_medoids(D, 3, init="farthest", **GIVEN), "init='farthest' cannot"),
        (lambda: gk.fit_medoids(D, 3, sample_size=50, **GIVEN), "sample_size=50 cannot"),
        (lambda: gk.fit_medoids(D, 3, **GIVEN).profile(D), "only distances"),
    ],
)
def test_what_needs_coordinates_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
