"""A random sample of the rows that BFR has discarded, which corrects its inertia.

Summaries give the exact inertia of a partition that keeps each of them whole. Where one straddles a
border, some of its rows lie nearer to another centre. Only that saving is estimated, so the figure
stays exact for clusters that lie apart.

This is priority sampling (Duffield, Lund and Thorup, 2007): a row's priority is its weight over a
uniform number, and the highest are kept. Sums are unbiased if each row counts for its weight, or
for the highest priority that was dropped if that is more.
"""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, namespace, to_device_of, to_host


class PrioritySample:
    """Up to `count` rows on the host, each with the number of the summary that holds it."""

    def __init__(self, count: int, d: int, rng: np.random.Generator) -> None:
        self.count = count
        self._rows = np.empty((count, d))
        self._owners = np.zeros(count, np.int64)
        self._weights, self._priorities = np.zeros(count), np.zeros(count)
        self._held, self._dropped, self._rng = 0, 0.0, rng

    def offer(self, rows: Array, weights: HostArray, owners: HostArray) -> None:
        """Give (1, n, d) rows their chance. Those whose (n,) weight is 0 have none."""
        held, count = self._held, self.count
        priorities = weights / (1 - self._rng.random(len(weights)))
        new = np.flatnonzero(priorities > self._dropped)
        excess = held + len(new) - count
        if excess > 0:
            rivals = np.concatenate([self._priorities[:held], priorities[new]])
            order = np.argpartition(rivals, excess - 1)
            self._dropped = float(rivals[order[excess - 1]])
            losers = np.sort(order[:excess])
            new = np.delete(new, losers[losers >= held] - held)
            places = np.concatenate([losers[losers < held], np.arange(held, count)])
        else:
            places = np.arange(held, held + len(new))
        if len(new):
            self._rows[places] = to_host(
                namespace(rows).take(rows, to_device_of(new, rows), axis=1)
            )[0]
            self._owners[places], self._weights[places] = owners[new], weights[new]
            self._priorities[places] = priorities[new]
            self._held = min(count, held + len(new))

    def renumber(self, numbers: HostArray) -> None:
        """Follow the summaries to their new `numbers`."""
        self._owners[: self._held] = numbers[self._owners[: self._held]]

    def rows(self) -> tuple[HostArray, HostArray, HostArray]:
        """Return the (m, d) rows, their summaries, and the weight that each stands for."""
        held = slice(self._held)
        return self._rows[held], self._owners[held], np.maximum(self._weights[held], self._dropped)
