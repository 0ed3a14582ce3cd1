"""`fit_balanced`: Lloyd's loop with a priced assignment, started on growing samples."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, to_host
from gpukmeans.backend.devices import move
from gpukmeans.backend.progress import Progress
from gpukmeans.data import validation
from gpukmeans.data.kinds import as_features
from gpukmeans.data.kinds.dense import DenseInput
from gpukmeans.data.problem import Problem, make_problem
from gpukmeans.data.sources.memory import MemoryAssignment, MemorySource
from gpukmeans.data.support import Needs
from gpukmeans.lloyd.loop import Solution, conclude, iterate
from gpukmeans.lloyd.rules import Rules, check_rules
from gpukmeans.lloyd.starts import check_init, is_drawn, starting_centers
from gpukmeans.lloyd.trace import Trace
from gpukmeans.methods.balanced.assigner import BalancedAssigner, Copies
from gpukmeans.methods.balanced.limits import Limits, check_limits
from gpukmeans.methods.balanced.pricing import Market
from gpukmeans.methods.balanced.rows import Rows, copies
from gpukmeans.methods.batches import each_problem
from gpukmeans.model.clustering import Clustering, stacked
from gpukmeans.model.results import as_model

NEEDS = Needs.COORDINATES | Needs.MEANS | Needs.DENSE | Needs.WHOLE
PASSES = 1000  # for choosing kernels: array calls are slow to rank centres
# Each sample is this many times the one before, whose prices leave it few rows to move. A smaller
# factor leaves fewer, and takes more samples.
GROWTH = 4
LEAST_SAMPLE = 70  # rows, or one a cluster
# Where clusters may be small, a small sample would miss them. Below this share of an equal size as
# the least, seeds come from all rows, and samples have at least so many rows a cluster.
SMALL_SHARE, ROWS_A_SMALL_CLUSTER = 0.5, 64
SAMPLE_ITERATIONS = 8  # closer convergence would only fit the sample's noise
SEEDING, SAMPLING = 0, 1  # purposes of random numbers


@each_problem(stacked)
def fit_balanced(
    X: Any,
    n_clusters: int = 8,
    *,
    min_size: Any = None,
    max_size: Any = None,
    device: str | None = None,
    metric: str = "euclidean",
    init: Any = "auto",
    n_init: int = 1,
    max_iter: int = 300,
    tol: float = 1e-4,
    scale: str | None = None,
    columns: Sequence[str] | None = None,
    missing: str = "error",
    sample_weight: Any = None,
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
    kernels: str = "auto",
    progress: bool | str = "auto",
) -> Clustering:
    """Cluster the rows of X with k-means, keeping each cluster's size within limits.

    The limits always hold, and for the returned centres no labels within them have a lower inertia.
    Each cluster gets a price, and each row the centre of least cost + price. Arguments not listed
    here are as in `fit`.

    Parameters
    ----------
    X : array or table of shape (n, d)
        A dataset, Dask array or sparse matrix is loaded as dense rows, and must fit in memory.
    n_clusters : int
    min_size, max_size : number, or array of shape (n_clusters,), optional
        With neither, sizes differ by at most one.
    metric : "euclidean", "cosine" or "haversine"
    init : as in `fit`
        Centres that are drawn are first fitted to growing samples of the rows.
    sample_weight : array of shape (n,), optional
        The limits then apply to each cluster's total weight. Rows are not split, so a total may
        miss its limit by up to the heaviest row's weight.

    Returns
    -------
    Clustering
        Its `predict` applies its `prices`, so that new rows divide in like proportions.

    Examples
    --------
    >>> result = fit_balanced([[0.0], [1.0], [2.0], [9.0]], 2, init=[[0.0], [9.0]])
    >>> result.labels.tolist(), result.centers.tolist()
    ([0, 0, 1, 1], [[0.5], [5.5]])
    """
    data = as_features(X, columns)
    n = data.shape[1]
    k = validation.check_count(n_clusters, "n_clusters", n, "rows of X")
    n_init = validation.check_count(n_init, "n_init")
    rules = check_rules(max_iter, tol, "shift", "farthest", random_state)
    validation.check_option(progress, "progress", ("auto", True, False))
    init = check_init(init, data, k)
    weights = data.check_weights(sample_weight)
    weights = None if weights is None else to_host(weights)[0]
    if missing != "skip":  # so that no row is read for limits that cannot hold
        limits = check_limits(min_size, max_size, k, np.ones(n, bool), weights)
    problem = make_problem(
        "fit_balanced",
        data,
        NEEDS,
        device=device,
        metric=metric,
        scale=scale,
        missing=missing,
        sample_weight=sample_weight,
        kernels=kernels,
    )
    if missing == "skip":
        present = np.ones(n, bool) if problem.skipped is None else ~problem.skipped[0]
        limits = check_limits(min_size, max_size, k, present, weights)
    # A cluster that may hold nothing, or whose share went with a heavy row, would never fill.
    if limits.supplies.max() > limits.highs.min() or (weights is not None and limits.lows.any()):
        rules = replace(rules, empty="keep")
    with closing(Progress(progress)) as bar, problem.whole_source(k, PASSES) as source:
        given = source.block.X
        if problem.setup.view:
            given = move(cast("DenseInput", problem.data).rows, problem.setup.gpu)
        whole = _Stage(source, limits, copies(given, source.metric.kernels), bar)
        starts = (
            _start(problem, whole, init, replace(rules, seed=(*rules.seed, restart)))
            for restart in range(n_init if is_drawn(init) else 1)
        )
        best = min((whole.converge(*start, rules) for start in starts), key=_inertia)
        return _model(problem, whole, given, *best)


@dataclass(frozen=True)
class _Stage:
    """All rows or a sample of them, under limits in proportion."""

    source: MemorySource
    limits: Limits
    copies: Copies
    bar: Progress

    def sample(self, size: int, rng: np.random.Generator) -> _Stage:
        """Return the stage of that many draws by weight, spread evenly over the rows."""
        source = self.source
        supplies = self.limits.supplies
        if source.block.weights is not None:  # a row with no direction has a supply, but no pull
            supplies = supplies * (to_host(source.block.weights)[0] > 0)
        ends = np.cumsum(supplies)
        targets = (np.arange(size) + rng.random(size)) * (ends[-1] / size)
        drawn = ends.searchsorted(np.minimum(targets.astype(np.int64), ends[-1] - 1), "right")
        rows, counts = np.unique(drawn, return_counts=True)
        if len(rows) == size:
            part = source.subset(rows[None], weighted=False)
        else:
            part = source.sample(rows[None], counts[None].astype(np.float64))
        same = self.copies and copies(part.block.X, source.metric.kernels)
        return _Stage(part, self.limits.scaled(counts), same, self.bar)

    def converge(
        self, centers: Array, prices: HostArray, rules: Rules, optimal: bool = True
    ) -> tuple[Solution, Market]:
        """Run Lloyd's loop. If `optimal`, it ends only where no unlisted arc would change much."""
        source = self.source
        assigner = BalancedAssigner(source, self.limits, self.copies, prices)
        assignment = MemoryAssignment(source.block, source.metric, len(prices), assigner)
        assignment.step(centers)
        trace = Trace.start(np.ones(1, bool))
        while True:
            centers = iterate(source, assignment, centers, rules, trace, self._observe)
            if not optimal:
                break
            before = assignment.inertia(centers)[0][0]
            assigner.relist(centers, optimal=True)
            gain = before - assignment.inertia(centers)[0][0]
            if gain <= rules.tol * before or len(trace) == rules.max_iter:
                break
            trace.running = np.ones(1, bool)
        return conclude(source, assignment, centers, rules, trace), assigner.market

    def _observe(self, trace: Trace, *_: Any) -> None:
        self.bar.iterated(trace.moved[-1])


def _inertia(run: tuple[Solution, Market]) -> float:
    return float(run[0].inertia[0])


def _start(problem: Problem, whole: _Stage, init: Any, rules: Rules) -> tuple[Array, HostArray]:
    """Return centres and prices from fits to growing samples. Given centres only get prices."""
    n = whole.source.shape[1]
    k = len(whole.limits.lows)
    drawn = is_drawn(init)
    small = drawn and whole.limits.lows.sum() < SMALL_SHARE * whole.limits.supplies.sum()
    least = max(LEAST_SAMPLE, k * (ROWS_A_SMALL_CLUSTER if small else 1))
    sizes = (n // GROWTH**power for power in range(n.bit_length(), 0, -1))
    sampling = (rules if drawn else Rules()).generator(SAMPLING)
    stages = [whole.sample(size, sampling) for size in sizes if size >= least]
    seeded = whole if small or not stages else stages[0]
    seeding = rules.generator(SEEDING)
    centers = starting_centers(init, problem, seeded.source, k, seeding, whole.bar.seeding)
    prices = np.zeros(k)
    brief = replace(rules, max_iter=min(rules.max_iter, SAMPLE_ITERATIONS) * drawn, empty="keep")
    for stage in stages:
        solution, market = stage.converge(centers, prices, brief, optimal=False)
        centers, prices = solution.centers, market.prices
    return centers, prices


def _model(
    problem: Problem, whole: _Stage, given: Array, solution: Solution, market: Market
) -> Clustering:
    """Return the model, with the optimal labels for its centres as `predict` will see them.

    A fit's view of the rows was rounded, so the `given` ones are then viewed again, in float64.
    """
    metric = whole.source.metric
    view = problem.setup.keeping_zeros().view
    centers = viewed = solution.centers
    block = replace(whole.source.block, X=given)
    if view:
        centers = view.undo(centers, problem.data.dtype)
        viewed = metric.kernels.view(centers, view, "float64")
        market.rows = Rows(block, metric.kernels, whole.copies and whole.copies[0], view)
    if market.optimal_for is not viewed:
        market.relist(viewed, optimal=True)
    labels = market.whole_labels()
    costs = Rows(block, metric.kernels, None, view).costs(viewed, np.arange(len(labels)), labels)
    costs *= metric.inertia_share
    if problem.directionless is not None:
        costs[problem.directionless[0]] = 1.0
    if problem.skipped is not None:
        labels[problem.skipped[0]] = -1
    inertia, sizes = problem.data.totals(
        labels[None], costs[None], problem.weights, centers.shape[1]
    )
    history = solution.history.copy()
    history[..., 0] += problem.fixed_inertia
    history[0, -1, 0] = inertia[0]
    solution = replace(
        solution,
        centers=centers,
        labels=labels[None],
        inertia=inertia,
        sizes=sizes,
        history=history,
    )
    prices = (market.prices - market.prices.min())[None] * metric.inertia_share
    return as_model(replace(problem, setup=replace(problem.setup, prices=prices)), solution)
