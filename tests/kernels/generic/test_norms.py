"""Every set's passes give the naive labels and medians, and the same bits as the generic ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpukmeans.kernels.generic.norms import NormPasses, whole_scale
from gpukmeans.metrics import metric_named
from tests.support.backends import COMPILED, NATIVE, REFERENCE, host, only
from tests.support.steps import batch_problem, journey

each_norm = pytest.mark.parametrize("metric", ["manhattan", "chebyshev"])


def passes_of(backend, metric, X, k, weights=None):
    return backend.kernels().norm_passes(
        metric_named(metric).distance, backend.block(X, weights), k
    )


def all_costs(metric, X, centers):
    return metric_named(metric).distance.costs(X[:, :, None, :], centers[:, None, :, :])


@each_norm
@pytest.mark.parametrize(("d", "k", "weighted"), [(3, 19, True), (19, 6, False)])
def test_steps_follow_any_journey_of_the_centres(backend, metric, d, k, weighted):
    X, weights, start = batch_problem(backend.rows(1100), d, k, weighted)
    passes = passes_of(backend, metric, X, k, weights)
    reference = NormPasses(metric_named(metric).distance, REFERENCE.block(X, weights), k)
    before, moved = np.full(X.shape[:2], -1), 0
    for centers in list(journey(X, start))[:: 4 if backend.interpreted else 1]:
        versions = host(passes.versions).copy()
        passes.label(backend.put(centers), tracked=True)
        table = all_costs(metric, X, centers)
        reference.labels = labels = table.argmin(axis=2)
        assert_array_equal(host(passes.labels), labels)
        assert_array_equal(host(passes.costs(backend.put(centers))), table.min(axis=2))
        moved += (labels != before).sum(axis=1)
        assert_array_equal(host(passes.moved), moved)
        members = (side[..., None] == np.arange(k) for side in (labels, before))
        changed = np.not_equal(*members).any(axis=1)
        assert_array_equal((host(passes.versions) != versions).reshape(-1, k), changed)
        elsewhere = centers[:, ::-1].copy()
        found = passes.totals(backend.put(elsewhere))
        rtol = 0 if backend.library == "numpy" else 1e-12
        assert_allclose(found, reference.totals(elsewhere), rtol=rtol)
        before = labels


def hard_rows(kind, rng, n):
    noise = rng.normal(size=(1, n, 11))
    return {
        "ties": lambda: rng.integers(0, 3, noise.shape, np.uint8),
        "near ties": lambda: np.round(noise) + noise[:, ::-1] * 1e-12,
        "far groups": lambda: noise * 1e-3 + 1e9 * rng.integers(0, 2, (1, n, 1)),
        "outlier": lambda: np.where(np.arange(n)[:, None] == n - 1, 1e130, noise * 1e-20),
        "tiny": lambda: noise * 1e-130,
        "strided": lambda: np.asfortranarray(noise.astype(">f4"))[:, ::-1],
    }[kind]()


@each_norm
@pytest.mark.parametrize("kind", ["ties", "near ties", "far groups", "outlier", "tiny", "strided"])
def test_labels_and_ranks_are_exact(backend, metric, kind, rng):
    X = hard_rows(kind, rng, backend.rows(300))
    centers = X[:, :18].astype(np.float64)
    for moved in (centers, centers + 1e135 * (kind == "tiny") * rng.random(centers.shape)):
        passes, table = passes_of(backend, metric, X, 18), all_costs(metric, X, moved)
        order = np.argsort(table, axis=2, kind="stable")
        passes.label(backend.put(moved), tracked=False)
        assert_array_equal(host(passes.labels), order[..., 0])
        assert_array_equal(host(passes.costs(backend.put(moved))), table.min(axis=2))
        for count in (3, 18):
            ranks, distances = passes.nearest(backend.put(moved), count, passes.xp.float64)
            assert_array_equal(host(ranks), order[..., :count])
            assert_array_equal(host(distances), np.sort(table, axis=2)[..., :count])


def assert_medians(backend, X, labels, counts, guesses):
    """Check `medians` against np.median of rows repeated `counts` times, from each guess."""
    k, weights = guesses[0].shape[1], None if counts is None else counts / 8
    counts = np.ones(labels.shape, int) if counts is None else counts
    passes = passes_of(backend, "manhattan", X, k, weights)
    passes.labels[...] = backend.put(labels.astype(np.int32))
    totals = passes.totals(backend.put(guesses[0]))[0]
    for guess in guesses:
        expected = guess.copy()
        for b, c in np.argwhere(totals):
            rows = np.repeat(X[b], counts[b] * (labels[b] == c), axis=0)
            expected[b, c] = np.median(rows.astype(np.float64), axis=0)
        found = passes.medians(
            passes.block.X, backend.put(guess), whole_scale(totals) * (totals > 0)
        )
        assert_array_equal(host(found), expected)


@only(*COMPILED)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n", "d", "k"), [(2, 1, 1), (12, 3, 9), (200, 70, 4), (501, 9, 2)])
def test_medians_count_a_weight_as_copies(backend, n, d, k, weighted, rng):
    X = rng.normal(size=(2, n, d)).astype(np.float32)
    X[..., ::2] = np.round(X[..., ::2])
    counts = rng.choice([0, 1, 1, 2, 7], (2, n)) + (np.arange(n) == 0) if weighted else None
    guesses = [rng.normal(size=(2, k, d)) * size for size in (0, 0, 0.1, 0, 100, 1)]
    assert_medians(backend, X, rng.integers(0, k, (2, n)), counts, guesses)


@only(*NATIVE)
@pytest.mark.parametrize("weighted", [False, True])
def test_medians_of_clusters_too_large_for_the_scratch(backend, weighted, rng):
    n = 70_000
    ramp = np.arange(n)
    columns = [
        ramp,
        -ramp,
        ramp % 2,
        ramp % 3,
        ramp * 2 // n,
        ramp % 2 * ramp,
        np.abs(ramp - n / 2),
    ]
    X = np.stack([*columns, rng.standard_cauchy(n), ramp > n / 2, ramp * 0], axis=1)[None]
    counts = np.where(rng.random((1, n)) < 0.01, 8, ramp % 5 == 0) if weighted else None
    guesses = [np.full((1, 1, X.shape[2]), guess) for guess in (0.0, 0.5, -1e9, 1.0)]
    assert_medians(backend, X, np.zeros((1, n), int), counts, guesses)


@only("numpy-generic", "strict-generic", "cupy-generic")
@pytest.mark.parametrize("weighted", [False, True])
def test_medians_of_clusters_too_large_to_sort(backend, weighted, rng, monkeypatch):
    monkeypatch.setattr("gpukmeans.kernels.generic.medians.SPARE_BYTES", 0)
    monkeypatch.setattr("gpukmeans.kernels.generic.medians.PIVOTS", 4)
    X = rng.normal(size=(2, 200, 2))
    X[..., 0] = np.round(X[..., 0])
    counts = rng.choice([0, 1, 1, 2], (2, 200)) if weighted else None
    labels = rng.choice(4, (2, 200), p=[0.05, 0.45, 0.25, 0.25])
    assert_medians(backend, X, labels, counts, [np.zeros((2, 4, 2))])


@only(*COMPILED)
@pytest.mark.parametrize("width", [1e-9, 0.3, 1e3])
def test_pulls_share_out_each_weight_alike(backend, width):
    X, weights, centers = batch_problem(300, 11, 4, weighted=True)
    found = []
    for each in (backend, REFERENCE):
        passes = passes_of(each, "chebyshev", X, 4, weights)
        passes.label(each.put(centers), tracked=True)
        totals = passes.totals(each.put(centers))[0]
        scale = whole_scale(totals) * [1, 0, 1, 1]
        found.append(passes.pulls(centers.astype(np.float64), np.full((3, 4), width), scale))
    assert_array_equal(*found)
    assert_allclose(found[0].sum(axis=(0, 3)), totals * scale, rtol=1e-9)
