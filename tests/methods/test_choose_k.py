import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukmeans as gk
from tests.support.backends import host


def groups(n, k=5, d=2):
    rng = np.random.default_rng(1)
    means = 12 * np.stack([np.cos(np.arange(k) * 6.28 / k), np.sin(np.arange(k) * 6.28 / k)], 1)
    return rng.normal(size=(n, d)) + np.pad(means, ((0, 0), (0, d - 2)))[np.arange(n) % k]


def test_iris():
    X = pytest.importorskip("sklearn.datasets").load_iris().data
    found = gk.choose_k(X, n_init=3, random_state=0)
    assert_array_equal(found.ks, range(2, 11))
    assert_allclose(found.silhouette[:2], [0.6810, 0.5528], atol=5e-5)
    assert (found.best_k, found.sampled_rows) == (2, None)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "cosine", "init": "random", "n_init": 2},
        {"metric": "manhattan", "refine": False},
        {"scale": "zscore", "sample_weight": np.arange(900) % 3},
    ],
)
def test_each_figure_is_that_of_a_fit_with_the_same_seed(options):
    X = groups(900)
    found = gk.choose_k(X, [7, 2, 5, 5], random_state=3, **options)
    fits = [gk.fit(X, k, random_state=3, **options) for k in (2, 5, 7)]
    shared = {name: options[name] for name in {"metric", "scale", "sample_weight"} & set(options)}
    assert_allclose(found.inertia, [fit.inertia for fit in fits])
    assert_allclose(found.silhouette, [gk.silhouette_score(X, f.labels, **shared) for f in fits])
    assert found.best_k == found.elbow_k == 5
    for name in ("centers", "labels", "sizes", "inertia", "n_iter"):
        assert_array_equal(getattr(found.best, name), getattr(fits[1], name))


def test_a_sample_is_stated():
    X = groups(1500)
    exact, found = (
        gk.choose_k(X, range(1, 7), silhouette_rows=rows, random_state=0) for rows in (None, 400)
    )
    assert (exact.sampled_rows, found.sampled_rows) == (None, 400)
    assert np.isnan(found.silhouette[0])
    assert_allclose(found.silhouette, exact.silhouette, atol=0.04)
    assert "sampled, from 400" in str(found)
    assert "sampled" not in str(exact)
    assert str(pickle.loads(pickle.dumps(found))) == str(found)


def test_many_rows_are_sampled_by_default(monkeypatch):
    monkeypatch.setattr("gpukmeans.methods.choose_k.AUTO_ROWS", (100, 50))
    assert [gk.choose_k(groups(n), [2]).sampled_rows for n in (100, 101)] == [None, 50]


def test_another_array_library():
    xp, X = pytest.importorskip("array_api_strict"), groups(100)
    found = gk.choose_k(xp.asarray(X), [4, 5], silhouette_rows=60, random_state=0)
    assert (found.best_k, found.elbow_k) == (5, None)
    assert_array_equal(host(found.best.sizes), 20)


def test_tiny_and_repetitive_data():
    assert_array_equal(gk.choose_k([[0], [1], [5], [6]]).ks, [2, 3])
    found = gk.choose_k(np.tile(np.eye(3), (9, 1)), random_state=0)
    assert (found.best_k, found.elbow_k) == (3, 3)
    assert gk.choose_k(groups(20), [1]).best_k == 1


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (2, {}, "too few to choose k"),
        (9, {"ks": 5}, r"such as range\(2, 11\)"),
        (9, {"ks": []}, "ks is empty"),
        (9, {"ks": [2.5]}, "not an integer"),
        (9, {"ks": range(2, 10**12)}, "more than the 9 rows"),
        (9, {"init": np.eye(2)}, "fixes k"),
        (9, {"silhouette_rows": "all"}, "silhouette_rows='all'"),
        (9, {"silhouette_rows": 1}, "Raise silhouette_rows"),
    ],
)
def test_bad_arguments(rows, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gk.choose_k(groups(rows), **options)


@pytest.mark.parametrize("kind", ["dataset", "dask", "sparse"])
@pytest.mark.parametrize("rows", ["auto", 300])
def test_rows_held_in_other_ways(kind, rows, tmp_path):
    X = groups(900, d=3)
    options = {"ks": [3, 5, 6], "silhouette_rows": rows, "random_state": 0}
    options |= {
        "sample_weight": np.arange(900) % 4,
        "metric": "cosine" if rows == 300 else "euclidean",
    }
    if kind == "dataset":
        np.save(tmp_path / "rows.npy", X)
        given, more = gk.open_dataset(tmp_path / "rows.npy"), {"memory_limit": "50kB"}
    elif kind == "dask":
        given, more = pytest.importorskip("dask.array").from_array(X, chunks=(400, 3)), {}
    else:
        given, more = pytest.importorskip("scipy.sparse").csr_array(X), {}
    found, expected = gk.choose_k(given, **options, **more), gk.choose_k(X, **options)
    assert (found.best_k, found.sampled_rows) == (5, expected.sampled_rows)
    assert found.silhouette[1] == pytest.approx(expected.silhouette[1])
    assert_array_equal(np.asarray(found.best.labels), found.best.predict(X))


@pytest.mark.parametrize(
    ("n", "outliers", "options"),
    [
        (60, 1, {}),
        (600, 1, {"metric": "manhattan"}),
        (600, 3, {"sample_weight": np.arange(600) % 3 + 0.5}),
        (600, 7, {}),
        (900, 2, {"silhouette_rows": 300}),
    ],
)
def test_mistyped_rows_do_not_hide_the_groups(n, outliers, options):
    X = groups(n, d=8)
    X[np.arange(outliers), np.arange(outliers)] = 1e4
    found = gk.choose_k(X, random_state=0, **options)
    assert found.best_k == 5 + outliers
    assert np.count_nonzero(found.best.sizes > 1) == 5
    assert found.outlier_ks == tuple(range(2, 2 + outliers))
    assert found.ks[-1] == 10 + outliers
    own = {name: value for name, value in options.items() if name != "silhouette_rows"}
    assert_array_equal(found.best.centers, gk.fit(X, found.best_k, random_state=0, **own).centers)


def test_the_table_marks_the_fits_that_it_does_not_rank():
    X = groups(300)
    X[0] *= 1000
    found = gk.choose_k(X, [2, 6, 7], random_state=0)
    assert_array_equal(found.ks, [2, 6, 7])
    assert found.silhouette[0] > 0.99
    assert str(found).splitlines()[1].endswith("outliers")
    assert "Not ranked" in str(found)
    alone = gk.choose_k(X, [1, 2], random_state=0)
    assert (alone.best_k, alone.outlier_ks) == (2, ())


@pytest.mark.parametrize(("k", "best"), [(1, 2), (5, 6)])
def test_a_rare_group_yields_only_to_clear_groups(k, best):
    X = groups(2000, k)
    X[:15] += 5000
    assert gk.choose_k(X, range(2, 8), random_state=0).best_k == best


@pytest.mark.parametrize("cloud", ["normal", "uniform", "lognormal"])
@pytest.mark.parametrize("d", [1, 2, 8, 200])
def test_one_cloud_shows_no_clusters(cloud, d):
    X = getattr(np.random.default_rng(d), cloud)(size=(600, d))
    found = gk.choose_k(X, range(2, 7), random_state=0)
    assert not found.shows_clusters
    assert "show no clusters" in str(found)


def overlapping():
    return np.random.default_rng(0).normal(size=(2000, 3)) + np.arange(2000)[:, None] % 2 * 2.1


def faint_embeddings():
    rng = np.random.default_rng(0)
    return rng.normal(size=(900, 200)) + 0.4 * rng.normal(size=(4, 200))[np.arange(900) % 4]


def with_gaps():
    return np.where(np.random.default_rng(0).random((500, 4)) < 0.2, np.nan, groups(500, d=4))


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (overlapping, {}),
        (faint_embeddings, {}),
        (faint_embeddings, {"metric": "cosine", "sample_weight": np.arange(900) % 3}),
        (with_gaps, {"missing": "partial"}),
        (lambda: groups(15), {}),
        (lambda: groups(60), {}),
        (lambda: groups(900, 3), {"ks": [9, 12]}),
        (lambda: groups(900), {"ks": [1]}),
    ],
)
def test_true_groups_are_not_denied(make, options):
    found = gk.choose_k(make(), **{"ks": range(2, 7)} | options, random_state=0)
    assert found.shows_clusters
    assert "no clusters" not in str(found)


@pytest.mark.parametrize(
    ("k", "ks"), [(2, range(2, 11)), (3, range(1, 20)), (8, [2, 4, 8, 16, 32])]
)
def test_the_elbow_is_at_the_corner(k, ks):
    assert gk.choose_k(groups(480, k), ks, random_state=0).elbow_k == k


def test_the_elbow_of_iris_is_at_its_three_species():
    X = pytest.importorskip("sklearn.datasets").load_iris().data
    assert [gk.choose_k(X, scale=s, random_state=0).elbow_k for s in (None, "zscore")] == [3, 3]
