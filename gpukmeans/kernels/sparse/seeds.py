"""The costs of sparse rows, for k-means++."""

from __future__ import annotations

from collections.abc import Callable

from gpukmeans.backend.arrays import Array, HostArray, namespace
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.generic.seeds import draw
from gpukmeans.kernels.rounding import SEED_TIE, UNIT64, product_error
from gpukmeans.kernels.sparse.measuring import SparseDistances
from gpukmeans.kernels.sparse.rows import SparseRows, spans, sq_gaps

# From m of the rows, their (m, n) `SparseDistances.scores` to all rows, and their own (m,) ‖x‖².
Scores = Callable[[Array], tuple[Array, Array]]


def scores_to_rows(X: SparseRows, candidates: Array) -> tuple[Array, Array]:
    """Return the (m, n) scores from m of the rows to all, and their own (m,) ‖x‖²."""
    xp = namespace(X.data)
    measurer = SparseDistances(X, X.take(candidates).dense("float64"))
    return xp.concat([scores.T for _, scores, _ in measurer.tiles()], axis=1), X.sq_norms[
        candidates
    ]


class SparseSeedCosts:
    """`SeedCosts` from the `scores` of all rows."""

    def __init__(self, block: Block, scores: Scores) -> None:
        self._block = block
        self._scores = scores

    def add(self, seed: Array, choice: Array | None) -> None:
        self._costs = self._weighted(seed).copy() if choice is None else self._lowered[choice[0], :]

    def draw(self, uniforms: HostArray, fallback: Array) -> Array:
        return draw(self._costs, uniforms, fallback)

    def remaining(self, candidates: Array) -> Array:
        xp = namespace(candidates)
        self._lowered: Array = self._weighted(candidates)
        xp.minimum(self._lowered, self._costs, out=self._lowered)
        return xp.sum(self._lowered, axis=1)[None, :]

    def _weighted(self, candidates: Array) -> Array:
        found = _refined(self._block.X, candidates[0], *self._scores(candidates[0]))
        if self._block.weights is not None:
            found *= self._block.weights
        return found


def _refined(X: SparseRows, candidates: Array, scores: Array, norms: Array) -> Array:
    """Return `scores`, with distances in place of those whose rounding could decide a tie."""
    xp = namespace(scores)
    n = X.shape[1]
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
