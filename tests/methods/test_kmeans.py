"""Known answers, agreement with scikit-learn, and how `fit` behaves in a larger program."""

import os
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from threadpoolctl import threadpool_info

import gpukmeans as gk
from tests.support.backends import BACKENDS, COMPILED, CPU, NATIVE, host, only
from tests.support.cases import CASES, mixture
from tests.support.checks import assert_exact, assert_same_bits
from tests.support.processes import run_python

SHARED_POINTS = [(1, 1), (1.5, 2), (3, 4), (5, 7), (3.5, 5), (4.5, 5)]


def test_the_defaults():
    X = mixture(500, 3, 8).X
    result = gk.fit(X)
    assert result.centers.shape == (8, 3)
    assert result.converged is True
    assert_exact(result, X)


@only(*COMPILED)
def test_iris(backend):
    result = backend.fit(load_iris().data, 3, n_init=10)
    assert result.inertia == pytest.approx(78.851441, abs=1e-6)
    assert sorted(host(result.sizes)) == [38, 50, 62]


@only(*COMPILED)
@pytest.mark.parametrize(
    ("points", "inertia"),
    [
        ([*SHARED_POINTS, (1.5, 1), (2, 1.5), (5, 6)], 3.520833),
        ([*SHARED_POINTS, (3.5, 4.5), (9, 2), (10, 3), (10.5, 3.5)], 10.858333),
    ],
)
def test_textbook_points(backend, points, inertia):
    assert backend.fit(np.array(points), 3, n_init=20).inertia == pytest.approx(inertia, abs=1e-6)


@only(*NATIVE)
def test_a_photograph(backend):
    pixels = data.astronaut()[::2, ::2].reshape(-1, 3)
    result = backend.fit(pixels, 16)
    assert_exact(result, pixels)
    assert result.inertia < 1.1 * KMeans(16, random_state=0).fit(np.float64(pixels)).inertia_


@only(*NATIVE)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("tol", "max_iter"), [(1e-4, 300), (1e-2, 300), (0, 300), (0, 3)])
def test_agrees_with_scikit_learn(backend, tol, max_iter, weighted, rng):
    case, weights = mixture(3000, 3, 12, np.float64), rng.uniform(0, 3, 3000) if weighted else None
    options = {"init": case.init, "tol": tol, "max_iter": max_iter}
    result = backend.fit(case.X, 12, sample_weight=weights, **options)
    peer = KMeans(12, n_init=1, **options).fit(case.X, sample_weight=weights)
    assert result.n_iter == peer.n_iter_
    assert_array_equal(host(result.labels), peer.labels_)
    assert_allclose(host(result.centers), peer.cluster_centers_, atol=1e-11)
    assert_allclose(result.inertia, peer.inertia_, rtol=1e-11)


def test_too_few_distinct_rows_warn_at_the_callers_line():
    with pytest.warns(gk.ConvergenceWarning, match="only 3 distinct.*n_clusters=3") as caught:
        result = gk.fit(CASES["fewer_distinct_than_k"]().X, 8)
    assert [warning.filename for warning in caught] == [__file__]
    assert (result.n_iter, result.converged) == (1, True)


@pytest.mark.parametrize("source", [int, np.int64, np.random.default_rng, np.random.RandomState])
def test_the_seed_decides_the_result(source):
    X = mixture(500, 3, 8).X
    first, again, other = (gk.fit(X, random_state=source(seed)) for seed in (1, 1, 2))
    assert_same_bits(first, again)
    assert not np.array_equal(first.centers, other.centers)


@only(*CPU)
def test_global_state_is_left_as_found(backend):
    X = mixture(5000, 8, 8).X
    backend.fit(X, 8)  # loads every library that has a thread pool

    def state():
        numpy_state = pickle.dumps(np.random.get_state())  # noqa: NPY002
        return numpy_state, random.getstate(), threadpool_info(), np.geterr(), dict(os.environ)

    before = state()
    backend.fit(X, 8, random_state=None)
    assert state() == before


@only(*NATIVE)
def test_concurrent_calls_from_threads(backend):
    X = CASES["no_structure"]().X

    def work(seed):
        return backend.fit(X, 32, random_state=seed, max_iter=8)

    expected = [work(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, range(4)))
    for result, alone in zip(results, expected, strict=True):
        assert_same_bits(result, alone)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs fork and CPU affinity")
@pytest.mark.parametrize("kernels", ["generic", "fused"])
def test_the_same_bits_after_fork_and_on_one_thread(kernels):
    script = """
        import hashlib, os, signal
        if {alone}:
            os.environ["OMP_NUM_THREADS"] = "1"
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        import numpy as np
        import gpukmeans as gk

        def show():
            X = np.random.default_rng(0).random((60_000, 8), np.float32)
            result = gk.fit(X, 32, max_iter=8, random_state=0, kernels={kernels!r})
            digest = hashlib.sha256(result.centers.tobytes() + result.labels.tobytes())
            print(digest.hexdigest(), result.inertia.hex(), flush=True)

        show()
        if os.fork() == 0:
            signal.alarm(60)  # ends a child that deadlocks
            show()
            os._exit(0)
        assert os.wait()[1] == 0
    """
    outputs = [run_python(script.format(alone=alone, kernels=kernels)) for alone in (False, True)]
    lines = "\n".join(outputs).splitlines()
    assert lines == lines[:1] * 4


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("kernels", ["generic", "fused"])
def test_ctrl_c_stops_a_long_fit_and_the_next_one_works(kernels, init):
    """The fit would take hours. The limit allows for a busy machine, and is no speed test."""
    output = run_python(f"""
        import os, signal, threading, time
        import numpy as np
        import gpukmeans as gk

        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).random((200_000, 32), np.float32)
        options = dict(init={init!r}, kernels={kernels!r}, random_state=0)
        before = gk.fit(X[:3000], 100, max_iter=5, **options)
        start = time.monotonic()
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            gk.fit(X, 2000, n_init=10**4, tol=0, **options)
        except KeyboardInterrupt:
            print(time.monotonic() - start - 0.5)
        assert gk.fit(X[:3000], 100, max_iter=5, **options).inertia == before.inertia
    """)
    assert float(output) < 10


def test_a_small_fit_imports_nothing_heavy(tmp_path):
    np.save(tmp_path / "iris.npy", load_iris().data)
    output = run_python(f"""
        import sys
        import numpy as np
        import gpukmeans as gk

        X = np.load({str(tmp_path / "iris.npy")!r})
        gk.fit(X, 3, n_init=10).predict(X)
        print(sorted({{"numba", "cupy", "triton", "torch", "jax", "tqdm"}} & set(sys.modules)))
    """)
    assert output == "[]"


def test_a_strict_array_comes_back_strict():
    backend = BACKENDS["strict-generic"]
    X = backend.put(mixture(100, 3, 4).X)
    result = gk.fit(X, 4)
    arrays = (result.centers, result.labels, result.sizes, result.predict(X), result.transform(X))
    assert {type(array) for array in arrays} == {type(X)}


def test_the_weights_of_one_problem_do_not_affect_another():
    case, weights = mixture(200, 3, 4), np.repeat([[1e200], [1e-200]], 200, axis=1)
    result = gk.fit(np.stack([case.X] * 2), 4, init=case.init, sample_weight=weights)
    assert_array_equal(result.labels, [gk.fit(case.X, 4, init=case.init).labels] * 2)
