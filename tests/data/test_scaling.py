import pickle

import dask.array
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

import gpukmeans as gk
from gpukmeans.data.kinds import as_input
from gpukmeans.data.kinds.base import Setup
from gpukmeans.data.scaling import median_and_range
from tests.support import oracle
from tests.support.backends import COMPILED, CPU, host, only
from tests.support.cases import mixture

SCALERS = {"zscore": StandardScaler, "minmax": MinMaxScaler, "robust": RobustScaler}
X = mixture(500, 4, 5).X.astype(np.float64) * [1, 1e4, 1e-3, 0] + [0, 5e5, -7, 0.1]


@only(*COMPILED)
@pytest.mark.parametrize("scale", SCALERS)
def test_scaling_is_scikit_learns(backend, scale):
    scaler = SCALERS[scale]().fit(X)
    expected = gk.fit(scaler.transform(X), 5, init=scaler.transform(X[:5]))

    result = backend.fit(X, 5, init=X[:5], scale=scale)

    assert_array_equal(host(result.labels), expected.labels)
    assert_allclose(host(result.centers), scaler.inverse_transform(expected.centers), rtol=1e-9)
    assert_allclose([result.inertia, result.history[-1].inertia], expected.inertia, rtol=1e-9)
    rows = backend.put(X)
    assert_array_equal(host(result.predict(rows)), expected.labels)
    assert_allclose(
        host(result.transform(rows)), expected.transform(scaler.transform(X)), atol=1e-8
    )


@pytest.mark.parametrize("scale", SCALERS)
def test_weights_count_as_copies(scale, rng):
    counts = rng.integers(0, 4, len(X))
    weighted = gk.fit(X, 5, init=X[:5], scale=scale, sample_weight=counts, tol=0)
    repeated = gk.fit(np.repeat(X, counts, axis=0), 5, init=X[:5], scale=scale, tol=0)
    assert_allclose(weighted.centers, repeated.centers, rtol=1e-9)
    assert_allclose(weighted.inertia, repeated.inertia, rtol=1e-9)


@only(*CPU)
@pytest.mark.parametrize("scale", SCALERS)
def test_units_do_not_matter_however_extreme(backend, scale):
    units = np.array([2.0**-900, 2.0**900, 1, 2.0**600])
    expected, result = (backend.fit(rows, 5, scale=scale) for rows in (X, X * units))
    assert_array_equal(result.labels, expected.labels)


@only(*COMPILED)
@pytest.mark.parametrize("weighted", [False, True])
def test_z_scores_have_the_same_bits_however_the_rows_arrive(backend, weighted, rng, tmp_path):
    rows = rng.integers(0, 5, (3000, 4)) * [1, 0.1, 1e4, 3] + [0, 1e6, -7, 0]  # with many ties
    weights = rng.random(3000) if weighted else None
    options = {"init": rows[:6], "scale": "zscore", "sample_weight": weights}
    expected = gk.fit(rows, 6, kernels="generic", **options)
    np.save(tmp_path / "rows.npy", rows)
    results = [backend.fit(rows, 6, **options)]
    results.append(
        gk.fit(gk.open_dataset(tmp_path / "rows.npy"), 6, memory_limit="300kB", **options)
    )
    results.append(gk.fit(dask.array.from_array(rows, (700, 4)), 6, **options))
    for result in results:
        assert_array_equal(host(result.centers), expected.centers)
        assert_array_equal(host(result.labels), expected.labels)


def test_a_light_outlier_takes_no_digits_from_a_z_score(rng):
    rows = np.r_[1e9 + rng.normal(size=999), 0.0, 1e300][:, None]
    weights = np.r_[np.ones(999), 1e-20, 0.0]
    columns = as_input(rows).moments(weights[None], Setup(None))
    offset, spread = columns.mean_and_deviation(*columns.extremes())
    gaps = rows[:1000, 0] - 1e9
    mean = np.average(gaps, weights=weights[:1000])
    assert_allclose(offset - 1e9, mean, atol=1e-6)
    assert_allclose(spread**2, np.average((gaps - mean) ** 2, weights=weights[:1000]), rtol=1e-12)


@only(*CPU)
def test_labels_are_nearest_the_rounded_centers(backend, rng):
    rows = (rng.normal(size=(4000, 2)) * [1e-3, 1] + [1000, 0]).astype(np.float32)
    result, spread = backend.fit(rows, 12, scale="zscore"), rows.astype(np.float64).std(axis=0)
    assert result.centers.dtype == np.float32
    assert_array_equal(result.labels, oracle.nearest(rows / spread, result.centers / spread))


def test_an_outlier_takes_no_digits_from_the_other_rows():
    rows = np.r_[np.repeat([0.0, 1.0], 50), 1e12].astype(np.float32)[:, None]
    assert sorted(gk.fit(rows, 3, scale="zscore", random_state=0).sizes) == [1, 50, 50]


def test_each_problem_has_its_own_scale_and_the_model_keeps_it(tmp_path):
    batch = np.stack([X, X * [1000, 1, 1, 1]])
    result = gk.fit(batch, 5, init=batch[:, :5], scale="robust")
    assert_array_equal(*result.labels)
    result.save(tmp_path / "model.npz")
    for model in (gk.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(result))):
        assert model.scale == "robust"
        assert_array_equal(model.predict(batch), result.labels)


@pytest.mark.parametrize(("usual", "first"), [(1.0, 1e-320), (1e307, 0.0)])
def test_quartiles_take_weights_of_any_size(usual, first):
    weights = np.r_[first, np.full(101, usual)]
    median, spread = median_and_range(np.arange(-1.0, 101)[None, :, None], weights[None])
    assert (median.item(), spread.item()) == (50, 50)
