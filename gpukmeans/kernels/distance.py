"""What the kernels measure between two prepared rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from gpukmeans.backend.arrays import Array, as_float64, namespace
from gpukmeans.kernels.rounding import ordered_sum, sq_distances


class Norm(IntEnum):
    """How the differences in each column add up to a distance."""

    L2 = 0
    HALF_SQUARED = 1  # half of L2 squared, which between unit vectors is 1 − cos
    L1 = 2
    LINF = 3


@dataclass(frozen=True)
class Distance:
    """A norm of the difference, optionally passed through a rising function."""

    norm: Norm
    warp: Callable[[Array], Array] | None = None  # of float64 values; fused kernels know none

    @property
    def squared(self) -> bool:
        """Whether the costs are squared Euclidean distances."""
        return self.norm <= Norm.HALF_SQUARED

    def costs(self, rows: Array, centers: Array) -> Array:
        """Return what decides a label: `sq_distances`, or the L1 or L∞ distance."""
        if self.squared:
            return sq_distances(rows, centers)
        xp = namespace(rows)
        gaps = xp.abs(as_float64(rows) - as_float64(centers))
        return ordered_sum(gaps) if self.norm == Norm.L1 else xp.max(gaps, axis=-1)

    def from_costs(self, costs: Array) -> Array:
        """Return the distances that float64 `costs` stand for."""
        if self.norm == Norm.HALF_SQUARED:
            costs = costs * 0.5
        elif self.norm == Norm.L2:
            costs = namespace(costs).sqrt(costs)
        return costs if self.warp is None else self.warp(costs)


L2 = Distance(Norm.L2)
