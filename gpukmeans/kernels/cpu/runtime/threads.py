"""Share a kernel's items among our own threads.

Numba's parallel layers misbehave after a fork and under concurrent callers, and hold global
settings. Kernels release the GIL instead, and no result depends on which thread takes an item.
"""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn

from gpukmeans.backend.threads import allowed_threads
from gpukmeans.kernels.cpu.runtime.jit import Kernel, Struct
from gpukmeans.kernels.cpu.runtime.team import MOST_THREADS, Team

# Costs are rough counts of processor cycles.
WORTH_A_THREAD = 60_000  # below this, a helper saves less than calling it takes
LONGEST_CALL = 100_000_000  # Python sees Ctrl-C only between calls
CALLS_A_THREAD = 24  # at most; more even out the load, and each has its set-up


def _new_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MOST_THREADS, "gpukmeans")  # it starts threads only as needed


def _forget_threads() -> None:
    _pools[0] = _new_pool()
    _free_teams.clear()


_pools = [_new_pool()]
_free_teams: list[Team] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def thread_count(cost: float) -> int:
    """Return how many threads to use for work of that cost."""
    return 1 if cost < 2 * WORTH_A_THREAD else min(allowed_threads(), int(cost // WORTH_A_THREAD))


def run(kernel: Kernel, job: Struct, items: int, cost: float, threads: int) -> None:
    """Run `kernel` on items 0 to `items`, which cost `cost` in all, on at most `threads`."""
    if cost < 2 * WORTH_A_THREAD:
        if kernel.compiled(job.address, 0, 0, items):
            _failed(kernel)
        return
    threads = max(1, min(threads, items, int(cost // WORTH_A_THREAD), MOST_THREADS))
    shared = min(CALLS_A_THREAD * threads, 2 * threads + cost / WORTH_A_THREAD)
    step = max(1, int(items / max(cost / LONGEST_CALL, 1 if threads == 1 else shared)))
    turn = max(1, int(LONGEST_CALL * items / (cost * step)))
    try:
        team = _free_teams.pop()
    except IndexError:  # other threads of the caller's have them all
        team = Team()
    succeeded = team.share(kernel, job, items, step, turn, threads, _pools[0])
    _free_teams.append(team)
    if not succeeded:
        _failed(kernel)


def _failed(kernel: Kernel) -> NoReturn:
    raise RuntimeError(f"The CPU kernel {kernel.name} failed. Please report this.")
