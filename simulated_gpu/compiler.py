"""Stand in for NVRTC: the CUDA C++ that CuPy generates becomes a shared library for the host."""

import hashlib
import re
from pathlib import Path
from types import ModuleType

from simulated_gpu.building import CACHE, NATIVE, build

# CuPy's code relies on wrapping integers and on casts between pointers.
FLAGS = ["-std=c++17", "-O1", "-w", "-fpermissive", "-fwrapv", "-fno-strict-aliasing"]
LINKING = ["-shared", "-nostdlib", "-Wl,-Bsymbolic", "-lm", "-lc", "-lgcc"]
SHARED_VALUES = 16384  # in a block's dynamic shared memory

# Each kernel that CuPy has asked for in this process, whether or not its cache on disk had it.
requested: set[str] = set()


def install(cupy: ModuleType) -> None:
    """Replace CuPy's calls of NVRTC. Its own cache stays in use, and holds the libraries' paths."""
    compiler = cupy.cuda.compiler
    cached = compiler._compile_with_cache_cuda

    def noted(source: str, *arguments: object, **options: object) -> object:
        requested.add(source)
        return cached(source, *arguments, **options)

    compiler._compile_with_cache_cuda = noted
    version = str(CACHE) + hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
    compiler._preprocess = lambda *_: version  # which is part of that cache's keys
    compiler._compile_using_nvrtc_no_warning = lambda source, *_: (bytes(library(source)), None)


def library(source: str) -> Path:
    """Return the compiled kernels of `source`."""
    build("device.h.gch", [*FLAGS, "-x", "c++-header", str(NATIVE / "device.h")])
    program = for_host(source)
    name = hashlib.sha256(program.encode()).hexdigest()[:32] + ".so"
    return build(name, [*FLAGS, "-x", "c++", "-", *LINKING], program)


def for_host(source: str) -> str:
    """Return `source` as plain C++, with the symbols that native/launch.cpp looks up."""
    if "_block_stride" in source:  # one thread does a reduction far sooner than 512 fibers
        source = source.replace("const int _block_stride) {", "int) { const int _block_stride = 1;")
        source = re.sub(r"\b512( >>| /)", r"1\1", source).replace("__syncthreads();", "")
        source = re.sub(r"(thread|block)Idx.x", "0", source)
    # A kernel that returns from within its loop needs a thread for each item.
    cooperates = re.search(r"threadIdx|blockIdx|__sync|__shfl|\breturn;", source)
    # CuPy has NVRTC flush subnormal float32 values. The host can only flush both widths at once.
    flushes = re.search(r"CArray<float\b", source)
    source = re.sub(r"extern __shared__ (.*?)\[\]", rf"static \1[{SHARED_VALUES}]", source)
    return "\n".join(
        [
            '#include "device.h"',
            source,
            'extern "C" {',
            f"bool sim_cooperates = {int(bool(cooperates))}, sim_flushes = {int(bool(flushes))};",
            *(
                f"void sim_call_{name}(void** arguments) {{ call_kernel({name}, arguments); }}"
                for name in re.findall(r"__global__\s+void\s+(\w+)\s*\(", source)
            ),
            "}",
        ]
    )
