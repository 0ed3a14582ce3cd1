"""`gpukmeans predict`."""

from __future__ import annotations

import argparse
from dataclasses import replace

import numpy as np

import gpukmeans as gk
from gpukmeans.cli import facts, inputs, labelled, models, outliers, outputs, printing, report
from gpukmeans.cli.messages import complain
from gpukmeans.model.drift import drift_message


def run(args: argparse.Namespace) -> None:
    """Label the input with a saved model, and report."""
    out = args.out or (None if args.json else outputs.STDOUT)
    if args.files and args.files[-1].endswith(".npz") and not args.model.endswith(".npz"):
        raise ValueError(f"The model comes first: gpukmeans predict {args.files[-1]} {args.model}")
    model = gk.load(args.model)
    if model.centers.ndim != 2:
        raise ValueError(f"{args.model} holds a batch of models. Use it from Python.")
    paths = inputs.expand(args.files)
    outputs.check_paths({"--out": out}, [*paths, args.model])
    labelled.check_format(out, args.keep)
    recalled = models.recall(args)
    rows = inputs.load(paths, args, model)
    rows.notes.extend(recalled)
    kept = labelled.kept_columns(out, args.keep, rows)

    labels = np.zeros(0, np.int32)
    distances = np.zeros(0)
    drift = None
    if rows.X.shape[0]:  # every row may lack a value
        with inputs.placing(rows):
            drift = drift_message(model._usual, model._as_input(rows.X), rows.columns)
            model = replace(model, _usual=None)  # so that it is said once, in the command's words
            labels, distances = outliers.labels_and_distances(model, rows.X, args.device)
    k = len(model.centers)
    measured = distances[labels >= 0]
    found: printing.Facts = facts.of_input(rows) | {
        "scale": model.scale,
        "metric": model.metric,
        "n_clusters": k,
        "sizes": np.bincount(labels[labels >= 0], minlength=k).tolist(),
        "centers": model.centers.tolist(),
        "drift": drift and f"The input {drift}",
        "mean_distance": float(measured.mean(dtype=np.float64)) if len(measured) else None,
        "outputs": facts.of_outputs({"--out": out}),
    }
    found |= facts.of_unlabelled(rows, model, labels, distances)
    if out:
        found["notes"] += labelled.write(out, rows, kept, model.centers, labels, distances)
    if found["drift"]:
        complain("warning", found["drift"])
    outputs.show(printing.as_json(found) if args.json else report.of_prediction(found), out)
