"""Describe the hardware and software of a run, and measure a GPU's ceilings."""

from __future__ import annotations

import os
import platform
import re
import time
from importlib import metadata
from pathlib import Path
from typing import Any

from .meters import CudaMeter

PACKAGES = re.compile(
    r"gpukmeans|numpy|scipy|numba|torch|triton|scikit-(learn.*|image)|superkmeans"
    r"|flash(.kmeans|lib)|(cupy|cuml|faiss)(-.*)?"
)


def cores() -> int:
    """Return the number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def describe_host() -> dict[str, Any]:
    """Return the processor, the thread settings and the versions of the installed libraries."""
    cpuinfo = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    versions = {
        each.name: each.version
        for each in metadata.distributions()
        if PACKAGES.fullmatch(each.name or "")
    }
    return {
        "date": time.strftime("%Y-%m-%d"),
        "cpu": models[0] if models else platform.processor(),
        "cores": cores(),
        "system": f"{platform.system()} {platform.machine()}",
        "threads": {key: value for key, value in os.environ.items() if "NUM_THREADS" in key},
        "versions": {"python": platform.python_version(), **dict(sorted(versions.items()))},
    }


def describe_gpu() -> dict[str, Any]:
    """Return the card's name, its half-precision product rate and its copy bandwidth."""
    import torch

    meter = CudaMeter()
    side, launches = 8192, 10
    a = torch.randn(side, side, dtype=torch.float16, device="cuda")
    product = torch.empty_like(a)
    source = torch.zeros(1 << 29, dtype=torch.uint8, device="cuda")
    target = torch.empty_like(source)
    multiply = meter.time(lambda: [torch.mm(a, a, out=product) for _ in range(launches)], 5)
    copy = meter.time(lambda: [target.copy_(source) for _ in range(launches)], 5)
    return {
        "name": torch.cuda.get_device_name(),
        "cuda": torch.version.cuda,
        "fp16_tflops": 2 * side**3 * launches / min(multiply.runs) / 1e12,
        "copy_gb_per_s": 2 * len(source) * launches / min(copy.runs) / 1e9,  # read plus written
    }
