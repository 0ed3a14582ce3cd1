"""Time each feature beside its peers, and print a Markdown table with the worst ratio first."""

from __future__ import annotations

import argparse
import importlib
import json
import pkgutil
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from benchmarks import features

ENOUGH_SECONDS = 0.5  # of timed calls, for a median
LONG_CALL = 1.0  # a peer's first call counts if it takes this long: it has nothing to compile
WARM_SECONDS = 0.4
SETTLE_SECONDS = 0.15  # lets the threads of the library before stop spinning


def _load() -> None:
    for module in pkgutil.iter_modules(features.__path__):
        if module.name != "__main__":
            importlib.import_module(f"{features.__name__}.{module.name}")


def _time(call: Callable[[], Any], compiles: bool) -> tuple[float, Any]:
    """Return the median seconds of `call` once it is warm, and its result."""

    def once() -> tuple[float, Any]:
        start = time.perf_counter()
        result = call()
        return time.perf_counter() - start, result

    time.sleep(SETTLE_SECONDS)
    first, result = once()
    if first > LONG_CALL and not compiles:
        return first, result
    warm = time.perf_counter() + WARM_SECONDS
    while compiles and time.perf_counter() < warm:
        once()
    runs = [once()[0]]
    while sum(runs) < ENOUGH_SECONDS:
        runs.append(once()[0])
    return statistics.median(runs), result


def _measure(name: str, rows: int) -> dict[str, Any]:
    _load()
    with tempfile.TemporaryDirectory() as folder:
        contest = features.CASES[name][0](rows, Path(folder))
        seconds, result = _time(contest.ours, compiles=True)
        timed = {peer: _time(call, compiles=False) for peer, call in contest.peers.items()}
        peer = min(timed, key=lambda peer: timed[peer][0])
        loss = contest.loss and float(contest.loss(result) / contest.loss(timed[peer][1]))
    ratio = timed[peer][0] / seconds
    return {"name": name, "shape": contest.shape, "ms": seconds * 1e3, "peer": peer} | {
        "ratio": ratio,
        "loss": loss,
    }


def _line(row: dict[str, Any]) -> str:
    loss = "" if row["loss"] is None else f"{row['loss']:.3f}"
    ms = f"{row['ms']:,.0f}" if row["ms"] >= 100 else f"{row['ms']:.3g}"
    return (
        f"| {row['name']} | {row['shape']} | {ms} | {row['ratio']:.2f}× | {row['peer']} | {loss} |"
    )


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser("python -m benchmarks.features", description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="keep the matching cases")
    parser.add_argument("--sizes", default="012", help="of 0 (small), 1 (usual) and 2 (large)")
    parser.add_argument("--json", type=Path, metavar="PATH", help="save results as they arrive")
    args = parser.parse_args()
    _load()
    results = []
    for name, (_, sizes) in features.CASES.items():
        if not re.search(args.only, name):
            continue
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            for rows in (rows for i, rows in enumerate(sizes) if str(i) in args.sizes):
                # A spawned process cannot look a function up in a package's __main__.
                measure = importlib.import_module("benchmarks.features.__main__")._measure
                results.append(process.submit(measure, name, rows).result())
                if args.json:
                    args.json.write_text(json.dumps(results, indent=1))
    print("| Feature | Input | ms | Ratio | Peer | Loss ÷ the peer's |\n|---|---|--:|--:|---|--:|")
    print("\n".join(map(_line, sorted(results, key=lambda row: row["ratio"]))))


if __name__ == "__main__":
    main()
