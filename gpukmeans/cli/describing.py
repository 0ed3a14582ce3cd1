"""What sets each cluster apart: in a table's features, and in its columns of a few values."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

import gpukmeans as gk
from gpukmeans.backend.arrays import HostArray
from gpukmeans.cli import inputs
from gpukmeans.cli.printing import Facts
from gpukmeans.cli.tables import numbers, reading
from gpukmeans.cli.tables.columns import FLAGS, TEXT, Columns
from gpukmeans.cli.tables.table import Hints, Table
from gpukmeans.data.categories import MOST_VALUES
from gpukmeans.model.descriptions import descriptions
from gpukmeans.model.segments import Segments, Values, measure_segments

LONGEST_VALUE = 60  # letters; longer text is prose, and would drown a description


def segments_of(model: gk.Clustering, rows: inputs.Rows, args: argparse.Namespace) -> Segments:
    """Return the fitted clusters with the columns that can describe them. A vector's cannot."""
    labels = model.labels
    k = len(model.sizes)
    found = Segments.of(labels, rows.weights, k)
    if rows.is_table:
        data = model._as_input(rows.X)
        names = model.columns or rows.columns
        centers = model.centers.astype(np.float64)
        found = measure_segments(data, names, labels, rows.weights, centers, model._setup)
    others = (_values(cells, labels, rows.weights, k) for cells in _categories(rows, args))
    return replace(found, columns=found.columns + tuple(others))


def facts_of(segments: Segments) -> Facts:
    """Return each cluster's description, if anything describes them, and its commonest values."""
    commonest = {
        column.name: [
            {"value": column.values[top], "share": float(shares[top])} if shares[top] > 0 else None
            for top, shares in zip(column.top[:-1], column.shares, strict=False)
        ]
        for column in segments.columns
        if isinstance(column, Values)
    }
    lines = descriptions(segments) if segments.columns else None
    return {"descriptions": lines, "commonest_values": commonest}


def _categories(rows: inputs.Rows, args: argparse.Namespace) -> Iterator[pl.Series]:
    """Yield the clustered rows' text in each column that is no feature, and has a few values."""
    if not rows.left_out:
        return
    hints = inputs.hints_of(args)
    names = list(rows.left_out)
    table = rows.table
    if table is None:  # the first rows rule out the columns that are too large to load
        head = reading.parquet_part(rows.paths, names, inputs.HEAD_ROWS)
        names = [cells.name for cells in _few_valued(head, names, hints)]
        table = reading.parquet_part(rows.paths, names) if names else head
    for cells in _few_valued(table, names, hints):
        yield cells if rows.used is None else cells.gather(rows.used)


def _few_valued(table: Table, names: list[str], hints: Hints) -> Iterator[pl.Series]:
    columns = Columns(table, hints)
    for name in names:
        cells = table.cells[name]
        if cells.dtype.is_nested() or cells.dtype == pl.Binary:
            continue
        if cells.head(inputs.HEAD_ROWS).n_unique() > 2 * MOST_VALUES:  # which spares reading it all
            continue
        if columns.kind(name) not in (TEXT, FLAGS):
            continue
        cells = numbers.present(cells.cast(pl.String), hints.na).alias(name)
        distinct = cells.drop_nulls().unique()
        short = (distinct.str.len_chars() <= LONGEST_VALUE).all()
        if short and 1 < len(distinct) <= min(MOST_VALUES, cells.count() / 2):
            yield cells


def _values(cells: pl.Series, labels: HostArray, weights: HostArray | None, k: int) -> Values:
    values = cells.drop_nulls().unique().sort().to_list() or [""]
    codes = cells.cast(pl.Enum(values)).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
    known = (codes >= 0) & (labels >= 0)
    places = codes[known] * k + labels[known]
    totals = np.bincount(places, None if weights is None else weights[known], len(values) * k)
    return Values.counted(cells.name, values, totals.reshape(-1, k).T)
