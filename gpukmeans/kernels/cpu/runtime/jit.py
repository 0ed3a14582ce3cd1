"""Declare kernels and their routines, and hand them their arguments as plain structs.

Kernels see raw pointers, never arrays. So each has one specialisation whatever X is, counts no
references, and compiles in a fraction of the time.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

import numpy as np

from gpukmeans.backend.arrays import Array
from gpukmeans.kernels.cpu.runtime import machine_code
from gpukmeans.kernels.cpu.runtime.primitives import lowering, primitive, types
from gpukmeans.kernels.cpu.runtime.target import Target, chosen

Function = TypeVar("Function", bound=Callable[..., Any])

# Field types of a `Struct`. A pointer is set from a dense array, and indexed flat in a kernel.
F32: TypeAlias = Any
F64: TypeAlias = Any
I32: TypeAlias = Any
I64: TypeAlias = Any
_ITEM_BYTES = {"F32": 4, "F64": 8, "I32": 4, "I64": 8}
_FIELDS = {"int": ctypes.c_int64, "float": ctypes.c_double}
_FIELDS |= dict.fromkeys(_ITEM_BYTES, ctypes.c_int64)
CACHE_LINE = 64
PADDING = 4 * CACHE_LINE  # values past an array's end, of which a few vectors may be read
# NumPy's ABI puts an array's data pointer right after Python's object header, and `id` is the
# object's address. `array.ctypes` takes ten times as long, which small fits notice.
_AFTER_HEADER = ctypes.cast(object.__basicsize__, ctypes.POINTER(ctypes.c_int64))
KERNELS: dict[str, Kernel] = {}  # of the modules imported so far, by name


class _Pointer:
    """Sets a pointer field from an array or None. Reading finds the array, in the instance."""

    def __init__(self, name: str, field: Any, itemsize: int) -> None:
        self._name, self.store, self.itemsize = name, field.__set__, itemsize

    def __set__(self, struct: Any, array: Any) -> None:
        struct.__dict__[self._name] = array
        self.store(struct, 0 if array is None else _AFTER_HEADER[id(array) // 8])


if TYPE_CHECKING:
    from _ctypes import _PyCStructType as _StructureType
else:
    _StructureType = type(ctypes.Structure)


class _Layout(_StructureType):
    """Lays a class's annotated fields out after the inherited ones."""

    kinds: dict[str, str]  # each field's annotation, in order

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> Any:
        kinds = members.get("__annotations__", {})
        members["_fields_"] = [(n, _FIELDS[kind]) for n, kind in kinds.items() if kind in _FIELDS]
        return super().__new__(cls, name, bases, members)

    def __init__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> None:  # noqa: N805
        super().__init__(name, bases, members)
        own = {n: members["__annotations__"][n] for n, _ in members["_fields_"]}
        cls.kinds = getattr(cls, "kinds", {}) | own
        for field, kind in own.items():
            if kind in _ITEM_BYTES:
                setattr(cls, field, _Pointer(field, getattr(cls, field), _ITEM_BYTES[kind]))


class Struct(ctypes.Structure, metaclass=_Layout):
    """Named arguments for kernels, declared by annotations. It keeps its arrays alive."""

    def __init__(self) -> None:
        self.address = ctypes.addressof(self)  # where kernels find the fields
        self._reserved: list[Array] = []

    def reserve(self, **counts: int) -> None:
        """Point fields that only kernels use at that many zeros each, as `rows.aligned` has them.

        One allocation for all takes far less time than one for each.
        """
        kind = type(self)
        size = CACHE_LINE
        places = []
        for name, count in counts.items():
            pointer = getattr(kind, name)
            places.append((pointer.store, size))
            size += (count + PADDING) * pointer.itemsize & -CACHE_LINE
        self._reserved.append(np.zeros(size, np.uint8))
        start = data_address(self._reserved[-1]) & -CACHE_LINE
        for store, offset in places:
            store(self, start + offset)


def data_address(array: Array) -> int:
    """Return the address of a NumPy array's first value."""
    address: int = _AFTER_HEADER[id(array) // 8]
    return address


Job = TypeVar("Job", bound=Struct)


def opener(struct: type[Job]) -> Callable[[int], Job]:
    """Return the function with which a kernel turns an address into its struct."""
    typed = primitive(lambda _: lowering.Record(struct))
    return typed(lambda b, address: b.inttoptr(address, b.result))


class _Routine:
    """Stands for a function in the kernels that call it."""

    def __init__(self, function: Callable[..., Any], inline: bool) -> None:
        self._function, self._inline = function, inline

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(lowering.dispatcher(self._function, self._inline))


def routine(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    return cast("Function", _Routine(function, inline=False))


def inlined(function: Function) -> Function:
    """Compile a short routine into each of its callers."""
    return cast("Function", _Routine(function, inline=True))


class Kernel:
    """A function of (struct address, thread, first item, end item)."""

    def __init__(self, function: Callable[[int, int, int, int], None]) -> None:
        module = function.__module__.removeprefix("gpukmeans.kernels.cpu.")
        self._function, self.name = function, f"{module}.{function.__name__}"
        assert self.name not in KERNELS
        KERNELS[self.name] = self

    @functools.cached_property
    def compiled(self) -> Callable[[int, int, int, int], int]:
        """The machine code, as it was built or cached, or else compiled now."""
        code = machine_code.find(self.name) or self._compile_now()
        return machine_code.load(self.name, code)

    def compile(self, target: Target) -> bytes:
        """Return the object code. `target` must have the instructions of the `chosen` one."""
        return bytes(lowering.object_code(self._function, self.name, target))

    def _compile_now(self) -> bytes:
        """Compile on another thread, since LLVM's callbacks would swallow a Ctrl-C on this one."""
        _announce()
        pool = ThreadPoolExecutor(1, "gpukmeans-compiler")
        compiling = pool.submit(self.compile, chosen())
        pool.shutdown(wait=False)
        machine_code.cache(self.name, compiling.result())
        return compiling.result()


@functools.cache
def _announce() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        sys.stderr.write("gpukmeans: compiling the CPU kernels; later runs will reuse them.\n")
