"""`fit_bisecting`, and the tree of splits behind it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, namespace, take_rows, to_host
from gpukmeans.backend.devices import working_on
from gpukmeans.backend.progress import Progress
from gpukmeans.data import validation
from gpukmeans.data.budget import LABEL_BYTES
from gpukmeans.data.kinds import as_features, as_input
from gpukmeans.data.kinds.base import Input
from gpukmeans.data.kinds.dense import DenseInput
from gpukmeans.data.problem import Problem, make_problem
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.data.support import Needs
from gpukmeans.kernels.contract import Block
from gpukmeans.lloyd.loop import Solution
from gpukmeans.lloyd.rules import check_rules
from gpukmeans.lloyd.seeding import SEEDINGS
from gpukmeans.lloyd.starts import is_drawn, starting_centers
from gpukmeans.lloyd.tree import STRATEGIES
from gpukmeans.methods.batches import each_problem
from gpukmeans.methods.hierarchical.splitting import (
    Bisection,
    Starter,
    best_pair,
    bisect,
    flatten,
    part_of,
    random_rows,
)
from gpukmeans.methods.kmeans import USUAL_PASSES
from gpukmeans.metrics.base import Metric
from gpukmeans.model.clustering import Clustering, stacked
from gpukmeans.model.results import to_model, warn_if_unfilled
from gpukmeans.model.unlabelled import unlabelled_model


@each_problem(stacked)
def fit_bisecting(
    X: Any,
    n_clusters: int = 8,
    *,
    strategy: str = "inertia",
    device: str | None = None,
    metric: str = "euclidean",
    init: str | Callable[..., Any] = "auto",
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
    """Cluster the rows of X by splitting one cluster in two, again and again.

    A row takes part in only about log k splits, and clusters with neighbouring labels are related.
    The inertia is usually a few percent above that of `fit`.

    Parameters
    ----------
    X : array or sparse matrix of shape (n, d)
        A dataset or Dask array is loaded, and must fit in memory.
    n_clusters : int
    strategy : "inertia" or "size"
        Split the cluster of the largest inertia, or that with the most rows (or weight). A
        cluster of identical rows is never split.
    init : "auto", "k-means++", "k-means||", "random", "farthest" or callable
        How each split starts. "auto" takes the best pair among 16 random rows of the cluster,
        and tries again from an outlier if one is left; for sparse X it is "random". A callable
        gets the cluster's rows, as ``init(rows, 2, random_state=numpy.random.RandomState)``, and
        returns two centres.
    n_init : int
        Runs for each split; the one of lowest inertia is kept.
    max_iter : int
        For each split.
    tol : float
        As in `fit`, relative to the variance of the cluster that is being split.
    device, metric, scale, columns, missing, sample_weight, random_state, kernels, progress
        As in `fit`.

    Returns
    -------
    Clustering
        The centres are the tree's leaves from left to right, and each row gets the nearest.
        `history` has a record for each split, whose `moved` is the size of the smaller side, and
        one for that last assignment. `converged` is false if `max_iter` ended any split.

    Examples
    --------
    >>> result = fit_bisecting([[0.0], [1.0], [10.0], [11.0], [50.0]], 3, random_state=0)
    >>> sorted(result.centers[:, 0].tolist()), [step.inertia for step in result.history]
    ([0.5, 10.5, 50.0], [101.0, 1.0, 1.0])
    """
    problem, _, solution = _grow(
        X,
        n_clusters,
        flat=True,
        strategy=strategy,
        device=device,
        metric=metric,
        init=init,
        n_init=n_init,
        max_iter=max_iter,
        tol=tol,
        scale=scale,
        missing=missing,
        columns=columns,
        sample_weight=sample_weight,
        random_state=random_state,
        kernels=kernels,
        progress=progress,
    )
    return to_model(problem, solution)


class Tree(NamedTuple):
    """The splits of a bisecting fit, on the host."""

    nodes: Clustering  # its centres are each split's two, and then the leaves from left to right
    children: HostArray  # (splits, 2) as in `Kernels.descend`

    @property
    def pairs(self) -> Array:
        """The (2 × splits, d) centres of the splits."""
        return self.nodes.centers[: self.children.size]

    @property
    def centers(self) -> Array:
        """The (k, d) centres of the leaves."""
        return self.nodes.centers[self.children.size :]

    def predict(self, X: Any, *, device: str | None = None) -> Array:
        """Return the int32 leaf that each row reaches by taking the nearer side of each split."""
        query = functools.partial(_leaves, self.children)
        return self.nodes._ask(query, self.nodes._as_input(X), device, LABEL_BYTES)[0]

    def measure(
        self, X: Any, weights: Any = None, device: str | None = None
    ) -> tuple[Array, float]:
        """Return `predict`, and the inertia with each row at that leaf."""
        query = functools.partial(_leaves_and_costs, self.children)
        return self.nodes._measure(X, weights, device, query)


def grow_tree(X: Any, n_clusters: int = 8, **options: Any) -> tuple[Tree, Array, float]:
    """Return the tree of `fit_bisecting`, whose options it takes, with X's leaves and inertia.

    The labels are those of `Tree.predict`. Where X has fewer distinct rows than `n_clusters`, it
    warns, and the spare centres are copies that no row reaches.
    """
    options = inspect.unwrap(fit_bisecting).__kwdefaults__ | options
    problem, grown, leaves = _grow(X, n_clusters, **options, flat=False)
    data = problem.data
    setup = problem.setup
    spare = n_clusters - leaves.centers.shape[1]
    if spare:
        weights, sizes = (np.pad(a, [(0, 0), (0, spare)]) for a in (leaves.weights, leaves.sizes))
        warn_if_unfilled(weights, sizes)
    with working_on(setup.gpu):
        centers, pairs = (
            to_host(setup.view.undo(points, data.dtype))[0]
            for points in (leaves.centers, grown.pairs)
        )
        centers = np.resize(centers, (n_clusters, data.shape[2]))
        points = np.concatenate([pairs, centers])
        nodes = unlabelled_model(
            problem, as_input(points), points[None], 0, np.zeros(len(points), np.int64), 0, None
        )
        tree = Tree(replace(nodes, _setup=replace(setup, gpu=None)), grown.children)
        if not setup.view:
            return tree, data.give_back(leaves.labels), float(leaves.inertia[0])
    # The fit's view of the rows was rounded, so measure them just as `predict` will.
    return tree, *tree.measure(data, options["sample_weight"], options["device"])


def _grow(
    X: Any,
    n_clusters: int,
    *,
    strategy: str,
    init: Any,
    n_init: int,
    max_iter: int,
    tol: float,
    random_state: Any,
    progress: bool | str,
    columns: Sequence[str] | None,
    flat: bool,
    **problem_options: Any,
) -> tuple[Problem, Bisection, Solution]:
    """Check the arguments and split. The solution's labels are nearest centres if `flat`."""
    data = as_features(X, columns)
    k = validation.check_count(n_clusters, "n_clusters", data.shape[1], "rows of X")
    n_init = validation.check_count(n_init, "n_init")
    rules = check_rules(max_iter, tol, "shift", "farthest", random_state)
    validation.check_option(strategy, "strategy", STRATEGIES)
    validation.check_option(progress, "progress", ("auto", True, False))
    if not is_drawn(init):
        raise TypeError(
            "init cannot hold centres in fit_bisecting, because each split needs its own. "
            "Pass a name such as 'k-means++', or a callable."
        )
    if isinstance(init, str):
        validation.check_option(init, "init", SEEDINGS)
    problem = make_problem(
        "fit_bisecting", data, Needs.COORDINATES | Needs.WHOLE, **problem_options
    )

    def seeded(source: MemorySource, rows: Array, rng: np.random.Generator) -> Array:
        def from_rows(_: Any, count: int, random_state: np.random.RandomState) -> Any:
            return init(_rows_of(problem.data, rows), count, random_state=random_state)

        own = from_rows if callable(init) else init
        return starting_centers(own, problem, part_of(source, rows), 2, rng, bar.seeding)

    # These need no copy of the cluster. Sparse rows may be too long to make 16 of them dense.
    quick: dict[str, Starter] = {"random": random_rows}
    quick["auto"] = random_rows if data.kind == "sparse" else best_pair
    start = quick.get(init, seeded) if isinstance(init, str) else seeded
    passes = n_init * min(max_iter + 1, USUAL_PASSES) * k.bit_length()
    with problem.whole_source(k, passes) as source, closing(Progress(progress)) as bar:
        grown = bisect(source, k, strategy, start, n_init, rules, bar.iterated)
        return problem, grown, flatten(source, grown.leaves, k, rules) if flat else grown.leaves


def _rows_of(data: Input, rows: Array) -> Any:
    """Return these rows of X, in the caller's library."""
    if not isinstance(data, DenseInput):
        return data.original.tocsr()[to_host(rows)]
    return data.give_back(take_rows(data.rows, rows[None, :]))


def _leaves(children: HostArray, metric: Metric, block: Block, centers: Array) -> tuple[Array]:
    if len(children):
        return (metric.kernels.descend(metric.distance, block, centers, children),)
    xp = namespace(centers)
    return (xp.zeros(block.X.shape[:2], dtype=xp.int32),)


def _leaves_and_costs(
    children: HostArray, metric: Metric, block: Block, centers: Array
) -> tuple[Array, Array]:
    """Return each row's leaf, and what the row adds to the inertia at a weight of 1."""
    (labels,) = _leaves(children, metric, block, centers)
    leaves = centers[:, children.size :, :]
    assigner = metric.assigner(block, leaves.shape[1])
    assigner.resume(labels)
    return labels, assigner.costs(leaves) * metric.inertia_share
