"""A caller and its helper threads, which take a kernel's items from one counter without the GIL.

Waking a thread takes as long as a small kernel runs. So a helper stays in machine code for a moment
after its last item, and is there at once when the next iteration starts.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
from concurrent.futures import Executor

import numpy as np
from llvmlite import ir

from gpukmeans.kernels.cpu.runtime.jit import I64, Kernel, Struct, inlined, opener
from gpukmeans.kernels.cpu.runtime.primitives import (
    INT32,
    INT64,
    Builder,
    Value,
    cgutils,
    primitive,
    returns,
)

MOST_THREADS = 1024
# Times that an idle helper offers its core to others before it sleeps: a few tenths of a
# millisecond. More bridge longer stretches of Python, and waste more after a call's last kernel.
PATIENCE = 600
# Steps after which a helper goes back to its pool in any case, since Python waits for it at exit.
SHIFT_STEPS = 256
# Places in `Team.cells`. The caller writes those up to FAILED only while the work is not OPEN, but
# may lower END at any time. A helper reads them only after it has counted as BUSY and seen OPEN.
FUNCTION, JOB, STEP, THREADS, NEXT, END, FAILED, OPEN, BUSY, PRESENT = range(10)


class Team(Struct):
    """The threads of one caller at a time."""

    cells: I64  # (PRESENT + MOST_THREADS,) at last, whether each helper is waiting or on its way
    give_way: int  # the address of the system's function that yields a core

    def __init__(self) -> None:
        super().__init__()
        self.cells = np.zeros(PRESENT + MOST_THREADS, np.int64)
        windows = sys.platform == "win32"
        library = ctypes.CDLL("kernel32" if windows else None)
        self.give_way = _address(library["SwitchToThread" if windows else "sched_yield"])

    def share(
        self,
        kernel: Kernel,
        job: Struct,
        items: int,
        step: int,
        turn: int,
        threads: int,
        pool: Executor,
    ) -> bool:
        """Run the items `step` at a time, and return whether all went well.

        The caller comes back to Python, where it can see Ctrl-C, after every `turn` steps.
        """
        cells, lead, assist = self.cells, _lead.compiled, _assist.compiled
        self.job: Struct | None = job  # helpers keep it alive, should a second Ctrl-C leave it open
        cells[:OPEN] = _entry(kernel), job.address, step, threads, 0, items, 0
        try:
            while True:
                for thread, present in enumerate(
                    cells[PRESENT + 1 : PRESENT + threads].tolist(), 1
                ):
                    if not present:
                        cells[PRESENT + thread] = 1
                        with contextlib.suppress(RuntimeError):  # as during shutdown
                            pool.submit(lambda own=thread: assist(self.address, own, 0, 0))  # type: ignore[misc]
                lead(self.address, 0, 0, turn)
                if not cells[OPEN]:
                    return not cells[FAILED]
        finally:
            if cells[OPEN]:
                cells[END] = 0
                lead(self.address, 0, 0, 1)
            self.job = None


def _address(function: object) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


@functools.cache
def _entry(kernel: Kernel) -> int:
    return _address(kernel.compiled.func)  # type: ignore[attr-defined]


_open = opener(Team)


@primitive(returns("int64"))
def _read(b: Builder, cells: Value, place: Value) -> Value:
    return b.load_atomic(b.at(cells, place), "seq_cst", 8)


@primitive(returns("void"))
def _write(b: Builder, cells: Value, place: Value, value: Value) -> None:
    b.store_atomic(value, b.at(cells, place), "seq_cst", 8)


@primitive(returns("int64"))
def _add(b: Builder, cells: Value, place: Value, amount: Value) -> Value:
    """Add to a cell, and return what it held."""
    return b.atomic_rmw("add", b.at(cells, place), amount, "seq_cst")


def _invoke(b: Builder, address: Value, arguments: list[Value]) -> Value:
    kind = ir.FunctionType(INT32, [INT64] * len(arguments))
    return b.call(b.inttoptr(address, kind.as_pointer()), arguments)


_call = primitive(returns("int32"))(lambda b, address: _invoke(b, address, []))


@primitive(returns("int32"))
def _call_kernel(b: Builder, address: Value, *arguments: Value) -> Value:
    """Call a kernel as `machine_code.load` does."""
    unread = [b.ptrtoint(cgutils.alloca_once(b.raw, INT64), INT64) for _ in range(2)]
    return _invoke(b, address, [*unread, *arguments])


@inlined
def _take(cells: I64, thread: int) -> bool:
    """Run the next step of items, and return whether there was one."""
    step, end = _read(cells, STEP), _read(cells, END)
    first = _add(cells, NEXT, step)
    if first >= end:
        return False
    if _call_kernel(
        _read(cells, FUNCTION), _read(cells, JOB), thread, first, min(first + step, end)
    ):
        _write(cells, FAILED, 1)
    return True


@Kernel
def _lead(address: int, thread: int, first: int, end: int) -> None:
    """Open the work, and take up to `end` steps. After the last, close it and await the helpers."""
    team = _open(address)
    _write(team.cells, OPEN, 1)
    for _ in range(end):
        if not _take(team.cells, thread):
            _write(team.cells, OPEN, 0)
            while _read(team.cells, BUSY):
                _call(team.give_way)
            return


@Kernel
def _assist(address: int, thread: int, first: int, end: int) -> None:
    """Take steps of whatever work is opened, until none has come for a while."""
    team = _open(address)
    cells = team.cells
    idle = taken = 0
    while idle < PATIENCE and taken < SHIFT_STEPS:
        _call(team.give_way)
        idle += 1
        if _read(cells, OPEN) and thread < _read(cells, THREADS):
            _add(cells, BUSY, 1)
            if _read(cells, OPEN) and thread < _read(cells, THREADS):
                while _take(cells, thread):
                    idle = 0
                    taken += 1
            _add(cells, BUSY, -1)
    _write(cells, PRESENT + thread, 0)
