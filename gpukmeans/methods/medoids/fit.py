"""`fit_medoids`: check the arguments, choose the exact or the sampled search, and run it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, cast

import numpy as np

from gpukmeans.backend.arrays import (
    HostArray,
    dense_copy,
    nbytes,
    take_rows,
    to_device_of,
    to_host,
    with_device_of,
)
from gpukmeans.backend.devices import working_on
from gpukmeans.backend.progress import Progress
from gpukmeans.data import queries, validation
from gpukmeans.data.kinds import as_features
from gpukmeans.data.kinds.base import Input
from gpukmeans.data.kinds.dense import DenseInput
from gpukmeans.data.problem import Problem, make_problem
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.data.sources.tallies import tally
from gpukmeans.data.support import Needs
from gpukmeans.kernels.views import View
from gpukmeans.lloyd.loop import Solution
from gpukmeans.lloyd.starts import check_init, is_drawn, starting_centers
from gpukmeans.methods.batches import each_problem
from gpukmeans.methods.medoids.sampled import nearest_rows, search_sample
from gpukmeans.methods.medoids.search import SwapRun, best_of, search
from gpukmeans.metrics import metric_named
from gpukmeans.model.clustering import Clustering, stacked
from gpukmeans.model.results import as_model, measure, warn_if_unfilled

# By default the search is exact while n² × (d + 16) is within this, which takes under a second.
EXACT_WORK = 2e9
# Otherwise it takes this many rows, and more for many clusters. Time grows with their square.
SAMPLE_ROWS, SAMPLE_A_CLUSTER, MOST_SAMPLED = 2000, 40, 50_000
MOST_ROWS = 200_000  # in a search: a group of candidates must fit the memory promise
# Searches share their distances, so two cost little more than one. Below this many pairs in all,
# more hide in the cost of a call.
RUNS, MOST_RUNS, SMALL_PAIRS = 2, 6, 135_000


@each_problem(stacked)
def fit_medoids(
    X: Any,
    n_clusters: int = 8,
    *,
    device: str | None = None,
    metric: str = "euclidean",
    init: Any = "auto",
    n_init: int | str = "auto",
    max_iter: int = 100,
    scale: str | None = None,
    columns: Sequence[str] | None = None,
    missing: str = "error",
    sample_weight: Any = None,
    sample_size: int | None = None,
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
    kernels: str = "auto",
    memory_limit: int | str | None = None,
    progress: bool | str = "auto",
) -> Clustering:
    """Cluster X around k of its own rows, with the least sum of unsquared distances.

    The exact search (FasterPAM) swaps a medoid for another row until no swap helps. Its time grows
    with n², so **large input is sampled**: the search runs within a weighted sample, and then tries
    the rows of X nearest to the middle of each cluster, for as long as that lowers the loss of
    all rows. Labels and inertia always cover every row.

    Parameters
    ----------
    X : array of shape (n, d)
        A dataset or Dask array is loaded, and must fit in memory.
    n_clusters : int
    metric : "euclidean", "cosine", "manhattan", "chebyshev", "haversine" or "precomputed"
        With "precomputed", X[i, j] is the distance from row i to row j, and the search is exact.
    init : as in `fit`, or a 1-D array of `n_clusters` different row indices
        Centres move to their nearest rows. "auto" starts the exact search from random rows.
    n_init : "auto" or int
        Searches from different starts, of which the best is kept; a given start runs once. "auto"
        is 6 up to 150 rows, and falls to 2 by 250. Those share a sample if there is one.
    max_iter : int
        Passes over the candidates.
    sample_size : int, optional
        Rows to draw for the search, at most 200,000. With n or more, the search is exact. By
        default it is exact while n² × (d + 16) ≤ 2e9 (about 10,000 short rows, or 3,700 of 128
        columns), and otherwise draws 2,000 rows, or 40 a cluster up to 50,000.
    memory_limit : int or str, optional
        Bytes, or such as "2GB", within which distances are kept instead of being measured again.
        It changes only the time.
    device, scale, columns, missing, sample_weight, random_state, kernels, progress
        As in `fit`. A row of zero weight is never a medoid.

    Returns
    -------
    Clustering
        `centers` are the rows `medoids` of X, and `inertia` is the weighted sum of distances.
        `history` has a record for each pass, or each round after a sample, whose `moved` counts
        new medoids.

    Examples
    --------
    >>> result = fit_medoids([[0.0], [1.0], [5.0], [20.0], [21.0], [23.0]], 2, random_state=0)
    >>> sorted(result.medoids.tolist()), result.inertia
    ([1, 4], 8.0)
    """
    data = as_features(X, columns)
    _, n, d = data.shape
    k = validation.check_count(n_clusters, "n_clusters", n, "rows of X")
    auto = isinstance(n_init, str) and n_init == "auto"
    runs = min(max(SMALL_PAIRS // n**2, RUNS), MOST_RUNS)
    runs = runs if auto else validation.check_count(n_init, "n_init")
    max_iter = validation.check_count(max_iter, "max_iter")
    rng = np.random.default_rng(validation.check_seed(random_state))
    validation.check_option(progress, "progress", ("auto", True, False))
    init = _check_init(init, data, k)
    if metric_named(metric).takes_distances:
        _check_for_matrix(init, sample_size, n)
        sample_size = n
    size = _rows_searched(sample_size, n, d, k)
    runs = runs if is_drawn(init) else 1
    problem = make_problem(
        "fit_medoids",
        data,
        Needs.DENSE | Needs.WHOLE,
        device=device,
        metric=metric,
        scale=scale,
        missing=missing,
        sample_weight=sample_weight,
        kernels=kernels,
        memory_limit=memory_limit,
    )
    passes = max(8, 4 * runs * size // (k + 16))
    with problem.whole_source(k, passes) as source, closing(Progress(progress)) as bar:
        starts = _Starts(init, problem, source, k, rng, bar)
        allowance, limit = source.block.allowance, problem.setup.memory_limit
        if limit is not None:  # the block's allowance never grows beyond the promise
            allowance = max(allowance, limit - nbytes(source.block.X))
        swap = functools.partial(
            search, source.metric, max_iter=max_iter, allowance=allowance, tick=bar.iterated
        )
        if size >= n:
            swap_run = swap(source.block, starts.shuffled(), starts.exact(runs))
        else:
            samples, each = (1, runs) if auto else (runs, 1)
            firsts = (starts.one() for _ in range(samples))
            swap_run = best_of(
                [search_sample(source, swap, first, size, each, max_iter, rng) for first in firsts]
            )
    if problem.setup.metric.takes_distances:
        problem = replace(problem, setup=replace(problem.setup, medoids=swap_run.medoids[-1][None]))
    with working_on(problem.setup.gpu):
        solution = _measured(problem, source, swap_run)
        warn_if_unfilled(solution.weights, solution.sizes)
        return as_model(problem, solution, swap_run.medoids[-1][None, :].copy())


def _rows_searched(sample_size: Any, n: int, d: int, k: int) -> int:
    """Return the size of the sample, or n for the exact search."""
    if sample_size is None:
        usual = max(SAMPLE_ROWS, min(SAMPLE_A_CLUSTER * k, MOST_SAMPLED), 2 * k)
        size = n if n * n * (d + 16) <= EXACT_WORK else min(n, usual)
    else:
        size = min(n, validation.check_count(sample_size, "sample_size"))
    if size < k:
        raise ValueError(
            f"sample_size={size} is less than n_clusters={k}. Use several rows a cluster, or leave "
            "sample_size out."
        )
    if size > MOST_ROWS:
        asked = f"n_clusters={k}" if sample_size is None else f"sample_size={sample_size}"
        advice = (
            "Use fit, and take the row nearest to each centre."
            if sample_size is None
            else "Leave sample_size out: the search then takes a sample, and all rows judge it."
        )
        raise ValueError(
            f"{asked} asks for a search of {size:,} rows, which would measure {size**2:.1e} "
            f"distances in each pass. The most is {MOST_ROWS:,} rows. {advice}"
        )
    return size


def _check_for_matrix(init: Any, sample_size: Any, n: int) -> None:
    """Refuse the options that need coordinates."""
    if not (init in ("auto", "random") if isinstance(init, str) else getattr(init, "ndim", 0) == 1):
        given = f"init={init!r}" if isinstance(init, str) else "An init that gives centres"
        raise ValueError(
            f"{given} cannot be used with metric='precomputed'. Pass 'auto', 'random' or row "
            "indices."
        )
    if sample_size is not None and validation.check_count(sample_size, "sample_size") < n:
        raise ValueError(
            f"sample_size={sample_size} cannot be used with metric='precomputed', whose search "
            "reads every distance. Leave it out."
        )


def _check_init(init: Any, data: Input, k: int) -> Any:
    """As `check_init`, and return a 1-D `init` as row indices on the host."""
    if isinstance(init, list | tuple | range):
        init = validation.numeric(init, "init")
    if is_drawn(init) or len(getattr(init, "shape", ())) != 1:
        return check_init(init, data, k)
    rows = to_host(validation.numeric(init, "init"))
    n = data.shape[1]
    fits = rows.dtype.kind in "iu" and len(rows) == len(np.unique(rows)) == k
    if not (fits and 0 <= rows.min() <= rows.max() < n):
        raise ValueError(
            f"init={np.array2string(rows, threshold=12)} is 1-D, so it must hold n_clusters={k} "
            f"different row indices from 0 to {n - 1}. Pass those, or centres of shape "
            f"{(k, data.shape[2])}."
        )
    return rows.astype(np.int64)


class _Starts:
    """Makes starting medoids, all of which have weight."""

    def __init__(
        self,
        init: Any,
        problem: Problem,
        source: MemorySource,
        k: int,
        rng: np.random.Generator,
        bar: Progress,
    ) -> None:
        self._init, self._problem, self._source = init, problem, source
        self._k, self._rng, self._bar = k, rng, bar

    def shuffled(self) -> HostArray:
        """Return the rows that have weight, in random order."""
        weights, n = self._source.block.weights, self._source.shape[1]
        return self._rng.permutation(n if weights is None else np.flatnonzero(to_host(weights)))

    def exact(self, runs: int) -> HostArray:
        """Return (runs, k) rows. Swaps from random ones end as low as from careful seeds."""
        if isinstance(self._init, str) and self._init == "auto":
            return self.shuffled().take(np.arange(runs * self._k), mode="wrap").reshape(runs, -1)
        return np.stack([self.one() for _ in range(runs)])

    def one(self) -> HostArray:
        """Return k rows."""
        init, source, k, rng = self._init, self._source, self._k, self._rng
        if isinstance(init, np.ndarray) and init.ndim == 1:
            weights = source.block.weights
            if weights is None or to_host(take_rows(weights[..., None], init[None, :])).all():
                return init
            points = source.take(init[None, :])
        else:
            points = starting_centers(init, self._problem, source, k, rng, self._bar.seeding)
        return nearest_rows(source, points, source.draw_distinct(k, int(rng.integers(2**63)))[0])


def _measured(problem: Problem, source: MemorySource, swap_run: SwapRun) -> Solution:
    """Return the solution of a search, whose centres are in the data's units."""
    data = cast("DenseInput", problem.data)
    path = np.array(swap_run.medoids)
    k = path.shape[1]
    centers = dense_copy(take_rows(data.rows, path[-1:]), data.dtype)
    if problem.setup.view.fill is not None:
        centers = View(fill=problem.setup.view.fill).apply(centers, data.dtype)
    labels, _, inertia, sizes = measure(problem, centers, queries.labels_and_distances)
    weights = sizes
    shares = source.block.weights
    if shares is not None:
        weights = to_host(tally(to_device_of(labels, shares), shares, k))
    # Rounding the ratios hides the last bits, which differ from one kernel set to another.
    ratios = (
        np.float32(np.divide(swap_run.losses, swap_run.losses[-1])) if swap_run.losses[-1] else 1.0
    )
    history = np.empty((1, len(swap_run.losses), 3))
    history[0, :, 0] = (inertia - problem.fixed_inertia) * ratios + problem.fixed_inertia
    history[0, :, 1] = _shifts(data, source, path)
    history[0, :, 2] = (path[1:] != path[:-1]).sum(axis=1)
    return Solution(
        centers=centers,
        labels=labels,
        inertia=inertia,
        sizes=sizes,
        weights=weights,
        costs=np.empty((1, 0)),
        n_iter=np.array([len(swap_run.losses)], np.int64),
        converged=np.array([swap_run.converged]),
        history=history,
    )


def _shifts(data: DenseInput, source: MemorySource, path: HostArray) -> HostArray:
    """Return the summed squared moves between the (passes + 1, k) medoids of `path`."""
    if source.metric.takes_distances:
        with with_device_of(data.rows):
            ends = to_device_of(path, data.rows)
            moves = to_host(data.rows[0, ...][ends[:-1, :], ends[1:, :]]).astype(np.float64)
    else:
        points = to_host(source.take(path.reshape(1, -1))).astype(np.float64)
        moves = np.diff(points.reshape(len(path), -1), axis=0)
    shifts: HostArray = np.square(moves).sum(axis=1)
    return shifts
