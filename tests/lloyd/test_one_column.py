import itertools
import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukmeans as gk
from gpukmeans.kernels import intervals
from gpukmeans.kernels.generic import intervals as generic_intervals
from gpukmeans.lloyd import one_column, penalties
from tests.support.backends import COMPILED, CPU, host, only
from tests.support.checks import assert_exact, assert_same_bits, assert_same_clustering

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "evenly spaced": lambda rng, n: np.arange(n) * 1.0,  # many k tie at one penalty
    "duplicates": lambda rng, n: rng.integers(0, 14, n) ** 2.0,
    "timestamps": lambda rng, n: 1.7e15 + rng.integers(0, 5000, n),
    "bursts": lambda rng, n: 1e12 * rng.integers(0, 3, n) + rng.normal(size=n),
    "fill values": lambda rng, n: np.where(np.arange(n) % 9, rng.normal(size=n), -9.97e36),
    "every scale": lambda rng, n: rng.choice([-1, 1], n) * 10 ** rng.uniform(-60, 60, n),
}
WEIGHTS = {
    "unweighted": lambda rng, n: None,
    "some zero": lambda rng, n: rng.permutation(np.arange(n) % 4) * 1.0,
    "uneven": lambda rng, n: 10 ** rng.uniform(-20, 20, n),
}


def exact_cost(x, w):
    pairs = [(Fraction(value), Fraction(weight)) for value, weight in zip(x, w, strict=True)]
    mass, first, second = (sum(v * value**p for value, v in pairs) for p in range(3))
    return float(second - first**2 / mass) if mass else 0.0


def least_costs(x, w):
    """Return the least inertia for each k, from the full table of exact costs."""
    order = np.argsort(x)
    terms = ((Fraction(x[i]), Fraction(w[i])) for i in order)
    sums = np.array([(0, 0, 0), *((v, v * y, v * y * y) for y, v in terms)]).cumsum(axis=0)
    costs = np.full((len(sums), len(sums)), np.inf)
    for j, i in itertools.combinations_with_replacement(range(len(sums)), 2):
        mass, first, second = sums[i] - sums[j]
        costs[j, i] = second - first**2 / mass if mass else 0
    best = [costs[0]]
    for _ in x:
        best.append((best[-1][:, None] + costs).min(axis=0))
    return {k: row[-1] for k, row in enumerate(best, 1)}


def cost_of(labels, x, w):
    return sum(exact_cost(x[labels == c], w[labels == c]) for c in np.unique(labels))


@only(*CPU)
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("column", COLUMNS)
def test_the_clusters_are_the_best_there_are(backend, column, weights, rng):
    x = COLUMNS[column](rng, 40)
    given = WEIGHTS[weights](rng, 40)
    w = np.ones(40) if given is None else given
    least = least_costs(x, w)
    distinct = len(set(x[w > 0]))
    for k in {1, 2, 3, 4, 7, distinct * 2 // 3, distinct - 1, distinct}:
        result = backend.fit(x[:, None], k, sample_weight=given)
        assert cost_of(result.labels, x, w) <= least[k] * (1 + 1e-12)
        assert (np.diff(result.centers[:, 0]) > 0).all()
        assert_exact(result, x[:, None], given)
        assert_array_equal(np.searchsorted(result.breaks, x[w > 0]), result.labels[w > 0])


@only(*CPU)
@pytest.mark.parametrize("column", COLUMNS)
def test_short_stretches_and_a_pooled_guess_change_nothing(backend, column, rng, monkeypatch):
    x = COLUMNS[column](rng, 500)[:, None]
    options = {"sample_weight": rng.random(500)}
    expected = {k: backend.fit(x, k, **options) for k in (2, 5, 11)}
    monkeypatch.setattr(intervals, "LEAST_STRETCH", 1)
    monkeypatch.setattr(generic_intervals, "LEAST_STRETCH", 40)
    monkeypatch.setattr(generic_intervals, "MOST_PAIRS", 200)
    monkeypatch.setattr(penalties, "LEAST_POOLED", 1)
    monkeypatch.setattr(penalties, "POOLS_AN_INTERVAL", 4)
    for k, result in expected.items():
        assert_same_bits(backend.fit(x, k, **options), result)


@pytest.mark.parametrize("k", [7, 999, 33_333, 70_000])
def test_many_evenly_spaced_values_are_shared_evenly(k):
    result = gk.fit(np.arange(100_000)[:, None], k)
    assert np.ptp(result.sizes) == 1


@only(*COMPILED)
@pytest.mark.parametrize("weighted", [False, True])
def test_each_problem_of_a_batch_is_solved_by_itself(backend, weighted, rng, monkeypatch):
    monkeypatch.setattr(one_column, "VALUES_AT_ONCE", 200)
    X = np.stack([column(rng, 60) for column in COLUMNS.values()])[..., None]
    weights = rng.integers(0, 4, X.shape[:2]) * rng.random(X.shape[:2]) if weighted else None
    result = backend.fit(X, 5, sample_weight=weights)
    assert result.breaks.shape == (len(X), 4)
    for b, rows in enumerate(X):
        alone = backend.fit(rows, 5, sample_weight=weights[b] if weighted else None)
        assert_array_equal(host(result.labels)[b], host(alone.labels))
        assert_array_equal(result.breaks[b], alone.breaks)


def test_too_few_values_leave_the_last_clusters_empty():
    X = np.array([[3, 1, 1, 3, 3], [5, 1, 4, 2, 9]])[..., None]
    with pytest.warns(gk.ConvergenceWarning, match="only 2 distinct"):
        result = gk.fit(X, 4)
    assert_array_equal(result.sizes[0], [2, 3, 0, 0])
    assert_array_equal(result.inertia, [0, 0.5])


@pytest.mark.parametrize(
    "kind", ["float16", "scaled", "frame", "file", "dask", "sparse", "options", "checkpoint"]
)
def test_other_inputs_and_options_give_the_same_clusters(kind, rng, tmp_path):
    X = rng.standard_t(2, (3000, 1)).astype(np.float16).astype(np.float32)
    np.save(tmp_path / "X.npy", X)
    given = {
        "float16": lambda: X.astype(np.float16),
        "frame": lambda: pytest.importorskip("polars").DataFrame({"x": X[:, 0]}),
        "file": lambda: gk.open_dataset(tmp_path / "X.npy"),
        "dask": lambda: pytest.importorskip("dask.array").from_array(X, 700),
        "sparse": lambda: pytest.importorskip("scipy.sparse").csr_array(X),
    }.get(kind, lambda: X)()
    options = {
        "scaled": {"scale": "robust"},
        "file": {"memory_limit": "1MB"},
        "options": {"n_init": 5, "refine": False, "max_iter": 1},
        "checkpoint": {"checkpoint": tmp_path / "state"},
    }.get(kind, {})
    expected = gk.fit(X, 12)
    assert expected.inertia < gk.fit(X, 12, init="k-means++", refine=False, random_state=0).inertia
    for _ in range(2):
        result = gk.fit(given, 12, **options)
        assert_array_equal(np.asarray(result.labels), expected.labels)
        assert (result.n_iter, result.converged) == (1, True)


def test_the_one_iteration_is_reported(rng):
    seen = []
    result = gk.fit(rng.normal(size=(200, 1)), 4, n_init=3, callback=seen.append)
    assert [step.inertia for step in seen] == [result.history[0].inertia] == [result.inertia]


def test_a_column_beyond_the_memory_limit_is_streamed_as_any_rows_are(rng):
    X = rng.normal(size=(20_000, 1))
    options = {"memory_limit": "1MB", "random_state": 0}
    assert_same_clustering(gk.fit(X, 4, **options), gk.fit(X, 4, init="k-means++", **options))


def test_choose_k_finds_each_optimum(rng):
    x = rng.lognormal(size=40)
    found = gk.choose_k(x[:, None], range(2, 12))
    least = least_costs(x, np.ones(40))
    assert_allclose(found.inertia, [least[k] for k in found.ks], rtol=1e-12)
    assert_same_bits(found.best, gk.fit(x[:, None], found.best_k))


@pytest.mark.parametrize(
    ("value", "words"), [(np.nan, "a NaN"), (-np.inf, "infinite"), (1e200, "1e")]
)
def test_a_bad_value_is_refused_by_its_place(value, words):
    with pytest.raises(ValueError, match=f"{words}.* at row 2"):
        gk.fit([[0.0], [1.0], [value], [2.0]], 2)


def test_breaks_follow_from_the_centres(tmp_path):
    model = gk.fit([[0.0], [1.0], [10.0], [11.0], [30.0]], 3, scale="zscore")
    model.save(tmp_path / "model.npz")
    for copy in (model, gk.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert_allclose(copy.breaks, [5.5, 20.25])
    assert_array_equal(gk.Clustering.from_centers([[8.0], [0.0], [2.0]]).breaks, [1, 5])
    assert gk.fit(np.eye(2), 2).breaks is None
    assert gk.fit([[-1.0], [1.0]], 2, metric="cosine").breaks is None


def test_a_break_parts_neighbouring_floats():
    x = 2.0**52 + np.arange(4)
    assert_array_equal(np.searchsorted(gk.fit(x[:, None], 4).breaks, x), np.arange(4))
