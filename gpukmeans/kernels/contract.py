"""What every kernel set provides, and the records that cross that boundary.

Every array has a leading batch axis: X is (batch, n, d) and centres are (batch, k, d).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from gpukmeans.backend.arrays import Array, HostArray, nbytes, to_device_of
from gpukmeans.kernels.distance import Distance
from gpukmeans.kernels.grid import Grid
from gpukmeans.kernels.intervals import Intervals, SortedValues
from gpukmeans.kernels.local_search import Optima, Table
from gpukmeans.kernels.records import (
    Absorbed,
    Codebooks,
    Nodes,
    NodeSeeds,
    Partition,
    Separation,
    Swaps,
    Totaller,
    TwoMeans,
)
from gpukmeans.kernels.views import View

# The memory promise: X's size, plus this much a row, plus a constant.
BYTES_A_ROW = 32
BYTES_BESIDES = 100_000_000


def promised_bytes(size: int, shape: tuple[int, ...]) -> int:
    """Return the working memory that is promised for an X of `size` bytes."""
    return size + BYTES_A_ROW * shape[0] * shape[1] + BYTES_BESIDES


@dataclass(frozen=True)
class ColumnStats:
    """Where the data lie. All on the host; `radius` is not finite if a value is not."""

    origin: HostArray  # (batch, d) float64: a point amid the rows, made of values that they hold
    radius: HostArray  # (batch,) at least max |x - origin| over all values, to rounding
    mean: HostArray  # (batch, d) less the origin
    variance: HostArray  # (batch,) mean of the column variances
    largest: float  # max |x|
    smallest: float  # min |x| over values other than zero; inf if there is none
    exponents: frozenset[int] | None = None  # of those values, where they span a vast range


@dataclass(frozen=True)
class Block:
    """Rows in one device's memory. Kernels never write to them."""

    X: Array  # (batch, n, d), any real dtype, strides and byte order
    weights: Array | None  # (batch, n) dense float64 in [0, 1]
    stats: ColumnStats
    grid: Grid
    limit: int | None = None  # stands in for the promised allowance
    # Losing it costs only time, and a block made by `replace` starts without.
    cache: dict[str, Any] = field(default_factory=dict, init=False)

    @cached_property
    def origin(self) -> Array:
        """The column statistics' origin, on the device of X."""
        return to_device_of(self.stats.origin, self.X)

    @property
    def allowance(self) -> int:
        """Bytes of working memory that the block may use in all."""
        return promised_bytes(nbytes(self.X), self.X.shape) if self.limit is None else self.limit


@dataclass
class Bounds:
    """Room for pruning bounds that outlive an assigner, for rows that are read for each step."""

    floats: int  # for each row
    held: Any = None  # whatever the kernel set left there, if it has a use for the room


@dataclass(frozen=True)
class Totals:
    """Exact sums of each cluster's rows. They stay valid until the next step.

    `sums[p, b, j, l]` holds limb `l` (see `Grid`) of the sum of weight × row over cluster `j`,
    then in a last column that of weight × `grid.one`. Parts `p` simply add up: they let threads
    and atomics work without meeting.
    """

    sums: Array  # (parts, batch, k, limbs, d + 1) int64
    moved: Array  # (batch,) int64: label changes in all steps so far, first labels included


@dataclass(frozen=True)
class Report:
    """The figures of one update, on the host."""

    weights: HostArray  # (batch, k) each cluster's total weight
    shifts: HostArray  # (batch, k) squared distance from each centre to its new place
    # (batch, k) Σ w (‖x − c‖² − ‖x − origin‖²) over each cluster, at the centres before the update.
    # Their sum differs from the inertia by a constant, and needs no pass over the rows.
    potentials: HostArray
    moved: HostArray  # (batch,) as in `Totals`


@dataclass(frozen=True)
class Update:
    """New centres, which a GPU may still be computing."""

    centers: Array  # a new array. Empty clusters and problems not running keep their centres
    has_empty: Array  # (batch,) true for a running problem with a cluster of no weight
    report: Callable[[], Report]  # waits for the device
    # An updater whose moves depend on its earlier ones gives what it has learnt, and lets a new
    # one that has the same totals and centres take that over.
    learnt: Callable[[], HostArray] | None = None
    learn: Callable[[HostArray], None] | None = None


class Updater(Protocol):
    """Turns totals into centres."""

    def __call__(self, totals: Totals, centers: Array, running: HostArray) -> Update:
        """Move the centres of the problems where `running` (batch,) is true to their means."""


class Assigner(Protocol):
    """Labels one block's rows against one set of k centres after another.

    A label is the lowest index that minimises `Distance.costs`. Centres are dense, float32
    or float64 whatever X is, and may move any distance between calls.
    """

    @property
    def labels(self) -> Array:
        """(batch, n) int32, from the latest call. The next call may overwrite them."""

    def resume(self, labels: Array | None, bounds: Bounds | None = None) -> None:
        """Start from these labels, if any, for `costs` or for one step that totals changes.

        `bounds` are new, or were lent to the step that gave the labels.
        """

    def assign(self, centers: Array) -> None:
        """Label the rows. An assigner is used either through this or through `step`."""

    def step(self, centers: Array, unless: Array | None = None) -> Totals:
        """Label the rows and total each cluster.

        Problems where `unless` (batch,) is true keep their labels. If there is one, the caller
        steps again, so the others may keep theirs too.
        """

    def costs(self, centers: Array) -> Array:
        """Return a new (batch, n) array of `Distance.costs` to the labelled centres."""


class Kernels(Protocol):
    """One implementation of the primitives. All give the same labels and the same sums.

    Those that take no `Distance` are Euclidean. A `Metric` says which to call.
    """

    name: str

    def view(self, X: Array, view: View, dtype: str) -> Array:
        """Return `view.apply(X, dtype)`."""

    def column_stats(self, X: Array, origin: HostArray) -> ColumnStats:
        """Measure X in one pass."""

    def label(self, X: Array, centers: Array, costed: bool) -> tuple[Array, ...] | None:
        """Return the labels of unchecked rows, and if `costed` their `Distance.costs`.

        None leaves them to a survey and an assigner, as it must if a value may have to be refused.
        """

    def assigner(self, block: Block, k: int) -> Assigner:
        """Return a fresh assigner for k centres."""

    def updater(self, block: Block, k: int) -> Updater:
        """Return an updater for totals on the block's grid."""

    def unit_updater(self, block: Block, k: int) -> Updater | None:
        """Return an updater that also brings the means to unit length, if one pass can do both."""

    def greedy_seeds(
        self, block: Block, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
    ) -> Array:
        """Return the (batch, k) row indices of greedy k-means++, starting from rows `first`.

        Each of the k - 1 steps turns `uniforms[step]` (batch, trials) into candidate rows, drawn
        in proportion to weight × squared distance to the nearest seed, and keeps the one that
        lowers that sum most. With nothing left to draw it repeats `first`. `tick` is called often.
        Once there are 16 seeds, steps whose picks lie far apart may be taken together.
        """

    def pairs(self, distance: Distance, block: Block, points: Array, dtype: Any) -> Array:
        """Return the (batch, n, m) distances from the block's rows to `points` (batch, m, d).

        Equal rows give zero. Other distances are right to about 1e-6 in float32 and 1e-9 in
        float64, however far from the origin the rows lie.
        """

    def nearest(
        self, block: Block, centers: Array, count: int, dtype: Any, prices: HostArray | None = None
    ) -> tuple[Array, Array]:
        """Return the (batch, n, count) indices and distances of the nearest centres, in order.

        For dense rows, (k,) `prices` of at least 0 are first added to the squared distances.
        """

    def listed_costs(
        self, X: Array, centers: Array, rows: HostArray, chosen: HostArray
    ) -> HostArray:
        """Return on the host `sq_distances` from one problem's `rows` to the centres `chosen`."""

    def norm_passes(self, distance: Distance, block: Block, k: int) -> Any:
        """Return the `NormPasses` that label the rows among k centres by the L1 or L∞ norm."""

    def separations(
        self, distance: Distance, block: Block, partitions: Sequence[Partition]
    ) -> list[Separation]:
        """Return the `Separation` of one problem's rows under each partition."""

    def cut_intervals(
        self, rows: SortedValues, problems: HostArray, penalties: HostArray
    ) -> Intervals:
        """Cut the numbered `problems` at the least inertia plus each one's penalty an interval."""

    def local_search(
        self, table: Table, problems: HostArray, starts: HostArray, k: int, tolerance: float
    ) -> Optima:
        """Search the numbered `problems` for k clusters, each from its (m, d) `starts`, m ≥ k.

        Sweeps end once one gains at most `tolerance` of the inertia.
        """

    def totaller(self, block: Block, k: int) -> Totaller:
        """Return a fresh totaller for k clusters."""

    def absorb(
        self,
        X: Array,
        weights: Array | None,
        labels: Array,
        means: HostArray,
        scales: HostArray | None,
    ) -> Absorbed:
        """Add the rows X (1, n, d) to the groups, of (m, d) `means`, that `labels` (1, n) name.

        With (m, d) `scales`, only those whose squared gaps times these add up to at most 1.
        """

    def swaps(
        self, distance: Distance, block: Block, medoids: HostArray, left: HostArray, groups: int
    ) -> Swaps:
        """Return searches from `medoids` (runs, k), over candidates that come in that many groups.

        A run whose `left` is more than `groups` sits out the difference first.
        """

    def fit_nodes(
        self, block: Block, nodes: Nodes, weights: HostArray, seeds: NodeSeeds, iterations: int
    ) -> Codebooks:
        """Run k-means in each node, on its `lattice`. The rows' (m,) weights are whole numbers.

        Each seed in turn is the first candidate that lowers the weighted cost most, while one does.
        An iteration rounds the means to the lattice, and a centre without rows stays.
        """

    def label_nodes(
        self, block: Block, nodes: Nodes, books: Codebooks
    ) -> tuple[HostArray, HostArray]:
        """Return each listed row's nearest centre on its node's lattice, and its cost there.

        The cost is `sq_distances` from the row as it is to origin + centre / scale.
        """

    def two_means(self, block: Block, dtype: str) -> TwoMeans | None:
        """Return the fused loop for two centres of that dtype, if there is one for these rows."""

    def descend(self, distance: Distance, block: Block, pairs: Array, children: HostArray) -> Array:
        """Return the (1, n) leaf that each row reaches by taking the nearer centre at every split.

        Split s has the centres `pairs[0, 2s:2s + 2]`, and `children[s]` holds for each the next
        split, or ~label. The left one wins a tie. There is at least one split.
        """
