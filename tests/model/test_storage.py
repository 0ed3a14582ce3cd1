import os
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpukmeans as gk
from tests.support.backends import COMPILED, host, only
from tests.support.cases import mixture
from tests.support.checks import assert_same_bits

X = mixture(60, 3, 4).X


@pytest.fixture
def model():
    return gk.fit(X, 4, random_state=0)


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, **changes):
    with np.load(path) as archive:
        arrays = dict(archive) | changes
    with path.open("wb") as file:
        np.savez(file, **{name: array for name, array in arrays.items() if array is not None})


@only(*COMPILED)
@pytest.mark.parametrize("rows", [X, np.float64(X), np.stack([X, -X])], ids=["f4", "f8", "batch"])
def test_save_and_pickle_give_back_a_numpy_model(backend, rows, tmp_path):
    model = backend.fit(rows, 4)
    model.save(str(tmp_path / "model.gk"))
    assert [file.name for file in tmp_path.iterdir()] == ["model.gk"]
    for copy in (gk.load(tmp_path / "model.gk"), pickle.loads(pickle.dumps(model))):
        assert type(copy.centers) is np.ndarray
        assert type(copy.inertia) is type(model.inertia)
        assert_same_bits(copy, model)
        assert_array_equal(copy.predict(rows), host(model.labels))


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99])
def test_a_truncated_file_is_refused(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=r"damaged.*save the model again"):
        gk.load(path)


def test_a_flipped_byte_never_gives_a_different_model(model, path):
    original, refused = path.read_bytes(), 0
    for i in range(0, len(original), 7):
        path.write_bytes(original[:i] + bytes([original[i] ^ 0x55]) + original[i + 1 :])
        try:
            loaded = gk.load(path)
        except ValueError:
            refused += 1
        else:
            assert_same_bits(loaded, model)
    assert refused > len(original) // 14


@pytest.mark.parametrize(
    "changes",
    [
        {"gpukmeans_format": None},
        {"gpukmeans_format": 0},
        {"centers": None},
        {"centers": np.full((4, 3), np.nan)},
        {"centers": np.zeros((4, 3), object)},
        {"labels": np.full(60, 4, np.int32)},
        {"sizes": np.zeros(5, np.int64)},
        {"inertia": np.zeros(2)},
        {"history": np.zeros((2, 2))},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_inconsistent_contents_are_refused(path, changes):
    rewrite(path, **changes)
    with pytest.raises(ValueError, match="damaged"):
        gk.load(path)


def test_a_damaged_directory_cannot_hide_the_optional_arrays(path):
    gk.fit(X, 4, metric="cosine", scale="zscore").save(path)
    damaged = bytearray(path.read_bytes())
    damaged[damaged.rindex(b"history.npy") - 13] ^= 1  # the length of that entry's comment
    path.write_bytes(damaged)
    with pytest.raises(ValueError, match="damaged"):
        gk.load(path)


def test_a_model_of_format_1_opens(tmp_path):
    np.savez(
        tmp_path / "old.npz",
        gpukmeans_format=1,
        centers=np.float32([[0.5], [10.5]]),
        labels=np.int32([0, 0, 1, 1]),
        inertia=1.0,
        sizes=np.int64([2, 2]),
        n_iter=np.int64(1),
        converged=True,
        history=[[1.0, 0.5, 4.0]],
    )
    model = gk.load(tmp_path / "old.npz")
    assert (model.metric, model.scale, model.history[0].moved) == ("euclidean", None, 4)
    assert model.predict([[5.0], [6.0]]).tolist() == [0, 1]


def test_a_pickle_is_not_a_model_file(model, path):
    path.write_bytes(pickle.dumps(model))
    with pytest.raises(ValueError, match="not a gpukmeans model"):
        gk.load(path)


def test_a_newer_format_is_refused(path):
    rewrite(path, gpukmeans_format=999)
    with pytest.raises(ValueError, match=r"format 999, newer.*Upgrade"):
        gk.load(path)


def test_missing_paths(model, tmp_path):
    with pytest.raises(FileNotFoundError):
        gk.load(tmp_path / "nothing")
    with pytest.raises(FileNotFoundError, match="create the folder"):
        model.save(tmp_path / "nowhere" / "model")


@pytest.mark.parametrize("error", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_keeps_the_old_file(model, path, monkeypatch, error):
    def fail(file, **_):
        file.write(b"half a model")
        raise error

    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(type(error)):
        gk.fit(X, 2).save(path)
    assert list(path.parent.iterdir()) == [path]
    assert_same_bits(gk.load(path), model)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes and links")
def test_overwriting_keeps_the_mode_and_the_link(path):
    link = path.with_name("latest")
    link.symlink_to(path)
    path.chmod(0o640)
    gk.fit(X, 2).save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640
    assert len(gk.load(path).centers) == 2
