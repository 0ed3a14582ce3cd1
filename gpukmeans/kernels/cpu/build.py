"""Compile all CPU kernels into the package: `python -m gpukmeans.kernels.cpu.build`.

That builds for this processor. With `--portable`, as for a wheel, it builds for the common ones.
"""

from __future__ import annotations

import importlib
import multiprocessing
import os
import pkgutil
import platform
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

from gpukmeans.backend.threads import allowed_threads
from gpukmeans.kernels import cpu
from gpukmeans.kernels.cpu.runtime import machine_code
from gpukmeans.kernels.cpu.runtime.jit import KERNELS
from gpukmeans.kernels.cpu.runtime.target import BUILT, PORTABLE, Target, runnable

MOST_WORKERS = 8  # each compiles the shared routines again, and takes some hundred megabytes


def kernel_names() -> list[str]:
    """Import every kernel, and return their names."""
    for module in pkgutil.walk_packages(cpu.__path__, f"{cpu.__name__}."):
        if module.name.rpartition(".")[2] not in ("build", "lowering"):
            importlib.import_module(module.name)
    return sorted(KERNELS)


def build(targets: Sequence[Target]) -> None:
    """Build each target that is not up to date, in processes that take it for their processor."""
    stale = [target for target in targets if not target.seal.exists()]
    workers = max(1, min(allowed_threads(), MOST_WORKERS) // max(1, len(stale)))
    spawn = multiprocessing.get_context("spawn")
    jobs = []
    with ExitStack() as pools:
        for target in stale:
            shutil.rmtree(BUILT / target.name, ignore_errors=True)
            pool = pools.enter_context(ProcessPoolExecutor(workers, spawn))
            os.environ.update(NUMBA_CPU_NAME=target.cpu, NUMBA_CPU_FEATURES=target.options)
            jobs += [pool.submit(_build_kernel, target, name) for name in kernel_names()]
    for job in jobs:
        job.result()
    for target in stale:
        target.seal.touch()


def _build_kernel(target: Target, name: str) -> None:
    kernel_names()
    machine_code.write(BUILT, target, name, KERNELS[name].compile(target))


if __name__ == "__main__":
    portable = "--portable" in sys.argv and platform.machine() in ("x86_64", "AMD64")
    build(PORTABLE if portable else runnable()[:1])
