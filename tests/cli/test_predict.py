from pathlib import Path

import numpy as np
import polars as pl
import pytest

import gpukmeans as gk


@pytest.fixture
def fitted(command, customers):
    command.text("fit customers.csv -k 3 --seed 0 --model m.npz --out fitted.csv")
    return pl.read_csv("fitted.csv", infer_schema=False)


def test_the_fitted_file_gets_the_same_output(command, fitted):
    done = command.run("predict m.npz customers.csv")
    assert done.out == Path("fitted.csv").read_text("utf-8")
    assert "3 clusters" in done.err


def test_columns_are_found_by_name_and_scaled_as_in_the_fit(command, fitted):
    fitted[20:21].select("visits", extra=5, Spend="spend", age="age").write_csv("new.csv")
    found = command.json("predict m.npz new.csv --out o.csv")
    assert found["left_out"] == {"extra": "not in the model"}
    assert pl.read_csv("o.csv", infer_schema=False).row(0)[-2:] == fitted.row(20)[-2:]


def test_other_names_need_the_columns_flag(command, fitted):
    fitted.select(v="visits", a="age", s="spend").write_csv("new.csv")
    assert "lacks the model's column 'age'" in command.error("predict m.npz new.csv")
    assert "takes 3 features" in command.error("predict m.npz new.csv --columns a,s")
    command.text("predict m.npz new.csv --columns a,s,v --out o.npy")
    assert np.load("o.npy").tolist() == fitted["cluster"].cast(int).to_list()


def test_input_without_names_is_matched_by_order(command, customers, fitted):
    np.savetxt("new.txt", customers)
    np.save("new", customers)
    for name in ("new.txt", "new.npy"):
        command.text(f"predict m.npz {name} --out o.npy")
        assert np.load("o.npy").tolist() == fitted["cluster"].cast(int).to_list()


def test_a_model_of_some_of_an_arrays_columns_finds_them_again(command, customers):
    np.save("a", customers)
    command.text("fit a.npy -k 3 --exclude 1 --model m.npz --out fitted.csv")
    assert command.run("predict m.npz a.npy").out == Path("fitted.csv").read_text()


def test_a_filled_value_does_not_depend_on_the_other_new_rows(command, customers, fitted):
    Path("new.csv").write_text("age,spend,visits\n45,,3\n")
    command.text("predict m.npz new.csv --missing mean --out o.csv")
    expected = gk.load("m.npz").nearest(np.array([[45, customers[:, 1].mean(), 3]]))[1]
    assert pl.read_csv("o.csv")["distance"][0] == pytest.approx(expected.item())


def test_a_file_in_which_no_row_is_complete_is_still_written(command, fitted):
    Path("new.csv").write_text("age,spend,visits\n45,,3\n")
    assert command.run("predict m.npz new.csv").out.splitlines()[1:] == ["45,,3,,"]
    assert "lacks a value" in command.error("fit new.csv --columns age,spend")


def test_models_pass_between_python_and_the_command(command, customers, fitted):
    frame = pl.read_csv("customers.csv")
    assert list(gk.load("m.npz").predict(frame)) == fitted["cluster"].cast(int).to_list()
    vectors = pl.DataFrame({"doc": range(24), "e": customers})
    vectors.write_parquet("e.parquet")
    for X, name in ((customers, "customers.csv"), (vectors.select("e"), "e.parquet")):
        result = gk.fit(X, 3, random_state=0)
        result.save("python.npz")
        assert command.json(f"predict python.npz {name}")["sizes"] == result.sizes.tolist()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict customers.csv m.npz", "The model comes first"),
        ("predict fitted.csv customers.csv", "not a gpukmeans model"),
        ("predict absent.npz customers.csv", "absent.npz: No such file"),
        ("predict m.npz customers.csv --out m.npz", "would replace an input"),
        ("predict m.npz customers.csv --exclude age", "the model needs that column"),
    ],
)
def test_errors(command, fitted, line, message):
    assert message in command.error(line)


def test_cells_are_read_as_in_the_fit(command):
    Path("t.tsv").write_text("a\tb\n1.250\t1\n1.300\t-999\n9.100\t7\n9.200\t8\n1.100\t2\n")
    command.text("fit t.tsv -k 2 --na=-999 --decimal comma --model m.npz --out fitted.tsv")
    assert "As in the fit" in command.text("predict m.npz t.tsv --out again.tsv")
    assert Path("again.tsv").read_text() == Path("fitted.tsv").read_text()
    assert command.json("predict m.npz t.tsv --na=")["n_rows_missing"] == 0


def test_the_models_own_names_are_matched_in_any_order(command, customers):
    sizes = command.json("fit customers.csv -k 3 --model m.npz")["sizes"]
    assert command.json("predict m.npz customers.csv --columns visits,age,spend")["sizes"] == sizes


def test_the_decimal_mark_of_the_fit_settles_only_what_reads_two_ways(command):
    Path("t.tsv").write_text("a\tb\n1.250\t1,5\n1.300\t2\n9.100\t7,5\n9.200\t8\n")
    command.text("fit t.tsv -k 2 --model m.npz")
    for row in ("9.200\t8", "9200.0\t8.0"):
        Path("new.tsv").write_text(f"a\tb\n{row}\n")
        assert command.json("predict m.npz new.tsv")["mean_distance"] < 0.1
