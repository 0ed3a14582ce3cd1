"""No result depends on the threads or the vector width."""

import os
import platform
import time
import weakref
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pytest

import gpukmeans as gk
from gpukmeans.kernels.cpu.runtime import threads
from gpukmeans.kernels.cpu.runtime.team import PRESENT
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
    monkeypatch.setattr(threads, "_free_teams", [])
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(2), raising=False)
    monkeypatch.setattr("gpukmeans.backend.cgroups.cpu_quota", lambda: 2)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    X = rng.random((40_000, 8))
    gk.fit(X, 20, init="random", max_iter=1, kernels="fused")
    rows = weakref.ref(X)
    del X
    assert queued
    assert rows() is None


def test_callers_on_several_threads_each_get_their_own_result(monkeypatch, rng):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(4), raising=False)
    monkeypatch.setattr("gpukmeans.backend.cgroups.cpu_quota", lambda: 4)
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    tables = [rng.random((n, 6)) for n in (3000, 9000, 20_000, 40_000)] * 4

    def fit(X):
        return bits(gk.fit(X, 9, random_state=0, max_iter=30, kernels="fused"))

    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(fit, tables)) == list(map(fit, tables))


def test_helpers_sleep_once_the_work_is_done(rng):
    gk.fit(rng.random((40_000, 8)), 20, max_iter=3, kernels="fused")
    deadline = time.monotonic() + 20
    while any(team.cells[PRESENT:].any() for team in threads._free_teams):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_fit_on_a_daemon_thread_lets_python_exit():
    script = """
        import threading
        import numpy as np
        import gpukmeans as gk
        X, begun = np.random.default_rng(0).random((50_000, 8)), threading.Event()
        def forever():
            while True:
                gk.fit(X, 20, kernels="fused", tol=0)
                begun.set()
        threading.Thread(target=forever, daemon=True).start()
        print(begun.wait())
    """
    assert run_python(script) == "True"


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
        from tests.kernels.cpu.assign.test_assigner import SHAPES, blobs, follow, with_gaps
        for d, k in SHAPES:
            follow(np.round(blobs(2900, d)).astype(np.float16), k, steps=4)
        for d, k in [*SHAPES[1:], (600, 40)]:
            follow(with_gaps(blobs(1500, d), -9999).astype(np.float32), k, steps=3)
        print(WIDTH)
    """
    assert run_python(script) == str(width)
