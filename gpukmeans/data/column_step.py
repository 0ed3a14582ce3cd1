"""Learn from the rows how each column is viewed: what fills its gaps, its power and its scale.

The model keeps that view and applies it to every query, so the kernels see only plain rows.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray
from gpukmeans.backend.errors import Data, Message
from gpukmeans.data.categories import column_name, is_encoded
from gpukmeans.data.kinds.base import Input, Setup
from gpukmeans.data.kinds.dense import DenseInput
from gpukmeans.data.moments import Columns, Reading
from gpukmeans.data.scaling import median_and_range, offset_and_spread
from gpukmeans.data.skew import best_powers
from gpukmeans.kernels.powers import undo_yeo_johnson, yeo_johnson
from gpukmeans.kernels.views import View

# With `trim`, a column's figures leave out values beyond FENCE / √trim standard deviations. By
# Chebyshev's inequality that is about the trimmed share at most, and so many of one wrong value
# lie that far out. No fence is nearer than LEAST_FENCE, which spares a normal column.
FENCE, LEAST_FENCE = 0.8, 5.0
MOST_FENCINGS = 5  # a far outlier hides nearer ones; each round takes three passes
LOPSIDED = 0.01  # a mean this much nearer to one extreme than to the other may be an outlier's work


def learn_view(data: Input, weights: Array | None, setup: Setup, scale: str | None) -> View:
    """Return the metric's view, with the figures that `scale` and `setup.missing` need."""
    gaps = setup.missing != "error"
    encoded = is_encoded(data.columns, data.shape[2])
    columns = replace(data.moments(weights, setup), reading=Reading(gaps))
    low, high = columns.extremes()
    _check_filled(low <= high, data)
    if setup.trim:
        columns, low, high = _fenced(columns, low, high, setup.trim, encoded)
    powers = None
    if scale == "power":
        powers = best_powers(columns, low, high)
        columns = replace(columns, reading=replace(columns.reading, powers=powers))
        low, high = (yeo_johnson(extreme, powers) for extreme in (low, high))
    view = replace(setup.view, powers=powers)
    mean = None
    if scale is not None:
        if scale == "robust":
            assert isinstance(data, DenseInput)
            offset, spread = median_and_range(data.rows, weights, gaps)
        else:
            offset, spread = offset_and_spread(scale, columns, low, high)
        mean = offset if scale in ("zscore", "power") else None
        # A mismatch of categories already costs what two z-scores differ by.
        view = replace(
            view, offset=np.where(encoded, 0.0, offset), spread=np.where(encoded, 1.0, spread)
        )
    if not gaps:
        return view
    mean = columns.mean(low, high) if mean is None else mean
    if setup.missing == "partial" and scale != "power":
        mean = _amid_rows(columns, mean, low, high, encoded)
    view = replace(view, fill=mean if powers is None else undo_yeo_johnson(mean, powers))
    return _marking(view, mean, low, high) if setup.missing == "partial" else view


def _check_filled(filled: HostArray, data: Input) -> None:
    """Refuse a column that has no value, given which of the (batch, d) have one."""
    if not filled.all():
        b, column = np.argwhere(~filled)[0].tolist()
        place = f"column {column_name(data.columns, column)!r}" + f" of problem {b}" * data.batched
        raise ValueError(Message(Data(), f" has no values in {place}. Leave that column out."))


def _fenced(
    columns: Columns, low: HostArray, high: HostArray, trim: float, encoded: HostArray
) -> tuple[Columns, HostArray, HostArray]:
    """Return the columns without their far outliers, and their extremes then."""
    reach = max(FENCE / math.sqrt(trim), LEAST_FENCE)
    for _ in range(MOST_FENCINGS):
        mean, deviation = columns.mean_and_deviation(low, high)
        room = np.where(encoded | (deviation == 0), np.inf, reach * deviation)
        fences = np.maximum(low, mean - room), np.minimum(high, mean + room)
        if np.array_equal(fences, (low, high)):
            break
        columns = replace(columns, reading=replace(columns.reading, fences=fences))
        low, high = columns.extremes()
    return columns, low, high


def _amid_rows(
    columns: Columns, mean: HostArray, low: HostArray, high: HostArray, encoded: HostArray
) -> HostArray:
    """Return the means, without any outliers that may have drawn one away from all other rows.

    A seed takes them in its gaps, and from out there it would gather only rows with the same gap.
    """
    sides = np.stack([mean - low, high - mean])
    if ((sides.min(axis=0) >= LOPSIDED * sides.max(axis=0)) | encoded).all():
        return mean
    columns, low, high = _fenced(columns, low, high, LOPSIDED, encoded)
    return columns.mean(low, high)


def _marking(view: View, mean: HostArray, low: HostArray, high: HostArray) -> View:
    """Return the view that `Partial` measures. Its gaps are 0: a shift changes no distance."""
    spread = np.ones_like(mean) if view.spread is None else view.spread
    reach = (np.maximum(high - mean, mean - low) / spread).max(axis=1)
    # Near half the reach, a mark and the lifted centres are no larger than the values.
    return replace(view, offset=mean, spread=spread, gap_marks=np.ldexp(0.25, np.frexp(reach)[1]))
