"""`gpukmeans predict`."""

from __future__ import annotations

import argparse

import numpy as np

import gpukmeans as gk
from gpukmeans.cli import facts, inputs, labelled, models, outputs, printing, report


def run(args: argparse.Namespace) -> None:
    """Label the input with a saved model, and report."""
    out = args.out = args.out or (None if args.json else outputs.STDOUT)
    if args.files and args.files[-1].endswith(".npz") and not args.model.endswith(".npz"):
        raise ValueError(f"The model comes first: gpukmeans predict {args.files[-1]} {args.model}")
    model = gk.load(args.model)
    if model.centers.ndim != 2:
        raise ValueError(f"{args.model} holds a batch of models. Use it from Python.")
    paths = inputs.expand(args.files)
    outputs.check_paths({"--out": out}, [*paths, args.model])
    labelled.check_format(out)
    recalled = models.recall(args)
    rows = inputs.load(paths, args, model)
    rows.notes.extend(recalled)
    labelled.check_format(out, rows)

    labels = np.zeros(0, np.int32)
    distances = np.zeros(0)
    if rows.X.shape[0]:  # every row may lack a value
        with inputs.placing(rows):
            labels, distances = (a[:, 0] for a in model.nearest(rows.X, 1, device=args.device))
    k = len(model.centers)
    found: printing.Facts = facts.of_input(rows) | {
        "scale": model.scale,
        "metric": model.metric,
        "n_clusters": k,
        "sizes": np.bincount(labels, minlength=k).tolist(),
        "centers": model.centers.tolist(),
        "mean_distance": float(distances.mean(dtype=np.float64)) if len(labels) else None,
        "outputs": facts.of_outputs({"--out": out}),
    }
    if out:
        found["notes"] += labelled.write(out, rows, model.centers, labels, distances)
    outputs.show(printing.as_json(found) if args.json else report.of_prediction(found), out)
