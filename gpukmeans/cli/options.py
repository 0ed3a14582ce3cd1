"""From flags to the arguments of `fit` and `choose_k`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import gpukmeans as gk
from gpukmeans.backend.devices import choose_gpu
from gpukmeans.cli.inputs import Rows, placing
from gpukmeans.cli.outputs import new_seed
from gpukmeans.methods.choose_k import USUAL_KS

SILHOUETTE_ROWS = 10_000  # beyond which it is estimated, since it takes time in their square

_PASSED = ["device", "metric", "n_init", "refine", "max_iter", "tol", "stop", "empty", "kernels"]
_PASSED += ["memory_limit", "progress", "strategy", "trim", "min_size", "max_size"]
_LLOYD_ONLY = ["refine", "stop", "empty", "checkpoint", "trim", "verbose"]
_LIMITS = ["equal", "min_size", "max_size"]


def method(args: argparse.Namespace) -> Callable[..., gk.Clustering]:
    """Return the function that the flags ask for, or refuse those that it cannot follow."""
    limits = _given(args, _LIMITS)
    if args.method == "hierarchical":
        _check_alone(
            args, "--method hierarchical", [*_LLOYD_ONLY, *_LIMITS, "init", "n_init", "tol"]
        )
        return gk.fit_hierarchical
    if args.strategy is not None:
        raise ValueError("--strategy belongs to --method hierarchical. Add that, or drop it.")
    if limits:
        others = _LIMITS[1:] if args.equal else []
        _check_alone(args, limits[0], [*_LLOYD_ONLY, *others, "memory_limit"])
        return gk.fit_balanced
    return gk.fit


def _given(args: argparse.Namespace, names: list[str]) -> list[str]:
    """Return the flags among these that were passed."""
    values = vars(args) | {"verbose": args.verbose or None}
    return ["--" + name.replace("_", "-") for name in names if values[name] is not None]


def _check_alone(args: argparse.Namespace, flag: str, others: list[str]) -> None:
    if not isinstance(args.k, int):
        raise ValueError(f"{flag} does not choose k. Give one number with -k.")
    for other in _given(args, others):
        raise ValueError(f"{other} cannot be used with {flag}. Drop one of them.")


def early_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the arguments that do not depend on the rows, so that a bad one fails at once."""
    choose_gpu(args.device, None)
    options = {
        name: value for name, value in vars(args).items() if name in _PASSED and value is not None
    }
    options["random_state"] = new_seed(args.seed)
    if args.init is not None:
        options["init"] = _init(args.init)
    if args.verbose:
        options |= {"callback": _trace, "progress": False}
    return options


def row_options(args: argparse.Namespace, rows: Rows) -> dict[str, Any]:
    """Return the arguments that depend on the rows."""
    on_sphere = rows.are_places or args.metric == "haversine"
    usual = "zscore" if rows.is_table and not on_sphere else None
    scale = {"auto": usual, "none": None}.get(args.scale, args.scale)
    options = {"scale": scale, "sample_weight": rows.weights, "missing": rows.gaps}
    return options | {"metric": "haversine"} if on_sphere else options


def check_rows_suffice(k: int, rows: Rows) -> None:
    """Refuse more clusters than rows."""
    n = rows.X.shape[0]
    if k > n:
        skipped = " without a missing value (see --missing)" if rows.n_incomplete else ""
        raise ValueError(f"-k {k} is more than the {n:,} rows{skipped}. Lower -k.")


def select(ks: Sequence[int] | None, rows: Rows, options: dict[str, Any]) -> gk.Selection:
    """Return the `Selection` among `ks`, or among the usual ones that the rows allow."""
    if not isinstance(options.get("init", ""), str):
        raise ValueError("--init gives centres, which fixes k. Use fit without -k.")
    if ks is None:
        most = min(rows.X.shape[0] - 1, _count_distinct(rows, USUAL_KS[-1]))
        # Only the library's own default grows by the centres that outliers take.
        ks = USUAL_KS if most >= USUAL_KS[-1] else [k for k in USUAL_KS if k <= most]
        if not ks:
            raise ValueError("There are too few distinct rows to choose k. Give it with -k.")
    check_rows_suffice(ks[-1], rows)
    untraced = {name: value for name, value in options.items() if name != "callback"}
    selection: gk.Selection
    with placing(rows):
        selection = gk.choose_k(rows.features, ks, silhouette_rows=SILHOUETTE_ROWS, **untraced)
    if "callback" in options:  # `choose_k` takes none, and its best is this very fit
        print(f"k = {selection.best_k}:", file=sys.stderr)
        gk.fit(rows.features, selection.best_k, **options)
    return selection


def _count_distinct(rows: Rows, enough: int) -> int:
    """Count distinct rows, up to `enough`."""
    if not isinstance(rows.X, np.ndarray):
        return enough
    X = rows.X if rows.weights is None else rows.X[rows.weights > 0]
    if len(np.unique(X[: 10 * enough], axis=0)) >= enough:
        return enough
    count = 0
    while len(X) and count < enough:
        X = X[np.not_equal(X, X[0]).any(axis=1)]
        count = count + 1
    return count


def _init(value: str) -> Any:
    if value.lower().endswith(".npy"):
        return np.load(value)
    return gk.load(value).centers if Path(value).suffix else value


def _trace(step: gk.Iteration) -> None:
    print(
        f"iteration {step.iteration}: inertia {step.inertia:.6g}, shift {step.shift:.3g}, "
        f"{step.moved:,} rows moved",
        file=sys.stderr,
    )
