"""Groups of rows, each known only by its size, weight, mean and scatter."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpukmeans.algorithms.merging import pooled
from gpukmeans.arrays import Array, HostArray, as_float64, beside, namespace, tiles, to_host
from gpukmeans.kernels.scatter import column_sums

ROWS_A_GROUP = 4  # at least, in a tile, or adding the tiles' sums would be most of the work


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
        self, X: Array, weights: Array | None, labels: Array, radii: HostArray | None = None
    ) -> tuple[Summaries, Array]:
        """Add the rows X (1, n, d) to the groups that `labels` (1, n) name, and say which joined.

        With (m, d) `radii`, only those join that lie in the ellipsoid of these half-axes about
        their group's mean. Radii of NaN admit nothing.
        """
        xp, (m, d) = namespace(X), self.means.shape
        means = beside(self.means, X)
        scales = None if radii is None else beside(1.0 / radii**2, X)
        joined = xp.ones(X.shape[1], dtype=xp.bool)
        counts, sums, squares = (xp.zeros((m, width), dtype=xp.float64) for width in (2, d, d))
        for _, rows in tiles(X, max(1, min(8 * d, 2**18 // (ROWS_A_GROUP * m)))):
            own = xp.astype(labels[0, rows], xp.int64)
            gaps = as_float64(X[0, rows, :]) - xp.take(means, own, axis=0)
            gaps_squared = gaps * gaps
            if scales is not None:
                with np.errstate(over="ignore"):
                    joined[rows] = xp.vecdot(gaps_squared, xp.take(scales, own, axis=0)) <= 1.0
            inside = xp.astype(joined[rows], xp.float64)
            mass = inside if weights is None else inside * weights[0, rows]
            if weights is not None:
                gaps *= mass[:, None]
                gaps_squared *= mass[:, None]
            own = xp.where(joined[rows], own, m)  # the rest go to a group that is dropped
            counts += column_sums(own, xp.stack([inside, mass], axis=1), m + 1)[:m, :]
            sums += column_sums(own, gaps, m + 1)[:m, :]
            squares += column_sums(own, gaps_squared, m + 1)[:m, :]
        return self._grown(*map(to_host, (counts, sums, squares))), joined

    def _grown(self, counts: HostArray, sums: HostArray, squares: HostArray) -> Summaries:
        """Add rows by their (m, 2) numbers and weights, and their sums about the present means."""
        weights = self.weights + counts[:, 1]
        steps = sums / np.where(weights > 0, weights, 1.0)[:, None]
        scatter = np.maximum(self.scatter + (squares - sums * steps), 0.0)
        sizes = self.sizes + counts[:, 0].astype(np.int64)
        return Summaries(sizes, weights, self.means + steps, scatter)
