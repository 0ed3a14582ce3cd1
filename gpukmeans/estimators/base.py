"""What the estimators share: queries against `cluster_centers_`, pickling and tags."""

from __future__ import annotations

import functools
import numbers
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn import exceptions
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import check_random_state

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    dense_copy,
    namespace,
    to_host,
    with_device_of,
)
from gpukmeans.backend.devices import gpu_problem, working_on
from gpukmeans.backend.interop import adopt
from gpukmeans.data import queries, validation
from gpukmeans.data.kinds.base import Input, Setup
from gpukmeans.data.kinds.frames import library_of
from gpukmeans.data.support import check_places, check_support
from gpukmeans.estimators.intake import take_rows
from gpukmeans.kernels.choice import ALL_METRICS
from gpukmeans.kernels.rounding import LARGEST_VALUE
from gpukmeans.kernels.views import View
from gpukmeans.lloyd.starts import is_drawn
from gpukmeans.model import results
from gpukmeans.model.clustering import Clustering

ALGORITHMS = ("lloyd", "elkan")


class ConvergenceWarning(results.ConvergenceWarning, exceptions.ConvergenceWarning):  # type: ignore[misc]
    """The engine's warning, which filters for scikit-learn's also catch."""


class Clusterer(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    ClusterMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
    ABC,
):
    """An estimator whose model is `cluster_centers_`, which the caller may set or edit."""

    n_clusters: int
    metric: str
    device: str | None
    random_state: Any
    cluster_centers_: Array
    labels_: Array
    _losses = queries.labels_and_costs  # what each row adds to the inertia

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X, each counted `sample_weight` times. `y` is ignored."""
        data = take_rows(self, X, reset=True)
        self._check_enough(data)
        with warning_as_sklearn():
            self._fit(data, sample_weight)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return the distances from each row to each centre."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def predict(self, X: Any) -> Array:
        """Return the int32 index of each row's nearest centre, the lowest on a tie."""
        data = self._query_rows(X)
        centers, setup = self._prepare(data)
        with working_on(setup.gpu):
            return data.give_back(data.answer(queries.labels, centers, setup)[0])

    def transform(self, X: Any) -> Array:
        """Return the (n, k) distances, not squared, from each row to each centre."""
        data = self._query_rows(X)
        centers, setup = self._prepare(data)
        dtype = max(data.dtype, validation.center_dtype(centers))
        query = functools.partial(queries.distances, dtype)
        row_bytes = centers.shape[1] * np.dtype(dtype).itemsize
        return data.ask(query, centers, setup, row_bytes)[0]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of X, with each row at its nearest centre."""
        return -self._measure(self._query_rows(X), sample_weight)[1]

    def __sklearn_is_fitted__(self) -> bool:
        """Return whether there are centres."""
        return hasattr(self, "cluster_centers_")

    def __sklearn_tags__(self) -> Any:
        """Declare sparse input, and that float32 stays float32."""
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Pickle arrays as NumPy's, so that the result opens and predicts without a GPU."""
        state = {
            name: to_host(adopt(value, name)) if _is_foreign(value) else value
            for name, value in super().__getstate__().items()
        }
        if self.__sklearn_is_fitted__():
            state["_pickled_device"] = self.device
        return state

    @abstractmethod
    def _fit(self, data: Input, sample_weight: Any) -> None:
        """Run the engine, and set the fitted attributes."""

    @property
    def _n_features_out(self) -> int:
        return int(np.shape(self.cluster_centers_)[0])

    @property
    def _seeded(self) -> dict[str, Any]:
        """The engine's `random_state`. As in scikit-learn, None is NumPy's global generator."""
        given = self.random_state
        shared = given is None or given is np.random
        return {"random_state": check_random_state(given) if shared else given}

    def _check_enough(self, data: Input) -> None:
        n, k = data.shape[1], self.n_clusters
        if isinstance(k, numbers.Integral) and n < k:
            raise ValueError(f"n_samples={n} should be >= n_clusters={k}. Use at most {n}.")

    def _keep(self, model: Clustering) -> None:
        """Set the fitted attributes from a model that nobody else holds."""
        self.cluster_centers_, self.labels_ = writable(model.centers), writable(model.labels)
        self.inertia_, self.n_iter_ = model.inertia, model.n_iter

    def _measure(self, data: Input, sample_weight: Any) -> tuple[Array, float]:
        """Return the rows' labels and inertia."""
        (centers, setup), weights = self._prepare(data), data.check_weights(sample_weight)
        with working_on(setup.gpu):
            labels, costs = data.answer(self._losses, centers, setup)
            inertia = data.inertia(costs, weights)
            return data.give_back(labels), float(inertia[0])

    def _prepare(self, data: Input) -> tuple[Array, Setup]:
        """Return the centres (1, k, d) as they are now, and the setup for a query of these rows."""
        centers = self._centers()
        validation.check_query(data.shape, False, centers, False)
        validation.check_option(self.metric, "metric", ALL_METRICS)
        if data.kind == "sparse":
            check_support("predict", data.kind, metric=self.metric)
        check_places(self.metric, data.shape[2], data.columns)
        gpu, view = data.choose_gpu(self._query_device()), View.for_metric(self.metric)
        return centers, Setup(gpu, metric=self.metric, view=view, medoids=self._given_columns())

    def _given_columns(self) -> HostArray | None:
        """Return `Setup.medoids`."""
        check_support("fit", "array", metric=self.metric)
        return None

    def _query_rows(self, X: Any) -> Input:
        if not self.__sklearn_is_fitted__():
            raise exceptions.NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call fit first."
            )
        return take_rows(self, X, reset=False)

    def _centers(self) -> Array:
        given = validation.numeric(self.cluster_centers_, "cluster_centers_")
        if given.ndim != 2 or 0 in given.shape:
            raise ValueError(
                f"cluster_centers_ has shape {tuple(given.shape)}. Give it one row a centre."
            )
        xp, centers = namespace(given), dense_copy(given, validation.center_dtype(given))
        with with_device_of(centers):
            largest = float(xp.max(xp.abs(centers)))
            usable = self.metric != "cosine" or bool(xp.all(xp.any(centers != 0, axis=1)))
            latitude = float(xp.max(xp.abs(centers[:, 0]))) if self.metric == "haversine" else 0
        if not largest <= LARGEST_VALUE:
            raise ValueError(
                f"cluster_centers_ has a NaN, an inf or a value beyond {LARGEST_VALUE:.0e}. "
                "Set finite centres."
            )
        if latitude > 90:
            raise ValueError(
                f"cluster_centers_ has a latitude {latitude:g} degrees from the equator. For "
                "metric='haversine', set latitudes from -90 to 90 and then longitudes."
            )
        if not usable:
            raise ValueError(
                "cluster_centers_ has a row of zeros, which has no direction for metric='cosine'. "
                "Set other centres."
            )
        return centers[None, ...]

    def _query_device(self) -> str | None:
        """Return `device`, unless a pickle brought the name of a GPU that this machine lacks."""
        kind, _, index = str(self.device).partition(":")
        pickled = kind == "cuda" and self.device == getattr(self, "_pickled_device", None)
        return None if pickled and gpu_problem(int(index or 0)) else self.device


def _is_foreign(value: Any) -> bool:
    return hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)


def writable(array: Array) -> Array:
    """Return an array of a `Clustering`, which freezes them, as one that the caller may edit."""
    return np.require(array, requirements="W") if isinstance(array, np.ndarray) else array


@contextmanager
def warning_as_sklearn() -> Iterator[None]:
    """Let the engine warn, in this thread, with a class that is also scikit-learn's."""
    token = results.UNFILLED.set(ConvergenceWarning)
    try:
        yield
    finally:
        results.UNFILLED.reset(token)


def starts(init: Any, n_init: Any, unguided_runs: int) -> dict[str, Any]:
    """Return the engine's `init` and `n_init`. "auto" is `unguided_runs` for a random start."""
    if isinstance(n_init, str):
        validation.check_option(n_init, "n_init", ("auto",))
        unguided = init == "random" if isinstance(init, str) else callable(init)
        n_init = unguided_runs if unguided else 1
    elif not is_drawn(init) and validation.check_count(n_init, "n_init") > 1:
        warnings.warn(
            f"Explicit initial center position passed: performing only one init, not "
            f"n_init={n_init}. Use n_init='auto'.",
            RuntimeWarning,
            stacklevel=4,
        )
    return {"init": by_position(init), "n_init": n_init}


def by_position(init: Any) -> Any:
    """Return `init` without any column names, which the engine would match."""
    return np.asarray(init) if library_of(init) else init
