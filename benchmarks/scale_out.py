"""Measure streaming from disk, and Dask's speed-up from a second worker."""

from __future__ import annotations

import argparse
import itertools
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import numpy as np

import gpukmeans as gk
from gpukmeans.backend.progress import Progress

from .features.inputs import mixture

D, K, SHARD_ROWS = 256, 256, 400_000


def _iteration_seconds(X: Any, centers: np.ndarray, iterations: int, **options: Any) -> float:
    """Return the median time between iterations. A callback would add a pass to each."""
    ends: list[float] = []
    with mock.patch.object(
        Progress, "iterated", side_effect=lambda _: ends.append(time.perf_counter())
    ):
        gk.fit(X, len(centers), init=centers, max_iter=iterations, tol=0, progress=True, **options)
    return statistics.median(b - a for a, b in itertools.pairwise(ends))


def _unpruned_seconds(X: np.ndarray, centers: np.ndarray) -> float:
    """Return the time of an iteration in memory with no bounds kept from the one before."""
    return _iteration_seconds(X, centers, 6, memory_limit=32 * len(X) + 160 * K * (D + 8))


def _stream(folder: Path, limit: str) -> tuple[float, float, float, int, float]:
    dataset = gk.open_dataset(folder)
    seconds = _iteration_seconds(dataset, dataset[:K], 5, memory_limit=limit)
    start = time.perf_counter()
    result = gk.fit(dataset, K, memory_limit=limit, random_state=0, max_iter=10)
    whole = time.perf_counter() - start
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    return seconds, whole, peak, result.n_iter, len(dataset)


def _in_memory(folder: Path) -> float:
    X = gk.open_dataset(folder)[:]
    return _unpruned_seconds(X, X[:K])


def disk(gigabytes: float, limit: str, noise: bool) -> None:
    """Print the peak resident size of a streamed fit, and its iteration beside one in memory."""
    with TemporaryDirectory() as name:
        folder, rng = Path(name), np.random.default_rng(0)
        base = rng.standard_normal((SHARD_ROWS, D), "f4") if noise else mixture(SHARD_ROWS, D, 300)
        for i in range(round(gigabytes * 1e9 / (2 * D * SHARD_ROWS))):
            jitter = rng.normal(scale=0.1, size=D).astype(np.float32)
            np.save(folder / f"{i}.npy", (base + jitter).astype(np.float16))
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as process:
            seconds, whole, peak, n_iter, n = process.submit(_stream, folder, limit).result()
            in_memory = process.submit(_in_memory, folder).result()
    print(f"{n:,} × {D} float16 ({n * D * 2 / 1e9:.1f} GB), k = {K}, memory_limit={limit!r}")
    print(
        f"  peak resident size {peak / 1e9:.2f} GB; seeding and {n_iter} iterations {whole:.1f} s"
    )
    print(f"  an iteration {seconds:.2f} s, {seconds / in_memory:.2f}× the unpruned one in memory")


def workers(n: int, d: int, k: int) -> None:
    """Print the time of an iteration on one and on two one-thread worker processes."""
    import dask.array as da
    from distributed import Client, LocalCluster

    X = da.random.default_rng(0).standard_normal((n, d), chunks=(n // 8, d), dtype=np.float32)
    centers, seconds = X[:k].compute(), []
    for count in (1, 2):
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=count, **options) as cluster, Client(cluster):
            seconds.append(_iteration_seconds(X, centers, 8))
    print(f"{n:,} × {d} noise, k = {k}: an iteration takes {seconds[0]:.2f} s on one worker")
    print(f"  and {seconds[1]:.2f} s on two, {seconds[0] / seconds[1]:.2f}× as fast")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.scale_out", description=__doc__)
    parser.add_argument("what", choices=("disk", "dask"))
    parser.add_argument("--gigabytes", type=float, default=10.0)
    parser.add_argument("--limit", default="1GB")
    parser.add_argument("--noise", action="store_true", help="in place of a mixture")
    args = parser.parse_args()
    if args.what == "disk":
        disk(args.gigabytes, args.limit, args.noise)
    else:
        workers(1_600_000, 128, 2048)
