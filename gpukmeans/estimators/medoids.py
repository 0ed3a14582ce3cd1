"""The estimator over `fit_medoids`."""

from __future__ import annotations

from typing import Any

from gpukmeans.backend.arrays import HostArray, to_host
from gpukmeans.backend.interop import adopt
from gpukmeans.backend.public import public
from gpukmeans.data import queries
from gpukmeans.data.kinds.base import Input
from gpukmeans.estimators.base import Clusterer, by_position, writable
from gpukmeans.methods.medoids.fit import fit_medoids


@public
class KMedoids(Clusterer):
    """Clusters around rows of X, with the least sum of unsquared distances.

    Parameters
    ----------
    n_clusters, random_state, device
        As in `KMeans`.
    metric : as in `KMeans`, or "precomputed"
        With "precomputed", `fit` takes the (n, n) distances between the rows, and the other
        methods take the (m, n) distances from new rows to those.
    init, n_init, max_iter
        As in `fit_medoids`.
    sample_size : int, optional
        By default, X of more than a few thousand rows is searched on a sample, as in
        `fit_medoids`. With n or more, the search is exact.

    Attributes
    ----------
    medoid_indices_ : int64 array of shape (n_clusters,)
        The rows of X that are `cluster_centers_`.
    inertia_ : float
        The weighted sum of distances, not squared. `score` gives minus the same sum.
    cluster_centers_, labels_, n_iter_, n_features_in_, feature_names_in_
        As in `KMeans`.

    Examples
    --------
    >>> model = KMedoids(2, random_state=0).fit([[0.0], [1.0], [5.0], [20.0], [21.0], [23.0]])
    >>> sorted(model.medoid_indices_.tolist()), model.inertia_
    ([1, 4], 8.0)
    """

    _losses = queries.labels_and_distances

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 100,
        sample_size: int | None = None,
        random_state: Any = None,
        device: str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.sample_size = sample_size
        self.random_state = random_state
        self.device = device

    def __sklearn_tags__(self) -> Any:
        """Declare whether X holds distances."""
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.metric != "precomputed"
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    def _medoids(self) -> HostArray | None:
        if self.metric != "precomputed":
            return None
        return to_host(adopt(self.medoid_indices_, "medoid_indices_"))[None]

    def _fit(self, data: Input, sample_weight: Any) -> None:
        model = fit_medoids(
            data,
            self.n_clusters,
            device=self.device,
            metric=self.metric,
            init=by_position(self.init),
            n_init=self.n_init,
            max_iter=self.max_iter,
            sample_weight=sample_weight,
            sample_size=self.sample_size,
            **self._seeded,
            progress=False,
        )
        self._keep(model)
        self.medoid_indices_ = writable(model.medoids)
