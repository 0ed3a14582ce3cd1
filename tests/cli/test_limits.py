import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import gpukmeans as gk


@pytest.fixture
def table(command, rng):
    X = rng.lognormal(size=(120, 3)).round(2)
    X[:50] = 1.0
    pl.DataFrame(X, schema=["a", "b", "people"]).write_csv("t.csv")
    return X


@pytest.mark.parametrize(
    ("flags", "sizes"),
    [
        ("--equal", [40, 40, 40]),
        ("--min-size 10,20,90", [10, 20, 90]),
        ("--max-size 41", [41, 41, 38]),
    ],
)
def test_the_report_the_output_and_the_model_keep_the_limits(command, table, flags, sizes):
    found = command.json(f"fit t.csv -k 3 {flags} --scale none --seed 0 --out o.csv --model m.npz")
    out, model = pl.read_csv("o.csv"), gk.load("m.npz")
    assert np.bincount(out["cluster"]).tolist() == model.sizes.tolist() == found["sizes"] == sizes
    own = model.centers[out["cluster"].to_numpy()]
    assert_allclose(out["distance"], np.linalg.norm(table - own, axis=1), 1e-5, 1e-9)
    assert (model.predict(table)[50:] == model.labels[50:]).all()


def test_weights_give_loads(command, table):
    line = "fit t.csv -k 4 --equal --weights people --seed 0"
    assert_allclose(command.json(line)["loads"], table[:, 2].sum() / 4, atol=table[:, 2].max())
    assert " load " in command.text(line)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-k 3 --max-size 39", "--max-size 39 leaves room for 3 × 39 = 117, but"),
        ("-k 3 --equal --max-size 50", "--max-size cannot be used with --equal"),
        ("-k 3 --equal --trim 0.1", "--trim cannot be used with --equal"),
        ("--equal", "--equal does not choose k"),
        ("-k 2 --max-size 1,000", "without commas"),
    ],
)
def test_bad_limits_are_named(command, table, flags, message):
    assert message in command.error(f"fit t.csv {flags}")
