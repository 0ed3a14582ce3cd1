"""The estimator over `fit_balanced`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from gpukmeans.backend.public import public
from gpukmeans.data.kinds.base import Input
from gpukmeans.estimators.base import Clusterer, by_position, writable
from gpukmeans.methods.balanced.fit import fit_balanced
from gpukmeans.model.clustering import Clustering


@public
class BalancedKMeans(Clusterer):
    """K-means with limits on each cluster's size, or total weight.

    Parameters
    ----------
    n_clusters, random_state, device
        As in `KMeans`.
    min_size, max_size, init, n_init, max_iter, tol, metric
        As in `fit_balanced`. With no limit given, sizes differ by at most one.

    Attributes
    ----------
    prices_ : float64 NumPy array of shape (n_clusters,)
        `predict` and `score` give each row the centre of least cost + price.
    cluster_centers_, labels_, inertia_, n_iter_, n_features_in_, feature_names_in_
        As in `KMeans`.

    Examples
    --------
    >>> model = BalancedKMeans(2, init=[[0.0], [9.0]]).fit([[0.0], [1.0], [2.0], [9.0]])
    >>> model.labels_.tolist(), model.predict([[1.0], [2.0]]).tolist()
    ([0, 0, 1, 1], [0, 1])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        min_size: Any = None,
        max_size: Any = None,
        init: Any = "auto",
        n_init: int = 1,
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
        device: str | None = None,
        metric: str = "euclidean",
    ) -> None:
        self.n_clusters = n_clusters
        self.min_size = min_size
        self.max_size = max_size
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.device = device
        self.metric = metric

    def _fit(self, data: Input, sample_weight: Any) -> None:
        model = fit_balanced(
            data,
            self.n_clusters,
            min_size=self.min_size,
            max_size=self.max_size,
            device=self.device,
            metric=self.metric,
            init=by_position(self.init),
            n_init=self.n_init,
            max_iter=self.max_iter,
            tol=self.tol,
            sample_weight=sample_weight,
            **self._seeded,
            progress=False,
        )
        self._keep(model)
        self.prices_ = writable(model.prices)

    def _model(self) -> Clustering:
        model = super()._model()
        if not hasattr(self, "prices_"):  # no fit, though the caller has set centres
            return model
        prices = np.asarray(self.prices_, np.float64)
        if prices.shape != model._centers.shape[:1] or not np.isfinite(prices).all():
            raise ValueError(
                "prices_ must hold one finite number for each row of cluster_centers_."
            )
        return replace(model, _setup=replace(model._setup, prices=prices[None] - prices.min()))
