import datetime
import decimal
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gpukmeans as gk
from gpukmeans.data.kinds import as_input, frames

MAKERS = {
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas-arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda columns: pl.from_arrow(pa.table(columns)),
    "arrow": pa.table,
    "batch": pa.record_batch,
}
RNG = np.random.default_rng(0)
COLUMNS = {"x": RNG.normal(size=60), "n": RNG.integers(9, size=60), "flag": RNG.random(60) < 0.5}
X = np.column_stack(list(COLUMNS.values()))
VECTORS = RNG.normal(size=(60, 4)).astype(np.float32)
FIXED = pa.FixedSizeListArray.from_arrays(VECTORS.ravel(), 4)


@pytest.fixture(params=MAKERS)
def make(request):
    return MAKERS[request.param]


def rows(frame):
    return as_input(frame).rows[0]


def test_a_frame_fits_as_its_array_does(make):
    result, expected = gk.fit(make(COLUMNS), 3, random_state=0), gk.fit(X, 3, random_state=0)
    assert result.columns == ("x", "n", "flag")
    assert type(result.labels) is type(result.centers) is np.ndarray
    np.testing.assert_array_equal(result.centers, expected.centers)


def test_queries_pick_columns_by_name(make, tmp_path):
    gk.fit(pd.DataFrame(COLUMNS), 3, random_state=0).save(tmp_path / "model.npz")
    model = gk.load(tmp_path / "model.npz")
    shuffled = make({"note": ["a"] * 60} | dict(reversed(COLUMNS.items())))
    np.testing.assert_array_equal(model.transform(shuffled), model.transform(X))
    with pytest.raises(ValueError, match="no column 'n'"):
        model.predict(make({"x": [1.0], "flag": [True]}))


@pytest.mark.parametrize(
    "values",
    [
        ["1", "2"],
        [datetime.date(2020, 1, 1)] * 2,
        [datetime.datetime(2020, 1, 1)] * 2,
        [datetime.timedelta(1)] * 2,
        [["a"], ["b"]],
        [[1.0], [1.0, 2.0]],
        [[[1.0]], [[2.0]]],
        [{"a": 1}, {"a": 2}],
    ],
)
def test_a_column_of_other_things_is_named(make, values):
    with pytest.raises(TypeError, match="Column 'bad' of X"):
        gk.fit(make({"x": [0.5, 1.5], "bad": values}), 1)


@pytest.mark.parametrize("value", [1, 1.5, True, [1.0, 2.0]])
def test_a_null_is_named(make, value):
    with pytest.raises(ValueError, match="row 1, column 'gap"):
        gk.fit(make({"x": [0.5, 1.5, 2.5], "gap": [value, None, value]}), 1)


def test_a_null_inside_a_list_is_named(make):
    with pytest.raises(ValueError, match=r"row 1, column 'v\[1\]'"):
        gk.fit(make({"x": [0.5, 1.5], "v": [[1, 2], [3, None]]}), 1)


@pytest.mark.parametrize("shape", ["rows", "columns"])
def test_an_empty_frame_is_refused(shape):
    frame = pd.DataFrame(COLUMNS)
    with pytest.raises(ValueError, match=f"X has no {shape}"):
        gk.fit(frame[:0] if shape == "rows" else frame[[]], 1)


def test_decimals_and_numbers_kept_as_objects(make):
    frame = make({"price": [decimal.Decimal("1.25"), decimal.Decimal("2.50")], "n": [1, 2]})
    assert rows(frame).tolist() == [[1.25, 1], [2.5, 2]]
    with pytest.raises(TypeError, match="'a'"):
        rows(pd.DataFrame({"a": [1.0] * 200 + ["2"]}))


@pytest.mark.parametrize(
    "frame",
    [
        pa.table({"v": FIXED}),
        pa.table({"v": pa.chunked_array([FIXED[:7], FIXED[7:]])}),
        pa.table({"v": pa.FixedShapeTensorArray.from_numpy_ndarray(VECTORS)}),
        pa.table({"v": list(VECTORS)}),
        pl.DataFrame({"v": VECTORS}),
        pl.DataFrame({"v": VECTORS}).cast(pl.List(pl.Float32)),
        pl.Series("v", VECTORS),
        pd.DataFrame({"v": list(VECTORS)}),
        pd.Series(list(VECTORS), name="v"),
        MAKERS["pandas-arrow"]({"v": FIXED}),
    ],
)
def test_an_embedding_column(frame):
    np.testing.assert_array_equal(rows(frame), VECTORS, strict=True)
    result = gk.fit(frame, 3, random_state=0)
    assert result.columns == ("v[0]", "v[1]", "v[2]", "v[3]")
    np.testing.assert_array_equal(result.predict(pa.table(COLUMNS | {"v": FIXED})), result.labels)
    with pytest.raises(ValueError, match=r"2 values a row .* 4 are needed"):
        result.predict(pa.table({"v": [[1.0, 2.0]]}))


def test_slabs_join_up(make, monkeypatch):
    for size, value in {"SLAB_VALUES": 200, "PIECE_VALUES": 1, "PIECE_ROWS": 7}.items():
        monkeypatch.setattr(frames, size, value)
    np.testing.assert_array_equal(rows(make({"x": COLUMNS["x"], "n": COLUMNS["n"]})), X[:, :2])
    frame = make({"v": list(VECTORS)} | COLUMNS)
    np.testing.assert_array_equal(rows(frame), np.hstack([VECTORS, X]))
    gaps = rows(make(COLUMNS | {"gap": [True] * 59 + [None]}))[:, -1]
    np.testing.assert_array_equal(gaps, [1] * 59 + [np.nan])


def test_what_is_already_an_array_is_not_copied():
    for array in (X, np.zeros((10**5, 3))):
        assert np.shares_memory(rows(pd.DataFrame(array, copy=False)), array)
    assert np.shares_memory(rows(pa.table({"v": FIXED[5:]})), VECTORS)


@pytest.mark.parametrize("dtype", ["int64", "Int64"])
def test_there_is_one_copy_at_most(monkeypatch, dtype):
    monkeypatch.setattr(frames, "PIECE_VALUES", 2**14)
    monkeypatch.setattr(frames, "SLAB_VALUES", 2**14)
    frame = pd.DataFrame({j: np.arange(10**5) / (j + 2) for j in range(4)}).assign(n=1)
    frame = frame.astype({"n": dtype})
    rows(frame[:9])
    tracemalloc.start()
    size = rows(frame).nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * size


def test_names_that_repeat_or_are_not_text():
    frame = pd.DataFrame(COLUMNS).set_axis([7, ("a", 1), 7], axis=1)
    result = gk.fit(frame, 3, random_state=0)
    assert result.columns == ("7", "('a', 1)", "7")
    np.testing.assert_array_equal(result.predict(frame.iloc[:, [1, 0, 2]]), result.labels)
    with pytest.raises(ValueError, match="1 columns named '7'"):
        result.predict(frame.iloc[:, :2])


def test_weights_as_a_series_and_centres_as_a_frame(make):
    start = make({name: values[:3] for name, values in reversed(COLUMNS.items())})
    frame = make(COLUMNS)
    result = gk.fit(frame, 3, init=start, sample_weight=frame["n"])
    expected = gk.fit(X, 3, init=X[:3], sample_weight=COLUMNS["n"])
    np.testing.assert_array_equal(result.centers, expected.centers)


def test_integers_wider_than_numpys():
    assert rows(pl.DataFrame({"n": [1, 2]}).cast(pl.Int128)).tolist() == [[1], [2]]


def test_a_lazy_frame_is_refused():
    with pytest.raises(TypeError, match=r"X\.collect\(\)"):
        gk.fit(pl.LazyFrame(COLUMNS), 2)


@pytest.mark.parametrize("convert", [lambda table: table, pl.from_arrow])
def test_the_index_that_pandas_leaves_in_arrow_is_no_feature(convert):
    frame = pd.DataFrame({"a": [0.0, 1.0, 9.0]}, index=[70, 3, 41])
    assert as_input(convert(pa.Table.from_pandas(frame))).columns == ("a",)
