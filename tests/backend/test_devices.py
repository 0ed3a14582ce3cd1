"""Choosing a device, and what differs on a GPU: uploads, views, streams and repeatable bits."""

import sys
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpukmeans as gk
from gpukmeans.backend.devices import gpu_problem, move
from tests.support.backends import BACKENDS, GPU, REFERENCE, SIMULATED, no_gpu_reason, only
from tests.support.cases import mixture
from tests.support.checks import assert_exact, assert_same_bits, assert_same_clustering

CASE = mixture(500, 3, 8)


@pytest.mark.parametrize("device", [None, "cpu", "auto"])
def test_numpy_in_numpy_out(device):
    result = gk.fit(CASE.X, 8, init=CASE.init, device=device)
    assert type(result.centers) is type(result.predict(CASE.X)) is np.ndarray
    assert_same_clustering(result, REFERENCE.fit(CASE.X, 8, init=CASE.init))


def test_without_cupy_only_auto_falls_back(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr("gpukmeans.backend.devices.is_cupy_array", lambda _: False)
    with pytest.raises(ValueError, match=r"CuPy cannot be imported.*pip install .gpukmeans\[cuda"):
        gk.backend.devices.choose_gpu("cuda", CASE.X)
    assert gk.backend.devices.choose_gpu("auto", CASE.X) is None


@pytest.mark.skipif(not no_gpu_reason(), reason="needs a machine without a GPU")
@pytest.mark.parametrize("device", ["cuda", "cuda:1"])
def test_a_missing_gpu_is_an_error(device):
    message = f"device='{device}' needs an NVIDIA GPU, but .*device='cpu'"
    with pytest.raises(ValueError, match=message):
        gk.fit(CASE.X, device=device)
    with pytest.raises(ValueError, match=message):
        gk.fit(CASE.X).predict(CASE.X, device=device)


@pytest.mark.gpu
def test_a_gpu_index_out_of_range():
    with pytest.raises(ValueError, match=r"'cuda:99'.*this machine has \d+ GPU"):
        gk.fit(CASE.X, device="cuda:99")


@pytest.mark.gpu
def test_the_default_fit_of_a_photographs_patches():
    from skimage import data, util

    from gpukmeans.kernels.cuda.launch import Launch

    patches = util.view_as_windows(data.astronaut(), (4, 4, 3), step=8).reshape(-1, 48)
    X = patches.astype(np.float32) / 255
    with mock.patch.object(
        Launch, "__call__", autospec=True, side_effect=Launch.__call__
    ) as launch:
        result = gk.fit(X, device="cuda", random_state=0)

    launched = {call.args[0].kernel.__name__ for call in launch.call_args_list}
    assert launched >= {"score_trials", "filter_rows", "recheck", "move_rows", "_update"}
    assert_exact(result, X)
    assert result.inertia == pytest.approx(gk.fit(X, random_state=0).inertia, rel=0.02)


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda", "cuda:1", "auto"])
def test_the_main_call(device):
    if device == "cuda:1" and gpu_problem(1):
        pytest.skip("needs two GPUs")
    result = gk.fit(CASE.X, device=device)
    assert type(result.centers) is type(result.labels) is np.ndarray
    assert_exact(result, CASE.X)
    for where in (None, "cpu", "cuda"):
        assert_array_equal(result.predict(CASE.X, device=where), result.labels, strict=True)


@pytest.mark.gpu
@pytest.mark.parametrize("device", [None, "cpu", "cuda"])
def test_cupy_in_cupy_out(device):
    import cupy

    X = cupy.asarray(CASE.X)
    result = gk.fit(X, 8, init=CASE.init, sample_weight=[2] * 500, device=device)
    arrays = (result.centers, result.labels, result.sizes, result.predict(X), result.transform(X))
    assert {type(array) for array in arrays} == {cupy.ndarray}
    assert_exact(result, CASE.X, np.full(500, 2))


HOST_LAYOUTS = {
    "dense": lambda X: X,
    "fortran": np.asfortranarray,
    "byte-swapped": lambda X: X.astype(X.dtype.newbyteorder()),
    "reversed": lambda X: X[::-1, ::-1],
    "batch": lambda X: X[:-1].reshape(2, -1, X.shape[1]),
}


@pytest.mark.gpu
@pytest.mark.parametrize("layout", HOST_LAYOUTS)
@pytest.mark.parametrize("n", [501, 160_001], ids=["small", "threaded"])
def test_upload(layout, n, rng):
    """The larger size is 41 MB, so that some threads send more than one piece."""
    X = HOST_LAYOUTS[layout](rng.random((n, 64), np.float32))
    rows = X.reshape(-1, *X.shape[-2:])
    assert_array_equal(move(rows, 0).get(), rows)
    kernels = "generic" if SIMULATED else "auto"
    result = gk.fit(X, 8, init=X[..., :8, :], max_iter=2, device="cuda", kernels=kernels)
    assert type(result.labels) is np.ndarray
    assert_same_clustering(result, REFERENCE.fit(X, 8, init=X[..., :8, :], max_iter=2))


VIEWS = {
    "fortran": lambda xp, X: xp.asfortranarray(X),
    "every other row": lambda xp, X: xp.repeat(X, 2, axis=0)[::2],
    "every other column": lambda xp, X: xp.repeat(X, 2, axis=1)[:, ::2],
    "inner columns": lambda xp, X: xp.pad(X, 1, constant_values=np.nan)[1:-1, 1:-1],
    "off alignment": lambda xp, X: xp.pad(X.ravel(), 1)[1:-1].reshape(X.shape),
    "reversed": lambda xp, X: X[::-1, ::-1].copy()[::-1, ::-1],
}


@pytest.mark.quick_to_interpret
@only(*GPU)
@pytest.mark.parametrize("d", [3, 64])
@pytest.mark.parametrize("view", VIEWS)
def test_a_view_on_the_gpu(backend, view, d):
    import cupy

    case = mixture(backend.rows(1001), d, 8)
    X = VIEWS[view](cupy, cupy.asarray(case.X))
    result = backend.fit(X, 8, init=X[:8])
    expected = REFERENCE.fit(case.X, 8, init=case.init, max_iter=backend.iterations(300))
    assert_same_clustering(result, expected)
    assert_array_equal(result.predict(X).get(), result.labels.get())


@pytest.mark.card
@only(*GPU)
@pytest.mark.parametrize("d", [3, 64])
def test_a_non_blocking_stream(backend, d):
    import cupy

    case = mixture(20_000, d, 20)
    source = cupy.asarray(case.X)
    expected = backend.fit(source, 20, max_iter=10)
    X, busy = cupy.zeros_like(source), cupy.zeros(2**24, np.float32)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:

        def delay(*_):  # work launched on any other stream would overtake this
            for _ in range(100):
                cupy.sin(busy, out=busy)

        delay()
        X[...] = source
        result = backend.fit(X, 20, max_iter=10, callback=delay)
        assert cupy.cuda.get_current_stream().ptr == stream.ptr
        assert_same_bits(result, expected)


@pytest.mark.card
@only(*GPU)
@pytest.mark.parametrize(
    ("d", "k", "init"), [(3, 64, "k-means++"), (64, 129, "k-means||"), (64, 20, "random")]
)
def test_twenty_repeats_give_the_same_bits(backend, d, k, init, rng):
    X, weights = backend.put(mixture(30_000, d, k).X), rng.random(30_000)
    k = k if backend.fused else 20  # the generic seeding waits for the device at every centre
    first = backend.fit(X, k, init=init, sample_weight=weights, max_iter=6)
    for _ in range(19):
        assert_same_bits(backend.fit(X, k, init=init, sample_weight=weights, max_iter=6), first)


@pytest.mark.card
@only(*GPU)
@pytest.mark.parametrize(("n", "d", "k"), [(200_003, 3, 64), (30_001, 64, 300)])
def test_the_gpu_gives_the_cpus_centers(backend, n, d, k):
    case = mixture(n, d, k)
    options = {"init": case.init, "max_iter": 15, "tol": 0}
    assert_same_clustering(backend.fit(case.X, k, **options), REFERENCE.fit(case.X, k, **options))


@only("cupy-fused")
@pytest.mark.parametrize("d", [3, 64])
@pytest.mark.parametrize("twist", ["none", "far groups", "sentinel", "duplicate centers"])
def test_a_fit_large_enough_to_prune_equals_the_generic_one(backend, d, twist):
    """The oracle would be slow at this size, so the generic kernels on the GPU stand in for it."""
    X = mixture(280_001, d, 520).X
    if twist == "far groups":
        X[::2] += 1e4
    if twist == "sentinel":
        X[7] = 1e30
    init = X[np.arange(520) % (400 if twist == "duplicate centers" else 520)]
    options = {"init": init, "max_iter": 45 if twist == "none" else 6, "tol": 0}
    expected = BACKENDS["cupy-generic"].fit(X, 520, **options)
    assert_same_clustering(backend.fit(X, 520, **options), expected)


@pytest.mark.card
@pytest.mark.large
@only(*GPU)
def test_a_dense_array_past_2_31_elements(backend):
    """Only the rows past that point hold the value 7, so a wrapped offset misses cluster 7."""
    import cupy

    n, d = 2**25 + 1000, 64
    truth = cupy.arange(n, dtype=np.int32) % 7
    truth[-1000:] = 7
    X = cupy.empty((n, d), np.float16)
    X[...] = truth.astype(np.float16)[:, None]
    centers = np.repeat(np.arange(8, dtype=np.float32)[:, None], d, axis=1)

    result = backend.fit(X, 8, init=centers + 0.25)

    assert bool((result.labels == truth).all())
    assert bool((result.predict(X) == truth).all())
    assert_array_equal(result.centers.get(), centers)
    assert (result.inertia, int(result.sizes[7])) == (0, 1000)
    assert backend.fit(X, 8, init="k-means++").inertia == 0
