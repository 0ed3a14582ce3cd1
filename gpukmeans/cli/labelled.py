"""`--out`: the input with each row's cluster and distance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from gpukmeans.backend.arrays import HostArray
from gpukmeans.backend.files import replacing
from gpukmeans.cli.inputs import Rows
from gpukmeans.cli.outputs import labels_only
from gpukmeans.cli.tables import features, reading, writing
from gpukmeans.cli.tables.table import Table, array_table, source_column

NO_CLUSTER = -1  # in a .npy file, which cannot leave a value empty


def check_format(path: str | None, keep: Sequence[str]) -> None:
    """Refuse a name that gives no format, and a `--keep` that has nowhere to go."""
    if path is not None and not labels_only(path):
        writing.format_of(path)
    elif keep:
        raise ValueError(
            "--keep chooses the columns of --out. Name a table there, such as out.csv."
        )


def kept_columns(path: str | None, keep: Sequence[str], rows: Rows) -> list[str]:
    """Return the input's columns that go to `path`, or refuse them if they do not fit it."""
    if path is None or labels_only(path):
        return []
    suffix = writing.format_of(path)
    layout = _layout(rows)
    vectors = _vectors(rows, layout)
    kept = [name for name in layout.cells.columns if name not in vectors]
    if keep:
        kept = features.find_columns(layout, keep, "--keep")
    if (
        rows.table is None
        and vectors.intersection(kept)
        and not (rows.names and suffix == ".parquet")
    ):
        raise ValueError(
            "--keep names streamed vectors, which are copied only from Parquet to Parquet. "
            "Leave them out, or raise --memory-limit."
        )
    if suffix == ".xlsx":
        writing.check_fits_sheet(path, _only(rows, kept))
    return kept


def write(
    path: str,
    rows: Rows,
    kept: list[str],
    centers: HostArray,
    labels: HostArray,
    distances: HostArray | None,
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

    notes = []
    if _vectors(rows, _layout(rows)).difference(kept):
        notes.append("The vectors are not copied to --out. --keep '*' keeps every column.")
    if rows.table is not None:
        added = writing.results(labels, distances, rows.used, rows.table.cells.height)
    else:
        added = writing.results(labels, distances)
        if kept and writing.format_of(path) == ".parquet":
            return notes + writing.extend_parquet(path, rows.paths, kept, added)
    return notes + writing.write_table(path, _only(rows, kept), added, clusters, rows.decimal)


def _layout(rows: Rows) -> Table:
    """Return a table that has the input's columns, if not its rows."""
    if rows.names is None:
        return array_table(np.zeros((1, rows.X.shape[1])), rows.paths[0])
    return rows.table or reading.parquet_part(rows.paths, n_rows=1)


def _vectors(rows: Rows, layout: Table) -> set[str]:
    """Return the columns that hold an array's features, the clustered vectors, or other such."""
    schema = layout.cells.schema
    found = {
        name
        for name, dtype in schema.items()
        if isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_float()
    }
    if not rows.is_table and features.are_positions(rows.columns):
        found.update(rows.columns)
    found.update(source_column(name) for name in rows.columns if name not in schema)
    return found.intersection(schema)


def _only(rows: Rows, kept: list[str]) -> Table:
    """Return the `kept` columns, or if there is none, the rows' numbers from 0."""
    table = rows.table
    if not kept:
        n = rows.X.shape[0] if table is None else table.cells.height
        return array_table(np.arange(n)[:, None], "the rows", ["row"])
    if table is None:
        return reading.parquet_part(rows.paths, columns=kept)
    places = [table.cells.get_column_index(name) for name in kept]
    header = table.header and [table.header[place] for place in places]
    return replace(table, cells=table.cells[:, places], header=header)
