"""The pairs of an array library and a kernel set that the contract covers."""

import functools
import importlib
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import gpukmeans as gk
from gpukmeans.backend.devices import gpu_problem
from gpukmeans.data.sources.blocks import make_block
from gpukmeans.kernels.generic import GenericKernels
from gpukmeans.kernels.origin import robust_origin

# Triton's interpreter takes up to a second for each tile of 128 rows.
INTERPRETED_ROWS = 135
INTERPRETED_ITERATIONS = 3

SIMULATED = "simulated_gpu" in sys.modules

no_gpu_reason = functools.cache(gpu_problem)


def host(array):
    """Return an array of any library as a NumPy array."""
    library = type(array).__module__.partition(".")[0]
    if library == "cupy":
        return array.get()
    if library == "array_api_strict":
        return np.from_dlpack(array)
    return np.asarray(array.cpu() if library == "torch" else array)


@dataclass(frozen=True)
class Backend:
    name: str
    library: str
    fused: bool

    @property
    def on_gpu(self):
        return self.library == "cupy"

    @property
    def interpreted(self):
        return self.name == "triton-interpreted" or (self.name == "cupy-fused" and SIMULATED)

    def rows(self, wanted):
        """Return how many rows a test that wants `wanted` can afford."""
        return min(wanted, INTERPRETED_ROWS) if self.interpreted else wanted

    def iterations(self, wanted):
        """Return how many iterations a test that wants `wanted` can afford."""
        return min(wanted, INTERPRETED_ITERATIONS) if self.interpreted else wanted

    def put(self, array):
        """Return a NumPy array in this backend's library, or skip if it cannot hold one such."""
        if array is None:
            return None
        if self.library == "numpy" and not self.interpreted:
            return array
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        if self.library == "array_api_strict" and array.dtype.name in ("float16", "bfloat16"):
            pytest.skip("the Array API standard has no 16-bit floats")
        return importlib.import_module(self.library).asarray(array)

    def kernels(self):
        if not self.fused:
            return GenericKernels()
        if self.name in TRITON:
            return importlib.import_module("gpukmeans.kernels.cuda").CudaKernels()
        return importlib.import_module("gpukmeans.kernels.cpu.kernels").CpuKernels()

    def block(self, X, weights=None):
        """Return the block of NumPy rows (batch, n, d) and weights (batch, n) in [0, 1]."""
        return make_block(self.put(X), self.put(weights), self.kernels(), robust_origin(X))

    def fit(self, X, k, **options):
        """Fit with this backend's kernels. NumPy arguments move to its library first."""
        options = {"random_state": 0, "max_iter": self.iterations(300)} | options
        for name in ("init", "sample_weight"):
            if isinstance(options.get(name), np.ndarray):
                options[name] = self.put(options[name])
        X = self.put(X) if isinstance(X, np.ndarray) else X
        return gk.fit(X, k, kernels="fused" if self.fused else "generic", **options)


BACKENDS = {
    backend.name: backend
    for backend in (
        Backend("numpy-generic", "numpy", fused=False),
        Backend("strict-generic", "array_api_strict", fused=False),
        Backend("numpy-fused", "numpy", fused=True),
        Backend("triton-interpreted", "numpy", fused=True),
        Backend("cupy-generic", "cupy", fused=False),
        Backend("cupy-fused", "cupy", fused=True),
    )
}
REFERENCE = BACKENDS["numpy-generic"]
CPU = ("numpy-generic", "numpy-fused")
GPU = ("cupy-generic", "cupy-fused")
NATIVE = CPU + GPU  # those that users run, which can afford large inputs
COMPILED = (*NATIVE, "strict-generic")  # all but the interpreter
TRITON = ("triton-interpreted", "cupy-fused")


def parameters(names):
    return [pytest.param(n, marks=[pytest.mark.gpu] if BACKENDS[n].on_gpu else []) for n in names]


def only(*names):
    """Return a decorator that narrows a test's `backend` fixture to these names."""
    return pytest.mark.parametrize("backend", parameters(names), indirect=True)
