"""Notice new rows that lie far beyond the fitted ones, as when a column has changed its unit.

Both are known by a few rows only, so that neither a fit nor a query takes another pass.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, as_float64, to_host
from gpukmeans.backend.public import public
from gpukmeans.backend.wording import counted
from gpukmeans.data.categories import is_encoded
from gpukmeans.data.kinds.base import Input
from gpukmeans.metrics.base import Metric

# The rows that give the usual range, and those that a query compares with it. More would be surer,
# and cost a small call time. Wide rows take that much sooner, so a quarter as many serve.
FITTED_ROWS = 256
NEW_ROWS = 32
WIDE = 128
FEWEST_FITTED = 6  # fewer rows say little of a range, and a cluster of fewer may be typing errors
TAIL_SHARE = 0.01  # of the rows at each end that are not usual
WIDTHS = 2  # a value is far if it lies this many times the range's width beyond it,
RATIO = 4  # or is positive and this many times less than a positive range
# A column has drifted if this many rows and this share more are far. Fewer may be rare by chance.
FEWEST_FAR = 3
FAR_SHARE = 0.2


@public
class DriftWarning(UserWarning):
    """Many new rows lie far beyond the rows that a model was fitted on."""


def _glimpse(data: Input, count: int) -> HostArray | None:
    rows = data.glimpse(count if data.shape[2] < WIDE else count // 4)
    return None if rows is None else as_float64(rows)


def usual_range(data: Input, metric: Metric, centers: Array, sizes: Array) -> HostArray | None:
    """Return the (2, d) least and greatest usual values of the rows that gave (1, k, d) centres.

    They are equal for a column that is not to be checked. Directions, places on the globe and
    given distances have no unit to change, and give None.
    """
    rows = None if metric.view or metric.takes_distances else _glimpse(data, FITTED_ROWS)
    if rows is None or len(rows) < FEWEST_FITTED:
        return None
    ordered = np.sort(rows.T)  # gaps come last
    known = np.add.reduce(ordered == ordered, axis=1)
    tail = (TAIL_SHARE * known).astype(int)
    columns = np.arange(len(ordered))
    ends = ordered[columns, [tail, known - 1 - tail]]
    checked = (ends[0] < ends[1]) & (known >= FEWEST_FITTED)
    if data.columns is not None:
        checked &= ~is_encoded(data.columns, len(columns))
    # A cluster may be too rare to be among those rows.
    usual = np.concatenate([ends, to_host(centers)[to_host(sizes) >= FEWEST_FITTED]])
    return np.where(checked, [np.minimum.reduce(usual), np.maximum.reduce(usual)], 0.0)


def drift_message(usual: HostArray | None, data: Input, names: Sequence[str] | None) -> str | None:
    """Return a sentence without its subject, if a column lies far outside its `usual` range."""
    if usual is None or data.shape[1] < FEWEST_FAR or data.shape[2] != usual.shape[1]:
        return None
    rows = _glimpse(data, NEW_ROWS)
    if rows is None:
        return None
    low, high = usual
    margin = WIDTHS * (high - low)
    far = (rows > high + margin) | (rows < low - margin) | ((rows > 0) & (rows < low / RATIO))
    needed = min(len(rows), FEWEST_FAR + FAR_SHARE * len(rows))
    if np.count_nonzero(far) < needed:
        return None
    drifted = np.flatnonzero((far.sum(axis=0) >= needed) & (margin > 0))
    if not len(drifted):
        return None
    j = drifted[0]
    values = np.sort(rows[far[:, j], j])
    others = f" So it is with {counted(len(drifted) - 1, 'more column')}." * (len(drifted) > 1)
    return (
        f"lies far from the fitted rows: column {names[j] if names else int(j)!r} has many values "
        f"such as {values[len(values) // 2]:,.6g}, where the fit's ran from about {low[j]:,.6g} to "
        f"{high[j]:,.6g}.{others} Check the units and the order of the columns, or fit again."
    )
