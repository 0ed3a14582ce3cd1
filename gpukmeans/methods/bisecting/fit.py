"""`fit_bisecting`, and the tree of splits behind it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, take_rows, to_host
from gpukmeans.backend.devices import working_on
from gpukmeans.backend.progress import Progress
from gpukmeans.data import validation
from gpukmeans.data.kinds import as_features, as_input
from gpukmeans.data.kinds.base import Input, Setup
from gpukmeans.data.kinds.dense import DenseInput
from gpukmeans.data.problem import Problem, make_problem
from gpukmeans.data.sources.memory import MemorySource, inertia_share
from gpukmeans.data.support import check_places
from gpukmeans.kernels.contract import Block, Kernels
from gpukmeans.kernels.generic.trees import descend
from gpukmeans.lloyd.loop import Solution
from gpukmeans.lloyd.seeding import SEEDINGS
from gpukmeans.lloyd.starts import is_drawn, starting_centers
from gpukmeans.methods.bisecting.splitting import (
    STRATEGIES,
    Bisection,
    Starter,
    best_pair,
    bisect,
    flatten,
    part_of,
    random_rows,
)
from gpukmeans.methods.kmeans import USUAL_PASSES
from gpukmeans.model.clustering import Clustering
from gpukmeans.model.results import to_model, warn_if_unfilled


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
    device, metric, scale, columns, sample_weight, random_state, kernels, progress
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
        columns=columns,
        sample_weight=sample_weight,
        random_state=random_state,
        kernels=kernels,
        progress=progress,
    )
    return to_model(problem, solution)


@dataclass(frozen=True)
class Tree:
    """The splits of a bisecting fit. It holds only NumPy arrays, and can be pickled."""

    centers: HostArray  # (k, d) the leaves from left to right, in the data's units
    pairs: HostArray  # (2 × splits, d) each split's two centres, in the data's units
    children: HostArray  # (splits, 2) see `kernels.trees.descend`
    setup: Setup  # without a GPU

    def predict(self, X: Any, *, device: str | None = None) -> Array:
        """Return the int32 leaf that each row reaches by taking the nearer side of each split."""
        data = as_input(X)
        return data.give_back(self._answer(data, device, measured=False)[0])

    def inertia(self, X: Any, sample_weight: Any = None, *, device: str | None = None) -> float:
        """Return the inertia of X with each row at the leaf that it reaches."""
        data = as_input(X)
        weights = data.check_weights(sample_weight)
        costs = self._answer(data, device, measured=True)[1]
        with working_on(data.choose_gpu(device)):
            return float(data.inertia(costs, weights)[0])

    def _answer(self, data: Input, device: str | None, measured: bool) -> tuple[Array, ...]:
        # The leaves follow the pairs, so that there is a centre even where nothing was split.
        centers = np.concatenate([self.pairs, self.centers])[None]
        validation.check_query(data.shape, data.batched, centers, False)
        check_places(self.setup.metric, data.shape[2], data.columns)
        setup = replace(self.setup, gpu=data.choose_gpu(device))
        query = functools.partial(_leaves_and_costs if measured else descend, self.children)
        with working_on(setup.gpu):
            return data.answer(query, centers, setup)


def grow_tree(X: Any, n_clusters: int = 8, **options: Any) -> tuple[Tree, Array, float]:
    """Return the tree of `fit_bisecting`, whose options it takes, with X's leaves and inertia.

    The labels are those of `Tree.predict`. Where X has fewer distinct rows than `n_clusters`, it
    warns, and the spare centres are copies that no row reaches.
    """
    options = (fit_bisecting.__kwdefaults__ or {}) | options
    problem, grown, leaves = _grow(X, n_clusters, **options, flat=False)
    data, setup, spare = problem.data, problem.setup, n_clusters - leaves.centers.shape[1]
    if spare:
        weights, sizes = (np.pad(a, [(0, 0), (0, spare)]) for a in (leaves.weights, leaves.sizes))
        warn_if_unfilled(weights, sizes)
    with working_on(setup.gpu):
        centers, pairs = (
            to_host(setup.view.undo(points, data.dtype))[0]
            for points in (leaves.centers, grown.pairs)
        )
        centers = np.resize(centers, (n_clusters, data.shape[2]))
        tree = Tree(centers, pairs, grown.children, replace(setup, gpu=None))
        if not setup.view:
            return tree, data.give_back(leaves.labels), float(leaves.inertia[0])
        # The fit's view of the rows was rounded, so measure them just as `predict` will.
        labels, costs = tree._answer(data, options["device"], measured=True)
        return tree, data.give_back(labels), float(data.inertia(costs, problem.weights)[0])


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
    rules = validation.check_rules(max_iter, tol, "shift", "farthest", random_state)
    validation.check_option(strategy, "strategy", STRATEGIES)
    validation.check_option(progress, "progress", ("auto", True, False))
    if not is_drawn(init):
        raise TypeError(
            "init cannot hold centres in fit_bisecting, because each split needs its own. "
            "Pass a name such as 'k-means++', or a callable."
        )
    if isinstance(init, str):
        validation.check_option(init, "init", SEEDINGS)
    problem = make_problem("fit_bisecting", data, **problem_options)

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


def _leaves_and_costs(
    children: HostArray, kernels: Kernels, block: Block, centers: Array
) -> tuple[Array, Array]:
    """Return each row's leaf, and what the row adds to the inertia at a weight of 1."""
    (labels,) = descend(children, kernels, block, centers)
    leaves = centers[:, children.size :, :]
    assigner = kernels.assigner(block, leaves.shape[1])
    assigner.resume(labels)
    return labels, assigner.costs(leaves) * inertia_share(kernels.metric)
