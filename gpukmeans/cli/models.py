"""`--model`: a model file that also holds the flags that decide what a cell means."""

from __future__ import annotations

import argparse

import numpy as np

import gpukmeans as gk
from gpukmeans import storage


def save(model: gk.Clustering, args: argparse.Namespace) -> None:
    """Write a file that `gk.load` reads like any other."""
    flags = {"na": args.na, "decimal": [args.decimal] if args.decimal else []}
    kept = {flag: np.array(words) for flag, words in flags.items() if words}
    storage.write_model(args.model, model._arrays() | kept)


def recall_flags(args: argparse.Namespace) -> list[str]:
    """Give `args` the flags of the fit that it lacks, and return notes on them."""
    stored, notes = storage.read_model(args.model), []
    if "na" in stored and not args.na:
        args.na = stored["na"].tolist()
        notes.append(f"As in the fit, {','.join(args.na)} is missing (--na= if not).")
    if "decimal" in stored and not args.decimal:
        (args.decimal,) = stored["decimal"].tolist()
        notes.append(f"As in the fit, the decimal mark is {args.decimal!r} (--decimal if not).")
    return notes
