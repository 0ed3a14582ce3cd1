"""Categories, gaps, skew and outliers, from the command."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukmeans as gk
from tests.support.tables import groups, with_gaps

NAMES = ["age", "region", "spend"]
FIT = "fit t.csv -k 3 --seed 0 --columns age,region,spend --out o.csv --model m.npz"


@pytest.fixture
def table(command, rng):
    group = np.arange(300) % 3
    frame = pl.DataFrame(
        {
            "age": (25 + 20 * group + rng.normal(0, 2, 300)).round(1),
            "region": np.array(["North", "South", "East"])[group],
            "spend": (500 + 300 * group + rng.normal(0, 40, 300)).round(2),
        }
    )
    frame.write_csv("t.csv")
    return frame


def assert_predict_agrees(command):
    found = command.json("predict m.npz t.csv --out again.csv")
    assert Path("again.csv").read_text() == Path("o.csv").read_text()
    return found


def test_named_text_is_a_category_as_in_python(command, table):
    found = command.json(FIT)
    expected = gk.fit(table, 3, columns=NAMES, scale="zscore", random_state=0)
    assert found["inertia"] == expected.inertia
    assert found["categories"] == {"region": ["East", "North", "South"]}
    score = gk.silhouette_score(table, expected.labels, columns=NAMES, scale="zscore")
    assert found["silhouette"] == pytest.approx(score)
    assert "age, region (3 values), spend" in command.text(FIT)
    assert_predict_agrees(command)
    assert_array_equal(gk.load("m.npz").predict(table), pl.read_csv("o.csv")["cluster"])
    assert command.json("choose-k t.csv --columns region,age")["best_k"] == 3


def test_predict_matches_a_category_by_name_or_order_and_notes_a_new_value(command, table):
    command.text(FIT)
    Path("new.csv").write_text("spend,Region,age\n500, North ,25\n800,West,45\n")
    Path("other.csv").write_text("a,b,c\n25,North,500\n45,West,800\n")
    found = command.json("predict m.npz new.csv")
    assert (
        "line 3: 'West' in column 'Region' is a value that the fit did not see" in found["notes"][0]
    )
    by_order = command.json("predict m.npz other.csv --columns a,b,c")
    assert by_order["mean_distance"] == found["mean_distance"]


def test_a_model_from_python_may_have_numbers_or_none_as_values(command):
    frame = pl.DataFrame({"c": ["1", "2", "None"]})
    gk.fit(frame, 3, columns="c").save("m.npz")
    frame.write_csv("t.csv")
    assert command.json("predict m.npz t.csv")["sizes"] == [1, 1, 1]


def test_too_many_values_are_refused(command, table):
    table.with_columns(region=pl.format("r{}", pl.col("spend"))).write_csv("t.csv")
    assert "Column 'region' has 29" in command.error(FIT)


@pytest.mark.parametrize("missing", ["mean", "partial"])
def test_gaps_are_treated_as_in_python(command, table, missing):
    table[4, "region"] = None
    table[7, "age"] = None
    table.write_csv("t.csv")
    found = command.json(f"{FIT} --missing {missing}")
    expected = gk.fit(table, 3, columns=NAMES, scale="zscore", missing=missing, random_state=0)
    assert found["inertia"] == expected.inertia
    assert found["missing_by_column"] == {"age": 1, "region": 1}
    assert found["silhouette"] > 0.7
    assert_predict_agrees(command)
    expected.save("m.npz")
    assert sum(command.json("predict m.npz t.csv")["sizes"]) == 300
    assert sum(command.json("predict m.npz t.csv --missing skip")["sizes"]) == 298
    assert "line 6: column 'region' has no value" in command.error(f"{FIT} --missing error")


def test_partial_gives_no_cluster_to_a_row_without_any_feature(command, table):
    table[2, "age"] = None
    table.write_csv("t.csv")
    text = command.text("fit t.csv -k 3 --columns age --missing partial --out o.csv")
    assert "measured by the columns that they have" in text
    assert pl.read_csv("o.csv").row(2)[-2:] == (None, None)
    command.text(FIT)
    assert "fitted with it" in command.error("predict m.npz t.csv --missing partial")


def test_places_still_take_their_means(command):
    Path("p.csv").write_text("lon,lat\n10,50\n12,\n14,52\n")
    found = command.json("fit p.csv -k 3 --missing mean")
    assert found["metric"] == "haversine"
    assert_allclose(sorted(found["centers"])[1], [51, 12])


@pytest.mark.parametrize("missing", ["skip", "partial"])
def test_streamed_rows_may_have_gaps(command, missing):
    whole, _, centers = groups(12_000)
    np.save("x", with_gaps(whole, 0.1))
    np.save("start", centers)
    line = f"fit x.npy --init start.npy --missing {missing} --trim 0.01"
    loaded = command.json(f"{line} --out loaded.npy")
    streamed = command.json(f"{line} --out streamed.npy --memory-limit 450kB")
    assert "streamed" in streamed["notes"][0]
    assert streamed["trimmed"]["size"] == loaded["trimmed"]["size"]
    assert_array_equal(np.load("streamed.npy"), np.load("loaded.npy"))


def test_power_is_suggested_only_where_it_would_help(command, table, rng):
    table[9, "age"] = 4500
    table.write_csv("t.csv")
    assert "--scale power" not in command.text(FIT)
    table.with_columns(spend=rng.lognormal(5, 1.2, 300)).write_csv("t.csv")
    assert "'spend' are skewed" in command.text(FIT)
    assert "skewed" not in command.text(f"{FIT} --scale power")
    assert_predict_agrees(command)


def test_a_typing_error_with_its_own_centre_has_the_largest_distance(command, table):
    table[9, "spend"] = 5e6
    table.write_csv("t.csv")
    text = command.text(FIT)
    assert "only 1 row (line 11). Its distance is to the nearest larger cluster" in text
    assert "add --trim 0.01" in text
    assert pl.read_csv("o.csv")["distance"].arg_max() == 9
    assert_predict_agrees(command)


def test_trimmed_rows_are_in_cluster_minus_one_with_their_distance(command, table):
    table[9, "spend"] = 5e6
    table.write_csv("t.csv")
    found = command.json(f"{FIT} --trim 0.01")
    written = pl.read_csv("o.csv")
    assert (found["n_rows_clustered"], found["trimmed"]["size"]) == (297, 3)
    assert min(found["sizes"]) > 95
    assert found["silhouette"] > 0.7
    assert written["cluster"][9] == -1
    assert_array_equal(written["cluster"] < 0, written["distance"] > found["trimmed"]["radius"])
    assert assert_predict_agrees(command)["trimmed"] == found["trimmed"]
    assert "Trimmed     3 rows (" in command.text(f"{FIT} --trim 0.01")
    assert "--trim 5.0 is not between" in command.error(f"{FIT} --trim 5")
