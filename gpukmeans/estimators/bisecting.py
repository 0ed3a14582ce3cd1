"""The estimator over the tree of `fit_bisecting`."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import Array
from gpukmeans.backend.devices import working_on
from gpukmeans.backend.public import public
from gpukmeans.data import validation
from gpukmeans.data.kinds.base import Input
from gpukmeans.estimators.base import ALGORITHMS, Clusterer, writable
from gpukmeans.methods.hierarchical.bisecting import Tree, grow_tree
from gpukmeans.model.clustering import model_of

STRATEGIES = {"biggest_inertia": "inertia", "largest_cluster": "size"}


@public
class BisectingKMeans(Clusterer):
    """Repeated splits in two, with the interface of `sklearn.cluster.BisectingKMeans`.

    `labels_` and `predict` follow the tree of splits, so a row's centre need not be its nearest.
    `transform` and `score` use `cluster_centers_` alone.

    Parameters
    ----------
    n_clusters : int
    init : "random", "k-means++", callable, or another name that `fit_bisecting` takes
    n_init, max_iter, tol
        For each split, as in `fit_bisecting`.
    verbose : int
        Show a progress bar.
    bisecting_strategy : "biggest_inertia" or "largest_cluster"
        Which cluster is split next.
    random_state, copy_x, algorithm, device, metric
        As in `KMeans`.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_features_in_, feature_names_in_
        As in `KMeans`.

    Examples
    --------
    >>> model = BisectingKMeans(3, random_state=0).fit([[0.0], [1.0], [10.0], [11.0], [50.0]])
    >>> sorted(model.cluster_centers_[:, 0].tolist())
    [0.5, 10.5, 50.0]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "random",
        n_init: int = 1,
        random_state: Any = None,
        max_iter: int = 300,
        verbose: int = 0,
        tol: float = 1e-4,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        bisecting_strategy: str = "biggest_inertia",
        device: str | None = None,
        metric: str = "euclidean",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.random_state = random_state
        self.max_iter = max_iter
        self.verbose = verbose
        self.tol = tol
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.bisecting_strategy = bisecting_strategy
        self.device = device
        self.metric = metric

    def predict(self, X: Any) -> Array:
        """Return the int32 leaf that each row reaches by taking the nearer side of each split."""
        if not hasattr(self, "_tree"):  # no fit, though the caller may have set centres
            return super().predict(X)
        return Tree(*self._tree).predict(self._query_rows(X), device=self._query_device())

    def __setstate__(self, state: dict[str, Any]) -> None:
        old = state.get("_tree")
        if isinstance(old, SimpleNamespace):  # as version 0.1.0 had it
            nodes = model_of(np.concatenate([old.pairs, old.centers]), old.setup.metric, "centers")
            state["_tree"] = nodes, old.children
        super().__setstate__(state)

    def _fit(self, data: Input, sample_weight: Any) -> None:
        validation.check_option(self.algorithm, "algorithm", ALGORITHMS)
        validation.check_option(self.bisecting_strategy, "bisecting_strategy", STRATEGIES)
        tree, labels, self.inertia_ = grow_tree(
            data,
            self.n_clusters,
            strategy=STRATEGIES[self.bisecting_strategy],
            device=self.device,
            metric=self.metric,
            init=self.init,
            n_init=self.n_init,
            max_iter=self.max_iter,
            tol=self.tol,
            sample_weight=sample_weight,
            **self._seeded,
            progress=bool(self.verbose),
        )
        self._tree: tuple[Any, ...] = tuple(tree)  # a pickle then names no private class
        self.labels_ = writable(labels)
        with working_on(data.choose_gpu(self.device)):
            self.cluster_centers_ = data.give_back(tree.centers[None].copy())
