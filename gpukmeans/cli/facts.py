"""What a report says, as plain values. `--json` prints them, and `report` puts them in words."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import gpukmeans as gk
from gpukmeans.backend.arrays import HostArray
from gpukmeans.cli.inputs import Rows
from gpukmeans.cli.outliers import lone_clusters, small_clusters
from gpukmeans.cli.outputs import STDOUT
from gpukmeans.cli.printing import Facts
from gpukmeans.cli.tables.reading import name_of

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
        "categories": {category.name: list(category.values) for category in rows.categories},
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
    lone = lone_clusters(sizes)
    limited = result.prices is not None
    small = small_clusters(sizes) & (not limited)
    loads = None
    if limited and rows.weights is not None:
        loads = np.bincount(result.labels + 1, rows.weights, len(sizes) + 1)[1:].tolist()
    members = np.flatnonzero(small[result.labels] & (result.labels >= 0))
    members = members[np.argsort(result.labels[members], kind="stable")]
    outliers = zip(
        np.flatnonzero(small).tolist(), np.split(members, sizes[small].cumsum()), strict=False
    )
    return {
        "n_clusters": len(sizes),
        "inertia": result.inertia,
        "sizes": sizes.tolist(),
        "loads": loads,
        "centers": result.centers.tolist(),
        "breaks": None if result.breaks is None else result.breaks.tolist(),
        "n_iter": result.n_iter,
        "converged": result.converged,
        "outlier_clusters": [
            {
                "cluster": c,
                "size": int(sizes[c]),
                "lone": bool(lone[c]),
                "places": _places(rows, own),
            }
            for c, own in outliers
        ],
    }


def of_unlabelled(
    rows: Rows, model: gk.Clustering, labels: HostArray, distances: HostArray | None
) -> Facts:
    """Return what the model left out. A trimmed row, unlike a skipped one, has a distance."""
    unlabelled = labels < 0
    trimmed = unlabelled & (distances is not None and ~np.isnan(distances))
    found: Facts = {"n_rows_clustered": int(np.count_nonzero(~unlabelled)), "trimmed": None}
    if rows.table is None:  # nothing else has looked at streamed rows
        found["n_rows_missing"] = int(np.count_nonzero(unlabelled & ~trimmed))
    if model.radius is not None:
        size = int(np.count_nonzero(trimmed))
        found["trimmed"] = {"size": size, "radius": model.radius, "places": _places(rows, trimmed)}
    return found


def _places(rows: Rows, members: HostArray) -> list[str]:
    first = members[:PLACES_SHOWN]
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
        "shows_clusters": selection.shows_clusters,
        "outlier_ks": [int(k) for k in selection.outlier_ks],
    }


def of_outputs(outputs: Mapping[str, str | None]) -> dict[str, str]:
    """Return the file that each flag wrote."""
    return {flag[2:]: path for flag, path in outputs.items() if path and path != STDOUT}
