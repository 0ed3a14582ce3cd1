"""What needs all rows at once loads a dataset or Dask array that fits."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpukmeans as gk
from gpukmeans.data.kinds import loaded
from tests.support.cases import mixture

X = mixture(300, 5, 4, np.float64, 0).X
LABELS = np.arange(300) % 3


@pytest.fixture(params=["dataset", "dask"])
def stored(request, tmp_path):
    if request.param == "dask":
        return pytest.importorskip("dask.array").from_array(X, (70, 2))
    np.save(tmp_path / "x.npy", X)
    return gk.open_dataset(tmp_path / "x.npy")


@pytest.mark.parametrize(
    ("fit", "options"),
    [
        (gk.fit, {"metric": "manhattan"}),
        (gk.fit, {"metric": "chebyshev", "sample_weight": LABELS}),
        (gk.fit, {"scale": "robust"}),
        (gk.fit_medoids, {"scale": "zscore"}),
        (gk.fit_bisecting, {}),
        (gk.fit_bisecting, {"init": lambda rows, k, random_state: rows[:k]}),
    ],
)
def test_fits_are_those_of_the_array(stored, fit, options):
    result, expected = (fit(rows, 4, random_state=0, **options) for rows in (stored, X))
    assert_array_equal(result.centers, expected.centers)
    assert_array_equal(result.labels, expected.labels)
    assert_array_equal(result.predict(stored), expected.labels)
    assert type(result.labels) is type(result.predict(stored))


@pytest.mark.parametrize(
    "score",
    [
        gk.silhouette_samples,
        gk.silhouette_score,
        gk.davies_bouldin_score,
        gk.calinski_harabasz_score,
    ],
)
def test_scores_are_those_of_the_array(stored, score):
    labels = gk.fit(stored, 3, random_state=0).labels
    assert_array_equal(score(stored, labels), score(X, np.asarray(labels)))


@pytest.mark.parametrize("name", ["BisectingKMeans", "KMedoids"])
def test_estimators_load_the_rows(stored, name):
    pytest.importorskip("sklearn")
    model, expected = (getattr(gk, name)(4, random_state=0).fit(rows) for rows in (stored, X))
    assert_array_equal(model.predict(stored), expected.labels_)
    assert model.score(stored) == pytest.approx(expected.score(X))


def test_rows_that_do_not_fit_are_refused_with_their_size(stored, monkeypatch):
    with pytest.raises(ValueError, match=r"metric='manhattan' needs all rows.*take 12kB"):
        gk.fit(stored, 2, metric="manhattan", memory_limit="10kB")
    monkeypatch.setattr(loaded, "SURELY_FITS", 0)
    monkeypatch.setattr(loaded, "default_budget", lambda gpu: 10_000)
    with pytest.raises(MemoryError, match=r"fit_bisecting needs all rows.*take 12kB.*10kB"):
        gk.fit_bisecting(stored, 2)
