"""`gpukmeans fit`."""

from __future__ import annotations

import argparse
import dataclasses
import functools
from typing import Any

import numpy as np

import gpukmeans as gk
from gpukmeans.cli import (
    describing,
    facts,
    inputs,
    labelled,
    models,
    numbering,
    options,
    outliers,
    outputs,
    printing,
    report,
)


def run(args: argparse.Namespace) -> None:
    """Cluster the input, write what the flags ask for, and report."""
    paths = inputs.expand(args.files)
    written = {"--out": args.out, "--model": args.model, "--plot": args.plot}
    written["--plot-profile"] = args.plot_profile
    outputs.check_paths(written | {"--checkpoint": args.checkpoint}, [*paths, args.init])
    models.check_replaceable(args.model)
    labelled.check_format(args.out, args.keep)
    fit = options.method(args)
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
    kept = labelled.kept_columns(args.out, args.keep, rows)
    if args.plot_profile and not rows.is_table:
        raise ValueError("--plot-profile describes a table's columns, not vectors. Use --plot.")
    settings |= options.row_options(args, rows)

    if isinstance(k, int):
        options.check_rows_suffice(k, rows)
        with inputs.placing(rows):
            result = fit(rows.features, k, **settings)
    else:
        selection = options.select(k, rows, settings)
        result = selection.best
    if numbering.is_free(settings, args.method, result):
        result = numbering.from_largest(result, rows.X)
    model = dataclasses.replace(result, columns=rows.model_columns)
    if args.model:
        models.save(model, rows, args)

    found = facts.of_input(rows) | facts.of_settings(settings, result)
    found |= facts.of_fit(rows, result)
    segments = describing.segments_of(model, rows, args)
    found |= describing.facts_of(segments)
    if selection is None:
        found |= _silhouette(rows, result, settings)
    else:
        found["selection"] = choice = facts.of_selection(selection)
        found["silhouette"] = choice["silhouettes"][choice["ks"].index(choice["best_k"])]
        found["silhouette_rows"] = choice["silhouette_rows"]
    distances = None
    if result.trim or (args.out and not outputs.labels_only(args.out)):
        if result.prices is None:
            distances = outliers.labels_and_distances(result, rows.X)[1]
        else:
            distances = outliers.own_distances(result, rows.X)
    found |= facts.of_unlabelled(rows, result, result.labels, distances)
    if args.out:
        found["notes"] += labelled.write(
            args.out, rows, kept, result.centers, result.labels, distances
        )
    if args.plot:
        outputs.save_plot(args.plot, [functools.partial(gk.plot.clusters, model, rows.X)])
    if args.plot_profile:
        chart = gk.plot.profiles
        draw = functools.partial(chart.draw_segments, segments)
        outputs.save_plot(args.plot_profile, [draw], chart.figure_size(segments))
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
    if (labels < 0).any():
        kept = np.flatnonzero(labels >= 0)
        X = X[kept]
        labels = labels[kept]
        given["sample_weight"] = None if rows.weights is None else rows.weights[kept]
    if result.missing == "partial":  # two rows may share no column
        X = np.where(np.isnan(X), result.centers[labels], X)
    elif result.missing == "mean":
        given["missing"] = "mean"
    try:
        score = gk.silhouette_score(
            dataclasses.replace(rows, X=X).features, labels, sample_size=size, **given
        )
    except ValueError:  # the rows, or those drawn, are all in one cluster or each in its own
        score = None
    return {"silhouette": score, "silhouette_rows": size if len(result.labels) > size else None}
