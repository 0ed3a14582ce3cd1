import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from gpukmeans.data.formats import Dataset, open_dataset

SUFFIXES = [".npy", ".fvecs", ".bvecs", ".parquet"]


@pytest.fixture(params=SUFFIXES)
def shards(request, tmp_path, write, rng):
    """A folder of uneven shards, some empty and one large enough to be mapped, and its rows."""
    X = rng.integers(256, size=(6000, 65)).astype(np.float32)
    for i, part in enumerate(np.split(X, [0, 1, 40, 40, 5000])):
        write(tmp_path / "set" / f"part{5 * i}{request.param}", part)
    return tmp_path / "set", X


def test_every_way_of_reading_gives_the_rows(shards, check_reads):
    folder, X = shards
    check_reads(open_dataset(folder), X)


def test_a_pickle_is_small_and_reads_the_same(shards, check_reads):
    folder, X = shards
    dataset = open_dataset(folder)
    dataset.read(50, 60)
    assert len(pickle.dumps(dataset)) < 5000
    check_reads(pickle.loads(pickle.dumps(dataset)), X)


def test_threads_read_at_once(shards):
    folder, X = shards
    dataset = open_dataset(folder)
    with ThreadPoolExecutor(4) as pool:
        blocks = list(pool.map(lambda block: dataset.read(*block), dataset.blocks(300)))
    assert np.array_equal(np.concatenate(blocks), X)


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs Linux")
def test_blocks_hold_no_descriptor_and_unmap_when_dropped(shards):
    folder, X = shards
    dataset = open_dataset(folder)
    view = dataset.read(40, 4900)[5:].T
    assert not any(folder in fd.resolve().parents for fd in Path("/proc/self/fd").iterdir())
    assert np.array_equal(view, X[45:4900].T)
    del view
    assert str(folder) not in Path("/proc/self/maps").read_text()


def test_a_shard_truncated_after_opening_is_an_error(shards):
    folder, _ = shards
    dataset = open_dataset(folder)
    victim = next(folder.glob("part20.*"))
    victim.write_bytes(victim.read_bytes()[:1000])
    for read in (lambda: dataset.read(40, 5000), lambda: dataset.take([4000])):
        with pytest.raises(OSError, match=r"part20\..* was truncated"):
            read()


def test_locate_names_the_file_and_its_row(shards):
    dataset = open_dataset(shards[0])
    assert dataset.locate(0).startswith("row 0 of part5.")
    assert dataset.locate(57).startswith("row 17 of part20.")
    assert repr(dataset).startswith("Dataset(6,000 rows, 65 columns, ")


def test_tiny_shards_share_a_block_and_large_ones_do_not(tmp_path, write):
    for i, rows in enumerate([3, 3, 3, 3, 1100, 1100, 3]):
        write(tmp_path / f"{i}.npy", np.zeros((rows, 1024), np.float32))
    dataset = open_dataset(tmp_path)
    assert dataset.blocks(5000) == [(0, 12), (12, 1112), (1112, 2212), (2212, 2215)]
    assert dataset.blocks(1000)[:3] == [(0, 12), (12, 562), (562, 1112)]


@pytest.mark.parametrize(
    "key",
    [*np.s_[:, 2:5, -3:, 5:2, ::-2, 4, -1], [3, 1, 3], np.s_[1:4, 1], (2, 1), ([1, 2], [0, 2])],
)
def test_indexing_is_numpys(key):
    X = np.arange(24).reshape(8, 3)
    assert np.array_equal(Dataset.of(X)[key], X[key])


def test_iterating_gives_rows():
    X = np.arange(24).reshape(8, 3)
    assert np.array_equal(list(Dataset.of(X)), X)


@pytest.mark.parametrize(
    "call",
    [
        lambda rows: rows.read(2, 9),
        lambda rows: rows.read(3, 2),
        lambda rows: rows.take([8]),
        lambda rows: rows.take([0.5]),
        lambda rows: rows.locate(8),
    ],
)
def test_rows_that_do_not_exist_are_refused(call):
    with pytest.raises(IndexError, match=r"[Rr]ow"):
        call(Dataset.of(np.zeros((8, 3))))
