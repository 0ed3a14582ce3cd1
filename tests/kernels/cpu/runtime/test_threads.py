"""No result depends on the threads or the vector width."""

import os
import platform
import weakref
from concurrent.futures import Future

import numpy as np
import pytest

import gpukmeans as gk
from gpukmeans.kernels.cpu.runtime import threads
from tests.support.processes import run_python


def bits(result):
    return result.centers.tobytes(), result.labels.tobytes(), result.inertia, result.history


@pytest.mark.parametrize(("d", "k"), [(3, 20), (40, 50)])
@pytest.mark.parametrize("init", ["k-means++", "k-means||"])
def test_thread_counts_give_the_same_bits(d, k, init, monkeypatch):
    X = np.random.default_rng(0).standard_normal((40_000, d))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr("gpukmeans.backend.cgroups.cpu_quota", lambda: 8)
    results = []
    for count in ("1", "2", "5"):
        monkeypatch.setenv("OMP_NUM_THREADS", count)
        assert threads.thread_count(1e9) == int(count)
        results.append(bits(gk.fit(X, k, init=init, max_iter=8, random_state=0, kernels="fused")))
    assert results[0] == results[1] == results[2]


def test_calls_that_never_started_keep_no_rows(monkeypatch, rng):
    queued = []

    def submit(*call):
        queued.append(call)
        return Future()

    monkeypatch.setattr(threads._pools[0], "submit", submit)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(2), raising=False)
    monkeypatch.setattr("gpukmeans.backend.cgroups.cpu_quota", lambda: 2)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    X = rng.random((40_000, 8))
    gk.fit(X, 20, init="random", max_iter=1, kernels="fused")
    rows = weakref.ref(X)
    del X
    assert queued
    assert rows() is None


def test_small_work_takes_no_threads():
    assert threads.thread_count(1000) == 1


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names x86 features")
@pytest.mark.parametrize(("features", "width"), [("+sse2", 4), ("+avx,+avx2,+fma", 8)])
def test_narrow_vectors(features, width, monkeypatch):
    from gpukmeans.kernels.cpu.runtime.simd import FEATURES

    if not {name[1:] for name in features.split(",")} <= FEATURES:
        pytest.skip("this processor lacks those instructions")
    monkeypatch.setenv("NUMBA_CPU_NAME", "x86-64")
    monkeypatch.setenv("NUMBA_CPU_FEATURES", features)
    script = """
        import numpy as np
        from gpukmeans.kernels.cpu.runtime.simd import WIDTH
        from tests.kernels.cpu.assign.test_assigner import SHAPES, blobs, follow
        for d, k in SHAPES:
            follow(np.round(blobs(2900, d)).astype(np.float16), k, steps=4)
        print(WIDTH)
    """
    assert run_python(script) == str(width)
