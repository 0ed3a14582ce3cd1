"""Find the rows of largest cost without sorting them all."""

from __future__ import annotations

import numpy as np

from gpukmeans.arrays import Array, HostArray, beside, namespace, tiles, to_host

FEW_ROWS = 2**17  # copying these to the host is quicker than several round trips
RUNS_A_PICK = 8  # more runs give a tighter floor, so fewer rows travel to the host


def top_distinct(costs: Array, counts: HostArray) -> list[HostArray]:
    """Return the first row with each of the `counts[b]` largest positive values of `costs[b]`."""
    batch, n = costs.shape
    if batch * n <= FEW_ROWS:
        costs = to_host(costs)
    xp = namespace(costs)
    # The m-th largest maximum over runs of rows is a floor under the m-th largest value.
    runs = min(n, max(256, RUNS_A_PICK * int(counts.max())))
    maxima = to_host(xp.max(xp.reshape(costs[:, : n - n % runs], (batch, runs, -1)), axis=2))
    floors = np.full((batch, 1), np.inf)
    for b in np.flatnonzero(counts):
        floors[b] = np.unique(np.append(maxima[b], 0.0))[-counts[b] :][0]
    floor = beside(np.maximum(floors, np.finfo(np.float64).tiny), costs)

    best = [(np.empty(0), np.empty(0, np.int64))] * batch
    for problems, part in tiles(costs, 1):
        high = costs[problems, part] >= floor[problems, :]
        owners, rows = xp.nonzero(high)
        values = to_host(costs[problems, part][owners, rows])
        owners, rows = to_host(owners) + problems.start, to_host(rows) + part.start
        for b in np.unique(owners):
            mine = owners == b
            distinct, first = np.unique(np.append(best[b][0], values[mine]), return_index=True)
            best[b] = distinct[-counts[b] :], np.append(best[b][1], rows[mine])[first[-counts[b] :]]
    return [rows[::-1] for _, rows in best]
