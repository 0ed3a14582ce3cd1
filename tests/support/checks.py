"""The promises that hold for every fit, as assertions."""

import math

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from tests.support import oracle
from tests.support.backends import host


def assert_exact(result, X, weights=None, problem=None):
    """Check the labels, inertia and sizes of a fit to the NumPy rows X, or of one of a batch."""
    figures = (result.centers, result.labels, result.sizes, result.inertia)
    centers, labels, sizes, inertia = (host(f)[() if problem is None else problem] for f in figures)
    assert np.isfinite(centers).all()
    assert labels.dtype == np.int32
    assert_array_equal(labels, oracle.nearest(X, centers))
    assert_array_equal(sizes, np.bincount(labels, minlength=len(centers)))
    assert_allclose(inertia, oracle.inertia(X, centers, labels, weights), rtol=1e-12)


def assert_means(centers, X, labels, weights=None):
    """Check that each centre is its cluster's mean, to a few roundings."""
    w = np.ones(len(X)) if weights is None else weights.astype(np.float64)
    limits = np.finfo(centers.dtype)
    for j in np.unique(labels[w > 0]):
        terms, weight = X[labels == j].T * w[labels == j], math.fsum(w[labels == j])
        mean = np.array([math.fsum(column) for column in terms.tolist()]) / weight
        allowed = float(limits.eps) * np.abs(mean) + float(limits.smallest_subnormal)
        allowed += 1e-15 * np.abs(terms).sum(axis=1) / weight
        assert (np.abs(centers[j] - mean) <= allowed).all()


def assert_same_bits(left, right):
    """Check that two fits gave the very same result."""
    for name in ("centers", "labels", "sizes", "inertia", "n_iter", "converged"):
        assert_array_equal(host(getattr(left, name)), host(getattr(right, name)), name, strict=True)
    assert_array_equal(*([[i.inertia, i.shift, i.moved] for i in r.history] for r in (left, right)))


def assert_same_clustering(left, right):
    """Check that two fits have the same centres and labels, and the same inertia to rounding."""
    for name in ("centers", "labels", "sizes", "n_iter", "converged"):
        assert_array_equal(host(getattr(left, name)), host(getattr(right, name)), name)
    assert_allclose(left.inertia, right.inertia, rtol=1e-12)
