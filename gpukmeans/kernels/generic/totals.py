"""The exact sums of clusters whose labels are given."""

from __future__ import annotations

from gpukmeans.arrays import Array, tiles
from gpukmeans.kernels.generic.assign import GenericAssigner


class GenericTotaller(GenericAssigner):
    """See `Totaller`."""

    def total(self, labels: Array) -> Array:
        """See `Totaller.total`."""
        xp, limbs, (batch, _, d) = self._xp, self._block.grid.limbs, self._block.X.shape
        self._sums = xp.zeros((batch * self._k, limbs * (d + 1)), dtype=xp.int64)
        for tile in tiles(self._block.X, d + 1):
            self._move(tile, labels[tile])
        self.resume(labels)
        return xp.reshape(self._sums, (1, batch, self._k, limbs, d + 1))
