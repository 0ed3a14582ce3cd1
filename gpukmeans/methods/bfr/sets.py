"""The one pass of Bradley, Fayyad and Reina (1998), in which rows become summaries.

- The discard set holds the summaries that are large enough to have a shape. A row within the
  nearest one's Mahalanobis radius is added to it and forgotten.
- The retained set holds the other rows, as they are.
- The compressed set holds small groups, made from the retained rows when those fill their room.
  One that grows, by merging, passes into the discard set.

The paper keeps one discard summary a cluster. When rows come sorted, the clusters so far say little
about the final ones, and a summary cannot be split. So there are several to a cluster here, and
only the end decides which belong together.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, dense_copy, namespace, to_device_of, to_host
from gpukmeans.data.sources.coverage import Cover, nearest_costs
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.data.sources.tallies import cluster_sums
from gpukmeans.data.sources.weights import weighted
from gpukmeans.kernels.choice import choose_kernels
from gpukmeans.kernels.contract import Block, Kernels
from gpukmeans.kernels.rounding import SMALLEST_SPREAD
from gpukmeans.lloyd.merging import cheapest_groups
from gpukmeans.lloyd.rules import Rules
from gpukmeans.methods.bfr.priority_sample import PrioritySample
from gpukmeans.metrics.base import Metric
from gpukmeans.model.summaries import Summaries

LEAST_ROWS = 4  # in a summary of the discard set
ROUND_ROWS = 8  # each column's variance counts this many more rows of the columns' mean variance
# A summary takes no rows while its scatter would be this many times the mean. That bounds what is
# lost if it should have been split, as when clusters come to lie within a wide, early one.
FAIR_SHARE = 8.0
# Seeds are drawn in rounds, each of which takes a pass. A few far rows can use up a round's draws.
ROUNDS, MOST_ROUNDS = 6, 64
COMPRESSING_PASSES = 4  # for judging whether fused kernels pay
JOINS = 16  # one in this many is joined at once; with more, dear joins go before cheap ones
COMPRESSING, SAMPLING = 20, 21  # purposes of random numbers


@dataclass(frozen=True)
class Limits:
    """How much a pass may hold, and how readily it discards."""

    summaries: int
    load: int  # rows that are taken in at a time
    retained: int  # rows
    acceptance: float  # the share of a Gaussian's rows that lie within the radius


class Sets:
    """The discard, compressed and retained sets of the rows so far."""

    def __init__(
        self, d: int, limits: Limits, sample_size: int, rules: Rules, kernels: str
    ) -> None:
        """Keep that many discarded rows as `sample_size`. The `limits` may be raised later."""
        self.summaries = Summaries.at(np.empty((0, d)))  # of the discard and compressed sets
        self.discarded = PrioritySample(sample_size, d, rules.generator(SAMPLING))
        self._retained: list[tuple[Array, Array]] = []  # (1, m, d) rows and their (1, m) weights
        self.limits, self._rules, self._compressions = limits, rules, 0
        self._kernels = kernels
        # A Gaussian's squared distances are chi-squared. This is Wilson and Hilferty's quantile.
        z = NormalDist().inv_cdf(limits.acceptance)
        spread = math.sqrt(2 / (9 * d))
        self._sq_radius = d * max(1 - spread**2 + z * spread, spread**2) ** 3

    def add(self, block: Block, weights: Array | None, kernels: Kernels) -> None:
        """Take in a block's rows, with positive weights of any size, using Euclidean kernels."""
        xp = namespace(block.X)
        rows = block.X
        if sum(held.shape[1] for held, _ in self._retained) >= self.limits.retained:
            self._compress()
        held = self.summaries
        if len(held):
            labels, costs = nearest_costs(
                block, Metric(kernels), to_device_of(held.means[None], rows)
            )
            radii = self._sq_radii(
                to_host(cluster_sums(labels, weighted(costs, weights), len(held)))[0]
            )
            self.summaries, joined = held.absorbed(kernels, rows, weights, labels, radii)
            if self.discarded.count:
                masses = to_host(joined) * (1.0 if weights is None else to_host(weights)[0])
                self.discarded.offer(rows, masses, to_host(labels)[0])
            (left,) = xp.nonzero(~joined)
            rows = xp.take(rows, left, axis=1)
            weights = None if weights is None else xp.take(weights, left, axis=1)
        if rows.shape[1]:
            weights = xp.ones(rows.shape[:2], dtype=xp.float64) if weights is None else weights
            self._retained.append((dense_copy(rows, "float64"), dense_copy(weights, "float64")))

    def points(self, like: Array) -> tuple[Array, Array]:
        """Return the summaries' means and then the retained rows, (1, m, d), and their weights."""
        held = self.summaries
        parts = [(to_device_of(held.means[None], like), to_device_of(held.weights[None], like))]
        return _joined(parts + self._retained)

    def _sq_radii(self, arriving: HostArray) -> HostArray:
        """Return the (m, d) squared half-axes in which rows of these (m,) total costs may join."""
        held = self.summaries
        sizes = np.maximum(held.sizes, LEAST_ROWS)
        scatter = held.scatter.sum(axis=1)
        allowed = FAIR_SHARE * (scatter.sum() + arriving.sum()) / self.limits.summaries
        accepts = (held.sizes >= LEAST_ROWS) & (scatter + arriving <= allowed)
        # A new row lies further from the mean than those that made it.
        stretch = np.where(accepts, self._sq_radius * (sizes + 1) / (sizes - 1), np.nan)
        rounding = ROUND_ROWS / (ROUND_ROWS + sizes)
        d = held.scatter.shape[1]
        squares: HostArray = (
            held.scatter * (1 - rounding)[:, None] + (scatter * rounding / d)[:, None]
        )
        squares /= held.weights[:, None]
        squares *= stretch[:, None]
        np.maximum(squares, SMALLEST_SPREAD**2, out=squares)
        return squares

    def _compress(self) -> None:
        """Group the retained rows about seeds, and merge summaries to make room."""
        rows, weights = _joined(self._retained)
        self._retained = []
        self._compressions = self._compressions + 1
        count = max(self.limits.summaries // 2, self.limits.summaries - len(self.summaries))
        kernels = choose_kernels(self._kernels, rows, count, COMPRESSING_PASSES)
        source = MemorySource.of(rows, weights, Metric(kernels), "float64")
        seeds, labels = _seeds(
            source, count, self._rules.generator(COMPRESSING, self._compressions)
        )
        # One of Lloyd's iterations, whose sums the summaries take anyway.
        means = Summaries.at(to_host(seeds)[0]).absorbed(kernels, rows, weights, labels)[0].means
        assigner = kernels.assigner(source.block, len(means))
        assigner.assign(to_device_of(means[None], rows))
        fresh, _ = Summaries.at(means).absorbed(kernels, rows, weights, assigner.labels)
        if self.discarded.count:
            numbers = len(self.summaries) + np.cumsum(fresh.sizes > 0) - 1
            self.discarded.offer(rows, to_host(weights)[0], numbers[to_host(assigner.labels)[0]])
        held = self.summaries + fresh[fresh.sizes > 0]
        while (excess := len(held) - self.limits.summaries) > 0:
            points = to_device_of(held.means[None], rows)
            joins = min(excess, -(-len(held) // JOINS))
            groups = cheapest_groups(points, held.weights, joins, kernels)
            held = held.merged(groups)
            self.discarded.renumber(groups)
        self.summaries = held


def _seeds(source: MemorySource, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return up to `count` rows, and each row's nearest among them.

    They are drawn by squared distance, so that no far row lacks a near one.
    """
    drawn = first = source.draw(rng.random((1, 1)))[0]
    cover = Cover(source.block)
    rounds: list[HostArray] = []
    while len(drawn) and len(rounds) <= MOST_ROUNDS:  # none are drawn if every row lies on a seed
        rounds.append(drawn)
        cover.add(source.block, source.metric, source.take(drawn[None]))
        if cover.count == count:
            break
        uniforms = rng.random((1, min(count - cover.count, -(-count // ROUNDS))))
        drawn = np.setdiff1d(to_host(cover.draw(uniforms, first)), first)
    return source.take(np.concatenate(rounds)[None]), cover.owners


def _joined(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    xp = namespace(parts[0][0])
    rows, weights = (xp.concat(list(arrays), axis=1) for arrays in zip(*parts, strict=True))
    return rows, weights
