"""Turn a kernel into object code, with Numba. Importing that is slow, so only compiling does."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.types.misc import CPointer, VarArg
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
)

from gpukmeans.kernels.cpu.runtime.machine_code import target_machine
from gpukmeans.kernels.cpu.runtime.primitives import UNREGISTERED, Builder, Primitive, Value
from gpukmeans.kernels.cpu.runtime.target import Target

_OPTIONS = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
}
_FIELD_TYPES = {
    "int": types.int64,
    "float": types.float64,
    "F32": CPointer(types.float32),
    "F64": CPointer(types.float64),
    "I32": CPointer(types.int32),
    "I64": CPointer(types.int64),
}
# Numba's wrappers of C functions. Any other symbol of its own would be missing on loading.
_WRAPPED = {f"numba_{name}": name for name in ("frexp", "ldexp", "nextafter", "nextafterf")}


class Vec(types.Type):
    """Numba's type for `lanes` values of `dtype`."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vec({dtype}, {lanes})")


@register_model(Vec)
class _VecModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vec: Vec) -> None:
        element = manager.lookup(vec.dtype).get_value_type()
        super().__init__(manager, vec, ir.VectorType(element, vec.lanes))


class Record(types.Type):
    """Numba's type for the address of a `Struct`, whose fields take 8 bytes each."""

    def __init__(self, struct: Any) -> None:
        self.fields = {name: _FIELD_TYPES[kind] for name, kind in struct.kinds.items()}
        # Numba tells types apart by name alone.
        super().__init__(f"{struct.__module__}.{struct.__name__}")


@register_model(Record)
class _RecordModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, record: Record) -> None:
        super().__init__(manager, record, ir.IntType(64).as_pointer())


@infer_getattr
class _FieldTypes(AttributeTemplate):  # type: ignore[misc]
    key = Record

    def generic_resolve(self, record: Record, name: str) -> Any:
        return record.fields.get(name)


def _load_field(context: Any, builder: Any, record: Record, address: Any, name: str) -> Any:
    place = builder.gep(address, [ir.IntType(64)(list(record.fields).index(name))])
    kind = context.get_value_type(record.fields[name])
    value = builder.load(builder.bitcast(place, kind.as_pointer()))
    # No field changes during a call, so loops need not read it again after each store.
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


lower_getattr_generic(Record)(_load_field)


def last_vector(*kinds: Any) -> Vec:
    """Return the last of these types that is a vector's."""
    return [kind for kind in kinds if isinstance(kind, Vec)][-1]


def _register(primitive: Primitive) -> None:
    """Teach Numba a primitive's type and code."""

    def lower(context: Any, raw: Any, signature: Any, values: Any) -> Value:
        builder = Builder(context, raw, signature)
        ready = []
        for value, kind in zip(values, signature.args, strict=True):
            if primitive.spread and not isinstance(kind, Vec):
                like = last_vector(*signature.args)
                ready.append(builder.splat(context.cast(raw, value, kind, like.dtype), like.lanes))
            elif isinstance(kind, types.Integer):
                ready.append(context.cast(raw, value, kind, types.int64))
            else:
                ready.append(value)
        made = primitive.emit(builder, *ready)
        return context.get_dummy_value() if made is None else made

    def typer(_: Any, kinds: Any, keywords: Any) -> Any:
        applies = not primitive.is_operator or isinstance(kinds[0], Vec)
        return primitive.result(*kinds)(*kinds) if applies else None

    members = {"key": primitive.key, "generic": typer}
    template = type(primitive.emit.__name__, (AbstractTemplate,), members)
    infer_global(primitive.key, types.Function(template))
    operands = (Vec, types.Any) if primitive.is_operator else (VarArg(types.Any),)
    lower_builtin(primitive.key, *operands)(lower)


@functools.cache
def dispatcher(function: Callable[..., Any], inline: bool) -> Any:
    """Return Numba's compiler of a function that kernels call."""
    return numba.njit(forceinline=inline, **_OPTIONS)(function)


def object_code(function: Callable[..., None], name: str, target: Target) -> bytes:
    """Return a kernel as an object file that exports it as `name`, and exports nothing else."""
    signature = types.void(*[types.int64] * 4)
    with global_compiler_lock:
        while UNREGISTERED:
            _register(UNREGISTERED.pop())
        (compiled,) = numba.njit(signature, **_OPTIONS)(function).overloads.values()
        module = llvm.parse_assembly(compiled.library.get_llvm_str())
        for symbol in (*module.functions, *module.global_variables):
            if symbol.name == compiled.fndesc.mangled_name:
                symbol.name = name
            elif not symbol.is_declaration:
                symbol.linkage = "internal"
            elif symbol.name in _WRAPPED:
                symbol.name = _WRAPPED[symbol.name]
            else:
                assert not re.match("numba|NRT|_ZN|_?Py", symbol.name), (name, symbol.name)
        return bytes(target_machine(target).emit_object(module))
