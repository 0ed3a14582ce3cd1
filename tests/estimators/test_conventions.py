"""What scikit-learn and its users expect of every estimator."""

import inspect
import pickle
import tracemalloc

import array_api_strict
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse
from sklearn import cluster
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import gpukmeans as gk
from gpukmeans import estimators
from gpukmeans.estimators import base

ALL = [getattr(estimators, name) for name in estimators.__all__]
TWINS = [kind for kind in ALL if hasattr(cluster, kind.__name__)]
FLAT = [kind for kind in ALL if kind not in (gk.BisectingKMeans, gk.BalancedKMeans)]
RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 3)) + np.repeat(np.eye(3) * 12, 30, axis=0)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
# scikit-learn expects its own to fail these: repeating rows changes the random start.
RANDOM_START = {
    f"check_sample_weight_equivalence_on_{kind}_data": "the start is drawn from other rows"
    for kind in ("dense", "sparse")
}
NOT_SQUARE = dict.fromkeys(
    ["check_clustering", "check_estimators_nan_inf"], "they pass rows in place of distances"
)


@pytest.fixture(params=ALL)
def model(request):
    return request.param(3, random_state=0)


@pytest.mark.filterwarnings("ignore::gpukmeans.ConvergenceWarning")
@estimator_checks.parametrize_with_checks(
    [*(kind(2) for kind in ALL), gk.KMedoids(2, metric="precomputed")],
    expected_failed_checks=lambda model: (
        RANDOM_START | (NOT_SQUARE if model.metric == "precomputed" else {})
    ),
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
    ],
)
def test_its_checks_of_frames(model, check):
    getattr(estimator_checks, check)(type(model).__name__, model)


@pytest.mark.parametrize("kind", TWINS)
def test_the_defaults_are_scikit_learns(kind):
    theirs = inspect.signature(getattr(cluster, kind.__name__)).parameters
    ours = kind().get_params()
    assert {name: ours[name] for name in theirs} == {n: p.default for n, p in theirs.items()}


def test_queries_match_direct_differences(model):
    weights = np.arange(90.0)
    model.fit(X)
    distances = np.linalg.norm(X[:, None] - model.cluster_centers_, axis=2)
    np.testing.assert_allclose(model.transform(X), distances, atol=1e-7)
    np.testing.assert_array_equal(model.predict(X), distances.argmin(axis=1))
    costs = distances.min(axis=1) ** (1 if type(model).__name__ == "KMedoids" else 2)
    assert model.score(X, sample_weight=weights) == pytest.approx(-costs @ weights)
    assert model.score(X) == pytest.approx(-model.inertia_)
    assert (model.labels_.dtype, type(model.inertia_)) == (np.int32, float)


@pytest.mark.parametrize("kind", FLAT)
def test_centres_can_be_edited_or_set(kind):
    model = kind(3, random_state=0).fit(X)
    model.labels_[:] = 2 - model.labels_
    model.cluster_centers_[:] = model.cluster_centers_[::-1].copy()
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    model.cluster_centers_ = [[0, 12, 0], [12, 0, 0]]
    assert model.predict(X[[0, 30]]).tolist() == [1, 0]
    assert len(model.get_feature_names_out()) == 2


def test_centres_alone_make_a_model(model):
    model.cluster_centers_ = np.eye(3)
    assert model.predict(X[::30]).tolist() == [0, 1, 2]
    for bad in (np.full((3, 3), np.nan), np.zeros(3)):
        model.cluster_centers_ = bad
        with pytest.raises(ValueError, match="cluster_centers_ has"):
            model.predict(X)


def test_a_pipeline_with_frames_and_routed_weights(model):
    weights = np.repeat([1.0, 2.0, 3.0], 30) * np.arange(1, 91)
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        steps = make_pipeline(scaler, clone(model).set_fit_request(sample_weight=True))
        steps.set_output(transform="polars").fit(FRAME, sample_weight=weights)
        table = steps.transform(FRAME)
    assert table.columns == [f"{type(model).__name__.lower()}{i}" for i in range(3)]
    direct = model.fit(StandardScaler().fit_transform(X), sample_weight=weights)
    assert steps[-1].inertia_ == pytest.approx(direct.inertia_)


@pytest.mark.parametrize("n_jobs", [None, pytest.param(2, marks=pytest.mark.large)])
def test_grid_search(model, n_jobs):
    search = GridSearchCV(model, {"n_clusters": [1, 3]}, cv=2, n_jobs=n_jobs, error_score="raise")
    assert search.fit(RNG.permutation(X)).best_params_ == {"n_clusters": 3}


@pytest.mark.parametrize("kind", TWINS)
@pytest.mark.parametrize("store", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_rows(kind, store):
    model = kind(3, random_state=0).fit(store(X))
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    np.testing.assert_array_equal(model.predict(store(X)), model.labels_)
    np.testing.assert_allclose(model.transform(store(X)), model.transform(X))
    assert model.score(store(X)) == pytest.approx(-model.inertia_)


def test_frames_follow_scikit_learns_rules(model):
    model.fit(pl.DataFrame(X, schema=["a", "b", "c"]))
    np.testing.assert_array_equal(model.predict(FRAME), model.labels_)
    with pytest.raises(ValueError, match="same order"):
        model.predict(FRAME[["b", "a", "c"]])
    with pytest.raises(ValueError, match="Column 'name' of X holds text"):
        model.fit(FRAME.assign(name="x"))
    assert model.fit(FRAME.assign(level=pd.Categorical([1, 2] * 45))).n_features_in_ == 4
    assert not hasattr(model.fit(X), "feature_names_in_")


def test_arrays_of_another_library_pass_through_and_pickle_as_numpy(model):
    rows = array_api_strict.asarray(X)
    model.fit(rows)
    for result in (model.cluster_centers_, model.labels_, model.predict(rows)):
        assert type(result) is type(rows)
    stored = pickle.dumps(model)
    assert b"array_api_strict" not in stored
    np.testing.assert_array_equal(pickle.loads(stored).predict(X), np.asarray(model.labels_))


def test_only_an_unpickled_model_does_without_its_gpu(model):
    model.fit(X).set_params(device="cuda:99")
    restored = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(restored.predict(X), model.labels_)
    for call in (model.predict, restored.fit):
        with pytest.raises(ValueError, match="needs an NVIDIA GPU"):
            call(X)


@pytest.mark.parametrize("kind", [gk.KMeans, gk.BisectingKMeans])
def test_too_few_distinct_rows_give_scikit_learns_warning(kind):
    with pytest.warns(ConvergenceWarning, match="2 distinct") as caught:
        kind(3, random_state=0).fit([[0.0], [0.0], [1.0]])
    assert [issubclass(w.category, gk.ConvergenceWarning) for w in caught] == [True]


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_rows_are_taken_in_without_a_copy(dtype):
    rows = np.zeros((10**5, 20), dtype, order="F")
    tracemalloc.start()
    data = base.estimator_input(gk.KMeans(), rows, reset=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert data.original is rows
    assert peak < 10**5


def test_distances_that_cannot_fit_are_refused():
    model = gk.KMeans()
    model.cluster_centers_ = np.zeros((10**6, 1))
    with pytest.raises(MemoryError, match="slice of the rows"):
        model.transform(np.zeros((10**6, 1)))


@pytest.mark.parametrize("kind", ALL)
def test_numpys_global_seed_fixes_an_estimator_without_one(kind):
    rows, found = RNG.random((300, 4)), []
    for seed in (7, 7, 8):
        np.random.seed(seed)  # noqa: NPY002
        found.append(kind(12).fit(rows).cluster_centers_)
    assert np.array_equal(found[0], found[1])
    assert not np.array_equal(found[0], found[2])
