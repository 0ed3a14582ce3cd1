"""What each release stored must open whole. `answers.npz` holds what that release said of it."""

import importlib
import io
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukmeans as gk
from gpukmeans.backend.old_pickles import OLD_NAMES

FOLDER = Path(__file__).with_name("0dee266")
ANSWERS = dict(np.load(FOLDER / "answers.npz"))
X = ANSWERS["X"]
STORED = sorted(path.name for path in [*FOLDER.glob("*.model.npz"), *FOLDER.glob("*.pickle")])


def opened(name):
    path = FOLDER / name
    return gk.load(path) if path.suffix == ".npz" else pickle.loads(path.read_bytes())


def answers_of(thing):
    if isinstance(thing, gk.Selection):
        return [thing.ks, thing.inertia, thing.silhouette, *answers_of(thing.best)]
    if isinstance(thing, gk.MiniBatch):
        return [thing.centers, thing.n_steps, thing.predict(X)]
    if not isinstance(thing, gk.Clustering):
        return [thing.cluster_centers_, thing.labels_, thing.inertia_, thing.predict(X)]
    fields = [
        thing.centers,
        thing.labels,
        thing.inertia,
        thing.sizes,
        thing.n_iter,
        thing.converged,
    ]
    about = str((thing.metric, thing.scale, thing.columns, thing.medoids, len(thing.history)))
    return [*fields, thing.predict(X.reshape(2, -1, 3) if thing.centers.ndim == 3 else X), about]


@pytest.mark.parametrize("name", STORED)
def test_it_gives_the_answers_that_it_gave(name):
    thing = opened(name)
    for copy in (thing, pickle.loads(pickle.dumps(thing))):
        for i, answer in enumerate(answers_of(copy)):
            assert_array_equal(answer, ANSWERS[f"{name.partition('.')[0]}.{i}"])


@pytest.mark.parametrize("name", [*STORED, "others.pkl"])
def test_new_pickles_name_only_public_classes(name, monkeypatch):
    class Strict(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("gpukmeans.")
            assert module != "gpukmeans" or name in dir(gk)
            return super().find_class(module, name)

    monkeypatch.chdir(FOLDER)
    thing = opened(name)
    assert type(Strict(io.BytesIO(pickle.dumps(thing))).load()) is type(thing)


def test_every_old_name_leads_somewhere():
    for module, names in OLD_NAMES.items():
        for name in names:
            assert callable(getattr(importlib.import_module(f"gpukmeans.{module}"), name))


def test_streams_go_on():
    assert opened("MiniBatch.pickle").update(X).n_steps == 2
    model = opened("partial_fit.pickle").partial_fit(X)
    assert model.n_steps_ == 2
    assert model._sizes.sum() == 2 * len(X)


def test_a_checkpoint_resumes(tmp_path):
    steps, path = [], shutil.copyfile(FOLDER / "fit.checkpoint", tmp_path / "checkpoint")
    model = gk.fit(X, 7, init=X[:7], tol=0, random_state=0, checkpoint=path, callback=steps.append)
    assert steps[0].iteration > 1
    assert_array_equal(model.centers, ANSWERS["checkpoint"])


def test_the_other_objects_open(monkeypatch):
    monkeypatch.chdir(FOLDER)
    things = opened("others.pkl")
    for copy in (things, pickle.loads(pickle.dumps(things))):
        for dataset in copy["datasets"]:
            assert_allclose(dataset[:], X[:20], rtol=1e-6)
        assert copy["profile"]["size"].sum() == copy["history"][0].moved == len(X)
        assert copy["quantized"].palette.shape == (3, 3)
        assert_array_equal(copy["cosine_tree"].predict(X * 3), copy["cosine_tree"].labels_)
    fresh = gk.MiniBatch(4, random_state=0).update(X[:2]).update(X)
    assert_array_equal(things["waiting"].update(X).centers, fresh.centers)
