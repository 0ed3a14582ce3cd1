"""What a metric decides: how rows are prepared, their distance, and where a centre belongs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from gpukmeans.backend.arrays import Array, HostArray, dense_copy, to_device_of
from gpukmeans.kernels.contract import Assigner, Block, Kernels, Updater
from gpukmeans.kernels.distance import L2
from gpukmeans.kernels.generic import GenericKernels
from gpukmeans.kernels.views import View


class Metric:
    """A metric, and the kernel set that it runs on. The defaults are Euclidean."""

    name: str
    view = View()  # prepares unscaled rows
    distance = L2  # between prepared rows
    inertia_share = 1.0  # of a cost
    centers_are_means = False  # just the means, so that formulas for moving rows hold
    scalable = True  # whether `scale=` makes sense
    takes_distances = False  # X holds the distances between its rows, not coordinates
    pass_cost = 1  # of array calls, in Euclidean passes; for judging whether fused kernels pay

    def __init__(self, kernels: Kernels | None = None) -> None:
        self.kernels = kernels or GenericKernels()

    def on(self, kernels: Kernels) -> Self:
        """Return this metric on another kernel set."""
        return type(self)(kernels)

    # The rows.

    def check_columns(self, d: int, names: tuple[str, ...] | None) -> None:
        """Refuse d columns, of these names if they have any, that would be misread."""

    def check_centers(self, centers: Array, name: str) -> None:
        """Refuse finite centres (..., k, d), in the data's units, that stand for no point."""

    def unwrap(self, rows: Array, centers: HostArray, labels: Array) -> Array:
        """Return the (1, n, d) rows with any periodic column on the side nearest to its centre."""
        return rows

    # The distance.

    def label(self, X: Array, centers: Array, costed: bool) -> tuple[Array, ...] | None:
        """Return the labels of unchecked rows, as `Kernels.label` does, or None to decline."""
        return self.kernels.label(X, centers, costed)

    def assigner(self, block: Block, k: int) -> Assigner:
        """Return a fresh assigner for k centres."""
        return self.kernels.assigner(block, k)

    def labelled(self, block: Block, centers: Array, costed: bool) -> tuple[Array, ...]:
        """Return the labels of a block's rows, and if `costed` their costs."""
        assigner = self.assigner(block, centers.shape[1])
        assigner.assign(centers)
        return (assigner.labels, assigner.costs(centers)) if costed else (assigner.labels,)

    def greedy_seeds(
        self, block: Block, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
    ) -> Array:
        """Return the rows of greedy k-means++, with the arguments of `Kernels.greedy_seeds`."""
        return self.kernels.greedy_seeds(block, first, uniforms, tick)

    def distances(self, block: Block, points: Array, dtype: Any) -> Array:
        """Return the (batch, n, m) distances from the rows to `points` (batch, m, d)."""
        return self.kernels.pairs(self.distance, block, points, dtype)

    def nearest(self, block: Block, centers: Array, count: int, dtype: Any) -> tuple[Array, Array]:
        """Return the (batch, n, count) indices and distances of the nearest centres, in order."""
        return self.kernels.nearest(block, centers, count, dtype)

    def variance(self, cost: Any, d: int) -> Any:
        """Return about the mean column variance of a cluster whose rows have this mean cost."""
        return cost / d

    def spread(self, cost: Any, d: int) -> Any:
        """Return how far such a cluster reaches along one column."""
        return self.variance(cost, d) ** 0.5

    # The centre rule.

    def updater(self, block: Block, k: int) -> Updater:
        """Return what turns the totals of this metric's assigner into centres."""
        return self.kernels.updater(block, k)

    def center_of(self, means: Array, dtype: str = "float64") -> Array:
        """Return the centres of clusters that have these means, or NaN where there is none."""
        return means

    def with_centers(self, means: Array, fallback: Array) -> Array:
        """Return `means`, with `fallback` in place of those that give no centre."""
        return means

    def stand_ins(self, means: Array, weights: Array) -> tuple[Array, Array]:
        """Return rows and weights that draw centres as groups of these means and weights do."""
        return means, weights

    def place(self, points: Array, like: Array, dtype: str) -> Array:
        """Return a copy of `points`, of any library, as centres on the device of `like`."""
        return to_device_of(dense_copy(points, dtype), like)
