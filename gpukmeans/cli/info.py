"""`gpukmeans info`."""

from __future__ import annotations

import argparse
import platform
from importlib import metadata
from typing import Any

import numpy as np

import gpukmeans as gk
from gpukmeans import devices
from gpukmeans.cli import report
from gpukmeans.cli.messages import explain
from gpukmeans.kernels.choice import choose_kernels
from gpukmeans.threads import allowed_threads

LIBRARIES = ("numpy", "numba", "triton", "polars", "pyarrow", "matplotlib", "scikit-learn", "dask")


def run(args: argparse.Namespace) -> None:
    """Report the versions, the devices, and the kernels that each device runs."""
    found: dict[str, Any] = {
        "version": gk.__version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
        "libraries": {name: _version(name) for name in LIBRARIES},
        "devices": [_cpu(), *_gpus()],
    }
    print(report.as_json(found) if args.json else _in_words(found))


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _device(device: str, name: str, rows: Any) -> dict[str, Any]:
    """Ask for the fused kernels just as a fit would, to learn whether they can be had."""
    try:
        choose_kernels("fused", rows, k=1, passes=1)
    except (ValueError, ImportError) as error:
        why = explain(error).removesuffix(" Use --kernels auto.")
        return {"device": device, "name": name, "kernels": "generic", "problem": why}
    return {"device": device, "name": name, "kernels": "fused", "problem": None}


def _cpu() -> dict[str, Any]:
    found = _device("cpu", platform.machine(), np.zeros((1, 1, 1)))
    if found["problem"] is None:
        from gpukmeans.kernels.cpu import simd

        count = report.counted(allowed_threads(), "thread")
        found["name"] += f", {count}, {32 * simd.WIDTH}-bit vectors"
    return found


def _gpus() -> list[dict[str, Any]]:
    if problem := devices.gpu_problem():
        advice = f"{problem}. With an NVIDIA GPU and its driver in place, run: {devices.INSTALL}"
        return [{"device": "cuda", "name": None, "kernels": None, "problem": advice}]
    import cupy

    found = []
    for index in range(cupy.cuda.runtime.getDeviceCount()):
        card = cupy.cuda.runtime.getDeviceProperties(index)
        name = f"{card['name'].decode()}, {card['totalGlobalMem'] / 2**30:.0f} GiB"
        with devices.working_on(index):
            found.append(_device(f"cuda:{index}", name, cupy.zeros((1, 1, 1))))
    return found


def _in_words(found: dict[str, Any]) -> str:
    libraries = found["libraries"]
    lines = [
        ("gpukmeans", f"{found['version']} on Python {found['python']}, {found['platform']}"),
        ("Installed", ", ".join(f"{name} {v}" for name, v in libraries.items() if v)),
    ]
    if absent := [name for name, version in libraries.items() if not version]:
        lines.append(("Absent", ", ".join(absent)))
    for device in found["devices"]:
        compiler = "Numba" if device["device"] == "cpu" else "Triton"
        state = {
            "fused": f"{device['name']}: fused {compiler} kernels",
            "generic": f"{device['name']}: generic kernels. {device['problem']}",
            None: f"not available: {device['problem']}",
        }
        lines.append((device["device"], state[device["kernels"]]))
    return report.paragraphs(report.labelled(lines))
