"""Pick the kernel set for a call."""

from __future__ import annotations

import functools
import importlib
import math
import sys
import warnings
from importlib.util import find_spec

import numpy as np
from array_api_compat import is_cupy_array

from gpukmeans.backend.arrays import Array, HostArray
from gpukmeans.backend.errors import Argument, Message
from gpukmeans.kernels.contract import Kernels
from gpukmeans.kernels.generic import GenericKernels
from gpukmeans.kernels.records import Arcs, Flow

KERNELS = ("auto", "generic", "fused")
# Multiply-adds that array calls finish in the ten seconds that a fit's kernels take to compile.
WORTH_COMPILING = 2e11
OLDEST_ARCH = 80  # Triton uses no tensor cores on earlier cards
OLDEST_TRITON = (3, 5)


class NoFusedKernelsError(ValueError):
    """The fused kernels were asked for, and `problem` says why they cannot be had."""

    problem: str | None


def choose_kernels(kernels: str, X: Array, k: int, passes: int, n: int | None = None) -> Kernels:
    """Return the set for about `passes` assignments to k centres of X, or of n rows like X's."""
    if kernels == "generic":
        return GenericKernels()
    if is_cupy_array(X):
        problem = _triton_problem(X.device.id)
        if problem is None:
            from gpukmeans.kernels.cuda import CudaKernels

            return CudaKernels()
        if kernels == "auto":
            _warn_once(f"Using the slower generic kernels, because {problem}.")
    elif isinstance(X, np.ndarray):
        passes *= -(-n // X.shape[1]) if n else 1
        # Handling a row costs about as much as 16 more columns and 16 more centres.
        work = passes * math.prod(X.shape[:2]) * (X.shape[2] + 16) * (k + 16)
        if kernels == "fused" or work >= WORTH_COMPILING or cpu_kernels_are_built():
            return _cpu_kernels()
    else:
        problem = "they take NumPy, CuPy, PyTorch and JAX arrays only"
    if kernels == "fused":
        raise _not_fused(problem)
    return GenericKernels()


def host_kernels(kernels: Kernels, X: Array) -> Kernels:
    """Return the set for work on a copy of X on the host, where `kernels` work on X itself."""
    return choose_kernels("auto", np.empty((0, 0, 0)), 1, 1) if is_cupy_array(X) else kernels


def sparse_kernels(kernels: str, on_gpu: bool) -> Kernels:
    """Return the set for sparse rows. Wide centres make even a few worth the CPU's fused one."""
    if kernels != "generic" and not on_gpu:
        from gpukmeans.kernels.cpu.sparse.kernels import CpuSparseKernels

        return CpuSparseKernels()
    if kernels == "fused":
        raise _not_fused("sparse rows have none on a GPU")
    from gpukmeans.kernels.sparse import SparseKernels

    return SparseKernels()


def _not_fused(problem: str | None) -> NoFusedKernelsError:
    cause = Message(Argument("kernels", "fused"), f" cannot be used, because {problem}.")
    error = NoFusedKernelsError(Message(cause, " Use ", Argument("kernels", "auto"), "."))
    error.problem = problem
    return error


def transport(arcs: Arcs, lows: HostArray, highs: HostArray, prices: HostArray) -> Flow:
    """Return the cheapest flow that keeps each cluster's load within its limits.

    Good `prices` only save time. Shortest paths are sequential, so all sets share the CPU's kernel.
    """
    from gpukmeans.kernels.cpu import transport

    return transport.transport(arcs, lows, highs, prices)


@functools.cache
def _cpu_kernels() -> Kernels:
    from gpukmeans.kernels.cpu.kernels import CpuKernels

    return CpuKernels()


@functools.cache
def cpu_kernels_are_built() -> bool:
    """Return whether the package holds machine code for this processor."""
    from gpukmeans.kernels.cpu.runtime.target import chosen

    return chosen().seal.exists()


@functools.cache
def _triton_problem(gpu: int) -> str | None:
    """Return why the Triton kernels cannot run on `gpu`, or None if they can."""
    import cupy

    arch = int(cupy.cuda.Device(gpu).compute_capability)
    if arch < OLDEST_ARCH:
        return f"GPU {gpu} has compute capability {arch / 10}, and the fused ones need 8.0"
    if sys.platform != "linux":
        return "the fused ones need Triton, which runs on Linux only"
    if find_spec("triton") is None:
        return "Triton is not installed. Run: pip install triton"
    version = "?"
    try:
        version = importlib.import_module("triton").__version__
        if tuple(map(int, version.split(".")[:2])) < OLDEST_TRITON:
            return f"Triton {version} is older than 3.5. Upgrade it, with PyTorch if that pins it"
        from gpukmeans.kernels.cuda.launch import check_gpu

        check_gpu()
    except Exception as error:  # a broken install or an unknown card can fail in any way
        return f"Triton {version} does not work on GPU {gpu}: {error}"
    return None


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=4)
