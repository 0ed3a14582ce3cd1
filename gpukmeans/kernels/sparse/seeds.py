"""Greedy k-means++ on sparse rows."""

from __future__ import annotations

from collections.abc import Callable

from gpukmeans.arrays import Array, HostArray, beside, namespace
from gpukmeans.kernels.base import Block
from gpukmeans.kernels.generic.seeds import draw
from gpukmeans.kernels.sparse.rows import SparseRows
from gpukmeans.kernels.sparse.ruler import Ruler


def scores_to_rows(X: SparseRows, candidates: Array) -> Array:
    """Return the (m, n) `Ruler.scores` from m of the rows to all of them."""
    xp, ruler = namespace(X.data), Ruler(X, X.take(candidates).dense("float64"))
    return xp.concat([xp.abs(scores.T) for _, scores, _ in ruler.tiles()], axis=1)


def greedy_seeds(
    block: Block,
    first: HostArray,
    uniforms: HostArray,
    tick: Callable[[], None],
    scores: Callable[[Array], Array],
) -> Array:
    """See `Kernels.greedy_seeds`. `scores` is as `scores_to_rows`, for the block's rows."""
    xp, start = namespace(block.origin), beside(first, block.origin)

    def weighted(candidates: Array) -> Array:
        found = scores(candidates)
        if block.weights is not None:
            found *= block.weights
        return found

    seeds, costs = [start], weighted(start).copy()
    for draws in beside(uniforms, start):
        candidates = draw(costs, draws, start)[0, :]
        lowered = weighted(candidates)
        xp.minimum(lowered, costs, out=lowered)
        best = xp.argmin(xp.sum(lowered, axis=1), keepdims=True)
        seeds.append(candidates[best])
        costs = lowered[best, :]
        tick()
    return xp.stack(seeds, axis=1)
