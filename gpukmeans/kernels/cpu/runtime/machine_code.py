"""Keep each kernel's object file on disk, and load it. Neither needs Numba."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from gpukmeans.backend.files import replacing
from gpukmeans.kernels.cpu.runtime.target import BUILT, PACKAGE, Target, chosen, source_digest

CHECKSUM_BYTES = 32
# Numba's functions take places for a result and an exception first, and return 0 if there is none.
_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 6)
_UNREAD = (ctypes.c_int64 * 2)()
_loading = threading.Lock()


def target_machine(target: Target) -> Any:
    """Return LLVM's code generator for `target`, set as Numba sets its own."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    family = llvm.Target.from_default_triple()
    return family.create_target_machine(
        target.cpu,
        target.options,
        opt=3,
        reloc="static" if family.name.startswith("x86") else "default",
        codemodel="jitdefault",
        jit=True,
    )


def write(folder: Path, target: Target, name: str, code: bytes) -> None:
    """Store a kernel's object code."""
    (folder / target.name).mkdir(parents=True, exist_ok=True)
    with replacing(folder / target.name / f"{name}.code") as file:
        file.write(_checksum(target, name, code) + code)


def read(folder: Path, target: Target, name: str) -> bytes | None:
    """Return what `write` stored, unless it is missing, damaged, or made from other sources."""
    try:
        stored = (folder / target.name / f"{name}.code").read_bytes()
    except OSError:
        return None
    code = stored[CHECKSUM_BYTES:]
    return code if stored[:CHECKSUM_BYTES] == _checksum(target, name, code) else None


def find(name: str) -> bytes | None:
    """Return a kernel's code for this processor, as it was built or cached."""
    return next(filter(None, (read(f, chosen(), name) for f in (BUILT, *_caches()))), None)


def cache(name: str, code: bytes) -> None:
    """Keep code that was compiled on demand, if there is anywhere to write it."""
    for folder in _caches():
        with contextlib.suppress(OSError):
            return write(folder, chosen(), name, code)
    return None


def load(name: str, code: bytes) -> Callable[[int, int, int, int], int]:
    """Return the function of that name in `code`. Calling it releases the GIL."""
    with _loading:
        engine = _engine()
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        function = _PROTOTYPE(engine.get_function_address(name))
    return functools.partial(function, ctypes.addressof(_UNREAD), ctypes.addressof(_UNREAD) + 8)


@functools.cache
def _engine() -> Any:
    if sys.platform != "linux":  # there, some symbols of the C runtime come from Numba
        from numba.core.registry import cpu_target

        cpu_target.target_context.refresh()
    machine = target_machine(chosen())
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)


def _checksum(target: Target, name: str, code: bytes) -> bytes:
    return hashlib.sha256(source_digest() + f"{target.name}/{name}".encode() + code).digest()


def _caches() -> list[Path]:
    """Return where code may be cached. Each install has a folder of its own."""
    own = f"gpukmeans-{hashlib.sha256(os.fsencode(PACKAGE)).hexdigest()[:8]}"
    given = os.environ.get("NUMBA_CACHE_DIR")
    if given:
        return [Path(given, own)]
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return [Path(__file__).with_name("__pycache__"), Path(home, own)]
