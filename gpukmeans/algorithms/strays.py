"""Give centres to small, far groups of rows, which random samples miss but the inertia does not."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpukmeans.algorithms.rules import Rules
from gpukmeans.algorithms.search import search
from gpukmeans.algorithms.seeding import kmeans_plusplus
from gpukmeans.arrays import Array, HostArray, as_float64, beside, namespace, over_rows, to_host
from gpukmeans.kernels.base import Kernels
from gpukmeans.kernels.generic.seeds import draw
from gpukmeans.sources.base import Source
from gpukmeans.sources.memory import MemorySource

FAR = 6.0  # times the mean cost. A nearer group matters only if it is large enough to be sampled
WORTH_A_PASS = 0.01  # of the inertia
DRAWS = 256  # far rows that stand for them all, if there are fewer centres than this
MOST_VALUES = 2**22  # in those rows


def rescue(
    source: Source,
    centers: Array,
    masses: HostArray,
    costs: Array,
    weights: Array | None,
    choose: Callable[[Array], Kernels],
    rules: Rules,
) -> Array | None:
    """Return better centres if the far rows call for them, from each row's (1, n) weighted cost.

    The centres, of relative weights `masses`, stand for the near rows, and are clustered together
    with a sample of the far ones, by the kernels that `choose` picks.
    """
    xp, (_, n, d), k = namespace(costs), source.shape, len(masses)
    inertia = float(over_rows(xp.sum, costs)[0])
    weight = n if weights is None else float(over_rows(xp.sum, weights)[0])
    limit = FAR * inertia / weight
    far = xp.nonzero((costs > (limit if weights is None else limit * weights))[0, :])[0]
    far_costs = xp.take(costs, far, axis=1)
    excess = float(xp.sum(far_costs))
    if excess <= 2 * WORTH_A_PASS * inertia:
        return None

    count = max(16, min(max(DRAWS, k), MOST_VALUES // d))
    uniforms = beside(rules.generator().random((1, count)), costs)
    drawn = draw(far_costs, uniforms, xp.zeros(1, dtype=xp.int64))
    picks, repeats = np.unique(to_host(drawn), return_counts=True)
    rows = xp.take(far, beside(picks, far))
    # Each draw stands for an equal share of the far rows' cost.
    shares = repeats * (excess / count) / to_host(xp.take(costs, rows, axis=1))[0]
    if weights is not None:
        shares *= to_host(xp.take(weights, rows, axis=1))[0]
    strays = as_float64(source.take(to_host(rows)[None]))
    points = namespace(strays).concat([as_float64(centers), strays], axis=1)
    masses = np.concatenate([masses * ((weight - shares.sum()) / masses.sum()), shares])
    summary = MemorySource.of(points, beside(masses[None], points), choose(points), "float64")
    found = search(
        summary,
        lambda rng: kmeans_plusplus(summary, k, rng, lambda: None),
        replace(rules, max_iter=Rules.max_iter, tol=Rules.tol),
    )
    return found.centers if excess - found.inertia[0] > WORTH_A_PASS * inertia else None
