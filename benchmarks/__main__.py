"""Time gpukmeans beside its peers, each in its own process, and print Markdown tables.

jobs:
  iterate  25 iterations from the same starting centres (25 assignment passes on a GPU)
  default  a fit with default settings from a NumPy array
  predict  labelling every row by the same centres
  seed     our seeding alone, beside 25 iterations
  small    repeated default fits of iris and digits

A time is the median after a warm-up. Repeats end early once they have taken 2 s (on a GPU,
0.8 s and two calls). Workloads are named like 1Mx3-k64-photos-float32; --list shows them.
"""

from __future__ import annotations

import argparse
import json
import re
import shlex
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from . import chart, report, workloads
from .jobs import JOBS
from .registry import LIBRARIES, USUAL
from .runner import Runner

TIMEOUTS = {"cpu": 1800.0, "cuda": 120.0}


def _several(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(dict.fromkeys(text.split(",")))
        if unknown := [name for name in names if name not in choices]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(choices)}")
        return names

    return parse


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    dtypes = _several(("float64", "float32", "float16", "uint8"))
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--job", type=_several(JOBS), nargs="+", action="extend", help="default: iterate")
    add("--suite", choices=("main", "untuned", "awkward", "generic"), default="main")
    add("--only", default="", metavar="REGEX", help="keep the workloads whose names match")
    add("--libraries", type=_several(LIBRARIES), metavar="A,B", help=", ".join(LIBRARIES))
    add("--dtypes", type=dtypes, default=(), metavar="A,B", help="run every shape in these types")
    add("--repeats", type=int, default=3, help="timed calls at most (default: 3)")
    add("--seeds", type=int, default=1, help="seeds to average in the default job (default: 1)")
    add("--shrink", type=float, default=1.0, metavar="F", help="keep this fraction of the rows")
    add("--timeout", type=float, metavar="S", help="for one case (default: 1800; GPU 120)")
    add("--no-cutoff", action="store_true", help="let Elkan finish even once it has lost")
    add("--no-precompile", action="store_true", help="skip the GPU's parallel compiling phase")
    add("--list", action="store_true", help="print the selected workloads and stop")
    add("--json", type=Path, metavar="PATH", help="save the results as they arrive")
    add("--report", type=Path, nargs="+", metavar="JSON", help="merge saved results; run nothing")
    add("--chart", type=Path, metavar="PNG", help="also draw the ratios")
    return parser


def _cases(args: argparse.Namespace) -> list[tuple[str, workloads.Workload]]:
    if min(args.repeats, args.seeds) < 1:
        raise ValueError("--repeats and --seeds must be at least 1")
    if not 0 < args.shrink <= 1:
        raise ValueError(f"--shrink is a fraction of the rows, such as 0.01; got {args.shrink:g}")
    cases = [
        (job, workload)
        for job in dict.fromkeys(job for group in args.job or [["iterate"]] for job in group)
        for workload in workloads.select(
            workloads.suite_for(job, args.device, args.suite), args.only, args.dtypes, args.shrink
        )
    ]
    if not cases:
        raise ValueError(f"no workload matches {args.only!r}; see the names with --list")
    return cases


def _run(args: argparse.Namespace) -> dict[str, Any]:
    cases = _cases(args)
    names = args.libraries or USUAL[args.device]
    runner = Runner(
        args.device,
        args.repeats,
        args.seeds,
        timeout=args.timeout or TIMEOUTS[args.device],
        cutoff=not args.no_cutoff,
        path=args.json,
        results={"command": shlex.join(["python", "-m", "benchmarks", *sys.argv[1:]])},
    )
    if args.device == "cuda" and not args.no_precompile:
        runner.compile(names, cases)
    for name in names:
        runner.measure(name, cases)
    return runner.results


def main() -> None:
    """Run the command line."""
    parser = _parser()
    args = parser.parse_args()
    try:
        if args.list:
            print("\n".join(f"{job:<8} {workload.name}" for job, workload in _cases(args)))
            return
        runs = [json.loads(path.read_text()) for path in args.report or ()] or [_run(args)]
        print(report.markdown(runs))
        if args.chart:
            chart.draw(runs, args.chart)
    except (ValueError, OSError, re.error) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
