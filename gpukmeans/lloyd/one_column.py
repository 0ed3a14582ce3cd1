"""Find the centres of least inertia for one column, whose best clusters are intervals.

The rows are sorted and cut on the host, in their own units: a scaling moves no cut.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, to_host
from gpukmeans.data.kinds.dense import DenseInput
from gpukmeans.data.problem import Problem
from gpukmeans.data.sources.weights import normalized
from gpukmeans.data.support import Needs
from gpukmeans.kernels.choice import choose_kernels
from gpukmeans.kernels.intervals import LEAST_STRETCH, Intervals, SortedValues
from gpukmeans.kernels.rounding import LARGEST_VALUE
from gpukmeans.lloyd.penalties import Cut, best_intervals

# For keeping to a `memory_limit`: what a value takes while it is loaded, sorted and cut, and what
# it takes besides within a stretch.
BYTES_A_VALUE = 48
STRETCH_BYTES = 80
MOST_ROWS = 2**31 - 1  # whose places are int32
MOST_LOADED_ROWS = (
    2**26
)  # of a dataset, a Dask array or a sparse matrix, which need not fit in memory
VALUES_AT_ONCE = 2**19  # of a batch; more share the calls' costs, and take more memory
PASSES = 2000  # as long as the generic search takes, for judging whether to compile the fused one


def optimal_centers(
    problem: Problem, init: Any, ks: Sequence[int], tick: Callable[[], None]
) -> dict[int, HostArray]:
    """Return ascending (batch, k, 1) centres of least inertia for each k.

    There are none unless `init` is "auto", and the problem has one column that can be held.
    """
    if not (isinstance(init, str) and init == "auto" and _is_solvable(problem)):
        return {}
    batch, n, _ = problem.data.shape
    limit = problem.setup.memory_limit
    step = max(1, min(VALUES_AT_ONCE, (limit or MOST_ROWS) // (BYTES_A_VALUE + STRETCH_BYTES)) // n)
    like = np.broadcast_to(0.0, (batch, n, 1))
    kernels = choose_kernels(problem.setup.kernels, like, 1, PASSES)

    def cut(rows: SortedValues, problems: HostArray, penalties: HostArray) -> Intervals:
        tick()
        return kernels.cut_intervals(rows, problems, penalties)

    found = {k: np.empty((batch, k, 1)) for k in ks}
    for start in range(0, batch, step):
        span = slice(start, min(start + step, batch))
        rows = _sorted_values(problem, span)
        if rows is None:
            return {}
        for k, centers in found.items():
            centers[span, :, 0] = _means(rows, k, cut)
    return found


def _is_solvable(problem: Problem) -> bool:
    data = problem.data
    limit = problem.setup.memory_limit
    _, n, d = data.shape
    if d > 1 or n > MOST_ROWS or not problem.setup.metric.centers_are_means:
        return False
    if limit is not None:
        return BYTES_A_VALUE * n + STRETCH_BYTES * min(n, LEAST_STRETCH) <= limit
    return isinstance(data, DenseInput) or n <= MOST_LOADED_ROWS


def _column(problem: Problem, span: slice) -> Array:
    """Return some problems' (batch, n) values, wherever they are."""
    data = problem.data.suited(Needs.DENSE, problem.setup.metric, False)
    data = data.in_memory(MOST_ROWS * BYTES_A_VALUE, "solving one column")  # it is known to fit
    assert isinstance(data, DenseInput)
    return data.rows[span, :, 0]


def _sorted_values(problem: Problem, span: slice) -> SortedValues | None:
    """Return the distinct values that have weight, or None if a source is going to refuse one."""
    values = to_host(_column(problem, span)).astype(problem.data.dtype, order="C")
    batch, n = values.shape
    weights = None
    if problem.weights is None:
        values.sort(axis=1)
    else:
        order = values.argsort(axis=1)
        order += n * np.arange(batch)[:, None]
        values = values.take(order)
        weights = to_host(problem.weights[span, ...]).take(order)
        del order
        weights = normalized(weights)[0]
    if not (np.abs(values[:, [0, -1]].astype(np.float64)) <= LARGEST_VALUE).all():
        return None
    kept = np.ones((batch, n), bool)
    kept[:, 1:] = values[:, 1:] != values[:, :-1]
    if kept.all() and (weights is None or weights.all()):
        return SortedValues(values.astype(np.float64, copy=False), weights, np.full(batch, n))
    starts = np.flatnonzero(kept)
    if weights is None:
        weights = np.diff(starts, append=kept.size).astype(np.float64)
    else:
        weights = np.add.reduceat(weights.ravel(), starts)
    kept.ravel()[starts] = weights > 0
    del starts
    lengths = np.count_nonzero(kept, axis=1)
    weights = _padded(weights[weights > 0], lengths)
    values = values[kept]
    return SortedValues(_padded(values, lengths), weights, lengths)


def _padded(values: HostArray, lengths: HostArray) -> HostArray:
    """Return the float64 rows of these lengths, filled up with zeros."""
    if len(lengths) == 1:
        return values.astype(np.float64, copy=False)[None]
    rows = np.zeros((len(lengths), lengths.max()))
    rows[np.arange(rows.shape[1]) < lengths[:, None]] = values
    return rows


def _means(rows: SortedValues, k: int, cut: Cut) -> HostArray:
    """Return the (batch, k) means of the best intervals. Too few values repeat the last."""
    batch, n = rows.values.shape
    counts = np.minimum(rows.lengths, k)
    firsts = counts.cumsum() - counts  # of each problem's intervals
    ends = np.flatnonzero(best_intervals(rows, k, cut))
    starts = np.roll(ends + 1, 1)
    starts[firsts] = n * np.arange(batch)
    sizes = np.diff(starts, append=batch * n)
    lowest = rows.values.take(starts)
    highest = rows.values.take(ends)
    gaps = np.repeat(lowest, sizes)
    np.subtract(rows.values.ravel(), gaps, out=gaps)
    if rows.weights is not None:
        gaps *= rows.weights.ravel()
        sizes = np.add.reduceat(rows.weights.ravel(), starts)
    means = np.minimum(lowest + np.add.reduceat(gaps, starts) / sizes, highest)
    padded: HostArray = means[firsts[:, None] + np.minimum(np.arange(k), counts[:, None] - 1)]
    return padded
