"""Find the rows of largest cost without sorting them all."""

from __future__ import annotations

import numpy as np

from gpukmeans.arrays import Array, HostArray, beside, namespace, to_host

FEW_ROWS = 2**17  # copying these to the host is quicker than several round trips
RUNS_A_PICK = 8  # more runs give a tighter floor, so fewer rows travel to the host
PIECES, SHORTEST_PIECE = 2, 2**20  # bound the temporaries, even if every row reaches the floor


def top_distinct(costs: Array, counts: HostArray) -> list[HostArray]:
    """Return the first row with each of the `counts[b]` largest positive values of `costs[b]`."""
    batch, n = costs.shape
    if batch * n <= FEW_ROWS:
        costs = to_host(costs)
    xp = namespace(costs)
    high = xp.reshape(costs >= beside(_floors(costs, counts), costs), (-1,))
    flat = xp.reshape(costs, (-1,))

    places, values = np.empty(0, np.int64), np.empty(0)
    piece = max(SHORTEST_PIECE, -(-batch * n // PIECES))
    for start in range(0, batch * n, piece):
        found = xp.nonzero(high[start : min(start + piece, batch * n)])[0] + start
        more, their_values = to_host(found), to_host(xp.take(flat, found))
        for at in range(0, len(more), FEW_ROWS):
            places = np.append(places, more[at : at + FEW_ROWS])
            values = np.append(values, their_values[at : at + FEW_ROWS])
            kept = _leaders(places // n, values, counts)
            places, values = places[kept], values[kept]
    return np.split(places % n, np.searchsorted(places // n, np.arange(1, batch)))


def _floors(costs: Array, counts: HostArray) -> HostArray:
    """Return (batch, 1) positive values that all wanted costs reach.

    The m-th largest maximum over runs of rows is a floor under the m-th largest value.
    """
    xp, (batch, n) = namespace(costs), costs.shape
    runs = min(n, max(1024 // batch, RUNS_A_PICK * int(counts.max()), 1))
    maxima = to_host(xp.max(xp.reshape(costs[:, : n - n % runs], (batch, runs, -1)), axis=2))
    maxima = -np.sort(-maxima, axis=1)
    ranks = np.cumsum(np.diff(maxima, axis=1, prepend=np.inf) < 0, axis=1)
    floors = np.where(ranks == counts[:, None], maxima, 0).max(axis=1)
    return np.where(counts > 0, np.maximum(floors, np.finfo(np.float64).tiny), np.inf)[:, None]


def _leaders(problems: HostArray, values: HostArray, counts: HostArray) -> HostArray:
    """Return where each problem's largest distinct values first stand, largest first."""
    order = np.lexsort((-values, problems))
    fresh = (np.diff(problems[order], prepend=-1) != 0) | (np.diff(values[order], prepend=0) != 0)
    order = order[fresh]
    ranks = np.arange(len(order)) - np.searchsorted(problems[order], problems[order])
    leaders: HostArray = order[ranks < counts[problems[order]]]
    return leaders
