"""`--model`: a model file that also says how the fit read its cells, so that `predict` agrees."""

from __future__ import annotations

import argparse

import numpy as np

import gpukmeans as gk
from gpukmeans import storage
from gpukmeans.cli.inputs import Rows


def save(model: gk.Clustering, rows: Rows, args: argparse.Namespace) -> None:
    """Write a file that `gk.load` reads like any other."""
    arrays = model._arrays()
    if args.na:
        arrays["na"] = np.array(args.na)
    if rows.table and rows.table.dialect and (args.decimal or rows.decimal == ","):
        arrays["marks"] = np.array([rows.table.dialect.delimiter, rows.decimal])
    storage.write_model(args.model, arrays)


def recall(args: argparse.Namespace) -> list[str]:
    """Add to `args` how the fit read its cells, and return notes on that."""
    stored = storage.read_model(args.model)
    args.marks = tuple(stored["marks"].tolist()) if "marks" in stored else None
    if args.na or "na" not in stored:
        return []
    args.na = stored["na"].tolist()
    return [f"As in the fit, {','.join(args.na)} is missing (--na= if not)."]
