"""Categorical and text columns as features."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gpukmeans as gk

NAMES = ["region", "spend", "plan"]
ENCODED = ("region=East", "region=North", "region=South", "spend", "plan=a=1", "plan=b")
TABLES = {
    "pandas": pd.DataFrame,
    "pandas-object": lambda c: pd.DataFrame(c).astype({"region": object, "plan": object}),
    "pandas-category": lambda c: pd.DataFrame(c).astype({"region": "category", "plan": "category"}),
    "polars": pl.DataFrame,
    "polars-category": lambda c: pl.DataFrame(c, schema_overrides={"region": pl.Categorical}),
    "arrow": pa.table,
    "arrow-dictionary": lambda c: pa.table(c | {"plan": pa.array(c["plan"]).dictionary_encode()}),
}


def customers(n=300):
    rng = np.random.default_rng(0)
    return {
        "region": rng.choice(["South", "North", "East"], n).tolist(),
        "spend": rng.normal(500, 100, n).tolist(),
        "plan": rng.choice(["a=1", "b"], n).tolist(),
    }


def one_hot(columns):
    frame = pd.DataFrame(columns)
    return pd.get_dummies(frame, prefix_sep="=", dtype=float)[list(ENCODED)].to_numpy()


@pytest.fixture(scope="module")
def model():
    return gk.fit(pd.DataFrame(customers()), 4, columns=NAMES, scale="zscore", random_state=0)


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_every_library_gives_the_same_model_and_answers(table, model):
    X = table(customers())
    own = gk.fit(X, 4, columns=NAMES, scale="zscore", random_state=0)
    assert own.columns == ENCODED
    np.testing.assert_array_equal(own.centers, model.centers)
    np.testing.assert_array_equal(model.predict(X), model.labels)
    few = table({name: values[:1] for name, values in customers().items()})
    np.testing.assert_array_equal(model.predict(few), model.labels[:1])


def test_numbers_are_scaled_and_centres_hold_shares(model):
    rows = one_hot(customers())
    spread = np.where(np.arange(6) == 3, rows.std(axis=0), 1.0)
    means = np.array([rows[model.labels == j].mean(axis=0) for j in range(4)])
    np.testing.assert_allclose(model.centers, means, atol=1e-9)
    assert model.inertia == pytest.approx((((rows - means[model.labels]) / spread) ** 2).sum())
    np.testing.assert_array_equal(model.predict(rows), model.labels)
    spans = [(category.name, category.values, category.span) for category in model._categories]
    assert spans[1] == ("plan", ("a=1", "b"), slice(4, 6))


def test_categorical_columns_are_features_unasked_and_text_is_not():
    frame = pd.DataFrame(customers())
    with pytest.raises(TypeError, match=r"'region' of X holds text.*is a category"):
        gk.fit(frame, 2)
    frame["zip code"] = pd.Categorical([10, 20, 30] * 100, categories=[10, 20, 30, 40])
    columns = gk.fit(frame[["spend", "zip code"]], 2).columns
    assert columns == ("spend", "zip code=10", "zip code=20", "zip code=30")


def test_a_boolean_stays_one_scaled_column():
    frame = pd.DataFrame({"x": [0.0, 1.0, 2.0, 9.0], "vip": [True, False, False, False]})
    own, plain = (
        gk.fit(X, 2, scale="zscore", random_state=0) for X in (frame, frame.to_numpy(float))
    )
    assert own.columns == ("x", "vip")
    assert own.inertia == plain.inertia


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_an_unseen_value_is_equally_far_from_all_and_numbers_match_their_text(table):
    known = gk.fit(table({"c": ["1", "2", "2", "3"]}), 3, columns="c", random_state=0)
    np.testing.assert_array_equal(known.transform(table({"c": ["7"]})), [[1, 1, 1]])
    for values in ([2], [2.0]):
        assert known.predict(table({"c": values}))[0] == known.labels[1]


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_gap_is_refused_by_the_columns_own_name(table):
    columns = customers()
    columns["plan"][0] = None
    with pytest.raises(ValueError, match="row 0, column 'plan'"):
        gk.fit(table(columns), 2, columns=NAMES)


def test_too_many_values_are_refused_by_name():
    frame = pd.DataFrame({"town": [f"t{i % 201}" for i in range(500)]})
    with pytest.raises(ValueError, match="'town' of X has 201 different values"):
        gk.fit(frame, 2, columns=["town"])
    with pytest.raises(ValueError, match=r"'town' of X has 30 different.*none repeats"):
        gk.fit(frame[:30], 2, columns=["town"])


def test_saved_pickled_and_copied_models_keep_their_categories(model, tmp_path):
    model.save(tmp_path / "m")
    assert b"gpukmeans.data" not in pickle.dumps(model)
    for other in (gk.load(tmp_path / "m"), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert other._categories == model._categories
        np.testing.assert_array_equal(other.predict(pl.DataFrame(customers())), model.labels)


@pytest.mark.parametrize("spans", [[[0, 3], [2, 6]], [[0, 3], [4, 7]], [[0, 4], [4, 6]], [0, 3]])
def test_a_file_whose_categories_do_not_fit_is_refused(model, tmp_path, spans):
    model.save(tmp_path / "m.npz")
    with np.load(tmp_path / "m.npz") as file:
        arrays = dict(file) | {"category_spans": np.array(spans)}
    np.savez(tmp_path / "m.npz", **arrays)
    with pytest.raises(ValueError, match="'categories' is missing or invalid"):
        gk.load(tmp_path / "m.npz")


@pytest.mark.parametrize("method", [gk.fit_minibatch, gk.fit_bisecting, gk.fit_medoids, gk.fit_bfr])
def test_the_siblings_take_categories(method):
    frame = pd.DataFrame(customers())
    own = method(frame, 3, columns=NAMES, scale="zscore", random_state=0)
    assert own.columns == ENCODED
    np.testing.assert_array_equal(own.predict(frame), own.labels)


def test_scores_and_starting_centres_take_a_models_columns(model):
    frame = pd.DataFrame(customers())
    score = gk.silhouette_score(frame, model.labels, columns=model.columns)
    assert score == gk.silhouette_score(one_hot(customers()), model.labels)
    for init in (pd.DataFrame(model.centers, columns=model.columns), frame[:4]):
        assert gk.fit(frame, 4, columns=NAMES, init=init).sizes.all()


def test_a_stream_keeps_the_categories_of_its_first_block():
    frame = pd.DataFrame(customers())
    stream = gk.MiniBatch(3, columns=NAMES, random_state=0).update(frame[:100])
    pickled = pickle.dumps(stream)
    assert b"gpukmeans.data" not in pickled
    twin = pickle.loads(pickled).update(frame[100:101])
    np.testing.assert_array_equal(twin.centers, stream.update(frame[100:101]).centers)
    assert gk.fit_bfr(iter([frame[:100], frame[100:101]]), 3, columns=NAMES).columns == ENCODED
