"""Rows in compressed sparse form, on the host or on a GPU, and sums over their stored values."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import (
    GPU_TILE,
    HOST_TILE,
    Array,
    as_float64,
    dense_copy,
    namespace,
    to_device_of,
    to_host,
)
from gpukmeans.kernels.contract import Block, promised_bytes
from gpukmeans.kernels.rounding import LANES, ordered_sum
from gpukmeans.kernels.sparse.sums import RUN, SumTree, owners, sums_in_order

FEW_ROWS = 100  # SciPy copies more than these several times faster, despite its set-up


@dataclass(frozen=True, eq=False)
class SparseRows:
    """A batch of one CSR matrix, in which each row's columns rise strictly."""

    data: Array  # (stored,) float32 or float64; zeros are allowed
    indices: Array  # (stored,) int32 or int64
    indptr: Array  # (n + 1,) int64, from 0 to stored
    d: int
    pattern: dict[str, Any] = field(default_factory=dict)  # a cache that `data` does not affect

    @property
    def shape(self) -> tuple[int, int, int]:
        """(1, n, d)."""
        return 1, self.indptr.shape[0] - 1, self.d

    @property
    def dtype(self) -> Any:
        """The dtype of the values."""
        return self.data.dtype

    @cached_property
    def lengths(self) -> Array:
        """(n,) how many values each row stores."""
        return self.indptr[1:] - self.indptr[:-1]

    @cached_property
    def longest(self) -> int:
        """The most values that a row stores."""
        return int(self.lengths.max())

    @cached_property
    def largest(self) -> float:
        """The largest size of a value, or NaN if there is one."""
        if self.data.shape[0] == 0:
            return 0.0
        return float(np.maximum(float(self.data.max()), -float(self.data.min())))

    @cached_property
    def owners(self) -> Array:
        """(stored,) the row of each value."""
        return owners(self.indptr)

    @cached_property
    def _native(self) -> Any:
        return library(self.data).csr_matrix((self.data, self.indices, self.indptr), self.shape[1:])

    def with_column(self, values: Array) -> SparseRows:
        """Return the rows with one more column, which stores all n `values`."""
        xp = namespace(self.data)
        stored = self.data.shape[0]
        indptr = self.indptr + xp.arange(self.indptr.shape[0])
        data = xp.empty(stored + values.shape[0], dtype=self.dtype)
        indices = xp.full(data.shape, self.d, dtype=self.indices.dtype)
        places = xp.arange(stored) + self.owners
        data[places], indices[places] = self.data, self.indices
        data[indptr[1:] - 1] = values
        return SparseRows(data, indices, indptr, self.d + 1)

    def holding(self, data: Array) -> SparseRows:
        """Return rows with other values in the same places."""
        return replace(self, data=data)

    def part(self, rows: slice) -> SparseRows:
        """Return consecutive rows, without copying their values."""
        indptr = self.indptr[rows.start : rows.stop + 1]
        stored = slice(int(indptr[0]), int(indptr[-1]))
        return SparseRows(self.data[stored], self.indices[stored], indptr - indptr[0], self.d)

    def take(self, rows: Array) -> SparseRows:
        """Return a copy of the (m,) `rows`."""
        xp = namespace(self.data)
        rows = to_device_of(rows, self.data)
        if isinstance(rows, np.ndarray) and len(rows) > FEW_ROWS:
            part = self._native[rows]
            return SparseRows(part.data, part.indices, part.indptr.astype(np.int64), self.d)
        indptr = xp.cumulative_sum(self.lengths[rows], include_initial=True)
        places = (self.indptr[rows] - indptr[:-1])[owners(indptr)]
        places += xp.arange(places.shape[0])
        return SparseRows(self.data[places], self.indices[places], indptr, self.d)

    def dense(self, dtype: str) -> Array:
        """Return the (1, n, d) array. It is for a few rows, such as seeds."""
        result = namespace(self.data).zeros(self.shape, dtype=dtype)
        result[0, self.owners, self.indices] = dense_copy(self.data, dtype)
        return result

    def matrix(self) -> Any:
        """Return the rows as a float64 matrix of SciPy or CuPy."""
        parts = as_float64(self.data), self.indices, self.indptr
        return library(self.data).csr_matrix(parts, shape=self.shape[1:])

    def sums(self, terms: Array) -> Array:
        """Return each row's `ordered_sum` of float64 `terms`, one for each stored value.

        Zeros change no sum, so these are the bits that the dense rows would give.
        """
        n = self.shape[1]
        lanes = self.owners * LANES + self.indices % LANES
        add = np.bincount if isinstance(terms, np.ndarray) else sums_in_order
        return ordered_sum(add(lanes, terms, n * LANES).reshape(n, LANES))

    def repeatable_sums(self, terms: Array) -> Array:
        """Return each row's sums of float64 `terms`, in some order that never varies.

        On a GPU, they may have leading axes besides (stored,).
        """
        if isinstance(terms, np.ndarray):
            return self.sums(terms)
        if terms.shape[-1] == 0:
            return namespace(terms).zeros((*terms.shape[:-1], self.shape[1]))
        if "tree" not in self.pattern:
            self.pattern["tree"] = SumTree(self.indptr, self.longest)
        return self.pattern["tree"].sums(terms)

    @cached_property
    def sq_norms(self) -> Array:
        """(n,) each row's ‖x‖²."""
        few = self.data.shape[0] <= HOST_TILE
        parts = [self] if few else map(self.part, spans(self.lengths + RUN))
        found = [part.repeatable_sums(as_float64(part.data) ** 2) for part in parts]
        return namespace(self.data).concat(found)


class SparseBlock(Block):
    """A block whose X is `SparseRows`. Its origin is zero, since any other would fill them in."""

    @cached_property
    def origin(self) -> Array:
        return to_device_of(self.stats.origin, self.X.data)

    @property
    def allowance(self) -> int:
        return promised_bytes(self.X.data.nbytes + self.X.indices.nbytes, self.X.shape)


def library(array: Array) -> Any:
    """Return the sparse module that goes with a NumPy or CuPy array."""
    if isinstance(array, np.ndarray):
        import scipy.sparse

        return scipy.sparse
    import cupyx.scipy.sparse

    return cupyx.scipy.sparse


def spans(sizes: Array, budget: int | None = None) -> Iterator[slice]:
    """Cover items with slices whose `sizes` add up to about `budget`, by default a tile."""
    budget = budget or (HOST_TILE if isinstance(sizes, np.ndarray) else 4 * GPU_TILE)
    xp = namespace(sizes)
    cuts = []
    total = int(xp.sum(sizes))
    if total > budget:
        marks = xp.arange(budget, total, budget)
        cuts = to_host(xp.searchsorted(xp.cumulative_sum(sizes), marks, side="right")).tolist()
    return itertools.starmap(slice, itertools.pairwise(sorted({0, *cuts, sizes.shape[0]})))


def sq_gaps(rows: SparseRows, others: Any) -> Array:
    """Return `sq_distances` from each row to its like in a float64 matrix of SciPy or CuPy."""
    gaps = rows.matrix() - others
    return SparseRows(gaps.data, gaps.indices, gaps.indptr, rows.d).sums(gaps.data * gaps.data)
