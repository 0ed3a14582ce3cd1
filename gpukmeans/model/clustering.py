"""The result of a fit."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from array_api_compat import is_cupy_array, is_torch_array

from gpukmeans.backend.arrays import Array, HostArray, to_host, with_device_of
from gpukmeans.backend.devices import working_on
from gpukmeans.backend.files import PathLike
from gpukmeans.backend.interop import adopt
from gpukmeans.data import queries, validation
from gpukmeans.data.budget import LABEL_BYTES
from gpukmeans.data.kinds import as_input
from gpukmeans.data.kinds.base import Input, Setup
from gpukmeans.data.queries import Query
from gpukmeans.data.support import check_places, check_support
from gpukmeans.kernels.precomputed import PRECOMPUTED
from gpukmeans.kernels.views import View
from gpukmeans.model import profiles, storage
from gpukmeans.model.history import Iteration, figure, frozen, iterations

ARRAYS = ("centers", "labels", "sizes", "medoids")


@dataclass(frozen=True, eq=False, repr=False)
class Clustering:
    """An immutable k-means model.

    Arrays are in the library and on the device of the X that was fitted. After a batched fit they
    have a leading batch axis, and `inertia`, `n_iter` and `converged` are NumPy arrays. NumPy's
    are read-only. PyTorch's and CuPy's are copies, so editing them leaves the model as it is.

    Attributes
    ----------
    centers : array of shape (k, d)
    labels : int32 array of shape (n,)
        Each row's nearest centre, the lowest index on a tie. None if the fit made no
        labelling pass; its function then says what `inertia` and `sizes` cover.
    inertia : float
        The weighted sum over the rows of the distance to their centres, which for the Euclidean
        metric is squared. With `scale`, it is in scaled units. For "haversine" it is the squared
        chord, in kilometres.
    sizes : int64 array of shape (k,)
        The number of rows in each cluster, whatever their weights.
    n_iter : int
    converged : bool
        False if `max_iter` ended the fit.
    history : tuple of Iteration
    metric : str
    scale : str or None
        Queries apply the same scaling. `centers` are in the data's own units.
    columns : tuple of str or None
        The names of X's columns, if it had any.
    medoids : int64 array of shape (k,) or None
        After `fit_medoids`, the rows of X that are the centres. With "precomputed", queries take
        the distances from each new row to all fitted rows.
    """

    centers: Array
    labels: Array
    inertia: Any
    sizes: Array
    n_iter: Any
    converged: Any
    history: tuple[Iteration, ...]
    metric: str = "euclidean"
    scale: str | None = None
    columns: tuple[str, ...] | None = None
    medoids: Array | None = None
    _setup: Setup = field(default_factory=Setup, kw_only=True)

    def __post_init__(self) -> None:
        for name in ARRAYS:
            frozen(vars(self)[name])

    def predict(self, X: Any, *, device: str | None = None, out: PathLike | None = None) -> Array:
        """Return the int32 index of each row's nearest centre.

        `device` is as in `fit`. By default, rows on a GPU stay there, and rows on the host go to
        the device that the model was fitted on. With `out`, the labels are written to that .npy
        file as they are found, and come back as a read-only memory map of it. A file that holds
        rows as wide as X's, such as one of its shards, is never replaced.
        """
        data = self._as_input(X)
        if out is None:
            return self._ask(queries.labels, data, device, LABEL_BYTES)[0]
        centers, setup = self._prepare(data, device)
        with working_on(setup.gpu):
            pieces = (to_host(own) for (own,) in data.answers(queries.labels, centers, setup))
            return storage.write_labels(out, pieces, data.shape, data.batched)

    def transform(self, X: Any, *, device: str | None = None) -> Array:
        """Return the (n, k) distances from each row to each centre, in the model's metric."""
        data = self._as_input(X)
        dtype, k = self._dtype(data), self._centers.shape[-2]
        query = functools.partial(queries.distances, dtype)
        return self._ask(query, data, device, k * np.dtype(dtype).itemsize)[0]

    def nearest(self, X: Any, n: int = 1, *, device: str | None = None) -> tuple[Array, Array]:
        """Return the indices and distances, each (rows, n), of each row's n nearest centres.

        They are in order of distance, the lowest index first on a tie.
        """
        count = validation.check_count(n, "n", self._centers.shape[-2], "centres")
        data = self._as_input(X)
        query = queries.nearest(count, self._dtype(data))
        indices, distances = self._ask(query, data, device, 12 * count)
        return indices, distances

    def profile(self, data: Any, *, device: str | None = None) -> Any:
        """Return a table that describes each cluster's rows of `data`, in the data's own units.

        Its columns are "cluster", "size" and "share", then "<name>_center" and "<name>_spread" for
        each column of the model. The spread is the standard deviation. A cosine model's centres
        are only directions, so it gives the rows' means. A haversine model measures longitudes the
        short way round from each centre. A data frame gives a frame of its own library;
        other data gives a dictionary of arrays that prints as a table.

        Examples
        --------
        >>> from gpukmeans import fit
        >>> X = [[0.0], [1.0], [9.0], [13.0]]
        >>> fit(X, 2, init=[[0.0], [9.0]]).profile(X)
        cluster  size  share  x0_center  x0_spread
              0     2    0.5        0.5        0.5
              1     2    0.5         11          2
        """
        rows = self._as_input(data)
        check_support("profile", rows.kind, metric=self.metric)
        profiles.check_profiled(rows)
        labels = self.predict(rows, device=device)
        with working_on(rows.choose_gpu(None)):
            return profiles.profile(data, rows, labels, self._centers, self.columns, self.metric)

    def save(self, path: str | PathLike) -> None:
        """Write the model to `path`, atomically. `load` reads it on any machine."""
        storage.write_model(path, self._arrays())

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle what `save` writes, so that the result opens without a GPU."""
        return _restore, (self._arrays(),)

    def __repr__(self) -> str:
        """Summarise the model in one line."""
        *batch, k, d = self._centers.shape
        n = to_host(adopt(self.sizes, "sizes")).reshape(-1, k)[0].sum()
        shape = f"n_clusters={k}, n_rows={n}, n_columns={d}"
        shape += f", metric={self.metric!r}" * (self.metric != "euclidean")
        shape += f", scale={self.scale!r}" * (self.scale is not None)
        return (
            f"Clustering({f'batch={batch[0]}, ' if batch else ''}{shape}, "
            f"inertia={np.sum(self.inertia):.6g}, n_iter={np.max(self.n_iter)}, "
            f"converged={np.all(self.converged)})"
        )

    @property
    def _centers(self) -> Array:
        return adopt(vars(self)["centers"], "centers")

    def _as_input(self, X: Any) -> Input:
        data = as_input(X, self.columns)
        if data.kind == "sparse":  # a query takes every other kind a block at a time
            check_support("predict", data.kind, metric=self.metric, scale=self.scale)
        return data

    def _dtype(self, data: Input) -> str:
        """Return the dtype of distances to these rows."""
        return max(data.dtype, validation.center_dtype(self._centers))

    def _ask(self, query: Query, data: Input, device: str | None, row_bytes: int) -> list[Array]:
        return data.ask(query, *self._prepare(data, device), row_bytes)

    def _prepare(self, data: Input, device: str | None) -> tuple[Array, Setup]:
        """Return the (batch, k, d) centres, and the setup in which to measure `data`."""
        centers = self._centers
        model_batched = centers.ndim == 3
        centers = centers if model_batched else centers[None, ...]
        validation.check_query(data.shape, data.batched, centers, model_batched)
        check_places(self.metric, data.shape[2], data.columns)
        if device is None and not data.on_gpu and self._setup.gpu is not None:
            device = f"cuda:{self._setup.gpu}"
        return centers, replace(self._setup, gpu=data.choose_gpu(device))

    def _arrays(self) -> dict[str, HostArray]:
        view = self._setup.view
        values = {name: vars(self)[name] for name in (*ARRAYS, "inertia", "n_iter", "converged")}
        arrays = {name: to_host(adopt(v, name)) for name, v in values.items() if v is not None}
        for name in {"sizes", "medoids"} & set(arrays):
            arrays[name] = arrays[name].astype(np.int64)  # JAX narrows them
        *batch, _, d = arrays["centers"].shape
        table = np.array([[it.inertia, it.shift, it.moved] for it in self.history], np.float64)
        table = table.reshape(len(self.history), 3, *batch)
        arrays["history"] = np.moveaxis(table, 2, 0) if batch else table
        arrays["metric"] = np.array(self.metric)
        if self.columns is not None:
            arrays["columns"] = np.array(self.columns)
        if view.offset is not None and view.spread is not None:
            arrays["scale"] = np.array(self.scale)
            arrays["offset"] = view.offset.reshape(*batch, d)
            arrays["spread"] = view.spread.reshape(*batch, d)
        return arrays


class _Guarded:
    """A field that hands out copies of a PyTorch or CuPy array, since those cannot be frozen."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __set__(self, model: Clustering, array: Array) -> None:
        vars(model)[self._name] = array

    def __get__(self, model: Clustering | None, owner: type) -> Array:
        if model is None:
            return self
        held = vars(model)
        if self._name != "labels":
            return _copied(held[self._name])
        if "_shown_labels" not in held:  # a copy for each use would make a loop over rows quadratic
            held["_shown_labels"] = _copied(held["labels"])
        return held["_shown_labels"]


def _copied(array: Array) -> Array:
    if is_cupy_array(array):
        with with_device_of(array):
            return array.copy()
    return array.clone() if is_torch_array(array) else array


for _name in ARRAYS:
    setattr(Clustering, _name, _Guarded(_name))


def load(path: str | PathLike) -> Clustering:
    """Return the model that `Clustering.save` wrote to `path`, with NumPy arrays."""
    return _restore(storage.read_model(path))


def _restore(arrays: dict[str, HostArray]) -> Clustering:
    batched = arrays["centers"].ndim == 3
    metric, d = str(arrays.get("metric", "euclidean")), arrays["centers"].shape[-1]
    view = View.for_metric(metric)
    if "scale" in arrays:
        view = View(arrays["offset"].reshape(-1, d), arrays["spread"].reshape(-1, d), view.unit)
    return Clustering(
        centers=arrays["centers"],
        labels=arrays.get("labels"),
        inertia=figure(arrays["inertia"].reshape(-1), batched),
        sizes=arrays["sizes"],
        n_iter=figure(arrays["n_iter"].reshape(-1), batched),
        converged=figure(arrays["converged"].reshape(-1), batched),
        history=iterations(arrays["history"] if batched else arrays["history"][None], batched),
        metric=metric,
        scale=str(arrays["scale"]) if "scale" in arrays else None,
        columns=tuple(arrays["columns"].tolist()) if "columns" in arrays else None,
        medoids=arrays.get("medoids"),
        _setup=Setup(
            metric=metric, view=view, medoids=arrays["medoids"] if metric == PRECOMPUTED else None
        ),
    )
