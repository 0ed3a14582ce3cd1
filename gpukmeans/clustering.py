"""The result of a fit."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from array_api_compat import is_cupy_array

from gpukmeans import storage, validation
from gpukmeans.arrays import Array, HostArray, beside, namespace, to_host
from gpukmeans.devices import choose_gpu, move, working_on
from gpukmeans.history import Iteration, figure, frozen, iterations
from gpukmeans.interop import adopt, give_back
from gpukmeans.kernels.base import Block, Kernels
from gpukmeans.kernels.choice import choose_kernels
from gpukmeans.kernels.generic.distances import all_distances, nearest_centers
from gpukmeans.sources.blocks import make_block, robust_origin

# Answers a query from the kernels, the rows, the centres and the dtype for distances.
Query = Callable[[Kernels, Block, Array, Any], tuple[Array, ...]]


@dataclass(frozen=True, eq=False, repr=False)
class Clustering:
    """An immutable k-means model.

    Arrays are in the library and on the device of the X that was fitted. After a batched fit they
    have a leading batch axis, and `inertia`, `n_iter` and `converged` are NumPy arrays.

    Attributes
    ----------
    centers : array of shape (k, d)
    labels : int32 array of shape (n,)
        Each row's nearest centre, the lowest index on a tie.
    inertia : float
        The weighted sum of squared distances from the rows to their centres.
    sizes : int64 array of shape (k,)
        The number of rows in each cluster, whatever their weights.
    n_iter : int
    converged : bool
        False if `max_iter` ended the fit.
    history : tuple of Iteration
    """

    centers: Array
    labels: Array
    inertia: Any
    sizes: Array
    n_iter: Any
    converged: Any
    history: tuple[Iteration, ...]
    _device: str | None = field(default=None, kw_only=True)
    _kernels: str = field(default="auto", kw_only=True)

    def __post_init__(self) -> None:
        for array in (self.centers, self.labels, self.sizes):
            frozen(array)

    def predict(self, X: Any, *, device: str | None = None) -> Array:
        """Return the int32 index of each row's nearest centre.

        `device` is as in `fit`. By default, rows on a GPU stay there, and rows on the host go to
        the device that the model was fitted on.
        """

        def query(kernels: Kernels, block: Block, centers: Array, dtype: Any) -> tuple[Array]:
            assigner = kernels.assigner(block, centers.shape[1])
            assigner.assign(centers)
            return (assigner.labels,)

        return self._ask(query, X, device)[0]

    def transform(self, X: Any, *, device: str | None = None) -> Array:
        """Return the (n, k) Euclidean distances from each row to each centre."""
        return self._ask(lambda _, *arguments: (all_distances(*arguments),), X, device)[0]

    def nearest(self, X: Any, n: int = 1, *, device: str | None = None) -> tuple[Array, Array]:
        """Return the indices and distances, each (rows, n), of each row's n nearest centres.

        They are in order of distance, the lowest index first on a tie.
        """
        count = validation.check_count(n, "n", self.centers.shape[-2], "centres")

        def query(kernels: Kernels, block: Block, centers: Array, dtype: Any) -> tuple[Array, ...]:
            if count > 1:
                return nearest_centers(block, centers, count, dtype)
            xp, assigner = namespace(centers), kernels.assigner(block, centers.shape[1])
            assigner.assign(centers)
            distances = xp.astype(xp.sqrt(assigner.sq_distances(centers)), dtype)
            return assigner.labels[..., None], distances[..., None]

        indices, distances = self._ask(query, X, device)
        return indices, distances

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to `path`, atomically. `load` reads it on any machine."""
        storage.write_model(path, self._arrays())

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle what `save` writes, so that the result opens without a GPU."""
        return _restore, (self._arrays(),)

    def __repr__(self) -> str:
        """Summarise the model in one line."""
        *batch, k, d = self.centers.shape
        shape = f"n_clusters={k}, n_rows={self.labels.shape[-1]}, n_columns={d}"
        return (
            f"Clustering({f'batch={batch[0]}, ' if batch else ''}{shape}, "
            f"inertia={np.sum(self.inertia):.6g}, n_iter={np.max(self.n_iter)}, "
            f"converged={np.all(self.converged)})"
        )

    def _ask(self, query: Query, X: Any, device: str | None) -> list[Array]:
        rows, batched = validation.check_rows(X)
        centers = adopt(self.centers, "centers")
        model_batched = centers.ndim == 3
        centers = centers if model_batched else centers[None, ...]
        validation.check_query(rows, batched, centers, model_batched)
        dtype = np.result_type(validation.center_dtype(rows), validation.center_dtype(centers))
        gpu = choose_gpu(
            self._device if device is None and not is_cupy_array(rows) else device, rows
        )
        with working_on(gpu):
            rows = move(rows, gpu)
            centers = beside(centers, rows)
            kernels = choose_kernels(self._kernels, rows, centers.shape[1], passes=1)
            block = make_block(rows, None, kernels, robust_origin(centers))
            results = query(kernels, block, centers, getattr(namespace(rows), dtype.name))
            return [give_back(result if batched else result[0, ...], X) for result in results]

    def _arrays(self) -> dict[str, HostArray]:
        names = ("centers", "labels", "inertia", "sizes", "n_iter", "converged")
        arrays = {name: to_host(adopt(getattr(self, name), name)) for name in names}
        arrays["sizes"] = arrays["sizes"].astype(np.int64)  # JAX narrows them
        table = np.array([[it.inertia, it.shift, it.moved] for it in self.history], np.float64)
        return arrays | {"history": np.moveaxis(table, 2, 0) if table.ndim == 3 else table}


def load(path: str | os.PathLike[str]) -> Clustering:
    """Return the model that `Clustering.save` wrote to `path`, with NumPy arrays."""
    return _restore(storage.read_model(path))


def _restore(arrays: dict[str, HostArray]) -> Clustering:
    batched = arrays["centers"].ndim == 3
    return Clustering(
        centers=arrays["centers"],
        labels=arrays["labels"],
        inertia=figure(arrays["inertia"].reshape(-1), batched),
        sizes=arrays["sizes"],
        n_iter=figure(arrays["n_iter"].reshape(-1), batched),
        converged=figure(arrays["converged"].reshape(-1), batched),
        history=iterations(arrays["history"] if batched else arrays["history"][None], batched),
    )
