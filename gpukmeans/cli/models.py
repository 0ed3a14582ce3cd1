"""`--model`: a model file that also says how the fit read its cells, so that `predict` agrees."""

from __future__ import annotations

import argparse
import contextlib
import zipfile
from pathlib import Path

import numpy as np

import gpukmeans as gk
from gpukmeans.cli.inputs import Rows
from gpukmeans.model import storage


def save(model: gk.Clustering, rows: Rows, args: argparse.Namespace) -> None:
    """Write a file that `gk.load` reads like any other."""
    arrays = model._arrays()
    arrays["missing"] = np.array(rows.policy)
    if args.na:
        arrays["na"] = np.array(args.na)
    if rows.table and rows.table.dialect and (args.decimal or rows.decimal == ","):
        arrays["marks"] = np.array([rows.table.dialect.delimiter, rows.decimal])
    storage.write_model(args.model, arrays)


def recall(args: argparse.Namespace) -> list[str]:
    """Add to `args` how the fit read its cells, and return notes on that."""
    stored = storage.read_model(args.model)
    args.marks = tuple(stored["marks"].tolist()) if "marks" in stored else None
    notes = []
    policy = str(stored.get("missing", stored.get("gaps")))  # a model from Python has only its own
    if args.missing is None and policy in ("mean", "partial", "error"):
        args.missing = policy
        notes.append(f"As in the fit, --missing is {args.missing}.")
    if not args.na and "na" in stored:
        args.na = stored["na"].tolist()
        notes.append(f"As in the fit, {','.join(args.na)} is missing (--na= if not).")
    return notes


def check_replaceable(path: str | None) -> None:
    """Refuse a `--model` that names some other file, as when its own name was forgotten."""
    if path is None or not Path(path).is_file() or not Path(path).stat().st_size:
        return
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if f"{storage.VERSION_KEY}.npy" in archive.namelist():
            return
    raise ValueError(
        f"--model {path} would replace a file that is no model. Name another, such as model.npz."
    )
