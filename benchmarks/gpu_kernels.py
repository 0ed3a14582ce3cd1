"""Our unpruned filter kernel beside the card's ceilings, and what a first call pays to compile.

Run it as ``python -m benchmarks.gpu_kernels``, on a GPU.
"""

from __future__ import annotations

import tempfile

import cupy

from gpukmeans.data.sources.blocks import make_block
from gpukmeans.kernels.cuda import CudaKernels
from gpukmeans.kernels.origin import robust_origin

from .scaling import run

SHAPES = [
    (10_000_000, 16, 64),
    (1_000_000, 64, 64),
    (1_000_000, 128, 4096),
    (8_000_000, 128, 1024),
    (4_000_000, 192, 1000),
    (1_000_000, 768, 4096),
]
# Prints the seconds of a first default fit, less those of a second.
FIRST_CALL = """
import time, cupy, numpy as np, gpukmeans as gk
X = cupy.asarray(np.random.default_rng(0).lognormal(size=({n}, 1)) * np.ones({d}), np.float32)
start = time.perf_counter()
gk.fit(X, {k}, max_iter=10, random_state=0)
first = time.perf_counter()
gk.fit(X, {k}, max_iter=10, random_state=0)
print(first - start - (time.perf_counter() - first))
"""


def seconds(call: object) -> float:
    """Return the median device time of ``call``."""
    from cupyx.profiler import benchmark

    return float(sorted(benchmark(call, n_repeat=9, n_warmup=2).gpu_times[0])[4])


def noise(*shape: int) -> cupy.ndarray:
    """Return float16 Gaussian noise."""
    return cupy.random.default_rng(0).standard_normal(shape, dtype="float32").astype("float16")


def ceilings() -> tuple[float, float]:
    """Return the FLOP/s of a large float16 product, and the bytes a second that a copy moves."""
    square, long = noise(8192, 8192), noise(2**29)
    out = cupy.empty_like(long)
    copy = seconds(lambda: out.data.copy_from_device_async(long.data, long.nbytes))
    return 2 * 8192**3 / seconds(lambda: square @ square), 2 * long.nbytes / copy


def main() -> None:
    """Print both tables."""
    flops, bandwidth = ceilings()
    print(f"Ceilings: {flops / 1e12:.0f} TFLOP/s, {bandwidth / 1e9:.0f} GB/s\n")
    print("| n × d × k | ms | TFLOP/s | GB/s of X | Share of the nearer ceiling |")
    print("| --- | --: | --: | --: | --: |")
    for n, d, k in SHAPES:
        X, kernels = noise(1, n, d), CudaKernels()
        assigner = kernels.assigner(make_block(X, None, kernels, robust_origin(X)), k)
        assigner.assign(X[:, :k].astype("float32"))
        search = assigner._search
        ((_, blocks, _),) = search._chunks
        time = seconds(lambda s=search, b=blocks: s._filter(b))
        rate, read = 2 * n * d * k / time, X.nbytes / time
        share = max(rate / flops, read / bandwidth)
        figures = f"{time * 1e3:.3f} | {rate / 1e12:.0f} | {read / 1e9:.0f} | {share:.0%}"
        print(f"| {n:,} × {d} × {k} | {figures} |")

    print("\n| A new process pays for | Seconds |\n| --- | --: |")
    with tempfile.TemporaryDirectory() as cache:
        folders = {"TRITON_CACHE_DIR": f"{cache}/triton", "CUPY_CACHE_DIR": f"{cache}/cupy"}
        for name in ("compiling, in its first fit", "loading that code later"):
            print(f"| {name} | {run(FIRST_CALL, (1_000_000, 128, 1024), **folders)[0]:.1f} |")


if __name__ == "__main__":
    main()
