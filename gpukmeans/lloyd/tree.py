"""Grow a tree of clusters a level at a time, until it has k leaves.

At each level all k centres are shared out anew among the leaves so far. A leaf that gets several is
split into that many, or into fewer that will be split again. The rows' numbers and costs are kept
on the host, and no result depends on how the nodes are gathered into loads.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.lattice import TOTAL_WEIGHT
from gpukmeans.kernels.records import Nodes, NodeSeeds
from gpukmeans.lloyd.nodes import MOST_ROWS, Loader, owners, pieces, runs

# More of each lowers the inertia a little, and takes longer.
BRANCHES = 64
SAMPLED_A_BRANCH = 96  # rows, to which a large node's centres are fitted
CANDIDATES_A_BRANCH = 6
# Kernels copy a sample a few times in float64, so that of long rows has only so many values, or
# this share of all rows.
SAMPLED_VALUES = 2**21
SAMPLED_SHARE = 0.1
# In many columns a centre saves about one row's cost, whatever the leaf's size, so shares also grow
# with this power of the mean cost. It has its half at this many columns.
MEAN_COST_POWER = 0.6
MANY_COLUMNS = 32
MOST_NODES = 2**16 // BRANCHES  # in a load, so that a node and a branch make a 16-bit key
CODEBOOK_VALUES = 2**22  # in a load
PATIENCE = 3  # levels in a row that split nothing, before their leaves are given up
BISECTIONS = 60


class Strategy(NamedTuple):
    """How a node is split."""

    # The shares of its sample and of its candidates that are drawn by cost, and not by weight
    # alone. That finds far rows, which make small clusters.
    sampled_by_cost: float
    offered_by_cost: float
    iterations: int  # more take longer, and keep more of a row's neighbours in its cluster


STRATEGIES = {"inertia": Strategy(0.5, 0.8, 6), "size": Strategy(0.1, 0.1, 20)}


class Level(NamedTuple):
    """The figures after one level."""

    cost: float  # of all rows, weighted, at the centres that split them
    rows: int  # that took part


class Tree:
    """The leaves from left to right, each a stretch of the listed rows. Those have weight."""

    def __init__(self, loader: Loader, strategy: str, rng: np.random.Generator) -> None:
        n = loader.source.shape[1]
        self._loader = loader
        self._strategy = strategy
        self._rng = rng
        rows = np.arange(n, dtype=np.int32 if n < 2**31 else np.int64)
        rows = rows if loader.weights is None else rows[loader.weights > 0]
        self.leaves = Nodes(rows, np.array([0, len(rows)]))
        self.costs = np.ones(n) if loader.weights is None else loader.weights.copy()  # weighted
        self.masses = np.array([self.costs.sum()])  # each leaf's weight
        self._inertias = self.masses.copy()
        self.levels: list[Level] = []

    def grow(self, k: int, tick: Callable[[], None]) -> None:
        """Split until there are k leaves, or none holds different rows."""
        if k <= BRANCHES:  # no later level would make up for far rows that a sample missed
            self._split(np.zeros(1, np.int64), np.ones(1, np.int64), tick)
        idle = 0
        while len(self.masses) < k and self._inertias.any():
            before = len(self.masses)
            shares = self._shares(k)
            chosen = np.flatnonzero(shares > 1)
            if not len(chosen):
                return
            self._split(chosen, _branches(shares[chosen]), tick)
            idle = idle + 1 if len(self.masses) == before else 0
            if idle >= PATIENCE:
                self._inertias[chosen] = 0.0

    def _shares(self, k: int) -> HostArray:
        """Return how many of the k centres each leaf is due."""
        d = self._loader.source.shape[2]
        most = np.where(self._inertias > 0, np.diff(self.leaves.edges), 1)
        claims = np.log(self.masses)
        if self._strategy == "inertia":
            inertias = np.log(np.where(self._inertias > 0, self._inertias, 1.0))
            claims = inertias + (inertias - claims) * (MEAN_COST_POWER * d / (d + MANY_COLUMNS))
            claims *= d / (d + 2)  # c centres leave c ** (-2 / d) of an even spread's inertia
        return apportion(claims, most, k)

    def _split(self, chosen: HostArray, branches: HostArray, tick: Callable[[], None]) -> None:
        """Replace the chosen leaves by their children."""
        loader = self._loader
        rows, edges = self.leaves
        sizes = np.diff(edges)[chosen]
        # The figures of each leaf after this level: where it starts, its weight and its inertia.
        figures = [
            [np.delete(values, chosen)] for values in (edges[:-1], self.masses, self._inertias)
        ]
        count = CODEBOOK_VALUES // (int(branches.max()) * loader.source.shape[2])
        least = -(-loader.rows // max(1, min(MOST_NODES, count)))
        for run in runs(np.maximum(sizes, least), loader.rows):
            starts = edges[chosen[run]]
            ends = np.cumsum(sizes[run])
            shifts = starts - (ends - sizes[run])
            places: slice | HostArray = slice(starts[0], starts[0] + ends[-1])
            if shifts[0] != shifts[-1]:
                places = np.repeat(shifts, sizes[run]) + np.arange(ends[-1])
            nodes = Nodes(rows[places], np.append(0, ends))
            keys = self._route(nodes, chosen[run], branches[run])
            order = np.argsort(keys, kind="stable")
            rows[places] = members = nodes.rows[order]
            keys = keys[order]
            del order
            firsts = np.append(0, np.flatnonzero(keys[1:] != keys[:-1]) + 1)
            figures[0].append(firsts + shifts[keys[firsts] // BRANCHES])
            figures[1].append(np.add.reduceat(loader.weights_of(members), firsts))
            figures[2].append(np.add.reduceat(self.costs[members], firsts))
            tick()
        starts, masses, inertias = map(np.concatenate, figures)
        order = np.argsort(starts, kind="stable")
        self.leaves = Nodes(rows, np.append(starts[order], len(rows)))
        self.masses = masses[order]
        self._inertias = inertias[order]
        self.levels.append(Level(float(self._inertias.sum()), int(sizes.sum())))

    def _route(self, nodes: Nodes, leaves: HostArray, branches: HostArray) -> HostArray:
        """Fit the nodes, renew their rows' costs, and return node × BRANCHES + branch for each."""
        loader = self._loader
        kernels = loader.source.metric.kernels
        held = loader.locate(nodes.rows) if len(nodes.rows) <= loader.rows else None

        def locate(places: HostArray | slice) -> tuple[Block, HostArray]:
            return loader.locate(nodes.rows[places]) if held is None else (held[0], held[1][places])

        places, weights, offered = self._sample(nodes, leaves, branches)
        block, numbers = locate(places)
        sample = Nodes(numbers, np.searchsorted(places, nodes.edges))
        sizes = np.diff(sample.edges)
        weights /= np.repeat(np.add.reduceat(weights, sample.edges[:-1]), sizes)
        # Rounding up adds at most one for each row.
        weights = np.ceil(weights * (TOTAL_WEIGHT / 2))
        seeds = _seeds(sample, offered, branches)
        books = kernels.fit_nodes(
            block, sample, weights, seeds, STRATEGIES[self._strategy].iterations
        )
        keys = owners(nodes, np.uint16) * np.uint16(BRANCHES)
        for span, piece in pieces(nodes, loader.rows):
            del block  # before the next is read
            block, numbers = locate(span)
            labels, costs = kernels.label_nodes(block, Nodes(numbers, piece.edges), books)
            keys[span] += labels.astype(np.uint16)
            self.costs[piece.rows] = costs * loader.weights_of(piece.rows)
        return keys

    def _sample(self, nodes: Nodes, leaves: HostArray, branches: HostArray) -> list[HostArray]:
        """Return the places of sampled rows, the weights they stand for, and which are candidates.

        Each row has a chance of its own. A small node is taken whole, and any other's first row.
        """
        sampled, candidates, _ = STRATEGIES[self._strategy]
        sizes = np.diff(nodes.edges)
        _, n, d = self._loader.source.shape
        offered = CANDIDATES_A_BRANCH * branches
        most = np.maximum(offered, max(SAMPLED_VALUES / d, SAMPLED_SHARE * n))
        kinds = (sampled, np.minimum(SAMPLED_A_BRANCH * branches, most)), (candidates, offered)
        found = []
        for span, piece in pieces(nodes, MOST_ROWS):
            lengths = np.diff(piece.edges)
            weights = self._loader.weights_of(piece.rows)
            by_weight = weights / np.repeat(self.masses[leaves], lengths)
            excess = self.costs[piece.rows] / np.repeat(self._inertias[leaves], lengths) - by_weight
            chances = []
            for share, wanted in kinds:
                counts = np.where(sizes > wanted, wanted, math.inf)
                chance = (by_weight + share * excess) * np.repeat(counts, lengths)
                chance[piece.edges[:-1][nodes.edges[:-1] == span.start + piece.edges[:-1]]] = 1.0
                chances.append(chance)
            draws = self._rng.random(len(weights))
            kept = np.flatnonzero(draws < chances[0])
            stood_for = weights[kept] / np.minimum(chances[0][kept], 1.0)
            found.append((span.start + kept, stood_for, (draws < chances[1])[kept]))
        return [np.concatenate(parts) for parts in zip(*found, strict=True)]


def apportion(claims: HostArray, most: HostArray, total: int) -> HostArray:
    """Return whole shares from 1 to `most`, in proportion to exp(`claims`), of at most `total`."""

    def shares_at(level: float) -> HostArray:
        wanted = np.rint(np.exp(np.minimum(claims + level, math.log(total))))
        shares: HostArray = np.minimum(np.maximum(wanted, 1), most)
        return shares

    low = -float(claims.max())
    high = math.log(total) - float(claims.min())
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        given = shares_at(middle).sum()
        if given <= total:
            low = middle
        if given >= total:
            high = middle
        if given == total:
            break
    shares = shares_at(low).astype(np.int64)
    tied = np.flatnonzero(shares_at(high) > shares)
    shares[tied[: total - shares.sum()]] += 1
    return shares


def _branches(shares: HostArray) -> HostArray:
    """Return the branches with which the fewest levels of equal width reach these shares."""
    levels = np.ceil(np.log2(shares) / math.log2(BRANCHES))
    branches: HostArray = np.minimum(np.ceil(shares ** (1 / levels)), BRANCHES).astype(np.int64)
    return branches


def _seeds(sample: Nodes, offered: HostArray, branches: HostArray) -> NodeSeeds:
    """Return the table of the sampled rows that are `offered` as candidates."""
    places = np.flatnonzero(offered)
    edges = np.searchsorted(places, sample.edges)
    node = owners(Nodes(places, edges))
    table = np.zeros((len(branches), np.diff(edges).max()), np.int64)
    table[node, np.arange(len(places)) - edges[node]] = places - sample.edges[node]
    return NodeSeeds(table, np.diff(edges), branches)
