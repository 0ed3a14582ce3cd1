"""Choose the device that does the work, and move data to it."""

from __future__ import annotations

import functools
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from typing import Any

import numpy as np
from array_api_compat import is_cupy_array

from gpukmeans.backend.arrays import Array, HostArray, to_host
from gpukmeans.backend.errors import Argument, Message
from gpukmeans.backend.files import redirect_cache

INSTALL = 'pip install "gpukmeans[cuda13]" (or "gpukmeans[cuda12]" for a CUDA 12 driver)'

# One thread's memcpy is slower than PCIe, so several fill pinned buffers in turn.
UPLOAD_THREADS = 8
UPLOAD_BYTES = 2**22


def gpu_problem(index: int = 0) -> str | None:
    """Return why GPU `index` cannot be used and what would help, or None if it can."""
    try:
        _prepare_cache()
    except OSError as error:
        return str(error)
    try:
        import cupy
    except Exception as error:  # a broken install can fail in any way
        return (
            f"CuPy cannot be imported ({error}). With a GPU and its driver in place, run: {INSTALL}"
        )
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        return f"CUDA finds no usable GPU ({error}). Check that nvidia-smi lists one"
    if index >= count:
        return f"this machine has {count} GPU(s), numbered from 0"
    try:
        cupy.cuda.nvrtc.getVersion()
    except RuntimeError:
        return f"CuPy finds no CUDA compiler library (NVRTC). Run: {INSTALL}"
    return None


@functools.cache
def _prepare_cache() -> None:
    """Let CuPy work without a home directory. It makes its cache when it is imported."""
    if "CUPY_CACHE_IN_MEMORY" in os.environ and "cupy" in sys.modules:
        return
    default = os.path.expanduser("~/.cupy/kernel_cache")  # noqa: PTH111  (as CuPy, never raising)
    if find_spec("cupy") and redirect_cache("CUPY_CACHE_DIR", default):
        os.environ["CUPY_CACHE_IN_MEMORY"] = "1"  # an imported CuPy heeds only this


def parse_device(device: str) -> re.Match[str]:
    """Return the match of a device's name, whose group is the GPU's index."""
    match = re.fullmatch(r"cpu|auto|cuda(?::(\d+))?", str(device))
    if match is None:
        raise ValueError(
            Message(
                Argument("device", device),
                " is unknown. Use None, 'cpu', 'cuda', 'cuda:1' or 'auto'.",
            )
        )
    return match


def choose_gpu(device: str | None, X: Array) -> int | None:
    """Return the index of the GPU that `device` names for X, or None for the CPU."""
    home = int(X.device.id) if is_cupy_array(X) else None
    if device is None:
        return home
    match = parse_device(device)
    if match[0] == "cpu":
        return None
    index = int(match[1]) if match[1] else home
    problem = gpu_problem(index or 0)
    if problem is None:
        import cupy

        return int(cupy.cuda.runtime.getDevice()) if index is None else index
    if match[0] == "auto":
        return None
    raise ValueError(
        Message(
            Argument("device", device),
            f" needs an NVIDIA GPU, but {problem}. To work without one, use ",
            Argument("device", "cpu"),
            " or ",
            Argument("device", "auto"),
            ".",
        )
    )


def working_on(gpu: int | None) -> AbstractContextManager[Any]:
    """Return a context in which new CuPy arrays land on `gpu`."""
    if gpu is None:
        return nullcontext()
    import cupy

    context: AbstractContextManager[Any] = cupy.cuda.Device(gpu)
    return context


def move(X: Array, gpu: int | None) -> Array:
    """Return X (batch, n, d) on `gpu`, which must be current, or on the host for None."""
    if gpu is None:
        return to_host(X) if is_cupy_array(X) else X
    if is_cupy_array(X):
        return X if X.device.id == gpu else X.copy()
    return _upload(to_host(X), gpu)


def _upload(X: HostArray, gpu: int) -> Array:
    """Copy X of any strides and byte order to a dense CuPy array, a few megabytes at a time."""
    import cupy
    import cupyx

    batch, n, d = X.shape
    dtype = X.dtype.newbyteorder("=") if X.dtype.byteorder in "<>" else X.dtype
    if X.nbytes <= UPLOAD_BYTES:
        return cupy.asarray(np.ascontiguousarray(X, dtype))
    try:
        result = cupy.empty(X.shape, dtype)
    except MemoryError as error:
        raise MemoryError(
            f"X takes {X.nbytes / 1e9:.1f} GB, more than GPU {gpu} has free. "
            "Use device='cpu', or store X as float16."
        ) from error
    # The pool may hand out memory that work queued on this stream still uses.
    cupy.cuda.get_current_stream().synchronize()
    rows = max(1, UPLOAD_BYTES // (d * dtype.itemsize))
    pieces = [(b, slice(i, i + rows)) for b in range(batch) for i in range(0, n, rows)]

    def send(worker: int) -> None:
        with cupy.cuda.Device(gpu), cupy.cuda.Stream(non_blocking=True) as stream:
            staging = cupyx.empty_pinned((rows, d), dtype)
            for piece in pieces[worker::UPLOAD_THREADS]:
                staged = staging[: len(X[piece])]
                staged[...] = X[piece]
                result[piece].set(staged)
                stream.synchronize()

    with ThreadPoolExecutor(UPLOAD_THREADS) as pool:
        list(pool.map(send, range(min(UPLOAD_THREADS, len(pieces)))))
    return result
