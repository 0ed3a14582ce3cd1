"""Start the workers, one library at a time, and keep what they measure."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import math
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from . import machine
from .registry import LIBRARIES, is_peer, takes_part
from .workloads import Workload

ROOT = Path(__file__).resolve().parent.parent
# These would pin OpenBLAS to kernels that may not be the processor's best.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
# A stoppable peer is stopped once it has lost by this factor and has run this many seconds.
CUTOFF_FACTOR, CUTOFF_FLOOR = 1.25, 2.0
# More compiling processes for each library would risk the GPU's memory.
MAX_SHARDS = 5

Case = tuple[str, Workload]  # a job and its workload
Message = dict[str, Any]


@dataclass
class Runner:
    """One run of the benchmark. ``results`` is what the JSON file holds."""

    device: str
    repeats: int
    seeds: int
    timeout: float
    cutoff: bool = True
    path: Path | None = None
    results: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.results.update(device=self.device, host=machine.describe_host(), records=[])
        self._save()

    def compile(self, names: list[str], cases: list[Case]) -> None:
        """Fill the GPU libraries' disk caches, all at once, so that timing need not wait."""
        names = [name for name in names if LIBRARIES[name](self.device).gpu and _installed(name)]
        shards = max(1, min(MAX_SHARDS, machine.cores() // max(1, len(names))))
        plans = []
        for name in names:
            # Kernels are specialised on shape and type, not on the values.
            groups: dict[Workload, dict[str, Workload]] = {}
            for job, w in cases:
                if takes_part(name, job, self.device) and not self._refusal(name, job, w):
                    groups.setdefault(replace(w, source=""), {}).setdefault(job, w)
            shapes = sorted(groups, key=lambda w: -math.prod(w.shape))
            for shard in range(min(shards, len(shapes))):
                share = [case for w in shapes[shard::shards] for case in groups[w].items()]
                plans.append({**self._plan(name, share), "compile": True})
        start = time.perf_counter()
        with ThreadPoolExecutor(max(1, len(plans))) as pool:
            list(pool.map(lambda plan: list(_converse(plan, self.timeout)), plans))
        self.results["compile_seconds"] = seconds = time.perf_counter() - start
        print(f"Compiled in {len(plans)} processes: {seconds:.1f} s", file=sys.stderr)

    def measure(self, name: str, cases: list[Case]) -> None:
        """Time one library. A crash or a hang loses only the case that it happened in."""
        pending = []
        for job, w in cases:
            if not takes_part(name, job, self.device):
                continue
            if not _installed(name):
                self._record(name, (job, w), {"status": "missing", "reason": "not installed"})
            elif reason := self._refusal(name, job, w):
                self._record(name, (job, w), {"status": "unsupported", "reason": reason})
            else:
                pending.append((job, w))
        describe_gpu = "gpu" not in self.results
        while pending:
            message: Message = {}
            plan = {**self._plan(name, pending), "describe_gpu": describe_gpu}
            describe_gpu = False
            for message in _converse(plan, self.timeout):
                if "gpu" in message:
                    self.results["gpu"] = message["gpu"]
                else:
                    self._record(name, pending.pop(0), message["figures"])
            if pending and not message.get("leaving"):
                reason = f"its process crashed, or gave no answer in {self.timeout:g} s"
                self._record(name, pending.pop(0), {"status": "failed", "reason": reason})

    def _refusal(self, name: str, job: str, w: Workload) -> str | None:
        return LIBRARIES[name](self.device).refusal(job, w)

    def _plan(self, name: str, cases: list[Case]) -> Message:
        return {
            "library": name,
            "device": self.device,
            "repeats": self.repeats,
            "seeds": self.seeds,
            "cases": [
                {"job": job, "workload": asdict(w), "limit": self._limit(name, job, w)}
                for job, w in cases
            ],
        }

    def _limit(self, name: str, job: str, w: Workload) -> float | None:
        """Return when to stop a peer that can no longer be the fastest."""
        rivals = [
            r["seconds"]
            for r in self.results["records"]
            if (r["job"], r["workload"], r["status"]) == (job, w.name, "ok")
            and is_peer(r["library"])
        ]
        if not (self.cutoff and LIBRARIES[name].stoppable and rivals):
            return None
        return max(CUTOFF_FLOOR, CUTOFF_FACTOR * min(rivals))

    def _record(self, name: str, case: Case, figures: Message) -> None:
        job, w = case
        labels = {"library": name, "job": job, "workload": w.name, "kind": w.kind}
        self.results["records"].append({**labels, **asdict(w), **figures})
        self._save()
        if figures["status"] not in ("missing", "unsupported"):
            seconds = figures.get("seconds")
            outcome = figures.get("reason", "stopped") if seconds is None else f"{seconds:.4f} s"
            print(f"{name:<14} {job:<8} {w.name:<40} {outcome}", file=sys.stderr)

    def _save(self) -> None:
        if self.path is not None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            partial = self.path.with_name(self.path.name + ".partial")
            partial.write_text(json.dumps(self.results, indent=1))
            partial.replace(self.path)


def _installed(name: str) -> bool:
    return importlib.util.find_spec(LIBRARIES[name].module.partition(".")[0]) is not None


def _converse(plan: Message, timeout: float) -> Iterator[Message]:
    """Run a worker and yield its messages; kill it if one takes over ``timeout`` seconds."""
    env = {key: value for key, value in os.environ.items() if key not in UNSET}
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), env.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "benchmarks.worker"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=env, text=True) as worker:
        assert worker.stdin is not None
        assert worker.stdout is not None
        try:
            with contextlib.suppress(BrokenPipeError), worker.stdin:
                json.dump(plan, worker.stdin)
            while True:
                watchdog = threading.Timer(timeout, worker.kill)
                watchdog.daemon = True
                watchdog.start()
                line = worker.stdout.readline()
                watchdog.cancel()
                if not line.endswith("\n"):
                    return
                yield json.loads(line)
        finally:
            worker.kill()
