"""Judge centres and labels in float64, without trusting the library that produced them."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from .arrays import Array, arrays_like
from .data import Problem

# On a GPU only this many rows are judged, the same ones for every library.
SAMPLE_ROWS = 100_000
# Values in one block of scores: cache-sized on the host, launch-amortising on a GPU.
HOST_BLOCK, DEVICE_BLOCK = 1 << 19, 1 << 26
# Squared distances this close are a tie: float64 sums in another order could swap them.
TIE = 1e-12


def judge(problem: Problem, centers: Array, labels: Array) -> tuple[float, float]:
    """Return the objective, and the share of rows whose label is not a nearest centre.

    The objective is the weighted mean squared distance to the nearest centre. It does not depend
    on ``labels``. NumPy data is judged whole, and tensors on `SAMPLE_ROWS` rows.
    """
    X = _batched(problem.X)
    xp = arrays_like(X)
    centers = xp.astype(_batched(xp.asarray(centers)), "float64")
    labels = xp.asarray(labels).reshape(X.shape[:2])
    which = xp.asarray(np.arange(len(X)))[:, None]
    cost = mass = wrong = count = 0
    limit = None if isinstance(X, np.ndarray) else SAMPLE_ROWS
    for index, rows in _blocks(X, problem.k, limit):
        best = ((rows - centers[which, _nearest(rows, centers)]) ** 2).sum(-1)
        given = ((rows - centers[which, xp.astype(labels[:, index], "int64")]) ** 2).sum(-1)
        wrong += (given > best * (1 + TIE)).sum()
        count += math.prod(best.shape)
        if problem.weights is not None:
            weights = xp.astype(problem.weights.reshape(X.shape[:2])[:, index], "float64")
            best, mass = best * weights, mass + weights.sum()
        cost += best.sum()
    return float(cost) / (float(mass) or count), int(wrong) / count


def settled_centers(problem: Problem, steps: int = 2) -> Array:
    """Return centres after a few Lloyd steps on a sample: one model for every ``predict``."""
    X = _batched(problem.X)
    xp = arrays_like(X)
    centers = xp.astype(_batched(problem.centers), "float64")
    clusters = xp.asarray(np.arange(problem.k))[:, None]
    for _ in range(steps):
        # Counting the old centre as a member keeps an empty cluster where it is.
        sums, sizes = centers, 1
        for _, rows in _blocks(X, problem.k, SAMPLE_ROWS):
            members = xp.astype(_nearest(rows, centers)[:, None, :] == clusters, "float64")
            sums, sizes = sums + members @ rows, sizes + members.sum(-1)[..., None]
        centers = sums / sizes
    dtype = str(problem.centers.dtype).removeprefix("torch.")
    return xp.astype(centers, dtype).reshape(problem.centers.shape)


def _batched(values: Array) -> Array:
    return values if values.ndim == 3 else values[None]


def _nearest(rows: Array, centers: Array) -> Array:
    scores = rows @ (-2 * centers.swapaxes(1, 2))
    scores += (centers**2).sum(-1)[:, None, :]
    return scores.argmin(-1)


def _blocks(X: Array, k: int, limit: int | None) -> Iterator[tuple[slice, Array]]:
    """Yield evenly spaced rows of X (batch, n, d) as float64, about ``limit`` in all."""
    xp = arrays_like(X)
    batch, n, d = X.shape
    stride = 1 if limit is None else max(1, batch * n // limit)
    block = HOST_BLOCK if isinstance(X, np.ndarray) else DEVICE_BLOCK
    span = stride * max(256, block // (batch * max(k, d)))
    for start in range(0, n, span):
        index = slice(start, start + span, stride)
        yield index, xp.astype(X[:, index], "float64")
