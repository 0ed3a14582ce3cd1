import sys

import numpy as np
import pytest

import gpukmeans as gk
from gpukmeans.kernels import choice
from gpukmeans.kernels.choice import choose_kernels
from tests.support.backends import BACKENDS, only


@pytest.mark.parametrize(
    ("option", "n", "built", "expected"),
    [
        ("auto", 150, True, "numpy-fused"),
        ("auto", 10**6, False, "numpy-generic"),
        ("auto", 10**8, False, "numpy-fused"),
        ("generic", 10**8, True, "numpy-generic"),
        ("fused", 150, False, "numpy-fused"),
    ],
)
def test_on_the_cpu(monkeypatch, option, n, built, expected):
    monkeypatch.setattr(choice, "cpu_kernels_are_built", lambda: built)
    X = np.broadcast_to(np.float32(0), (1, n, 4))
    assert type(choose_kernels(option, X, 8, 30)) is type(BACKENDS[expected].kernels())


def test_one_search_for_k_in_a_small_table_compiles_nothing(monkeypatch, rng):
    monkeypatch.setattr(choice, "cpu_kernels_are_built", lambda: False)
    monkeypatch.setitem(sys.modules, "gpukmeans.kernels.cpu", None)  # so importing it fails
    found = gk.choose_k(rng.normal(size=(600, 6)), range(2, 11), scale="zscore", random_state=0)
    assert np.isfinite(found.silhouette).all()


@only("strict-generic")
def test_fused_kernels_refuse_other_libraries(backend):
    with pytest.raises(ValueError, match=r"kernels='fused' cannot be used.*kernels='auto'"):
        gk.fit(backend.put(np.eye(3)), 2, kernels="fused")


@pytest.mark.quick_to_interpret
@only("cupy-fused")
def test_a_gpu_gets_the_triton_kernels(backend):
    X = backend.put(np.zeros((1, 150, 4)))
    assert type(choose_kernels("auto", X, 8, 30)) is type(backend.kernels())


@only("cupy-generic")
def test_without_triton_a_gpu_warns_once_and_uses_the_generic_kernels(backend, monkeypatch):
    monkeypatch.setattr(choice, "_triton_problem", lambda gpu: "Triton is missing")
    X = backend.put(np.eye(3))
    with pytest.warns(RuntimeWarning, match="generic kernels, because Triton is missing") as caught:
        inertias = [gk.fit(X, 3).inertia for _ in range(2)]
    assert inertias == [0, 0]
    assert sum("Triton" in str(warning.message) for warning in caught) == 1
    with pytest.raises(ValueError, match="Triton is missing"):
        gk.fit(X, 3, kernels="fused")
