"""Describe each cluster in the data's own units."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from gpukmeans.arrays import Array, HostArray, as_float64, beside, namespace, to_host
from gpukmeans.inputs.base import Input
from gpukmeans.inputs.frames import library_of
from gpukmeans.inputs.pieces import dense_pieces
from gpukmeans.interop import adopt
from gpukmeans.sources.tallies import cluster_sums, tally

PIECE_ROWS = 1024  # measured at once at least, since each column of a piece costs a call
SHOWN_COLUMNS, SHOWN_CLUSTERS = 11, 40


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
    metric: str,
) -> Any:
    """Return the table of `Clustering.profile`, for the caller's data and its checked form."""
    labels, centers = adopt(labels, "labels"), to_host(adopt(centers, "centers"))
    k, d = centers.shape
    sizes = to_host(tally(labels[None, ...], None, k))[0]
    counts = np.where(sizes > 0, sizes, np.nan)[:, None]
    # Each pass measures from a point amid the cluster, so that an offset costs no digits.
    means = centers + _sums(data, labels, centers, squared=False) / counts
    spreads = np.sqrt(_sums(data, labels, means, squared=True) / counts)
    middles = means if metric == "cosine" else centers.astype(np.float64)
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


def _sums(data: Input, labels: Array, points: HostArray, squared: bool) -> HostArray:
    """Return the (k, d) sums of the rows' differences from their clusters' points."""
    k, d = points.shape
    total, start = np.zeros((d, k)), 0
    for rows in dense_pieces(data, PIECE_ROWS if d < PIECE_ROWS else 1):
        xp, stop = namespace(rows), start + rows.shape[0]
        own = xp.astype(beside(labels[start:stop], rows), xp.int64)
        values = (as_float64(rows) - xp.take(beside(as_float64(points), rows), own, axis=0)).T
        own, start = xp.broadcast_to(own, (d, rows.shape[0])), stop
        if squared or xp is np:
            total += cluster_sums(own, values * values if squared else values, k)
        else:  # a device sums only what is not negative
            total += cluster_sums(own, xp.clip(values, 0.0, None), k)
            total -= cluster_sums(own, xp.clip(-values, 0.0, None), k)
    return total.T
