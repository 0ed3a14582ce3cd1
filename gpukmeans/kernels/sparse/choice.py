"""Pick the kernel set for sparse rows."""

from __future__ import annotations

from gpukmeans.kernels.contract import Kernels
from gpukmeans.kernels.sparse import SparseKernels
from gpukmeans.kernels.spherical import SphericalKernels


def sparse_kernels(kernels: str, on_gpu: bool, metric: str) -> Kernels:
    """Return the set that the option `kernels` asks for.

    On the CPU, "auto" is fused at any size: wide centres make even a few rows worth it.
    """
    if kernels != "generic" and not on_gpu:
        from gpukmeans.kernels.cpu.sparse.kernels import CpuSparseKernels, CpuSphericalKernels

        fused = CpuSparseKernels()
        return CpuSphericalKernels(fused) if metric == "cosine" else fused
    if kernels == "fused":
        raise ValueError(
            "kernels='fused' cannot be used, because sparse rows have none on a GPU. "
            "Use kernels='auto'."
        )
    generic = SparseKernels()
    return SphericalKernels(generic) if metric == "cosine" else generic
