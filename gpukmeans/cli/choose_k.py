"""`gpukmeans choose-k`."""

from __future__ import annotations

import argparse
import functools

import gpukmeans as gk
from gpukmeans.cli import facts, inputs, options, outputs, printing, report


def run(args: argparse.Namespace) -> None:
    """Fit each k, and report the scores."""
    if isinstance(args.k, int):
        raise ValueError(
            f"-k {args.k} leaves nothing to compare. Give a range, as -k 2-{max(3, args.k)}."
        )
    paths = inputs.expand(args.files)
    outputs.check_paths({"--plot": args.plot}, [*paths, args.init])
    settings = options.early_options(args)
    rows = inputs.load(paths, args)
    settings |= options.row_options(args, rows)
    selection = options.select(args.k, rows, settings)
    if args.plot:
        curves = (gk.plot.elbow, gk.plot.silhouette_by_k)
        outputs.save_plot(args.plot, [functools.partial(curve, selection) for curve in curves])
    found = facts.of_input(rows) | facts.of_settings(settings, selection.best)
    found |= facts.of_selection(selection) | {"outputs": facts.of_outputs({"--plot": args.plot})}
    outputs.show(printing.as_json(found) if args.json else report.of_choice(found, selection))
