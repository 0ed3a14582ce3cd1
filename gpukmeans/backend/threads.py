"""How many threads the CPU work may take, and NumPy calls shared among them."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from gpukmeans.backend import cgroups

Item = TypeVar("Item")


def allowed_threads() -> int:
    """Return the number of cores that this process may use, or OMP_NUM_THREADS if that is less."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = math.ceil(min(count or 1, cgroups.cpu_quota()))
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(count, int(limit)) if limit.isdecimal() and int(limit) > 0 else count


def for_each(function: Callable[[Item], object], items: Sequence[Item], most: int) -> None:
    """Call `function` on each item, on at most `most` threads. It should release the GIL."""
    threads = min(allowed_threads(), len(items), most)
    if threads <= 1:
        for item in items:
            function(item)
        return
    pool = ThreadPoolExecutor(threads, "gpukmeans")
    try:
        list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
