"""`gpukmeans info`."""

from __future__ import annotations

import argparse
import platform
from collections.abc import Callable
from importlib import metadata
from typing import Any

import numpy as np

import gpukmeans as gk
from gpukmeans.backend import devices
from gpukmeans.backend.threads import allowed_threads
from gpukmeans.backend.wording import counted
from gpukmeans.cli import printing
from gpukmeans.cli.messages import explain
from gpukmeans.kernels.choice import NoFusedKernelsError, choose_kernels, cpu_kernels_are_built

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

    def say(line: str) -> None:
        if not args.json:
            print(line, flush=True)  # a check could take the process down

    say(_in_words(found))
    passed = not args.check or _check(found, say)
    if args.json:
        print(printing.as_json(found))
    if not passed:
        raise ValueError(found["verdict"])


def _check(found: dict[str, Any], say: Callable[[str], None]) -> bool:
    """Add the self-test's outcomes and verdict to `found`, and return whether all passed."""
    from gpukmeans.cli.self_test import outcomes

    usable = [device for device in found["devices"] if device["kernels"]]
    tested = usable[1:] or usable  # the CPU comes first
    checks = found["checks"] = []
    for device in tested:
        say(f"\nChecking {device['device']}, with {device['kernels']} kernels")
        for outcome in outcomes(device["device"]):
            checks.append(outcome._asdict())
            state = f"FAILED: {outcome.problem}" if outcome.problem else "ok"
            say(printing.printable(f"  {outcome.check:<30} {outcome.seconds:5.1f} s  {state}"))
    where = ", ".join(device["device"] for device in tested)
    if failed := sum(bool(check["problem"]) for check in checks):
        found["verdict"] = (
            f"{failed} of {len(checks)} checks failed on {where}. Report this whole output."
        )
        return False
    untested = " No GPU was tested." if where == "cpu" else ""
    found["verdict"] = f"All {len(checks)} checks passed on {where}.{untested}"
    say(f"\n{found['verdict']}")
    return True


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _device(device: str, name: str, rows: Any) -> dict[str, Any]:
    """Ask for the fused kernels just as a fit would, to learn whether they can be had."""
    problem = None
    try:
        choose_kernels("fused", rows, k=1, passes=1)
    except NoFusedKernelsError as error:
        problem = f"--kernels fused cannot be used, because {error.problem}."
    except (ValueError, ImportError) as error:
        problem = explain(error)
    kernels = "generic" if problem else "fused"
    return {"device": device, "name": name, "kernels": kernels, "problem": problem}


def _cpu() -> dict[str, Any]:
    found = _device("cpu", platform.machine(), np.zeros((1, 1, 1)))
    if found["problem"] is None:
        from gpukmeans.kernels.cpu.runtime import simd

        count = counted(allowed_threads(), "thread")
        found["name"] += f", {count}, {32 * simd.WIDTH}-bit vectors"
        if not cpu_kernels_are_built():
            found["name"] += ", not built (run python -m gpukmeans.kernels.cpu.build)"
    return found


def _gpus() -> list[dict[str, Any]]:
    if problem := devices.gpu_problem():
        return [{"device": "cuda", "name": None, "kernels": None, "problem": problem}]
    import cupy

    major, minor = divmod(cupy.cuda.runtime.driverGetVersion() // 10, 100)
    software = f"driver for CUDA {major}.{minor}, CuPy {cupy.__version__}"
    found = []
    for index in range(cupy.cuda.runtime.getDeviceCount()):
        card = cupy.cuda.runtime.getDeviceProperties(index)
        name = f"{card['name'].decode()}, {card['totalGlobalMem'] / 2**30:.0f} GiB, "
        name += f"compute capability {card['major']}.{card['minor']}, {software}"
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
    return printing.paragraphs(printing.labelled(lines))
