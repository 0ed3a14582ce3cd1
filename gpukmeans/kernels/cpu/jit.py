"""Compile kernels once, cache them on disk, and hand them their arguments as plain structs.

Kernels see raw pointers, never arrays. So each has one specialisation whatever X is, counts no
references, and compiles in a fraction of the time.
"""

from __future__ import annotations

import ctypes
import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import event, types
from numba.core.types.misc import CPointer
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model

from gpukmeans.arrays import Array

Function = TypeVar("Function", bound=Callable[..., Any])

# Field types of a `Struct`. A pointer is set from a dense array, and indexed flat in a kernel.
F32: TypeAlias = Any
F64: TypeAlias = Any
I32: TypeAlias = Any
I64: TypeAlias = Any
_FIELDS = {
    "int": (ctypes.c_int64, types.int64),
    "float": (ctypes.c_double, types.float64),
    "F32": (ctypes.c_int64, CPointer(types.float32)),
    "F64": (ctypes.c_int64, CPointer(types.float64)),
    "I32": (ctypes.c_int64, CPointer(types.int32)),
    "I64": (ctypes.c_int64, CPointer(types.int64)),
}
CACHE_LINE = 64
PADDING = 4 * CACHE_LINE  # values past an array's end, of which a few vectors may be read
# NumPy's ABI puts an array's data pointer right after Python's object header, and `id` is the
# object's address. `array.ctypes` takes ten times as long, which small fits notice.
_AFTER_HEADER = ctypes.cast(object.__basicsize__, ctypes.POINTER(ctypes.c_int64))
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _Record(types.Type):
    """Numba's type for the address of a struct whose fields take 8 bytes each."""

    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields = fields
        super().__init__(name)


@register_model(_Record)
class _RecordModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, record: _Record) -> None:
        super().__init__(manager, record, ir.IntType(64).as_pointer())


@infer_getattr
class _FieldTypes(AttributeTemplate):  # type: ignore[misc]
    key = _Record

    def generic_resolve(self, record: _Record, name: str) -> Any:
        return record.fields.get(name)


def _load_field(context: Any, builder: Any, record: _Record, address: Any, name: str) -> Any:
    place = builder.gep(address, [ir.IntType(64)(list(record.fields).index(name))])
    kind = context.get_value_type(record.fields[name])
    value = builder.load(builder.bitcast(place, kind.as_pointer()))
    # No field changes during a call, so loops need not read it again after each store.
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


lower_getattr_generic(_Record)(_load_field)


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

    record: Any

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> Any:
        kinds = members.get("__annotations__", {})
        members["_fields_"] = [
            (n, _FIELDS[kind][0]) for n, kind in kinds.items() if kind in _FIELDS
        ]
        return super().__new__(cls, name, bases, members)

    def __init__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> None:  # noqa: N805
        super().__init__(name, bases, members)
        own = {n: _FIELDS[members["__annotations__"][n]][1] for n, _ in members["_fields_"]}
        inherited = cls.record.fields if hasattr(cls, "record") else {}
        # Numba tells types apart by name alone.
        cls.record = _Record(f"{cls.__module__}.{name}", inherited | own)
        for field, kind in own.items():
            if isinstance(kind, CPointer):
                setattr(cls, field, _Pointer(field, getattr(cls, field), kind.dtype.bitwidth // 8))


class Struct(ctypes.Structure, metaclass=_Layout):
    """Named arguments for kernels, declared by annotations. It keeps its arrays alive."""

    record: ClassVar[Any]

    def __init__(self) -> None:
        self.address = ctypes.addressof(self)  # where kernels find the fields
        self._reserved: list[Array] = []

    def reserve(self, **counts: int) -> None:
        """Point fields that only kernels use at that many zeros each, as `rows.aligned` has them.

        One allocation for all takes far less time than one for each.
        """
        kind, size, places = type(self), CACHE_LINE, []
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

    def typer(typing_context: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(struct.record))

        return struct.record(types.int64), emit

    return cast("Callable[[int], Job]", intrinsic(typer))


def routine(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    return cast("Function", numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a short routine into each of its callers."""
    options = {"no_cpython_wrapper": True, "forceinline": True, **_OPTIONS}
    return cast("Function", numba.njit(**options)(function))


class Kernel:
    """A function of (struct address, thread, first item, end item), compiled on first use."""

    def __init__(self, function: Callable[[int, int, int, int], None]) -> None:
        # Numba's cache looks only at the function's own file, but files it under this name.
        function.__qualname__ += f"_{_source_digest()}"
        self._function = function

    @functools.cached_property
    def compiled(self) -> Callable[[int, int, int, int], None]:
        """The machine code, from the disk cache if it is there."""
        signature = types.void(*[types.int64] * 4)
        with event.install_listener("numba:compile", _Notice()):
            try:
                dispatcher = numba.njit(signature, cache=True, **_OPTIONS)(self._function)
            except (RuntimeError, OSError):  # there is nowhere to write a cache
                dispatcher = numba.njit(signature, **_OPTIONS)(self._function)
        return cast("Callable[[int, int, int, int], None]", dispatcher)


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the wait when the cache had nothing."""

    def on_start(self, _: Any) -> None:
        _announce()

    def on_end(self, _: Any) -> None:
        pass


@functools.cache
def _announce() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        sys.stderr.write("gpukmeans: compiling the CPU kernels; later runs will reuse them.\n")


@functools.cache
def _source_digest() -> str:
    here = Path(__file__).parent
    sources = [*sorted(here.glob("*.py")), here.parent / "grid.py", here.parent / "rounding.py"]
    text = b"".join(path.read_bytes() for path in sources if path.exists())
    return hashlib.sha256(text).hexdigest()[:12]
