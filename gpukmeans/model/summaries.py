"""Groups of rows, each known only by its size, weight, mean and scatter."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray
from gpukmeans.kernels.contract import Kernels
from gpukmeans.kernels.scatter import column_sums
from gpukmeans.lloyd.merging import pooled


@dataclass(frozen=True)
class Summaries:
    """Figures of m groups, on the host.

    Scatter is taken about the mean. A plain sum of squares would cancel on offset data.
    """

    sizes: HostArray  # (m,) int64
    weights: HostArray  # (m,)
    means: HostArray  # (m, d)
    scatter: HostArray  # (m, d) each column's weighted sum of squared deviations

    @classmethod
    def at(cls, points: HostArray) -> Summaries:
        """Return groups without rows at these (m, d) points."""
        m = len(points)
        return cls(np.zeros(m, np.int64), np.zeros(m), points, np.zeros_like(points))

    def __len__(self) -> int:
        """Return the number of groups."""
        return len(self.sizes)

    def __getitem__(self, which: HostArray) -> Summaries:
        """Return some of the groups."""
        return Summaries(*(figures[which] for figures in vars(self).values()))

    def __add__(self, other: Summaries) -> Summaries:
        """Return these groups followed by the other's."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Summaries(*map(np.concatenate, pairs))

    def merged(self, groups: HostArray) -> Summaries:
        """Return the unions of those that have the same number in `groups`."""
        means, weights = pooled(self.means, self.weights, groups)
        about = self.scatter + self.weights[:, None] * (self.means - means[groups]) ** 2
        sizes = np.bincount(groups, self.sizes).astype(np.int64)
        return Summaries(sizes, weights, means, column_sums(groups, about, len(weights)))

    def absorbed(
        self,
        kernels: Kernels,
        X: Array,
        weights: Array | None,
        labels: Array,
        sq_radii: HostArray | None = None,
    ) -> tuple[Summaries, Array]:
        """Add the rows X (1, n, d) to the groups that `labels` (1, n) name, and say which joined.

        With (m, d) `sq_radii`, only those join that lie in the ellipsoid of these squared half-axes
        about their group's mean. Radii of NaN admit nothing.
        """
        scales = None if sq_radii is None else 1 / sq_radii
        new = kernels.absorb(X, weights, labels, self.means, scales)
        total = self.weights + new.weights
        steps = new.sums / np.where(total > 0, total, 1.0)[:, None]
        scatter = np.maximum(self.scatter + (new.squares - new.sums * steps), 0.0)
        return Summaries(self.sizes + new.sizes, total, self.means + steps, scatter), new.joined
