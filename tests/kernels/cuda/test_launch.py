"""Every kernel compiles for real cards, and fits them. None of this needs a GPU."""

import ctypes
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from tests.support.processes import run_python

# Arrays stay in NumPy, as in the interpreter, but each launch is compiled instead of run.
SCRIPT = """
import importlib.util, json, os, sys
os.environ.pop("TRITON_INTERPRET", None)
import numpy as np, triton

name = "gpukmeans.kernels.cuda.runtime"
spec = importlib.util.spec_from_file_location(name, name.replace(".", "/") + ".py")
runtime = sys.modules[name] = importlib.util.module_from_spec(spec)
with triton.knobs.runtime.scope():
    triton.knobs.runtime.interpret = True
    spec.loader.exec_module(runtime)
runtime.INTERPRETER = card = runtime.Card(0, {arch}, 100, {shared})

from gpukmeans.kernels.cuda import CudaKernels, assigner, budget, launch, search, seeds
from gpukmeans.kernels.generic import GenericKernels
from gpukmeans.data.sources.blocks import make_block
from gpukmeans.kernels.origin import robust_origin

built = []
def compile_only(self, *_, **__):
    binary = launch.build(self.kernel, self.kinds, self.options, card.arch)
    ptx = binary.asm["ptx"]
    built.append([binary.metadata.name, binary.metadata.shared, "mma" in ptx, "wgmma" in ptx])
launch.Launch.__call__ = compile_only
budget.PRUNE_FROM_PRODUCTS = budget.RUNS_FROM_VALUES = 0
search.SORT_STEPS, search.FilterSearch._explained = (0,), lambda *_: 1
assigner.suits_boxes = lambda block, k: k == 3
seeds.to_host = lambda counts: counts + 2

kernels = CudaKernels()
for d, k, dtype, everything in {shapes}:
    X = np.random.default_rng(0).random((1, 512, d)).astype(dtype)
    centers = np.resize(X, (1, k, d)).astype(np.float32)
    block = make_block(X, None, GenericKernels(), robust_origin(X))
    labeller = kernels.assigner(block, k)
    totals = labeller.step(centers)
    if everything:
        kernels.column_stats(X, robust_origin(X))
        kernels.updater(block, k)(totals, centers, np.ones(1, bool))
        labeller.costs(centers)
        kernels.greedy_seeds(block, np.zeros(1, int), np.zeros((1, 1, 2)), lambda: None)
print(json.dumps(built))
"""
SHAPES = [
    (3, 3, "float32", False),
    (3, 64, "float32", False),
    (128, 1024, "float32", True),
    (256, 256, "float16", False),
    (768, 5000, "float16", False),
]


@pytest.mark.parametrize(("arch", "shared"), [(80, 99 * 1024), (90, 227 * 1024)])
def test_kernels_compile_and_fit(arch, shared):
    """The limit for sm_80 is that of its smallest relatives, sm_86 and sm_89."""
    pytest.importorskip("triton")
    built = json.loads(run_python(SCRIPT.format(arch=arch, shared=shared, shapes=SHAPES)))

    names = {name for name, *_ in built}
    assert names >= {
        "filter_rows",
        "plan",
        "recheck",
        "move_rows",
        "add_events",
        "_step",
        "score_trials",
    }
    assert max(needed for _, needed, *_ in built) <= shared
    instructions = {(mma, wgmma) for name, _, mma, wgmma in built if name == "filter_rows"}
    assert instructions == {(True, arch == 90)}


def test_kernels_compile_side_by_side_and_load_at_their_first_call(monkeypatch):
    pytest.importorskip("triton")
    from gpukmeans.kernels.cuda import launch, runtime

    both, cuda = threading.Barrier(2, timeout=30), mock.Mock()
    cuda.driver.moduleGetFunction.return_value, cuda.get_current_stream().ptr = 11, 22

    def build(*_):
        both.wait()
        return mock.Mock(asm={"cubin": b""}, metadata=mock.Mock(shared=33, num_warps=2))

    with ThreadPoolExecutor(2) as compilers:
        stand_ins = {"build": build, "_compilers": compilers, "xp": mock.Mock(cuda=cuda)}
        stand_ins |= {"INTERPRETED": False, "current_card": lambda: runtime.INTERPRETER}
        for name, value in stand_ins.items():
            monkeypatch.setattr(launch, name, value)
        first, _ = (launch.Launch(mock.Mock(arg_names=["n"]), 5, {"n": 1}) for _ in range(2))
        cuda.driver.moduleLoadData.assert_not_called()
        first()
        first(7, n=9)

    cuda.driver.moduleLoadData.assert_called_once()
    *arguments, parameters, _ = cuda.driver.launchKernel.call_args.args
    assert arguments == [11, 7, 1, 1, 64, 1, 1, 33, 22]
    assert ctypes.cast(parameters, ctypes.POINTER(ctypes.POINTER(ctypes.c_int64)))[0][0] == 9


def test_a_cuda_12_driver_gets_binaries_that_it_can_load():
    pytest.importorskip("triton")
    script = """
        import os, re, sys, types
        os.environ.pop("TRITON_INTERPRET", None)
        sys.modules["cupy"] = types.ModuleType("cupy")
        from gpukmeans.kernels.cuda import launch
        launch.use_cuda_12_assembler()
        for arch in (90, 100):
            binary = launch.build(launch._probe, (("*i32", 16),), launch.Options(), arch)
            print(re.search(r"[.]version ([0-9]+)", binary.asm["ptx"])[1])
    """
    assert run_python(script).split() == ["8", "8"]  # CUDA 13 brought PTX 9
