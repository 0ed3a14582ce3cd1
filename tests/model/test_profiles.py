import array_api_strict
import dask.array
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import gpukmeans as gk
from gpukmeans.model import statistics

X = np.random.default_rng(0).normal(size=(200, 2)) * [1, 1000] + [1e9, 0]
COLUMNS = {"age": X[:, 0], "income": X[:, 1]}


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_gives_a_frame_in_the_original_units(make, monkeypatch):
    monkeypatch.setattr(statistics, "PIECE_VALUES", 14)
    result = gk.fit(make(COLUMNS), 3, scale="zscore", random_state=0)
    table = result.profile(make({"name": ["a"] * 200} | COLUMNS))
    assert type(table) is type(make(COLUMNS))
    np.testing.assert_array_equal(table["size"], result.sizes)
    np.testing.assert_array_equal(table["share"], result.sizes / 200)
    for j, name in enumerate(COLUMNS):
        np.testing.assert_array_equal(table[f"{name}_center"], result.centers[:, j])
        spreads = [X[result.labels == c, j].std() for c in range(3)]
        np.testing.assert_allclose(table[f"{name}_spread"], spreads)


@pytest.mark.parametrize("xp", [np, array_api_strict])
def test_cosine_gives_the_means_of_the_rows(xp):
    rows = np.random.default_rng(1).normal(size=(50, 2)) * 100
    result = gk.fit(xp.asarray(rows), 3, metric="cosine", random_state=0)
    means = [rows[np.asarray(result.labels) == c, 1].mean() for c in range(3)]
    np.testing.assert_allclose(result.profile(xp.asarray(rows))["x1_center"], means)


@pytest.mark.parametrize("kind", ["sparse", "dask", "dataset"])
def test_other_kinds_of_data(kind, tmp_path):
    np.save(tmp_path / "rows.npy", X)
    data = {
        "sparse": sparse.coo_matrix(X),
        "dask": dask.array.from_array(X, chunks=(70, 1)),
        "dataset": gk.open_dataset(tmp_path / "rows.npy"),
    }[kind]
    result = gk.fit(X, 3, random_state=0)
    np.testing.assert_allclose(result.profile(data)["x1_spread"], result.profile(X)["x1_spread"])


def test_a_cluster_without_rows_has_no_spread():
    table = gk.fit([[0.0], [8.0]], 2, init=[[0.0], [8.0]]).profile([[1.0], [3.0]])
    np.testing.assert_array_equal(table["x0_spread"], [1.0, np.nan])
    assert " ".join(repr(table).splitlines()[2].split()) == "1 0 0 no rows nan 2 nan 2 nan 8"


def test_repeated_names_keep_their_own_columns():
    frame = pd.DataFrame(X, columns=["a", "a"])
    assert gk.fit(frame, 2, random_state=0).profile(frame).shape == (2, 16)


def test_a_batch_is_refused():
    with pytest.raises(ValueError, match="batch of problems"):
        gk.fit(X[None], 2, random_state=0).profile(X[None])


def assert_figures(table, name, values, labels, weights):
    """Compare with NumPy on the rows that have a value and a cluster, repeated by weight."""
    kept = np.repeat(np.arange(len(values)), weights * (labels >= 0) * ~np.isnan(values))
    groups = [values[kept][labels[kept] == c] for c in range(labels.max() + 1)]
    for figure, measure in {"mean": np.mean, "median": np.median, "spread": np.std}.items():
        np.testing.assert_allclose(table[f"{name}_{figure}"], list(map(measure, groups)), 1e-9)
    np.testing.assert_allclose(table[f"{name}_overall_mean"], values[kept].mean(), 1e-9)
    np.testing.assert_allclose(table[f"{name}_overall_median"], np.median(values[kept]), 1e-9)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("missing", ["skip", "mean", "partial"])
@pytest.mark.parametrize("kind", ["array", "dataset"])
def test_the_figures_are_those_of_the_rows_passed(kind, missing, weighted, monkeypatch, tmp_path):
    monkeypatch.setattr(statistics, "PIECE_VALUES", 300)
    monkeypatch.setattr(statistics, "LEAST_STRIP_BYTES", 0)
    monkeypatch.setattr(statistics, "STRIP_SHARE", 0)
    rng = np.random.default_rng(2)
    old, new = rng.lognormal(size=(2, 400, 5)).round(1)
    new[rng.random(new.shape) < 0.1] = np.nan
    model = gk.fit(old, 3, scale="power", missing=missing, trim=0.05, random_state=0)
    weights = rng.integers(4, size=400) if weighted else np.ones(400, int)
    np.save(tmp_path / "new.npy", new)
    given = new if kind == "array" else gk.open_dataset(tmp_path / "new.npy")
    table = model.profile(given, sample_weight=weights if weighted else None)
    labels = model.predict(new)
    assert (labels < 0).any()
    for j in range(5):
        assert_figures(table, f"x{j}", new[:, j], labels, weights)
    np.testing.assert_array_equal(table["size"], np.bincount(labels + 1)[1:])
    totals = np.bincount(labels + 1, weights)[1:]
    np.testing.assert_allclose(
        table["weight_share" if weighted else "share"], totals / totals.sum()
    )


def test_wide_sparse_rows_are_read_in_strips(monkeypatch):
    monkeypatch.setattr(statistics, "LEAST_STRIP_BYTES", 0)
    rows = sparse.random_array((60, 5), density=0.6, format="csr", random_state=0)
    model = gk.fit(rows, 2, random_state=0)
    for j, values in enumerate(rows.toarray().T):
        assert_figures(model.profile(rows), f"x{j}", values, model.labels, np.ones(60, int))


def test_places_keep_their_side_of_the_date_line():
    places = [[0, 178], [0, 179], [0, 177], [0, -172], [0, -170]]
    table = gk.fit(places, 2, init=[[0, 178], [0, -171]], metric="haversine").profile(places)
    np.testing.assert_allclose(table["x1_median"], [178, -171])
    np.testing.assert_allclose(table["x1_overall_mean"], 182.4)


def customers():
    return {
        "spend": [10.0, 12, 11, 13, 9, 14, 900, 800, 950, 870, 820, 990],
        "visits": [9, 8, 9, 7, 8, 9, 1, 2, 1, 2, 1, 1],
        "region": ["South"] * 5 + ["North"] * 6 + ["East"],
        "plan": ["B"] * 6 + ["A"] * 5 + [None],
        "churned": [True, False] * 6,
    }


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_categories_and_other_columns_describe_the_clusters(make):
    frame = make(customers())
    start = make({name: values[::6] for name, values in customers().items()})
    model = gk.fit(frame, 2, init=start, columns=["spend", "visits", "region"], scale="zscore")
    table = model.profile(frame, describe_by=["plan", "churned", "spend"])
    table = pa.table(table).to_pydict()
    assert table["region_top"] == ["South", "North"]
    np.testing.assert_allclose(table["region_top_share"], [5 / 6, 5 / 6])
    np.testing.assert_allclose(table["region_top_overall_share"], [5 / 12, 6 / 12])
    assert (table["plan_top"], table["plan_top_share"]) == (["B", "A"], [1, 1])
    assert table["churned_mean"] == [0.5, 0.5]
    assert not {"churned_center", "spend__mean", "region=North_mean"} & set(table)
    assert [set(line.split(", ")) for line in table["description"]] == [
        {"low spend", "many visits", "mostly South", "plan all B"},
        {"high spend", "few visits", "mostly North", "plan all A"},
    ]


def test_one_wild_value_changes_no_description(rng):
    rows = np.c_[np.repeat([1.0, 5, 9], 200), rng.integers(2, size=600)]
    rows[:, 0] += rng.normal(size=600) / 9
    rows[:200, 1] = 1
    model = gk.Clustering.from_centers([[1, 1], [5, 0.5], [9, 0.5]])
    expected = ["low x0, x1 all 1", "near the average", "high x0"]
    assert model.profile(rows)["description"].tolist() == expected
    rows[-1, 0] = 1e9
    assert model.profile(rows)["description"].tolist() == expected


def test_rows_that_are_all_trimmed_have_an_empty_profile():
    table = gk.fit(X, 2, trim=0.1, random_state=0).profile(X[:2] + 1e7)
    assert table["description"].tolist() == ["no rows"] * 2
    assert np.isnan([table["share"], table["x0_overall_median"]]).all()


def test_other_columns_must_be_a_frames():
    model = gk.fit(pd.DataFrame(COLUMNS), 2, random_state=0)
    with pytest.raises(TypeError, match="describe_by='a' picks from a data frame"):
        model.profile(X, describe_by="a")
    with pytest.raises(ValueError, match="'town'"):
        model.profile(pd.DataFrame(COLUMNS), describe_by=["town"])
