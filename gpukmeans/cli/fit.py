"""`gpukmeans fit`."""

from __future__ import annotations

import argparse
import dataclasses
import functools
from typing import Any

import numpy as np

import gpukmeans as gk
from gpukmeans.cli import facts, inputs, labelled, models, options, outputs, printing, report


def run(args: argparse.Namespace) -> None:
    """Cluster the input, write what the flags ask for, and report."""
    paths = inputs.expand(args.files)
    written = {"--out": args.out, "--model": args.model, "--plot": args.plot}
    outputs.check_paths(written | {"--checkpoint": args.checkpoint}, [*paths, args.init])
    models.check_replaceable(args.model)
    labelled.check_format(args.out)
    settings = options.early_options(args)
    k = args.k
    selection = None
    if k is None and isinstance(settings.get("init"), np.ndarray):
        k = len(settings["init"])
    if args.checkpoint:
        if not isinstance(k, int):
            raise ValueError("--checkpoint resumes a single fit. Give one number with -k.")
        # A new seed would make the next run another fit.
        settings |= {"checkpoint": args.checkpoint, "random_state": args.seed or 0}
    rows = inputs.load(paths, args)
    labelled.check_format(args.out, rows)
    settings |= options.row_options(args, rows)

    if isinstance(k, int):
        options.check_rows_suffice(k, rows)
        with inputs.placing(rows):
            result = gk.fit(rows.X, k, **settings)
    else:
        selection = options.select(k, rows, settings)
        result = selection.best
    model = dataclasses.replace(result, columns=tuple(rows.names) if rows.names else None)
    if args.model:
        models.save(model, rows, args)

    found = facts.of_input(rows) | facts.of_settings(settings, result)
    found |= facts.of_fit(rows, result)
    if selection is None:
        found |= _silhouette(rows, result, settings)
    else:
        found["selection"] = choice = facts.of_selection(selection)
        found["silhouette"] = choice["silhouettes"][choice["ks"].index(choice["best_k"])]
        found["silhouette_rows"] = choice["silhouette_rows"]
    if args.out:
        distances = None if outputs.labels_only(args.out) else result.nearest(rows.X, 1)[1][:, 0]
        found["notes"] += labelled.write(args.out, rows, result.centers, result.labels, distances)
    if args.plot:
        outputs.save_plot(args.plot, [functools.partial(gk.plot.clusters, model, rows.X)])
    found["outputs"] = facts.of_outputs(written)
    outputs.show(
        printing.as_json(found) if args.json else report.of_fit(found, selection), args.out
    )


def _silhouette(
    rows: inputs.Rows, result: gk.Clustering, settings: dict[str, Any]
) -> printing.Facts:
    X = rows.X
    labels = result.labels
    size = options.SILHOUETTE_ROWS
    if rows.table is None:  # the score needs its rows in memory
        rng = np.random.default_rng(settings["random_state"])
        picks = np.sort(rng.choice(len(X), min(len(X), size), replace=False))
        X = X.take(picks)
        labels = labels[picks]
    shared = ("scale", "sample_weight", "random_state", "device", "metric", "kernels")
    given = {name: settings[name] for name in shared if name in settings}
    try:
        score = gk.silhouette_score(X, labels, sample_size=size, **given)
    except ValueError:  # the rows, or those drawn, are all in one cluster or each in its own
        score = None
    return {"silhouette": score, "silhouette_rows": size if len(result.labels) > size else None}
