"""`scale="power"`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import gpukmeans as gk
from gpukmeans.kernels.powers import undo_yeo_johnson, yeo_johnson
from tests.support.tables import SOURCES, with_gaps

RNG = np.random.default_rng(0)
TRUTH = np.arange(1500) % 3
X = np.column_stack(
    [
        np.exp(4 + 2 * TRUTH + 0.3 * RNG.standard_normal(1500)),
        RNG.poisson(3**TRUTH),
        3 - RNG.gamma(2, 2, 1500),
    ]
)


def powers(result):
    return result._setup.view.powers[0]


@pytest.mark.parametrize("power", [-1.5, 0.0, 0.3, 1.0, 2.0, 3.0])
def test_the_transform_is_scipys_and_can_be_undone(power):
    values = np.array([-40, -1, -1e-9, 0, 1e-9, 0.5, 300])
    bent = yeo_johnson(values, np.array(power))
    assert_allclose(bent, stats.yeojohnson(values, power), rtol=1e-12)
    assert_allclose(undo_yeo_johnson(bent, np.array(power)), values, rtol=1e-9)


def test_it_is_a_z_scored_fit_at_the_likeliest_powers():
    result = gk.fit(X, 3, scale="power", init=X[:3], stop="labels")
    assert_allclose(
        powers(result), [stats.yeojohnson_normmax(column) for column in X.T], atol=0.015
    )
    bent = yeo_johnson(X, powers(result))
    expected = gk.fit(bent, 3, scale="zscore", init=bent[:3], stop="labels")
    assert_array_equal(result.labels, expected.labels)
    assert_allclose(yeo_johnson(result.centers, powers(result)), expected.centers, rtol=1e-9)
    assert_allclose(pickle.loads(pickle.dumps(result)).transform(X), expected.transform(bent))


def test_it_finds_groups_that_skew_hides():
    found = [gk.fit(X[:, :1], 3, scale=scale, random_state=0) for scale in ("zscore", "power")]
    plain, evened = (adjusted_rand_score(TRUTH, result.labels) for result in found)
    assert plain < 0.6 < 0.99 < evened


def test_a_weight_counts_as_copies_and_a_gap_as_nothing():
    weights = np.arange(len(X)) % 3
    copied = gk.fit(np.repeat(X, weights, axis=0), 1, scale="power")
    assert_array_equal(powers(gk.fit(X, 1, scale="power", sample_weight=weights)), powers(copied))
    gappy = with_gaps(X)
    known = gk.fit(gappy[~np.isnan(gappy[:, 0]), :1], 1, scale="power")
    assert_allclose(gk.fit(gappy, 1, scale="power", missing="mean").centers[0, 0], known.centers[0])


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_every_source_gives_the_same_bits(source):
    rows, options = source(X)
    shared = {"scale": "power", "init": X[:3], "max_iter": 2}
    assert_array_equal(gk.fit(rows, 3, **shared, **options).centers, gk.fit(X, 3, **shared).centers)


@pytest.mark.parametrize(
    "column",
    [
        np.full(200, 7.0),
        np.arange(200) % 10 == 0,
        1.7e9 + RNG.gamma(1, 1e3, 200),
        1e-9 * RNG.gamma(1, 1, 200),
    ],
    ids=["constant", "boolean", "timestamps", "tiny"],
)
def test_a_column_that_no_power_helps_is_only_z_scored(column):
    found, expected = (gk.fit(column[:, None], 1, scale=scale) for scale in ("power", "zscore"))
    assert_array_equal(found.centers, expected.centers)


@pytest.mark.parametrize(
    "column", [1e12 * (1 + RNG.pareto(1, 200)), 10 ** RNG.uniform(0, 130, 200)]
)
def test_vast_values_keep_their_digits(column):
    rows = column[:20, None]
    assert_allclose(
        np.sort(gk.fit(rows, 20, scale="power").centers, axis=0), np.sort(rows, axis=0), rtol=1e-7
    )


def test_an_infinity_is_refused_and_so_is_cosine():
    with pytest.raises(ValueError, match=r"\(inf\) at row 0, column 0"):
        gk.fit(1 + RNG.pareto(1, (200, 1)), 1, scale="power").predict([[np.inf]])
    with pytest.raises(ValueError, match="metric='cosine' cannot be used with scale='power'"):
        gk.fit(X, 3, scale="power", metric="cosine")
