import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukmeans as gk
from gpukmeans.lloyd.checkpoints import Checkpoint
from tests.support.backends import NATIVE, only
from tests.support.cases import mixture
from tests.support.checks import assert_same_bits
from tests.support.processes import ROOT

X = mixture(600, 2, 14).X


class Stopped(Exception):
    pass


def stop_after(monkeypatch, saves):
    """Have the fit end, as if killed, once it has saved that many times."""
    save, count = Checkpoint.save, iter(range(saves - 1))

    def counted(self, state):
        save(self, state)
        if next(count, None) is None:
            raise Stopped

    monkeypatch.setattr(Checkpoint, "save", counted)


@only(*NATIVE)
@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (X, {"n_init": 2}),
        (X[:200] + 3, {"n_init": 4, "metric": "cosine"}),
        (X, {"memory_limit": "40kB", "sample_weight": np.arange(600) % 3}),
        (X, {"init": X[[0] * 6 + [1] * 6], "empty": "random", "stop": "inertia"}),
        (X + 3, {"metric": "cosine", "scale": "minmax", "max_iter": 5}),
        (np.stack([X, X[::-1] * 2]), {}),
        (np.stack([X[:150], X[150:300]]), {"metric": "chebyshev", "max_iter": 6}),
    ],
    ids=["restarts", "children", "streamed", "refills", "cosine", "batch", "chebyshev"],
)
def test_a_fit_stopped_at_every_save_ends_alike(backend, rows, options, tmp_path, monkeypatch):
    options = {"init": "random", "tol": 1e-2} | options
    expected, stops, result = backend.fit(rows, 12, **options), 0, None
    while result is None:
        with monkeypatch.context() as patch:
            stop_after(patch, 2)  # the first save of a resumed fit may repeat the last
            try:
                result = backend.fit(rows, 12, checkpoint=tmp_path / "state", **options)
            except Stopped:
                stops += 1
        assert stops < 200
    assert stops >= 3
    assert_same_bits(result, expected)


def test_resuming_skips_what_is_done_and_keeps_an_unseeded_fit(tmp_path):
    first, second = [], []
    result = gk.fit(X, 12, checkpoint=tmp_path / "state", callback=first.append)
    again = gk.fit(X, 12, checkpoint=tmp_path / "state", callback=second.append)
    assert_same_bits(result, again)
    assert first
    assert len(second) <= 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"n_clusters": 6}, "n_clusters=5, not 6"),
        ({"tol": 0.5}, "tol="),
        ({"random_state": 1}, "random_state=0, not 1"),
        ({"scale": "zscore"}, "scale=None"),
        ({"init": lambda rows, k, random_state: rows[:k]}, "init='auto', not '<lambda>'"),
        ({"X": X[::-1]}, "other rows"),
        ({"X": X[:-1]}, "other rows"),
        ({"sample_weight": np.arange(600)}, "other rows, weights"),
    ],
)
def test_another_fit_is_refused_and_the_file_kept(change, cause, tmp_path):
    call = {"X": X, "n_clusters": 5, "random_state": 0, "checkpoint": tmp_path / "state"}
    gk.fit(**call)
    saved = call["checkpoint"].read_bytes()
    with pytest.raises(ValueError, match=cause):
        gk.fit(**call | change)
    assert call["checkpoint"].read_bytes() == saved


@pytest.mark.parametrize(
    "options", [{}, {"metric": "manhattan"}, {"metric": "cosine"}, {"scale": "zscore"}], ids=str
)
def test_a_small_change_among_many_rows_is_noticed(options, tmp_path, rng):
    rows = rng.normal(size=(20_000, 2))
    options = options | {"max_iter": 1, "kernels": "generic", "checkpoint": tmp_path / "state"}
    gk.fit(rows, 2, **options)
    nudged, swapped = rows.copy(), rows.copy()
    nudged[12_345, 1] += 1e-6
    swapped[[5, 6]] = rows[[6, 5]]
    for other in (nudged, swapped):
        with pytest.raises(ValueError, match="other rows"):
            gk.fit(other, 2, **options)


def test_rows_that_scale_to_the_same_values_are_other_rows(tmp_path):
    options = {"scale": "zscore", "max_iter": 1, "checkpoint": tmp_path / "state"}
    gk.fit(X, 2, **options)
    with pytest.raises(ValueError, match="other rows"):
        gk.fit(2 * X, 2, **options)


def test_a_scaled_fit_resumes_under_another_memory_limit(tmp_path, monkeypatch):
    np.save(tmp_path / "X.npy", X)
    rows, options = gk.open_dataset(tmp_path / "X.npy"), {"scale": "zscore", "random_state": 0}
    stop_after(monkeypatch, 3)
    with pytest.raises(Stopped):
        gk.fit(rows, 4, checkpoint=tmp_path / "state", **options)
    monkeypatch.undo()
    result = gk.fit(rows, 4, checkpoint=tmp_path / "state", memory_limit="30kB", **options)
    assert_array_equal(result.centers, gk.fit(rows, 4, **options).centers)


def test_half_written_files_of_this_checkpoint_alone_are_removed(tmp_path, monkeypatch):
    with monkeypatch.context() as killed:
        killed.setattr(Path, "replace", lambda *_: None)
        killed.setattr(Path, "unlink", lambda *_, **__: None)
        gk.fit(X, 2).save(tmp_path / "other")
        others = set(tmp_path.iterdir())
        gk.fit(X, 2, checkpoint=tmp_path / "state")
    assert set(tmp_path.iterdir()) > others
    gk.fit(X, 2, checkpoint=tmp_path / "state")
    assert set(tmp_path.iterdir()) == {*others, tmp_path / "state"}


def test_a_file_of_another_kind_is_left_alone(tmp_path):
    gk.fit(X, 2).save(tmp_path / "model.npz")
    with pytest.raises(ValueError, match="not a gpukmeans checkpoint"):
        gk.fit(X, 2, checkpoint=tmp_path / "model.npz")
    assert gk.load(tmp_path / "model.npz").centers.shape == (2, 2)


def test_a_full_disk_leaves_the_checkpoint_whole(tmp_path, monkeypatch):
    call = {"X": X, "n_clusters": 12, "random_state": 0, "checkpoint": tmp_path / "state"}

    def full(_):
        raise OSError(28, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        gk.fit(
            **call, callback=lambda i: i.iteration == 3 and monkeypatch.setattr("os.fsync", full)
        )
    monkeypatch.undo()
    assert [path.name for path in tmp_path.iterdir()] == ["state"]
    assert_same_bits(gk.fit(**call), gk.fit(X, 12, random_state=0))


def test_a_killed_process_resumes(tmp_path):
    np.save(tmp_path / "X.npy", X)
    script = (
        "import os, sys, numpy, gpukmeans as gk; os.chdir(sys.argv[1]);"
        "gk.fit(numpy.load('X.npy'), 12, init='random', random_state=0, checkpoint='state',"
        "callback=lambda i: i.iteration == 4 and os.kill(os.getpid(), 9))"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path], cwd=ROOT).returncode == -9
    seen, options = [], {"init": "random", "random_state": 0}
    result = gk.fit(X, 12, checkpoint=tmp_path / "state", callback=seen.append, **options)
    assert seen[0].iteration == 4
    assert_same_bits(result, gk.fit(X, 12, **options))
    assert_allclose(seen[-1].inertia, result.inertia)
