"""`--out`: the input with each row's cluster and distance."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.backend.files import replacing
from gpukmeans.cli.inputs import Rows
from gpukmeans.cli.outputs import labels_only
from gpukmeans.cli.tables import reading, writing
from gpukmeans.cli.tables.table import Table, array_table

NO_CLUSTER = -1  # in a .npy file, which cannot leave a value empty


def check_format(path: str | None, rows: Rows | None = None) -> None:
    """Refuse a name that gives no format, and once they are known, `rows` that do not fit it."""
    if path is None or labels_only(path):
        return
    if writing.format_of(path) == ".xlsx" and rows is not None:
        writing.check_fits_sheet(path, rows.table or _without_vectors(rows))


def write(
    path: str, rows: Rows, centers: HostArray, labels: HostArray, distances: HostArray | None
) -> list[str]:
    """Write `path`, and return notes for the report. `labels_only` needs no distances."""
    if distances is None or labels_only(path):
        if rows.table is not None:
            everyone = np.full(rows.table.cells.height, NO_CLUSTER, np.int32)
            everyone[rows.used] = labels
            labels = everyone
        with replacing(path) as file:
            np.save(file, labels)
        return []

    def clusters() -> Any:
        return writing.summary(
            np.bincount(labels[labels >= 0], minlength=len(centers)), centers, rows.columns
        )

    if rows.table is not None:
        added = writing.results(labels, distances, rows.used, rows.table.cells.height)
        return writing.write_table(path, rows.table, added, clusters, rows.decimal)
    added = writing.results(labels, distances)
    if rows.names and writing.format_of(path) == ".parquet":
        return writing.extend_parquet(path, rows.paths, added)
    notes = writing.write_table(path, _without_vectors(rows), added, clusters)
    return [*notes, "The streamed vectors are not copied to --out."]


def _without_vectors(rows: Rows) -> Table:
    """Return what tells streamed rows apart: their numbers, or a Parquet file's other columns."""
    if rows.left_out:
        return reading.parquet_part(rows.paths, columns=list(rows.left_out))
    return array_table(np.arange(rows.X.shape[0])[:, None], "the rows", ["row"])
