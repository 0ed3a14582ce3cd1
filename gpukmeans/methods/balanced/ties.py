"""Move optimal prices away from ties, so that each row's cheapest centre is its own.

Shortest paths leave about one row a cluster exactly indifferent, and rounding would then label it.
Such a row links its cluster to another. Raising prices a little along these links settles them
all, except where they form a cycle, which only a true tie does.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from gpukmeans.backend.arrays import HostArray

# A row that would lose less than such a share by moving counts as indifferent. The share must
# exceed the prices' rounding, which varies, and a larger one takes more rows for tied.
TIGHT = (1e-14, 1e-12, 1e-10)
MOST_RAISE = 1e-8  # likewise; it keeps the prices a proof of optimality to well within 1e-6


def untied(
    prices: HostArray, sources: HostArray, targets: HostArray, losses: HostArray, paid: HostArray
) -> HostArray:
    """Return the prices, given moves between clusters, their losses, and what their rows pay."""
    best, fewest = prices, len(losses) + 1
    masks = {int(tight.sum()): tight for tight in (losses <= share * paid for share in TIGHT)}
    for tight in masks.values():
        depths = _depths(len(prices), sources[tight], targets[tight])
        rises = depths[targets] - depths[sources]
        room = (losses[rises < 0] / -rises[rises < 0]).min(initial=np.inf) / 2
        step = min(room, MOST_RAISE * np.median(paid) / max(1, depths.max()))
        tied = int(np.count_nonzero(losses + step * rises <= TIGHT[0] * paid))
        if tied < fewest:
            best, fewest = prices + step * depths, tied
        if not tied:
            break
    return best


def _depths(k: int, sources: HostArray, targets: HostArray) -> HostArray:
    """Return numbers that rise along every link, but stay level round a cycle (Kosaraju)."""
    ahead: list[list[int]] = [[] for _ in range(k)]
    behind: list[list[int]] = [[] for _ in range(k)]
    for code in np.unique(sources.astype(np.int64) * k + targets).tolist():
        ahead[code // k].append(code % k)
        behind[code % k].append(code // k)
    depths = [0] * k
    done = [False] * k
    for root in reversed(_finished(ahead, range(k), [False] * k)):
        component = _finished(behind, [root], done)
        depth = max((depths[u] for v in component for u in behind[v]), default=0) + 1
        for v in component:
            depths[v] = depth
    return np.array([depth - 1 for depth in depths])


def _finished(links: list[list[int]], roots: Iterable[int], seen: list[bool]) -> list[int]:
    """Return the nodes not yet `seen`, in the order in which a depth-first search leaves them."""
    order = []
    stack = [(-1, iter(roots))]
    while stack:
        node = next((v for v in stack[-1][1] if not seen[v]), None)
        if node is None:
            order.append(stack.pop()[0])
        else:
            seen[node] = True
            stack.append((node, iter(links[node])))
    return order[:-1]
