"""Measure a call's time and peak memory, on the host or on a GPU."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import re
import signal
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple


class CutOff(Exception):
    """A call was stopped for taking too long."""


class Timing(NamedTuple):
    """The times of repeated calls, and what the last one returned."""

    runs: list[float]
    result: Any

    @property
    def seconds(self) -> float:
        """The median; the lower of the two middle values for an even count."""
        return statistics.median_low(self.runs)


class HostMeter:
    """Wall time, and the growth of the resident set (on Linux)."""

    min_runs = 1
    budget = 2.0  # seconds of timed calls after which no more are started
    rest = 0.2  # seconds for the BLAS threads of the set-up to stop spinning

    def __init__(self) -> None:
        self._baseline: int | None = None

    def synchronize(self) -> None:
        """Wait for outstanding work."""

    def release(self) -> None:
        """Give freed memory back, so that reusing it counts as growth."""
        gc.collect()
        if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
            libc.malloc_trim(0)

    def reset_peak(self) -> None:
        """Start measuring memory from here."""
        self.release()
        self._baseline = None
        with contextlib.suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")
            self._baseline = self._high_water()

    def peak(self) -> int | None:
        """Return the most extra bytes held since `reset_peak`, if that can be known."""
        return None if self._baseline is None else max(0, self._high_water() - self._baseline)

    def time(self, call: Callable[[], Any], repeats: int) -> Timing:
        """Time up to ``repeats`` calls: fewer if they are slow."""
        runs: list[float] = []
        result = None
        time.sleep(self.rest)
        while len(runs) < repeats and (len(runs) < self.min_runs or sum(runs) < self.budget):
            result = None  # or two results would count towards the peak
            self.synchronize()
            start = time.perf_counter()
            result = call()
            self.synchronize()
            runs.append(time.perf_counter() - start)
        return Timing(runs, result)

    @staticmethod
    def _high_water() -> int:
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


class CudaMeter(HostMeter):
    """Synchronised wall time, and the peak of PyTorch's tensors plus the growth of CuPy's pool."""

    # The first call after `reset_peak` refills the pools, and may load a kernel.
    min_runs = 2
    budget = 0.8
    rest = 0.0

    def __init__(self) -> None:
        import torch

        self._cuda = torch.cuda

    def synchronize(self) -> None:
        self._cuda.synchronize()

    def release(self) -> None:
        self.synchronize()
        gc.collect()
        self._cuda.empty_cache()
        if pool := self._cupy_pool():
            pool.free_all_blocks()

    def reset_peak(self) -> None:
        self.release()
        self._cuda.reset_peak_memory_stats()
        self._baseline = self._held()

    def peak(self) -> int | None:
        return None if self._baseline is None else max(0, self._held() - self._baseline)

    def _held(self) -> int:
        pool = self._cupy_pool()
        return self._cuda.max_memory_allocated() + (pool.total_bytes() if pool else 0)

    @staticmethod
    def _cupy_pool() -> Any:
        cupy = sys.modules.get("cupy")
        return cupy and cupy.get_default_memory_pool()


@contextlib.contextmanager
def cutoff(seconds: float | None) -> Iterator[None]:
    """Raise `CutOff` in the block once it has run for ``seconds``, where signals allow."""
    if seconds is None or not hasattr(signal, "setitimer"):
        yield
        return

    def stop(*_: object) -> None:
        raise CutOff

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
