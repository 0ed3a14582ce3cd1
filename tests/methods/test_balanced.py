import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse

import gpukmeans as gk
from gpukmeans.methods.balanced import pricing
from tests.support.backends import COMPILED, host, only
from tests.support.checks import assert_same_bits


def blobs(rng, n, d=3):
    return rng.normal(size=(12, d))[(12 * rng.random(n) ** 3).astype(int)] * 4 + rng.normal(
        size=(n, d)
    )


def mostly(rng, n, spread):
    return np.where(rng.random((n, 1)) < 0.9, 3 + spread * rng.normal(size=(n, 3)), blobs(rng, n))


KINDS = {
    "blobs": blobs,
    "float32 far from zero": lambda rng, n: np.float32(blobs(rng, n) + 1e4),
    "lattice": lambda rng, n: rng.integers(0, 4, (n, 2)),
    "line": lambda rng, n: np.arange(float(n))[:, None],
    "one point": lambda rng, n: np.ones((n, 2)),
    "mostly one point": lambda rng, n: mostly(rng, n, 0),
    "mostly one speck": lambda rng, n: mostly(rng, n, 1e-4),
    "outliers": lambda rng, n: rng.standard_cauchy((n, 2)),
}


def costs_of(model, X):
    """Each row's inertia at each centre."""
    distances = model.transform(np.float64(X))
    if model.metric == "haversine":
        return (2 * 6371.0088 * np.sin(distances / (2 * 6371.0088))) ** 2
    return distances if model.metric == "cosine" else distances**2


def least_cost(costs, weights, lows, highs):
    """The optimum of the linear programme, by HiGHS."""
    n, k = costs.shape
    loads = sparse.kron(weights[None], sparse.eye(k))
    above = (costs - costs.min(axis=1, keepdims=True)) * weights[:, None]
    unit = above.mean() / 1000 or 1
    found = optimize.linprog(
        above.ravel() / unit,
        A_ub=sparse.vstack([loads, -loads]),
        b_ub=np.concatenate([np.broadcast_to(highs, k), -np.broadcast_to(lows, k)]),
        A_eq=sparse.kron(sparse.eye(n), np.ones((1, k))),
        b_eq=np.ones(n),
    )
    return found.fun * unit + costs.min(axis=1) @ weights


def assert_priced(model, X, weights=1.0):
    """The figures are true, and each row's centre is its cheapest."""
    costs, rows = costs_of(model, X), np.arange(len(X))
    assert_allclose(model.inertia, np.sum(costs[rows, model.labels] * weights), 1e-8, 1e-12)
    assert_array_equal(model.sizes, np.bincount(model.labels, minlength=len(model.sizes)))
    priced = costs + model.prices
    for labels in (model.labels, model.predict(X)):
        assert_allclose(priced[rows, labels], priced.min(axis=1), 1e-8, 1e-12)
    return costs


def random_limits(rng, total, k, kind):
    shares = total * rng.dirichlet(np.full(k, 2.0))
    if kind == "equal":
        return {}
    if kind == "each":
        return {"min_size": np.floor(shares * 0.9), "max_size": np.ceil(shares)}
    both = {"min_size": np.floor(0.7 * total / k), "max_size": np.ceil(1.2 * total / k)}
    return both if kind == "both" else {kind: both[kind]}


LIMITS = st.sampled_from(["equal", "each", "both", "min_size", "max_size"])
SEEDS = st.integers(0, 10**6)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=8)
@given(seed=SEEDS, k=st.integers(1, 14), limited=LIMITS, few_arcs=st.booleans())
def test_labels_keep_the_limits_and_are_optimal(kind, seed, k, limited, few_arcs):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(k, 160))
    X, limits = KINDS[kind](rng, n), random_limits(rng, n, k, limited)
    with pytest.MonkeyPatch.context() as patch:
        if few_arcs:
            patch.setattr(pricing, "ARCS_A_CLUSTER", 1)
        model = gk.fit_balanced(X, k, random_state=seed, **limits)
    lows = limits.get("min_size", 0 if limits else n // k)
    highs = limits.get("max_size", n if limits else -(-n // k))
    assert ((lows <= model.sizes) & (model.sizes <= highs)).all()
    least = least_cost(assert_priced(model, X), np.ones(n), lows, highs)
    assert model.inertia <= least * (1 + 1e-6) + 1e-12
    if kind in ("blobs", "outliers", "mostly one speck"):
        assert_array_equal(model.predict(X), model.labels)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=8)
@given(seed=SEEDS, k=st.integers(1, 9), limited=LIMITS, skew=st.sampled_from([0, 0.3, 3]))
def test_loads_miss_by_at_most_the_heaviest_row(kind, seed, k, limited, skew):
    rng = np.random.default_rng(seed)
    X, weights = KINDS[kind](rng, 120), rng.lognormal(0, skew, 120) * (rng.random(120) > 0.1)
    total, heaviest = weights.sum(), weights.max()
    limits = random_limits(rng, total, k, limited)
    model = gk.fit_balanced(X, k, sample_weight=weights, random_state=seed, **limits)
    lows = limits.get("min_size", 0 if limits else total / k)
    highs = limits.get("max_size", total if limits else total / k)
    loads, slack = np.bincount(model.labels, weights, k), heaviest * (1 + 1e-9)
    assert ((lows - slack <= loads) & (loads <= highs + slack)).all()
    costs = assert_priced(model, X, weights)
    if limits or heaviest <= total / k:
        assert model.inertia <= least_cost(costs, weights, lows, highs) * (1 + 1e-6) + 1e-12
    assert limits or model.sizes.all()


@pytest.mark.parametrize("kind", KINDS)
def test_many_rows_are_priced_through_samples(kind, rng):
    X = KINDS[kind](rng, 6001)
    model = gk.fit_balanced(X, 40, random_state=0)
    assert set(model.sizes) == {150, 151}
    assert_priced(model, X)
    # With its prices, that proves the labels optimal if the larger cluster is also the dearest.
    assert model.prices[model.sizes.argmax()] >= model.prices.max() * (1 - 1e-6) - 1e-9


@pytest.mark.parametrize(
    "options", [{"metric": "cosine"}, {"metric": "haversine"}, {"scale": "zscore"}], ids=str
)
def test_views_are_optimal_as_predict_sees_them(options, rng, tmp_path):
    X = np.float32(blobs(rng, 1500, 2) * [4, 12])
    frame = pd.DataFrame(X, columns=["lat", "lon"])
    gk.fit_balanced(frame, 7, random_state=0, **options).save(tmp_path / "model")
    model = pickle.loads(pickle.dumps(gk.load(tmp_path / "model")))
    assert_array_equal(model.predict(frame[["lon", "lat"]]), model.labels)
    assert_array_equal(model.predict(sparse.csr_array(X)), model.labels)
    least = least_cost(assert_priced(model, X), np.ones(1500), 214, 215)
    assert model.inertia == pytest.approx(least, rel=1e-6)
    indices, distances = model.nearest(X, 3)
    assert_array_equal(indices, np.argsort(costs_of(model, X) + model.prices)[:, :3])
    assert_allclose(distances, np.take_along_axis(model.transform(X), indices, 1), 1e-5, 1e-7)


def test_rows_with_no_direction_count_for_sizes(rng):
    X = blobs(rng, 90) * (np.arange(90) % 9 > 0)[:, None]
    model = gk.fit_balanced(X, 6, metric="cosine", random_state=0)
    assert set(model.sizes) == {15}
    assert_priced(model, X)


@only(*COMPILED)
@pytest.mark.parametrize("weighted", [False, True])
def test_every_kernel_set_gives_the_same_bits(backend, weighted, rng):
    X = np.float32(blobs(rng, backend.rows(1300))).round(1)
    weights = rng.integers(0, 5, len(X)) if weighted else None
    options = {"init": X[:35], "sample_weight": weights, "max_iter": backend.iterations(6)}
    kernels = "fused" if backend.fused else "generic"
    model = gk.fit_balanced(backend.put(X), 35, kernels=kernels, **options)
    expected = gk.fit_balanced(X, 35, **options)
    for name in ("centers", "labels", "prices"):
        assert_array_equal(host(getattr(model, name)), getattr(expected, name))
    assert_array_equal(host(model.predict(backend.put(X))), expected.predict(X))


def test_one_seed_gives_one_result_on_any_threads(rng, monkeypatch):
    X = blobs(rng, 20_000, 8)
    model = gk.fit_balanced(X, 50, max_size=500, random_state=3, max_iter=9)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert_same_bits(gk.fit_balanced(X, 50, max_size=500, random_state=3, max_iter=9), model)


def test_new_rows_divide_in_like_proportions(rng):
    X = blobs(rng, 20_000)
    sizes = [500, 1500, 3000, 5000]
    model = gk.BalancedKMeans(4, min_size=sizes, max_size=sizes, random_state=0).fit(X[::2])
    assert_array_equal(np.bincount(model.labels_), sizes)
    assert_allclose(np.bincount(model.predict(X[1::2])), sizes, atol=200)
    assert model.score(X[::2]) == pytest.approx(-model.inertia_)


def test_limits_that_do_not_bind_cost_nothing(rng):
    X = blobs(rng, 900)
    model = gk.fit_balanced(X, 5, init=X[:5], min_size=0, tol=0)
    assert_allclose(model.prices, 0, atol=1e-6)
    assert_array_equal(gk.fit(X, 5, init=model.centers, tol=0).labels, model.labels)


def test_a_batch_has_prices_for_each_problem(rng):
    X = blobs(rng, 600).reshape(3, 200, 3)
    model = gk.fit_balanced(X, 4, random_state=0)
    assert model.prices.shape == (3, 4)
    assert_array_equal(model.predict(X), model.labels)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_size": 33}, "max_size=33 leaves room for 3 × 33 = 99, but X has 100 rows.* to 34"),
        ({"max_size": 33.9}, "3 × 33 = 99"),
        ({"min_size": [50, 50, 1]}, "asks for 101 in all, but X has 100 rows"),
        ({"min_size": 30, "max_size": [50, 20, 50]}, "Cluster 1 must hold at least 30.*at most 20"),
        ({"max_size": 60, "sample_weight": np.full(100, 2)}, "180, but the weights add up to 200"),
        ({"min_size": [1, 2]}, "has 2 values, but n_clusters=3"),
        ({"min_size": -1}, "min_size=-1 is not a size"),
        ({"max_size": np.nan}, "max_size=nan is not a size"),
        ({"metric": "manhattan"}, "fit_balanced cannot be used with metric='manhattan'"),
    ],
)
def test_impossible_limits_are_refused_before_the_rows_are_read(options, message):
    with pytest.raises(ValueError, match=message):
        gk.fit_balanced(np.full((100, 2), np.nan), 3, **options)


@pytest.mark.parametrize("missing", ["skip", "mean"])
@pytest.mark.parametrize("scale", [None, "power"])
def test_rows_with_gaps(missing, scale, rng):
    X = blobs(rng, 2000)
    X[::10, 1] = np.nan
    size = 300 if missing == "skip" else 334
    model = gk.fit_balanced(X, 6, max_size=size, missing=missing, scale=scale, random_state=0)
    assert model.sizes.max() == size
    assert model.sizes.sum() == np.count_nonzero(model.labels >= 0) == (1800, 2000)[size > 300]
    assert_array_equal(model.predict(X), model.labels)
    distances = model.nearest(X)[1]
    assert model.inertia == pytest.approx(np.nansum(distances**2))
