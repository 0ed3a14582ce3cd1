"""Put the code in native/ behind the CUDA entry points that CuPy imports.

CuPy reaches NVIDIA's libraries through function pointers in the capsules of cuda.bindings and
nvmath, and reads those once, when it is imported.
"""

import ctypes
import functools
import importlib
import sys

from simulated_gpu.building import NATIVE, build

BINDINGS = (
    "cuda.bindings.cyruntime",
    "cuda.bindings.cydriver",
    "cuda.bindings.cynvrtc",
    "nvmath.bindings.cycublas",
    "nvmath.bindings.cycusparse",
)
# Each function of native/, and the other entry points that it serves.
ALIASES = {
    "sim_succeed": """cuModuleUnload cuFuncSetAttribute cudaGetLastError cudaEventDestroy
        cudaEventRecord cudaStreamDestroy cudaStreamQuery cudaStreamWaitEvent
        cublasDestroy cublasSetStream cublasSetMathMode cublasSetPointerMode cusparseDestroy
        cusparseDestroyMatDescr cusparseSetStream cusparseSetMatType cusparseSetMatIndexBase""",
    "sim_new_handle": """cudaEventCreate cudaEventCreateWithFlags cudaStreamCreate
        cudaStreamCreateWithFlags cudaStreamCreateWithPriority cublasCreate cusparseCreate
        cusparseCreateMatDescr""",
    "sim_report_zero": """cudaStreamIsCapturing cudaStreamGetFlags cublasGetPointerMode
        cublasGetMathMode""",
    "sim_report_version": "cublasGetVersion cusparseGetVersion",
    "sim_synchronize": """cudaDeviceSynchronize cudaStreamSynchronize cudaEventSynchronize
        cudaEventQuery""",
    "cudaDriverGetVersion": "cudaRuntimeGetVersion",
    "cudaGetDevice": "cuCtxGetDevice",
    "cudaFree": "cudaFreeHost",
    "cudaMemcpyPeer": "cudaMemcpyPeerAsync",
    "cudaMemset": "cudaMemsetAsync",
    "cuGetErrorName": "cuGetErrorString",
    "cudaGetErrorName": "cudaGetErrorString cusparseGetErrorName cusparseGetErrorString",
}
PINNED = -1  # see `sim_owner` in native/memory.cpp


class Counters(ctypes.Structure):
    """What the devices have been asked to do since the process started."""

    _fields_ = [
        (name, ctypes.c_long)
        for name in (
            "launches",
            "synchronizations",
            "downloads",
            "downloaded_bytes",
            "float_atomics",
        )
    ]


_FLAGS = ["-std=c++20", "-O3", "-shared", "-Wl,-Bsymbolic-functions"]
_PATH = build("runtime.so", [*_FLAGS, *map(str, NATIVE.glob("*.cpp"))])
native = ctypes.CDLL(str(_PATH), ctypes.RTLD_GLOBAL)  # the compiled kernels link against it
native.sim_owner.argtypes = [ctypes.c_void_p]

counters = Counters.in_dll(native, "sim_counters")
arch = ctypes.c_int.in_dll(native, "sim_arch")
always_tf32 = ctypes.c_bool.in_dll(native, "sim_always_tf32")


def install() -> None:
    """Replace every entry point. One that is not simulated says so, and fails."""
    import cuda.pathfinder

    if "cupy" in sys.modules:
        raise ImportError("CuPy has been imported already. Import simulated_gpu before it.")
    cuda.pathfinder.load_nvidia_dynamic_lib = lambda name: None
    serving = {alias: name for name, aliases in ALIASES.items() for alias in aliases.split()}
    for module in BINDINGS:
        for name, capsule in importlib.import_module(module).__pyx_capi__.items():
            function = getattr(native, serving.get(name, name), None) or _missing(name)
            pointer = ctypes.cast(function, ctypes.c_void_p)
            ctypes.pythonapi.PyCapsule_SetPointer(ctypes.py_object(capsule), pointer)


@functools.cache  # keeps the callback alive
def _missing(name: str) -> ctypes._CFuncPtr:
    def fail() -> int:
        print(f"The simulated GPU has no {name}.", file=sys.stderr)
        return 1

    return ctypes.CFUNCTYPE(ctypes.c_int)(fail)
