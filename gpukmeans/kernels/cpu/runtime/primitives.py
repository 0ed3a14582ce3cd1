"""Functions for kernels that emit LLVM's instructions themselves.

Kernels are mostly loaded and not compiled, so nothing here imports Numba before it must.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from llvmlite import ir

Value: TypeAlias = Any  # an LLVM value, while code is being generated
INT32, INT64 = ir.IntType(32), ir.IntType(64)


class _Deferred:
    """A module that is imported when it is first used."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, member: str) -> Any:
        if member.startswith("_"):  # as tools that inspect a module's contents ask for
            raise AttributeError(member)
        return getattr(importlib.import_module(self._name), member)


types, cgutils = _Deferred("numba.core.types"), _Deferred("numba.core.cgutils")
lowering = _Deferred("gpukmeans.kernels.cpu.runtime.lowering")


class Builder:
    """LLVM's instruction builder, with the vector idioms that it lacks."""

    def __init__(self, context: Any, builder: Any, signature: Any) -> None:
        self.raw, self.context, self.types = builder, context, signature.args
        self.result = context.get_value_type(signature.return_type)

    def __getattr__(self, name: str) -> Any:
        """Return the instruction of that name."""
        return getattr(self.raw, name)

    def llvm(self, name: str, result: Any, *arguments: Value) -> Value:
        """Call an LLVM intrinsic; "{}" in its name stands for the first argument's type."""
        kind = arguments[0].type
        if "{}" in name:
            lanes, kind = (f"v{kind.count}", kind.element) if _is_vector(kind) else ("", kind)
            name = name.format(lanes + kind.intrinsic_name)
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.call(cgutils.get_or_insert_function(self.module, signature, name), arguments)

    def shuffle(self, a: Value, b: Value, picks: Any) -> Value:
        """Return the lanes `picks` of a followed by b."""
        return self.shuffle_vector(a, b, constant(INT32, list(picks)))

    def splat(self, value: Value, lanes: int) -> Value:
        """Return `value` in every lane."""
        one = self.insert_element(ir.VectorType(value.type, 1)(ir.Undefined), value, INT32(0))
        return self.shuffle(one, one, [0] * lanes)

    def at(self, pointer: Value, index: Value | int) -> Value:
        """Return the address of `pointer[index]`."""
        return self.gep(pointer, [INT64(index) if isinstance(index, int) else index])

    def fetch(self, pointer: Value, kind: Any) -> Value:
        """Load a value of type `kind`, however it is aligned."""
        return self.load(self.bitcast(pointer, kind.as_pointer()), align=1, typ=kind)

    def put(self, pointer: Value, value: Value) -> None:
        """Store a value, however it is aligned."""
        self.store(value, self.bitcast(pointer, value.type.as_pointer()), align=1)

    def extreme(self, order: str, a: Value, b: Value) -> Value:
        """Return a where `a order b` holds, and b elsewhere."""
        compare = self.icmp_signed if isinstance(a.type.element, ir.IntType) else self.fcmp_ordered
        return self.select(compare(order, a, b), a, b)

    def fused(self, a: Value, b: Value, c: Value) -> Value:
        """Return a × b + c, in one instruction where there is one."""
        return self.llvm("llvm.fmuladd.{}", a.type, a, b, c)


def _is_vector(kind: Any) -> bool:
    return isinstance(kind, ir.VectorType)


def constant(element: Any, values: list[Any]) -> Value:
    """Return a constant vector."""
    return ir.VectorType(element, len(values))([element(value) for value in values])


class Primitive(NamedTuple):
    """A function for kernels that Numba has yet to learn, with its typing and its code."""

    key: Callable[..., Any]  # what kernels call
    is_operator: bool
    result: Callable[..., Any]
    emit: Callable[..., Value]
    spread: bool


UNREGISTERED: list[Primitive] = []  # that Numba has yet to learn


def primitive(
    result: Callable[..., Any], *, spread: bool = False, key: Any = None
) -> Callable[[Callable[..., Value]], Callable[..., Any]]:
    """Make a function for kernels out of one that emits its code from a `Builder` and values.

    `result` gives the result's type from the arguments' types. Integers arrive as int64; with
    `spread`, scalars arrive as vectors like the last vector argument. `key` names an operator.
    """

    def define(emit: Callable[..., Value]) -> Callable[..., Any]:
        def stub(*_: Any) -> Any:
            raise NotImplementedError(f"{emit.__name__} runs only inside a kernel")

        UNREGISTERED.append(Primitive(key or stub, key is not None, result, emit, spread))
        return stub

    return define


def returns(name: str, lanes: int | None = None) -> Callable[..., Any]:
    """Return the typing rule of a primitive whose result has that type, or `lanes` of it."""
    return lambda *_: lowering.Vec(getattr(types, name), lanes) if lanes else getattr(types, name)
