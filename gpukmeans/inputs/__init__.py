"""The kinds of X. Each knows how to become a source, and how to answer a query row by row."""

from __future__ import annotations

from typing import Any

from gpukmeans.inputs.base import Input
from gpukmeans.inputs.dense import DenseInput
from gpukmeans.inputs.frames import from_frame, library_of
from gpukmeans.inputs.sparse import SparseInput
from gpukmeans.interop import is_sparse


def take_in(X: Any, columns: tuple[str, ...] | None = None) -> Input:
    """Return the checked input that wraps X. A table gives only these `columns`, in this order."""
    if isinstance(X, Input):
        return X
    if is_sparse(X):
        return SparseInput(X)
    if library_of(X):
        return from_frame(X, columns)
    return DenseInput(X)
