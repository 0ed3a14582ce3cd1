"""The cheapest way to share the rows out under the limits, by column generation.

Most rows lie deep inside their clusters, so only the pairs of a row and a cluster that come closest
to being chosen are listed as arcs. The transportation problem over those gives each cluster a
price. If no row then prefers an unlisted cluster at these prices, the result is optimal among all.
"""

from __future__ import annotations

import itertools
from dataclasses import replace

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, among, take_rows
from gpukmeans.kernels.choice import transport
from gpukmeans.kernels.records import Arcs
from gpukmeans.methods.balanced.limits import Limits
from gpukmeans.methods.balanced.rounding import dealt
from gpukmeans.methods.balanced.rows import Rows
from gpukmeans.methods.balanced.ties import untied

# A pass ranks this many centres for each row, or more among many. More take longer, and fewer
# leave out moves that a later pass must find.
CANDIDATES = 4
# The arcs to list. More make each solve slower, and fewer hold the rows back until the next pass.
ARCS_A_ROW, ARCS_A_CLUSTER, MOST_ARCS = 0.4, 24, 2**18
FIRST_LIST = 3  # times as many, since prices from a sample leave more rows to move
# If rows would gain by this share of as many moves, the prices were far off, and the pass is
# repeated. Only an optimal result is worth more than a few rounds of that.
MISPRICED, MOST_ROUNDS = 0.5, 8
TIE = 2e-15  # relative; a row that would save less by moving may owe that to rounding

Moves = tuple[HostArray, HostArray]  # each as row × k + cluster, and whether it would gain


class Market:
    """Rows, the clusters that they supply, and the prices at which that is best for each row."""

    def __init__(
        self, rows: Rows, limits: Limits, sets: HostArray | None, prices: HostArray
    ) -> None:
        """If X has copies, `sets` says which of the `rows` stands for each row of X."""
        self._sets = sets
        self._weights = limits.supplies
        if sets is not None:
            limits = replace(limits, supplies=np.bincount(sets, limits.supplies).astype(np.int64))
        self.rows = rows
        self.limits = limits
        self.prices = (
            prices  # above 0 for a cluster that is full, and below for one that just fills
        )
        self.labels = np.full(rows.count, -1, np.int32)  # for a row that is split, one of its own
        self.owners = np.empty(0, np.int64)  # of each arc, in order
        self.clusters = np.empty(0, np.int32)
        self.costs = np.empty(0)
        self.flows = np.empty(0, np.int64)
        self.optimal_for: Array = None  # the centres, if the flow is known to be
        self._solved_for: Array = None
        self._stuck = np.zeros(len(prices), bool)
        # Rows that fill about 2**power clusters, as many copies of one may.
        ratios = limits.supplies // max(1, int(limits.supplies.sum()) // len(prices))
        (heavy,) = np.nonzero(ratios)
        powers = np.frexp(ratios[heavy])[1]
        self._heavy = {power: heavy[powers == power] for power in np.unique(powers).tolist()}

    def resolve(self, centers: Array) -> None:
        """Follow centres that have moved a little, over the arcs that are listed."""
        self.costs = self.rows.costs(centers, self.owners, self.clusters)
        self.optimal_for = None
        self._solved_for = centers
        arcs = Arcs(self._starts, self._supplies, self.clusters, self.costs)
        self.flows, self.prices, self._stuck = transport(arcs, self._lows, self._highs, self.prices)
        (used,) = np.nonzero(self.flows)
        self.labels[self.owners[used]] = self.clusters[used]

    def relist(self, centers: Array, optimal: bool = False) -> None:
        """List the arcs afresh, and solve within the limits. If `optimal`, go on until it is.

        After the first round arcs are only added, so the rounds must come to an end.
        """
        count = min(MOST_ARCS, int(ARCS_A_ROW * self.rows.count)) + ARCS_A_CLUSTER * len(
            self.prices
        )
        if self.labels[0] < 0:
            count *= FIRST_LIST
        wider = count  # for ways out: doubled once a few rounds have failed
        solved = optimal and centers is self._solved_for
        if solved:  # so the first pass may already prove it
            self.prices = self._untied()
        for rounds in itertools.count(solved):
            stuck = bool(self._stuck.any())
            moves, gains = self._ways_out(centers, wider) if stuck else self._likely(centers, count)
            if rounds and not stuck and among(moves[gains], np.sort(self._codes())).all():
                self.optimal_for = centers if optimal else None
                return
            self._list(moves, self.flows >= (0 if rounds or stuck else 1))
            self.resolve(centers)
            if self._stuck.any():
                wider = min(wider * (1 + (rounds >= MOST_ROUNDS)), max(count, MOST_ARCS))
                continue
            if optimal:
                self.prices = self._untied()
            elif not stuck and (gains.sum() <= MISPRICED * count or rounds >= MOST_ROUNDS):
                return

    def whole_labels(self) -> HostArray:
        """Return a label for each row of X, although the flow may split rows and sets of copies."""
        (arcs,) = np.nonzero((self.flows > 0) & (self.flows < self.limits.supplies[self.owners]))
        if not len(arcs):
            return self.labels.copy() if self._sets is None else self.labels[self._sets]
        rows = owners = np.unique(self.owners[arcs])
        if self._sets is not None:
            rows = np.flatnonzero(np.isin(self._sets, owners, kind="table") & (self._weights > 0))
            rows = rows[np.argsort(self._sets[rows], stable=True)]
            owners = self._sets[rows]
        clusters = dealt(
            self._weights[rows], self.flows[arcs], self.clusters[arcs], self.costs[arcs]
        )
        self.labels[owners] = clusters
        labels = self.labels.copy() if self._sets is None else self.labels[self._sets]
        labels[rows] = clusters
        return labels

    def _untied(self) -> HostArray:
        prices = self.prices - self.prices.min()
        if not len(self.costs):
            return self.prices
        priced = self.costs + prices[self.clusters]
        counts = np.diff(self._starts)
        labels = self.whole_labels()
        homes = self.labels[self.owners]
        away = self.clusters != homes
        paid = np.repeat(priced[~away], counts)
        # A set of copies may be in several clusters, and then links them both ways.
        back = away & (self.flows > 0)
        sets = np.arange(len(labels)) if self._sets is None else self._sets
        strays = labels != self.labels[sets]
        wanted = np.sort(sets[strays] * len(prices) + labels[strays])
        back[back] = among(self._codes()[back], wanted)
        sources = np.concatenate([homes[away], self.clusters[back]])
        targets = np.concatenate([self.clusters[away], homes[back]])
        losses = np.append((priced - paid)[away], np.zeros(np.count_nonzero(back)))
        return untied(self.prices, sources, targets, losses, np.append(paid[away], paid[back]))

    def _codes(self) -> HostArray:
        return self.owners * len(self.prices) + self.clusters

    def _likely(self, centers: Array, count: int) -> Moves:
        """Return about `count` likely moves, and all that rows too heavy for one cluster need."""
        k = len(self.prices)
        each = min(k, max(CANDIDATES, k.bit_length() // 2, count // self.rows.count))
        found = [self._moves(centers, each, count)]
        for power, heavy in self._heavy.items():
            each = min(k, 2**power + CANDIDATES)
            found.append(self._moves(centers, each, each * len(heavy), heavy))
        return _joined(found)

    def _ways_out(self, centers: Array, count: int) -> Moves:
        """Return moves out of the clusters whose excess the listed arcs could not carry away."""
        others = np.flatnonzero(~self._stuck)
        inside = np.flatnonzero(self._stuck[self.labels] & (self.limits.supplies > 0))
        each = min(len(others), max(CANDIDATES, count // len(inside)))
        return self._moves(centers, each, count, inside, others)

    def _moves(
        self,
        centers: Array,
        each: int,
        count: int,
        some: HostArray | None = None,
        among: HostArray | None = None,
    ) -> Moves:
        """Return about `count` moves of some rows to their `each` cheapest clusters `among` some.

        They are those that gain, and those that lose least in proportion to the row's cost.
        """
        prices = self.prices - self.prices.min()
        offered = centers if among is None else take_rows(centers, among[None])
        asked = prices if among is None else prices[among]
        total = self.rows.count if some is None else len(some)
        found = []
        for rows, clusters, losses in self.rows.cheapest(offered, asked, each, some):
            clusters = clusters if among is None else among[clusters]
            idle = self.limits.supplies[rows] == 0
            labels = self.labels[rows]
            labels = self.labels[rows] = np.where(idle | (labels < 0), clusters[:, 0], labels)
            own = self.rows.costs(centers, rows, labels)
            losses -= ((own + prices[labels]) * (1 - TIE))[:, None]
            losses /= (own + max(own.mean() / 8, TIE * losses.max(), 1e-290))[:, None]
            losses[idle] = np.inf
            np.putmask(losses, clusters == labels[:, None], np.inf)
            losses = losses.ravel()
            wanted = count + min(int(np.count_nonzero(losses < 0)) * total // len(rows), MOST_ARCS)
            places = _lowest(losses, -(-wanted * len(rows) // total))
            codes = rows[places // each] * len(prices) + clusters.ravel()[places]
            found.append((codes, losses[places] < 0))
        return _joined(found)

    def _list(self, moves: HostArray, kept: HostArray) -> None:
        """List these moves, their rows' present arcs, and the `kept` arcs of rows with several."""
        k = len(self.prices)
        owners = self.owners[kept]
        twins = np.diff(owners, prepend=-1, append=-1) == 0
        rows = moves // k
        codes = [moves, rows * k + self.labels[rows], self._codes()[kept][twins[1:] | twins[:-1]]]
        listed = np.sort(np.concatenate(codes))
        self.owners, clusters = np.divmod(listed[np.diff(listed, prepend=-1) > 0], k)
        self.clusters = clusters.astype(np.int32)
        self._starts = np.flatnonzero(np.diff(self.owners, prepend=-1, append=self.rows.count))
        active = self.owners[self._starts[:-1]]
        self._supplies = self.limits.supplies[active]
        resting = self.limits.supplies.copy()
        resting[active] = 0
        loads = np.bincount(self.labels, resting, k).astype(np.int64)  # exact below 2**53
        self._lows = self.limits.lows - loads
        self._highs = self.limits.highs - loads


def _joined(parts: list[Moves]) -> Moves:
    codes, gains = map(np.concatenate, zip(*parts, strict=True))
    return codes, gains


def _lowest(values: HostArray, count: int) -> HostArray:
    """Return the places of up to `count` lowest finite values, the first on a tie."""
    limit = np.partition(values, count - 1)[count - 1] if count < len(values) else np.inf
    places = np.flatnonzero(values <= min(limit, np.finfo(np.float64).max))
    return (
        places if len(places) <= count else places[np.argsort(values[places], stable=True)[:count]]
    )
