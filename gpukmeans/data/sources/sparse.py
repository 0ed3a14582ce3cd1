"""Sparse rows in one device's memory."""

from __future__ import annotations

import hashlib
import itertools
import math

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, dtype_name, namespace, to_device_of, to_host
from gpukmeans.data.sources.blocks import Naming, grid_for, lightest, refuse
from gpukmeans.data.sources.memory import MemoryAssignment, MemorySource
from gpukmeans.data.sources.ranking import leading_rows, top_distinct
from gpukmeans.data.sources.weights import normalized
from gpukmeans.kernels.contract import Kernels
from gpukmeans.kernels.generic.column_stats import with_exponents
from gpukmeans.kernels.rounding import LARGEST_VALUE
from gpukmeans.kernels.sparse.column_stats import stats
from gpukmeans.kernels.sparse.rows import SparseBlock, SparseRows, spans
from gpukmeans.kernels.views import View

# Far more than the relative error of a sparse row's cost. Less would recheck fewer rows.
COST_ERROR = 1e-6


class SparseAssignment(MemoryAssignment):
    """The `Assignment` of sparse rows, whose costs are rounded otherwise than dense ones'."""

    def costliest(self, centers: Array, counts: HostArray) -> list[HostArray]:
        # The leaders are measured exactly, as dense rows are.
        xp = namespace(centers)
        weights = self._block.weights
        measurer = self._assigner.measurer(centers)  # type: ignore[attr-defined]
        costs = self._assigner.costs(centers)
        rough = xp.ones(self.labels.shape[1], dtype=xp.bool)
        if weights is not None:
            costs *= weights
        while len((picks := top_distinct(costs, counts))[0]):
            floor = costs[0, int(picks[0][-1])] * (1 - COST_ERROR)
            (rows,) = xp.nonzero(rough & (costs[0, :] >= floor))
            if rows.shape[0] == 0:
                break
            exact = measurer.exact(rows, xp.astype(self.labels[0, rows], xp.int64))
            costs[0, rows] = exact if weights is None else exact * weights[0, rows]
            rough[rows] = False
        return picks


class SparseSource(MemorySource):
    """A `Source` of sparse rows. Only the rows that become centres are ever dense."""

    sparse, assigning = True, SparseAssignment

    def _rows(self, rows: Array) -> Array:
        return self.block.X.take(rows[0, :])

    def sample(self, rows: Array, weights: Array) -> SparseSource:
        """Return the source of a copy of the (1, m) `rows`, with weights of their own."""
        weights, unit = normalized(weights)
        X = self.block.X.take(rows[0, :])
        block = sparse_block(X, to_device_of(weights, X.data), self.metric.kernels)
        return SparseSource(block, self.metric, self.dtype, unit)

    def take(self, rows: Array) -> Array:
        return self.block.X.take(rows[0, :]).dense(self.dtype)

    def outermost(self, point: Array, count: int) -> list[tuple[HostArray, HostArray]]:
        """Rows are told apart by digests, not by dense copies."""
        assigner = self.metric.assigner(self.block, 1)
        assigner.resume(namespace(point).zeros_like(assigner.labels))
        costs = assigner.costs(point)
        if self.block.weights is not None:
            costs = namespace(costs).where(self.block.weights > 0, costs, -1.0)
        return leading_rows(costs, self._digests, count)

    def _digests(self, rows: HostArray) -> HostArray:
        """Return (1, m, 8) numbers that are equal only for equal rows."""
        part = self.block.X.take(rows[0])
        values, columns, edges = (to_host(a) for a in (part.data, part.indices, part.indptr))
        digests = []
        for start, stop in itertools.pairwise(edges):
            held = start + np.flatnonzero(values[start:stop])
            digests.append(
                hashlib.sha256(values[held].tobytes() + columns[held].tobytes()).digest()
            )
        return np.frombuffer(b"".join(digests), np.uint32).reshape(1, -1, 8)


def sparse_block(X: SparseRows, weights: Array | None, kernels: Kernels) -> SparseBlock:
    """Return the block of usable rows, with weights in [0, 1]."""
    found = with_exponents(kernels.column_stats(X, np.zeros((1, X.d))), X.data[None, :, None])
    grid = grid_for(found, dtype_name(X), X.shape[1], lightest(weights))
    return SparseBlock(X, weights, found, grid)


def query_block(X: SparseRows) -> SparseBlock:
    """Return a block of usable rows that are only measured, and so need no mean or variance."""
    bounds = stats(np.zeros(X.d), 0.0, X.shape[1], X.largest, math.ulp(0.0))
    return SparseBlock(X, None, bounds, grid_for(bounds, dtype_name(X), X.shape[1], None))


def usable(X: SparseRows, view: View, kernels: Kernels, dtype: str, first: int = 0) -> SparseRows:
    """Return the view of X, or refuse the first row that has none. Rows count from `first` on."""
    rows: SparseRows = kernels.view(X, view, dtype) if view else X
    directed = view.unit and not view.keeps_zeros
    if not rows.largest <= LARGEST_VALUE or (directed and not bool(X.lengths.all())):
        row = _first_fault(rows, directed)
        refuse(X.part(slice(row, row + 1)).dense("float64"), view, Naming(first + row))
    return rows


def _first_fault(X: SparseRows, unit: bool) -> int:
    """Return the first row with a value that cannot be used or, with `unit`, with none at all."""
    faulty = to_host(X.lengths == 0) & unit
    for rows in spans(X.lengths):
        part = X.part(rows)
        fine = abs(part.data.astype(np.float64)) <= LARGEST_VALUE
        faulty[rows][to_host(part.owners[~fine])] = True
    return int(np.argmax(faulty))
