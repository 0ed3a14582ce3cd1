"""Groups with gaps or outliers, and the ways in which rows can reach a fit."""

import dask.array as da
import numpy as np
from scipy import sparse

import gpukmeans as gk

# Each gives X in another form, and the options that go with it.
SOURCES = {
    "generic": lambda X: (X, {"kernels": "generic"}),
    "streamed": lambda X: (gk.Dataset.of(X), {"memory_limit": 60 * len(X) + 40_000}),
    "dask": lambda X: (da.from_array(X, (len(X) // 2 + 7, -1)), {"memory_limit": 60 * len(X)}),
    "sparse": lambda X: (sparse.csr_array(X), {}),
}


def groups(n=600, d=5, k=4, apart=6.0, seed=0):
    """Return rows, their true labels and the true centres."""
    rng = np.random.default_rng(seed)
    centers = apart * rng.standard_normal((k, d))
    labels = np.arange(n) % k
    return centers[labels] + rng.standard_normal((n, d)), labels, centers


def with_gaps(X, share=0.25, seed=1):
    """Return a copy of X with that share of its cells missing."""
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X).astype(X.dtype)


def partial_costs(X, centers):
    """Return the (n, k) squared distances over the columns that each row has."""
    return np.nansum((X[:, None].astype(np.float64) - centers) ** 2, axis=2)
