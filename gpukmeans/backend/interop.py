"""Take arrays from the caller's library without a copy, and give results back in it."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from array_api_compat import is_cupy_array, is_jax_array, is_torch_array

from gpukmeans.backend.arrays import (
    Array,
    dtype_name,
    namespace,
    to_device_of,
    to_host,
    with_device_of,
)
from gpukmeans.backend.devices import choose_gpu, working_on


def is_sparse(values: Any) -> bool:
    """Return whether `values` is a sparse matrix or array of SciPy or CuPy, in any format."""
    return hasattr(type(values), "tocsr")


def adopt(values: Any, name: str) -> Array:
    """Return `values` as a NumPy or CuPy array, or unchanged if it follows the Array API."""
    if type(values) is np.ndarray and not values.dtype.hasobject:  # spares small calls the rest
        return values
    if is_cupy_array(values):
        return values
    if is_torch_array(values):
        return _adopt_tensor(values.detach(), name)
    if is_jax_array(values):
        on_one_gpu = [device.platform for device in values.devices()] == ["gpu"]
        return _adopt_from_gpu(values) if on_one_gpu else np.asarray(values)
    if "numpy.ma" in sys.modules and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values. Drop them, or fill them with {name}.filled().")
    if is_sparse(values) and name == "init":  # rows of a sparse X, and centres are dense anyway
        return adopt(values.toarray(), name)
    if is_sparse(values):
        raise TypeError(f"{name} is a sparse matrix. Pass a dense array, such as {name}.toarray().")
    if hasattr(values, "__array_namespace__") and not isinstance(values, np.ndarray | np.generic):
        return values
    if holds_arrays(values):
        rows = [adopt(row, f"Item {i} of {name}") for i, row in enumerate(values)]
        if len({row.shape for row in rows}) == 1:
            with with_device_of(rows[0]):
                return namespace(rows[0]).stack([to_device_of(row, rows[0]) for row in rows])
        values = list(map(to_host, rows))
    try:
        array = np.asarray(values)
        if array.dtype == object and not any(isinstance(v, str | bytes) for v in array.flat):
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"{name} is not a rectangular array of numbers ({error}). "
            "Give every row the same number of numeric values."
        ) from error
    return array


def holds_arrays(values: Any) -> bool:
    """Return whether `values` lists rows that `numpy.asarray` would refuse, or strip of masks."""
    if isinstance(values, np.ndarray):
        listed = values.dtype == object and values.ndim == 1 and len(values) > 0
        return listed and (
            isinstance(values[0], list | tuple) or bool(getattr(values[0], "ndim", 0))
        )
    if not (isinstance(values, list | tuple) and values):
        return False
    special = (kind for kind in set(map(type, values)) if kind is not np.ndarray)
    return any(hasattr(kind, "__dlpack__") for kind in special) or holds_arrays(values[0])


def _adopt_tensor(tensor: Any, name: str) -> Array:
    import torch

    if tensor.layout != torch.strided:
        raise TypeError(f"{name} is a sparse tensor. Pass a dense one, such as {name}.to_dense().")
    if tensor.dtype == torch.bfloat16:  # NumPy's DLPack has no bfloat16
        from ml_dtypes import bfloat16

        return _adopt_tensor(tensor.view(torch.int16), name).view(bfloat16)
    return _adopt_from_gpu(tensor) if tensor.is_cuda else tensor.numpy(force=True)


def _adopt_from_gpu(array: Any) -> Array:
    with working_on(choose_gpu(f"cuda:{array.__dlpack_device__()[1]}", None)):
        import cupy

        if dtype_name(array) == "bfloat16":
            import ml_dtypes  # noqa: F401  (registers the dtype that CuPy looks up)

        return cupy.from_dlpack(array)


def give_back(result: Array, original: Any) -> Array:
    """Return `result` in the library and on the device of the caller's array `original`."""
    if type(result) is type(original) is np.ndarray:
        return result
    if is_torch_array(original):
        import torch

        shared = original.is_cuda and is_cupy_array(result)
        tensor = torch.from_dlpack(result) if shared else torch.from_numpy(to_host(result))
        return tensor.to(original.device)
    if is_jax_array(original):
        import jax

        array = jax.dlpack.from_dlpack(result) if is_cupy_array(result) else to_host(result)
        return jax.device_put(array, min(original.devices(), key=lambda device: device.id))
    if is_cupy_array(original) or hasattr(original, "__array_namespace__"):
        return to_device_of(result, original)
    return to_host(result)
