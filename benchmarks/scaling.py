"""How our CPU fit grows with threads and rows, and what a new process pays to start.

Run it as ``python -m benchmarks.scaling``. Every figure comes from a process of its own.
"""

from __future__ import annotations

import os
import subprocess
import sys

from .runner import ROOT, UNSET

# Prints the least seconds for 25 iterations, and the peak bytes allocated.
ITERATE = """
import time, tracemalloc, gpukmeans as gk
from benchmarks import data, workloads
problem = data.make(workloads.Workload({n}, {d}, {k}))
def fit():
    start = time.perf_counter()
    gk.fit(problem.X, {k}, init=problem.centers, max_iter=25, tol=0)
    return time.perf_counter() - start
seconds = min(fit() for _ in range(4))
tracemalloc.start()
fit()
print(seconds, tracemalloc.get_traced_memory()[1])
"""
SHAPES = [(1_000_000, 3, 64), (200_000, 48, 256), (30_000, 768, 256)]


def run(script: str, shape: tuple[int, int, int], **variables: str) -> list[float]:
    """Return the numbers that `script` prints for that (n, d, k)."""
    env = {key: value for key, value in os.environ.items() if key not in UNSET} | variables
    command = [sys.executable, "-c", script.format(**dict(zip("ndk", shape, strict=True)))]
    return [float(word) for word in subprocess.check_output(command, cwd=ROOT, env=env).split()]


def main() -> None:
    """Print the table."""
    print("| Photographs, n × d × k | 2 threads ÷ 1 | Time, 10 × rows | Memory, 10 × rows |")
    print("| --- | --: | --: | --: |")
    for n, d, k in SHAPES:
        one, two = (run(ITERATE, (n, d, k), OMP_NUM_THREADS=threads) for threads in "12")
        ten = run(ITERATE, (10 * n, d, k), OMP_NUM_THREADS="2")
        ratios = (one[0] / two[0], ten[0] / two[0], ten[1] / two[1])
        print(f"| {n:,} × {d} × {k} | " + " | ".join(f"{r:.2f}×" for r in ratios) + " |")


if __name__ == "__main__":
    main()
