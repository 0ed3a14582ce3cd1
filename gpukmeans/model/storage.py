"""The model file, a NumPy .npz archive with a version and no pickled objects, and label files."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.backend.files import PathLike, check_writable, open_archive, replacing
from gpukmeans.data.categories import categories_of, with_categories
from gpukmeans.data.gaps import MISSING
from gpukmeans.data.scaling import SCALES
from gpukmeans.data.validation import MOST_TRIMMED
from gpukmeans.kernels.views import FIGURES
from gpukmeans.metrics import NAMES, metric_named

FORMAT_VERSION = 3  # the earlier formats lack only arrays that are optional
VERSION_KEY = "gpukmeans_format"
PER_CLUSTER = {"centers", "sizes", "medoids", "prices"}  # whose first axis is the clusters'
OPTIONAL = {"labels", "medoids", "prices", "usual", "trim", "max_cost", *FIGURES}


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
        "usual": (("float64",), [2, d]),
        "prices": (("float64",), [k]),
        "offset": (("float64",), [d]),
        "spread": (("float64",), [d]),
        "fill": (("float64",), [d]),
        "powers": (("float64",), [d]),
        "gap_marks": (("float64",), []),
        "trim": (("float64",), []),
        "max_cost": (("float64",), []),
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
    scaled = "spread" in arrays
    if str(arrays.get("metric", "euclidean")) not in NAMES:
        return "metric"
    metric = metric_named(str(arrays.get("metric", "euclidean")))
    try:
        metric.check_columns(d, None)
        if not scaled:
            metric.check_centers(centers, "centers")
    except ValueError:
        return "centers"
    usual = arrays.get("usual", np.zeros((2, d)))
    medoids = arrays.get("medoids", np.full(1, -1))
    prices = arrays.get("prices")
    least = -1 if {"gaps", "trim"} & set(arrays) else 0
    valid = {
        "centers": np.isfinite(centers).all(),
        "labels": labels.size and labels.min() >= least and labels.max() < k,
        "medoids": not metric.takes_distances or 0 <= medoids.min() <= medoids.max() < d,
        "usual": np.isfinite(usual).all() and np.all(np.diff(usual, axis=-2) >= 0),
        "columns": isinstance(columns, np.ndarray)
        and (columns.dtype.kind, columns.shape) == ("U", (d,)),
        "prices": prices is None
        or (metric.distance.squared and 0 <= prices.min() <= prices.max() < np.inf),
    }
    valid |= _column_step_checks(arrays)
    fault = next((name for name, holds in valid.items() if not holds), None)
    return fault or (None if _categories_fit(arrays) else "categories")


def _column_step_checks(arrays: dict[str, HostArray]) -> dict[str, Any]:
    """Return whether each array of the scaling, the gaps and the trimming fits the others."""
    scale = str(arrays["scale"]) if "scale" in arrays else None
    missing = str(arrays.get("gaps", "error"))
    scaled = scale is not None or missing == "partial"
    wanted = {
        "offset": scaled,
        "spread": scaled,
        "fill": missing != "error",
        "powers": scale == "power",
        "gap_marks": missing == "partial",
        "max_cost": "trim" in arrays,
    }
    valid: dict[str, Any] = {
        "scale": scale in SCALES or (scale is None and (scaled or "spread" not in arrays)),
        "gaps": missing in MISSING,
        "trim": np.all((arrays.get("trim", 0.1) > 0) & (arrays.get("trim", 0.1) <= MOST_TRIMMED)),
    }
    for name, needed in wanted.items():
        values = arrays.get(name, np.ones(1))
        signs = {"spread": values > 0, "gap_marks": values > 0, "max_cost": values >= 0}
        valid[name] = (name in arrays) == needed and np.all(
            np.isfinite(values) & signs.get(name, True)
        )
    return valid


def _categories_fit(arrays: dict[str, HostArray]) -> bool:
    """Return whether any categories lie in order among the columns, and match their names."""
    held = [arrays.get(name) for name in ("categories", "category_spans")]
    if all(array is None for array in held):
        return True
    names, spans = map(np.asarray, held)
    layout = names.dtype.kind, names.ndim, spans.dtype.name, spans.shape
    if "columns" not in arrays or layout != ("U", 1, "int64", (names.size, 2)):
        return False
    columns = arrays["columns"].tolist()
    steps = np.diff([0, *spans.reshape(-1).tolist(), len(columns)])
    if (steps < 0).any() or not steps[1::2].all():
        return False
    return all(
        c.columns == columns[c.span] for c in categories_of(with_categories(columns, arrays))
    )
