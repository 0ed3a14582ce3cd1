"""The space in which a model measures: scaled columns, unit rows, or an embedding."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    as_float64,
    dense_copy,
    namespace,
    tiles,
    to_device_of,
    to_host,
    with_device_of,
)
from gpukmeans.kernels.powers import undo_yeo_johnson, yeo_johnson
from gpukmeans.kernels.rounding import ordered_sum

FIGURES = ("offset", "spread", "fill", "powers", "gap_marks")  # that a view learns from the rows


def _sq_lengths(values: Array) -> Array:
    return ordered_sum(values * values)


class Embedding(NamedTuple):
    """A map of rows into a space of `width` columns. It runs on the host, in float64."""

    width: int
    forward: Callable[[HostArray], HostArray]  # gives NaN for a row that has no point
    back: Callable[[HostArray], HostArray]
    fault: Callable[[HostArray, str], str]  # the message for such a row, and where it is


@dataclass(frozen=True)
class View:
    """Maps x to (x − offset) / spread, and then with `unit` to length 1, all in float64.

    Before that, a NaN becomes `fill` and the `powers` apply. An `embedding` comes between the two.
    A model's distance is its metric between the views of a row and of a centre.
    """

    offset: HostArray | None = None  # (batch, d), given together with `spread`
    spread: HostArray | None = None
    unit: bool = False
    embedding: Embedding | None = None
    keeps_zeros: bool = False  # with `unit`, a row with no direction stays zero instead of NaN
    narrow: bool = False  # `offset` lies amid the rows, so a fit's copy may be float32
    fill: HostArray | None = None  # (batch, d) in the data's units
    powers: HostArray | None = None  # (batch, d) of `yeo_johnson`
    # (batch,) A row is followed by d columns that hold this where it had a gap, and by a 0.
    gap_marks: HostArray | None = None

    def __bool__(self) -> bool:
        """Return whether the view changes anything."""
        steps = self.embedding, self.spread, self.fill, self.powers
        return self.unit or any(step is not None for step in steps)

    def width(self, d: int) -> int:
        """Return the number of columns in the view of d."""
        if self.gap_marks is not None:
            return 2 * d + 1
        return self.embedding.width if self.embedding else d

    def of(self, problems: slice) -> View:
        """Return the view of some problems of the batch."""
        own: dict[str, Any] = {name: figure[problems] for name, figure in self.figures.items()}
        return replace(self, **own) if own else self

    @property
    def figures(self) -> dict[str, HostArray]:
        """Those of the `FIGURES` that the view has."""
        return {name: vars(self)[name] for name in FIGURES if vars(self)[name] is not None}

    def apply(
        self, X: Array, dtype: str = "float64", sq_lengths: Callable[[Array], Array] = _sq_lengths
    ) -> Array:
        """Return the dense view of X (batch, n, d). A row that has none holds a NaN.

        `sq_lengths` is for a kernel set that has a quicker way to the same bits.
        """
        xp = namespace(X)
        with (
            np.errstate(all="ignore"),
            with_device_of(X),
        ):  # faults surface in the survey that follows
            result = xp.empty((*X.shape[:2], self.width(X.shape[2])), dtype=getattr(xp, dtype))
            for tile in tiles(X, 4 * X.shape[2]):
                values = as_float64(X[(*tile, ...)])
                if self.fill is not None:
                    gaps = xp.isnan(values)
                    values = xp.where(gaps, to_device_of(self.fill[tile[0], None], X), values)
                if self.powers is not None:
                    values = to_device_of(
                        yeo_johnson(to_host(values), self.powers[tile[0], None]), X
                    )
                if self.offset is not None and self.spread is not None:
                    values = values - to_device_of(self.offset[tile[0], None], X)
                    values /= to_device_of(self.spread[tile[0], None], X)
                if self.embedding:
                    values = to_device_of(self.embedding.forward(to_host(values)), X)
                if self.unit:  # dividing by the largest value first avoids overflow
                    largest = xp.max(xp.abs(values), axis=-1, keepdims=True)
                    values = values / largest
                    values /= xp.sqrt(sq_lengths(values))[..., None]
                    values = xp.where(largest == 0, 0.0, values) if self.keeps_zeros else values
                if self.gap_marks is not None:
                    marks = xp.where(
                        gaps, to_device_of(self.gap_marks[tile[0], None, None], X), 0.0
                    )
                    values = xp.concat([values, marks, xp.zeros_like(marks[..., :1])], axis=2)
                result[(*tile, ...)] = values if dtype == "float64" else dense_copy(values, dtype)
        return result

    def undo(self, centers: Array, dtype: str) -> Array:
        """Return centres (batch, k, d) in the data's own units."""
        if self.gap_marks is not None:
            centers = centers[..., : centers.shape[2] // 2]
        if self.embedding:
            centers = to_device_of(self.embedding.back(to_host(centers)), centers)
        if self.offset is not None and self.spread is not None:
            with with_device_of(centers):
                centers = as_float64(centers) * to_device_of(self.spread[:, None], centers)
                centers += to_device_of(self.offset[:, None], centers)
        if self.powers is not None:
            centers = to_device_of(
                undo_yeo_johnson(to_host(centers), self.powers[:, None]), centers
            )
        return dense_copy(centers, dtype)
