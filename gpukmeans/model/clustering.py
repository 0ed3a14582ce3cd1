"""The result of a fit."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from array_api_compat import is_cupy_array, is_torch_array

from gpukmeans.backend.arrays import Array, HostArray, as_float64, to_host, with_device_of
from gpukmeans.backend.devices import working_on
from gpukmeans.backend.errors import Data, Message
from gpukmeans.backend.files import PathLike
from gpukmeans.backend.interop import adopt, give_back
from gpukmeans.backend.public import public
from gpukmeans.data import queries, validation
from gpukmeans.data.budget import LABEL_BYTES, check_answer_fits
from gpukmeans.data.categories import Category, categories_of, category_arrays, with_categories
from gpukmeans.data.kinds import as_input
from gpukmeans.data.kinds.base import Input, Setup
from gpukmeans.data.kinds.frames import from_frame, library_of
from gpukmeans.data.queries import Query
from gpukmeans.data.support import Needs, check_support
from gpukmeans.kernels.powers import undo_yeo_johnson, yeo_johnson
from gpukmeans.kernels.views import FIGURES
from gpukmeans.metrics import metric_named
from gpukmeans.model import profiles, storage
from gpukmeans.model.drift import DriftWarning, drift_message
from gpukmeans.model.exemplars import closest_rows
from gpukmeans.model.history import Iteration, figure, frozen, iterations
from gpukmeans.model.segments import Segments, measure_segments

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
        labelling pass; its function then says what `inertia` and `sizes` cover. A row that
        `missing` or `trim` left out has −1, and counts towards neither.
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
        The names of X's columns, if it had any. A category has one for each of its values, such as
        "region=North", in which a centre holds the share of its rows that have that value.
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
    _usual: HostArray | None = field(default=None, kw_only=True)  # see `usual_range`

    def __post_init__(self) -> None:
        for name in ARRAYS:
            frozen(vars(self)[name])

    @property
    def missing(self) -> str:
        """What a gap means, as in `fit`. Queries treat it in the same way."""
        return self._setup.missing

    @property
    def trim(self) -> float:
        """The share of the farthest rows that the fit was to leave out."""
        return self._setup.trim

    @property
    def radius(self) -> Any:
        """With `trim`, the distance from its centre beyond which `predict` gives a row −1."""
        setup = self._setup
        if setup.max_cost is None:
            return None
        radius = setup.metric.distance.from_costs(setup.max_cost / setup.metric.inertia_share)
        return figure(radius, self._centers.ndim == 3)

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

        It has fitted no rows, so `labels` is None, and `inertia` and `sizes` are 0. A data
        frame gives it its `columns`, which queries then match by name.

        Examples
        --------
        >>> Clustering.from_centers([[0.0], [10.0]]).predict([[2.0], [7.0]]).tolist()
        [0, 1]
        """
        if library_of(centers) is None:
            return model_of(centers, metric, "centers")
        table = from_frame(centers, name="centers")
        metric_named(metric).check_columns(table.shape[2], table.columns)
        return replace(model_of(table.rows[0], metric, "centers"), columns=table.columns)

    @property
    def breaks(self) -> HostArray | None:
        """The k − 1 ascending values at which one column's clusters meet, or None for other models.

        They lie midway between neighbouring centres, and are a float64 NumPy array on any device.
        Where the centres ascend, as those of a default `fit` do, `numpy.searchsorted(breaks, x)` is
        the label of x. With scale="power", they lie midway after the transform.
        """
        metric = self._setup.metric
        by_distance = self.prices is None and not (metric.view or metric.takes_distances)
        if self._centers.shape[-1] > 1 or not by_distance:
            return None
        centers = np.sort(as_float64(to_host(self._centers))[..., 0])
        powers = self._setup.view.powers
        if powers is not None:
            powers = powers.reshape(*centers.shape[:-1], 1)
            bent = yeo_johnson(centers, powers)
            return undo_yeo_johnson((bent[..., :-1] + bent[..., 1:]) / 2, powers)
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

        A `DriftWarning` names a column in which many rows lie far beyond the fitted ones.
        """
        data = self._as_input(X)
        drift = drift_message(self._usual, data, self.columns)
        if drift is not None:
            warnings.warn(Message(Data(), " ", drift), DriftWarning, stacklevel=2)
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

    def exemplars(self, X: Any, n: int = 1, *, device: str | None = None) -> tuple[Array, Array]:
        """Return the row numbers and distances, each (k, n), of each cluster's n nearest rows.

        A row counts for the cluster that `predict` gives it. Rows are in order of distance, the
        earliest first on a tie. A cluster with fewer is filled up with −1, at distance inf.
        A row with a gap, which would seem nearer than it is, is never chosen. X is read once.

        Examples
        --------
        >>> model = Clustering.from_centers([[0.0], [10.0]])
        >>> model.exemplars([[3.0], [9.0], [1.0], [-2.0]], 2)[0].tolist()
        [[2, 3], [1, -1]]
        """
        data = self._as_input(X)
        count = validation.check_count(n, "n")
        centers, setup = self._prepare(data, device)
        setup = setup if self.missing == "error" else replace(setup, missing="skip")
        batch = data.shape[0]
        k = centers.shape[1]
        check_answer_fits((batch, k * count, 1), 16, None)
        with working_on(setup.gpu):
            answers = data.answers(queries.labels_and_costs, centers, setup)
            indices, costs = closest_rows(answers, batch, k, count)
            metric = setup.metric
            distances = metric.distance.from_costs(costs / metric.inertia_share)
            distances = np.where(indices < 0, np.inf, distances).astype(self._dtype(data))
            return data.give_back(indices), data.give_back(distances)

    def profile(
        self,
        data: Any,
        *,
        describe_by: Sequence[str] | None = None,
        sample_weight: Any = None,
        device: str | None = None,
    ) -> Any:
        """Return a table that describes each cluster's rows of `data`, in the data's own units.

        It has a row for each cluster, with "cluster", "size", "share" and a "description" of what
        sets it apart. A column of numbers gives "<name>_mean", "_median" and "_spread" (the
        standard deviation) of those rows, "_overall_mean" and "_overall_median" of all clusters'
        rows, and the model's "_center". A category gives its commonest value, "<name>_top", with
        "_top_share" and "_top_overall_share". Gaps, and rows labelled −1, count towards nothing.

        Parameters
        ----------
        data : anything that `predict` takes, for a single problem
        describe_by : list of str, optional
            More columns of a data frame, be they numbers or text, that the model does not use.
        sample_weight : array of shape (n,), optional
            It weights all figures but "size" and "share", and adds "weight_share".
        device : str, optional
            As in `predict`.

        Returns
        -------
        A frame of `data`'s own library, or else a dictionary of arrays that prints as a table.

        Examples
        --------
        >>> table = Clustering.from_centers([[0.0], [9.0]]).profile([[0.5], [1.5], [9.5], [13.5]])
        >>> table["description"].tolist(), table["x0_mean"].tolist()
        (['low x0', 'high x0'], [1.0, 11.5])
        """
        found = self._segments(data, describe_by, sample_weight, device)
        return profiles.profile_table(found, data)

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
        shape += f", missing={self.missing!r}" * (self.missing != "error")
        shape += f", trim={self.trim}" * (self.trim > 0)
        return (
            f"Clustering({f'batch={batch[0]}, ' if batch else ''}{shape}, "
            f"inertia={np.sum(self.inertia):.6g}, n_iter={np.max(self.n_iter)}, "
            f"converged={np.all(self.converged)})"
        )

    @property
    def _centers(self) -> Array:
        return adopt(vars(self)["centers"], "centers")

    @property
    def _categories(self) -> tuple[Category, ...]:
        """Each category's name and values, and the span of its columns in a centre."""
        return categories_of(self.columns)

    def _segments(
        self, X: Any, describe_by: Sequence[str] | None, sample_weight: Any, device: str | None
    ) -> Segments:
        """Label X, and return what `profile` says of it."""
        data = self._as_input(X)
        check_support("profile", Needs.COORDINATES, self._setup.metric)
        profiles.check_profiled(data)
        names = self.columns or data.columns or tuple(f"x{j}" for j in range(data.shape[2]))
        others = profiles.other_columns(X, describe_by, names)
        weights = data.check_weights(sample_weight)
        labels = to_host(adopt(self.predict(data, device=device), "labels"))
        weights = None if weights is None else to_host(weights)[0]
        centers = to_host(self._centers).astype(np.float64)
        with working_on(data.choose_gpu(None)):
            found = measure_segments(data, names, labels, weights, centers, self._setup)
        for other in others:
            found = found.with_columns(other, labels, weights)
        return found

    def _as_input(self, X: Any) -> Input:
        data = as_input(X, self.columns)
        return data.suited(Needs.NOTHING, self._setup.metric, self._setup.needs_dense)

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
        gpu = data.choose_gpu(device)
        return centers, self._setup if gpu == self._setup.gpu else replace(self._setup, gpu=gpu)

    def _arrays(self) -> dict[str, HostArray]:
        view = self._setup.view
        values = {name: vars(self)[name] for name in (*ARRAYS, "inertia", "n_iter", "converged")}
        arrays = {name: to_host(adopt(v, name)) for name, v in values.items() if v is not None}
        for name in {"sizes", "medoids"} & set(arrays):
            arrays[name] = arrays[name].astype(np.int64)  # JAX narrows them
        batch = arrays["centers"].shape[:-2]
        table = np.array([[it.inertia, it.shift, it.moved] for it in self.history], np.float64)
        table = table.reshape(len(self.history), 3, *batch)
        arrays["history"] = np.moveaxis(table, 2, 0) if batch else table
        if self._usual is not None:
            arrays["usual"] = self._usual
        arrays["metric"] = np.array(self.metric)
        if self.prices is not None:
            arrays["prices"] = self.prices
        if self.columns is not None:
            arrays["columns"] = np.array(self.columns)
            arrays |= category_arrays(self.columns)
        if self.scale is not None:
            arrays["scale"] = np.array(self.scale)
        if self.missing != "error":
            arrays["gaps"] = np.array(self.missing)
        figures = view.figures
        if self._setup.max_cost is not None:
            figures["max_cost"] = self._setup.max_cost
            figures["trim"] = np.full_like(self._setup.max_cost, self.trim)
        arrays |= {name: own if batch else own[0, ...] for name, own in figures.items()}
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
    each = [replace(model, _usual=None)._arrays() for model in models]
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
    k = arrays["centers"].shape[-2]
    held = {*FIGURES, "max_cost"} & set(arrays)
    figures: dict[str, Any] = {
        name: arrays[name] if batched else arrays[name][None] for name in held
    }
    max_cost = figures.pop("max_cost", None)
    setup = Setup(
        metric=metric,
        view=replace(metric.view, **figures),
        missing=str(arrays.get("gaps", "error")),
        trim=float(np.max(arrays.get("trim", 0.0))),
        max_cost=max_cost,
        prices=arrays["prices"].reshape(-1, k) if "prices" in arrays else None,
    )
    medoids = arrays["medoids"].reshape(-1, k) if metric.takes_distances else None
    names = arrays.get("columns")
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
        columns=None if names is None else with_categories(names.tolist(), arrays),
        medoids=arrays.get("medoids"),
        _usual=None if batched else arrays.get("usual"),
        _setup=replace(setup, medoids=medoids),
    )
