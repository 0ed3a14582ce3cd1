"""`fit_minibatch`: seed on a sample, step through random batches, and label every row."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, namespace, to_device_of, to_host
from gpukmeans.backend.devices import working_on
from gpukmeans.backend.progress import Progress
from gpukmeans.data import validation
from gpukmeans.data.kinds import as_features
from gpukmeans.data.problem import Problem, make_problem
from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.memory import MemoryAssignment, MemorySource
from gpukmeans.data.sources.tallies import cluster_sums
from gpukmeans.lloyd import sampling
from gpukmeans.lloyd.loop import Solution, lloyd
from gpukmeans.lloyd.nodes import Loader, load_room
from gpukmeans.lloyd.restarts import better
from gpukmeans.lloyd.rules import Rules, check_rules
from gpukmeans.lloyd.starts import (
    TREE_CLUSTERS,
    TREE_ROWS_A_CLUSTER,
    check_init,
    is_drawn,
    reads_scattered_rows,
)
from gpukmeans.methods.batches import each_problem
from gpukmeans.methods.hierarchical.labelling import labelled
from gpukmeans.methods.minibatch.coreset import coreset, far_share
from gpukmeans.methods.minibatch.options import NEEDS, Options, check_options
from gpukmeans.methods.minibatch.steps import (
    Means,
    Outcome,
    assignment_of,
    grown,
    reseeded,
    sample_size,
    step,
)
from gpukmeans.model.clustering import Clustering, stacked
from gpukmeans.model.history import iterations
from gpukmeans.model.results import as_model, measure, warn_if_unfilled
from gpukmeans.model.unlabelled import unlabelled_model

# A step has a fixed cost like that of a thousand rows on the CPU, and of far more on a GPU.
CPU_BATCH, GPU_BATCH = 2048, 65536
BATCH_A_CENTER = 16
# A batch of all rows has no noise, so every step improves a little. Less than this does not count.
WHOLE_BATCH_GAIN = 1e-3
# A tree leaves steps little to gain, and a few epochs of them outlast a whole fit, whose bounds
# skip most rows. So there are at least this many batches in an epoch, and only larger gains count.
BATCHES_AFTER_TREE = 32
GAIN_AFTER_TREE = 0.02
SPARSE_BATCH = 10  # stored values in a batch, for each column
FEW_BATCHES = 4  # of sparse rows are taken as one, whose sums need only follow the rows that move
# Among few clusters one poor merge costs much, and beside many rows a restart costs little.
FEW_CLUSTERS, ROWS_A_RUN, MOST_RUNS = 16, 25_000, 3
USUAL_STEPS = 30  # and iterations on the sample, for judging whether fused kernels pay
# A rescue takes about as long as the fit before it. These are shares of the inertia: that of far
# rows, and that which the last rescue saved.
WORTH_A_RESCUE, WORTH_ANOTHER, MOST_RESCUES = 0.02, 0.1, 3
CORESET = 4  # times the first sample, since its rows weigh unevenly
BATCHING, STEPPING, RESCUING = range(11, 14)  # purposes of random numbers


@each_problem(stacked)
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
    n_init: int | None = None,
    refine: bool | str = "auto",
    compute_labels: bool = True,
    device: str | None = None,
    metric: str = "euclidean",
    scale: str | None = None,
    columns: Sequence[str] | None = None,
    missing: str = "error",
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
        cluster if that is more. Wide, sparse rows get more.
    max_iter : int
        The most epochs, of n / `batch_size` steps each.
    tol : float
        Stop once a step's summed squared shift is at most `tol` times the mean of X's column
        variances. 0 turns this off.
    max_no_improvement : int or None
        Stop after this many steps in a row that fail to lower the batches' smoothed inertia.
        Where a batch holds all rows, a fall of under 0.1% does not count.
    init_size : int, optional
        Rows in the sample that is clustered to give the starting centres. The default grows with n,
        from 1,024 or 8 a cluster. A small X is taken whole. From 512 clusters on, the CPU by
        default starts from a tree on all rows instead, and then takes few steps.
    reassignment_ratio : float, optional
        A centre with less than this share of the heaviest one's weight moves to a random row,
        which also destroys real clusters that small. By default only centres without rows move,
        and with 0 none do.
    n_init : int, optional
        Runs on the sample; the steps start from the best. By default 1, or up to 3 for a few
        clusters in many rows.
    refine : "auto" or bool
        Merge and split clusters on the sample, and if the last pass shows far rows that the
        batches missed, fit again with those. "auto" does so unless centres are given.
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
    data = as_features(X, columns)
    n = data.shape[1]
    k = validation.check_count(n_clusters, "n_clusters", n, "rows of X")
    if n_init is None:
        n_init = min(MOST_RUNS, 1 + n // ROWS_A_RUN) if k <= FEW_CLUSTERS else 1
    options = check_options(
        k, init, init_size, n_init, refine, random_state, reassignment_ratio, data.kind == "sparse"
    )
    rules = check_rules(max_iter, tol, "shift", "farthest", options.seed[0])
    if batch_size is not None:
        validation.check_count(batch_size, "batch_size")
    if max_no_improvement is not None:
        validation.check_count(max_no_improvement, "max_no_improvement")
    validation.check_option(progress, "progress", ("auto", True, False))
    validation.check_option(compute_labels, "compute_labels", (True, False))
    check_init(init, data, k)
    problem = make_problem(
        "fit_minibatch",
        data,
        NEEDS,
        device=device,
        metric=metric,
        scale=scale,
        missing=missing,
        sample_weight=sample_weight,
        kernels=kernels,
        memory_limit=memory_limit,
    )
    usual = CPU_BATCH if problem.setup.gpu is None else GPU_BATCH
    d = data.shape[2]
    if problem.data.kind == "sparse":  # the dense centres are then most of the work
        usual = max(usual, SPARSE_BATCH * d * n // max(1, data.original.nnz))
        usual = n if n <= FEW_BATCHES * usual else usual
    tree = _takes_tree(problem, options, compute_labels)
    by_centers = min(BATCH_A_CENTER * k, n // BATCHES_AFTER_TREE) if tree else BATCH_A_CENTER * k
    size = min(n, int(batch_size or max(usual, by_centers)))
    gain = GAIN_AFTER_TREE if tree else WHOLE_BATCH_GAIN * (size == n)
    seen = min(n, options.init_size or sample_size(k, n, d))
    passes = 2 + USUAL_STEPS * (options.n_init * seen + size) // n

    with (
        problem.source(k, passes, whole=max(size, seen) == n) as source,
        closing(Progress(progress)) as bar,
    ):
        run = _Run(
            problem, source, size, options.reassignment_ratio, max_no_improvement, gain, rules, bar
        )
        if tree:
            loader = Loader(source, load_room(problem) if source.streamed else 0)
            state = run.descend(grown(loader, k, options.seed, bar.seeding))
        else:
            state = run.descend(options.start(problem, source, seen, bar.seeding))
        if not compute_labels:
            return run.estimate(state)
        if tree:
            warn_if_unfilled(state.counts[None], state.counts[None])
            return labelled(run.estimate(state), problem, source, run.centers(state))
        best, costs = run.label(state)
        if options.refine and not (seen == n and is_drawn(init)):
            best = run.rescue(best, costs, min(n, CORESET * seen))
    if reassignment_ratio != 0:
        warn_if_unfilled(best.weights, best.sizes)
    with working_on(problem.setup.gpu):
        return as_model(problem, best)


def _takes_tree(problem: Problem, options: Options, compute_labels: bool) -> bool:
    """Return whether the centres start from a tree on all rows, in place of a fit to a sample.

    Among many clusters, that takes about as long as labelling an array does.
    """
    data = problem.data
    auto = isinstance(options.init, str) and options.init == "auto"
    default = auto and options.init_size is None and options.n_init == 1
    default = default and options.reassignment_ratio is None
    few_rows = data.shape[1] <= TREE_ROWS_A_CLUSTER * options.k
    quick = few_rows or (compute_labels and data.kind == "array")
    at_hand = problem.setup.gpu is None and reads_scattered_rows(problem)
    return default and quick and at_hand and options.k >= TREE_CLUSTERS


@dataclass
class _Run:
    """The steps of one fit."""

    problem: Problem
    source: Source
    size: int
    ratio: float | None
    patience: int | None
    least_gain: float  # the share of the cost that a step must save to count as an improvement
    rules: Rules
    bar: Progress
    outcomes: list[Outcome] = field(default_factory=list)
    converged: bool = False

    def descend(self, state: Means) -> Means:
        """Step from `state` until a rule says to stop. Costs are smoothed over the steps."""
        n = self.source.shape[1]
        done = len(self.outcomes)
        allowed = self.rules.tol * float(self.source.stats.variance[0])
        smoothing = min(1.0, 2 * self.size / n)
        best, stale = np.inf, 0
        self.converged = False
        batches = self._batches(len(state.counts), done)
        steps = itertools.islice(batches, self.rules.max_iter * n // self.size - done)
        for number, (batch, assignment) in enumerate(steps):
            seed = (*self.rules.seed, STEPPING, done, number)
            state, outcome = step(state, batch, assignment, batch.shape[1], seed, self.ratio)
            if number > 1:  # the first cost tells only of the starting centres
                last = self.outcomes[-1].cost
                outcome = Outcome(last + smoothing * (outcome.cost - last), *outcome[1:])
            if number:
                improved = outcome.cost < best * (1 - self.least_gain)
                best, stale = (outcome.cost, 0) if improved else (best, stale + 1)
            self.outcomes.append(outcome)
            self.bar.iterated(np.array([outcome.rows]))
            if stale == self.patience or (allowed > 0 and outcome.shift <= allowed):
                self.converged = True
                break
        return state

    def _batches(self, k: int, done: int) -> Iterator[tuple[MemorySource, MemoryAssignment]]:
        if self.size == self.source.shape[1] and not self.source.streamed:
            whole = self.source.subset(None)
            return itertools.repeat((whole, assignment_of(whole, k, once=False)))
        rng = self.rules.generator(BATCHING, done)
        drawn = sampling.batches(self.source, self.size, rng, self.problem.setup.memory_limit)
        return ((batch, assignment_of(batch, k)) for batch in drawn)

    def centers(self, state: Means) -> Array:
        """Return the centres in the data's units."""
        centers = self.source.metric.center_of(state.means)
        return self.problem.setup.view.undo(centers, self.problem.data.dtype)

    def estimate(self, state: Means) -> Clustering:
        """Return the model whose figures come from the batches alone."""
        problem = self.problem
        history, n_iter = self._history()
        centers = self.centers(state)
        n = self.source.shape[1] if problem.skipped is None else np.count_nonzero(~problem.skipped)
        ends = np.rint(np.cumsum(state.sizes) / state.sizes.sum() * n)
        sizes = np.diff(ends.astype(np.int64), prepend=0)
        figures = centers, history[0, -1, 0], sizes, n_iter
        model = unlabelled_model(problem, problem.data, *figures, problem.data.columns)
        return replace(model, converged=self.converged, history=iterations(history, False))

    def label(self, state: Means) -> tuple[Solution, Array]:
        """Return the solution, with centres in the data's units, and each row's weighted cost."""
        centers = self.source.metric.center_of(state.means)
        solution, costs = self._measure(centers)
        if self.ratio != 0 and not solution.weights.all():
            del solution, costs
            filled = lloyd(self.source, self.source.place(centers), replace(self.rules, max_iter=0))
            return self._measure(filled.centers)
        return solution, costs

    def rescue(self, best: Solution, costs: Array, count: int) -> Solution:
        """While far rows matter, start again from a sample of `count` rows that favours them."""
        view, weights = self.problem.setup.view, self.problem.pulls
        weights = None if weights is None else to_device_of(weights, costs)
        for round_ in range(MOST_RESCUES):
            if best.inertia[0] == 0 or far_share(costs, weights) <= WORTH_A_RESCUE:
                break
            own = replace(self.rules, seed=(*self.rules.seed, RESCUING, round_))
            rows = coreset(self.source, best, costs, weights, count, own.generator())
            centers = rows.place(view.apply(best.centers))
            found, costs = self.label(self.descend(reseeded(rows, centers, own, self.bar.seeding)))
            before = best.inertia[0]
            best = better(best, found)
            if found.inertia[0] > (1 - WORTH_ANOTHER) * before:
                break
        history, n_iter = self._history()
        converged = np.array([self.converged])
        return replace(best, n_iter=np.array([n_iter]), converged=converged, history=history)

    def _history(self) -> tuple[HostArray, int]:
        """Return the steps' figures, as in `Solution`, and the epochs begun."""
        n, weights = self.source.shape[1], self.problem.pulls
        total = n if weights is None else float(namespace(weights).sum(weights))
        unit = total * self.source.metric.inertia_share
        history = np.array([self.outcomes]) * np.array([unit, 1, 1])
        history[..., 0] += self.problem.fixed_inertia
        return history, math.ceil(len(self.outcomes) * self.size / n)

    def _measure(self, centers: Array) -> tuple[Solution, Array]:
        problem, weights = self.problem, self.problem.pulls
        centers = problem.setup.view.undo(centers, problem.data.dtype)
        labels, costs, inertia, sizes = measure(problem, centers, source=self.source)
        if problem.directionless is not None:  # no centre can help these rows
            costs[to_device_of(problem.directionless, costs)] = 0.0
        k = centers.shape[1]
        history, n_iter = self._history()
        masses = (
            sizes
            if weights is None
            else to_host(cluster_sums(labels, to_device_of(weights, labels), k))
        )
        figures = np.empty((1, 0)), np.array([n_iter]), np.array([self.converged]), history
        return Solution(centers, labels, inertia, sizes, masses, *figures), costs
