"""Give each row one cluster, from a flow that may split rows and sets of copies."""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.choice import transport
from gpukmeans.kernels.records import Arcs

FULL = 1 - 1e-9  # a slot that its shares fill but for rounding


def dealt(
    supplies: HostArray, amounts: HostArray, clusters: HostArray, costs: HostArray
) -> HostArray:
    """Return a cluster for each of the rows whose `supplies` flow to `clusters` in these `amounts`.

    Rows and amounts are laid end to end, and each overlap is a piece of a row.
    """
    row_ends, arc_ends = np.cumsum(supplies), np.cumsum(amounts)
    ends = np.union1d(row_ends, arc_ends)
    rows, arcs = row_ends.searchsorted(ends), arc_ends.searchsorted(ends)
    pieces = np.diff(ends, prepend=0)
    labels = np.empty(len(supplies), np.int32)
    labels[rows] = clusters[arcs]
    part = pieces < supplies[rows]
    if part.any():
        rows, arcs = rows[part], arcs[part]
        chosen = _matched(rows, clusters[arcs], pieces[part], supplies[rows], costs[arcs])
        labels[rows[chosen]] = clusters[arcs[chosen]]
    return labels


def _matched(
    rows: HostArray, clusters: HostArray, amounts: HostArray, weights: HostArray, costs: HostArray
) -> HostArray:
    """Return one piece of each split row, after Shmoys and Tardos (1993).

    A cluster's shares of rows, heaviest first, fill slots of one row each. Any matching of rows to
    their slots changes no load by more than the heaviest row, and the cheapest raises no cost.
    """
    order = np.lexsort((-weights, clusters))
    shares = (amounts / weights)[order]
    firsts = np.flatnonzero(np.diff(clusters[order], prepend=-1))
    totals = np.add.reduceat(shares, firsts)
    counts = np.ceil(totals).astype(np.int64)
    lengths = np.diff(firsts, append=len(order))
    before = np.cumsum(shares) - shares
    starts = before - np.repeat(before[firsts], lengths)
    first_slots = np.repeat(np.cumsum(counts) - counts, lengths)
    last = np.repeat(counts - 1, lengths)
    # A share lies in one slot or two. Where it is one, both its arcs lead there.
    edges = np.stack([np.floor(starts), np.ceil(starts + shares) - 1], axis=1)
    slots = np.empty((len(order), 2), np.int32)
    slots[order] = first_slots[:, None] + np.clip(edges, 0, last[:, None])
    lows = np.ones(counts.sum(), np.int64)
    lows[np.cumsum(counts) - 1] = totals - (counts - 1) >= FULL
    begins = 2 * np.flatnonzero(np.diff(rows, prepend=-1, append=-1))
    arcs = Arcs(
        begins, np.ones(len(begins) - 1, np.int64), slots.ravel(), np.repeat(costs * weights, 2)
    )
    flow = transport(arcs, lows, np.ones_like(lows), np.zeros(len(lows)))
    return np.flatnonzero(flow.amounts) // 2
