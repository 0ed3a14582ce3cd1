"""Give each row one cluster, from a flow that may split rows and sets of copies."""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.choice import transport
from gpukmeans.kernels.records import Arcs
from gpukmeans.methods.balanced.pricing import Market

FULL = 1 - 1e-9  # a slot that its shares fill but for rounding


def whole_labels(market: Market, sets: HostArray | None, supplies: HostArray) -> HostArray:
    """Return the label of each row, given its set of copies among the market's rows."""
    labels = market.labels.copy() if sets is None else market.labels[sets]
    (arcs,) = np.nonzero(
        (market.flows > 0) & (market.flows < market.limits.supplies[market.owners])
    )
    if not len(arcs):
        return labels
    rows = np.unique(market.owners[arcs])
    if sets is not None:
        split = np.zeros(market.rows.count, bool)
        split[rows] = True
        rows = np.flatnonzero(split[sets] & (supplies > 0))
        rows = rows[np.argsort(sets[rows], stable=True)]
    # Lay the rows end to end, and their sets' flows likewise. Each overlap is a piece of a row.
    row_ends, arc_ends = np.cumsum(supplies[rows]), np.cumsum(market.flows[arcs])
    ends = np.union1d(row_ends, arc_ends)
    rows, arcs = rows[row_ends.searchsorted(ends)], arcs[arc_ends.searchsorted(ends)]
    amounts = np.diff(ends, prepend=0)
    labels[rows] = market.clusters[arcs]
    part = amounts < supplies[rows]
    if part.any():
        rows, arcs = rows[part], arcs[part]
        chosen = _matched(
            rows, market.clusters[arcs], amounts[part], supplies[rows], market.costs[arcs]
        )
        labels[rows[chosen]] = market.clusters[arcs[chosen]]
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
