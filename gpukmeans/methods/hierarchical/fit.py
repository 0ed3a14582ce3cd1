"""`fit_hierarchical`: grow a tree, take its leaves' means, and label the rows."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import take_rows
from gpukmeans.backend.progress import Progress
from gpukmeans.data import validation
from gpukmeans.data.kinds import as_features
from gpukmeans.data.problem import make_problem
from gpukmeans.data.support import Needs
from gpukmeans.lloyd.nodes import Loader, centers_of, load_room
from gpukmeans.lloyd.tree import STRATEGIES, Level, Tree
from gpukmeans.methods.batches import each_problem
from gpukmeans.methods.hierarchical.labelling import iterated, labelled
from gpukmeans.methods.kmeans import USUAL_PASSES
from gpukmeans.model.clustering import Clustering, stacked
from gpukmeans.model.history import iterations
from gpukmeans.model.results import warn_if_unfilled
from gpukmeans.model.unlabelled import unlabelled_model

NEEDS = Needs.COORDINATES | Needs.MEANS | Needs.DENSE
# A leaf takes this many times less memory than a centre in Lloyd's loop, which a source allows for.
LEAVES_A_CENTER = 8
# A tree's early cuts part some rows from their neighbours, which costs an index recall.
ITERATIONS = {"inertia": 0, "size": 2}


@each_problem(stacked)
def fit_hierarchical(
    X: Any,
    n_clusters: int,
    *,
    strategy: str = "inertia",
    compute_labels: bool = True,
    max_iter: int | None = None,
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
    """Find very many clusters: split the rows into a few, share the centres out, and go on down.

    The time grows with log k, and the inertia is some percent above that of `fit`. A large node's
    split is fitted to a sample of its rows. All rows then go down the tree, and each centre is the
    mean of all that reach its leaf. Arguments not listed here are as in `fit`.

    Parameters
    ----------
    X : array, table, dataset or Dask array of shape (n, d)
    n_clusters : int
    strategy : "inertia" or "size"
        Share the centres out for the lowest inertia, or for clusters of about equal size (or
        weight), as an index's lists should be.
    compute_labels : bool
        False skips the last pass, which gives each row its nearest centre. `labels` is then None,
        and `inertia` and `sizes` count each row in its leaf.
    max_iter : int, optional
        Lloyd's iterations over all centres that follow the tree, each as long as the last pass. By
        default none, or for "size" two, which bring an index's recall to that of flat k-means.
    metric : "euclidean", "cosine" or "haversine"

    Returns
    -------
    Clustering
        The centres are the leaves from left to right. `history` has a record for each level and
        iteration, whose `moved` counts the rows that took part.

    Examples
    --------
    >>> result = fit_hierarchical([[0.0], [1.0], [10.0], [11.0], [50.0]], 3, random_state=0)
    >>> sorted(result.centers[:, 0].tolist()), result.inertia
    ([0.5, 10.5, 50.0], 1.0)
    """
    data = as_features(X, columns)
    k = validation.check_count(n_clusters, "n_clusters", data.shape[1], "rows of X")
    validation.check_option(strategy, "strategy", STRATEGIES)
    if max_iter is None:
        max_iter = ITERATIONS[strategy]
    elif max_iter != 0:
        max_iter = validation.check_count(max_iter, "max_iter")
    validation.check_option(compute_labels, "compute_labels", (True, False))
    validation.check_option(progress, "progress", ("auto", True, False))
    rng = np.random.default_rng(validation.check_seed(random_state))
    problem = make_problem(
        "fit_hierarchical",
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
    setup = problem.setup
    with (
        problem.source(-(-k // LEAVES_A_CENTER), USUAL_PASSES) as source,
        closing(Progress(progress)) as bar,
    ):
        loader = Loader(source, load_room(problem) if source.streamed else 0)
        tree = Tree(loader, strategy, rng)
        tree.grow(k, bar.seeding)
        centers = centers_of(loader, tree.leaves, None if compute_labels else tree.costs)
        centers = setup.view.undo(centers, problem.data.dtype) if setup.view else centers
        sizes = np.diff(tree.leaves.edges)
        costs = tree.costs
        levels = tree.levels
        del tree
        if len(sizes) < k:
            sizes = np.pad(sizes, (0, k - len(sizes)))
            warn_if_unfilled(sizes[None], sizes[None], stacklevel=4)
            centers = take_rows(centers, np.arange(k)[None] % centers.shape[1])
        for _ in range(int(max_iter) if sizes.all() else 0):
            centers, sizes = iterated(problem, loader, centers, costs)
            levels.append(Level(float(costs.sum()), int(sizes.sum())))
            bar.seeding()
        unit = float(source.inertia_unit[0])
        fixed = float(np.sum(problem.fixed_inertia))
        inertia = float(costs.sum()) * unit + fixed
        history = np.array([[(cost * unit + fixed, 0.0, rows) for cost, rows in levels]])
        del costs, loader
        figures = centers, inertia, sizes, history.shape[1]
        model = unlabelled_model(problem, problem.data, *figures, problem.data.columns)
        if compute_labels:
            model = labelled(model, problem, source, centers)
    history[0, -1, 0] = model.inertia
    return replace(model, converged=True, history=iterations(history, False))
