import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpukmeans.backend.arrays import namespace
from gpukmeans.metrics import metric_named
from tests.support.backends import COMPILED, CPU, host, only

METRICS = ["euclidean", "cosine", "manhattan", "chebyshev"]


def naive(metric, X, Y):
    gaps = np.abs(np.float64(X)[:, :, None] - np.float64(Y)[:, None])
    if metric in ("manhattan", "chebyshev"):
        return gaps.sum(-1) if metric == "manhattan" else gaps.max(-1)
    return np.sqrt((gaps**2).sum(-1)) if metric == "euclidean" else (gaps**2).sum(-1) / 2


def measured(backend, metric, X, Y, dtype):
    points = backend.put(Y)
    dtype = getattr(namespace(points), dtype)
    return host(
        metric_named(metric).on(backend.kernels()).distances(backend.block(X), points, dtype)
    )


@only(*COMPILED)
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("n", "m", "d"), [(1, 1, 1), (300, 3, 2), (259, 270, 5), (21, 37, 261)])
def test_offset_rows_and_near_duplicates(backend, metric, dtype, n, m, d, rng):
    X = (rng.normal(size=(2, n, d)) + 1e4 * rng.integers(1, 3, (2, n, 1))).astype(dtype)
    Y = X[:, rng.integers(n, size=m)]
    Y[:, 1::2, 0] = np.nextafter(Y[:, 1::2, 0], 0)
    found = measured(backend, metric, X, Y, dtype)
    assert found.dtype == dtype
    assert_allclose(found, naive(metric, X, Y), rtol=2e-6 if dtype == "float32" else 1e-9)


@only(*CPU)
@pytest.mark.parametrize("sizes", [(1e30, 1e30), (1e-30, 1e-30), (1e30, 1e-30), (0, 0)])
def test_float32_values_whose_squares_leave_its_range(backend, sizes, rng):
    X = np.float32(rng.normal(size=(1, 20, 40)) * np.resize(sizes, 20)[:, None])
    found = measured(backend, "euclidean", X, X[:, :9], "float32")
    assert_allclose(found, naive("euclidean", X, X[:, :9]), rtol=5e-7)


@only("numpy-fused")
@pytest.mark.parametrize("dtype", ["uint8", "float16", "int64", ">f4"])
@pytest.mark.parametrize("order", "CF")
def test_any_layout(backend, dtype, order, rng):
    X = rng.integers(0, 200, (1, 50, 140)).astype(dtype, order=order)
    found = measured(backend, "manhattan", X, X[:, ::-3], "float32")
    assert_array_equal(found, naive("manhattan", X, X[:, ::-3]))


@only("numpy-fused")
def test_bits_depend_on_neither_threads_nor_position(backend, rng, monkeypatch):
    X = rng.normal(size=(1, 700, 150)).astype(np.float32)
    many = measured(backend, "euclidean", X, X, "float32")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert_array_equal(measured(backend, "euclidean", X[:, 5:], X, "float32"), many[:, 5:])
    assert_array_equal(many, many.mT)
