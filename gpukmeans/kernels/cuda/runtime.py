"""The device that Triton kernels run on: a GPU through CuPy, or the interpreter through NumPy."""

from __future__ import annotations

import functools
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import triton

from gpukmeans.backend.arrays import Array, HostArray, send

INTERPRETED = bool(triton.knobs.runtime.interpret)
xp: Any = np
if not INTERPRETED:
    import cupy

    xp = cupy

# Waits shorter than this spin, for latency. Longer ones sleep, to leave the core free.
SPIN_SECONDS = 0.05
DIRECT_VALUES = 4096  # up to this many, kernels write straight to the host instead of for a copy


@dataclass(frozen=True)
class Card:
    """What the kernels need to know of a GPU."""

    index: int
    arch: int  # compute capability, such as 90
    processors: int
    shared_memory: int  # bytes that one program may use
    interpreted: bool = False  # then each program is slow, so few and large ones are best


INTERPRETER = Card(0, 80, 1, 99 * 1024, interpreted=True)


def current_card() -> Card:
    """Return the current GPU. The interpreter poses as a tiny one."""
    return INTERPRETER if INTERPRETED else _card(xp.cuda.runtime.getDevice())


@functools.cache
def _card(index: int) -> Card:
    device = xp.cuda.Device(index)
    facts = device.attributes
    return Card(
        index,
        int(device.compute_capability),
        facts["MultiProcessorCount"],
        facts["MaxSharedMemoryPerBlockOptin"],
    )


class Download:
    """A float64 `buffer` that kernels fill and the host reads, not waiting for later kernels."""

    buffer: Array

    def __init__(self, size: int) -> None:
        if INTERPRETED:
            self.buffer = np.empty(size)
            return
        import cupyx

        self.buffer = self._pinned = cupyx.empty_pinned(size, np.float64)
        self._written, self._stream = xp.cuda.Event(disable_timing=True), None
        if size > DIRECT_VALUES:
            self.buffer, self._stream = xp.empty(size), xp.cuda.Stream(non_blocking=True)
        else:  # if nobody fetches, a kernel could write to memory that the pool has lent again
            weakref.finalize(self, self._written.synchronize).atexit = False

    def mark(self) -> Callable[[], HostArray]:
        """Return a function that fetches the buffer as the work queued so far leaves it."""
        if INTERPRETED:
            return lambda: np.array(self.buffer)
        self._written.record()
        return self._fetch

    def _fetch(self) -> HostArray:
        # Polling lets Ctrl-C through, which a blocking call would not.
        patience = time.monotonic() + SPIN_SECONDS
        while not self._written.done:
            if time.monotonic() > patience:
                time.sleep(0.001)
        if self._stream is not None:
            self.buffer.get(self._stream, out=self._pinned)
        return np.array(self._pinned)


def upload(values: HostArray) -> Array:
    """Return a small NumPy array on the current device."""
    return values.copy() if INTERPRETED else send(values)
