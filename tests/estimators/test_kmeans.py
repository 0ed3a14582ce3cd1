import numpy as np
import pandas as pd
import pytest
from sklearn import cluster

import gpukmeans as gk

X = np.random.default_rng(0).normal(size=(300, 4))


@pytest.mark.parametrize("tol", [0, 1e-2])
def test_the_same_start_gives_scikit_learns_result(tol):
    weights = np.linspace(0.5, 2, len(X))
    ours, theirs = (
        kind(5, init=X[:5], tol=tol).fit(X, sample_weight=weights)
        for kind in (gk.KMeans, cluster.KMeans)
    )
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    assert (ours.n_iter_, ours.inertia_) == (theirs.n_iter_, pytest.approx(theirs.inertia_))


@pytest.mark.parametrize("fill", [0.0, 1.0])
def test_a_frame_of_sparse_columns(fill):
    frame = pd.DataFrame({"a": pd.arrays.SparseArray([0.0, 1.0, 5.0], fill_value=fill)})
    assert gk.KMeans(1).fit(frame).cluster_centers_.tolist() == [[2.0]]


def test_our_parameters_reach_the_engine():
    options = {"metric": "cosine", "refine": True, "init": "farthest", "random_state": 1}
    model, result = gk.KMeans(6, **options).fit(X), gk.fit(X, 6, **options)
    np.testing.assert_array_equal(model.cluster_centers_, result.centers)
    np.testing.assert_array_equal(model.transform(X), result.transform(X))
    assert model.score(X) == pytest.approx(-result.inertia)


def test_a_callable_gets_ten_runs_by_default():
    seen = []

    def init(rows, k, random_state):
        seen.append(rows)
        return rows[random_state.choice(len(rows), k, replace=False)]

    gk.KMeans(2, init=init, random_state=0).fit(X)
    assert [rows is X for rows in seen] == [True] * 10


def test_given_centres_run_once_and_warn_of_more():
    with pytest.warns(RuntimeWarning, match="n_init=4") as caught:
        gk.KMeans(2, init=X[:2], n_init=4).fit(X)
    assert caught[0].filename == __file__


def test_verbose_prints_each_iteration(capsys):
    model = gk.KMeans(3, verbose=1, tol=0, random_state=0).fit(X)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == model.n_iter_ + 2
    assert lines[-1].endswith("strict convergence.")


@pytest.mark.parametrize(
    "wrong", [{"algorithm": "full"}, {"n_init": "warn"}, {"n_clusters": 301}, {"device": "tpu"}]
)
def test_a_wrong_parameter_is_named(wrong):
    with pytest.raises(ValueError, match=f"{next(iter(wrong))}="):
        gk.KMeans(**wrong).fit(X)
