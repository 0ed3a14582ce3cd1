"""What the estimators share: queries against `cluster_centers_`, pickling and tags."""

from __future__ import annotations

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

from gpukmeans.backend.arrays import Array, HostArray, to_host
from gpukmeans.backend.devices import gpu_problem
from gpukmeans.backend.interop import adopt
from gpukmeans.data import queries, validation
from gpukmeans.data.kinds.base import Input
from gpukmeans.data.kinds.frames import library_of
from gpukmeans.estimators.intake import estimator_input
from gpukmeans.lloyd.starts import is_drawn
from gpukmeans.model import results
from gpukmeans.model.clustering import Clustering, model_of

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
        data = estimator_input(self, X, reset=True)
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
        return self._model().predict(data, device=self._query_device())

    def transform(self, X: Any) -> Array:
        """Return the (n, k) distances, not squared, from each row to each centre."""
        data = self._query_rows(X)
        return self._model().transform(data, device=self._query_device())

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
        return self._model()._measure(data, sample_weight, self._query_device(), self._losses)

    def _model(self) -> Clustering:
        """Return the model of the centres as they are now."""
        return model_of(self.cluster_centers_, self.metric, "cluster_centers_", self._medoids())

    def _medoids(self) -> HostArray | None:
        """Return `Setup.medoids`."""
        return None

    def _query_rows(self, X: Any) -> Input:
        if not self.__sklearn_is_fitted__():
            raise exceptions.NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call fit first."
            )
        return estimator_input(self, X, reset=False)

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
