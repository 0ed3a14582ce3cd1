"""Sparse rows for tests, and the kernel sets that take them."""

import numpy as np
import pytest
from scipy import sparse

import gpukmeans as gk

SETUPS = [
    pytest.param({"kernels": "generic"}, id="generic"),
    pytest.param({"kernels": "fused"}, id="fused"),
    pytest.param({"device": "cuda"}, id="cuda", marks=pytest.mark.gpu),
]
each_setup = pytest.mark.parametrize("setup", SETUPS)
each_metric = pytest.mark.parametrize("metric", ["euclidean", "cosine"])


def documents(n=150, d=61, terms=6, dtype="float64", seed=0):
    """Return rows of 1 to `terms` values of either sign, in columns that depend on a topic."""
    rng = np.random.default_rng(seed)
    X = np.zeros((n, d))
    for row, topic in zip(X, rng.integers(0, 5, n), strict=True):
        columns = (topic * d // 5 + rng.geometric(8 / d, rng.integers(1, terms + 1))) % d
        row[columns] = rng.normal(1.0, 0.7, len(columns))
    return sparse.csr_array(X.astype(dtype))


def fit_both(X, k, setup, **options):
    """Return the fits to X and to its dense copy."""
    options = {"random_state": 0} | options
    return gk.fit(X, k, **setup, **options), gk.fit(X.toarray(), k, kernels="generic", **options)
