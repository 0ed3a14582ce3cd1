import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

from gpukmeans.data.formats import Dataset, as_dataset

VIEWS = [np.s_[:], np.s_[1700:-5], np.s_[::-3], np.s_[:, 2:30:2]]


def resident(path):
    """Return the bytes of `path` that are mapped into this process."""
    found = re.findall(
        re.escape(str(path)) + r"\n.*?Rss: +(\d+)", Path("/proc/self/smaps").read_text(), re.S
    )
    return 1024 * sum(map(int, found))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("view", VIEWS)
def test_any_view_of_a_memmap_is_read_and_pickled(tmp_path, check_reads, rng, view, order):
    X = rng.random((3000, 40)).astype("f4")
    (tmp_path / "a").write_bytes(bytes(5000) + X.tobytes(order))
    dataset = as_dataset(np.memmap(tmp_path / "a", "f4", "r", 5000, X.shape, order)[view])
    check_reads(dataset, X[view])
    assert len(pickle.dumps(dataset)) < 1000
    check_reads(pickle.loads(pickle.dumps(dataset)), X[view])


@pytest.mark.skipif(not Path("/proc/self/smaps").exists(), reason="needs Linux")
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("mode", ["r", "r+"])
def test_reading_a_memmap_leaves_nothing_resident(tmp_path, write, mode, order):
    path = write(tmp_path / "a.npy", np.ones((40_000, 64), np.float32, order))
    dataset = as_dataset(np.load(path, mmap_mode=mode)[100:])
    assert sum(dataset.read(*block).sum() for block in dataset.blocks(3000)) == 39_900 * 64
    assert dataset.take(np.arange(0, 39_900, 100)).all()
    assert resident(path) == 0


@pytest.mark.parametrize("mode", ["r+", "c"])
def test_unsaved_changes_to_a_memmap_survive(tmp_path, write, mode):
    X = np.load(write(tmp_path / "a.npy", np.zeros((5000, 4))), mmap_mode=mode)
    X[:] = 7
    assert (np.asarray(as_dataset(X)) == 7).all()
    assert (X == 7).all()


def test_a_memmap_whose_file_was_replaced_keeps_its_rows(tmp_path, write):
    X = np.load(write(tmp_path / "a.npy", np.zeros((50, 4))), mmap_mode="r")
    assert as_dataset(X).locate(3) == "row 3 of a.npy"
    assert as_dataset(X[10:]).locate(3) == "row 3"
    write(tmp_path / "b.npy", np.ones((50, 4))).replace(tmp_path / "a.npy")
    assert not np.asarray(pickle.loads(pickle.dumps(as_dataset(X)))).any()


def test_a_truncated_memmap_is_an_error(tmp_path):
    dataset = as_dataset(np.memmap(tmp_path / "a", bfloat16, "w+", shape=(5000, 4)))
    assert dataset.read(0, 5000).dtype == bfloat16
    (tmp_path / "a").write_bytes(b"short")
    with pytest.raises(OSError, match="was truncated"):
        dataset.read(0, 5000)


@pytest.mark.parametrize("store", ["zarr", "hdf5", "chunked hdf5"])
def test_stores_are_read_by_chunk(tmp_path, check_reads, rng, store):
    X = rng.random((500, 6))
    if store == "zarr":
        array = pytest.importorskip("zarr").array(X, chunks=(128, 4), store=tmp_path / "a")
    else:
        file = pytest.importorskip("h5py").File(tmp_path / "a", "w")
        file.create_dataset("x", data=X, chunks=None if store == "hdf5" else (128, 4))
        file.close()
        array = type(file)(tmp_path / "a")["x"]
    dataset = pickle.loads(pickle.dumps(as_dataset(array)))
    check_reads(dataset, X)
    assert dataset.blocks(300)[0] == (0, 250 if store == "hdf5" else 256)


def test_rows_in_memory_are_no_dataset_unless_wrapped(tmp_path, check_reads):
    X = np.arange(24.0).reshape(8, 3)
    mapped = np.memmap(tmp_path / "a", mode="w+", shape=(2, 2, 2))
    for other in (X, X.tolist(), "a.npy", None, mapped, mapped[0].copy()):
        assert as_dataset(other) is None
    dataset = Dataset.of(X)
    assert as_dataset(dataset) is dataset
    assert np.shares_memory(dataset.read(1, 3), X)
    check_reads(dataset, X)
