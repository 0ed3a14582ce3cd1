"""Stand in for Triton's compiler: a "binary" runs its kernel in Triton's interpreter.

The launch itself is real. Its arguments are decoded from the words that reach `cuLaunchKernel`, by
the signature that was compiled, and checked against what the compiler was promised.
"""

import contextlib
import ctypes
import os
import threading
import traceback
from collections import Counter
from collections.abc import Iterator
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import wrapt

from simulated_gpu.runtime import PINNED, native

with mock.patch.dict(os.environ, TRITON_INTERPRET="1"):  # for the kernels in Triton's own library
    import triton
    import triton.experimental.gluon  # which the first launch would import
    import triton.language as tl
    from triton.runtime import interpreter

LAUNCH_FAILED = 719  # CUDA's status
HIDDEN_POINTERS = 2  # to scratch memory, which Triton appends to every kernel's parameters

launched: Counter[str] = Counter()  # by kernel name
_compiled: list[Any] = []  # the `ASTSource` of each binary
_lock = threading.Lock()  # the interpreter has global state
_skipping = threading.Event()


def install() -> None:
    """Make Triton interpret, while it tells the package that it compiles."""
    triton.jit, triton.compile = interpreter.InterpretedFunction, _compile
    # The interpreter patches the language anew at every call of a function, which takes most of
    # its time. Nothing here is ever compiled, so once is enough.
    for function in (install, tl.standard.sum.fn):
        interpreter._patch_lang(function)
    interpreter._patch_lang = lambda _: interpreter._LangPatchScope()
    wrapt.register_post_import_hook(_without_inline_ptx, "gpukmeans.kernels.cuda.filter")
    pointer = ctypes.cast(_interpret, ctypes.c_void_p)
    ctypes.c_void_p.in_dll(native, "sim_interpret").value = pointer.value


@contextlib.contextmanager
def skipping() -> Iterator[None]:
    """Check and count Triton launches but run none, for sizes that would take hours."""
    _skipping.set()
    try:
        yield
    finally:
        _skipping.clear()


def _without_inline_ptx(module: ModuleType) -> None:
    module._INTERPRETED = tl.constexpr(True)


def _compile(source: Any, target: Any, options: dict[str, Any]) -> SimpleNamespace:
    with _lock:
        _compiled.append(source)
        number = len(_compiled) - 1
    kinds = [kind for kind in source.signature.values() if kind != "constexpr"]
    widths = [32 if kind == "i32" else 64 for kind in kinds] + [64] * HIDDEN_POINTERS
    parameters = ",\n".join(f"\t.param .u{width} p{i}" for i, width in enumerate(widths))
    return SimpleNamespace(
        asm={"cubin": b"%d" % number, "ptx": f".visible .entry {source.name}(\n{parameters}\n)"},
        metadata=SimpleNamespace(
            name=source.name,
            shared=0,
            num_warps=options["num_warps"],
            global_scratch_size=0,
            profile_scratch_size=0,
        ),
    )


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_long, ctypes.c_uint, ctypes.POINTER(ctypes.c_void_p))
def _interpret(number: int, programs: int, words: Any) -> int:
    try:
        source = _compiled[number]
        arguments = _decoded(source, words)
        launched[source.name] += 1
        if not _skipping.is_set():
            with _lock, np.errstate(all="ignore"):
                source.fn[(programs,)](**arguments)
    except BaseException:  # none can pass through the native caller
        traceback.print_exc()
        return LAUNCH_FAILED
    return 0


def _decoded(source: Any, words: Any) -> dict[str, Any]:
    """Return the kernel's arguments by name, from pointers to those that are not constants."""
    arguments, passed = {}, 0
    for place, (name, kind) in enumerate(source.signature.items()):
        if kind == "constexpr":
            arguments[name] = source.constants[place,]
            continue
        word = ctypes.c_int64.from_address(words[passed]).value
        passed += 1
        for _, divisor in source.attrs.get((place,), []):
            assert word % divisor == 0, f"{name} was compiled as a multiple of {divisor}"
        assert kind != "i32" or -(2**31) <= word < 2**31, f"{name} was compiled as an int32"
        if kind.startswith("*"):
            device = ctypes.c_int()
            native.cudaGetDevice(ctypes.byref(device))
            assert native.sim_owner(word) in (PINNED, device.value), f"{name} is not on this GPU"
        dtype = tl.str_to_ty(kind, None)
        value = np.array([word], {"i32": np.int32, "i64": np.int64}.get(kind, np.uint64))
        arguments[name] = tl.tensor(interpreter.TensorHandle(value, dtype), dtype)
    return arguments
