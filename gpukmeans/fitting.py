"""`fit`: check the arguments, choose the device and kernels, seed, and run Lloyd's algorithm."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from gpukmeans import validation
from gpukmeans.algorithms.lloyd import Solution, lloyd
from gpukmeans.algorithms.restarts import better
from gpukmeans.algorithms.seeding import SEEDINGS
from gpukmeans.algorithms.trace import Trace
from gpukmeans.arrays import Array, beside, namespace
from gpukmeans.clustering import Clustering
from gpukmeans.devices import choose_gpu, move, working_on
from gpukmeans.history import Iteration, figure, iterations
from gpukmeans.interop import give_back
from gpukmeans.kernels.choice import KERNELS, choose_kernels
from gpukmeans.progress import Progress
from gpukmeans.sources.base import Assignment
from gpukmeans.sources.memory import MemorySource

USUAL_PASSES = 30  # of a whole run, for judging whether fused kernels are worth loading


class ConvergenceWarning(UserWarning):
    """X has fewer distinct rows than clusters, so some clusters are empty."""


def fit(
    X: Any,
    n_clusters: int = 8,
    *,
    device: str | None = None,
    metric: str = "euclidean",
    init: Any = "auto",
    n_init: int = 1,
    max_iter: int = 300,
    tol: float = 1e-4,
    stop: str = "shift",
    empty: str = "farthest",
    sample_weight: Any = None,
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
    kernels: str = "auto",
    progress: bool | str = "auto",
    callback: Callable[[Iteration], object] | None = None,
) -> Clustering:
    """Cluster the rows of X with k-means.

    Parameters
    ----------
    X : array of shape (n, d), or (batch, n, d) for independent problems
        Real numbers from NumPy, CuPy, PyTorch or JAX, or nested lists. Never written to.
    n_clusters : int
    device : None, "cpu", "cuda", "cuda:1" or "auto"
        None works where X lives. "auto" takes a GPU if there is one.
    metric : "euclidean"
    init : "auto", "k-means++", "k-means||", "random", array or callable
        "auto" is greedy k-means++, or k-means|| where k passes over X would cost too much. An
        array holds the starting centres. A callable returns them from
        ``init(X, n_clusters, random_state=numpy.random.RandomState)``.
    n_init : int
        Runs from different seeds; the one of lowest inertia is kept. Given centres run once.
    max_iter : int
    tol : float
        Stop once the centres' summed squared shift is at most `tol` times the mean of X's column
        variances. With 0, run until no label changes.
    stop : "shift"
    empty : "farthest"
        An empty cluster's centre moves to the row that adds most to the inertia.
    sample_weight : array of shape (n,) or (batch, n), optional
    random_state : int, numpy.random.Generator or numpy.random.RandomState, optional
    kernels : "auto", "generic" or "fused"
        "generic" uses only Array API calls. "fused" insists on the Numba or Triton kernels.
    progress : "auto" or bool
        "auto" shows a bar after a second or two, in a terminal or notebook only.
    callback : callable, optional
        Called with an `Iteration` after each one. Its inertia costs a pass over X.

    Returns
    -------
    Clustering

    Examples
    --------
    >>> result = fit([[0.0], [1.0], [10.0], [11.0]], 2, random_state=0)
    >>> sorted(result.centers[:, 0].tolist()), result.inertia
    ([0.5, 10.5], 1.0)
    """
    rows, batched = validation.check_rows(X)
    k = validation.check_count(n_clusters, "n_clusters", rows.shape[1], "rows of X")
    n_init = validation.check_count(n_init, "n_init")
    max_iter = validation.check_count(max_iter, "max_iter")
    tol = validation.check_tolerance(tol)
    validation.check_option(metric, "metric", ("euclidean",))
    validation.check_option(stop, "stop", ("shift",))
    validation.check_option(empty, "empty", ("farthest",))
    validation.check_option(kernels, "kernels", KERNELS)
    validation.check_option(progress, "progress", ("auto", True, False))
    if callback is not None and not callable(callback):
        raise TypeError(f"callback={callback!r} is not callable. Pass a function of one argument.")
    rng = validation.check_generator(random_state)
    gpu = choose_gpu(device, rows)
    weights = validation.check_weights(sample_weight, rows)
    given = None
    if isinstance(init, str):
        validation.check_option(init, "init", SEEDINGS)
    elif not callable(init):
        given = validation.check_centers(init, rows, k)

    def result(array: Array) -> Array:
        return give_back(array if batched else array[0, ...], X)

    def starts() -> Iterator[Array]:
        if given is not None:
            yield beside(given, rows)
            return
        for _ in range(n_init):
            if isinstance(init, str):
                yield SEEDINGS[init](source, k, rng, bar.seeding)
            else:
                chosen = init(X, k, random_state=np.random.RandomState(rng.integers(2**32)))
                yield beside(validation.check_centers(chosen, rows, k), rows)

    def observe(trace: Trace, centers: Array, assignment: Assignment) -> None:
        bar.iterated(trace.moved[-1])
        if callback is not None:
            inertia = assignment.inertia(centers) * source.weight_unit
            shift, moved = (figure(column[-1], batched) for column in (trace.shifts, trace.moved))
            copy = result(namespace(centers).asarray(centers, copy=True))
            callback(Iteration(len(trace), figure(inertia, batched), shift, moved, copy))

    with working_on(gpu), closing(Progress(progress)) as bar:
        rows = move(rows, gpu)
        source = MemorySource(
            rows,
            None if weights is None else beside(weights, rows),
            choose_kernels(kernels, rows, k, n_init * min(max_iter + 1, USUAL_PASSES)),
            validation.center_dtype(rows),
        )
        del weights
        runs = (lloyd(source, centers, max_iter, tol, observe) for centers in starts())
        best = functools.reduce(better, runs)
        _warn_if_unfilled(best, k)
        return Clustering(
            centers=result(best.centers),
            labels=result(best.labels),
            inertia=figure(best.inertia, batched),
            sizes=result(beside(best.sizes, rows)),
            n_iter=figure(best.n_iter, batched),
            converged=figure(best.converged, batched),
            history=iterations(best.history, batched),
            _device=None if gpu is None else f"cuda:{gpu}",
            _kernels=kernels,
        )


def _warn_if_unfilled(solution: Solution, k: int) -> None:
    distinct = int(solution.filled.min())
    if distinct < k:
        warnings.warn(
            f"X has only {distinct} distinct rows with weight, fewer than n_clusters={k}, so "
            f"{k - distinct} clusters are empty. Use n_clusters={distinct}.",
            ConvergenceWarning,
            stacklevel=3,
        )
