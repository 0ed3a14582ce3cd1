"""The problems that are timed: their shapes, data kinds and suites."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Workload:
    """``batch`` independent problems of ``n`` rows, ``d`` columns and ``k`` clusters.

    ``source`` names a sampler or a table in `data.py`.
    """

    n: int
    d: int
    k: int
    source: str = "photos"
    dtype: str = "float32"
    batch: int = 1
    weighted: bool = False
    order: str = "C"

    @property
    def kind(self) -> str:
        """The group it is averaged in: "noise", or "real" for data with structure."""
        return "noise" if self.source == "noise" else "real"

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of X: (n, d), or (batch, n, d) for several problems."""
        return (self.n, self.d) if self.batch == 1 else (self.batch, self.n, self.d)

    @property
    def name(self) -> str:
        """A unique name such as ``1Mx3-k64-photos-float32``."""
        sizes = "x".join(_abbreviate(size) for size in self.shape)
        extras = "-weighted" * self.weighted + "-fortran" * (self.order == "F")
        return f"{sizes}-k{self.k}-{self.source}-{self.dtype}{extras}"


def _abbreviate(size: int) -> str:
    for unit, suffix in ((1_000_000, "M"), (1000, "K")):
        if size % unit == 0:
            return f"{size // unit}{suffix}"
    return str(size)


def _with_noise(*workloads: Workload) -> list[Workload]:
    return [each for w in workloads for each in (w, replace(w, source="noise"))]


def _with_dtypes(workloads: Iterable[Workload], dtypes: Sequence[str]) -> list[Workload]:
    return [replace(w, dtype=dtype) for w in workloads for dtype in dtypes]


CPU = [
    *_with_noise(
        Workload(1_000_000, 3, 64),
        Workload(500_000, 12, 8, dtype="float64"),
        Workload(200_000, 48, 256),
        Workload(100_000, 128, 1024),
        Workload(30_000, 768, 256),
        Workload(100_000, 64, 256),
        Workload(500_000, 2, 16),
        Workload(10_000, 1024, 128),
        Workload(30_000, 16, 4096),
    ),
    Workload(30_522, 384, 256, "minilm"),
    Workload(28_996, 768, 256, "bert"),
    Workload(28_996, 768, 1024, "bert"),
    Workload(100_000, 128, 256, "descriptors"),
]

# Inputs that strain the filter's rounding.
AWKWARD = [
    Workload(30_000, 128, 1000, "sentinels"),
    Workload(200_000, 48, 256, "sentinels"),
    Workload(500_000, 12, 8, "sentinels"),
    Workload(3000, 20_000, 64),
    Workload(2000, 20_000, 50, "mixture"),
    Workload(2000, 20_000, 50, "noise"),
]

# Shapes to check on, not to tune on.
UNTUNED = _with_noise(
    Workload(150_000, 27, 100),
    Workload(60_000, 101, 77, "mixture"),
    Workload(1_000_000, 8, 2),
    Workload(30_000, 12, 5000),
    Workload(200_000, 32, 50, weighted=True),
    Workload(100_000, 75, 200, dtype="float16"),
    Workload(500_000, 3, 32, dtype="uint8"),
    Workload(200_000, 20, 40, order="F"),
)

# For the Array API code alone: --libraries gpukmeans-generic,sklearn
GENERIC = _with_noise(
    Workload(200_000, 16, 64),
    Workload(50_000, 128, 256),
    Workload(20_000, 768, 100),
    Workload(500_000, 64, 8),
)

GPU = _with_dtypes(
    _with_noise(
        Workload(10_000_000, 3, 256),
        Workload(10_000_000, 16, 64),
        Workload(1_000_000, 64, 64),
        Workload(8000, 128, 1024),
        Workload(1_000_000, 128, 4096),
        Workload(8_000_000, 128, 1024),
        Workload(4_000_000, 192, 1000),
        Workload(1_000_000, 768, 4096),
        Workload(75_600, 128, 1000, batch=32),
        Workload(100_000, 8, 256, batch=64),
    ),
    ("float32", "float16"),
)

# Small enough for scikit-learn to converge in seconds on the GPU's host.
GPU_DEFAULT = [Workload(1_000_000, 3, 64), Workload(200_000, 48, 256), Workload(50_000, 128, 256)]

# Few columns and many centres, where a k-d tree is the one to beat.
TREE = _with_noise(Workload(200_000, 2, 4096), Workload(200_000, 3, 4096))

SMALL = [Workload(150, 4, 3, "iris", "float64"), Workload(1797, 64, 10, "digits", "float64")]


def suite_for(job: str, device: str, suite: str = "main") -> list[Workload]:
    """Return the workloads of one job."""
    if job == "small":
        return SMALL
    if suite != "main":
        return {"untuned": UNTUNED, "awkward": AWKWARD, "generic": GENERIC}[suite]
    if device == "cuda":
        return GPU_DEFAULT if job == "default" else GPU
    return CPU + TREE if job == "predict" else CPU


def select(
    workloads: Sequence[Workload], only: str = "", dtypes: Sequence[str] = (), shrink: float = 1.0
) -> list[Workload]:
    """Recast to ``dtypes``, keep the names that match ``only``, then scale rows by ``shrink``."""
    recast = _with_dtypes(workloads, dtypes) if dtypes else workloads
    kept = (w for w in recast if re.search(only, w.name))
    shrunk = (replace(w, n=min(w.n, max(round(w.n * shrink), 2 * w.k))) for w in kept)
    return list(dict.fromkeys(shrunk))
