"""The estimator over `fit_minibatch` and `MiniBatch`."""

from __future__ import annotations

import warnings
from typing import Any, Self, cast

import numpy as np

from gpukmeans.backend.arrays import Array, to_host
from gpukmeans.backend.interop import adopt
from gpukmeans.backend.public import public
from gpukmeans.data import validation
from gpukmeans.data.kinds.base import Input
from gpukmeans.estimators.base import Clusterer, starts, writable
from gpukmeans.estimators.intake import estimator_input
from gpukmeans.lloyd.starts import is_drawn
from gpukmeans.methods.minibatch.fit import fit_minibatch
from gpukmeans.methods.minibatch.stream import MiniBatch
from gpukmeans.model.clustering import Clustering


@public
class MiniBatchKMeans(Clusterer):
    """K-means on random batches, with the interface of `sklearn.cluster.MiniBatchKMeans`.

    Parameters
    ----------
    n_clusters, init, random_state, device
        As in `KMeans`.
    max_iter : int
        The most epochs, of n / `batch_size` steps each.
    batch_size : int
    verbose : int
        Show a progress bar.
    compute_labels : bool
        False skips the last pass over X: there is no `labels_`, and `inertia_` is an estimate.
    tol, max_no_improvement, init_size, reassignment_ratio, refine
        As in `fit_minibatch`.
    n_init : "auto" or int
        Starts that are tried on a sample. "auto" is 3 for "random" or a callable, and otherwise 1.
    metric : "euclidean", "cosine" or "haversine"

    Attributes
    ----------
    cluster_centers_, n_features_in_, feature_names_in_
        As in `KMeans`.
    labels_, inertia_
        Of the rows given to the latest `fit` or `partial_fit`.
    n_iter_ : int
        The epochs begun.
    n_steps_ : int
        The batches so far.

    Examples
    --------
    >>> model = MiniBatchKMeans(2, init=[[0.0], [9.0]])
    >>> for block in ([[0.0], [10.0]], [[1.0], [11.0]]):
    ...     _ = model.partial_fit(block)
    >>> model.cluster_centers_.tolist(), model.n_steps_
    ([[0.5], [10.5]], 2)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float | None = 0.01,
        device: str | None = None,
        metric: str = "euclidean",
        refine: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.device = device
        self.metric = metric
        self.refine = refine

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take one step on the rows of X, from `cluster_centers_` if there are any.

        When rows come that lie far from every centre, two close centres merge to free one. Unless
        `refine` is set, an array as `init` or `reassignment_ratio=0` turns that off.
        """
        fresh = not self.__sklearn_is_fitted__()
        data = estimator_input(self, X, reset=fresh)
        if fresh:
            self._check_enough(data)
            seeding = starts(self.init, self.n_init, unguided_runs=3)
            stream = self._new_stream(self.n_clusters, init_size=self._sample_size(), **seeding)
        else:
            stream = self._resumed()
        model = stream.update(data, sample_weight).clustering()
        self._keep_stream(model, stream)
        self.n_steps_ = 1 if fresh else getattr(self, "n_steps_", 0) + 1
        if self.compute_labels:
            self.labels_, self.inertia_ = self._measure(data, sample_weight)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return each row's nearest centre."""
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if self.compute_labels else self.predict(X)

    def _fit(self, data: Input, sample_weight: Any) -> None:
        model = fit_minibatch(
            data,
            self.n_clusters,
            **starts(self.init, self.n_init, unguided_runs=3),
            **self._step_options() | self._seeded,
            batch_size=self.batch_size,
            max_iter=self.max_iter,
            tol=self.tol,
            # scikit-learn takes 0, for stopping as early as possible.
            max_no_improvement=1 if self.max_no_improvement == 0 else self.max_no_improvement,
            init_size=self._sample_size(),
            compute_labels=bool(self.compute_labels),
            sample_weight=sample_weight,
            progress=bool(self.verbose),
        )
        self._keep(model)
        self._keep_stream(model, None)
        self.n_steps_ = len(model.history)
        if not self.compute_labels:
            del self.labels_

    def _step_options(self) -> dict[str, Any]:
        names = ("reassignment_ratio", "refine", "device", "metric", "random_state")
        return {name: getattr(self, name) for name in names}

    def _new_stream(self, k: int, **start: Any) -> MiniBatch:
        options = self._step_options() | self._seeded
        # Centres drawn from the first block know nothing of the groups that come later.
        if self.refine in (False, "auto") and is_drawn(self.init) and self.reassignment_ratio != 0:
            options["refine"] = True
        return MiniBatch(k, **start, **options)

    def _sample_size(self) -> int | None:
        if self.init_size is None:
            return None
        k = validation.check_count(self.n_clusters, "n_clusters")
        if validation.check_count(self.init_size, "init_size") >= k:
            return self.init_size
        message = f"init_size={self.init_size} should be larger than n_clusters={k}. Using {3 * k}."
        warnings.warn(message, RuntimeWarning, stacklevel=4)
        return 3 * k

    def _keep_stream(self, model: Clustering, stream: MiniBatch | None) -> None:
        """Set the centres, and note them apart, so that the next step can tell an edit."""
        self._stream, self._options = stream, self._step_options()
        self._sizes = to_host(adopt(model.sizes, "sizes"))
        self._left_at = to_host(adopt(model.centers, "centers")).copy()
        self.cluster_centers_ = writable(model.centers)

    def _resumed(self) -> MiniBatch:
        """Return the stream so far, or a new one if the centres or parameters have been changed."""
        centers = to_host(self._model()._centers)
        stream = getattr(self, "_stream", None)
        if (
            stream is not None
            and self._step_options() == self._options
            and np.array_equal(centers, self._left_at)
        ):
            return cast("MiniBatch", stream)
        sizes = getattr(self, "_sizes", ())
        counts = sizes if len(sizes) == len(centers) else None
        return self._new_stream(len(centers), init=centers, counts=counts)
