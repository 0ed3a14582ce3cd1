"""Drive an assigner beside the generic NumPy one, and compare them after every step."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from gpukmeans.data.validation import center_dtype
from tests.support import oracle
from tests.support.backends import REFERENCE, host
from tests.support.cases import mixture


def batch_problem(n, d, k, weighted=False, dtype=np.float32):
    """Return three problems that differ in scale and place."""
    X = np.stack([mixture(n, d, k, dtype, seed).X * 8**seed + 50 * seed for seed in range(3)])
    weights = np.random.default_rng(0).choice([0, 0.1, 0.7, 1], (3, n)) if weighted else None
    return X, weights, X[:, :k].astype(center_dtype(X))


def journey(X, centers):
    """Yield centres that drift, stand still, jump, swap places and coincide."""
    rng, (_, k, _), limit = np.random.default_rng(0), centers.shape, np.finfo(centers.dtype).max

    def means(old):
        return np.stack(
            [oracle.means(x, oracle.nearest(x, c), c) for x, c in zip(X, old, strict=True)]
        )

    yield centers
    yield (centers := means(centers))
    yield (centers := means(centers))
    yield centers.copy()
    centers = centers.copy()
    centers[:, k // 2] = X[:, -1]
    yield centers
    flown = centers.astype(np.float64)
    flown[:, ::3] += 1e4 * np.abs(flown).max()
    yield flown.clip(-limit, limit).astype(centers.dtype)
    yield (centers := np.ascontiguousarray(centers[:, rng.permutation(k)]))
    yield (centers := np.ascontiguousarray(centers[:, np.arange(k) % (k // 2 + 1)]))
    yield np.where(rng.random(centers.shape) < 0.5, np.nextafter(centers, 0), centers)


def used_limbs(parts):
    """Add up the parts, and drop the limbs of zeros, which only the host's kernels leave out."""
    sums = host(parts).sum(axis=0)
    return sums[:, :, sums.any(axis=(0, 1, 3))]


def assert_same_state(backend, assigner, totals, reference, expected, centers):
    assert_array_equal(host(assigner.labels), reference.labels, "labels", strict=True)
    sums = map(used_limbs, (totals.sums, expected.sums))
    assert_array_equal(*sums, "sums", strict=True)
    assert_array_equal(host(totals.moved), expected.moved, "moved", strict=True)
    distances = host(assigner.costs(backend.put(centers)))
    assert_array_equal(distances, reference.costs(centers), "distances", strict=True)


def assert_steps_match(backend, X, weights, start, steps=None):
    k, block = start.shape[1], backend.block(X, weights)
    assigner = backend.kernels().assigner(block, k)
    reference = REFERENCE.kernels().assigner(REFERENCE.block(X, weights), k)
    for centers in steps or journey(X, start):
        totals, expected = assigner.step(backend.put(centers)), reference.step(centers)
        assert_same_state(backend, assigner, totals, reference, expected, centers)
        if backend is REFERENCE:
            for b in range(len(X)):
                joined = block.grid.join(expected.sums[0, b]) / np.append(
                    np.ones(X.shape[2]), block.grid.one
                )
                w = None if weights is None else weights[b]
                assert_true(X[b], w, centers[b], reference.labels[b], joined)
    return assigner


def assert_true(X, weights, centers, labels, totals):
    """Hold the reference kernels to the oracle. `totals` has each cluster's sum, then weight."""
    assert_array_equal(labels, oracle.nearest(X, centers))
    sums, weight = oracle.sums(X, labels, len(centers), weights)
    size, _ = oracle.sums(np.abs(X), labels, len(centers), weights)
    assert (np.abs(totals[:, :-1] - sums) <= 1e-13 * size).all()
    assert_allclose(totals[:, -1], weight, rtol=1e-13)
