"""`gpukmeans quantize`."""

from __future__ import annotations

import argparse

import numpy as np

import gpukmeans as gk
from gpukmeans.backend.arrays import HostArray
from gpukmeans.backend.wording import counted
from gpukmeans.cli import outputs, printing
from gpukmeans.images.pixels import to_8_bits


def run(args: argparse.Namespace) -> None:
    """Find an image's palette, save the image in it, and report."""
    if args.out is not None and not args.out.lower().endswith(".png"):
        raise ValueError(f"--out {args.out}: the result is a palette PNG, so end the name in .png.")
    outputs.check_paths({"--out": args.out}, [args.image])
    seed = outputs.new_seed(args.seed)
    result = gk.quantize(args.image, args.colors, random_state=seed, device=args.device)
    if args.out:
        result.save(args.out)
    palette = result.palette.reshape(len(result.palette), -1)
    sizes = np.bincount(result.indices.reshape(-1), minlength=len(palette))
    height, width = result.indices.shape
    found = {
        "file": args.image,
        "width": width,
        "height": height,
        "n_colors": len(palette),
        "palette": palette.tolist(),
        "sizes": sizes.tolist(),
        "seed": seed,
        "outputs": {"out": args.out} if args.out else {},
    }
    if args.json:
        print(printing.as_json(found))
        return
    rows = [["index", "colour", "share"]] + [
        [str(i), _hex(palette[i]), f"{sizes[i] / sizes.sum():.1%}"]
        for i in np.argsort(-sizes, kind="stable")[: printing.MOST_CLUSTERS]
    ]
    about = [
        ("Input", f"{args.image}: {width:,} x {height:,} pixels"),
        ("Palette", counted(len(palette), "colour") + ", the commonest first"),
        ("Seed", str(seed)),
    ]
    print(
        printing.paragraphs(printing.labelled(about), printing.grid(rows), printing.written(found))
    )


def _hex(colour: HostArray) -> str:
    levels = to_8_bits(colour)
    return "#" + bytes(levels if len(levels) > 2 else levels[[0, 0, 0, 1][: len(levels) + 2]]).hex()
