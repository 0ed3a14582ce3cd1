"""A sparse matrix of SciPy or CuPy."""

from __future__ import annotations

import itertools
import math
import operator
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import numpy as np
from array_api_compat import is_cupy_array

from gpukmeans.backend.arrays import Array, dense_copy, to_device_of, to_host
from gpukmeans.backend.devices import choose_gpu, move, working_on
from gpukmeans.backend.interop import give_back
from gpukmeans.data import validation
from gpukmeans.data.budget import too_small
from gpukmeans.data.kinds.base import Input, Setup, joined
from gpukmeans.data.kinds.dense import VIEWED_VALUES
from gpukmeans.data.queries import Query, with_zero_rows
from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.blocks import NoDirectionError, check_spread
from gpukmeans.data.sources.sparse import SparseSource, query_block, sparse_block, usable
from gpukmeans.data.sources.weights import normalized
from gpukmeans.data.support import Needs
from gpukmeans.kernels.choice import sparse_kernels
from gpukmeans.kernels.contract import promised_bytes
from gpukmeans.kernels.sparse.rows import SparseRows, library, spans
from gpukmeans.metrics.base import Metric

# A fit holds its starting, old and new centres, the kernels' table, and two limbs for each sum.
CENTER_COPIES, SUM_BYTES = 5, 16
ROW_BYTES = 128  # mostly the costs of k-means++'s candidates


class SparseInput(Input):
    """The `Input` of a sparse matrix. Results are dense arrays of NumPy or CuPy."""

    kind = "sparse"

    def __init__(self, X: Any) -> None:
        if len(X.shape) > 2:
            raise ValueError(f"X is sparse, with shape {X.shape}. Reshape it to (rows, columns).")
        validation.check_layout(X.shape, X.dtype)
        self.original = X
        self.shape = (1, X.shape[0], X.shape[1])
        with working_on(choose_gpu(None, getattr(X, "data", None))):
            self._matrix = X.tocsr()
            self._stored = _check_structure(self._matrix)
        self.dtype = validation.center_dtype(validation.numeric(np.zeros(0, X.dtype), "X"))
        self.on_gpu = is_cupy_array(self._matrix.data)
        self._rows: SparseRows | None = None

    def choose_gpu(self, device: str | None) -> int | None:
        return choose_gpu(device, self._matrix.data)

    def give_back(self, array: Array) -> Array:
        return give_back(array[0, ...], self._matrix.data)

    def suited(self, needs: Needs, metric: Metric, scaled: bool) -> Input:
        """Make blocks dense where zeros would not stay zero, or no product gives the distance."""
        if metric.takes_distances:
            raise ValueError(
                f"metric={metric.name!r} cannot be used with a sparse matrix. Pass a dense array "
                "that holds the distance of every pair."
            )
        if metric.distance.squared and not (
            scaled or metric.view.embedding or Needs.DENSE in needs
        ):
            return self
        from gpukmeans.data.kinds.converted import ConvertedInput, ConvertedRows

        X = self._matrix.get() if self.on_gpu else self._matrix
        room = promised_bytes(X.data.nbytes + X.indices.nbytes, self.shape) // 2
        return ConvertedInput(self, ConvertedRows(X, operator.methodcaller("toarray")), room)

    def source(
        self, weights: Array | None, setup: Setup, k: int, passes: int, whole: bool = False
    ) -> AbstractContextManager[Source]:
        self._check_room(setup, k)
        rows = self.rows(setup)
        kernels = sparse_kernels(setup.kernels, setup.gpu is not None)
        weights, unit = normalized(None if weights is None else to_device_of(weights, rows.data))
        block = sparse_block(usable(rows, setup.view, kernels, self.dtype), weights, kernels)
        check_spread(block.stats.radius)
        return nullcontext(SparseSource(block, setup.metric.on(kernels), self.dtype, unit))

    def answer(self, query: Query, centers: Array, setup: Setup) -> tuple[Array, ...]:
        X = self.rows(setup)
        view = setup.view
        kernels = sparse_kernels(setup.kernels, setup.gpu is not None)
        metric = setup.metric.on(kernels)
        centers = to_device_of(centers, X.data)
        centers = kernels.view(centers, view, "float64") if view else centers
        # Every piece reads all the centres, so it should be no smaller than they are.
        pieces = list(spans(X.lengths, max(VIEWED_VALUES, math.prod(centers.shape))))
        parts = ((X.part(rows) if len(pieces) > 1 else X, rows.start) for rows in pieces)

        def ask(part: SparseRows, first: int) -> tuple[Array, ...]:
            with suppress(NoDirectionError):
                block = query_block(usable(part, view, kernels, "float64", first))
                return query(metric, block, centers)
            rows = usable(part, setup.keeping_zeros().view, kernels, "float64", first)
            return with_zero_rows(query(metric, query_block(rows), centers), rows)

        return joined(itertools.starmap(ask, parts), self.shape[1])

    def rows(self, setup: Setup) -> SparseRows:
        """Return the rows on the working device, copying only the arrays that have to change."""
        if self._rows is None:
            with working_on(self.choose_gpu(None)):
                self._rows = self._tidied(setup.kernels)
        return _moved(self._rows, setup.gpu)

    def _check_room(self, setup: Setup, k: int) -> None:
        """Refuse a `memory_limit` that a fit cannot keep: sparse rows are not streamed."""
        _, n, d = self.shape
        size = np.dtype(self.dtype).itemsize
        needed = k * d * (CENTER_COPIES * size + SUM_BYTES) + (2 * size + 8) * self._stored
        needed += ROW_BYTES * n
        if setup.memory_limit is not None and setup.memory_limit < needed:
            reason = f"{k} dense centres of {d:,} columns and their sums must be held at once"
            raise too_small(setup.memory_limit, needed, reason)

    def _tidied(self, kernels: str) -> SparseRows:
        X, stored = self._matrix, self._stored
        data, indices, indptr = X.data[:stored], X.indices[:stored], X.indptr
        rows = self._converted(data, indices, indptr)
        # Asking X itself would write to it, and its answer can be out of date.
        unsorted = indices[1:] <= indices[:-1]
        unsorted[indptr[(indptr > 0) & (indptr < stored)] - 1] = False
        if not bool(unsorted.any()):
            return rows
        if kernels != "generic" and not self.on_gpu:
            from gpukmeans.kernels.cpu.sparse.rows import sorted_rows

            ordered = sorted_rows(rows)
            if ordered is not None:
                return ordered
        X = library(data).csr_matrix((data, indices, indptr), shape=X.shape, copy=True)
        X.sum_duplicates()  # in X's own dtype, as `toarray` does
        return self._converted(X.data, X.indices, X.indptr)

    def _converted(self, data: Array, indices: Array, indptr: Array) -> SparseRows:
        if data.dtype != self.dtype or not data.flags.c_contiguous:
            data = dense_copy(data, self.dtype)
        indices = indices.astype(
            "int32" if indices.dtype == "int32" else "int64", order="C", copy=False
        )
        return SparseRows(data, indices, indptr.astype(np.int64), self.shape[2])


def _check_structure(X: Any) -> int:
    """Return how many values X stores, if its arrays agree with each other and with its shape."""
    n, d = X.shape
    indptr = X.indptr
    rising = len(indptr) == n + 1 and int(indptr[0]) == 0 and (indptr[1:] >= indptr[:-1]).all()
    if not (rising and int(indptr[-1]) <= min(len(X.data), len(X.indices))):
        raise ValueError(
            f"X.indptr must have {n + 1} entries that rise from 0 to the number of stored values. "
            "Build the matrix again."
        )
    indices = X.indices[: int(indptr[-1])]
    if len(indices) and not 0 <= int(indices.min()) <= int(indices.max()) < d:
        place = int(((indices < 0) | (indices >= d)).argmax())
        raise ValueError(
            f"X has an entry in column {int(indices[place])} at row "
            f"{np.searchsorted(to_host(indptr), place, 'right') - 1}, but only {d} columns. "
            "Build the matrix again with its true shape."
        )
    return len(indices)


def _moved(X: SparseRows, gpu: int | None) -> SparseRows:
    """Return X on `gpu`, which must be current, or on the host for None."""
    if gpu == choose_gpu(None, X.data):
        return X
    data, indices, indptr = (
        move(array[None, :, None], gpu)[0, :, 0] for array in (X.data, X.indices, X.indptr)
    )
    return SparseRows(data, indices, indptr, X.d)
