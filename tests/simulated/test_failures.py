"""What a user is told when the machine lacks something, and what `info --check` finds."""

import json
import sys

import cupy
import numpy as np
import pytest
import triton

import gpukmeans as gk
from gpukmeans.backend.devices import choose_gpu
from gpukmeans.cli import main, self_test
from gpukmeans.kernels import choice
from gpukmeans.kernels.cuda import launch
from simulated_gpu import interpreter
from tests.support.processes import run_python

pytestmark = pytest.mark.gpu
X = np.eye(3)


@pytest.fixture(autouse=True)
def _fresh_verdicts():
    caches = (choice._triton_problem, choice._warn_once, launch._building, launch._load)
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()


def on_windows(monkeypatch):
    monkeypatch.setattr(choice, "sys", type("sys", (), {"platform": "win32"}))


def without_triton(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)


def with_an_old_triton(monkeypatch):
    monkeypatch.setattr(triton, "__version__", "3.4.0")


def with_one_more_hidden_parameter(monkeypatch):
    monkeypatch.setattr(interpreter, "HIDDEN_POINTERS", 3)


@pytest.mark.parametrize(
    ("arrange", "cause"),
    [
        (on_windows, "runs on Linux only"),
        (without_triton, "not installed. Run: pip install triton"),
        (with_an_old_triton, "Triton 3.4.0 is older than 3.5"),
        (with_one_more_hidden_parameter, r"parameters of \[64, 64, 64, 64\] bits"),
    ],
)
def test_the_fallback_names_its_true_cause(arrange, cause, monkeypatch):
    arrange(monkeypatch)
    launches = interpreter.launched.total()

    with pytest.warns(RuntimeWarning, match=f"generic kernels, because .*{cause}") as caught:
        assert gk.fit(X, 3, device="cuda").inertia == 0

    assert ("pip install" in str(caught[0].message)) == (arrange is without_triton)
    assert interpreter.launched.total() == launches
    with pytest.raises(ValueError, match=cause):
        gk.fit(X, 3, device="cuda", kernels="fused")


def test_a_t4_is_told_that_it_is_too_old():
    message = run_python("""
        import warnings, simulated_gpu, gpukmeans as gk
        simulated_gpu.runtime.arch.value = 75
        with warnings.catch_warnings(record=True) as caught:
            assert gk.fit([[0.0], [1.0]], 2, device="cuda").inertia == 0
        print(*(warning.message for warning in caught))
    """)
    assert message.endswith("GPU 0 has compute capability 7.5, and the fused ones need 8.0.")


def test_without_nvrtc_only_auto_falls_back(monkeypatch):
    def missing():
        raise RuntimeError("Failure finding libnvrtc.so")

    monkeypatch.setattr(cupy.cuda.nvrtc, "getVersion", missing)
    with pytest.raises(ValueError, match=r"NVRTC\). Run: pip install"):
        gk.fit(X, 3, device="cuda")
    assert choose_gpu("auto", X) is None


HOMELESS = """
import os, simulated_gpu, gpukmeans as gk
os.environ["HOME"] = os.environ["TRITON_HOME"] = os.devnull  # not even root can write below it
os.environ.pop("CUPY_CACHE_DIR")
os.environ.update({settings})
for device in ("auto", "cuda"):
    try:
        result = gk.fit([[0.0], [1.0], [3.0]], 2, device=device, random_state=0)
        print(result.inertia, result._setup.gpu, bool(simulated_gpu.interpreter.launched))
    except ValueError as error:
        print(error)
"""


def test_the_gpu_works_without_a_home_directory():
    assert run_python(HOMELESS.format(settings={})).splitlines() == ["0.5 0 True"] * 2


def test_a_chosen_cache_that_cannot_be_written_to_is_named():
    script = HOMELESS.format(settings={"CUPY_CACHE_DIR": "/dev/null/cache"})
    on_auto, on_cuda = run_python(script).splitlines()
    assert on_auto == "0.5 None False"
    assert "set CUPY_CACHE_DIR to a folder that can be written to" in on_cuda


@pytest.fixture
def check(monkeypatch, capsys):
    """Return a function that runs a small self-test of the first GPU, and gives what it printed."""
    sizes = {
        "FEW_ROWS": 48,
        "MANY_ROWS": 200,
        "FEW_CENTERS": 2,
        "MANY_CENTERS": 20,
        "ITERATIONS": 2,
    }
    for name, size in sizes.items():
        monkeypatch.setattr(self_test, name, size)
    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", lambda: 1)
    return lambda *more: (main(["info", "--check", *more]), *capsys.readouterr())


def test_the_self_test_passes_a_sound_card(check):
    status, out, err = check()
    assert (status, err) == (0, "")
    assert "Simulated GPU, 16 GiB, compute capability 9.0, driver for CUDA 13.0" in out
    assert out.endswith(f"All {len(self_test.CHECKS)} checks passed on cuda:0.\n")


def test_the_self_test_fails_a_card_whose_rounding_breaks_the_bound(check, monkeypatch):
    monkeypatch.setattr(self_test, "CHECKS", {"near-ties": self_test.CHECKS["near-ties"]})
    monkeypatch.setattr(choice, "_triton_problem", lambda gpu: "of a test")
    monkeypatch.setattr(choice, "_warn_once", lambda message: None)
    monkeypatch.setattr("gpukmeans.kernels.generic.assign.float32_error", lambda X: 0.0)
    status, out, err = check("--json")
    assert status == 1
    assert "1 of 1 checks failed on cuda:0" in err
    assert json.loads(out)["checks"][0]["problem"]
