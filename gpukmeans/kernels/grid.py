"""Exact sums of floating-point values, as integers on a fixed grid.

Exact additions can be made in any order, by any number of threads or atomics, and undone when a
row leaves a cluster. So sums never drift, and every device gets the same bits.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

from gpukmeans.backend.arrays import Array, assign, namespace

SIGNIFICAND_BITS = {"float64": 53, "float32": 24, "float16": 11, "bfloat16": 8}
# Keeps every unit a normal float64. Anything smaller cannot change a squared distance.
LOWEST_EXPONENT = -960
# Weights further below the heaviest count as zero: their products would fall off the grid.
LIGHTEST_WEIGHT = 2.0**-400
# A computed mean is a few roundings from the true one. A centre this close to it stays where it
# is, so that a cluster of identical rows keeps a centre exactly on them.
MEAN_ROUNDING = 2.0**-51


@dataclass(frozen=True)
class Grid:
    """Splits values under 2**top into `limbs` integers; limb `l` counts `units[l]`.

    Each limb is what the earlier ones left over, divided by its unit and rounded half to even.
    """

    top: int
    bits: int
    limbs: int
    skipped: frozenset[int] = frozenset()  # levels at which no value has a bit, and so no limb

    @classmethod
    def covering(
        cls, largest: float, smallest: float, dtype: str, n: int, lightest: float | None
    ) -> Grid:
        """Return a grid that holds every bit of n values, times weights from `lightest` to 1."""
        if largest == 0:
            largest = smallest = 1.0
        top = max(math.frexp(largest)[1], LOWEST_EXPONENT // 2)
        bottom = math.frexp(smallest)[1]
        if lightest is not None:
            bottom += math.frexp(lightest)[1] - 1 - SIGNIFICAND_BITS["float64"]
        else:
            bottom = bottom - SIGNIFICAND_BITS[dtype] if dtype in SIGNIFICAND_BITS else 0
        # n limbs must fit an int64, and with 46 bits kernels can add 128 of them in float64.
        bits = min(46, 62 - n.bit_length())
        return cls(top, bits, max(1, math.ceil((top - max(bottom, LOWEST_EXPONENT)) / bits)))

    def thinned(self, exponents: Collection[int], dtype: str, lightest: float | None) -> Grid:
        """Return this grid less the limbs that are zero for all values with these exponents.

        The sums keep their bits, and one value of 1e-200 costs two limbs in place of fifteen.
        """
        depth = SIGNIFICAND_BITS[dtype]
        if lightest is not None:
            depth = SIGNIFICAND_BITS["float64"] + 1 - math.frexp(lightest)[1]
        used: set[int] = set()
        for exponent in {*exponents, self.top}:  # the weights are summed at the top
            first, last = ((self.top - e - 1) // self.bits for e in (exponent, exponent - depth))
            used.update(range(first, last + 1))
        skipped = frozenset(range(self.limbs)) - used
        return replace(self, limbs=self.limbs - len(skipped), skipped=skipped)

    @property
    def one(self) -> float:
        """What a weight is multiplied by to share the values' grid."""
        return 2.0 ** (self.top - 1)

    @property
    def units(self) -> list[float]:
        """The value of 1 in each limb, largest first."""
        levels = (i for i in range(self.limbs + len(self.skipped)) if i not in self.skipped)
        return [2.0 ** (self.top - self.bits * (level + 1)) for level in levels]

    def split(self, values: Array) -> Array:
        """Return the (m, limbs, w) int64 limbs of float64 `values` (m, w)."""
        xp = namespace(values)
        limbs = xp.empty((values.shape[0], self.limbs, values.shape[1]), dtype=xp.int64)
        for limb, unit in enumerate(self.units):
            whole = xp.round(values / unit)
            assign(limbs, (slice(None), limb, ...), whole)
            if limb + 1 < self.limbs:
                values = values - whole * unit
        return limbs

    def join(self, limbs: Array) -> Array:
        """Return the float64 values of `limbs` (..., limbs, w), adding the smallest first."""
        xp = namespace(limbs)
        total: Array = 0.0
        for limb, unit in reversed(list(enumerate(self.units))):
            total = total + xp.astype(limbs[..., limb, :], xp.float64) * unit
        return total
