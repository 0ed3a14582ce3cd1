"""How many threads the CPU work may take."""

from __future__ import annotations

import math
import os

from gpukmeans.backend import cgroups


def allowed_threads() -> int:
    """Return the number of cores that this process may use, or OMP_NUM_THREADS if that is less."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = math.ceil(min(count or 1, cgroups.cpu_quota()))
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(count, int(limit)) if limit.isdecimal() and int(limit) > 0 else count
