"""Small, far groups and long tails weigh in the inertia, but random samples miss them."""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import Array, namespace, over_rows, to_device_of, to_host
from gpukmeans.data.sources.base import Source
from gpukmeans.kernels.generic.seeds import draw
from gpukmeans.lloyd.loop import Solution

FAR = 6.0  # times the mean cost. A nearer group matters only if it is large enough to be sampled


def far_share(costs: Array, weights: Array | None) -> float:
    """Return the share of the (1, n) weighted costs, not all zero, that far rows make up."""
    xp = namespace(costs)
    inertia = float(over_rows(xp.sum, costs)[0])
    if weights is None:
        far = costs > FAR * inertia / costs.shape[1]
    else:
        far = costs > weights * (FAR * inertia / float(over_rows(xp.sum, weights)[0]))
    return float(xp.sum(costs[far])) / inertia


def coreset(
    source: Source,
    solution: Solution,
    costs: Array,
    weights: Array | None,
    count: int,
    rng: np.random.Generator,
) -> Source:
    """Return up to `count` weighted rows on which any centres cost about what they do on all.

    Half are drawn by their weighted `costs` in `solution`, and half evenly from its clusters. Each
    then weighs as many rows as it stands for.
    """
    xp = namespace(costs)
    masses = solution.weights[0]
    even = solution.inertia[0] / np.count_nonzero(masses) / np.where(masses > 0, masses, np.inf)
    assert solution.labels is not None
    chances = xp.take(to_device_of(even, costs), solution.labels[0, :])[None, :]
    if weights is not None:
        chances *= weights
    chances += costs
    drawn = draw(chances, rng.random((1, count)), xp.argmax(chances, axis=1))
    rows, repeats = np.unique(to_host(drawn), return_counts=True)
    picks = to_device_of(rows, costs)
    own = to_host(xp.take(chances, picks, axis=1))
    shares = repeats * (own.min() / own)
    if weights is not None:
        shares *= to_host(xp.take(weights, picks, axis=1))
    device = source.place(solution.centers[:, :1, :])  # a stream's costs lie on the host instead
    return source.sample(rows[None], to_device_of(shares, device))
