"""Choose each column's power for `scale="power"`: that which makes it likeliest to be normal.

The likelihood comes from a fine histogram of all rows. That takes one pass however many powers are
tried, and its whole counts are the same however the rows are cut.
"""

from __future__ import annotations

import functools

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, tiles, to_host
from gpukmeans.data.moments import Columns, Reading
from gpukmeans.data.sources.blocks import Naming
from gpukmeans.data.sources.tallies import tally
from gpukmeans.kernels.powers import yeo_johnson

BINS = 1024  # even in the logarithm; more change a power by less than its last step
COARSE_POWERS = np.arange(-8, 17) / 4
FINE_STEPS = np.arange(-16, 17) / 64  # about the best of those
# Of log-likelihood a row. A column that gains less, such as one of years, is left as it is.
LEAST_GAIN = 1e-3
# The range of power × ln(1 + |x|). Below it large values lose their digits, and above it overflow.
LEAST_EXPONENT, GREATEST_EXPONENT = -16.0, 300.0


def best_powers(columns: Columns, low: HostArray, high: HostArray) -> HostArray:
    """Return the (batch, d) Yeo–Johnson powers of columns that have these extremes."""
    start = _logs(low)
    step = (_logs(high) - start) / BINS
    step[step == 0] = 1.0
    count = functools.partial(_count, columns.reading, columns.n, start, step)
    counts = functools.reduce(np.add, columns.sweep(count))
    middles = start[..., None] + step[..., None] * (np.arange(BINS) + 0.5)
    powers = np.ones(low.shape)
    for at in np.ndindex(low.shape):
        held = counts[at] > 0
        if np.count_nonzero(held) > 2:  # no power changes the z-scores of two values
            powers[at] = _best_power(middles[at][held], counts[at][held] / counts[at].sum())
    return powers


def _logs(values: HostArray) -> HostArray:
    logs: HostArray = np.copysign(np.log1p(np.abs(values)), values)
    return logs


def _count(
    reading: Reading,
    n: int,
    start: HostArray,
    step: HostArray,
    X: Array,
    weights: Array | None,
    naming: Naming,
) -> HostArray:
    """Return the (batch, d, BINS) `tally` of a block's values."""
    batch, _, d = X.shape
    counts = np.zeros((batch, d * BINS), np.int64)
    for tile in tiles(X, d):
        own = tile[0]
        bins = _logs(to_host(reading.values(X[(*tile, ...)], own)))
        bins -= start[own, None]
        bins /= step[own, None]
        bins = np.floor(np.clip(bins, 0, BINS - 1)) + BINS * np.arange(d)
        cells = np.fmax(bins, -1).astype(np.int32).reshape(len(bins), -1)  # a gap is in none
        shares = None if weights is None else np.repeat(to_host(weights[tile]), d, axis=1)
        counts[own] += tally(cells, shares, d * BINS, n)
    return counts.reshape(batch, d, BINS)


def _best_power(logs: HostArray, shares: HostArray) -> float:
    """Return the power for values that have these `_logs`, and these shares of the weight."""
    coarse = _likelihoods(logs, shares, COARSE_POWERS)
    powers = COARSE_POWERS[coarse.argmax()] + FINE_STEPS
    fine = _likelihoods(logs, shares, powers)
    plain = coarse[COARSE_POWERS == 1][0]
    return float(powers[fine.argmax()]) if fine.max() > plain + LEAST_GAIN else 1.0


def _likelihoods(logs: HostArray, shares: HostArray, powers: HostArray) -> HostArray:
    """Return the log-likelihood a row under each power, less a constant."""
    exponents = np.stack([powers * max(logs[-1], 0), (powers - 2) * min(logs[0], 0)])
    safe = ((exponents >= LEAST_EXPONENT) & (exponents <= GREATEST_EXPONENT)).all(axis=0)
    with np.errstate(all="ignore"):
        bent = yeo_johnson(np.copysign(np.expm1(np.abs(logs)), logs), powers[:, None])
        bent -= (bent * shares).sum(axis=1, keepdims=True)
        variances = (bent * bent * shares).sum(axis=1)
        found = (powers - 1) * (logs * shares).sum() - np.log(variances) / 2
    return np.where(safe & np.isfinite(found), found, -np.inf)
