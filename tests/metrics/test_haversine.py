"""Latitude and longitude, against the haversine formula."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukmeans as gk

R = 6371.0088
GLOBE = {"metric": "haversine"}
SEEDED = {"random_state": 0, **GLOBE}
TOWNS = np.array([[-17.0, 180.0], [90.0, 0.0], [51.5, 0.0], [-34.0, 18.5]])
each_set = pytest.mark.parametrize("kernels", ["generic", "fused"])


def kilometres(X, Y):
    (a, b), (c, d) = np.radians(X, dtype=float).T[..., None], np.radians(Y, dtype=float).T
    squares = np.sin((a - c) / 2) ** 2 + np.cos(a) * np.cos(c) * np.sin((b - d) / 2) ** 2
    return 2 * R * np.arcsin(np.sqrt(np.minimum(squares, 1)))


@pytest.fixture
def X(rng):
    """Return four groups in turn: one astride the date line, and one around the North Pole."""
    X = np.tile(TOWNS, (60, 1)) + rng.normal(size=(240, 2))
    X[1::4] = np.c_[90 - rng.random(60), rng.uniform(-180, 180, 60)]
    X[:, 1] = (X[:, 1] + 180) % 360 - 180
    return X


def assert_towns(labels):
    labels = np.asarray(labels)
    assert len(set(labels[:4])) == 4
    assert_array_equal(labels, np.tile(labels[:4], len(labels) // 4))


@each_set
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("fit", [gk.fit, gk.fit_bisecting])
def test_groups_hold_across_the_date_line_and_a_pole(X, fit, dtype, kernels):
    X = X.astype(dtype)
    result = fit(X, 4, kernels=kernels, **SEEDED)
    assert_towns(result.labels)
    assert result.centers.dtype == dtype
    assert kilometres(TOWNS, result.centers).min(axis=1).max() < 60
    chords = 2 * R * np.sin(kilometres(X, result.centers).min(axis=1) / (2 * R))
    assert result.inertia == pytest.approx(np.sum(chords**2), rel=1e-9)


@pytest.mark.parametrize("reach", [90, 1e-4])
def test_queries_give_great_circle_kilometres(rng, reach):
    X = rng.uniform(-reach, reach, (3000, 2)) * [1, 2] + [0, 100]
    result = gk.fit(X, 100, max_iter=3, **SEEDED)
    true = kilometres(X, result.centers)
    assert_array_equal(result.labels, true.argmin(axis=1))
    assert_allclose(result.transform(X), true, rtol=1e-8, atol=1e-8)
    for count in (1, 3):
        indices, distances = result.nearest(X, count)
        assert_array_equal(indices, true.argsort(axis=1)[:, :count])
        assert_allclose(distances, np.sort(true)[:, :count], rtol=1e-8, atol=1e-8)


def test_one_place_has_many_spellings():
    result = gk.fit([[90, 0], [0, 180]], 2, init=[[90, 0], [0, 180]], **GLOBE)
    distances = result.transform([[90, 77], [0, -180], [0, 540], [-90, 5]])
    assert_array_equal(distances.min(axis=1)[:3], 0)
    assert distances[3, 0] == pytest.approx(np.pi * R)


@pytest.mark.parametrize("init", ["random", "farthest", "k-means||", np.tile(TOWNS[:2], (2, 1))])
@pytest.mark.parametrize("empty", ["farthest", "random", "split"])
def test_every_start_and_refill_stays_on_the_globe(X, init, empty):
    result = gk.fit(X, 4, init=init, empty=empty, refine=True, **SEEDED)
    assert result.sizes.all()
    assert_array_equal(result.labels, kilometres(X, result.centers).argmin(axis=1))


def test_every_source_gives_the_same_bits(X, tmp_path):
    da = pytest.importorskip("dask.array")
    np.save(tmp_path / "x.npy", X)
    expected = gk.fit(X, 4, init=X[:4], **GLOBE)
    for rows in (X, gk.open_dataset(tmp_path / "x.npy"), da.from_array(X, (70, 2))):
        for limit in (None, "22kB"):
            result = gk.fit(rows, 4, init=X[:4], memory_limit=limit, **GLOBE)
            assert_array_equal(result.centers, expected.centers)
            assert_array_equal(result.labels, expected.labels)
    batch = gk.fit(np.stack([X, X]), 4, init=X[:4], **GLOBE)
    assert_array_equal(batch.centers[1], expected.centers)
    assert_allclose(batch.transform(np.stack([X, X]))[1], expected.transform(X))


def test_models_and_checkpoints_keep_the_metric(X, tmp_path):
    result = gk.fit(X, 4, checkpoint=tmp_path / "run", **SEEDED)
    result.save(tmp_path / "model")
    resumed = gk.fit(X, 4, checkpoint=tmp_path / "run", **SEEDED)
    for copy in (gk.load(tmp_path / "model"), pickle.loads(pickle.dumps(result)), resumed):
        assert_array_equal(copy.transform(X), result.transform(X))


@each_set
def test_medoids_minimise_kilometres(rng, X, kernels):
    few = rng.uniform(-90, 90, (14, 2)) * [1, 2]
    true = kilometres(few, few)
    best = min(true[:, two].min(axis=1).sum() for two in itertools.combinations(range(14), 2))
    result = gk.fit_medoids(few, 2, kernels=kernels, **SEEDED)
    assert result.inertia == pytest.approx(best)
    assert_array_equal(result.centers, few[result.medoids])
    assert_towns(gk.fit_medoids(X, 4, sample_size=60, kernels=kernels, **SEEDED).labels)


@each_set
def test_the_silhouette_is_that_of_kilometres(X, kernels):
    metrics = pytest.importorskip("sklearn.metrics")
    labels = np.arange(len(X)) % 4 // 2
    expected = metrics.silhouette_samples(kilometres(X, X), labels, metric="precomputed")
    assert_allclose(gk.silhouette_samples(X, labels, kernels=kernels, **GLOBE), expected, atol=1e-8)
    selection = gk.choose_k(X, range(2, 7), kernels=kernels, **SEEDED)
    assert selection.best_k == 4
    score = gk.silhouette_score(X, selection.best.labels, **GLOBE)
    assert selection.silhouette[2] == pytest.approx(score)


@pytest.mark.parametrize("name", ["KMeans", "BisectingKMeans", "KMedoids"])
def test_estimators(X, name):
    pytest.importorskip("sklearn")
    model = getattr(gk, name)(4, n_init=5, **SEEDED).fit(X)
    assert_towns(model.predict(X))
    assert_allclose(model.transform(X), kilometres(X, model.cluster_centers_), atol=1e-6)
    assert model.score(X) == pytest.approx(-model.inertia_)


def test_profiles_and_maps_go_the_short_way_round(X):
    figure = pytest.importorskip("matplotlib.figure")
    X = X[::4]
    result = gk.fit(X, 1, **GLOBE)
    assert result.profile(X)["x1_spread"][0] == pytest.approx(np.std(X[:, 1] % 360))
    ax = gk.plot.clusters(result, X, figure.Figure().subplots())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Longitude", "Latitude")
    assert 170 < ax.dataLim.x0 < ax.dataLim.x1 < 190


def test_what_is_no_place_is_refused(X):
    with pytest.raises(ValueError, match="X has 3 columns, but metric='haversine' takes 2"):
        gk.fit(np.ones((9, 3)), 2, **GLOBE)
    with pytest.raises(ValueError, match="cannot be used with scale='zscore'"):
        gk.fit(X, 2, scale="zscore", **GLOBE)
    with pytest.raises(ValueError, match="init has a latitude 91 degrees"):
        gk.fit(X, 2, init=[[0, 0], [91, 0]], **GLOBE)
    result = gk.fit(X, 2, **GLOBE)
    for call in (result.predict, lambda X: gk.fit(X, 2, **GLOBE)):
        with pytest.raises(ValueError, match=r"-90\.5 at row 1, column 0, but a latitude"):
            call([[0, 0], [-90.5, 0]])
        with pytest.raises(ValueError, match="NaN at row 1, column 1"):
            call([[0, 0], [5, np.nan]])


@pytest.mark.parametrize(
    "names", [("longitude", "latitude"), ("LNG", "y"), ("x", "startLat"), ("pickup_lon", "p_lat")]
)
def test_columns_named_in_the_other_order_are_refused(rng, names):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(rng.random((20, 2)), columns=names)
    for call in (gk.fit(frame.to_numpy(), 2, **GLOBE).predict, lambda X: gk.fit(X, 2, **GLOBE)):
        with pytest.raises(ValueError, match=f"in the order ..{names[1]}"):
            call(frame)
    named = gk.fit(frame, 2, columns=names[::-1], **GLOBE)
    assert_array_equal(named.predict(frame), named.labels)
