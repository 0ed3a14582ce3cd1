"""Compile Triton kernels and launch them through CuPy.

Triton's own launcher needs a C compiler, and before 3.9 also PyTorch, and it spends tens of
microseconds on each call. Here Triton only produces the binary, and arguments are packed once.
"""

from __future__ import annotations

import ctypes
import functools
import math
import os
import re
import threading
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from gpukmeans.backend.files import redirect_cache
from gpukmeans.backend.threads import allowed_threads
from gpukmeans.kernels.cuda.runtime import INTERPRETED, Card, current_card, xp

POINTERS = {
    "float64": "*fp64", "float32": "*fp32", "float16": "*fp16", "bfloat16": "*bf16", "bool": "*u8",
    "int64": "*i64", "int32": "*i32", "int16": "*i16", "int8": "*i8",
    "uint64": "*u64", "uint32": "*u32", "uint16": "*u16", "uint8": "*u8",
}  # fmt: skip
SCRATCH_POINTERS = 2  # Triton appends these to every kernel's parameters; ours leave them null
CUDA_13 = 13000  # as the driver reports it

_interpreting = threading.Lock()  # the interpreter patches Triton's language while it runs
_compilers = ThreadPoolExecutor(allowed_threads(), "gpukmeans-compiler")


class Stride(int):
    """An integer that the compiler may know to be 1 or a multiple, so that it can widen loads."""


class Options(NamedTuple):
    """How to compile a kernel."""

    num_warps: int = 4
    num_stages: int = 1
    enable_fp_fusion: bool = True  # off where the bits must match other devices'
    maxnreg: int | None = None


class Binary(NamedTuple):
    """A loaded kernel."""

    function: int
    threads: int
    shared_memory: int


Kinds = tuple[tuple[str, Any], ...]  # each parameter's type, and its divisor or constant value


class Launch:
    """A kernel with its arguments, which it picks by name from `arguments`.

    It starts compiling at once, and only its first call waits. So make several before calling one.
    """

    def __init__(
        self,
        kernel: Any,
        grid: int,
        arguments: Mapping[str, Any],
        options: Options = Options(),  # noqa: B008  (immutable)
    ) -> None:
        self.kernel, self.grid, self.options = kernel, grid, options
        # Holding the arrays keeps their memory from being reused.
        self._arguments = {name: arguments[name] for name in kernel.arg_names}
        kinds: list[tuple[str, Any]] = []
        words: list[int] = []
        self._places = {}
        for name, value in self._arguments.items():
            if name.isupper() or (type(value) is Stride and value == 1):
                kinds.append(("constexpr", int(value) if type(value) is Stride else value))
            else:
                self._places[name] = len(words)
                words.append(_word(value))
                kinds.append(_kind(value, words[-1]))
        self.kinds: Kinds = tuple(kinds)
        block = ctypes.c_int64 * (len(words) + SCRATCH_POINTERS)
        self._words = block(*words)
        first = ctypes.addressof(self._words)
        self._addresses = block(*range(first, first + ctypes.sizeof(block), 8))
        self._function = 0
        if not INTERPRETED:
            self._card, self._stream = current_card(), xp.cuda.get_current_stream().ptr
            _building(kernel, self.kinds, options, self._card.arch)

    def __call__(self, grid: int | None = None, **changes: Any) -> None:
        """Queue the kernel on the stream that was current when it was bound.

        `changes` replace arguments by others of their type and alignment.
        """
        self._arguments.update(changes)
        for name, value in changes.items():
            self._words[self._places[name]] = value if type(value) is int else _word(value)
        if INTERPRETED:
            self._interpret(grid or self.grid)
            return
        if not self._function:
            binary = _load(self.kernel, self.kinds, self.options, self._card)
            sizes, parameters = (binary.threads, 1, 1), ctypes.addressof(self._addresses)
            self._rest = (1, 1, *sizes, binary.shared_memory, self._stream, parameters, 0)
            self._function = binary.function
        xp.cuda.driver.launchKernel(self._function, grid or self.grid, *self._rest)

    def _interpret(self, grid: int) -> None:
        """Run on the CPU, first checking what a GPU would take on trust."""
        for name, (kind, detail) in zip(self.kernel.arg_names, self.kinds, strict=True):
            value = self._arguments[name]
            if kind[0] == "*" and (_kind(value, 0)[0] != kind or _word(value) % detail):
                raise TypeError(f"{name} is no longer a {kind} aligned to {detail} bytes.")
        wrapped = {name: _for_interpreter(value) for name, value in self._arguments.items()}
        with _interpreting, np.errstate(all="ignore"):
            self.kernel[(grid,)](**wrapped)


def check_gpu() -> None:
    """Raise if the kernels cannot run on the current GPU."""
    redirect_cache("TRITON_CACHE_DIR", triton.knobs.cache.dir)
    if xp.cuda.runtime.driverGetVersion() < CUDA_13:
        use_cuda_12_assembler()
    Launch(_probe, 1, {"cell": xp.empty(1, np.int32)})()


def use_cuda_12_assembler() -> None:
    """Keep Triton from assembling for newer cards with CUDA 13, which an older driver rejects."""
    os.environ.setdefault("TRITON_PTXAS_BLACKWELL_PATH", triton.knobs.nvidia.ptxas.path)


@triton.jit
def _probe(cell: tl.tensor) -> None:
    tl.store(cell, 1)


def build(kernel: Any, kinds: Kinds, options: Options, arch: int) -> Any:
    """Return Triton's compiled kernel for compute capability `arch`. This needs no GPU."""
    signature, constants, hints = {}, {}, {}
    for place, (name, (kind, detail)) in enumerate(zip(kernel.arg_names, kinds, strict=True)):
        signature[name] = kind
        if kind == "constexpr":
            constants[name] = detail
        elif detail > 1:
            hints[(place,)] = [["tt.divisibility", detail]]
    source = ASTSource(kernel, signature, constants, hints)
    compiled = triton.compile(source, target=GPUTarget("cuda", arch, 32), options=options._asdict())
    _check_parameters(compiled, [kind for kind, _ in kinds if kind != "constexpr"])
    return compiled


def _check_parameters(compiled: Any, kinds: list[str]) -> None:
    """Raise unless the binary takes just what `Launch` passes. A GPU would read anything."""
    name, ptx = compiled.metadata.name, compiled.asm["ptx"]
    declared = ptx.partition(f".entry {name}(")[2].partition(")")[0]
    found = [int(bits) for bits in re.findall(r"\.param\s+\.[a-z](\d+)", declared)]
    passed = [32 if kind == "i32" else 64 for kind in kinds] + [64] * SCRATCH_POINTERS
    if found != passed:
        raise RuntimeError(
            f"it compiled {name} with parameters of {found} bits, and gpukmeans passes {passed}"
        )
    if compiled.metadata.global_scratch_size or compiled.metadata.profile_scratch_size:
        raise RuntimeError(f"it compiled {name} to use scratch memory, and gpukmeans passes none")


@functools.cache
def _building(kernel: Any, kinds: Kinds, options: Options, arch: int) -> Future[Any]:
    return _compilers.submit(build, kernel, kinds, options, arch)


@functools.cache
def _load(kernel: Any, kinds: Kinds, options: Options, card: Card) -> Binary:
    driver, compiled = xp.cuda.driver, _building(kernel, kinds, options, card.arch).result()
    xp.cuda.runtime.free(0)  # makes the device's context current in this thread
    module = driver.moduleLoadData(compiled.asm["cubin"])
    function = driver.moduleGetFunction(module, compiled.metadata.name)
    shared = compiled.metadata.shared
    driver.funcSetAttribute(
        function, driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared
    )
    return Binary(function, 32 * compiled.metadata.num_warps, shared)


@functools.cache
def _pointer_type(dtype: np.dtype[Any]) -> str:
    return POINTERS[dtype.name]


def _kind(value: Any, word: int) -> tuple[str, int]:
    if type(value) is int:
        return "i32" if abs(value) < 2**31 else "i64", 1
    if type(value) is Stride:
        return "i64", math.gcd(value, 16)
    return _pointer_type(value.dtype), 1 if word % 16 else 16


def _word(value: Any) -> int:
    if isinstance(value, int):
        return value
    word: int = value.ctypes.data if isinstance(value, np.ndarray) else value.data.ptr
    return word


def _for_interpreter(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return int(value) if isinstance(value, Stride) else value
    from triton.runtime.interpreter import TensorHandle

    kind = tl.str_to_ty(_pointer_type(value.dtype), None)
    return tl.tensor(TensorHandle(np.array([_word(value)], np.uint64), kind), kind)
