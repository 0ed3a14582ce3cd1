import datetime
import gzip

import numpy as np
import openpyxl
import polars as pl
import pytest

from gpukmeans.cli.tables import writing
from gpukmeans.cli.tables.table import typed_table


@pytest.fixture
def write(tmp_path):
    def write(table, name="o.csv", decimal="."):
        used = np.flatnonzero(table.is_data)
        labels, distances = np.arange(len(used)), np.full(len(used), 0.5)
        added = writing.results(labels, distances, used, table.cells.height)
        writing.write_table(str(tmp_path / name), table, added, added.clear, decimal)
        return (tmp_path / name).read_bytes()

    return write


def test_cells_and_names_stay_as_typed(read, write):
    table = read(',x, x ,t\n007,1.50, 1e3,"a,""b""\nc"\n008,2,NA,=1+1\nTotal,3.5,,\n')
    assert write(table).decode() == (
        ',x, x ,t,cluster,distance\n007,1.50, 1e3,"a,""b""\nc",0,0.5\n008,2,NA,=1+1,1,0.5\n'
        "Total,3.5,,,,\n"
    )


def test_a_european_file_stays_one(read, write):
    table = read("ort;x\r\nLeón à Besançon;1,5\r\n".encode("cp1252"))
    expected = "ort;x;cluster;distance\r\nLeón à Besançon;1,5;0;0,5\r\n"
    assert write(table, decimal=",") == expected.encode("cp1252")


def test_utf_16_becomes_utf_8_that_excel_recognises(read, write):
    expected = "ö,x,cluster,distance\né,1,0,0.5\n".encode("utf-8-sig")
    assert write(read("ö\tx\né\t1\n".encode("utf-16"))) == expected


def test_the_suffix_sets_the_delimiter_and_compression(read, write):
    table = read("1 2\n3 4\n")
    assert write(table, "o.txt").startswith(b"column_1\tcolumn_2\tcluster\tdistance\n1\t2\t0\t")
    assert gzip.decompress(write(table, "o.csv.gz")) == write(table)
    with pytest.raises(ValueError, match="end the name in"):
        writing.format_of("o.xls")


def test_existing_columns_are_never_replaced(read, write):
    lines = write(read("Cluster,distance\na,1\n")).splitlines()
    assert lines == [b"Cluster,distance,cluster_2,distance_2", b"a,1,0,0.5"]


def test_typed_columns_reach_every_format(write, tmp_path):
    moment = datetime.datetime(2024, 1, 2, tzinfo=datetime.UTC)
    cells = pl.DataFrame(
        {
            "text": ["=cmd()"],
            "id": [2**60 + 1],
            "e": [[1.5, 2.0]],
            "when": [moment],
            "took": [datetime.timedelta(hours=1)],
            "who": [{"a": 1}],
            "raw": [b"\x01"],
            "x": [float("nan")],
        }
    )
    table = typed_table(cells, "t")
    assert pl.read_parquet(write(table, "o.parquet")).drop("cluster", "distance").equals(cells)
    assert f"""'=cmd(),{2**60 + 1},"[1.5, 2.0]",2024-01-02T""" in write(table).decode()
    write(table, "o.xlsx")
    row = [cell.value for cell in openpyxl.load_workbook(tmp_path / "o.xlsx").active[2]]
    assert row[:4] == ["=cmd()", str(2**60 + 1), "[1.5, 2.0]", moment.isoformat()]
