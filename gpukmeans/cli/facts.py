"""What a report says, as plain values. `--json` prints them, and `report` puts them in words."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import gpukmeans as gk
from gpukmeans.backend.arrays import HostArray
from gpukmeans.cli.inputs import Rows
from gpukmeans.cli.outputs import STDOUT
from gpukmeans.cli.printing import Facts
from gpukmeans.cli.tables.reading import name_of

# A cluster is a few outliers if it has this few rows, or this share of them up to a cap,
FEW_ROWS = 3
FEW_SHARE = 0.01
FEW_AT_MOST = 50
SMALLER_BY = 4  # and the average cluster is this many times as large.
PLACES_SHOWN = 5


def of_input(rows: Rows) -> Facts:
    """Return which rows and columns were clustered."""
    n = rows.X.shape[0]
    table = rows.table
    return {
        "files": [name_of(path) for path in rows.paths],
        "n_rows": int(table.is_data.sum()) if table else n,
        "n_rows_clustered": n,
        "n_rows_missing": rows.n_incomplete,
        "missing": rows.policy,
        "missing_by_column": rows.missing,
        "columns": rows.columns,
        "left_out": rows.left_out,
        "is_table": rows.is_table,
        "notes": list(rows.notes),
    }


def of_settings(settings: Mapping[str, Any], result: gk.Clustering) -> Facts:
    """Return what it takes to repeat a fit."""
    return {"scale": result.scale, "metric": result.metric, "seed": settings["random_state"]}


def of_fit(rows: Rows, result: gk.Clustering) -> Facts:
    """Return the clusters and their figures."""
    sizes = result.sizes
    n = int(sizes.sum())
    k = len(sizes)
    few = min(max(FEW_ROWS, min(FEW_SHARE * n, FEW_AT_MOST)), n / k / SMALLER_BY)
    return {
        "n_clusters": k,
        "inertia": result.inertia,
        "sizes": sizes.tolist(),
        "centers": result.centers.tolist(),
        "breaks": None if result.breaks is None else result.breaks.tolist(),
        "n_iter": result.n_iter,
        "converged": result.converged,
        "outlier_clusters": [
            {"cluster": c, "size": int(sizes[c]), "places": _places(rows, result.labels == c)}
            for c in np.flatnonzero((sizes > 0) & (sizes <= few)).tolist()
        ],
    }


def _places(rows: Rows, members: HostArray) -> list[str]:
    first = np.flatnonzero(members)[:PLACES_SHOWN]
    if rows.table is None or rows.used is None:
        return [f"row {row + 1}" for row in first]
    return [rows.table.place(row, briefly=True) for row in rows.used[first]]


def of_selection(selection: gk.Selection) -> Facts:
    """Return each k's scores, and the choice."""
    return {
        "ks": [int(k) for k in selection.ks],
        "inertias": [float(inertia) for inertia in selection.inertia],
        "silhouettes": [None if math.isnan(s) else float(s) for s in selection.silhouette],
        "silhouette_rows": selection.sampled_rows,
        "best_k": selection.best_k,
        "elbow_k": selection.elbow_k,
        "outlier_ks": [int(k) for k in selection.outlier_ks],
    }


def of_outputs(outputs: Mapping[str, str | None]) -> dict[str, str]:
    """Return the file that each flag wrote."""
    return {flag[2:]: path for flag, path in outputs.items() if path and path != STDOUT}
