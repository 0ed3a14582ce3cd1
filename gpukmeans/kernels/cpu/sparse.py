"""Fused CPU kernels for sparse rows. They replace the generic passes, and none of the rules."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from gpukmeans.arrays import Array, HostArray
from gpukmeans.kernels.base import Block, Updater
from gpukmeans.kernels.cpu import CpuKernels, sparse_rows
from gpukmeans.kernels.cpu.sparse_costs import Costs
from gpukmeans.kernels.cpu.sparse_exact import exact_distances
from gpukmeans.kernels.cpu.sparse_means import Clusters
from gpukmeans.kernels.cpu.sparse_scores import CONTESTED, Product
from gpukmeans.kernels.sparse import SparseKernels
from gpukmeans.kernels.sparse.assign import SparseAssigner
from gpukmeans.kernels.sparse.rows import SparseRows
from gpukmeans.kernels.sparse.ruler import Ruler
from gpukmeans.kernels.spherical import SphericalKernels


class CpuRuler(Ruler):
    """See `Ruler`."""

    def __init__(self, X: SparseRows, centers: Array) -> None:
        dtype = np.float32 if centers.dtype == np.float32 else np.float64
        super().__init__(X, np.ascontiguousarray(centers, dtype))
        self._costs = Costs(X, self.centers)
        self._norms = self._costs.norms

    def label(self, labels: Array, rows: Array | None = None) -> None:
        """See `Ruler.label`."""
        if rows is None:
            self._product.label(labels, self.gamma, self.widening)
            rows = np.flatnonzero(labels == CONTESTED)
        if len(rows):
            super().label(labels, rows)

    def scores(self, rows: Array) -> tuple[Array, Array]:
        """See `Ruler.scores`."""
        scores = np.empty((len(rows), len(self.centers)))
        return scores, self._product.score(rows, scores)

    def exact(self, rows: Array, chosen: Array) -> Array:
        """See `Ruler.exact`."""
        return exact_distances(self.X, self.centers, rows, chosen)

    def _footprints(self, rows: Array) -> Array:
        return np.full(len(rows), len(self.centers))

    def _split_costs(self, rows: Array, chosen: Array) -> Array:
        return self._costs.between(rows, chosen)

    @cached_property
    def _product(self) -> Product:
        product = Product(self.X, len(self.centers), self.centers.dtype)
        product.pack(self.centers, self._norms[1] + self._norms[2])
        return product


class CpuSparseAssigner(SparseAssigner):
    """See `Assigner`."""

    def ruler(self, centers: Array) -> Ruler:
        """See `SparseAssigner.ruler`."""
        return CpuRuler(self._block.X, centers)

    def _move(self, rows: Array, old: Array, new: Array) -> None:
        self._clusters.move(self._sums, rows, old, new)

    @cached_property
    def _clusters(self) -> Clusters:
        return Clusters(self._block, self._k)


class CpuSparseKernels(SparseKernels, CpuKernels):
    """See `Kernels`."""

    _unit_rows = staticmethod(sparse_rows.unit_rows)
    _survey = staticmethod(sparse_rows.survey)
    _assigner = CpuSparseAssigner
    ruler = CpuRuler

    def updater(self, block: Block, k: int) -> Updater:
        """See `Kernels.updater`."""
        return Clusters(block, k) if isinstance(block.X, SparseRows) else super().updater(block, k)

    def _scores_to_rows(self, X: SparseRows, most: int) -> Callable[[Array], Array]:
        """Write the candidates straight into the table, so that no step costs O(d)."""
        product, rows = Product(X, most, X.dtype), np.arange(X.shape[1])
        scores = np.empty((most, len(rows)))

        def to_rows(candidates: HostArray) -> HostArray:
            stored = [slice(X.indptr[i], X.indptr[i + 1]) for i in candidates]
            for j, own in enumerate(stored):
                product.table[product.slots[own], j] = X.data[own]
                product.center_norms[j] = np.square(X.data[own], dtype=np.float64).sum()
            product.score(rows, scores.T)
            for j, own in enumerate(stored):
                product.table[product.slots[own], j] = 0
            return scores[: len(candidates)]

        return to_rows


class CpuSphericalKernels(SphericalKernels):
    """See `SphericalKernels`."""

    def updater(self, block: Block, k: int) -> Updater:
        """See `Kernels.updater`."""
        if isinstance(block.X, SparseRows):
            return Clusters(block, k, spherical=True)
        return super().updater(block, k)
