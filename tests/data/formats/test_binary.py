import numpy as np
import pytest

from gpukmeans.data.formats import open_dataset


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f2", ">f4", "<f8", "g", "u1", ">i2", "<i8", "?"])
def test_any_real_npy_is_read(tmp_path, write, check_reads, rng, dtype, order):
    X = rng.integers(100, size=(500, 37)).astype(dtype, order=order)
    dataset = open_dataset(write(tmp_path / "a.npy", X))
    assert dataset.dtype.isnative
    check_reads(dataset, X)


def test_dtypes_are_promoted_without_loss(tmp_path, write):
    parts = [np.float16([[0.1]]), np.int32([[2**31 - 1]]), np.float32([[1e30]])]
    dataset = open_dataset([write(tmp_path / f"{i}.npy", part) for i, part in enumerate(parts)])
    assert [dataset.read(i, i + 1).item() for i in range(3)] == [part.item() for part in parts]


def test_empty_shards_decide_nothing(tmp_path, write):
    paths = [write(tmp_path / "a.npy", np.array([])), write(tmp_path / "b.npy", np.empty((0, 2)))]
    empty = open_dataset(paths)
    assert (np.asarray(empty).shape, empty.blocks(5)) == ((0, 2), [])
    write(tmp_path / "c.npy", np.ones((3, 2), np.float16))
    assert open_dataset(tmp_path).dtype == np.float16


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("a.npy", lambda data: data[:-13], "a.npy is truncated at row 8"),
        ("a.npy", lambda data: data[:30], "a.npy is damaged"),
        ("a.npy", lambda data: b"", "a.npy is damaged"),
        ("a.npy", lambda data: data.replace(b"}", b"("), "a.npy is damaged"),
        ("a.npy", lambda data: data.replace(b"(10,", b"(-1,"), "a.npy is damaged"),
        ("a.npy", lambda data: data * 2, "a.npy has 248 bytes after the 10 rows"),
        (
            "a.npy",
            lambda data: data.replace(b"10, 3), }" + b" " * 30, b"1" + b"0" * 31 + b", 3), }"),
            "a.npy is truncated at row 10",
        ),
        ("a.fvecs", lambda data: data[:-1], "a.fvecs is truncated at row 9"),
        ("a.fvecs", lambda data: b"\xff" * 4 + data, "Row 0 of a.fvecs claims -1"),
        ("a.bvecs", lambda data: b"text" + data, "a.bvecs is truncated at row 0"),
    ],
)
def test_a_damaged_file_is_refused_on_opening(tmp_path, write, name, damage, message):
    path = write(tmp_path / name, np.ones((10, 3), np.float32))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        open_dataset(path)


@pytest.mark.parametrize(
    "X", [np.ones(3), np.ones((2, 2, 2)), np.ones((2, 2), complex), np.ones((2, 2), object)]
)
def test_other_arrays_are_refused_by_name(tmp_path, write, X):
    with pytest.raises((TypeError, ValueError), match=r"a\.npy (has shape|holds)"):
        open_dataset(write(tmp_path / "a.npy", X))


def test_a_vector_of_another_dimension_is_named(tmp_path, write):
    path = write(tmp_path / "a.fvecs", np.ones((10, 3)))
    np.memmap(path, "<i4", "r+")[7 * 4] = 5
    with pytest.raises(ValueError, match=r"row 7 of a\.fvecs claims 5 values"):
        open_dataset(path).read(2, 10)
