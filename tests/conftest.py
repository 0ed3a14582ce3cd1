import itertools
import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

from tests.support.backends import BACKENDS, SIMULATED, no_gpu_reason, parameters

pytest.register_assert_rewrite("tests.support.checks", "tests.support.steps")

# Both libraries read these when they are first imported.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
if no_gpu_reason():
    os.environ["TRITON_INTERPRET"] = "1"

if "PYTEST_XDIST_WORKER" in os.environ:
    threadpool_limits(1, "blas")  # the other workers fill the cores

# These count what only the simulation can.
collect_ignore = [] if SIMULATED else ["simulated"]

settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("repeatable")


def pytest_addoption(parser):
    parser.addoption("--large", action="store_true", help="run tests of seconds or gigabytes too")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("gpu") and no_gpu_reason():
            item.add_marker(pytest.mark.skip(reason=f"needs a GPU, but {no_gpu_reason()}"))
        elif item.get_closest_marker("large") and not config.getoption("--large"):
            item.add_marker(pytest.mark.skip(reason="runs only with --large"))
    if SIMULATED:
        config.hook.pytest_deselected(items=list(filter(needs_a_card, items)))
        items[:] = itertools.filterfalse(needs_a_card, items)


def needs_a_card(item):
    """Tests of the Triton kernels alone are interpreted by ci/test.sh already, on NumPy arrays."""
    fused = hasattr(item, "callspec") and item.callspec.params.get("backend") == "cupy-fused"
    slow = fused and not item.get_closest_marker("quick_to_interpret")
    return slow or bool(item.get_closest_marker("card"))


@pytest.fixture(autouse=SIMULATED)
def _no_float_atomics():
    """A card would add them in another order on each run."""
    from simulated_gpu.runtime import counters

    before = counters.float_atomics
    yield
    assert counters.float_atomics == before


@pytest.fixture(params=["generic", "fused"])
def gpu_kernels(request, monkeypatch):
    """Each set that `kernels="auto"` can give a GPU, in turn."""
    if request.param == "generic":
        monkeypatch.setattr("gpukmeans.kernels.choice._triton_problem", lambda gpu: "of a test")
        monkeypatch.setattr("gpukmeans.kernels.choice._warn_once", lambda message: None)
    return request.param


@pytest.fixture(params=parameters(BACKENDS))
def backend(request, monkeypatch):
    """Each `Backend` in turn. Narrow it with `tests.support.backends.only`."""
    chosen = BACKENDS[request.param]
    pytest.importorskip(chosen.library)
    if chosen.name != "triton-interpreted":
        yield chosen
        return
    if not no_gpu_reason():
        pytest.skip("the Triton kernels run on this machine's GPU instead")
    triton = pytest.importorskip("triton")
    if triton.__version__.startswith("3.6") and np.lib.NumpyVersion(np.__version__) >= "2.4.0":
        pytest.skip("Triton 3.6's interpreter fails on NumPy 2.4 and later")
    monkeypatch.setattr("gpukmeans.kernels.choice.choose_kernels", lambda *_: chosen.kernels())
    with np.errstate(all="ignore"):  # a GPU overflows silently, in masked lanes for instance
        yield chosen


@pytest.fixture
def rng():
    return np.random.default_rng(0)
