"""The few array operations that the Array API standard leaves to each library."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace, is_cupy_array
from numpy.typing import NDArray

Array: TypeAlias = Any  # an array of any library that follows the standard
HostArray: TypeAlias = NDArray[Any]
Tile: TypeAlias = tuple[slice, slice]

# Values in one temporary. The CPU wants them in cache; a GPU wants few launches.
HOST_TILE = 2**18
GPU_TILE = 2**21
# From this many values in a row or in a segment, NumPy adds them faster than it scatters them.
ROW_VALUES, SEGMENT_VALUES = 400, 2500
FEW_VALUES = 2**17  # copying these to the host is quicker than several launches and waits
GPU_RUNS = 1024  # CuPy gives each result of a reduction only one block of threads


def namespace(array: Array) -> Any:
    """Return the Array API namespace of `array`."""
    # NumPy follows the standard by itself, and its wrapper is slow to import.
    return np if isinstance(array, np.ndarray) else array_namespace(array)


def to_host(array: Array) -> HostArray:
    """Return `array` as a NumPy array, copying only from a GPU."""
    return np.asarray(array.get() if is_cupy_array(array) else array)


def few_to_host(array: Array) -> Array:
    """Return `array` on the host if it is on a GPU and small, and otherwise as it is."""
    return to_host(array) if is_cupy_array(array) and array.size <= FEW_VALUES else array


def download(*arrays: Array) -> list[HostArray]:
    """Return `to_host` of each array, having waited for a GPU once."""
    last = max((i for i, array in enumerate(arrays) if is_cupy_array(array)), default=-1)
    return [
        array.get(blocking=i == last) if is_cupy_array(array) else np.asarray(array)
        for i, array in enumerate(arrays)
    ]


def free_bytes(like: Array) -> int:
    """Return what the current GPU could still give, if `like` is on one. The host sets no limit."""
    return gpu_free_bytes() if is_cupy_array(like) else sys.maxsize


def gpu_free_bytes() -> int:
    """Return the memory that is free on the current GPU, or in CuPy's pool."""
    import cupy

    return int(cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes())


def with_device_of(array: Array) -> AbstractContextManager[Any]:
    """Return a context in which the GPU of `array`, if any, is current, as CuPy requires."""
    on_gpu = not isinstance(array, np.ndarray) and is_cupy_array(array)
    return array.device if on_gpu else nullcontext()


def to_device_of(values: Array, like: Array) -> Array:
    """Return `values` in the library and on the device of `like`."""
    if isinstance(values, np.ndarray) and isinstance(like, np.ndarray):
        return values
    if is_cupy_array(values) and not (is_cupy_array(like) and values.device == like.device):
        values = values.get()
    with with_device_of(like):
        if is_cupy_array(like) and isinstance(values, np.ndarray):
            return send(values)
        return namespace(like).asarray(values)


def send(values: HostArray) -> Array:
    """Return `values` on the current GPU, without the pinned buffer that `cupy.asarray` sets up."""
    import cupy

    result = cupy.empty(values.shape, values.dtype)
    # From pageable memory, CUDA has read the values by the time that this returns.
    dense = np.ascontiguousarray(values)
    result.data.copy_from_host_async(
        dense.ctypes.data, dense.nbytes, cupy.cuda.get_current_stream()
    )
    return result


def dtype_name(array: Array) -> str:
    """Return the dtype's name without library or byte order, such as "float32"."""
    return _name(array.dtype)


@functools.lru_cache(typed=True)  # NumPy works a name out slowly, which small fits notice
def _name(dtype: Any) -> str:
    return str(getattr(dtype, "name", dtype)).rpartition(".")[2]


def nbytes(array: Array) -> int:
    """Return the size that `array` has when stored densely."""
    return math.prod(array.shape) * int(getattr(array.dtype, "itemsize", 4))


def as_float64(array: Array) -> Array:
    """Return `array` in float64, row-major so that sums do not depend on its strides."""
    if isinstance(array, np.ndarray):
        return array.astype(np.float64, order="C", copy=False)
    if is_cupy_array(array):
        from gpukmeans.backend import cupy_fused

        return cupy_fused.widen(array)
    xp = namespace(array)
    return xp.astype(array, xp.float64, copy=False)


def dense_copy(array: Array, dtype: str) -> Array:
    """Return a dense copy of `array`, rounded to "float32" or "float64"."""
    xp = namespace(array)
    if isinstance(array, np.ndarray):
        return array.astype(dtype, order="C")
    with with_device_of(array):
        if is_cupy_array(array) and dtype_name(array) in (dtype, "float16"):
            return array.astype(dtype, order="C")
        wide = as_float64(array)
        if is_cupy_array(array) and dtype == "float32":
            from gpukmeans.backend import cupy_fused

            return cupy_fused.narrow(wide)
        return xp.astype(wide, getattr(xp, dtype))


def assign(target: Array, where: Any, values: Array) -> None:
    """Set `target[where]` to `values` of any dtype, with no converted copy if the library can."""
    converts = isinstance(target, np.ndarray) or is_cupy_array(target)
    target[where] = values if converts else namespace(target).astype(values, target.dtype)


def tiles(X: Array, width: int) -> Iterator[Tile]:
    """Cover X's (batch, n) axes with slices that are small at `width` values a row."""
    batch, n = X.shape[:2]
    # A few float64 temporaries of X's size / 64 values stay inside the memory promise.
    budget = min(max(GPU_TILE, nbytes(X) // 64), 2**26) if is_cupy_array(X) else HOST_TILE
    rows = max(1, budget // width)
    problems = max(1, rows // n)
    for b in range(0, batch, problems):
        for i in range(0, n, rows):
            yield slice(b, min(b + problems, batch)), slice(i, min(i + rows, n))


def over_rows(reduce: Callable[..., Array], values: Array) -> Array:
    """Return a sum, maximum or the like of `values` (batch, n) over its second axis."""
    batch, n = values.shape
    if is_cupy_array(values) and n > GPU_RUNS**2 // 16:
        whole = n - n % GPU_RUNS
        runs = reduce(values[:, :whole].reshape(batch, GPU_RUNS, -1), axis=2)
        values = namespace(values).concat([runs, values[:, whole:]], axis=1)
    return reduce(values, axis=1)


def sq_norms(rows: Array) -> Array:
    """Return the sums of squares over the last axis, which is kept."""
    if isinstance(rows, np.ndarray):
        return np.vecdot(rows, rows)[..., None]
    return namespace(rows).sum(rows * rows, axis=-1, keepdims=True)  # CuPy's vecdot is slow


def concatenated(parts: Sequence[Array]) -> Array:
    """Return the parts one after another. A single one is not copied."""
    return namespace(parts[0]).concat(parts) if len(parts) > 1 else parts[0]


def roots(squares: Array) -> Array:
    """Return the square roots, in the memory of `squares` if the library can."""
    xp = namespace(squares)
    in_place = isinstance(squares, np.ndarray) or is_cupy_array(squares)
    return xp.sqrt(squares, out=squares) if in_place else xp.sqrt(squares)


def among(values: HostArray, pool: HostArray) -> HostArray:
    """Return `np.isin` for a sorted `pool`, at a fraction of its time and memory."""
    if not len(pool):
        return np.zeros(len(values), bool)
    found: HostArray = pool.take(pool.searchsorted(values), mode="clip") == values
    return found


def take_rows(X: Array, indices: Array) -> Array:
    """Return X[b, indices[b, j]] for X of shape (batch, n, d) and indices (batch, m)."""
    if isinstance(X, np.ndarray) and len(X) == 1 and X.flags.c_contiguous:  # several times quicker
        return X[0].take(to_device_of(indices, X), axis=0)
    xp = namespace(X)
    with with_device_of(X):
        if is_cupy_array(X) and len(X) == 1:  # one launch instead of six
            return X[0].take(to_device_of(indices, X), axis=0)
        where = (xp.arange(X.shape[0])[:, None], to_device_of(indices, X))
        if isinstance(X, np.ndarray) or is_cupy_array(X):
            return X[where]
    return X[(*(axis[..., None] for axis in where), xp.arange(X.shape[2]))]


def take_flat(X: Array, places: Array) -> Array:
    """Return the (m, d) rows of X (batch, n, d) whose `places` (m,) run on through the batch."""
    xp = namespace(X)
    batch, n, d = X.shape
    if batch == 1:
        return take_rows(X, places[None, :])[0, ...]
    if isinstance(X, np.ndarray) or is_cupy_array(X):  # reshaping might copy all of X
        return X[places // n, places % n]
    return xp.take(xp.reshape(X, (-1, d)), places, axis=0)


def with_entries(array: Array, places: Array, values: Array) -> Array:
    """Return `array` with `values` at these rising `places` of its last axis. It may be changed."""
    if isinstance(array, np.ndarray) or is_cupy_array(array):
        array[..., places] = values
        return array
    # The standard has no scatter, so each place looks itself up instead.
    xp = namespace(array)
    every = xp.arange(array.shape[-1])
    ranks = xp.searchsorted(places[:-1], every)
    return xp.where(xp.take(places, ranks) == every, xp.take(values, ranks, axis=-1), array)


def true_places(first: Array, second: Array) -> tuple[Array, Array]:
    """Return where each of two (m,) masks is true, having waited for a GPU once."""
    xp = namespace(first)
    length = first.shape[0]
    if not is_cupy_array(first):
        return xp.nonzero(first)[0], xp.nonzero(second)[0]
    running = xp.cumulative_sum(xp.concat([first, second]), dtype=xp.int32)
    count, total = map(int, download(running[length - 1], running[-1]))
    places = xp.searchsorted(running, xp.arange(total, dtype=xp.int32), side="right")
    return places[:count], places[count:] - length


def segment_add(totals: Array, segments: Array, values: Array) -> None:
    """Add each row of `values` (m, w) to row `segments[i]` of `totals` (s, w), all int64.

    Integer addition is exact, so the order in which a library adds does not matter.
    """
    xp = namespace(totals)
    if totals.shape[0] == 1:  # on a GPU, all atomic adds would queue for the same cells
        totals += xp.sum(values, axis=0)
    elif isinstance(totals, np.ndarray):
        _segment_add_on_host(totals, segments, values)
    elif is_cupy_array(totals):  # CUDA has only the unsigned atomic, which gives the same bits
        xp.add.at(totals.view(np.uint64), segments, values.view(np.uint64))
    else:
        order = xp.argsort(segments)
        running = xp.cumulative_sum(xp.take(values, order, axis=0), axis=0, include_initial=True)
        edges = xp.searchsorted(xp.take(segments, order), xp.arange(totals.shape[0] + 1))
        totals += xp.diff(xp.take(running, edges, axis=0), axis=0)


def _segment_add_on_host(totals: HostArray, segments: HostArray, values: HostArray) -> None:
    """Scatter value by value only where one call would add too few of them."""
    count, width = totals.shape
    if width >= ROW_VALUES:
        for segment, row in zip(segments.tolist(), values, strict=True):
            totals[segment] += row
    elif values.size > SEGMENT_VALUES * count:
        order = np.argsort(segments.astype(np.min_scalar_type(count)), stable=True)
        edges = np.searchsorted(segments[order], np.arange(count + 1)).tolist()
        for total, start, stop in zip(totals, edges, edges[1:], strict=False):
            total += np.einsum("ij->j", values.take(order[start:stop], axis=0))
    else:
        cells = segments[:, None] * np.int64(width) + np.arange(width)
        np.add.at(totals.reshape(-1), cells.reshape(-1), values.reshape(-1))


def smallest(values: Array, count: int) -> Array:
    """Return the positions of the `count` smallest values on the last axis, in any order."""
    if isinstance(values, np.ndarray):
        return np.argpartition(values, count - 1, axis=-1)[..., :count]
    return namespace(values).argsort(values, axis=-1)[..., :count]
