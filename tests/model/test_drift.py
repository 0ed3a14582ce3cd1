import pickle

import numpy as np
import pandas as pd
import pytest

import gpukmeans as gk

pytestmark = pytest.mark.filterwarnings("error::gpukmeans.DriftWarning")


def customers(n, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.normal(45, 12, n),
            "spend": rng.lognormal(5, 1.2, n),
            "refunds": rng.pareto(1.0, n) * (rng.random(n) < 0.03),
            "vip": rng.random(n) < 0.004,
            "region": pd.Categorical(rng.choice(["N", "S", "rare"], n, p=[0.6, 0.39, 0.01])),
        }
    )


@pytest.fixture(scope="module", params=[None, "zscore", "power"])
def model(request):
    rows = customers(3000)
    rows.loc[5, "spend"] = 1e8  # a typing error, which takes a centre
    return gk.fit(rows, 5, scale=request.param, random_state=0)


@pytest.mark.parametrize("factor", [100, 0.01, -100])
def test_a_changed_unit_is_named(model, factor):
    new = customers(500, 1)
    with pytest.warns(gk.DriftWarning, match="column 'spend' has many values") as caught:
        model.predict(new.assign(spend=new["spend"] * factor))
    assert [warning.filename for warning in caught] == [__file__]


def test_ordinary_rows_raise_no_alarm(model):
    new = customers(4000, 1)
    for size in (1, 3, 8, 50, 2000):
        for start in range(0, min(4000, 40 * size), size):
            model.predict(new[start : start + size])
    model.predict(new[new["vip"]])
    model.predict(new[new["region"] == "rare"])
    model.predict(new.assign(spend=new["spend"] * 1.5, age=new["age"] + 5))


def test_a_cluster_too_rare_to_be_sampled_is_usual(rng):
    X = rng.normal(size=(20_000, 2))
    X[1:21] += 500
    gk.fit(X, 2, random_state=0).predict(X[1:21])


def test_saved_models_and_files_on_disk(rng, tmp_path):
    X = rng.normal(50, 5, size=(900, 3))
    X[::9, 1] = np.nan
    np.save(tmp_path / "old.npy", X)
    np.save(tmp_path / "new.npy", X * [1, 100, 100])
    model = gk.fit(gk.open_dataset(tmp_path / "old.npy"), 2, missing="mean", random_state=0)
    model.save(tmp_path / "m.npz")
    for copy in (gk.load(tmp_path / "m.npz"), pickle.loads(pickle.dumps(model))):
        copy.predict(X)
        with pytest.warns(gk.DriftWarning, match="column 1 .* 1 more column"):
            copy.predict(gk.open_dataset(tmp_path / "new.npy"), out=tmp_path / "labels.npy")


def test_a_file_may_lack_the_range_but_not_have_a_wrong_one(rng, tmp_path):
    X = rng.normal(size=(90, 3))
    gk.fit(X, 2).save(tmp_path / "m.npz")
    with np.load(tmp_path / "m.npz") as file:
        arrays = dict(file)
    usual = arrays.pop("usual")
    np.savez(tmp_path / "m.npz", **arrays)
    gk.load(tmp_path / "m.npz").predict(X * 100)
    for wrong in (usual[::-1], usual[:, :2], usual * np.nan, usual.astype(str)):
        np.savez(tmp_path / "m.npz", **arrays, usual=wrong)
        with pytest.raises(ValueError, match="'usual' is missing or invalid"):
            gk.load(tmp_path / "m.npz")


def test_the_length_of_a_direction_does_not_drift(rng):
    X = rng.normal(size=(90, 3))
    gk.fit(X, 2, metric="cosine").predict(X * 1000)


@pytest.mark.parametrize(
    "fit", [gk.fit_medoids, gk.fit_bisecting, gk.fit_minibatch, gk.fit_bfr, gk.fit_balanced]
)
def test_the_other_fits(fit, rng):
    X = rng.normal(50, 5, size=(90, 130))
    model = fit(X, 2, random_state=0)
    model.predict(rng.normal(50, 5, size=(90, 130)))
    with pytest.warns(gk.DriftWarning):
        model.predict(X * 100)
