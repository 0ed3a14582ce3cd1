"""One library's process: read a plan from standard input, answer in lines of JSON.

It sends ``{"gpu": ...}`` if asked, then ``{"figures": ...}`` for each case in order. It leaves
early if the GPU stops answering; the runner then starts another for the remaining cases.
"""

from __future__ import annotations

import gc
import json
import os
import sys
import warnings
from typing import Any

from . import data, machine
from .jobs import Figures, Jobs
from .meters import CudaMeter, CutOff, HostMeter
from .registry import LIBRARIES, data_device, is_peer
from .workloads import Workload


def _failure(status: str, error: Exception) -> Figures:
    lines = str(error).strip().splitlines() or [""]
    return {"status": status, "reason": f"{type(error).__name__}: {lines[0][:200]}"}


def _run(jobs: Jobs, case: dict[str, Any], plan: dict[str, Any]) -> Figures:
    job = case["job"]
    jobs.limit = case.get("limit")
    try:
        problem = data.make(Workload(**case["workload"]), data_device(job, plan["device"]))
        if plan.get("compile"):
            jobs.compile(job, problem)
            return {"status": "ok"}
        return {"status": "ok", **getattr(jobs, job)(problem)}
    except CutOff:
        return {"status": "stopped", "limit": jobs.limit}
    except Exception as error:
        return _failure("failed", error)


def main() -> None:
    """Run the plan on standard input."""
    plan = json.load(sys.stdin)
    # Libraries print, some from C: keep the real standard output for answers alone.
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    if is_peer(plan["library"]):
        warnings.simplefilter("ignore")  # ours stay visible: one may mean a slow fallback

    def send(**message: Any) -> None:
        print(json.dumps(message), file=channel, flush=True)

    library = LIBRARIES[plan["library"]](plan["device"])
    try:
        library.load()
        meter = CudaMeter() if library.gpu else HostMeter()
        meter.synchronize()
    except Exception as error:
        for _ in plan["cases"]:
            send(figures=_failure("missing", error))
        return
    gc.freeze()  # spares every later collection a walk over the imported modules
    if library.gpu and plan.get("describe_gpu"):
        send(gpu=machine.describe_gpu())
    jobs = Jobs(library, meter, plan["repeats"], plan["seeds"])
    for case in plan["cases"]:
        figures = _run(jobs, case, plan)
        try:
            meter.release()
        except Exception:  # a CUDA error poisons the whole process
            send(figures=figures, leaving=True)
            return
        send(figures=figures)


if __name__ == "__main__":
    main()
