"""Seeded inputs for the feature benchmarks."""

from __future__ import annotations

import numpy as np


def mixture(n: int, d: int, groups: int, dtype: str = "float32", seed: int = 0) -> np.ndarray:
    """Return rows from overlapping Gaussians of uneven sizes and spreads."""
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(groups, d)) * max(1.0, 8 * groups ** (1 / d) / d)
    spreads = rng.uniform(0.6, 1.4, groups)
    which = rng.choice(groups, n, p=rng.dirichlet(np.full(groups, 4.0)))
    X = rng.standard_normal((n, d), np.float32)
    X *= spreads.astype(np.float32)[which, None]
    X += means.astype(np.float32)[which]
    return X.astype(dtype, copy=False)
