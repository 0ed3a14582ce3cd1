"""A function takes every kind of X and metric that it has a meaning for."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gpukmeans as gk
from gpukmeans import metrics
from tests.support.checks import assert_same_bits

X = np.maximum(np.random.default_rng(0).normal(size=(3, 120, 2)) * 20, 0)
WEIGHTS = np.random.default_rng(1).integers(1, 4, (3, 120))
SIBLINGS = [gk.fit_bisecting, gk.fit_medoids, gk.fit_minibatch, gk.fit_bfr]
SCORES = [gk.silhouette_score, gk.davies_bouldin_score, gk.calinski_harabasz_score]


@pytest.mark.parametrize(
    ("function", "options"),
    [
        *((gk.fit, {"metric": metric}) for metric in ("manhattan", "chebyshev", "haversine")),
        *((gk.fit, {"scale": scale}) for scale in ("zscore", "minmax", "robust")),
        (gk.fit_bisecting, {"metric": "manhattan", "init": "random"}),
        (gk.fit_minibatch, {"scale": "zscore", "refine": True}),
        (gk.fit_medoids, {}),
        (gk.fit_bfr, {}),
    ],
)
def test_sparse_rows_give_what_dense_ones_do(function, options):
    options = options | {"random_state": 0} | ({"refine": True} if function is gk.fit else {})
    model, dense = (function(rows, 4, **options) for rows in (sparse.csr_array(X[0]), X[0]))
    assert_same_bits(model, dense)
    assert_array_equal(dense.transform(sparse.coo_array(X[1])).argmin(axis=1), model.predict(X[1]))


def test_wide_sparse_rows_are_not_made_dense_unasked():
    wide = sparse.eye_array(20_000, format="csr")
    with pytest.raises(MemoryError, match=r"metric='manhattan' needs .* 3.2GB.*toarray"):
        gk.fit(wide, 2, metric="manhattan")
    with pytest.raises(ValueError, match="distance of every pair"):
        gk.fit_medoids(wide, 2, metric="precomputed")


@pytest.mark.parametrize("function", [gk.fit_minibatch, gk.fit_bfr])
def test_streaming_methods_read_dask_arrays(function):
    model = function(da.from_array(X[0], ((50, 0, 70), 1)), 4, random_state=0)
    assert isinstance(model.labels, da.Array)
    assert_array_equal(model.centers, function(X[0], 4, random_state=0).centers)


@pytest.mark.parametrize("function", [gk.fit_minibatch, gk.fit_bfr, gk.MiniBatch])
def test_streaming_methods_cross_the_date_line(function, rng):
    towns = np.array([[60, 180], [-30, 10], [0, -90]])
    places = towns[rng.integers(3, size=9000)] + rng.normal(size=(9000, 2))
    places[:, 1] = (places[:, 1] + 180) % 360 - 180
    options = {"metric": "haversine", "random_state": 0}
    if function is gk.MiniBatch:
        stream = gk.MiniBatch(3, **options)
        for block in np.split(places, [2, 100, 4000]):
            model = stream.update(block)
        model = model.clustering()
    else:
        model = function(places, 3, **options)
    assert model.transform(towns).min(axis=1).max() < 15
    assert model.inertia == pytest.approx(gk.fit(places, 3, **options).inertia, rel=0.05)


@pytest.mark.parametrize("function", SIBLINGS)
def test_a_batch_is_fitted_problem_by_problem(function, tmp_path):
    function(
        X if function is gk.fit_bfr else list(X),
        4,
        sample_weight=WEIGHTS,
        scale="zscore",
        random_state=0,
    ).save(tmp_path / "model")
    model = gk.load(tmp_path / "model")
    for b, rows in enumerate(X):
        alone = function(rows, 4, sample_weight=WEIGHTS[b], scale="zscore", random_state=0)
        assert_array_equal(model.centers[b], alone.centers)
        assert model.inertia[b] == alone.inertia
    assert_array_equal(model.predict(X), model.labels)


def test_a_batch_of_matrices():
    matrices = np.abs(X[:, :, None] - X[:, None]).sum(axis=3)
    model = gk.fit_medoids(matrices, 3, metric="precomputed", random_state=0)
    assert_array_equal(model.predict(matrices), model.labels)
    assert_allclose(model.inertia, gk.fit_medoids(X, 3, metric="manhattan", random_state=0).inertia)


def test_scores_of_a_batch_and_of_sparse_rows():
    labels = WEIGHTS
    for score in SCORES:
        expected = [score(rows, own) for rows, own in zip(X, labels, strict=True)]
        assert_array_equal(score(X.tolist(), labels), expected)
        assert score(sparse.csr_array(X[0]), labels[0]) == pytest.approx(expected[0])
    assert_array_equal(gk.silhouette_samples(X, labels)[2], gk.silhouette_samples(X[2], labels[2]))
    chosen = gk.choose_k(X, [2, 3], random_state=0)
    assert_array_equal(chosen[1].inertia, gk.choose_k(X[1], [2, 3], random_state=0).inertia)
    with pytest.raises(ValueError, match="labels is for 2 problems, but X holds 3"):
        gk.silhouette_score(X, labels[:2])


def test_one_file_adds_a_metric(tmp_path, monkeypatch):
    (tmp_path / "hellinger.py").write_text(
        "import numpy as np\n"
        "from gpukmeans.kernels.views import Embedding, View\n"
        "from gpukmeans.metrics.base import Metric\n"
        "class Hellinger(Metric):\n"
        "    name, scalable = 'hellinger', False\n"
        "    view = View(embedding=Embedding(2, np.sqrt, np.square, '{} at {}'.format))\n"
        "METRIC = Hellinger()\n"
    )
    monkeypatch.setattr(metrics, "__path__", [*metrics.__path__, str(tmp_path)])
    monkeypatch.setattr(metrics, "NAMES", (*metrics.NAMES, "hellinger"))
    for function in [gk.fit, *SIBLINGS]:
        model = function(X[0], 3, metric="hellinger", random_state=0)
        gaps = np.sqrt(X[0][:, None]) - np.sqrt(model.centers)
        assert_allclose(model.transform(X[0]), np.linalg.norm(gaps, axis=2), atol=1e-12)
