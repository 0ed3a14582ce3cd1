"""`fit_minibatch`: seed on a sample, step through random batches, and label every row."""

from __future__ import annotations

import itertools
import math
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from gpukmeans import queries, validation
from gpukmeans.algorithms import sampling
from gpukmeans.algorithms.lloyd import Solution
from gpukmeans.algorithms.minibatch import (
    Outcome,
    Policy,
    Stopping,
    descend,
    directions,
    sample_size,
)
from gpukmeans.algorithms.rules import Rules
from gpukmeans.algorithms.strays import rescue
from gpukmeans.arrays import Array, HostArray, beside, namespace, to_host
from gpukmeans.clustering import Clustering
from gpukmeans.fitting.results import to_model, warn_if_unfilled
from gpukmeans.fitting.starts import check_init
from gpukmeans.fitting.streams import MiniBatch as MiniBatch
from gpukmeans.fitting.streams import check_ratio, check_seeding
from gpukmeans.fitting.unlabelled import unlabelled_model
from gpukmeans.history import iterations
from gpukmeans.inputs import take_in
from gpukmeans.problem import Problem, pose
from gpukmeans.progress import Progress
from gpukmeans.sources.base import Source
from gpukmeans.sources.blocks import PLAIN
from gpukmeans.sources.memory import MemorySource, inertia_share
from gpukmeans.sources.ranking import top_distinct
from gpukmeans.sources.tallies import cluster_sums

# A step has a fixed cost like that of a thousand rows on the CPU, and of far more on a GPU.
CPU_BATCH, GPU_BATCH = 2048, 65536
BATCH_A_CENTER = 16
USUAL_STEPS = 30  # and iterations on the sample, for judging whether fused kernels pay
MOST_RESCUES = 4  # each takes a pass
BATCHING, STEPPING, RESCUING = range(11, 14)  # purposes of random numbers


def fit_minibatch(
    X: Any,
    n_clusters: int = 8,
    *,
    batch_size: int | None = None,
    max_iter: int = 100,
    tol: float = 1e-3,
    max_no_improvement: int | None = 3,
    init_size: int | None = None,
    reassignment_ratio: float | None = None,
    init: Any = "auto",
    n_init: int = 1,
    refine: bool | str = "auto",
    compute_labels: bool = True,
    device: str | None = None,
    metric: str = "euclidean",
    scale: str | None = None,
    sample_weight: Any = None,
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
    kernels: str = "auto",
    memory_limit: int | str | None = None,
    progress: bool | str = "auto",
) -> Clustering:
    """Cluster the rows of X with mini-batch k-means, which trades a little inertia for time.

    The centres are fitted to random batches of rows, whose order in X does not matter. A last
    pass gives exact labels, sizes and inertia. Arguments not listed here are as in `fit`.

    Parameters
    ----------
    X : array, table, sparse matrix or dataset of shape (n, d)
    n_clusters : int
    batch_size : int, optional
        Rows a step, drawn in proportion to weight. By default 2,048 (65,536 on a GPU), or 16 a
        cluster if that is more.
    max_iter : int
        The most epochs, of n / `batch_size` steps each.
    tol : float
        Stop once a step's summed squared shift is at most `tol` times the mean of X's column
        variances. 0 turns this off.
    max_no_improvement : int or None
        Stop after this many steps in a row that fail to lower the batches' smoothed inertia.
    init_size : int, optional
        Rows in the sample that is clustered to give the starting centres. The default grows with n,
        from 1,024 or 8 a cluster. A small X is taken whole.
    reassignment_ratio : float, optional
        A centre with less than this share of the heaviest one's weight moves to a random row,
        which also destroys real clusters that small. By default only centres without rows move.
    n_init : int
        Runs on the sample; the steps start from the best.
    refine : "auto" or bool
        Merge and split clusters on the sample, and at the end give centres to small, far groups
        that the batches missed. "auto" does so unless centres are given.
    compute_labels : bool
        False skips the last pass. `labels` is then None, and `inertia` and `sizes` are estimates
        from the batches.

    Returns
    -------
    Clustering
        `n_iter` counts the epochs begun. `history` has an entry a step, with the inertia as
        estimated from the batches, and the batch's size as `moved`.

    Examples
    --------
    >>> result = fit_minibatch([[0.0], [1.0], [10.0], [11.0]], 2, random_state=0)
    >>> sorted(result.centers[:, 0].tolist()), result.inertia
    ([0.5, 10.5], 1.0)
    """
    data = take_in(X)
    n = data.shape[1]
    k = validation.check_count(n_clusters, "n_clusters", n, "rows of X")
    seeding = check_seeding(k, init, init_size, n_init, refine, random_state)
    rules = validation.check_rules(max_iter, tol, "shift", "farthest", seeding.seed[0])
    policy = Policy(check_ratio(reassignment_ratio))
    if batch_size is not None:
        validation.check_count(batch_size, "batch_size")
    if max_no_improvement is not None:
        validation.check_count(max_no_improvement, "max_no_improvement")
    validation.check_option(progress, "progress", ("auto", True, False))
    validation.check_option(compute_labels, "compute_labels", (True, False))
    check_init(init, data, k)
    problem = pose(
        "fit_minibatch",
        data,
        device=device,
        metric=metric,
        scale=scale,
        sample_weight=sample_weight,
        kernels=kernels,
        memory_limit=memory_limit,
    )
    usual = CPU_BATCH if problem.setup.gpu is None else GPU_BATCH
    size = min(n, int(batch_size or max(usual, BATCH_A_CENTER * k)))
    seen = min(n, seeding.init_size or sample_size(k, n, data.shape[2]))
    passes = 2 + USUAL_STEPS * (seeding.n_init * seen + size) // n

    with (
        problem.source(k, passes, whole=max(size, seen) == n) as source,
        closing(Progress(progress)) as bar,
    ):
        state = seeding.start(problem, source, seen, bar.seeding)
        batches = sampling.batches(
            source, size, rules.generator(BATCHING), problem.setup.memory_limit
        )
        allowed = rules.tol * float(source.frame.variance[0])
        state, outcomes, converged = descend(
            state,
            itertools.repeat(source) if size == n and isinstance(source, MemorySource) else batches,
            policy,
            Stopping(rules.max_iter * n // size, allowed, max_no_improvement, min(1, 2 * size / n)),
            rules.generator(STEPPING),
            lambda outcome: bar.iterated(np.array([outcome.rows])),
        )
        batches.close()
        history = _history(problem, source, outcomes)
        n_iter, centers = (
            math.ceil(len(outcomes) * size / n),
            directions(state.means, source.kernels),
        )
        if not compute_labels:
            centers = problem.setup.view.undo(centers, data.dtype)
            shares = np.cumsum(state.sizes) / state.sizes.sum()
            sizes = np.diff(np.rint(shares * n).astype(np.int64), prepend=0)
            model = unlabelled_model(problem, data, centers, history[0, -1, 0], sizes, n_iter)
            return replace(model, converged=converged, history=iterations(history, False))
        best = _finish(problem, source, centers, replace(policy, regroup=seeding.refine), rules)
    best = replace(
        best, n_iter=np.array([n_iter]), converged=np.array([converged]), history=history
    )
    if reassignment_ratio is None:
        warn_if_unfilled(best)
    # The rows have been measured through the view already.
    plain = replace(problem, setup=replace(problem.setup, view=PLAIN))
    return replace(to_model(plain, best), _setup=problem.setup)


def _history(problem: Problem, source: Source, outcomes: list[Outcome]) -> HostArray:
    weights = problem.weights
    total = source.shape[1] if weights is None else float(namespace(weights).sum(weights))
    unit = total * inertia_share(source.kernels)
    return np.array([[(step.cost * unit, step.shift, step.rows) for step in outcomes]])


def _finish(
    problem: Problem,
    source: Source,
    centers: Array,
    policy: Policy,
    rules: Rules,
) -> Solution:
    """Label every row, and go on while that shows empty clusters or groups without a centre."""
    k, best = centers.shape[1], None
    for round_ in range(MOST_RESCUES + 1):
        solution, costs = _labelled(problem, source, centers)
        if best is not None and solution.inertia[0] >= best.inertia[0]:
            break
        best, empty = solution, np.flatnonzero(solution.weights[0] == 0)
        if round_ == MOST_RESCUES or best.inertia[0] == 0:
            break
        if len(empty) and policy.reassignment_ratio is None:
            rows = top_distinct(costs, np.array([len(empty)]))[0]
            moved = np.array(to_host(centers))
            moved[0, empty[: len(rows)]] = to_host(source.take(rows[None]))[0]
            centers = beside(moved, centers)
            continue
        if not policy.regroup:
            break
        weights = None if problem.weights is None else beside(problem.weights, costs)
        centers = rescue(
            source,
            centers,
            best.weights[0],
            costs,
            weights,
            lambda points: problem.setup.choose_kernels(points, k, USUAL_STEPS),
            replace(rules, seed=(*rules.seed, RESCUING, round_)),
        )
        if centers is None:
            break
    assert best is not None
    return best


def _labelled(problem: Problem, source: Source, centers: Array) -> tuple[Solution, Array]:
    """Return the solution, with centres in the data's units, and each row's weighted cost."""
    data, setup, k = problem.data, problem.setup, centers.shape[1]
    centers = setup.view.undo(centers, data.dtype)
    if isinstance(source, MemorySource) and not setup.view:  # it has been surveyed already
        labels, costs = queries.labels_and_costs(source.kernels, source.block, centers)
    else:
        labels, costs = data.answer(queries.labels_and_costs, centers, setup)
    inertia, sizes = data.totals(labels, costs, problem.weights, k)
    weights = (
        sizes
        if problem.weights is None
        else cluster_sums(labels, beside(problem.weights, labels), k)
    )
    unknown = np.empty((1, 0))
    return Solution(centers, labels, inertia, sizes, weights, *[unknown] * 4), costs
