"""Time each feature on a GPU, beside our own code on the same machine's CPU.

Run it as ``python -m benchmarks.gpu_features``. Rows start on the host, so the GPU's time includes
moving them there and the results back, unless a feature's name says otherwise.
"""

from __future__ import annotations

import argparse
import functools
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

import gpukmeans as gk

from . import machine
from .features.inputs import mixture

ROWS, COLUMNS, CLUSTERS = 1_000_000, 32, 64
SILHOUETTE_ROWS = 50_000
ENOUGH_SECONDS = 0.15  # of timed calls, for a median

Call = Callable[[str], Any]  # of the device


class Inputs:
    """The rows that the features share. Each kind is made when it is first used."""

    def __init__(self, n: int) -> None:
        self.n = n
        self._folder = tempfile.TemporaryDirectory()

    @functools.cached_property
    def rows(self) -> np.ndarray:
        """Overlapping clusters."""
        return mixture(self.n, COLUMNS, CLUSTERS)

    @functools.cached_property
    def tensor(self) -> dict[str, Any]:
        """The rows as a PyTorch tensor on each device."""
        import torch

        return {device: torch.from_numpy(self.rows).to(device) for device in ("cpu", "cuda")}

    @functools.cached_property
    def wide(self) -> np.ndarray:
        """Rows as long as small embeddings."""
        return mixture(self.n, 128, 1000)

    @functools.cached_property
    def gappy(self) -> np.ndarray:
        """The rows, with a tenth of their cells missing."""
        gaps = np.random.default_rng(0).random(self.rows.shape, np.float32) < 0.1
        return np.where(gaps, np.nan, self.rows)

    @functools.cached_property
    def frame(self) -> Any:
        """Eight of the columns, two of them cut into categories."""
        import pandas as pd

        frame = pd.DataFrame(self.rows[:, :8]).add_prefix("x")
        return frame.assign(**{c: pd.qcut(frame[c], 5, labels=list("abcde")) for c in ("x0", "x1")})

    @functools.cached_property
    def sparse(self) -> Any:
        """Thirty words a row, each drawn from those of the row's topic."""
        from scipy.sparse import csr_matrix

        rng = np.random.default_rng(0)
        words = rng.integers(CLUSTERS, size=(self.n, 1)) * 250 + rng.integers(
            1, 99, (self.n, 30)
        ).cumsum(1)
        values = rng.random(words.size, np.float32)
        return csr_matrix((values, words.ravel(), 30 * np.arange(self.n + 1)), (self.n, 20_000))

    @functools.cached_property
    def file(self) -> gk.Dataset:
        """The rows in a .npy file."""
        np.save(path := Path(self._folder.name, "rows.npy"), self.rows)
        return gk.open_dataset(path)

    @functools.cached_property
    def model(self) -> gk.Clustering:
        """A fit of the rows."""
        return gk.fit(self.rows, CLUSTERS, random_state=0, max_iter=10)


def features(on: Inputs) -> dict[str, Call]:
    """Return the call of each feature."""

    def fitting(
        rows: Callable[[], Any], fit: Any = gk.fit, k: int = CLUSTERS, **options: Any
    ) -> Call:
        return lambda device: fit(rows(), k, device=device, random_state=0, **options)

    def plain(fit: Any = gk.fit, k: int = CLUSTERS, **options: Any) -> Call:
        return fitting(lambda: on.rows, fit, k, **options)

    def scoring(score: Any, n: int = on.n, **options: Any) -> Call:
        return lambda device: score(on.rows[:n], on.model.labels[:n], device=device, **options)

    return {
        "fit": plain(),
        "fit, a tensor on the device": lambda device: gk.fit(
            on.tensor[device], CLUSTERS, random_state=0
        ),
        "fit, 128 columns, k = 1,024": fitting(lambda: on.wide, k=1024),
        "fit, k = 8": plain(k=8),
        "fit, a batch of 100": fitting(lambda: on.rows.reshape(100, -1, COLUMNS), k=16),
        "fit, n_init=3": plain(n_init=3),
        "fit, weights": lambda device: plain(sample_weight=np.abs(on.rows[:, 0]))(device),
        **{f"fit, {name}": plain(metric=name) for name in ("cosine", "manhattan")},
        "fit, chebyshev, 20 iterations": plain(metric="chebyshev", max_iter=20),
        "fit, haversine": fitting(lambda: on.rows[:, :2], metric="haversine"),
        **{f"fit, {name}": plain(scale=name) for name in ("zscore", "robust", "power")},
        **{
            f"fit, gaps, {name}": fitting(lambda: on.gappy, missing=name)
            for name in ("mean", "partial")
        },
        "fit, trimmed": plain(trim=0.01),
        "fit, categories": fitting(lambda: on.frame, scale="zscore"),
        "fit, one column": fitting(lambda: on.rows[:, :1], k=8),
        "fit, sparse": fitting(lambda: on.sparse, max_iter=20),
        "fit, streamed from a file": fitting(lambda: on.file, memory_limit="100MB"),
        "fit_balanced": plain(gk.fit_balanced),
        "fit_hierarchical, k = 4,096": plain(gk.fit_hierarchical, 4096),
        **{fit.__name__: plain(fit) for fit in (gk.fit_bisecting, gk.fit_minibatch, gk.fit_bfr)},
        "fit_medoids, k = 16": plain(gk.fit_medoids, 16),
        "choose_k": lambda device: gk.choose_k(on.rows, device=device, random_state=0),
        "quantize": fitting(
            lambda: (16 * on.rows[:, :3] + 128).astype(np.uint8).reshape(100, -1, 3), gk.quantize
        ),
        "predict": lambda device: on.model.predict(on.rows, device=device),
        "predict, a tensor on the device": lambda device: on.model.predict(on.tensor[device]),
        "transform": lambda device: on.model.transform(on.rows, device=device),
        "nearest, 5": lambda device: on.model.nearest(on.rows, 5, device=device),
        "exemplars": lambda device: on.model.exemplars(on.rows, 5, device=device),
        "profile": lambda device: on.model.profile(on.rows, device=device),
        "silhouette": scoring(gk.silhouette_score, SILHOUETTE_ROWS),
        "silhouette, manhattan": scoring(gk.silhouette_score, SILHOUETTE_ROWS, metric="manhattan"),
        "Davies–Bouldin": scoring(gk.davies_bouldin_score),
        "Calinski–Harabasz": scoring(gk.calinski_harabasz_score),
    }


def seconds(call: Call, device: str) -> float:
    """Return the median time of the calls after the first."""
    import cupy

    runs: list[float] = []
    while sum(runs[1:]) < ENOUGH_SECONDS:
        start = time.perf_counter()
        call(device)
        cupy.cuda.Device().synchronize()
        runs.append(time.perf_counter() - start)
    return statistics.median(runs[1:])


@functools.cache
def _features(n: int) -> dict[str, Call]:
    return features(Inputs(n))


def _compile(name: str, n: int) -> None:
    _features(n)[name]("cuda")


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_features", description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="keep the matching features")
    parser.add_argument("--rows", type=int, default=ROWS)
    args = parser.parse_args()
    calls = {
        name: call for name, call in _features(args.rows).items() if re.search(args.only, name)
    }
    with ProcessPoolExecutor(machine.cores(), get_context("spawn")) as processes:
        list(processes.map(_compile, calls, [args.rows] * len(calls)))
    print("| Feature | CPU, ms | GPU, ms | Ratio |\n|---|--:|--:|--:|")
    for name, call in calls.items():
        cpu, gpu = (seconds(call, device) for device in ("cpu", "cuda"))
        print(f"| {name} | {cpu * 1e3:,.1f} | {gpu * 1e3:,.1f} | {cpu / gpu:.1f}× |", flush=True)


if __name__ == "__main__":
    main()
