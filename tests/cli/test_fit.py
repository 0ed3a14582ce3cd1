import csv
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import gpukmeans as gk
from gpukmeans.cli import options

FIT = "fit customers.csv -k 3 --seed 0"


def rows_of(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def edit(line, column, cell):
    rows = rows_of("customers.csv")
    rows[line - 1][column] = cell
    Path("customers.csv").write_text("".join(",".join(row) + "\n" for row in rows), "utf-8")


def test_the_figures_are_those_of_z_scored_columns(command, customers):
    found = command.json(FIT + " --out o.csv")
    out = rows_of("o.csv")
    assert [row[:5] for row in out] == rows_of("customers.csv")
    assert out[0][5:] == ["cluster", "distance"]
    labels, distances = np.array([row[5:] for row in out[1:]], float).T
    centers = np.array([customers[labels == c].mean(axis=0) for c in range(3)])
    gaps = (customers - centers[labels.astype(int)]) / customers.std(axis=0)
    assert (found["n_clusters"], sorted(found["sizes"])) == (3, [6, 8, 10])
    assert found["columns"] == ["age", "spend", "visits"]
    assert found["left_out"] == {"id": "id", "town": "text"}
    np.testing.assert_allclose(found["centers"], centers)
    np.testing.assert_allclose(distances, np.linalg.norm(gaps, axis=1))
    assert found["inertia"] == pytest.approx((gaps**2).sum())
    expected = gk.silhouette_score(customers / customers.std(axis=0), labels.astype(int))
    assert found["silhouette"] == pytest.approx(expected)


def test_the_report_says_what_was_decided(command, customers):
    report = command.text(FIT)
    for words in ("age, spend, visits", "id (id), town (text)", "z-scored", "41.7%", "converged"):
        assert words in report
    assert "Outliers" not in report


def test_one_column_is_reported_with_its_breaks(command, customers):
    values = [1_700_000_000 + value for value in (30.22, 0, 1, 10, 11.52)]
    Path("levels.csv").write_text("\n".join(map(str, ["level", *values])), "utf-8")
    assert "Breaks      1700000005.63, 1700000020.49\n" in command.text("fit levels.csv -k 3")
    assert command.json("fit levels.csv -k 3")["breaks"][0] == pytest.approx(
        1_700_000_005.63, abs=1e-5
    )
    assert command.json(FIT)["breaks"] is None


def test_k_is_chosen_by_default(command, customers):
    found = command.json("fit customers.csv")
    assert (found["n_clusters"], found["selection"]["ks"]) == (3, list(range(2, 11)))
    assert command.json("fit customers.csv -k 4,5")["selection"]["ks"] == [4, 5]


def test_the_usual_ks_shrink_to_the_distinct_rows(command):
    Path("t.csv").write_text("x\n" + "1.5\n" * 200 + "7\n9\n")
    assert command.json("fit t.csv")["selection"]["ks"] == [2, 3]
    Path("t.csv").write_text("x\n" + "1.5\n" * 5)
    assert "too few distinct rows" in command.error("fit t.csv")


def test_the_reported_seed_repeats_the_fit(command, customers):
    first = command.json("fit customers.csv -k 9")
    assert command.json(f"fit customers.csv -k 9 --seed {first['seed']}") == first


def test_flags_reach_fit(command, customers):
    flags = "--scale minmax --metric manhattan --init random --n-init 2 --no-refine --max-iter 2"
    found = command.json(f"fit customers.csv -k 6 --seed 4 {flags} --stop labels --empty keep")
    more = {"init": "random", "n_init": 2, "refine": False, "max_iter": 2, "stop": "labels"}
    expected = gk.fit(
        customers, 6, scale="minmax", metric="manhattan", empty="keep", random_state=4, **more
    )
    assert sorted(found["centers"]) == sorted(expected.centers.tolist())
    assert found["inertia"] == expected.inertia


def test_columns_can_be_chosen_excluded_or_weights(command, customers):
    assert command.json(FIT + " --columns visits,id")["columns"] == ["visits", "id"]
    assert command.json(FIT + " --exclude spend")["columns"] == ["age", "visits"]
    found = command.json("fit customers.csv -k 1 --weights visits")
    expected = np.average(customers[:, :2], axis=0, weights=customers[:, 2])
    np.testing.assert_allclose(found["centers"], [expected])
    edit(4, 4, "")
    assert "line 4" in command.error(FIT + " --weights visits")


def test_a_checkpoint_resumes_without_a_seed(command, customers, monkeypatch):
    def interrupt(step):
        raise KeyboardInterrupt

    line = "fit customers.csv -k 7 --checkpoint c.npz"
    monkeypatch.setattr(options, "_trace", interrupt)
    assert command.run(line + " --verbose").status == 130
    assert (
        command.json(line)["centers"] == command.json("fit customers.csv -k 7 --seed 0")["centers"]
    )
    assert "one number" in command.error("fit customers.csv --checkpoint c.npz")


def test_a_model_gives_starting_centres_and_k(command, customers):
    first = command.json("fit customers.csv -k 5 --tol 0 --model m.npz")
    again = command.json("fit customers.csv --init m.npz")
    np.testing.assert_allclose(again["centers"], first["centers"])


def test_rows_with_missing_values_are_kept_without_a_cluster(command, customers):
    edit(3, 3, "n/a")
    found = command.json(FIT + " --out o.csv")
    assert (found["n_rows"], found["n_rows_missing"], sum(found["sizes"])) == (24, 1, 23)
    assert [i for i, row in enumerate(rows_of("o.csv")) if row[5:] == ["", ""]] == [2]
    assert "1 row with missing values (1 in spend)" in command.text(FIT + " --out o.npy")
    assert np.flatnonzero(np.load("o.npy") < 0).tolist() == [1]
    assert "line 3: column 'spend'" in command.error(FIT + " --missing error")


def test_missing_values_can_be_filled(command, customers):
    edit(3, 3, "")
    found = command.json(FIT + " --missing mean --out o.csv")
    customers[1, 1] = np.nan
    expected = gk.fit(customers, 3, scale="zscore", missing="mean", random_state=0)
    assert found["inertia"] == pytest.approx(expected.inertia)
    assert rows_of("o.csv")[2][3] == ""


def test_a_cluster_of_outliers_is_pointed_out(command, customers):
    edit(9, 3, "870000")
    assert "has only 1 row (line 9)" in command.text(FIT)


def test_the_librarys_errors_give_the_files_line(command, customers):
    edit(3, 3, "")
    edit(9, 3, "1e200")
    assert "customers.csv, line 9, column 'spend'" in command.error(FIT + " --scale none")


def test_files_may_follow_flags(command, customers):
    assert command.json(FIT + " customers.csv")["n_rows"] == 48
    assert "--bogus. See gpukmeans fit --help" in command.error(FIT + " --bogus")


def test_verbose_traces_on_stderr(command, customers):
    done = command.run(FIT + " --verbose --json")
    assert done.err.startswith("iteration 1: inertia ")
    assert done.out == command.text(FIT + " --json")
    assert command.run("fit customers.csv --seed 0 --verbose").err == "k = 3:\n" + done.err


@pytest.mark.parametrize("k", [1, 24])
def test_a_fit_without_a_silhouette(command, customers, k):
    assert "not defined" in command.text(f"fit customers.csv -k {k}")


def test_a_table_on_stdout_sends_the_report_to_stderr(command, customers):
    done = command.run(FIT + " --out -")
    assert (len(done.out.splitlines()), done.err[:5]) == (25, "Input")


def test_a_labelled_file_can_be_clustered_again(command, customers):
    first = command.json(FIT + " --out o.csv")
    assert command.json("fit o.csv -k 3 --seed 0 --out p.csv")["inertia"] == first["inertia"]
    assert rows_of("p.csv")[0][5:] == ["cluster", "distance", "cluster_2", "distance_2"]


def test_arrays_are_not_scaled_and_shards_are_in_natural_order(command, customers):
    for name, part in zip(("s2", "s10"), np.split(customers, [10]), strict=True):
        np.save(name, part)
    found = command.json("fit s*.npy -k 3 --seed 0 --out o.parquet --keep *")
    expected, out = gk.fit(customers, 3, random_state=0), pl.read_parquet("o.parquet")
    assert (found["scale"], found["inertia"]) == (None, expected.inertia)
    ranks = np.argsort(np.argsort(-expected.sizes, stable=True))
    np.testing.assert_array_equal(out[:, :4], np.c_[customers, ranks[expected.labels]])
    assert command.json("fit s*.npy -k 3 --exclude 2")["columns"] == ["column_1", "column_3"]


@pytest.mark.parametrize("dtype", ["f2", ">f4", "u1"])
def test_a_one_dimensional_array_of_any_type(command, dtype):
    np.save("a", np.array([1, 2, 10, 11], dtype))
    assert sorted(command.json("fit a.npy -k 2 --out o.csv")["centers"]) == [[1.5], [10.5]]


def test_an_arrays_nan_is_a_missing_value(command, customers):
    customers[5, 0] = np.nan
    np.save("a", customers)
    assert command.json("fit a.npy -k 3")["missing_by_column"] == {"column_1": 1}


@pytest.fixture
def embeddings(command, rng):
    X = (rng.normal(size=(40_000, 8)) + 9 * rng.integers(3, size=(40_000, 1))).astype("f4")
    np.save("e", X)
    frame = pl.DataFrame({"doc": np.arange(len(X)), "e": X})
    for i, part in enumerate(frame.iter_slices(25_000)):
        part.write_parquet(f"e{i}.parquet")
    return X


@pytest.mark.parametrize("files", ["e.npy", "e*.parquet"])
def test_streaming_changes_no_label(command, embeddings, files):
    np.save("start", embeddings[:3])
    line = f"fit {files} --init start.npy"
    loaded = command.json(line + " --out loaded.npy")
    for out in ("o.csv", "o.parquet"):
        streamed = command.json(f"{line} --memory-limit 1MB --out {out}")
        table = pl.read_csv(out) if out == "o.csv" else pl.read_parquet(out)
        assert table[:, 0].to_list() == list(range(len(embeddings)))
        assert table["cluster"].to_list() == np.load("loaded.npy").tolist()
    assert "streamed" in streamed["notes"][0]
    assert (loaded["scale"], streamed["scale"]) == (None, None)
    assert streamed["silhouette"] == pytest.approx(loaded["silhouette"], abs=0.02)
    assert "--na needs" in command.error(f"{line} --memory-limit 1MB --na=0")


@pytest.mark.parametrize("line", [FIT, "choose-k customers.csv -k 2-4"])
def test_plots(command, customers, line):
    pytest.importorskip("matplotlib")
    command.text(line + " --plot p.svg")
    assert ("spend" if line == FIT else "ilhouette") in Path("p.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--out nowhere/o.csv", "create the folder"),
        ("--out .", "is a folder"),
        ("--out o.pdf", "end the name in .csv"),
        ("--out ./customers.csv", "would replace an input"),
        ("--model customers.csv", "would replace an input"),
        ("--out o.csv --model o.csv", "--out and --model are both"),
        ("--model -", "standard output"),
        ("--plot p.doc", "end the name in .png"),
        ("--device tpu", "--device tpu is unknown"),
    ],
)
def test_bad_outputs_and_devices_fail_before_the_input_is_read(command, flags, message):
    Path("customers.csv").touch()
    assert message in command.error(f"{FIT} {flags}")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv", "absent.csv: no such file"),
        ("fit .", "Give a glob, such as '*.csv'"),
        ("fit customers.csv -k 25", "-k 25 is more than the 24 rows"),
        ("fit customers.csv -k 0", "argument -k"),
        ("fit customers.csv -k 9-2", "rising range"),
        (FIT + " --tol -1", "--tol -1"),
        (FIT + " --strategy size", "--strategy belongs to --method hierarchical"),
        (FIT + " --method hierarchical --no-refine", "--refine cannot be used with --method"),
        ("fit customers.csv --method hierarchical", "Give one number with -k"),
        (FIT + " --init best", "--init best"),
        (FIT + " --memory-limit lots", "--memory-limit lots"),
        (FIT + " --exclude age,spend,visits", "no column of measurements"),
        (FIT + " --columns age --exclude age", "leaves none"),
        (FIT + " --encoding klingon", "not an encoding"),
        (FIT + " --delimiter ::", "not one ASCII character"),
        ("choose-k customers.csv -k 5", "nothing to compare"),
        ("", "COMMAND"),
    ],
)
def test_errors_are_one_line_in_the_commands_terms(command, customers, line, message):
    assert message in command.error(line)


def test_the_hierarchical_method(command, rng):
    X = rng.normal(size=(500, 4)).astype(np.float32)
    np.save("x.npy", X)
    found = command.json("fit x.npy -k 70 --method hierarchical --strategy size --seed 1 -o l.npy")
    expected = gk.fit_hierarchical(X, 70, strategy="size", random_state=1)
    np.testing.assert_array_equal(np.load("l.npy"), expected.labels)
    assert found["inertia"] == expected.inertia
