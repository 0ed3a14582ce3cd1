"""The command describes and numbers its clusters, and writes the columns that are wanted."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import gpukmeans as gk

FIT = "fit shop.csv -k 3 --seed 0"


@pytest.fixture
def shop(command, rng):
    kind = np.repeat([0, 1, 2], [20, 60, 40])
    table = pl.DataFrame(
        {
            "name": [f"n{i}" for i in range(120)],
            "spend": rng.normal(np.take([900, 100, 400], kind), 9).round(2),
            "visits": np.take([2, 20, 8], kind) + rng.integers(2, size=120),
            "region": np.where(np.arange(120) % 5, np.take(["North", "East", "West"], kind), "n/a"),
            "member": np.where((kind == 2) | (np.arange(120) % 9 == 0), "yes", "no"),
        }
    )
    table[0, "spend"] = None
    table.write_csv("shop.csv")
    return table


def test_each_cluster_is_described_also_by_columns_that_are_no_features(command, shop):
    found = command.json(FIT)
    assert found["sizes"] == [60, 40, 19]
    assert [set(line.split(", ")) for line in found["descriptions"]] == [
        {"low spend", "many visits", "all East", "member mostly no"},
        {"high spend", "few visits", "all West", "member all yes"},
        {"high spend", "few visits", "all North", "member mostly no"},
    ]
    assert set(found["commonest_values"]) == {"region", "member"}
    assert found["commonest_values"]["member"][0] == {"value": "no", "share": 54 / 60}
    assert f"      2  {found['descriptions'][2]}\n" in command.text(FIT)


@pytest.mark.parametrize("flags", ["-k 3", "-k 6 --seed 1", "-k 2-5", "-k 5 --metric manhattan"])
def test_report_output_and_model_agree_on_numbers_from_the_largest(command, shop, flags):
    found = command.json(f"{FIT} {flags} --out o.csv --model m.npz")
    model = gk.load("m.npz")
    labels = pl.read_csv("o.csv")["cluster"].drop_nulls().to_list()
    assert found["sizes"] == sorted(found["sizes"], reverse=True)
    assert found["sizes"] == np.bincount(labels).tolist() == model.sizes.tolist()
    assert found["centers"] == model.centers.tolist()
    assert model.predict(shop[1:]).tolist() == labels == model.labels[model.labels >= 0].tolist()


def test_a_row_that_ties_gets_the_lower_new_number(command):
    Path("t.csv").write_text("x\n0\n0\n0\n2\n4\n4\n4\n4\n4\n")
    for seed in range(6):
        command.text(f"fit t.csv -k 2 --seed {seed} --scale none --metric manhattan -o o.npy")
        assert np.load("o.npy").tolist() == [1, 1, 1, 0, 0, 0, 0, 0, 0]


def test_given_centres_keep_their_numbers(command, shop):
    np.save("start", [[900, 2], [100, 20], [400, 8]])
    assert command.json("fit shop.csv --init start.npy")["sizes"] == [19, 60, 40]


def test_the_profile_is_drawn(command, shop, rng):
    pytest.importorskip("matplotlib")
    command.text(FIT + " --plot-profile p.svg")
    assert "North" in Path("p.svg").read_text("utf-8")
    assert "--plot-profile p.doc: end the name" in command.error(FIT + " --plot-profile p.doc")
    np.save("a", rng.normal(size=(9, 2)))
    assert "not vectors" in command.error("fit a.npy -k 2 --plot-profile q.png")


def test_predict_warns_of_a_changed_unit(command, shop):
    command.text(FIT + " --model m.npz")
    assert command.json("predict m.npz shop.csv")["drift"] is None
    shop.with_columns(pl.col("spend") * 100).write_csv("cents.csv")
    done = command.run("predict m.npz cents.csv --out o.csv")
    assert (done.status, done.err.count("\n")) == (0, 1)
    assert done.err.startswith("gpukmeans: warning: The input lies far")
    assert "column 'spend'" in done.err


def test_one_cloud_is_said_to_have_no_clusters(command, rng):
    np.save("a", rng.normal(size=(400, 2)))
    assert "show no clusters" in command.text("fit a.npy -k 2-5 --seed 0")
    assert command.json("choose-k a.npy -k 2-5 --seed 0")["shows_clusters"] is False


def test_keep_picks_and_orders_the_columns(command, shop):
    command.text(FIT + " --model m.npz --out o.csv --keep region,na*")
    command.text("predict m.npz shop.csv --out p.xlsx --keep 1")
    assert pl.read_csv("o.csv").columns == ["region", "name", "cluster", "distance"]
    assert pl.read_csv("o.csv")["name"].equals(shop["name"])
    assert command.json("fit p.xlsx -k 1 --sheet table --columns distance")["left_out"].keys() == {
        "name",
        "cluster",
    }
    assert "Did you mean 'name'" in command.error(FIT + " --out q.csv --keep nam")
    for flags in ("", "--out q.npy"):
        assert "--keep chooses the columns of --out" in command.error(f"{FIT} --keep name {flags}")


@pytest.fixture
def vectors(command, rng):
    group = rng.integers(2, size=12_000)
    X = (rng.normal(size=(12_000, 8)) + 9 * group[:, None]).astype("f4")
    np.save("e", X)
    table = {"doc": np.arange(12_000), "e": X, "language": np.take(["Dutch", "Thai"], group)}
    pl.DataFrame(table).write_parquet("e.parquet")
    return X


@pytest.mark.parametrize("limit", ["", "--memory-limit 350kB"])
@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ("e.parquet -o o.parquet", ["doc", "language"]),
        ("e.parquet -o o.csv", ["doc", "language"]),
        ("e.parquet -o o.parquet --keep doc", ["doc"]),
        ("e.parquet -o o.parquet --keep *", ["doc", "e", "language"]),
        ("e.npy -o o.parquet", ["row"]),
    ],
)
def test_vectors_are_left_out_unless_asked_whatever_the_size(command, vectors, flags, kept, limit):
    found = command.json(f"fit {flags} -k 2 --seed 0 {limit}")
    out = pl.read_csv("o.csv") if "csv" in flags else pl.read_parquet("o.parquet")
    notes = " ".join(found["notes"])
    assert ("streamed" in notes) == bool(limit)
    assert ("--keep '*'" in notes) == ("e" not in kept)
    assert out.columns == [*kept, "cluster", "distance"]
    assert out[:, 0].to_list() == list(range(len(vectors)))
    assert sorted(found["descriptions"] or []) == ["all Dutch", "all Thai"] * ("row" not in kept)


def test_streamed_vectors_go_only_to_parquet(command, vectors):
    for flags in ("e.parquet -o o.csv", "e.npy -o o.parquet"):
        assert "--keep names streamed" in command.error(
            f"fit {flags} --memory-limit 350kB --keep *"
        )


def test_a_model_of_given_centres_fills_gaps_with_their_mean(command):
    gk.Clustering.from_centers(pl.DataFrame({"a": [0.0, 8.0], "b": [0.0, 2.0]})).save("m.npz")
    Path("t.csv").write_text("b,a\n2,\n0,1\n")
    assert command.json("predict m.npz t.csv --missing mean")["sizes"] == [1, 1]


def test_categories_gaps_and_trimmed_rows_are_described(command, shop):
    flags = "--columns spend,visits,region --missing partial --scale power --trim 0.02"
    found = command.json(f"{FIT} {flags} --model m.npz --out o.csv")
    labels = pl.read_csv("o.csv")["cluster"].to_numpy()
    assert np.bincount(labels + 1).tolist() == [2, *found["sizes"]]
    assert found["sizes"] == sorted(found["sizes"], reverse=True)
    assert {"all East", "low spend", "many visits"} < set(found["descriptions"][0].split(", "))
    assert pl.read_csv("o.csv").columns == [*shop.columns, "cluster", "distance"]
    shop.with_columns(pl.col("spend") * 100).write_csv("cents.csv")
    assert command.run("predict m.npz cents.csv --json").err.count("warning") == 1
