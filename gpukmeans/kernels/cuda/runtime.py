"""The device that Triton kernels run on: a GPU through CuPy, or the interpreter through NumPy."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import triton

from gpukmeans.arrays import Array, HostArray

INTERPRETED = bool(triton.knobs.runtime.interpret)
xp: Any = np
if not INTERPRETED:
    import cupy

    xp = cupy

# Waits shorter than this spin, for latency. Longer ones sleep, to leave the core free.
SPIN_SECONDS = 0.05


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
    """Reads one buffer again and again, without waiting for kernels that were queued later."""

    def __init__(self, buffer: Array) -> None:
        self._buffer = buffer
        if not INTERPRETED:
            import cupyx

            self._pinned = cupyx.empty_pinned(buffer.shape, buffer.dtype)
            self._stream = xp.cuda.Stream(non_blocking=True)
            self._written = xp.cuda.Event(disable_timing=True)

    def mark(self) -> Callable[[], HostArray]:
        """Return a function that fetches the buffer as the work queued so far leaves it."""
        if INTERPRETED:
            return self._buffer.copy  # type: ignore[no-any-return]
        self._written.record()
        return self._fetch

    def _fetch(self) -> HostArray:
        self._stream.wait_event(self._written)
        self._buffer.data.copy_to_host_async(
            self._pinned.ctypes.data, self._buffer.nbytes, self._stream
        )
        # Polling lets Ctrl-C through, which a blocking call would not.
        patience = time.monotonic() + SPIN_SECONDS
        while not self._stream.done:
            if time.monotonic() > patience:
                time.sleep(0.001)
        return np.array(self._pinned)
