"""What the algorithms may ask of the data.

Apart from the final labels, only O(k·d) values cross this boundary, so the rows can lie anywhere.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from gpukmeans.backend.arrays import Array, HostArray
from gpukmeans.data.sources.far_rows import FarRows
from gpukmeans.kernels.contract import Block, ColumnStats, Totals, Update
from gpukmeans.metrics.base import Metric


class Assignment(Protocol):
    """The rows' labels through one run of Lloyd's algorithm."""

    @property
    def labels(self) -> Array | None:
        """(batch, n) int32, or None if no one array holds them."""

    def step(self, centers: Array, unless: Array | None = None) -> None:
        """Label the rows and total each cluster. See `Assigner.step` for `unless`."""

    def update(self, centers: Array, running: HostArray) -> Update:
        """Return the means of the latest step's clusters. See `Updater`."""

    def inertia(self, centers: Array, by_cluster: bool = False) -> tuple[HostArray, HostArray]:
        """Return the (batch,) sums of weight × cost, and if asked each cluster's (batch, k)."""

    def sizes(self, weights: HostArray) -> HostArray:
        """Return the (batch, k) numbers of rows in clusters that have these total weights."""

    def costliest(self, centers: Array, counts: HostArray) -> list[HostArray]:
        """Return up to `counts[b]` different rows of each problem that add most to the inertia."""


class NearestAssignment(Assignment, Protocol):
    """The usual `Assignment`, with what another rule needs in order to build on it."""

    @property
    def totals(self) -> Totals:
        """The sums of the latest step."""

    def far_rows(self, centers: Array, floors: HostArray) -> tuple[FarRows, HostArray]:
        """Return the rows that cost at least the (batch,) `floors`, and the others' costs."""


class Coverage(Protocol):
    """Each row's nearest among a growing set of points."""

    def add(self, points: Array) -> None:
        """Add (batch, m, d) points."""

    def draw(self, uniforms: HostArray, fallback: HostArray) -> Array:
        """Return rows drawn in proportion to weight × cost, or else `fallback`."""

    def weights(self) -> HostArray:
        """Return (batch, points) weights of the rows that each point is nearest to, up to scale."""


class Source(Protocol):
    """Finite rows with optional weights, and the metric that measures them."""

    metric: Metric  # on the kernels that suit these rows
    shape: tuple[int, int, int]
    block: Block  # all rows, or if they are streamed a few, with the statistics and grid of all
    stats: ColumnStats
    weighted: bool
    sparse: bool  # a pass costs far less than the shape suggests, and `take` far more
    streamed: bool  # each pass reads files, uploads, or is a round of messages
    inertia_unit: HostArray  # (batch,) the inertia that a weighted cost of 1 stands for

    def take(self, rows: Array) -> Array:
        """Return the given (batch, m) rows as centres."""

    def subset(self, rows: Array | None, weighted: bool = True) -> Any:
        """Return a `MemorySource` of the (batch, m) rows, or of all, in this source's units."""

    def sample(self, rows: HostArray, weights: Array) -> Source:
        """Return the given (batch, m) rows as a source in memory, with these weights."""

    def place(self, points: Array) -> Array:
        """Return (batch, m, d) points of any library as centres."""

    def farthest(self, point: Array, count: int) -> HostArray:
        """Return the (batch, count) different rows with weight that lie farthest from `point`.

        Rows repeat only if there are fewer.
        """

    def draw(self, uniforms: HostArray) -> HostArray:
        """Return (batch, m) rows drawn in proportion to weight, with replacement."""

    def draw_distinct(self, count: int, seed: int) -> HostArray:
        """Return (batch, count) rows drawn in proportion to weight, without replacement."""

    def greedy_seeds(
        self, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
    ) -> Array:
        """Return the rows of greedy k-means++, with the arguments of `Kernels.greedy_seeds`."""

    def assignment(self, k: int) -> NearestAssignment:
        """Start labelling the rows against k centres."""

    def coverage(self) -> Coverage:
        """Start with no points."""


# Starts labelling a source's rows against k centres.
AssignmentRule = Callable[[Source, int], Assignment]


def nearest_center(source: Source, k: int) -> Assignment:
    """Start the usual rule, which gives each row its nearest centre."""
    return source.assignment(k)
