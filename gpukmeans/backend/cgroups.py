"""The limits that Docker, Kubernetes, Slurm and systemd put on this process, on Linux."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

MEMBERSHIP, MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


@functools.cache
def cpu_quota() -> float:
    """Return how many cores' time the process may take, or infinity."""
    found = [*_settings("", "cpu.max"), *_settings("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min((quota / period for quota, period in found if quota > 0), default=math.inf)


def memory_limit() -> float:
    """Return how many bytes the process may take, or infinity."""
    found = [*_settings("", "memory.max"), *_settings("memory", "memory.limit_in_bytes")]
    return min((limit for (limit,) in found), default=math.inf)


def _settings(controller: str, *files: str) -> Iterator[list[int]]:
    """Yield the numbers in `files` for each group that the process is in, however nested.

    Version 2 has the one controller "". A container may see only the top of its group's path.
    """
    lines = MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if controller in controllers.split(","):
            own = PurePosixPath(path.lstrip("/"))
            for group in (own, *own.parents):
                with contextlib.suppress(OSError, ValueError):  # no such group, or "max"
                    texts = [(MOUNT / controller / group / name).read_text() for name in files]
                    yield [int(word) for text in texts for word in text.split()]
