"""Stand in for Thrust's sorts and cuSPARSE's products, with NumPy and SciPy."""

import ctypes
import math
from types import ModuleType
from typing import Any

import numpy as np

from simulated_gpu.runtime import counters

# The order in which cuSPARSE adds may change from call to call, and so does this one.
_orders = np.random.default_rng(0)


def install(cupy: ModuleType) -> None:
    """Replace the functions through which CuPy calls them."""
    import cupy.cuda.thrust as thrust
    import cupyx.cusparse as cusparse

    thrust.sort, thrust.argsort, thrust.lexsort = _sort, _argsort, _lexsort
    cusparse.check_availability = {"spmm", "csrgeam2", "denseToSparse"}.__contains__
    cusparse.spmm, cusparse.csrgeam2, cusparse.denseToSparse = _spmm, _csrgeam2, _dense_to_sparse


def on_host(array: Any) -> np.ndarray:
    """Return a NumPy view of a CuPy array's memory, which counts as no download."""
    interface = array.__cuda_array_interface__
    return np.asarray(type("Memory", (), {"__array_interface__": interface, "owner": array})())


def _at(address: int, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    memory = (ctypes.c_char * (math.prod(shape) * np.dtype(dtype).itemsize)).from_address(address)
    return np.frombuffer(memory, dtype).reshape(shape)


def _sort(dtype: Any, values: int, keys: int, shape: tuple[int, ...], descending=False) -> None:
    assert not descending
    counters.launches += 1
    _at(values, shape, dtype).sort(kind="stable")


def _argsort(
    dtype: Any, order: int, values: int, keys: int, shape: tuple[int, ...], descending=False
) -> None:
    assert not descending
    counters.launches += 1
    if math.prod(shape):
        _at(order, shape, np.intp)[...] = _at(values, shape, dtype).argsort(kind="stable")


def _lexsort(dtype: Any, order: int, keys: int, count: int, n: int) -> None:
    counters.launches += count
    _at(order, (n,), np.intp)[...] = np.lexsort(_at(keys, (count, n), dtype))


def _as_scipy(matrix: Any) -> Any:
    from scipy.sparse import csr_matrix

    assert matrix.has_canonical_format  # as CuPy's own wrappers require
    return csr_matrix(
        tuple(map(on_host, (matrix.data, matrix.indices, matrix.indptr))), matrix.shape
    )


def _as_cupy(matrix: Any) -> Any:
    from cupyx.scipy.sparse import csr_matrix

    counters.launches += 1
    counters.synchronizations += 1  # the host must learn how many values the result stores
    return csr_matrix(matrix)


def _spmm(a: Any, b: Any, transa: bool = False, transb: bool = False) -> Any:
    import cupy

    assert b.flags.f_contiguous
    assert not transa
    counters.launches += 1
    dense = on_host(b).T if transb else on_host(b)
    order = _orders.permutation(len(dense))
    product = _as_scipy(a)[:, order].sorted_indices() @ dense[order]
    return cupy.asarray(np.asfortranarray(product), order="F")


def _csrgeam2(a: Any, b: Any, alpha: float = 1, beta: float = 1) -> Any:
    return _as_cupy(alpha * _as_scipy(a) + beta * _as_scipy(b))


def _dense_to_sparse(dense: Any, format: str = "csr") -> Any:
    from scipy.sparse import csr_matrix

    assert format == "csr"
    return _as_cupy(csr_matrix(on_host(dense)))
