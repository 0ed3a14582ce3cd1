import numpy as np
import pytest

from gpukmeans.data.formats import open_dataset


@pytest.fixture
def folder(tmp_path, write):
    for number in (10, 2, 1):
        write(tmp_path / "run[1]" / f"shard{number}.npy", np.array([[number]]))
    (tmp_path / "run[1]" / "_SUCCESS").touch()
    return tmp_path / "run[1]"


def values(path):
    return np.asarray(open_dataset(path)).ravel().tolist()


def test_patterns_and_folders_sort_naturally_and_lists_do_not(folder):
    for path in (folder, folder / "*", str(folder / "s*.npy"), folder.parent / "**"):
        assert values(path) == [1, 2, 10]
    assert values(set(folder.glob("*.npy"))) == [1, 2, 10]
    assert values([folder / "shard10.npy", folder / "shard?.npy"]) == [10, 1, 2]


def test_relative_paths_outlive_a_change_of_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)
    dataset = open_dataset("shard[12].npy")
    monkeypatch.chdir(folder.parent)
    assert dataset[:].tolist() == [[1], [2]]


def test_files_of_one_name_are_told_apart(tmp_path, write):
    for day in "ab":
        write(tmp_path / day / "x.npy", np.ones((2, 2)))
    assert open_dataset(tmp_path).locate(3).replace("\\", "/") == "row 1 of b/x.npy"


def test_what_cannot_be_opened_is_named(folder, write):
    with pytest.raises(FileNotFoundError, match=r"No file matches .*part\*"):
        open_dataset([folder, folder / "part*"])
    with pytest.raises(FileNotFoundError, match="No file matches ''"):
        open_dataset("")
    with pytest.raises(ValueError, match="empty list"):
        open_dataset([])
    with pytest.raises(TypeError, match="ndarray"):
        open_dataset(np.ones((2, 2)))
    with pytest.raises(ValueError, match="columns='x' is for Parquet"):
        open_dataset(folder, column="x")
    with pytest.raises(ValueError, match=r"Cannot read .*_SUCCESS"):
        open_dataset(folder / "_SUCCESS")
    write(folder / "shard3.npy", np.ones((1, 4)))
    with pytest.raises(ValueError, match=r"row 0 of shard3.npy has 4 values.*shard1.npy has 1"):
        open_dataset(folder)
    write(folder / "other.fvecs", np.ones((1, 1)))
    with pytest.raises(ValueError, match=r"holds \.fvecs and \.npy files"):
        open_dataset(folder)
