"""Check that the installed gpukmeans is whole, and runs every kernel without compiling it."""

import platform
import sys
from importlib.metadata import version
from pathlib import Path

import gpukmeans as gk
from gpukmeans.kernels.cpu import build
from gpukmeans.kernels.cpu.runtime import jit, target

package = Path(gk.__file__).parent
assert package.is_relative_to(Path(sys.prefix)), f"{package} is not the installed copy"
assert version("gpukmeans") == gk.__version__

source = Path(__file__).parents[1] / "gpukmeans"
for path in [source / "py.typed", *source.rglob("*.py")]:
    assert (package / path.relative_to(source)).exists(), f"{path} was not installed"

for kernels in ("generic", "auto"):
    result = gk.fit([[0.0], [1.0], [10.0], [11.0]], 2, kernels=kernels, random_state=0)
    assert result.inertia == 1.0
    print(f"{kernels}: {result}")

assert all(jit.KERNELS[name].compiled for name in build.kernel_names())
assert "numba" not in sys.modules, "a kernel was compiled"
if platform.machine() == "x86_64":
    assert all(one.seal.exists() for one in target.PORTABLE)
