"""Machine code is loaded only if it is whole, current and for this processor."""

import shutil
from pathlib import Path

import pytest

from gpukmeans.kernels.cpu.runtime import machine_code, target
from gpukmeans.kernels.cpu.runtime.target import AVX2, AVX512, Target
from tests.support.processes import run_python

MEASURE = """
    import sys
    import numpy as np
    from gpukmeans.kernels.cpu.runtime import target
    target.BUILT = target.BUILT / "nothing"
    from gpukmeans.kernels.cpu.kernels import CpuKernels
    X = np.eye(3)[None]
    print(CpuKernels().column_stats(X, X[:, 0]).largest, "numba" in sys.modules)
"""


def test_a_damaged_cache_is_compiled_again_and_a_whole_one_is_not(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert run_python(MEASURE) == "1.0 True"
    (path,) = tmp_path.rglob("*.code")
    path.write_bytes(path.read_bytes()[:-100])
    assert [run_python(MEASURE) for _ in range(2)] == ["1.0 True", "1.0 False"]


def test_kernels_compile_with_nowhere_to_cache(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file"))
    assert run_python(MEASURE) == "1.0 True"


def test_ctrl_c_stops_a_call_that_is_compiling(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    script = """
        import os, signal, sys
        import numpy as np
        from gpukmeans.kernels.cpu.runtime import target
        target.BUILT = target.BUILT / "nothing"
        import gpukmeans as gk
        from numba.core.codegen import CPUCodeLibrary as Library

        def in_a_callback_of_llvm(*_, sent=[]):
            if not sent:
                sent.append(os.kill(os.getpid(), signal.SIGINT))

        Library._object_compiled_hook = in_a_callback_of_llvm
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            gk.fit(np.eye(3), 2, kernels="fused")
        except KeyboardInterrupt:
            print("stopped")
    """
    assert run_python(script) == "stopped"


def test_code_is_read_only_as_it_was_written(tmp_path, monkeypatch):
    machine_code.write(tmp_path, AVX512, "a", b"code")
    assert machine_code.read(tmp_path, AVX512, "a") == b"code"
    shutil.copytree(tmp_path / AVX512.name, tmp_path / AVX2.name)
    assert machine_code.read(tmp_path, AVX2, "a") is None
    monkeypatch.setattr(machine_code, "source_digest", lambda: b"of edited sources")
    assert machine_code.read(tmp_path, AVX512, "a") is None


def test_the_digest_covers_all_that_the_kernels_import():
    script = """
        import sys
        from gpukmeans.kernels.cpu import build
        from gpukmeans.kernels.cpu.runtime import lowering
        build.kernel_names()
        for name, module in sys.modules.items():
            if name.startswith("gpukmeans."):
                print(module.__file__)
    """
    imported = set(map(Path, run_python(script).splitlines()))
    assert target.PACKAGE / "kernels" / "grid.py" in imported
    assert imported <= set(target.sources())


@pytest.mark.parametrize(
    ("features", "wanted"),
    [
        (AVX512.features + ",+gfni", AVX512),
        (AVX512.features.replace("+avx512vnni", "-avx512vnni"), AVX2),
        (AVX2.features + ",-avx512f", AVX2),
        ("+avx,-avx2", None),
    ],
)
def test_the_processor_that_runs_picks_the_code(features, wanted, tmp_path, monkeypatch):
    host = Target("some", features)
    monkeypatch.delenv("NUMBA_CPU_FEATURES", raising=False)
    monkeypatch.setattr(target, "BUILT", tmp_path)
    monkeypatch.setattr(target, "host", lambda: host)
    assert target.chosen.__wrapped__() == host
    for built in target.PORTABLE:
        built.seal.parent.mkdir()
        built.seal.touch()
    assert target.chosen.__wrapped__() == (wanted or host)
