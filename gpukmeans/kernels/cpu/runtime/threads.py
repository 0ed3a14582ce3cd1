"""Share a kernel's items among our own threads.

Numba's parallel layers misbehave after a fork and under concurrent callers, and hold global
settings. Kernels release the GIL instead, and no result depends on which thread takes an item.
"""

from __future__ import annotations

import contextlib
import os
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NoReturn

from gpukmeans.backend.threads import allowed_threads
from gpukmeans.kernels.cpu.runtime.jit import Kernel, Struct

# Costs are rough counts of processor cycles.
WORTH_A_THREAD = 400_000  # below this, waking a thread takes longer than the work it is given
LONGEST_CALL = 100_000_000  # Python sees Ctrl-C only between calls
CALLS_A_THREAD = 12  # at most; more even out the load; each one takes the GIL
MOST_HELPERS = 1024


def _new_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MOST_HELPERS, "gpukmeans")  # it starts threads only as needed


def _forget_threads() -> None:
    _pools[0] = _new_pool()


_pools = [_new_pool()]
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def thread_count(cost: float) -> int:
    """Return how many threads to use for work of that cost."""
    return 1 if cost < 2 * WORTH_A_THREAD else min(allowed_threads(), int(cost // WORTH_A_THREAD))


def run(kernel: Kernel, job: Struct, items: int, cost: float, threads: int) -> None:
    """Run `kernel` on items 0 to `items`, which cost `cost` in all, on at most `threads`."""
    function = kernel.compiled
    if cost < WORTH_A_THREAD:
        if function(job.address, 0, 0, items):
            _failed(kernel)
        return
    threads = max(1, min(threads, items, int(cost // WORTH_A_THREAD)))
    shared = min(CALLS_A_THREAD * threads, 2 * threads + cost / WORTH_A_THREAD)
    calls = max(cost / LONGEST_CALL, 1 if threads == 1 else shared)
    step = max(1, int(items / calls))
    starts = list(reversed(range(0, items, step)))
    # On a busy machine a cancelled call lingers in the pool's queue, and must not keep the rows.
    held = [job]

    def work(thread: int) -> None:
        with contextlib.suppress(IndexError):
            own = held[0]
            while True:
                first = starts.pop()
                if function(own.address, thread, first, min(first + step, items)):
                    _failed(kernel)

    helpers: list[Future[None]] = []
    try:
        with contextlib.suppress(RuntimeError):  # no thread can start, as during shutdown
            helpers.extend(_pools[0].submit(work, thread) for thread in range(1, threads))
        work(0)
    finally:
        starts.clear()
        held.clear()
        if helpers:
            wait([helper for helper in helpers if not helper.cancel()])
    for helper in helpers:
        if not helper.cancelled():
            helper.result()


def _failed(kernel: Kernel) -> NoReturn:
    raise RuntimeError(f"The CPU kernel {kernel.name} failed. Please report this.")
