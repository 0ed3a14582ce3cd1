"""Pick the kernel set for a call."""

from __future__ import annotations

import functools
import importlib
import math
import sys
import warnings
from importlib.util import find_spec
from typing import cast

import numpy as np
from array_api_compat import is_cupy_array

from gpukmeans.backend.arrays import Array
from gpukmeans.kernels.contract import Kernels
from gpukmeans.kernels.generic import GenericKernels
from gpukmeans.kernels.generic.norms import NormPasses
from gpukmeans.kernels.norms import NORMS, MakePasses, NormKernels
from gpukmeans.kernels.precomputed import PRECOMPUTED, AnswerKernels
from gpukmeans.kernels.spherical import GlobeKernels, SphericalKernels

METRICS = ("euclidean", "cosine", *NORMS)  # that take rows of any width
ALL_METRICS = (*METRICS, "haversine", PRECOMPUTED)
KERNELS = ("auto", "generic", "fused")
# Multiply-adds that array calls finish in the ten seconds that a fit's kernels take to compile.
WORTH_COMPILING = 2e11
NORM_PASS = 4  # a pass with no matrix product to call counts as this many
OLDEST_ARCH = 80  # Triton uses no tensor cores on earlier cards
OLDEST_TRITON = (3, 5)


def choose_kernels(
    kernels: str, X: Array, k: int, passes: int, metric: str = "euclidean", n: int | None = None
) -> Kernels:
    """Return the set for about `passes` assignments to k centres of X, or of n rows like X's."""
    if metric == PRECOMPUTED:
        return AnswerKernels()
    euclidean = euclidean_kernels(kernels, X, k, passes * (NORM_PASS if metric in NORMS else 1), n)
    if metric in NORMS:
        return NormKernels(euclidean, metric, norm_passes(euclidean))
    if metric == "haversine":
        return GlobeKernels(euclidean)
    return SphericalKernels(euclidean) if metric == "cosine" else euclidean


def euclidean_kernels(
    kernels: str, X: Array, k: int, passes: int, n: int | None = None
) -> GenericKernels:
    """Return the set on which every metric's is built."""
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
            from gpukmeans.kernels.cpu.kernels import CpuKernels

            return CpuKernels()
    else:
        problem = "they take NumPy, CuPy, PyTorch and JAX arrays only"
    if kernels == "fused":
        raise ValueError(f"kernels='fused' cannot be used, because {problem}. Use kernels='auto'.")
    return GenericKernels()


@functools.cache
def cpu_kernels_are_built() -> bool:
    """Return whether the package holds machine code for this processor."""
    from gpukmeans.kernels.cpu.runtime.target import chosen

    return chosen().seal.exists()


def norm_passes(euclidean: Kernels) -> MakePasses:
    """Return the passes that go with a set. Fused ones are imported only now that they are used."""
    if euclidean.name == "generic":
        return NormPasses
    home = type(euclidean).__module__
    package = importlib.import_module(f"{home}.norms".replace("kernels.norms", "norms.passes"))
    return cast("MakePasses", package.passes_for)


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
