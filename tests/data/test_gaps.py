"""`missing=`: rows with gaps are skipped, filled, or measured by the columns that they have."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import gpukmeans as gk
from tests.support.backends import host
from tests.support.tables import SOURCES, groups, partial_costs, with_gaps

MODES = ("skip", "mean", "partial")
WHOLE, TRUTH, CENTERS = groups()
X = with_gaps(WHOLE)
X[7] = np.nan
COMPLETE = ~np.isnan(X).any(axis=1)
WEIGHTS = np.random.default_rng(2).integers(0, 4, len(X)).astype(float)
EXACT = {"init": CENTERS, "stop": "labels"}


def test_the_default_is_an_error_that_names_the_choices():
    with pytest.raises(
        ValueError, match=r"NaN at row 0, column 2.*missing='skip', 'mean' or 'partial'"
    ):
        gk.fit(X, 4)


@pytest.mark.parametrize("scale", [None, "zscore", "minmax", "robust", "power"])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_skipping_is_a_fit_of_the_complete_rows(scale, weights):
    found = gk.fit(X, 4, missing="skip", scale=scale, sample_weight=weights, **EXACT)
    own = None if weights is None else weights[COMPLETE]
    expected = gk.fit(X[COMPLETE], 4, scale=scale, sample_weight=own, **EXACT)
    assert_allclose(found.centers, expected.centers, rtol=1e-9)
    assert_array_equal(found.labels[COMPLETE], expected.labels)
    assert_array_equal(found.labels[~COMPLETE], -1)
    assert_array_equal(found.sizes, expected.sizes)
    assert found.inertia == pytest.approx(expected.inertia)
    indices, distances = found.nearest(X, 2)
    assert_array_equal(indices[:, 0], found.labels)
    assert_array_equal(np.isnan(distances).all(axis=1), ~COMPLETE)
    assert_array_equal(np.isnan(found.transform(X)).any(axis=1), ~COMPLETE)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_mean_is_a_fit_of_filled_rows_and_queries_take_the_same_means(metric):
    known = ~np.isnan(X) * WEIGHTS[:, None]
    filled = np.where(np.isnan(X), np.nansum(X * known, axis=0) / known.sum(axis=0), X)
    options = {"metric": metric, "sample_weight": WEIGHTS, **EXACT}
    found = gk.fit(X, 4, missing="mean", **options)
    expected = gk.fit(filled, 4, **options)
    assert_allclose(found.centers, expected.centers, rtol=1e-9)
    assert_allclose(found.transform(X[:9]), expected.transform(filled[:9]), rtol=1e-6)


@pytest.mark.parametrize("scale", ["zscore", "minmax", "robust"])
def test_scaling_takes_each_columns_figures_from_the_values_that_it_has(scale):
    spread = {
        "zscore": np.nanstd(X, axis=0),
        "minmax": np.nanmax(X, axis=0) - np.nanmin(X, axis=0),
        "robust": np.subtract(*np.nanpercentile(X, [75, 25], axis=0)),
    }[scale]
    result = gk.fit(X, 4, missing="partial", scale=scale, **EXACT)
    assert result.inertia == pytest.approx(
        partial_costs(X / spread, result.centers / spread).min(axis=1).sum()
    )


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_partial_is_lloyds_algorithm_over_the_known_cells(backend, offset, weights):
    rows, shares = X[:120] + offset, np.ones(120) if weights is None else weights[:120]
    centers = WHOLE[[0, 4, 1, 2]] + offset
    given = None if weights is None else shares
    options = {"init": centers, "max_iter": 2, "tol": 0}
    result = backend.fit(rows, 4, missing="partial", sample_weight=given, **options)
    inertias = []
    for _ in range(2):
        members = (partial_costs(rows, centers).argmin(axis=1) == np.arange(4)[:, None]) * shares
        centers = members @ np.nan_to_num(rows) / (members @ ~np.isnan(rows))
        inertias.append(partial_costs(rows, centers).min(axis=1) @ shares)
    assert_allclose(host(result.centers), centers, rtol=0, atol=1e-7)
    assert_allclose([step.inertia for step in result.history], inertias, rtol=1e-7)
    costs = partial_costs(rows, host(result.centers))
    empty = np.isnan(rows).all(axis=1)
    assert_array_equal(host(result.labels), np.where(empty, -1, costs.argmin(axis=1)))
    costs[empty] = np.nan
    assert_allclose(host(result.transform(backend.put(rows))), np.sqrt(costs))
    assert_allclose(host(result.nearest(backend.put(rows), 3)[1]), np.sqrt(np.sort(costs)[:, :3]))


def test_partial_ties_go_to_the_lowest_index():
    corners = np.random.default_rng(0).permutation(
        np.mgrid[:3, :3, :3].reshape(3, -1).T * 0.375 + 5
    )
    result = gk.fit(corners, 27, init=corners, missing="partial")
    queries = with_gaps(np.tile(corners, (20, 1)), 0.4)
    queries = queries[~np.isnan(queries).all(axis=1)]
    assert_array_equal(
        result.predict(queries), partial_costs(queries, result.centers).argmin(axis=1)
    )


@pytest.mark.parametrize("source", [lambda rows: (rows, {}), SOURCES["streamed"]])
def test_a_vast_outlier_costs_the_other_rows_no_digits(source):
    start = np.r_[WHOLE[[0, 4, 1, 2]], [[1e9, 1e3, 1e3, 1e3, 1e3]]]
    given, options = source(np.r_[X[8:], start[-1:]])
    found = gk.fit(given, 5, init=start, missing="partial", stop="labels", **options)
    expected = gk.fit(X[8:], 4, init=start[:4], missing="partial", stop="labels")
    assert_allclose(found.centers[:4], expected.centers, atol=1e-6)
    assert found.inertia == pytest.approx(expected.inertia)
    assert [step.moved for step in found.history[1:]] == [
        step.moved for step in expected.history[1:]
    ]


def test_a_vast_outlier_spoils_no_seed():
    rows = np.r_[X, [[0, 1e9, 0, 0, 0]]]
    labels = gk.fit(rows, 5, missing="partial", random_state=0).labels
    assert adjusted_rand_score(TRUTH, labels[:-1]) > 0.9


def test_a_centre_keeps_a_value_that_none_of_its_rows_has():
    rows = np.array([[0, np.nan], [1, np.nan], [10, 3], [11, 5]])
    result = gk.fit(
        rows, 2, init=[[0, 7], [10, 0]], missing="partial", sample_weight=[0.3, 0.3, 1, 1]
    )
    assert_allclose(result.centers, [[0.5, 7], [10.5, 4]])


@pytest.mark.parametrize("seed", range(4))
def test_partial_recovers_groups_about_as_well_as_the_true_centres(seed):
    whole, truth, centers = groups(3000, 8, 8, apart=2.5, seed=seed)
    rows = with_gaps(whole)
    best = adjusted_rand_score(truth, partial_costs(rows, centers).argmin(axis=1))
    found = gk.fit(rows, 8, missing="partial", random_state=seed)
    assert adjusted_rand_score(truth, found.labels) > best - 0.01


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize("missing", MODES)
def test_every_source_gives_the_same_bits(source, missing):
    rows, options = source(X)
    shared = {"missing": missing, "scale": "zscore", "init": WHOLE[[0, 4, 1, 2]], "max_iter": 3}
    found, expected = gk.fit(rows, 4, **shared, **options), gk.fit(X, 4, **shared)
    assert_array_equal(found.centers, expected.centers)
    assert_array_equal(found.labels, expected.labels)
    assert_array_equal(found.sizes, expected.sizes)
    assert_array_equal(expected.predict(rows), expected.labels)


@pytest.mark.parametrize("missing", MODES)
def test_a_batch_is_its_problems_and_survives_a_file(missing, tmp_path):
    batch = np.stack([X, 1e4 * with_gaps(WHOLE, seed=5)]).astype(np.float32)
    starts = np.stack([CENTERS, 1e4 * CENTERS])
    result = gk.fit(batch, 4, missing=missing, init=starts, stop="labels")
    alone = gk.fit(batch[1], 4, missing=missing, init=starts[1], stop="labels")
    assert_allclose(result.centers[1], alone.centers, rtol=1e-6)
    result.save(tmp_path / "m")
    assert_array_equal(gk.load(tmp_path / "m").predict(batch), result.labels)
    twin = pickle.loads(pickle.dumps(alone))
    assert twin.missing == missing
    assert_array_equal(twin.transform(batch[0]), alone.transform(batch[0]))


@pytest.mark.parametrize(
    "method", [gk.fit_minibatch, gk.fit_bisecting, gk.fit_hierarchical, gk.fit_medoids, gk.fit_bfr]
)
def test_the_siblings_skip_and_fill(method):
    skipping = method(X, 4, missing="skip", random_state=0)
    assert_array_equal(skipping.labels < 0, ~COMPLETE)
    assert skipping.sizes.sum() == COMPLETE.sum()
    assert adjusted_rand_score(TRUTH[COMPLETE], skipping.labels[COMPLETE]) == 1
    filling = method(X, 4, missing="mean", random_state=0)
    assert np.isfinite(filling.centers).all()
    assert_array_equal(filling.predict(X), filling.labels)
    with pytest.raises(ValueError, match="cannot be used with missing='partial'"):
        method(X, 4, missing="partial")


@pytest.mark.parametrize(
    "score", [gk.silhouette_score, gk.davies_bouldin_score, gk.calinski_harabasz_score]
)
def test_scores_leave_skipped_rows_out(score):
    found = score(X, np.where(COMPLETE, TRUTH, -1), missing="skip")
    assert found == pytest.approx(score(X[COMPLETE], TRUTH[COMPLETE]))


def test_a_skipped_row_has_no_silhouette():
    assert_array_equal(np.isnan(gk.silhouette_samples(X, TRUTH, missing="skip")), ~COMPLETE)


@pytest.mark.parametrize("missing", ["skip", "partial"])
def test_choose_k_finds_the_groups(missing):
    selection = gk.choose_k(X, range(2, 7), missing=missing, random_state=0)
    assert selection.best_k == 4
    assert_array_equal(selection.best.labels, gk.fit(X, 4, missing=missing, random_state=0).labels)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
def test_nulls_of_any_column_are_gaps(table):
    columns = {"n": [1, None, 9, 9], "c": ["a", "a", None, "b"], "b": [None, True, False, False]}
    result = gk.fit(
        table(columns),
        2,
        columns=list(columns),
        missing="partial",
        init=[[1, 1, 0, 1], [9, 0, 1, 0]],
    )
    assert_allclose(result.centers, [[1, 1, 0, 1], [9, 0, 1, 0]], atol=1e-12)
    assert result.predict(table({"n": [None], "c": [None], "b": [False]})).tolist() == [1]


def test_places_can_be_skipped():
    places = [[0, 179], [np.nan, 3], [0, -179]]
    result = gk.fit(places, 1, metric="haversine", missing="skip")
    assert (result.labels.tolist(), abs(result.centers[0, 1])) == ([0, -1, 0], 180)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([[1, np.nan], [np.nan, 2]], {"missing": "skip"}, "Every row of X .* has a gap"),
        ([[1, np.nan], [2, np.nan]], {"missing": "mean"}, "no values in column 1"),
        ([[np.nan, np.inf], [2, 3]], {"missing": "partial"}, r"\(inf\) at row 0, column 1"),
        (X, {"missing": "drop"}, "missing='drop' is unknown"),
        (X, {"missing": "partial", "metric": "cosine"}, "cannot be used with missing='partial'"),
        (X[:, :2], {"missing": "mean", "metric": "haversine"}, "with missing='mean'"),
    ],
)
def test_what_has_no_meaning_is_refused(rows, options, message):
    with pytest.raises(ValueError, match=message):
        gk.fit(rows, 1, **options)


@pytest.mark.parametrize("missing", MODES)
def test_a_query_still_refuses_an_infinity(missing):
    with pytest.raises(ValueError, match="row 0, column 1"):
        gk.fit(X, 4, missing=missing, **EXACT).predict([[np.nan, np.inf, 0, 0, 0]])


@pytest.mark.parametrize("name", ["fill", "gap_marks", "spread", "powers", "max_cost"])
@pytest.mark.parametrize("damage", ["absent", "nan"])
def test_a_file_with_a_damaged_figure_is_refused(name, damage, tmp_path):
    path = tmp_path / "m.npz"
    gk.fit(X, 4, missing="partial", scale="power", trim=0.1, **EXACT).save(path)
    with np.load(path) as file:
        arrays = dict(file)
    value = arrays.pop(name)
    np.savez(path, **arrays, **({name: value * np.nan} if damage == "nan" else {}))
    with pytest.raises(ValueError, match=f"'{name}' is missing or invalid"):
        gk.load(path)


@pytest.mark.parametrize("trim", [0.0, 0.2])
def test_rows_without_any_value_change_no_partial_fit(trim, rng):
    X = rng.normal(size=(300, 2)) + 5 * rng.integers(3, size=(300, 1))
    X[::7, 0] = np.nan
    options = {"missing": "partial", "trim": trim, "stop": "labels", "init": X[1:4]}
    plain = gk.fit(X, 3, **options)
    padded = gk.fit(np.vstack([X, np.full((100, 2), np.nan)]), 3, **options)
    assert padded.converged
    assert padded.labels.tolist() == [*plain.labels, *[-1] * 100]
    np.testing.assert_allclose(padded.centers, plain.centers, rtol=1e-12, atol=1e-12)
