"""HDF5, .fbin and Spark's vectors, and files of any format that change while they are in use."""

import os
from pathlib import Path

import numpy as np
import pytest

import gpukmeans as gk

h5py = pytest.importorskip("h5py")
pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")


def write(path, X):
    if path.suffix == ".npy":
        np.save(path, X)
    elif path.suffix == ".parquet":
        pq.write_table(pa.table({"v": X.tolist()}), path, compression="none", use_dictionary=False)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["group/rows"], file["names"] = X, np.arange(len(X))
    else:
        path.write_bytes(np.array(X.shape, "<u4").tobytes() + X.tobytes())


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("a.fbin", "f4"), ("a.f16bin", "f2"), ("a.u8bin", "u1"), ("a.i8bin", "i1"), ("a.h5", "f8")],
)
def test_the_rows_come_back(tmp_path, rng, name, dtype):
    X = rng.integers(0, 100, (50, 7)).astype(dtype)
    write(path := tmp_path / name, X)
    data = gk.open_dataset(tmp_path)
    np.testing.assert_array_equal(np.asarray(data), X, strict=True)
    np.testing.assert_array_equal(data.take([49, 3, 3]), X[[49, 3, 3]])
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match=f"{name} is truncated"):
        gk.open_dataset(path)


def test_dense_and_sparse_vectors_of_spark(tmp_path):
    lists = {"indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
    vectors = [
        {"type": 1, "values": [1.0, 2.0, 3.0]},
        {"type": 0, "size": 3, "indices": [2], "values": [7.0]},
        {"type": 0, "size": 3, "indices": [], "values": []},
    ]
    column = pa.array(vectors, pa.struct({"type": pa.int8(), "size": pa.int32()} | lists))
    pq.write_table(pa.table({"label": [0.0, 1.0, 0.0], "features": column}), tmp_path / "a.parquet")
    assert np.asarray(gk.open_dataset(tmp_path)).tolist() == [[1, 2, 3], [0, 0, 7], [0, 0, 0]]


@pytest.mark.parametrize("name", ["x.npy", "x.fbin", "x.h5", "x.parquet"])
@pytest.mark.parametrize("change", ["replaced", "rewritten", "cut"])
def test_a_file_that_changes_during_a_fit_is_named(tmp_path, rng, name, change):
    X = rng.random((20_000, 16), np.float32)
    write(path := tmp_path / name, X)
    os.utime(path, (0, 0))  # a coarse clock must not hide the rewrite

    def meddle(_):
        other = tmp_path / ("y" + name) if change == "replaced" else path
        write(other, X[:10] if change == "cut" else X[::-1].copy())
        Path(other).replace(path)

    with pytest.raises(OSError, match=name):
        gk.fit(gk.open_dataset(path), 5, init=X[:5], memory_limit="500kB", callback=meddle)
