"""What crosses the contract for scores, summaries, medoids, splits, trees and size limits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray


@dataclass(frozen=True)
class Partition:
    """One labelling of one problem's rows, on the host."""

    labels: HostArray  # (n,) int32, from 0 to k − 1
    weights: HostArray  # (k,) each cluster's total, in the block's units


# For each row, (n,) float64: the weighted sum of its distances to its own cluster's rows, and the
# least weighted mean of those to another cluster's. Clusters without weight do not count.
Separation: TypeAlias = tuple[HostArray, HostArray]


@dataclass(frozen=True)
class Absorbed:
    """The rows that joined m groups. All but `joined` are on the host."""

    joined: Array  # (n,) bool
    sizes: HostArray  # (m,) int64
    weights: HostArray  # (m,)
    sums: HostArray  # (m, d) weighted, of the rows less their groups' means
    squares: HostArray  # (m, d) likewise


class Totaller(Protocol):
    """The part of an `Assigner` that works on labels, for labels that are given."""

    def total(self, labels: Array) -> Array:
        """Take (batch, n) int32 labels, and return their `Totals.sums`. Only changes are added."""

    def costs(self, centers: Array) -> Array:
        """Return each row's cost at the centre that its label names."""


class Panel(NamedTuple):
    """Whole groups of candidates."""

    candidates: HostArray  # (m,) int64 rows
    distances: Array  # (n, m) float64, from every row


class Swaps(Protocol):
    """Independent searches among one block's rows. The arrays are on the host, and change."""

    medoids: HostArray  # (runs, k) int64 rows
    losses: HostArray  # (runs,) the weighted sums of distances
    left: HostArray  # (runs,) groups that must yet pass without a swap; at 0 a run is over

    quick: bool  # short rows are measured faster than distances are read from beyond the cache

    def measure(self, candidates: HostArray, known: list[Panel]) -> Panel:
        """Return the panel of these rows. Some of its distances may be in the `known` ones."""

    def sweep(self, panel: Panel) -> None:
        """Take each group of the panel's candidates in turn.

        While a swap for one of the group lowers the loss, make the best: on a tie, that of the
        first medoid and then the first candidate.
        """


@dataclass(frozen=True)
class Split:
    """The two sides of a cluster, each of which has weight."""

    centers: Array  # (1, 2, d)
    rows: tuple[Array, Array]  # their numbers in the whole block
    weights: list[float]
    costs: list[float]
    shift: float  # in the last iteration
    converged: bool
    worst: int  # the first of the rows that cost most, with their weights
    worst_cost: float


class TwoMeans(Protocol):
    """A fused form of Lloyd's loop with two centres, which gives the loop's own bits."""

    def __call__(self, rows: Array, centers: Array, allowed: float, max_iter: int) -> Split | None:
        """Split `rows`, until the summed squared shift is `allowed`. None if a side is empty."""


class Nodes(NamedTuple):
    """Disjoint sets of one problem's rows, on the host."""

    rows: HostArray  # (m,) int64, one node's after another's
    edges: HostArray  # (nodes + 1,) int64: where each node starts in `rows`, and then m


class NodeSeeds(NamedTuple):
    """What each node's centres are chosen from, on the host."""

    candidates: HostArray  # (nodes, most) int64 places among the node's rows
    offered: HostArray  # (nodes,) int64: how many of them count
    wanted: HostArray  # (nodes,) int64 centres


class Codebooks(NamedTuple):
    """Each node's centres, on the host, as points of the node's own `lattice`."""

    origins: HostArray  # (nodes, d) float64
    scales: HostArray  # (nodes,) float64
    centers: HostArray  # (nodes, most, d) whole numbers in float32, and zero past the count
    counts: HostArray  # (nodes,) int64

    @classmethod
    def empty(cls, nodes: int, most: int, d: int) -> Codebooks:
        """Return zeros for that many nodes."""
        centers = np.zeros((nodes, most, d), np.float32)
        return cls(np.zeros((nodes, d)), np.zeros(nodes), centers, np.zeros(nodes, np.int64))


class Arcs(NamedTuple):
    """The clusters that each of some rows may supply. All arrays are dense, and on the host."""

    starts: HostArray  # (rows + 1,) int64: each row's first arc
    supplies: HostArray  # (rows,) int64, above 0
    clusters: HostArray  # (arcs,) int32
    costs: HostArray  # (arcs,) float64, for a unit of supply


class Flow(NamedTuple):
    """The cheapest flow over some arcs. It keeps the limits unless a cluster is `stuck`."""

    amounts: HostArray  # (arcs,) int64
    prices: HostArray  # (k,) at which each row's arcs with flow are its cheapest
    stuck: HostArray  # (k,) clusters that hold too much together, and have no arc to any other
