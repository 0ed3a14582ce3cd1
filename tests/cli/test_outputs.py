"""No output costs the user a file, and their text stays text."""

import csv
import io
import tracemalloc
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest

TABLE = "x,y\n1.5,2.5\n2.5,1.5\n9.5,9.1\n8.5,9.7\n"


def test_a_model_replaces_only_a_model(command):
    Path("b.csv").write_text(TABLE), Path("c.csv").write_text(TABLE)
    np.savez("other.npz", rows=np.ones(3))
    assert "no model" in command.error("fit -k 2 --model b.csv c.csv")
    assert "no model" in command.error("fit -k 2 --model other.npz c.csv")
    for k in (2, 3):
        command.text(f"fit -k {k} --model m.npz c.csv")
    assert command.json("predict m.npz c.csv --out o.npy")["n_clusters"] == 3


def test_no_output_replaces_the_starting_centres(command):
    Path("a.csv").write_text(TABLE)
    np.save("start.npy", [[0.0, 0.0], [9.0, 9.0]])
    assert "replace an input" in command.error("fit a.csv -k 2 --init start.npy --out start.npy")


def test_no_output_replaces_the_file_on_standard_input(command, monkeypatch):
    Path("a.csv").write_text(TABLE)
    with Path("a.csv").open() as file:
        monkeypatch.setattr("sys.stdin", file)
        assert "replace an input" in command.error("fit -k 2 --out a.csv")


def test_formulas_from_a_typed_file_stay_text(command):
    cells = ["=\n1+1", "+A1", "-A1*2", "@x", "-5", "-"]
    pl.DataFrame({"x": np.arange(6) / 3, "=SUM(1,2)": cells}).write_parquet("a.parquet")
    rows = csv.reader(io.StringIO(command.run("fit a.parquet -k 2 --out -").out))
    marked = ["'" + text for text in ["=SUM(1,2)", *cells[:4]]]
    assert [row[1] for row in rows] == [*marked, "-5", "-"]


def test_a_workbook_has_the_table_and_the_clusters(command):
    Path("a.csv").write_text(TABLE)
    report = command.json("fit a.csv -k 2 --out o.xlsx")
    book = openpyxl.load_workbook("o.xlsx")
    assert book.sheetnames == ["table", "clusters"]
    head, *rows = book["clusters"].values
    assert head == ("cluster", "size", "share", "x", "y")
    assert [row[:3] for row in rows] == [(0, 2, 0.5), (1, 2, 0.5)]
    assert [row[3:] for row in rows] == [pytest.approx(center) for center in report["centers"]]
    assert command.json("fit o.xlsx -k 2")["n_rows"] == 4


def test_a_styled_cell_far_from_the_table_costs_nothing(command, rng):
    book = openpyxl.Workbook()
    for row in [["x", "y"], *rng.random((20, 2)).tolist()]:
        book.active.append(row)
    book.active["Z100000"].font = openpyxl.styles.Font(bold=True)
    book.save("a.xlsx")
    assert peak_of(command, "fit a.xlsx -k 2 --out o.xlsx") < 20e6
    assert openpyxl.load_workbook("o.xlsx")["table"].dimensions == "A1:D21"


def test_an_array_is_held_once(command, rng):
    np.save("a.npy", rng.random((200_000, 128), np.float32))
    line = "fit a.npy -k 3 --max-iter 2 --init random --kernels fused --out o.npy"
    assert 100e6 < peak_of(command, line) < 190e6


def peak_of(command, line):
    command.text(line)  # loading code is not the job's memory
    tracemalloc.start()
    try:
        command.text(line)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
