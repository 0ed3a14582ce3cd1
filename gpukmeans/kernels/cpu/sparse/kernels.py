"""Fused CPU kernels for sparse rows. They replace the generic passes, and none of the rules."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray
from gpukmeans.kernels.contract import Block, Report, Totals, Update, Updater
from gpukmeans.kernels.cpu.kernels import CpuKernels
from gpukmeans.kernels.cpu.sparse import rows as sparse_rows
from gpukmeans.kernels.cpu.sparse.costs import Costs
from gpukmeans.kernels.cpu.sparse.exact import exact_distances
from gpukmeans.kernels.cpu.sparse.means import Clusters
from gpukmeans.kernels.cpu.sparse.scores import CONTESTED, Product
from gpukmeans.kernels.distance import Distance
from gpukmeans.kernels.records import Partition, Separation
from gpukmeans.kernels.rounding import LANES, UNIT64
from gpukmeans.kernels.sparse import SparseKernels
from gpukmeans.kernels.sparse.assign import SparseAssigner
from gpukmeans.kernels.sparse.measuring import SparseDistances
from gpukmeans.kernels.sparse.rows import SparseRows
from gpukmeans.kernels.sparse.seeds import Scores


class CpuSparseDistances(SparseDistances):
    """`SparseDistances` from the fused product and costs."""

    def __init__(self, X: SparseRows, centers: Array, product: Product | None = None) -> None:
        """Take over a `product` that holds the centres, with norms that are plain sums."""
        super().__init__(X, _readable(centers))
        if product is not None:
            self._product = product
            self.gamma += (X.d / LANES + 4) * UNIT64

    def label(self, labels: Array, rows: Array | None = None) -> None:
        if rows is None:
            self._product.label(labels, self.gamma, self.widening)
            rows = np.flatnonzero(labels == CONTESTED)
        if len(rows):
            super().label(labels, rows)

    def scores(self, rows: Array, by_terms: bool) -> tuple[Array, Array]:
        scores = np.empty((len(rows), len(self.centers)))
        return scores, self._product.score(rows, scores)

    def exact(self, rows: Array, chosen: Array) -> Array:
        return exact_distances(self.X, self.centers, rows, chosen)

    def _footprints(self, rows: Array) -> Array:
        return np.full(len(rows), len(self.centers))

    def _split_costs(self, rows: Array, chosen: Array) -> Array:
        return self._costs.between(rows, chosen)

    @cached_property
    def _costs(self) -> Costs:
        return Costs(self.X, self.centers)

    @cached_property
    def _norms(self) -> Array:
        return self._costs.norms

    @cached_property
    def _product(self) -> Product:
        product = Product(self.X, len(self.centers), self.centers.dtype)
        product.pack(self.centers, self._norms[1] + self._norms[2])
        return product


@dataclass(frozen=True)
class _OwnTotals(Totals):
    """Totals that know their assigner, which can update from them without visiting every column."""

    assigner: CpuSparseAssigner


class CpuSparseAssigner(SparseAssigner):
    """A sparse assigner that also updates, visiting only the columns that its clusters hold."""

    _latest: HostArray | None = None  # the centres that `update` last made, which are read-only
    _product: Product | None = None  # holds them

    def measurer(self, centers: Array) -> SparseDistances:
        return CpuSparseDistances(self._block.X, centers)

    def assign(self, centers: Array) -> None:
        product = self._product if centers is self._latest else None
        CpuSparseDistances(self._block.X, centers, product).label(self.labels[0])

    def step(self, centers: Array, unless: Array | None = None) -> Totals:
        totals = super().step(centers, unless)
        return _OwnTotals(totals.sums, totals.moved, self)

    def update(self, centers: Array, running: HostArray, spherical: bool) -> Update:
        old = _readable(centers)
        clusters = self._clusters
        if centers is not self._latest:
            clusters.include(old)
        if running[0] and (self._product is None or self._product.table.dtype != old.dtype):
            self._product = Product(self._block.X, self._k, old.dtype)
            clusters.fill(self._product)
        new = clusters.update(old, bool(running[0]), spherical)
        if running[0]:
            new.flags.writeable, self._latest = False, new
        weights, shifts, potentials = clusters.figures[:, None, :].copy()
        report = Report(weights, shifts, potentials, self._moved.copy())
        return Update(new, running > weights.all(axis=1), lambda: report)

    def _move(self, rows: Array, old: Array, new: Array) -> None:
        self._clusters.move(rows, old, new)

    @cached_property
    def _clusters(self) -> Clusters:
        return Clusters(self._block, self._k)

    @cached_property
    def _sums(self) -> Array:
        return self._clusters.sums[None, None, :, :, : self._block.X.d + 1]


class CpuSparseKernels(SparseKernels, CpuKernels):
    """The Numba kernels, for sparse rows and dense centres."""

    _unit_rows = staticmethod(sparse_rows.unit_rows)
    _column_stats = staticmethod(sparse_rows.column_stats)
    _assigner = CpuSparseAssigner
    measurer = CpuSparseDistances

    def updater(self, block: Block, k: int) -> Updater:
        if isinstance(block.X, SparseRows):
            return functools.partial(_update, False)
        return super().updater(block, k)

    def unit_updater(self, block: Block, k: int) -> Updater | None:
        return functools.partial(_update, True) if isinstance(block.X, SparseRows) else None

    def separations(
        self, distance: Distance, block: Block, partitions: Sequence[Partition]
    ) -> list[Separation]:
        from gpukmeans.kernels.cpu.sparse.separation import separations

        if isinstance(block.X, SparseRows):
            return separations(distance.norm, block, partitions)
        return super().separations(distance, block, partitions)

    def _scores_to_rows(self, X: SparseRows, most: int) -> Scores:
        """Write the candidates straight into the table, so that no step costs O(d)."""
        product = Product(X, most, X.dtype)
        rows = np.arange(X.shape[1])
        scores = np.empty((most, len(rows)))

        def to_rows(candidates: HostArray) -> tuple[HostArray, HostArray]:
            stored = [slice(X.indptr[i], X.indptr[i + 1]) for i in candidates]
            for j, own in enumerate(stored):
                product.table[product.slots[own], j] = X.data[own]
                product.center_norms[j] = np.square(X.data[own], dtype=np.float64).sum()
            product.score(rows, scores.T)
            for j, own in enumerate(stored):
                product.table[product.slots[own], j] = 0
            return scores[: len(candidates)], product.center_norms[: len(candidates)]

        return to_rows


def _update(unit: bool, totals: Totals, centers: Array, running: HostArray) -> Update:
    return cast("_OwnTotals", totals).assigner.update(centers, running, unit)


def _readable(centers: HostArray) -> HostArray:
    return np.ascontiguousarray(centers, np.float32 if centers.dtype == np.float32 else np.float64)
