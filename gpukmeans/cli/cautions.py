"""Point out features that may not be what they seem. They are clustered all the same."""

from __future__ import annotations

import re

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.backend.wording import listing, quoted
from gpukmeans.data.columns import FEWEST_IN_ORDER, are_distinct_and_whole
from gpukmeans.data.kinds.base import Setup
from gpukmeans.data.kinds.dense import DenseInput
from gpukmeans.data.skew import best_powers
from gpukmeans.kernels.powers import yeo_johnson

FEWEST_OTHERS = 5  # distinct values beside a code; with fewer, the column may be a rating or a flag
# A column is skewed from this third standardised moment on; an exponential one has about 1.6
# without its outer hundredths. A power helps if it leaves less than the second.
SKEWED, EVEN = 1.5, 0.75
SKEW_ROWS = 20_000  # evenly spaced, from which that is judged; more would hardly change it
FEWEST_SKEWED = 30  # distinct values; fewer may be one or two outliers


def cautions(X: HostArray, names: list[str]) -> list[str]:
    """Return notes on the (n, d) features of a table, in which NaN is a missing value."""
    codes: dict[float, list[str]] = {}
    serials = []
    for name, column in zip(names, X.T, strict=True):
        values = column[column == column]
        for sign in (-1, 1) if len(values) else ():
            code = _missing_code(values, sign)
            if code is not None:
                codes.setdefault(code, []).append(name)
        if len(values) >= FEWEST_IN_ORDER and are_distinct_and_whole(values):
            serials.append(name)
    notes = [
        f"{code:.15g} stands apart from the other values of {quoted(found, 6)}. If it means that a "
        f"value is missing, add --na={code:.15g}."
        for code, found in codes.items()
    ]
    if serials:
        notes.append(
            f"Every value of {quoted(serials, 6)} is a different whole number. If that is an id, "
            f"add --exclude {listing(serials[:1])!r}."
        )
    return notes


def skew_cautions(X: HostArray, names: list[str]) -> list[str]:
    """Return a note on any of the (n, d) features that `--scale power` would even out."""
    sample = X[:: -(-len(X) // SKEW_ROWS)].astype(np.float64)
    skewed = [name for name, column in zip(names, sample.T, strict=True) if _power_helps(column)]
    if not skewed:
        return []
    return [
        f"The values of {quoted(skewed, 6)} are skewed, so a few rows at one end may take most of "
        "the clusters. --scale power evens them out."
    ]


def _power_helps(column: HostArray) -> bool:
    values = column[column == column]
    if len(np.unique(values)) < FEWEST_SKEWED:
        return False
    # A typing error is no skew, and `--trim` is its cure.
    values = values.clip(*np.percentile(values, [1, 99], method="nearest"))
    if not abs(_skewness(values)) > SKEWED:
        return False
    columns = DenseInput(values[:, None]).moments(None, Setup())
    powers = best_powers(columns, *columns.extremes())
    return abs(_skewness(yeo_johnson(values, powers[0]))) < EVEN


def _skewness(values: HostArray) -> float:
    """Return the third standardised moment, or NaN if the values have none."""
    with np.errstate(all="ignore"):
        scores = (values - values.mean()) / values.std()
        return float((scores * scores * scores).mean())


def _missing_code(values: HostArray, sign: int) -> float | None:
    """Return the least or the greatest value, by `sign`, if it looks like a code for "missing"."""
    edge = float(values.max() if sign > 0 else values.min())
    if edge == 0 or not (edge.is_integer() or "999" in f"{edge:.6g}"):
        return None
    others = values[values != edge]
    if len(np.unique(others[:1000])) < FEWEST_OTHERS:
        return None
    low, high = float(others.min()), float(others.max())
    gap = edge - high if sign > 0 else low - edge
    copies = len(values) - len(others)
    usual = re.fullmatch(r"-1|-9+|-?9{2,}[0-9]?(\.9+)?", f"{edge:.7g}")
    if usual and copies > 1 and edge < 0 < low:
        return edge
    repeated = copies > 1 or (usual and abs(edge) >= 999)
    return edge if repeated and gap > (high - low) / (4 if usual else 1) else None
