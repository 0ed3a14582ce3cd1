import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukmeans as gk
from tests.support import oracle
from tests.support.backends import COMPILED, host, only
from tests.support.checks import assert_exact
from tests.support.ordered import ORDERED, sorted_blobs

# So little room that a few thousand rows are compressed, merged and discarded many times.
TIGHT = {"max_summaries": 24, "memory_limit": "400kB", "random_state": 0}


@pytest.fixture(name="X")
def blobs():
    return sorted_blobs(3, [800, 300, 600, 100], 3, spread=40)


def blocks(X, size):
    return (X[start : start + size] for start in range(0, len(X), size))


@only(*COMPILED)
@pytest.mark.parametrize("weighted", [False, True])
def test_an_array_gets_exact_labels_and_its_clusters_means(backend, X, rng, weighted):
    weights = rng.integers(0, 4, len(X)) * 0.3 if weighted else None
    kernels = "fused" if backend.fused else "generic"
    result = gk.fit_bfr(
        backend.put(X), 4, sample_weight=backend.put(weights), kernels=kernels, **TIGHT
    )
    assert type(result.centers) is type(result.labels) is type(backend.put(X))
    assert_exact(result, X, weights)
    assert sorted(host(result.sizes)) == [100, 300, 600, 800]
    centers = host(result.centers)
    assert_allclose(centers, oracle.means(X, host(result.labels), centers, weights), rtol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_an_iterator_gives_true_figures_however_it_is_cut(X, rng, metric, tmp_path):
    weights = rng.random(len(X)) + 0.1
    whole = gk.fit_bfr(X, 4, sample_weight=weights, metric=metric, **TIGHT)
    for size in (7, 1000):
        own = {"sample_weight": blocks(weights, size), "metric": metric}
        result = gk.fit_bfr(blocks(X, size), 4, **own, **TIGHT)
        assert result.labels is None
        assert_array_equal(result.centers, whole.centers)
        assert_array_equal(result.sizes, whole.sizes)
        assert_allclose(result.inertia, whole.inertia, rtol=1e-9)
    result.save(tmp_path / "model")
    assert_array_equal(gk.load(tmp_path / "model").predict(X), whole.labels)
    best = gk.fit(X, 4, sample_weight=weights, metric=metric, random_state=0)
    assert_allclose(whole.inertia, best.inertia)


@pytest.mark.parametrize("kind", ["plain", "weighted", "cosine", "flat", "sorted"])
def test_where_summaries_straddle_clusters_the_inertia_is_still_close(rng, kind):
    X = rng.normal(size=(12_000, 4))
    X = {"flat": X @ rng.normal(size=(4, 12)), "sorted": X[np.argsort(X[:, 0])]}.get(kind, X)
    options = {"max_summaries": 80, "memory_limit": "6MB", "random_state": 0}
    options["metric"] = "cosine" if kind == "cosine" else "euclidean"
    options["sample_weight"] = rng.lognormal(size=len(X)) if kind == "weighted" else None
    exact, quick = (gk.fit_bfr(X, 20, compute_labels=flag, **options) for flag in (True, False))
    assert quick.labels is None
    assert quick.sizes.sum() == len(X)
    assert_array_equal(quick.centers, exact.centers)
    assert_allclose(quick.inertia, exact.inertia, rtol=0.025)


@only(*COMPILED)
def test_the_inertia_is_corrected_on_every_device(backend, rng):
    X, weights = backend.put(rng.normal(size=(800, 4))), backend.put(rng.random(800))
    options = TIGHT | {"sample_weight": weights, "n_init": 1}
    exact, quick = (gk.fit_bfr(X, 8, compute_labels=flag, **options) for flag in (True, False))
    assert_allclose(quick.inertia, exact.inertia, rtol=0.03)


@pytest.mark.parametrize("name", ORDERED)
@pytest.mark.parametrize("seed", range(2))
def test_sorted_rows_end_near_a_full_fit(name, seed):
    make, k = ORDERED[name]
    X = make(seed)
    limit = 250_000 * (X.shape[1] + 8)  # so that most rows are summarised
    result = gk.fit_bfr(blocks(X, 500), k, memory_limit=limit, random_state=seed)
    assert result.inertia < 1.05 * gk.fit(X, k, random_state=seed).inertia


def test_clusters_within_a_wide_early_summary_stay_apart(rng):
    X = np.r_[rng.normal(size=(300, 2)) * 30, sorted_blobs(0, [20000] * 3, 2, spread=100) / 20]
    options = {"max_summaries": 64, "memory_limit": "1MB", "random_state": 0}
    assert gk.fit_bfr(X, 12, **options).inertia < 1.1 * gk.fit(X, 12, random_state=0).inertia


@only(*COMPILED)
def test_offset_data_and_constant_columns(backend, X):
    far = np.c_[X + 1e9, np.full(len(X), 0.1), np.zeros(len(X))]
    result = gk.fit_bfr(map(backend.put, blocks(far, 450)), 4, **TIGHT)
    assert_allclose(result.inertia, gk.fit(X, 4, random_state=0).inertia, rtol=1e-6)
    assert_array_equal(host(result.centers)[:, 3:], [[0.1, 0.0]] * 4)


def test_blocks_may_be_listed_or_be_tables(X):
    pandas = pytest.importorskip("pandas")
    first, second = (pandas.DataFrame(part, columns=list("abc")) for part in np.split(X, [700]))
    result = gk.fit_bfr([first, second[list("cab")]], 4, **TIGHT)
    assert result.columns == ("a", "b", "c")
    assert_array_equal(result.centers, gk.fit_bfr(X, 4, **TIGHT).centers)


def test_repeated_rows():
    X = np.repeat([[1.0, 0.1], [2.0, 0.3], [7.0, 0.7]], 500, axis=0)
    assert gk.fit_bfr(blocks(X, 100), 3, **TIGHT).inertia == 0
    with pytest.warns(gk.ConvergenceWarning, match="only 3 distinct"):
        assert gk.fit_bfr(blocks(X, 100), 4, **TIGHT).inertia == 0


def test_scaling_means_what_it_does_in_fit(X):
    X = (X * [1, 1e3, 1e-3]).astype(np.float32)
    result, full = gk.fit_bfr(X, 4, scale="zscore", **TIGHT), gk.fit(X, 4, scale="zscore")
    assert result.centers.dtype == np.float32
    assert_allclose(result.inertia, full.inertia, rtol=1e-6)


def test_blocks_may_be_empty_weightless_or_one_reused_buffer(X):
    def refilled():
        buffer = np.empty((100, 3))
        yield buffer[:0]
        yield X[:50] + 1e6
        for block in blocks(X, 100):
            buffer[...] = block
            yield buffer

    weights = [np.ones(0), np.zeros(50), *[np.ones(100)] * 18]
    result = gk.fit_bfr(refilled(), 4, sample_weight=weights, **TIGHT)
    assert sorted(result.sizes) == [100, 300, 600, 800]
    assert_allclose(result.inertia, gk.fit(X, 4, random_state=0).inertia)


def test_memory_stays_within_the_limit_however_long_the_stream(rng):
    def drifting(count):
        return (rng.standard_normal((1000, 8)) + i for i in range(count))

    options = {"memory_limit": "3MB", "max_summaries": 64, "random_state": 0}
    gk.fit_bfr(drifting(30), 5, kernels="fused", **options)  # loads the kernels
    tracemalloc.start()
    try:
        assert gk.fit_bfr(drifting(100), 5, kernels="fused", **options).sizes.sum() == 100_000
        assert tracemalloc.get_traced_memory()[1] < 3e6
    finally:
        tracemalloc.stop()


def test_wide_rows_keep_the_memory_promise_however_they_are_cut(rng):
    X = rng.random((1200, 4096), np.float32)
    whole = gk.fit_bfr(X, 8, compute_labels=False, random_state=0)  # loads the kernels
    tracemalloc.start()
    try:
        cut = gk.fit_bfr(blocks(X, 70), 8, random_state=0)
        assert tracemalloc.get_traced_memory()[1] < X.nbytes + 100e6
    finally:
        tracemalloc.stop()
    assert_array_equal(cut.centers, whole.centers)
    assert_allclose(cut.inertia, whole.inertia)


@pytest.mark.parametrize("function", [gk.fit_bfr, gk.fit_minibatch])
def test_files_give_what_an_array_does(X, tmp_path, function):
    X = np.tile(X, (10, 1))
    for number, shard in enumerate(np.split(X, [5000, 5001])):
        np.save(tmp_path / f"{number}.npy", shard)
    options = {"memory_limit": "700kB", "random_state": 0}
    options |= {"max_summaries": 24} if function is gk.fit_bfr else {"batch_size": 200}
    result = function(gk.open_dataset(tmp_path / "*.npy"), 4, **options)
    assert_exact(result, X)
    assert_allclose(result.centers, function(X, 4, **options).centers, rtol=1e-12)


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda X: iter([]), {}, "no rows"),
        (lambda X: iter([X[:3]]), {}, "n_clusters=4 is more than the 3 rows"),
        (lambda X: iter([X, X[:, :2]]), {}, "block 1.* 2 columns"),
        (lambda X: iter([X, X[None]]), {}, "block 1.* 3-D"),
        (lambda X: iter([X, X[:5], X * [1, np.nan, 1]]), {}, "NaN at row 1805, column 1"),
        (lambda X: iter([X]), {"scale": "zscore"}, "scale='zscore' cannot"),
        (lambda X: iter([X, X]), {"sample_weight": [1.0]}, "nothing for block 1"),
        (lambda X: iter([X]), {"sample_weight": [1.0, 1.0]}, "more arrays"),
        (lambda X: iter([X]), {"sample_weight": np.ones(1800)}, "for each block"),
        (lambda X: iter([X]), {"sample_weight": [-np.ones(1800)]}, "block 0.* negative"),
        (np.copy, {"acceptance": 1}, "acceptance=1"),
        (np.copy, {"max_summaries": 7}, "at least 8"),
        (np.copy, {"memory_limit": "10kB"}, "Pass memory_limit="),
        (np.copy, {"metric": "manhattan"}, "manhattan"),
    ],
)
def test_bad_input_is_named(X, make, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gk.fit_bfr(make(X), 4, **options)


def test_a_bad_option_uses_up_no_block(X):
    stream = blocks(X, 900)
    with pytest.raises(ValueError, match="metric"):
        gk.fit_bfr(stream, 4, metric="nearest")
    assert len(list(stream)) == 2


def test_a_later_float64_block_widens_the_centres_of_a_stream(rng):
    blocks = [rng.random((50, 2), np.float32), rng.random((50, 2)) * 1e60]
    stream = gk.MiniBatch(3, random_state=0).update(blocks[0]).update(blocks[1])
    for centers in (gk.fit_bfr(iter(blocks), 3, random_state=0).centers, stream.centers):
        assert centers.dtype == np.float64
        assert 1e58 < centers.max() < 1e60
