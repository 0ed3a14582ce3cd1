from decimal import Decimal

import numpy as np
import pytest

from gpukmeans.data.formats import open_dataset, parquet

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")


@pytest.fixture
def table(tmp_path):
    def save(name="a.parquet", /, **columns):
        pq.write_table(pa.table(columns), tmp_path / name, row_group_size=3)
        return tmp_path / name

    return save


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8"])
@pytest.mark.parametrize("layout", ["list", "large", "fixed", "tensor"])
def test_a_list_column_keeps_its_dtype(table, check_reads, rng, layout, dtype):
    X = rng.integers(100, size=(20, 4)).astype(dtype)
    vectors = pa.FixedSizeListArray.from_arrays(pa.array(X.ravel()), 4)
    if layout == "tensor":
        vectors = pa.FixedShapeTensorArray.from_numpy_ndarray(X)
    elif layout != "fixed":
        vectors = vectors.cast(
            (pa.list_ if layout == "list" else pa.large_list)(vectors.type.value_type)
        )
    dataset = open_dataset(table(meta=[{"a": 1, "b": 2}] * 20, tags=[["x"]] * 20, v=vectors))
    assert (dataset.dtype, dataset.columns) == (dtype, None)
    assert dataset.blocks(7)[:2] == [(0, 6), (6, 12)]
    check_reads(dataset, X)


def test_numeric_columns_are_matched_by_name(table, tmp_path):
    table("0.parquet", text=[])
    table("1.parquet", x=[1], text=["a"], y=[Decimal("0.3")], flag=[True])
    table("2.parquet", flag=[False], y=[2.5], x=[4])
    dataset = open_dataset(tmp_path)
    assert dataset.columns == ("x", "y", "flag")
    assert dataset[:].tolist() == [[1, 0.3, 1], [4, 2.5, 0]]
    assert open_dataset(tmp_path, ["y", "x"])[:].tolist() == [[0.3, 1], [2.5, 4]]
    table("3.parquet", flag=[False], y=[2.5], z=[4])
    with pytest.raises(ValueError, match=r"3\.parquet and 1\.parquet .* 'x', 'z'"):
        open_dataset(tmp_path)


def test_a_pandas_index_is_no_feature(tmp_path):
    pd = pytest.importorskip("pandas")
    pd.DataFrame({"x": [1.0, 2.0, 3.0]}, index=[7, 3, 9]).to_parquet(tmp_path / "a.parquet")
    assert open_dataset(tmp_path).columns == ("x",)


@pytest.mark.parametrize(
    ("columns", "column", "message"),
    [
        ({"u": [[1]], "v": [[2]]}, None, "several list columns: 'u', 'v'"),
        ({"user_id": [1], "x": [2]}, None, "'user_id' of a.parquet looks like an identifier"),
        ({"t": ["a"]}, None, "no numeric column"),
        ({"t": ["a"]}, "t", "'t' of a.parquet holds string"),
        ({"x": [1]}, "y", "no columns named 'y'. Choose from: 'x'"),
        ({"x": [1], "v": [[2]]}, ["x", "v"], "cannot be joined"),
        ({"x": [1]}, [], "names no columns"),
        ({"x": [1]}, ["x", "x"], "repeats a name"),
        ({"x": [1, 2, 3, 4, None]}, None, "'x' has a null at row 4 of a.parquet"),
        ({"v": [[1, 2]] * 4 + [None]}, None, "'v' has a null at row 4 of a.parquet"),
        ({"v": [None, [1, 2], [1, 2]]}, None, "'v' has a null at row 0 of a.parquet"),
        ({"v": [[1, 2]] * 4 + [[1, None]]}, None, "'v' has a null at row 4 of a.parquet"),
        ({"v": [[1, 2]] * 3 + [[1], [1, 2, 3]]}, None, "1 values at row 3 of a.parquet"),
        ({"v": [[1, 2], [1, 2], [1, 2, 3]]}, None, "3 values at row 2 of a.parquet"),
        ({"v": [[1, 2], [1, 2], [1, 2, 3, 4, 5]]}, None, "5 values at row 2 of a.parquet"),
    ],
)
def test_unusable_columns_are_named(table, columns, column, message):
    with pytest.raises((TypeError, ValueError), match=message):
        np.asarray(open_dataset(table(**columns), column))


def test_damage_is_named(tmp_path, write, rng):
    path = write(tmp_path / "a.parquet", rng.random((500, 8)), write_page_checksum=True)
    data = path.read_bytes()
    path.write_bytes(data[:-20])
    with pytest.raises(ValueError, match=r"a\.parquet is truncated"):
        open_dataset(path)
    path.write_bytes(data[:9000] + bytes(100) + data[9100:])
    with pytest.raises(ValueError, match=r"a\.parquet is .*damaged.* at row 0"):
        open_dataset(path).read(0, 500)


def test_a_footer_that_miscounts_its_rows_is_refused(table):
    path = table(x=[0.5] * 47)
    count = b"\x16\x5e"  # Thrift's form of the next field, an int64 of 47
    path.write_bytes(path.read_bytes().replace(count + b"\x19", b"\x16\x7e\x19"))
    with pytest.raises(ValueError, match="claims 63 rows, and its groups 47"):
        open_dataset(path)


def test_a_huge_row_group_is_decoded_once_in_little_memory(tmp_path, write, rng, monkeypatch):
    X = rng.random((60_000, 32))
    path = write(tmp_path / "a.parquet", X, data_page_size=2**16, use_dictionary=False)
    monkeypatch.setattr(parquet, "BATCH_VALUES", 2**14)
    dataset, sizes, read = open_dataset(path), [], parquet._Unheld.read
    monkeypatch.setattr(parquet._Unheld, "read", lambda f, n: sizes.append(n) or read(f, n))
    before = pa.total_allocated_bytes()
    for start, stop in dataset.blocks(1500):
        assert np.array_equal(dataset.read(start, stop), X[start:stop])
        assert pa.total_allocated_bytes() - before < X.nbytes / 8
    assert sum(sizes) < 1.1 * path.stat().st_size


def test_damaged_pandas_metadata_names_the_file(tmp_path):
    damaged = pa.table({"x": [1.0]}).replace_schema_metadata({"pandas": "{oops"})
    pq.write_table(damaged, tmp_path / "a.parquet")
    with pytest.raises(ValueError, match=r"a\.parquet is truncated, damaged"):
        open_dataset(tmp_path / "a.parquet")
