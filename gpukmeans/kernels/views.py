"""The space in which a model measures: columns scaled, and for cosine rows of unit length."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpukmeans.arrays import (
    Array,
    HostArray,
    as_float64,
    at_home,
    beside,
    dense_copy,
    namespace,
    tiles,
)
from gpukmeans.kernels.rounding import ordered_sum


def _sq_lengths(values: Array) -> Array:
    return ordered_sum(values * values)


@dataclass(frozen=True)
class View:
    """Maps x to (x − offset) / spread, and then with `unit` to length 1, all in float64.

    A model's distance is its metric between the views of a row and of a centre.
    """

    offset: HostArray | None = None  # (batch, d), given together with `spread`
    spread: HostArray | None = None
    unit: bool = False

    def __bool__(self) -> bool:
        """Return whether the view changes anything."""
        return self.unit or self.spread is not None

    def of(self, problems: slice) -> View:
        """Return the view of some problems of the batch."""
        if self.offset is None or self.spread is None:
            return self
        return View(self.offset[problems], self.spread[problems], self.unit)

    def apply(
        self, X: Array, dtype: str = "float64", sq_lengths: Callable[[Array], Array] = _sq_lengths
    ) -> Array:
        """Return the dense view of X (batch, n, d). A row with no direction becomes NaN.

        `sq_lengths` is for a kernel set that has a quicker way to the same bits.
        """
        xp = namespace(X)
        with np.errstate(all="ignore"), at_home(X):  # faults surface in the survey that follows
            result = xp.empty(X.shape, dtype=getattr(xp, dtype))
            for tile in tiles(X, 4 * X.shape[2]):
                values = as_float64(X[(*tile, ...)])
                if self.offset is not None and self.spread is not None:
                    values = values - beside(self.offset[tile[0], None], X)
                    values /= beside(self.spread[tile[0], None], X)
                if self.unit:  # dividing by the largest value first avoids overflow
                    values = values / xp.max(xp.abs(values), axis=-1, keepdims=True)
                    values /= xp.sqrt(sq_lengths(values))[..., None]
                result[(*tile, ...)] = values if dtype == "float64" else dense_copy(values, dtype)
        return result

    def undo(self, centers: Array, dtype: str) -> Array:
        """Return centres (batch, k, d) in the data's own units."""
        if self.offset is not None and self.spread is not None:
            with at_home(centers):
                centers = as_float64(centers) * beside(self.spread[:, None], centers)
                centers += beside(self.offset[:, None], centers)
        return dense_copy(centers, dtype)
