import array_api_strict
import dask.array
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import gpukmeans as gk
from gpukmeans.model import profiles

X = np.random.default_rng(0).normal(size=(200, 2)) * [1, 1000] + [1e9, 0]
COLUMNS = {"age": X[:, 0], "income": X[:, 1]}


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_gives_a_frame_in_the_original_units(make, monkeypatch):
    monkeypatch.setattr(profiles, "PIECE_VALUES", 14)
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
    assert repr(table).splitlines()[2].split() == ["1", "0", "0", "8", "nan"]


def test_repeated_names_keep_their_own_columns():
    frame = pd.DataFrame(X, columns=["a", "a"])
    assert gk.fit(frame, 2, random_state=0).profile(frame).shape == (2, 7)


def test_a_batch_is_refused():
    with pytest.raises(ValueError, match="batch of problems"):
        gk.fit(X[None], 2, random_state=0).profile(X[None])
