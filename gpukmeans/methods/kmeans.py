"""`fit`: check the arguments, seed, and run Lloyd's algorithm."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from gpukmeans.backend.devices import working_on
from gpukmeans.backend.files import PathLike
from gpukmeans.backend.progress import Progress
from gpukmeans.data import validation
from gpukmeans.data.kinds import as_features
from gpukmeans.data.problem import Problem, make_problem
from gpukmeans.data.sources.base import Source
from gpukmeans.lloyd.batches import groups, united
from gpukmeans.lloyd.loop import Solution
from gpukmeans.lloyd.one_column import optimal_centers
from gpukmeans.lloyd.rules import check_rules
from gpukmeans.lloyd.search import Step, search
from gpukmeans.lloyd.starts import check_init, check_refine, is_drawn, starting_centers
from gpukmeans.model.clustering import Clustering
from gpukmeans.model.history import Iteration, figure
from gpukmeans.model.results import to_model

USUAL_PASSES = 30  # of a whole run, for judging whether fused kernels are worth loading


def fit(
    X: Any,
    n_clusters: int = 8,
    *,
    device: str | None = None,
    metric: str = "euclidean",
    init: Any = "auto",
    n_init: int = 1,
    refine: bool | str = "auto",
    max_iter: int = 300,
    tol: float = 1e-4,
    stop: str = "shift",
    empty: str = "farthest",
    scale: str | None = None,
    columns: Sequence[str] | None = None,
    missing: str = "error",
    trim: float = 0.0,
    sample_weight: Any = None,
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
    kernels: str = "auto",
    memory_limit: int | str | None = None,
    checkpoint: PathLike | None = None,
    progress: bool | str = "auto",
    callback: Callable[[Iteration], object] | None = None,
) -> Clustering:
    """Cluster the rows of X with k-means.

    Parameters
    ----------
    X : array of shape (n, d), or (batch, n, d) for independent problems
        Real numbers from NumPy, CuPy, PyTorch or JAX, nested lists, a data frame, a sparse matrix,
        a `Dataset`, a Zarr or HDF5 array, or a Dask array. Never written to.
    n_clusters : int
    device : None, "cpu", "cuda", "cuda:1" or "auto"
        None works where X lives. "auto" takes a GPU if there is one.
    metric : "euclidean", "cosine", "manhattan", "chebyshev" or "haversine"
        "haversine" takes two columns, latitude and then longitude, in degrees. Its distances are
        great-circle kilometres, and its inertia adds up squared chords in kilometres.
    init : "auto", "k-means++", "k-means||", "hierarchical", "random", "farthest", array or callable
        "auto" is greedy k-means++. Where k passes over X would cost too much it is k-means||, or
        for many clusters on the CPU "hierarchical", which joins the leaves of a tree of splits. On
        one Euclidean column it is the global optimum, in ascending order, and `n_init` and `refine`
        have nothing to add. An array holds the starting centres. A callable returns them from
        ``init(X, n_clusters, random_state=numpy.random.RandomState)``.
    n_init : int
        Runs from different seeds; the one of lowest inertia is kept. With `refine`, further runs
        start from the best parts of these. Given centres run once.
    refine : "auto" or bool
        Once Lloyd's algorithm has converged, merge and split clusters, and in a small table move
        single rows, where that lowers the inertia. "auto" does so unless centres are given or X is
        sparse.
    max_iter : int
    tol : float
    stop : "shift", "max-shift", "inertia" or "labels"
        Stop once the centres' summed squared shift is at most `tol` times the mean of X's column
        variances; once no centre moves more than `tol`; once the inertia falls by at most `tol` of
        itself; or only once no label changes, which ends the loop under every rule.
    empty : "farthest", "random", "split" or "keep"
        An empty cluster's centre moves to the row that adds most to the inertia, moves to a random
        row, takes half of the largest cluster, or stays.
    scale : None, "zscore", "minmax", "robust" or "power"
        Put the columns on one scale first. Centres are still reported in X's own units. "power"
        evens out skewed columns by Yeo and Johnson's transform, and then takes z-scores.
    columns : list of str, optional
        The features of a table. By default they are all its columns, none of which may be an id.
        Categorical columns, and text that is named here, count as a 0/1 column for each value.
    missing : "error", "skip", "mean" or "partial"
        A row with a NaN or a null is refused; is labelled −1; takes the column's mean there; or is
        measured by the columns that it has, and draws its centre only in those.
    trim : float
        This share of the rows, or of their weight, that lie farthest from their centres moves no
        centre and is labelled −1. The model keeps that `radius` for new rows.
    sample_weight : array of shape (n,) or (batch, n), optional
    random_state : int, numpy.random.Generator or numpy.random.RandomState, optional
    kernels : "auto", "generic" or "fused"
        "generic" uses only Array API calls. "fused" insists on the Numba or Triton kernels.
    memory_limit : int or str, optional
        Bytes, or such as "2GB", of working memory on the device. Rows that do not fit are streamed.
    checkpoint : path, optional
        A file that is saved after each iteration. If it exists, the same call goes on from there.
    progress : "auto" or bool
        "auto" shows a bar after a second or two, in a terminal or notebook only.
    callback : callable, optional
        Called with an `Iteration` after each one. Its inertia costs a pass over X.

    Returns
    -------
    Clustering

    Examples
    --------
    >>> result = fit([[0.0], [1.0], [10.0], [11.0]], 2)
    >>> result.centers[:, 0].tolist(), result.breaks.tolist(), result.inertia
    ([0.5, 10.5], [5.5], 1.0)
    """
    data = as_features(X, columns)
    k = validation.check_count(n_clusters, "n_clusters", data.shape[1], "rows of X")
    n_init = validation.check_count(n_init, "n_init")
    rules = check_rules(max_iter, tol, stop, empty, random_state)
    validation.check_option(progress, "progress", ("auto", True, False))
    if callback is not None and not callable(callback):
        raise TypeError(f"callback={callback!r} is not callable. Pass a function of one argument.")
    init = check_init(init, data, k)
    n_init = n_init if is_drawn(init) else 1
    refine = check_refine(refine, init, data.kind == "sparse")
    saved = None
    if checkpoint is not None:
        from gpukmeans.lloyd.checkpoints import Checkpoint

        options = {"n_clusters": k, "metric": metric, "scale": scale, "n_init": n_init}
        name = getattr(init, "__name__", "a callable") if callable(init) else None
        options |= {"init": init if isinstance(init, str) else name, "refine": refine}
        options |= {"max_iter": rules.max_iter, "tol": rules.tol, "stop": stop, "empty": empty}
        # At their defaults these are None, as they are in the file of an earlier release.
        options |= {"missing": None if missing == "error" else missing, "trim": trim or None}
        saved = Checkpoint(checkpoint, options, rules.seed[0], random_state is not None)
        rules = replace(rules, seed=(saved.seed,))
    problem = make_problem(
        "fit",
        data,
        device=device,
        metric=metric,
        scale=scale,
        missing=missing,
        trim=trim,
        takes_partial=True,
        sample_weight=sample_weight,
        kernels=kernels,
        memory_limit=memory_limit,
    )
    rules = replace(rules, assign=problem.assign)
    refine = refine and not trim  # it would seek the outliers out, so the seeding does it instead

    def observe(step: Step) -> None:
        bar.iterated(step.moved)
        if callback is not None:
            figures = step.inertia() + problem.fixed_inertia, step.shift, step.moved
            inertia, shift, moved = (figure(values, data.batched) for values in figures)
            centers = data.give_back(problem.setup.view.undo(step.centers, data.dtype))
            callback(Iteration(step.number, inertia, shift, moved, centers))

    def solve(source: Source, span: slice, group: Problem) -> Solution:
        state = None
        given = None if is_drawn(init) else init[span, ...]
        if saved is not None:
            from gpukmeans.lloyd.fingerprint import fingerprint

            state = saved.resume(source, fingerprint(problem, source, given))
        start = optimal[k][span] if optimal else init if given is None else given
        return search(
            source,
            lambda rng: starting_centers(start, group, source, k, rng, bar.seeding),
            replace(rules, seed=(*rules.seed, span.start)) if span.start else rules,
            n_init=1 if optimal else n_init,
            refine=refine and not optimal,
            observe=observe if bar.may_show or callback is not None else None,
            state=state,
            save=None if saved is None else saved.save,
        )

    passes = n_init * min(max_iter + 1, USUAL_PASSES)
    together = callback is not None or saved is not None or callable(init)  # each sees all of X
    solutions = []
    with closing(Progress(progress)) as bar:
        optimal = optimal_centers(problem, init, [k], bar.seeding)
        for span, group in [(slice(0, None), problem)] if together else groups(problem, k):
            with group.source(k, passes) as source:
                solutions.append(solve(source, span, group))
            del source  # frees its caches for the next group or the final pass
    with working_on(problem.setup.gpu):
        best = united(solutions)
    return to_model(problem, best, warn=empty != "keep")
