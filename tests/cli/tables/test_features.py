import datetime
import io

import numpy as np
import polars as pl
import pytest

from gpukmeans.cli.tables import features
from gpukmeans.cli.tables.columns import Columns
from gpukmeans.cli.tables.reading import read_table
from gpukmeans.cli.tables.table import Hints

N = 30
SHUFFLED = np.random.default_rng(0).permutation(N)
SCATTERED = (SHUFFLED * 37 + 11) ** 2 % 9973
REPEATED = SHUFFLED % 7


def table_with(name, cells):
    return f"{name},x\n" + "".join(f"{cell},{i % 5}.5\n" for i, cell in enumerate(cells))


def parquet(**columns):
    file = io.BytesIO()
    pl.DataFrame(columns).write_parquet(file)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("CustomerID", SCATTERED, "id"),
        ("store_id", REPEATED, "id"),
        ("id", [f"{i}.0" for i in SCATTERED], "id"),
        ("id", [*SCATTERED[1:], "A17"], "id"),
        ("ZIP code", REPEATED + 90210, "id"),
        ("Invoice No.", SCATTERED, "id"),
        ("customer", range(1001, 1001 + N), "id"),
        ("customer", SHUFFLED + 1, "id"),
        ("customer", np.delete(np.arange(N + 3), [4, 9, 11]), "id"),
        ("", SCATTERED, "id"),
        ("Unnamed: 0", SCATTERED, "id"),
        ("place", [f"{i:05}" for i in SCATTERED], "code with leading zeros"),
        ("day", REPEATED + 20240101, "date"),
        ("joined", SCATTERED + 40_000, "date"),
        ("created_at", SCATTERED + 1.7e9, "date"),
        ("joined", [f"2024-01-{i + 1:02}" for i in SHUFFLED], "date"),
        ("joined", [f"{i + 1}.1.2024" for i in SHUFFLED], "date"),
        ("joined", [f"Jan {i + 1} 2024" for i in SHUFFLED], "date"),
        ("start", [f"9:{i:02}" for i in SHUFFLED], "date"),
        ("seat", [f"A{i}" for i in SHUFFLED], "text"),
        ("notes", [""] * N, "empty"),
        ("notes", ["NA"] * N, "empty"),
        ("cluster", REPEATED, "an earlier result"),
        ("CLIENTNUM", SCATTERED + 10**8, "id"),
        ("InvoiceNo", REPEATED + 536365, "id"),
        ("Ticket#", SCATTERED + 1000, "id"),
        ("contact", [f"+4670{i:07}" for i in SCATTERED], "id"),
        ("month", [f"{i + 1:02}.2024" for i in REPEATED], "date"),
        ("client_ip", [f"192.168.100.{100 + i}" for i in SHUFFLED], "id"),
        ("order number", REPEATED, None),
        ("calls_by_phone", REPEATED, None),
        ("lines_of_code", SCATTERED, None),
        ("orders per SKU", REPEATED, None),
        ("revenue_to_date", SCATTERED + 40_000, None),
        ("price_at", SCATTERED * 9 + 20_000, None),
        ("age", range(20, 20 + N), None),
        ("gdp_rank", SHUFFLED + 1, None),
        ("paid", SCATTERED, None),
        ("uv_index", REPEATED, None),
        ("room number", REPEATED, None),
        ("lipid id", SCATTERED / 7, None),
        ("time", SCATTERED * 100, None),
        ("income", np.sort(SCATTERED), None),
        ("hour", [f"{i:02}" for i in REPEATED], None),
        ("distance", SCATTERED, None),
    ],
)
def test_why_a_column_is_left_out(find, name, cells, reason):
    found = find(table_with(name, cells))
    assert list(found.left_out.values()) == [reason] * bool(reason)
    assert found.names[-1] == "x"


def test_a_small_example_and_an_only_column_keep_their_counting_numbers(find):
    assert find("x,y\n1,5\n2,3\n3,9\n4,1\n").names == ["x", "y"]
    assert find("".join(f"{i}\n" for i in range(N))).values.shape == (N, 1)


def test_an_earlier_result_is_left_out_but_a_measured_distance_is_not(find):
    found = find("distance,cluster,distance_2\n5.5,0,0.1\n7,1,0.2\n")
    assert found.names == ["distance"]


@pytest.mark.parametrize(
    ("wanted", "names"),
    [
        (["x2,id"], ["x2", "id"]),
        (["X 1", "x2"], ["x_1", "x2"]),
        (["x*"], ["x_1", "x2"]),
        (["2-3,1"], ["x_1", "x2", "id"]),
        (["a, b"], ["a, b"]),
    ],
)
def test_columns_by_name_wildcard_or_position(find, wanted, names):
    assert find('id,x_1,x2,"a, b"\n1,2,3,4\n2,4,9,1\n', wanted).names == names


def test_an_unknown_column_gets_a_suggestion(find):
    with pytest.raises(ValueError, match=r"no column 'spent'\. Did you mean 'spend'"):
        find("age,spend\n1,2\n3,4\n", ["spent"])


def test_a_table_without_measurements_says_what_it_has(find):
    with pytest.raises(ValueError, match=r"only 'id' \(id\), 'town' \(text\)"):
        find("id,town\n1,a\n2,b\n")


def test_a_model_finds_its_columns_by_name_whatever_they_look_like(read):
    columns = Columns(read("Spend,extra,age\n5.5,oops,1\n7,3,2\n8,4,3\n"), Hints())
    assert features.model_features(columns, ["age", "spend"]).values[0].tolist() == [1, 5.5]
    with pytest.raises(ValueError, match="lacks the model's column 'visits'"):
        features.model_features(columns, ["age", "visits"])


def test_parquet_types_decide(find):
    found = find(
        parquet(
            day=[datetime.date(2024, 1, 1)] * 2,
            member=[True, False],
            tags=[["a"], []],
            age=pl.Series([5, None], dtype=pl.UInt8),
            price=pl.Series(["1.25", "2.50"]).cast(pl.Decimal(5, 2)),
            typed=["1.5", "n/a"],
        )
    )
    assert found.left_out == {"day": "date", "member": "true/false", "tags": "text"}
    np.testing.assert_array_equal(found.values, [[5, 1.25, 1.5], [np.nan, 2.5, np.nan]])


@pytest.mark.parametrize("dtype", [pl.List(pl.Float32), pl.Array(pl.Float32, 2)])
def test_an_embedding_is_the_only_feature_and_keeps_its_precision(find, dtype):
    contents = parquet(words=[5, 9, 2], e=pl.Series([[1, 2], None, [3, None]], dtype=dtype))
    found = find(contents)
    assert (found.has_vectors, found.values.dtype, list(found.left_out)) == (True, "f4", ["words"])
    np.testing.assert_array_equal(found.values, [[1, 2], [np.nan, np.nan], [3, np.nan]])
    assert find(contents, ["words,e"]).names == ["words", "e[0]", "e[1]"]


def test_an_empty_list_is_a_missing_vector(find):
    assert np.isnan(find(parquet(e=[[1, 2], [], [3, 4]])).values[:, 0]).tolist() == [0, 1, 0]


def test_two_embeddings_need_a_choice(find):
    with pytest.raises(ValueError, match=r"vectors: a, b\. Choose one with --columns"):
        find(parquet(a=[[1.0], [2.0]], b=[[1.0], [2.0]]))


def test_an_empty_shard_is_noted(tmp_path):
    for name, text in {"a": "x,y\n", "b": "x,y\n1,2\n"}.items():
        (tmp_path / name).write_text(text)
    table = read_table([str(tmp_path / "a"), str(tmp_path / "b")], Hints())
    assert (table.cells.height, table.notes[0].endswith("no rows of data.")) == (1, True)


def test_shards_are_joined_by_name_and_errors_name_the_shard(tmp_path):
    texts = {"a.csv": "x,y\n1,2\n", "b.csv": "y,x\n4,3\n6,oops\n", "c.csv": "x,z\n1,2\n"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    a, b, c = (str(tmp_path / name) for name in texts)
    columns = Columns(read_table([a, b], Hints()), Hints())
    assert columns.values("y").to_list() == [2, 4, 6]
    with pytest.raises(ValueError, match=r"b\.csv, line 3: 'oops'"):
        columns.values("x")
    with pytest.raises(ValueError, match="only one of them has y, z"):
        read_table([a, c], Hints())


def test_a_pandas_index_in_parquet_is_an_id(find):
    pd = pytest.importorskip("pandas")
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame({"customer": SCATTERED, "x": REPEATED}).set_index("customer")
    assert find(frame.to_parquet()).left_out == {"customer": "id"}
