"""The record of one iteration."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray
from gpukmeans.backend.public import public


@public
@dataclass(frozen=True)
class Iteration:
    """One iteration of a fit. For a batch, each figure is a NumPy array with a value a problem.

    Attributes
    ----------
    iteration : int
        Counted from 1 in each run.
    inertia : float
        The inertia that the fit would have if it stopped here.
    shift : float
        The summed squared distance that the centres moved to their means.
    moved : int
        Rows whose cluster differs from the iteration before; all rows in the first.
    centers : array or None
        The new centres. A callback gets them; `Clustering.history` does not keep them.
    """

    iteration: int
    inertia: Any
    shift: Any
    moved: Any
    centers: Array | None = field(default=None, repr=False, compare=False)


def figure(values: HostArray, batched: bool) -> Any:
    """Return (batch,) values as a read-only array, or as a Python scalar without a batch."""
    return frozen(values.copy()) if batched else values[0].item()


def frozen(array: Array) -> Array:
    """Return `array`, made read-only where its library can do that."""
    if isinstance(array, np.ndarray):
        array.setflags(write=False)
    return array


def iterations(table: HostArray, batched: bool) -> tuple[Iteration, ...]:
    """Return the records of a (batch, iterations, 3) table of inertia, shift and rows moved."""
    figures = [table[..., 0].T, table[..., 1].T, table[..., 2].T.astype(np.int64)]
    columns = (frozen(column.copy()) if batched else column[:, 0].tolist() for column in figures)
    return tuple(Iteration(i, *row) for i, row in enumerate(zip(*columns, strict=True), start=1))
