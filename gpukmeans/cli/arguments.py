"""The subcommands and their flags."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from gpukmeans import __version__, metrics
from gpukmeans.cli.printing import printable

EXAMPLE = """example:
  gpukmeans fit customers.csv -k 4 --seed 0 --out labelled.csv --plot clusters.png --model model.npz
  gpukmeans predict model.npz new.csv --out new_labelled.csv"""

_DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|"}
_DELIMITERS |= {"space": " ", "whitespace": " "}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"gpukmeans: error: {printable(message)}. See {self.prog} --help.\n")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Return the arguments. Each subcommand is the `run` of the module of its name."""
    parser = _build_parser()
    args, rest = parser.parse_known_args(argv)
    unknown = [word for word in rest if "files" not in args or re.match("-.", word)]
    if unknown:
        parser.prog += f" {args.command}"
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if rest:  # argparse does not take files that follow a flag
        args.files = [*args.files, *rest]
    return args


def _build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "gpukmeans",
        description="K-means clustering of tables, arrays and images.",
        epilog=EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(weights=None, keep=[], marks=None)  # which not every command has
    parser.add_argument("--version", action="version", version=f"gpukmeans {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
        sub.add_argument("--json", action="store_true", help="print the report as JSON")
        return sub

    fit = command("fit", "cluster the rows of a table or an array")
    _add_k(fit, "a number, or values to choose among, as 2-20 or 4,8,16 (default: auto, 2-10)")
    _add_out(fit, "")
    fit.add_argument("--model", metavar="FILE", help="save the model for predict, as .npz")
    fit.add_argument("--plot", metavar="FILE", help="draw the clusters, as .png, .svg or .pdf")
    fit.add_argument(
        "--plot-profile", metavar="FILE", help="draw what sets each cluster apart, likewise"
    )
    fit.add_argument(
        "--checkpoint", metavar="FILE", help="save progress there, and resume from it if it exists"
    )
    fit.add_argument(
        "--method",
        choices=("lloyd", "hierarchical"),
        default="lloyd",
        help="hierarchical finds thousands of clusters far sooner, at a higher inertia",
    )
    fit.add_argument(
        "--strategy",
        choices=("inertia", "size"),
        help="what --method hierarchical aims at: the lowest inertia (default), or even sizes",
    )
    add = fit.add_argument_group("limits on size, or with --weights on load").add_argument
    add("--equal", action="store_true", default=None, help="make all clusters equally large")
    add("--min-size", type=_sizes, metavar="N", help="one number, or one a cluster as 10,20,30")
    add("--max-size", type=_sizes, metavar="N", help="likewise")
    _add_input(fit)
    _add_fitting(fit)

    predict = command("predict", "assign new rows to the clusters of a saved model")
    predict.add_argument("model", metavar="MODEL", help="a file from fit --model")
    _add_out(predict, " (the default, unless --json)")
    _add_device(predict)
    _add_input(predict)

    choose = command("choose-k", "compare numbers of clusters by inertia and silhouette")
    _add_k(choose, "the values to compare, as 2-20 or 4,8,16 (default: 2-10)")
    choose.add_argument("--plot", metavar="FILE", help="draw both curves, as .png, .svg or .pdf")
    _add_input(choose)
    _add_fitting(choose)

    quantize = command("quantize", "reduce an image to a few colours")
    quantize.add_argument("image", metavar="IMAGE")
    quantize.add_argument(
        "-k", "--colors", type=_count, default=16, metavar="K", help="default: 16"
    )
    quantize.add_argument("-o", "--out", metavar="FILE", help="save the image as a palette .png")
    _add_seed(quantize)
    _add_device(quantize)

    info = command("info", "show the devices and kernels in use, and why one is missing")
    info.add_argument(
        "--check", action="store_true", help="test each GPU, or else the CPU, against plain NumPy"
    )
    return parser


def _add_k(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument("-k", "--n-clusters", dest="k", type=_ks, metavar="K", help=meaning)


def _add_out(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "-o",
        "--out",
        metavar="FILE",
        help="write the input with a cluster and a distance column, as .csv, .tsv, .xlsx or "
        f".parquet, or only the clusters, as .npy; - is standard output{default}",
    )
    parser.add_argument(
        "--keep",
        action="append",
        default=[],
        metavar="A,B",
        help="the input's columns to write, named as in --columns; '*' is all "
        "(default: all but vectors)",
    )


def _add_seed(group: Any) -> None:
    group.add_argument(
        "--seed", "--random-state", type=_seed, metavar="N", help="default: a new one, reported"
    )


def _add_device(group: Any) -> None:
    group.add_argument("--device", help="cpu (the default), cuda, cuda:1 or auto")


def _add_input(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="CSV, TSV, whitespace-separated text, xlsx, Parquet, ARFF, LIBSVM, word vectors, "
        ".npy, HDF5, .fvecs, .fbin and their like; several files or a glob for shards; "
        "- or none for standard input",
    )
    add = parser.add_argument_group("choosing the features").add_argument
    listed: dict[str, Any] = {"action": "append", "default": [], "metavar": "A,B"}
    add(
        "--columns",
        **listed,
        help="use only these: names, wildcards, or positions from 1 such as 2-5. Text is then a "
        "category (default: all numbers but ids and dates)",
    )
    add("--exclude", **listed, help="leave these out")
    add(
        "--missing",
        choices=("skip", "mean", "partial", "error"),
        help="rows with missing values get no cluster (default), get the column's mean, are "
        "measured by the columns that they have, or stop; predict does as the fit did",
    )
    add("--na", **listed, help="more spellings of a missing value, as --na=unknown,-999")
    add = parser.add_argument_group("reading (each is otherwise found from the file)").add_argument
    add("--delimiter", "--sep", type=_delimiter, metavar="CHAR", help="or tab, or whitespace")
    add("--decimal", type=_decimal, metavar="{point,comma}", help="the decimal mark")
    add("--header", type=_header, metavar="LINE", help="the line of the column names, or none")
    add("--encoding", type=_encoding, metavar="NAME", help="such as utf-8 or cp1252")
    add("--sheet", metavar="NAME", help="a spreadsheet's sheet, by name or position")
    add(
        "--memory-limit",
        metavar="SIZE",
        help="such as 2GB; arrays and embeddings that are larger are streamed from disk",
    )


def _add_fitting(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("fitting")
    add = group.add_argument
    _add_seed(group)
    _add_device(group)
    add(
        "--scale",
        choices=("auto", "zscore", "minmax", "robust", "power", "none"),
        default="auto",
        help="default: zscore for a table's columns, none for arrays and embeddings; power also "
        "evens out skewed columns",
    )
    add(
        "--trim",
        type=float,
        metavar="SHARE",
        help="such as 0.01: that share of the farthest rows moves no centre, and gets cluster -1",
    )
    add(
        "--metric",
        choices=[name for name in metrics.NAMES if name != "precomputed"],
        help="default: haversine for latitude and longitude alone, and otherwise euclidean",
    )
    add("--weights", "--sample-weight", metavar="COLUMN", help="the column of the rows' weights")
    add(
        "--init",
        help="auto, k-means++, 'k-means||', hierarchical, random, farthest, or a model or .npy "
        "file of centres",
    )
    add("--n-init", type=_count, metavar="N", help="runs, of which the best is kept (default: 1)")
    add(
        "--refine",
        action=argparse.BooleanOptionalAction,
        help="then merge and split for better clusters (default, unless centres are given)",
    )
    add("--max-iter", type=_count, metavar="N", help="default: 300")
    add("--tol", type=float, help="the threshold of --stop (default: 1e-4)")
    add("--stop", choices=("shift", "max-shift", "inertia", "labels"), help="the stopping rule")
    add("--empty", choices=("farthest", "random", "split", "keep"), help="for empty clusters")
    add("--kernels", choices=("auto", "generic", "fused"))
    add("--progress", action=argparse.BooleanOptionalAction, help="default: only in a terminal")
    add("-v", "--verbose", action="store_true", help="trace the iterations on standard error")


def _whole(text: str, least: int) -> int:
    if not re.fullmatch("[0-9]+", text.strip()) or int(text) < least:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} up")
    return int(text)


def _count(text: str) -> int:
    return _whole(text, 1)


def _sizes(text: str) -> float | list[float]:
    try:
        sizes = [int(part) if part.isdecimal() else float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number, or a list of them") from None
    if re.fullmatch(r"\d{1,3}(,000)+", text):
        raise argparse.ArgumentTypeError(f"write {text!r} without commas, which part the clusters")
    return sizes if len(sizes) > 1 else sizes[0]


def _seed(text: str) -> int:
    return _whole(text, 0)


def _ks(text: str) -> int | list[int] | None:
    """Return one k, several to choose among, or None for the usual ones."""
    if text == "auto":
        return None
    spans = [re.split(r"(?<=\d)(?:-|\.\.|:)", part, maxsplit=1) for part in text.split(",")]
    if len(spans) == len(spans[0]) == 1:
        return _count(text)
    ranges = [range(_count(span[0]), _count(span[-1]) + 1) for span in spans]
    if not all(ranges) or any(ks[10_000:] for ks in ranges):
        raise argparse.ArgumentTypeError(f"{text!r} is not a short, rising range such as 2-10")
    return sorted({k for ks in ranges for k in ks})


def _delimiter(text: str) -> str:
    mark = _DELIMITERS.get(text.lower(), text)
    if len(mark.encode(errors="replace")) != 1 or mark in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is not one ASCII character, tab or whitespace")
    return mark


def _decimal(text: str) -> str:
    mark = {"point": ".", "comma": ","}.get(text, text)
    if mark not in (".", ","):
        raise argparse.ArgumentTypeError(f"{text!r} is neither point nor comma")
    return mark


def _header(text: str) -> int:
    return 0 if text == "none" else _whole(text, 0)


def _encoding(text: str) -> str:
    try:
        "a".encode(text)
    except LookupError as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not an encoding") from error
    return text
