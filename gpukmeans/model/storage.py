"""The model file, a NumPy .npz archive with a version and no pickled objects, and label files."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.backend.files import PathLike, check_writable, open_archive, replacing
from gpukmeans.data.scaling import SCALES
from gpukmeans.metrics import NAMES, metric_named

FORMAT_VERSION = 3  # the earlier formats lack only arrays that are optional
VERSION_KEY = "gpukmeans_format"
OPTIONAL = {"labels", "medoids", "offset", "spread", "prices"}


def write_model(path: str | PathLike, arrays: dict[str, HostArray]) -> None:
    """Write `arrays` to exactly `path`, so that a failure leaves an earlier file whole."""
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **{VERSION_KEY: FORMAT_VERSION}, **arrays)


def write_labels(
    path: PathLike, pieces: Iterable[HostArray], shape: tuple[int, int, int], batched: bool
) -> HostArray:
    """Write the (batch, m) `pieces` of labels for X of `shape` to a .npy file, and map it."""
    if Path(path).suffix != ".npy":
        raise ValueError(f"out={str(path)!r} would hold a NumPy array. End its name in .npy.")
    # Going by the contents also protects a file that X was loaded from, or that Dask reads.
    held = _stored_shape(check_writable(path))
    if len(held) > 1 + batched and held[-1] == shape[2]:
        raise FileExistsError(
            f"out={str(path)!r} holds rows like X's, in shape {held}, which the labels would "
            "replace. Name another file, or delete that one first."
        )
    # In Fortran order, a batch's pieces follow one another too.
    header = {"descr": "<i4", "fortran_order": batched, "shape": shape[1 - batched : 2]}
    with replacing(path) as file:
        np.lib.format.write_array_header_1_0(file, header)
        for piece in pieces:
            file.write(np.ascontiguousarray(piece.T, "<i4").data)
    labels: HostArray = np.load(path, mmap_mode="r")
    return labels


def _stored_shape(path: Path) -> tuple[int, ...]:
    """Return the shape of the .npy file at `path`, or () if there is none."""
    with contextlib.suppress(Exception):  # the .npy parser raises many kinds on bad bytes
        return tuple(np.lib.format.open_memmap(path, "r").shape)
    return ()


def read_model(path: str | PathLike) -> dict[str, HostArray]:
    """Return the checked arrays of the model file at `path`."""
    advice = "Restore it from a copy, or fit and save the model again."
    with Path(path).open("rb") as file:
        try:
            with open_archive(file) as archive:
                version = int(archive[VERSION_KEY])
                arrays = dict(archive) if 1 <= version <= FORMAT_VERSION else {}
        except Exception as error:  # zipfile and the .npy parser raise many kinds on bad bytes
            raise ValueError(
                f"{path} is damaged, or is not a gpukmeans model ({error}). {advice}"
            ) from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has model format {version}, newer than the {FORMAT_VERSION} that this "
            "gpukmeans reads. Upgrade gpukmeans."
        )
    fault = _fault(arrays)
    if fault is not None:
        raise ValueError(f"{path} is damaged: its '{fault}' is missing or invalid. {advice}")
    del arrays[VERSION_KEY]
    return arrays


def _fault(arrays: dict[str, HostArray]) -> str | None:
    """Return the name of the first array that does not fit the others, if there is one."""
    centers = arrays.get("centers")
    if not isinstance(centers, np.ndarray) or centers.ndim not in (2, 3) or centers.size == 0:
        return "centers"
    *batch, k, d = centers.shape
    layout: dict[str, tuple[tuple[str, ...], list[int | None]]] = {
        "centers": (("float32", "float64"), [k, d]),
        "labels": (("int32",), [None]),
        "inertia": (("float64",), []),
        "sizes": (("int64",), [k]),
        "n_iter": (("int64",), []),
        "converged": (("bool",), []),
        "history": (("float64",), [None, 3]),
        "medoids": (("int64",), [k]),
        "prices": (("float64",), [k]),
        "offset": (("float64",), [d]),
        "spread": (("float64",), [d]),
    }
    for name, (dtypes, shape) in layout.items():
        array = arrays.get(name)
        expected = [*batch, *shape]
        if array is None and name in OPTIONAL:
            continue
        if not isinstance(array, np.ndarray) or array.dtype.name not in dtypes:
            return name
        if array.ndim != len(expected):
            return name
        if any(want not in (None, got) for want, got in zip(expected, array.shape, strict=True)):
            return name
    labels, columns = arrays.get("labels", np.zeros(1)), arrays.get("columns", np.full(d, ""))
    scaled = {"scale", "offset", "spread"} & set(arrays)
    if str(arrays.get("metric", "euclidean")) not in NAMES:
        return "metric"
    metric = metric_named(str(arrays.get("metric", "euclidean")))
    try:
        metric.check_columns(d, None)
        if not scaled:
            metric.check_centers(centers, "centers")
    except ValueError:
        return "centers"
    medoids = arrays.get("medoids", np.full(1, -1))
    spread = arrays.get("spread", 1.0)
    prices = arrays.get("prices")
    valid = {
        "centers": np.isfinite(centers).all(),
        "labels": labels.size and labels.min() >= 0 and labels.max() < k,
        "medoids": not metric.takes_distances or 0 <= medoids.min() <= medoids.max() < d,
        "columns": isinstance(columns, np.ndarray)
        and (columns.dtype.kind, columns.shape) == ("U", (d,)),
        "scale": not scaled or (len(scaled) == 3 and str(arrays["scale"]) in SCALES),
        "prices": prices is None
        or (metric.distance.squared and 0 <= prices.min() <= prices.max() < np.inf),
        "offset": np.isfinite(arrays.get("offset", 0.0)).all(),
        "spread": np.all(spread > 0) and np.isfinite(spread).all(),
    }
    return next((name for name, holds in valid.items() if not holds), None)
