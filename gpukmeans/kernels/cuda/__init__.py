"""Fused Triton kernels for NVIDIA GPUs.

With TRITON_INTERPRET=1 they run on NumPy arrays instead, which is how they are tested without one.
"""

from __future__ import annotations

from collections.abc import Callable

from gpukmeans.backend.arrays import Array, HostArray
from gpukmeans.kernels.contract import Assigner, Block, ColumnStats, Updater
from gpukmeans.kernels.cuda.assigner import CudaAssigner
from gpukmeans.kernels.cuda.column_stats import column_stats
from gpukmeans.kernels.cuda.rows import sq_lengths
from gpukmeans.kernels.cuda.seeds import greedy_seeds
from gpukmeans.kernels.cuda.update import CudaUpdater
from gpukmeans.kernels.distance import Distance
from gpukmeans.kernels.generic import GenericKernels
from gpukmeans.kernels.generic.norms import NormPasses
from gpukmeans.kernels.views import View


class CudaKernels(GenericKernels):
    """The Triton kernels. Work is queued on CuPy's current device and stream."""

    name = "fused"

    def view(self, X: Array, view: View, dtype: str) -> Array:
        return view.apply(X, dtype, sq_lengths)

    def column_stats(self, X: Array, origin: HostArray) -> ColumnStats:
        return column_stats(X, origin)

    def assigner(self, block: Block, k: int) -> Assigner:
        return CudaAssigner(block, k)

    def updater(self, block: Block, k: int) -> Updater:
        return CudaUpdater(block, k)

    def greedy_seeds(
        self, block: Block, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
    ) -> Array:
        return greedy_seeds(block, first, uniforms, tick)

    def norm_passes(self, distance: Distance, block: Block, k: int) -> NormPasses:
        from gpukmeans.kernels.cuda.norms import CudaNormPasses

        return CudaNormPasses(distance, block, k)
