"""Describe each cluster in the data's own units."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, to_device_of, to_host
from gpukmeans.backend.interop import adopt
from gpukmeans.backend.public import public
from gpukmeans.data.kinds.base import Input
from gpukmeans.data.kinds.frames import library_of
from gpukmeans.kernels.choice import choose_kernels
from gpukmeans.metrics.base import Metric
from gpukmeans.model.summaries import Summaries

PIECE_VALUES = 2**21  # measured at once; each piece also costs as much as its clusters' sums
PASSES = 8  # for choosing kernels: array calls take as long as this many assignments
SHOWN_COLUMNS, SHOWN_CLUSTERS = 11, 40


@public
class Profile(dict[str, HostArray]):
    """A table as a dictionary of NumPy columns, which any data frame library takes."""

    def __repr__(self) -> str:
        """Lay the first columns and rows out as text."""
        columns = [
            [
                name,
                *(f"{v:.6g}" if v % 1 else f"{v:.12g}" for v in values[:SHOWN_CLUSTERS].tolist()),
            ]
            for name, values in list(self.items())[:SHOWN_COLUMNS]
        ]
        padded = [[cell.rjust(max(map(len, cells))) for cell in cells] for cells in columns]
        lines = ["  ".join(cells) for cells in zip(*padded, strict=True)]
        k = max(map(len, self.values()), default=0)
        if len(self) > SHOWN_COLUMNS or k > SHOWN_CLUSTERS:
            lines.append(f"[the start of {k} rows and {len(self)} columns]")
        return "\n".join(lines)


def check_profiled(data: Input) -> None:
    """Refuse rows that have no one table."""
    if data.batched:
        raise ValueError(
            "profile cannot describe a batch of problems. "
            "Pass the rows of one problem, as an array or a data frame."
        )


def profile(
    given: Any,
    data: Input,
    labels: Array,
    centers: Array,
    columns: tuple[str, ...] | None,
    metric: Metric,
) -> Any:
    """Return the table of `Clustering.profile`, for the caller's data and its checked form."""
    labels = adopt(labels, "labels")
    centers = to_host(adopt(centers, "centers"))
    k, d = centers.shape
    # The second pass measures from the means, so that an offset costs no digits.
    centers = centers.astype(np.float64)
    means = _summaries(data, labels, centers, metric, centers).means
    found = _summaries(data, labels, means, metric, centers)
    sizes, counts = found.sizes, np.where(found.sizes > 0, found.sizes, np.nan)[:, None]
    means = np.where(counts > 0, found.means, np.nan)
    spreads = np.sqrt(found.scatter / counts)
    middles = means if metric.view.unit else centers  # a direction has no units
    table = Profile(cluster=np.arange(k), size=sizes, share=sizes / sizes.sum())
    for j, name in enumerate(columns or data.columns or [f"x{j}" for j in range(d)]):
        while f"{name}_center" in table:
            name += "_"
        table[f"{name}_center"], table[f"{name}_spread"] = middles[:, j], spreads[:, j]
    library = library_of(given)
    if library is None:
        return table
    module = importlib.import_module(library)
    return (module.table if library == "pyarrow" else module.DataFrame)(dict(table))


def _summaries(
    data: Input, labels: Array, points: HostArray, metric: Metric, centers: HostArray
) -> Summaries:
    """Return the figures of the clusters about these `centers`, measured from (k, d) points."""
    found = Summaries.at(points)
    start = 0
    for rows in data.dense_pieces(PIECE_VALUES):
        rows, stop = rows[None, ...], start + rows.shape[0]
        kernels = choose_kernels("auto", rows, 1, PASSES, data.shape[1])
        own = to_device_of(labels[None, start:stop], rows)
        start = stop
        rows = metric.unwrap(rows, centers, own)
        found, _ = found.absorbed(kernels, rows, None, own)
    return found
