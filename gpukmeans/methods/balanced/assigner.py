"""The assignment rule of a balanced fit, for Lloyd's loop."""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, to_device_of
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.kernels.contract import Totals
from gpukmeans.methods.balanced.limits import Limits
from gpukmeans.methods.balanced.pricing import Market
from gpukmeans.methods.balanced.rows import Rows

Copies = tuple[HostArray, HostArray] | None  # as `rows.copies` gives them
# The arcs are listed again once there have been this many moves an arc, or an iteration's have
# dwindled to this share of those that followed the listing. Either way the list holds rows back.
SPENT, DWINDLED = 0.05, 0.15
# Rounding split rows can raise the cost, and could go back and forth for ever. After this many
# such steps, they are refused. Fewer would end a fit whose centres still gain more than that.
MOST_SETBACKS = 12


class BalancedAssigner:
    """An `Assigner` whose labels keep the limits, and cost least among the listed arcs."""

    def __init__(
        self, source: MemorySource, limits: Limits, copies: Copies, prices: HostArray
    ) -> None:
        kernels = source.metric.kernels
        self._block = source.block
        self._supplies = limits.supplies
        self._weighted = bool((limits.supplies > 1).any())
        firsts, sets = copies or (None, None)
        self.market = Market(Rows(source.block, kernels, firsts), limits, sets, prices)
        self._rows = Rows(source.block, kernels, None)
        self._totaller = kernels.totaller(source.block, len(prices))
        self.costs = self._totaller.costs
        self._labels = np.full(source.shape[1], -1, np.int32)
        self._moved = 0
        self._setbacks = 0
        self._latest = 0  # moves in the last step
        self._after_listing = 0
        self._since_listing = 0

    @property
    def labels(self) -> Array:
        return to_device_of(self._labels[None], self._block.origin)

    def step(self, centers: Array, unless: Array | None = None) -> Totals:
        if unless is not None and bool(unless[0]):
            self._latest = 0  # a centre is about to jump
            return self._totals
        spent = self._since_listing >= SPENT * len(self.market.flows)
        if self._latest > DWINDLED * self._after_listing and not spent:
            self.market.resolve(centers)
            self._since_listing += self._take(centers)
            if self._latest:  # or else the loop would stop, so all arcs get their chance
                return self._totals
        self.relist(centers)
        return self._totals

    def relist(self, centers: Array, optimal: bool = False) -> None:
        """Step with a fresh list of arcs, or if `optimal` with all that could matter."""
        first = self._moved == 0
        self.market.relist(centers, optimal)
        moved = self._take(centers)
        self._since_listing = self._after_listing = 0 if first else moved

    def _take(self, centers: Array) -> int:
        """Take the market's labels, and return how many rows moved."""
        labels = self.market.whole_labels()
        (moved,) = np.nonzero(labels != self._labels)
        if self._weighted and self._moved:
            old, new = (
                self._rows.costs(centers, moved, own[moved]) for own in (self._labels, labels)
            )
            if math.fsum((old - new) * self._supplies[moved]) < 0:
                self._setbacks += 1
                if self._setbacks > MOST_SETBACKS:
                    labels, moved = self._labels, moved[:0]
        self._labels = labels
        self._latest = len(moved)
        self._moved += len(moved)
        moves = to_device_of(np.array([self._moved]), self._block.origin)
        self._totals = Totals(self._totaller.total(self.labels), moves)
        return len(moved)
