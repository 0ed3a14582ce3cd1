"""Frames, files and the command agree on which columns are features."""

import json

import numpy as np
import pytest

import gpukmeans as gk
from gpukmeans.cli import main

pd = pytest.importorskip("pandas")
pa = pytest.importorskip("pyarrow")
pl = pytest.importorskip("polars")

N = 40
SHUFFLED = np.random.default_rng(0).choice(900_000, N, replace=False)
COLUMNS = [
    ("customer_id", SHUFFLED, True),
    ("CustomerID", SHUFFLED.astype(float), True),
    ("zip", SHUFFLED % 7 + 10_001, True),
    ("Invoice No.", SHUFFLED + 1000, True),
    ("Unnamed: 0", np.arange(N), True),
    ("index", SHUFFLED, True),
    ("patient", np.arange(N) + 1, True),
    ("income", np.arange(N) + 41, False),
    ("orders per SKU", SHUFFLED, False),
    ("lipid", SHUFFLED, False),
    ("index", SHUFFLED / 7, False),
    ("order number", SHUFFLED % 5, False),
]


@pytest.fixture
def frame(rng):
    return pd.DataFrame(rng.normal(size=(N, 3)), columns=["a", "b", "c"])


@pytest.mark.parametrize(("name", "values", "is_id"), COLUMNS, ids=[row[0] for row in COLUMNS])
def test_one_rule_for_all_readers(frame, name, values, is_id, tmp_path, capsys):
    frame.insert(0, name, values)
    frame.to_parquet(path := tmp_path / "a.parquet")
    everything = tuple(frame.columns)
    readers = [
        lambda **options: gk.fit(frame, 2, **options),
        lambda **options: gk.fit(pl.from_pandas(frame), 2, **options),
        lambda **options: gk.open_dataset(path, **options),
    ]
    for reader in readers:
        assert reader(columns=everything).columns == everything
        if is_id:
            with pytest.raises(ValueError, match=rf"{name}.*columns=\['a', 'b', 'c'\]"):
                reader()
        else:
            assert reader().columns == everything
    assert main(["fit", str(path), "-k", "2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["left_out"] == ({name: "id"} if is_id else {})
    assert gk.KMeans(2).fit(frame).n_features_in_ == 4


@pytest.mark.parametrize(
    "function", [gk.fit, gk.fit_medoids, gk.fit_bisecting, gk.fit_minibatch, gk.fit_bfr]
)
def test_every_fit_refuses_an_id_and_takes_columns(frame, function):
    wanted = function(frame[["c", "a"]], 3, random_state=0)
    frame = frame.assign(user_id=SHUFFLED)
    with pytest.raises(ValueError, match="user_id"):
        function(frame, 3)
    model = function(frame, 3, columns=["c", "a"], random_state=0)
    np.testing.assert_array_equal(model.centers, wanted.centers)
    np.testing.assert_array_equal(model.predict(frame), wanted.labels)


def test_scores_refuse_an_id_and_take_columns(frame):
    labels, wider = np.arange(N) % 3, frame.assign(user_id=SHUFFLED)
    for score in (gk.silhouette_score, gk.davies_bouldin_score, gk.calinski_harabasz_score):
        with pytest.raises(ValueError, match="user_id"):
            score(wider, labels)
        assert score(wider, labels, columns=list(frame)) == score(frame, labels)


def test_columns_need_a_frame(frame):
    with pytest.raises(ValueError, match="Slice X"):
        gk.fit(frame.to_numpy(), 2, columns=["a"])


@pytest.mark.parametrize("name", ["customer", None])
def test_a_pandas_index_is_no_feature(frame, name, tmp_path):
    frame.index = pd.Index(SHUFFLED, name=name)
    frame.to_parquet(path := tmp_path / "a.parquet")
    for X in (frame, pa.Table.from_pandas(frame), gk.open_dataset(path)):
        assert gk.fit(X, 2).columns == ("a", "b", "c")


def test_a_dask_frame_goes_by_its_names(frame):
    dd = pytest.importorskip("dask.dataframe")
    model = gk.fit(dd.from_pandas(frame, npartitions=3), 3, random_state=0)
    assert model.columns == ("a", "b", "c")
    turned = dd.from_pandas(frame[["c", "b", "a"]], npartitions=3)
    np.testing.assert_array_equal(model.predict(turned), model.labels)
    np.testing.assert_array_equal(model.profile(turned)["size"], model.sizes)
    estimator = gk.KMeans(3, random_state=0).fit(turned)
    assert list(estimator.feature_names_in_) == ["c", "b", "a"]
    np.testing.assert_array_equal(estimator.predict(turned), estimator.labels_)
