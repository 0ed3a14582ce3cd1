"""Greedy k-means++ on sparse rows."""

from __future__ import annotations

from collections.abc import Callable

from gpukmeans.backend.arrays import Array, HostArray, namespace, to_device_of
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.generic.seeds import draw, first_lowest
from gpukmeans.kernels.rounding import SEED_TIE, UNIT64, product_error
from gpukmeans.kernels.sparse.measuring import SparseDistances
from gpukmeans.kernels.sparse.rows import SparseRows, spans, sq_gaps

# From m of the rows, their (m, n) `SparseDistances.scores` to all rows, and their own (m,) ‖x‖².
Scores = Callable[[Array], tuple[Array, Array]]


def scores_to_rows(X: SparseRows, candidates: Array) -> tuple[Array, Array]:
    """See `Scores`."""
    xp, measurer = namespace(X.data), SparseDistances(X, X.take(candidates).dense("float64"))
    return xp.concat([scores.T for _, scores, _ in measurer.tiles()], axis=1), X.sq_norms[
        candidates
    ]


def greedy_seeds(
    block: Block,
    first: HostArray,
    uniforms: HostArray,
    tick: Callable[[], None],
    scores: Scores,
) -> Array:
    """See `Kernels.greedy_seeds`."""
    xp, start = namespace(block.origin), to_device_of(first, block.origin)

    def weighted(candidates: Array) -> Array:
        found = _refined(block.X, candidates, *scores(candidates))
        if block.weights is not None:
            found *= block.weights
        return found

    seeds, costs = [start], weighted(start).copy()
    for draws in uniforms:
        candidates = draw(costs, draws, start)[0, :]
        lowered = weighted(candidates)
        xp.minimum(lowered, costs, out=lowered)
        best = first_lowest(xp.sum(lowered, axis=1)[None, :])[0, :]
        seeds.append(candidates[best])
        costs = lowered[best, :]
        tick()
    return xp.stack(seeds, axis=1)


def _refined(X: SparseRows, candidates: Array, scores: Array, norms: Array) -> Array:
    """Return `scores`, with distances in place of those whose rounding could decide a tie."""
    xp, n = namespace(scores), X.shape[1]
    doubt = 8 * product_error(X.longest + 4, UNIT64) / SEED_TIE
    doubtful = scores <= norms[:, None] * doubt
    selves = xp.arange(0, scores.size, n) + candidates
    xp.put(scores, selves, 0.0)
    xp.put(doubtful, selves, False)
    (places,) = xp.nonzero(doubtful.reshape(-1))
    if len(places):
        chosen, rows = places // n, places % n
        for span in spans(X.lengths[rows] + X.lengths[candidates[chosen]] + 8):
            points = X.take(candidates[chosen[span]]).matrix()
            scores[chosen[span], rows[span]] = sq_gaps(X.take(rows[span]), points)
    return scores
