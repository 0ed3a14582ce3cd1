"""The kernels of the two norms compile for real cards. None of this needs a GPU."""

import json

import pytest

from tests.kernels.cuda.test_launch import SCRIPT
from tests.support.processes import run_python

LAUNCHES = """
from gpukmeans.kernels.cuda.norms import CudaNormPasses
from gpukmeans.metrics import metric_named

for metric, d, dtype in [("manhattan", 3, "uint8"), ("manhattan", 131, "float16"),
                         ("chebyshev", 16, "float32")]:
    X = np.random.default_rng(0).integers(0, 9, (2, 512, d)).astype(dtype)
    block = make_block(X, None, GenericKernels(), robust_origin(X))
    passes = CudaNormPasses(metric_named(metric).distance, block, 20)
    passes.label(X[:, :20].astype(np.float32), tracked=False)
    passes.costs(X[:, :20].astype(np.float32))
print(json.dumps(built))
"""


@pytest.mark.parametrize("arch", [80, 90])
def test_kernels_compile_and_fit(arch):
    pytest.importorskip("triton")
    output = run_python(SCRIPT.format(arch=arch, shared=48 * 1024, shapes=[]) + LAUNCHES)
    built = json.loads(output.splitlines()[-1])
    assert [name for name, *_ in built] == ["_nearest_in_norm", "_own_norms"] * 3
    assert max(needed for _, needed, *_ in built) <= 48 * 1024
