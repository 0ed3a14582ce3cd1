"""The kinds of X. Each knows how to become a source, and how to answer a query row by row."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from array_api_compat import is_dask_array

from gpukmeans.backend.interop import is_sparse
from gpukmeans.data import validation
from gpukmeans.data.formats import as_dataset
from gpukmeans.data.kinds.base import Input
from gpukmeans.data.kinds.dense import DenseInput
from gpukmeans.data.kinds.frames import features_of, from_frame, library_of
from gpukmeans.data.kinds.sparse import SparseInput
from gpukmeans.data.kinds.stored import DatasetInput


def as_input(X: Any, columns: tuple[str, ...] | None = None) -> Input:
    """Return the checked input that wraps X. A table gives only these `columns`, in this order."""
    if isinstance(X, Input):
        return X
    if isinstance(X, np.ndarray):
        return DenseInput(X)
    if is_sparse(X):
        return SparseInput(X)
    if library_of(X):
        return from_frame(X, columns)
    if is_dask_array(X):
        from gpukmeans.data.kinds.dask import DaskInput

        return DaskInput(X)
    if isinstance(X, str | os.PathLike):
        raise TypeError(f"X is the text {str(X)[:80]!r}. To read files, pass open_dataset(path).")
    dataset = as_dataset(X)
    return DenseInput(X) if dataset is None else DatasetInput(X, dataset, columns)


def as_features(X: Any, columns: Sequence[str] | None) -> Input:
    """As `as_input`, for rows that no model has chosen the columns of yet."""
    names = validation.check_columns(columns)
    if library_of(X):
        return features_of(X, names)
    data = as_input(X)
    if names not in (None, data.columns):
        advice = "Pass them to open_dataset" if data.columns else "Slice X, or pass a data frame"
        raise ValueError(f"columns={columns!r} picks from a data frame, and X is none. {advice}.")
    return data
