"""The result of a fit."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from array_api_compat import is_cupy_array, is_torch_array

from gpukmeans.backend.arrays import Array, HostArray, as_float64, to_host, with_device_of
from gpukmeans.backend.devices import working_on
from gpukmeans.backend.files import PathLike
from gpukmeans.backend.interop import adopt, give_back
from gpukmeans.backend.public import public
from gpukmeans.data import queries, validation
from gpukmeans.data.budget import LABEL_BYTES
from gpukmeans.data.kinds import as_input
from gpukmeans.data.kinds.base import Input, Setup
from gpukmeans.data.queries import Query
from gpukmeans.data.support import Needs, check_support
from gpukmeans.metrics import metric_named
from gpukmeans.model import profiles, storage
from gpukmeans.model.history import Iteration, figure, frozen, iterations

ARRAYS = ("centers", "labels", "sizes", "medoids")


@public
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

    @property
    def prices(self) -> HostArray | None:
        """After `fit_balanced`, what each centre adds to a row's inertia in choosing its label.

        They are a (k,) float64 NumPy array whose least is 0. Other models have None.
        """
        prices = self._setup.prices
        return None if prices is None else frozen(prices.reshape(self._centers.shape[:-1]))

    @classmethod
    def from_centers(cls, centers: Any, metric: str = "euclidean") -> Clustering:
        """Return the model of (k, d) centres that were found elsewhere.

        It has fitted no rows, so `labels` is None, and `inertia` and `sizes` are 0.

        Examples
        --------
        >>> Clustering.from_centers([[0.0], [10.0]]).predict([[2.0], [7.0]]).tolist()
        [0, 1]
        """
        return model_of(centers, metric, "centers")

    @property
    def breaks(self) -> HostArray | None:
        """The k − 1 ascending values at which one column's clusters meet, or None for other models.

        They lie midway between neighbouring centres, and are a float64 NumPy array on any device.
        Where the centres ascend, as those of a default `fit` do, `numpy.searchsorted(breaks, x)` is
        the label of x.
        """
        metric = self._setup.metric
        by_distance = self.prices is None and not (metric.view or metric.takes_distances)
        if self._centers.shape[-1] > 1 or not by_distance:
            return None
        centers = np.sort(as_float64(to_host(self._centers))[..., 0])
        lower = centers[..., :-1]
        upper = centers[..., 1:]
        middles = (lower + upper) / 2
        # A middle that was rounded up is nearer to the upper centre.
        too_high = middles - lower > upper - middles
        breaks: HostArray = np.where(too_high, np.nextafter(middles, lower), middles)
        return breaks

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
        dtype = self._dtype(data)
        k = self._centers.shape[-2]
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
        check_support("profile", Needs.COORDINATES, self._setup.metric)
        profiles.check_profiled(rows)
        labels = self.predict(rows, device=device)
        with working_on(rows.choose_gpu(None)):
            return profiles.profile(
                data, rows, labels, self._centers, self.columns, self._setup.metric
            )

    def save(self, path: str | PathLike) -> None:
        """Write the model to `path`, atomically. `load` reads it on any machine."""
        storage.write_model(path, self._arrays())

    def __getstate__(self) -> dict[str, HostArray]:
        """Pickle what `save` writes, so that the result opens without a GPU."""
        return self._arrays()

    def __setstate__(self, arrays: dict[str, HostArray]) -> None:
        vars(self).update(vars(from_arrays(arrays)))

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
        return data.suited(
            Needs.NOTHING if self._setup.prices is None else Needs.DENSE,
            self._setup.metric,
            self.scale is not None,
        )

    def _measure(
        self, X: Any, sample_weight: Any, device: str | None, query: Query
    ) -> tuple[Array, float]:
        """Return the labels and the weighted sum of the costs that `query` gives X's rows."""
        data = self._as_input(X)
        weights = data.check_weights(sample_weight)
        centers, setup = self._prepare(data, device)
        with working_on(setup.gpu):
            labels, costs = data.answer(query, centers, setup)
            return data.give_back(labels), float(data.inertia(costs, weights)[0])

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
        self._setup.metric.check_columns(data.shape[2], data.columns)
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
        if self.prices is not None:
            arrays["prices"] = self.prices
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


def model_of(centers: Any, metric: str, name: str, medoids: HostArray | None = None) -> Clustering:
    """Return `Clustering.from_centers`. Errors call the centres `name`."""
    chosen = metric_named(metric)
    if medoids is None:
        check_support("from_centers", Needs.COORDINATES, chosen)
    given = validation.numeric(centers, name)
    if given.ndim != 2 or 0 in given.shape:
        raise ValueError(f"{name} has shape {tuple(given.shape)}. Give it one row a centre.")
    checked = validation.finite_copy(given, validation.center_dtype(given), name)
    chosen.check_columns(given.shape[1], None)
    with with_device_of(checked):
        chosen.check_centers(checked, name)
    sizes = give_back(np.zeros(given.shape[0], np.int64), centers)
    setup = Setup(metric=chosen, view=chosen.view, medoids=medoids)
    return Clustering(
        give_back(checked, centers), None, 0.0, sizes, 0, False, (), metric, _setup=setup
    )


def stacked(models: list[Clustering], data: Input) -> Clustering:
    """Return the model of a batch, from that of each of its problems."""
    each = [model._arrays() for model in models]
    length = max(len(arrays["history"]) for arrays in each)
    for arrays in each:  # as in a batched `fit`, nothing moves once a problem has ended
        idle = np.tile([arrays["inertia"], 0, 0], (length - len(arrays["history"]), 1))
        arrays["history"] = np.concatenate([arrays["history"], idle])
    joined = {
        name: first if first.dtype.kind == "U" else np.stack([arrays[name] for arrays in each])
        for name, first in each[0].items()
    }
    model = from_arrays(joined)
    given = {name: data.give_back(joined[name].copy()) for name in ARRAYS if name in joined}
    return replace(model, **given, _setup=replace(model._setup, gpu=models[0]._setup.gpu))


def load(path: str | PathLike) -> Clustering:
    """Return the model that `Clustering.save` wrote to `path`, with NumPy arrays."""
    return from_arrays(storage.read_model(path))


def from_arrays(arrays: dict[str, HostArray]) -> Clustering:
    """Return the model that has the arrays of a model file."""
    batched = arrays["centers"].ndim == 3
    metric = metric_named(str(arrays.get("metric", "euclidean")))
    k, d = arrays["centers"].shape[-2:]
    view = metric.view
    if "scale" in arrays:
        offset, spread = (arrays[name].reshape(-1, d) for name in ("offset", "spread"))
        view = replace(view, offset=offset, spread=spread)
    prices = arrays["prices"].reshape(-1, k) if "prices" in arrays else None
    medoids = arrays["medoids"].reshape(-1, k) if metric.takes_distances else None
    return Clustering(
        centers=arrays["centers"],
        labels=arrays.get("labels"),
        inertia=figure(arrays["inertia"].reshape(-1), batched),
        sizes=arrays["sizes"],
        n_iter=figure(arrays["n_iter"].reshape(-1), batched),
        converged=figure(arrays["converged"].reshape(-1), batched),
        history=iterations(arrays["history"] if batched else arrays["history"][None], batched),
        metric=metric.name,
        scale=str(arrays["scale"]) if "scale" in arrays else None,
        columns=tuple(arrays["columns"].tolist()) if "columns" in arrays else None,
        medoids=arrays.get("medoids"),
        _setup=Setup(metric=metric, view=view, prices=prices, medoids=medoids),
    )
