"""Take X in by scikit-learn's conventions, but leave it where and as it is stored."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, validate_data

from gpukmeans.backend.interop import adopt, holds_arrays
from gpukmeans.data.kinds import as_input
from gpukmeans.data.kinds.base import Input
from gpukmeans.data.kinds.frames import computed, library_of


def estimator_input(estimator: Any, X: Any, reset: bool) -> Input:
    """Return the input of X. Record its columns in `estimator` with `reset`, or else check them."""
    X = adopt(X, "X") if holds_arrays(X) else computed(X)
    if library_of(X) or hasattr(X, "columns") or hasattr(estimator, "feature_names_in_"):
        # Only the names: the engine checks the values in a pass that it makes anyway.
        validate_data(estimator, X, reset=reset, skip_check_array=True, ensure_2d=False)
    data = _input(estimator, X)
    d = data.shape[2]
    if reset:
        estimator.n_features_in_ = d
    elif d != getattr(estimator, "n_features_in_", d):
        raise ValueError(
            f"X has {d} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input. Pass the columns that it was fitted on."
        )
    return data


def _input(estimator: Any, X: Any) -> Input:
    if library_of(X) and not hasattr(X, "__len__"):
        return as_input(X)  # which says to collect a lazy frame
    shape = getattr(X, "shape", ())
    if len(shape) != 2 or 0 in shape:
        if hasattr(X, "__dlpack__") and not isinstance(X, np.ndarray):  # it may be on a GPU
            raise ValueError(f"X has shape {tuple(shape)}. Reshape your data to (rows, columns).")
        return _converted(estimator, X)
    if isinstance(X, np.ndarray) and X.dtype.kind in "OcSU":
        return _converted(estimator, X)
    if library_of(X) == "pandas" and all(getattr(t, "fill_value", 1) == 0 for t in X.dtypes):
        return as_input(X.sparse.to_coo())
    try:
        return as_input(X)
    except TypeError as refusal:
        if not library_of(X):
            raise
        try:  # scikit-learn also takes numbers that are stored as categories or as text
            return _converted(estimator, X)
        except (TypeError, ValueError):
            raise ValueError(*refusal.args) from None


def _converted(estimator: Any, X: Any) -> Input:
    """Let scikit-learn convert X, or refuse it in the words that its users know."""
    options = {"accept_sparse": True, "ensure_all_finite": False, "input_name": "X"}
    return as_input(check_array(X, dtype=[np.float64, np.float32], estimator=estimator, **options))
