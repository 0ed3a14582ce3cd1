"""Check that the installed gpukmeans is whole, and runs with the kernels named as arguments."""

import sys
from importlib.metadata import version
from pathlib import Path

import gpukmeans as gk

package = Path(gk.__file__).parent
assert package.is_relative_to(Path(sys.prefix)), f"{package} is not the installed copy"
assert version("gpukmeans") == gk.__version__

source = Path(__file__).parents[1] / "gpukmeans"
for path in [source / "py.typed", *source.rglob("*.py")]:
    assert (package / path.relative_to(source)).exists(), f"{path} was not installed"

for kernels in sys.argv[1:]:
    result = gk.fit([[0.0], [1.0], [10.0], [11.0]], 2, kernels=kernels, random_state=0)
    assert result.inertia == 1.0
    print(f"{kernels}: {result}")
