"""Find the rows of largest cost without sorting them all."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gpukmeans.backend.arrays import (
    FEW_VALUES,
    Array,
    HostArray,
    few_to_host,
    namespace,
    to_device_of,
    to_host,
)

ROWS_AT_ONCE = 256  # compared by value on the host
RUNS_A_PICK = 8  # more runs give a tighter floor, so fewer rows travel to the host
PIECES, SHORTEST_PIECE = 2, 2**20  # bound the temporaries, even if every row reaches the floor


def top_distinct(costs: Array, counts: HostArray) -> list[HostArray]:
    """Return the first row with each of the `counts[b]` largest positive values of `costs[b]`."""
    batch, n = costs.shape
    costs = few_to_host(costs)
    xp = namespace(costs)
    high = xp.reshape(costs >= to_device_of(_floors(costs, counts), costs), (-1,))
    flat = xp.reshape(costs, (-1,))

    places, values = np.empty(0, np.int64), np.empty(0)
    piece = max(SHORTEST_PIECE, -(-batch * n // PIECES))
    for start in range(0, batch * n, piece):
        found = xp.nonzero(high[start : min(start + piece, batch * n)])[0] + start
        more, their_values = to_host(found), to_host(xp.take(flat, found))
        for at in range(0, len(more), FEW_VALUES):
            places = np.append(places, more[at : at + FEW_VALUES])
            values = np.append(values, their_values[at : at + FEW_VALUES])
            kept = leaders(places // n, values, counts)
            places, values = places[kept], values[kept]
    return np.split(places % n, np.searchsorted(places // n, np.arange(1, batch)))


def leading_rows(
    costs: Array, take: Callable[[HostArray], Array], count: int
) -> list[tuple[HostArray, HostArray]]:
    """Return each problem's `count` different rows of largest cost, and those costs.

    Rows of negative cost are left out. `take` gives the values of (batch, m) rows.
    """
    xp = namespace(costs)
    batch, n = costs.shape
    costs *= -1.0  # a negated copy would take as much memory again
    order = xp.argsort(costs, axis=1, stable=True)
    costs *= -1.0
    found: list[dict[bytes, tuple[int, float]]] = [{} for _ in range(batch)]
    step = max(2 * count, ROWS_AT_ONCE // batch)
    for start in range(0, n, step):
        part = order[:, start : min(start + step, n)]
        rows, their_costs = to_host(part), to_host(xp.take_along_axis(costs, part, axis=1))
        values = to_host(take(rows)) + 0.0  # -0.0 is no different from 0.0
        for b, seen in enumerate(found):
            for i in np.flatnonzero(their_costs[b] >= 0):
                if len(seen) == count:
                    break
                seen.setdefault(values[b, i].tobytes(), (rows[b, i], their_costs[b, i]))
        if all(len(seen) == count for seen in found):
            break
    return [
        (np.array([row for row, _ in pairs], np.int64), np.array([cost for _, cost in pairs]))
        for pairs in (seen.values() for seen in found)
    ]


def _floors(costs: Array, counts: HostArray) -> HostArray:
    """Return (batch, 1) positive values that all wanted costs reach.

    The m-th largest maximum over runs of rows is a floor under the m-th largest value.
    """
    xp = namespace(costs)
    batch, n = costs.shape
    runs = min(n, max(1024 // batch, RUNS_A_PICK * int(counts.max()), 1))
    maxima = to_host(xp.max(xp.reshape(costs[:, : n - n % runs], (batch, runs, -1)), axis=2))
    maxima = -np.sort(-maxima, axis=1)
    ranks = np.cumsum(np.diff(maxima, axis=1, prepend=np.inf) < 0, axis=1)
    floors = np.where(ranks == counts[:, None], maxima, 0).max(axis=1)
    return np.where(counts > 0, np.maximum(floors, np.finfo(np.float64).tiny), np.inf)[:, None]


def leaders(problems: HostArray, values: HostArray, counts: HostArray) -> HostArray:
    """Return where each problem's largest distinct values first stand, largest first."""
    order = np.lexsort((-values, problems))
    fresh = (np.diff(problems[order], prepend=-1) != 0) | (np.diff(values[order], prepend=0) != 0)
    order = order[fresh]
    ranks = np.arange(len(order)) - np.searchsorted(problems[order], problems[order])
    places: HostArray = order[ranks < counts[problems[order]]]
    return places
