"""Put `facts` in words."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Sequence

import gpukmeans as gk
from gpukmeans.backend.wording import counted, listing
from gpukmeans.cli.printing import MOST_CLUSTERS, Facts, grid, labelled, paragraphs, width, written
from gpukmeans.cli.tables.table import source_column
from gpukmeans.data.categories import Category
from gpukmeans.methods.choose_k import NO_CLUSTERS

# What a terminal shows comfortably. --json has everything.
MOST_FEATURES = 60
MOST_NOTES = 12
LINE_WIDTH = 100
BREAK_DIGITS = 4  # of the least step between centres
WEAK_SILHOUETTE = 0.25  # the usual threshold for "no substantial structure"

_SCALES = {
    "zscore": "each column is z-scored",
    "minmax": "each column is scaled from 0 to 1",
    "robust": "each column is scaled by its median and interquartile range",
    "power": "each column is evened out by a power and z-scored",
}
_FATES = {
    "skip": "given no cluster (--missing partial or mean keeps them)",
    "mean": "filled with the column's mean",
    "partial": "measured by the columns that they have",
}


def of_fit(facts: Facts, selection: gk.Selection | None) -> str:
    """Return the report of `fit`."""
    stopped = "converged" if facts["converged"] else "not converged (raise --max-iter)"
    figures = [
        *_breaks(facts),
        ("Inertia", f"{facts['inertia']:.6g}" + (" in scaled units" if facts["scale"] else "")),
        ("Silhouette", _silhouette(facts["silhouette"], facts["silhouette_rows"])),
        ("Iterations", f"{facts['n_iter']}, {stopped}"),
        ("Seed", str(facts["seed"])),
    ]
    return paragraphs(
        _input(facts),
        _selection(selection) if selection else [],
        _clusters(facts),
        _descriptions(facts),
        labelled(figures),
        _trimmed(facts),
        _outliers(facts),
        written(facts),
    )


def of_prediction(facts: Facts) -> str:
    """Return the report of `predict`."""
    if facts["mean_distance"] is None:
        return paragraphs(_input(facts), _trimmed(facts), written(facts))
    units = " in scaled units" if facts["scale"] else ""
    distance = labelled([("Distance", f"{facts['mean_distance']:.4g} on average{units}")])
    return paragraphs(_input(facts), _clusters(facts), distance, _trimmed(facts), written(facts))


def of_choice(facts: Facts, selection: gk.Selection) -> str:
    """Return the report of `choose-k`."""
    seed = labelled([("Seed", str(facts["seed"]))])
    return paragraphs(_input(facts), _selection(selection), seed, written(facts))


def _input(facts: Facts) -> list[str]:
    categories = facts["categories"]
    owners = {
        c: name for name, values in categories.items() for c in Category(name, values).columns
    }
    sources = Counter(owners.get(name) or source_column(name) for name in facts["columns"])
    features = [
        name if d == 1 else f"{name} ({d:,} {'values' if name in categories else 'numbers'})"
        for name, d in sources.items()
    ]
    lines = [
        ("Input", f"{listing(facts['files'], 3)}: {counted(facts['n_rows'], 'row')}"),
        ("Features", listing(features, MOST_FEATURES if facts["is_table"] else 4)),
    ]
    if facts["left_out"]:
        reasons = [f"{name} ({reason})" for name, reason in facts["left_out"].items()]
        lines.append(("Left out", listing(reasons, MOST_FEATURES)))
    if facts["scale"]:
        lines.append(("Scaling", f"{_SCALES[facts['scale']]}; centres are in the original units"))
    else:
        usual = "" if facts["is_table"] else ", as is usual for arrays and embeddings"
        lines.append(("Scaling", f"none{usual}"))
    if facts["metric"] != "euclidean":
        units = ": places on a sphere, in kilometres" * (facts["metric"] == "haversine")
        lines.append(("Metric", facts["metric"] + units))
    if count := facts["n_rows_missing"]:
        where = listing([f"{n:,} in {name}" for name, n in facts["missing_by_column"].items()], 6)
        where = where and f" ({where})"
        fate = _FATES[facts["missing"]]
        lines.append(("Missing", f"{counted(count, 'row')} with missing values{where}, {fate}"))
    notes = facts["notes"]
    lines += [("Note", note) for note in notes[:MOST_NOTES]]
    if len(notes) > MOST_NOTES:
        lines.append(("Note", f"--json lists {len(notes) - MOST_NOTES:,} more notes."))
    return labelled(lines)


def _column(values: Sequence[float]) -> list[str]:
    """Return figures to one precision, enough to tell them apart."""
    largest = max(map(abs, values))
    if not 1e-4 <= largest < 1e15:
        return [f"{value:.4g}" for value in values]
    sizes = [size for size in (max(values) - min(values), *map(abs, values)) if size]
    finest = max(min(sizes), sizes[0] / 100)
    places = min(max(0, 2 - math.floor(math.log10(finest))), 12 - math.floor(math.log10(largest)))
    return [f"{value:z.{max(0, places)}f}" for value in values]


def _clusters(facts: Facts) -> list[str]:
    sizes = facts["sizes"]
    names = facts["columns"]
    shown = range(min(len(sizes), MOST_CLUSTERS))
    total = sum(sizes)
    columns = [
        ["cluster", *map(str, shown)],
        ["size", *(f"{sizes[c]:,}" for c in shown)],
        ["share", *(f"{sizes[c] / total:.1%}" for c in shown)],
    ]
    if facts.get("loads"):
        columns.append(["load", *(f"{facts['loads'][c]:,.9g}" for c in shown)])
    d = len(names) if len(names) <= MOST_FEATURES else MOST_FEATURES if facts["is_table"] else 5
    columns += [[names[j], *_column([facts["centers"][c][j] for c in shown])] for j in range(d)]
    across, down = grid(list(zip(*columns, strict=True))), grid(columns, left=1)
    lines = across if width(across[0]) <= max(LINE_WIDTH, width(down[0])) else down
    title = f"Sizes and centres of {counted(len(sizes), 'cluster')}"
    hidden = [counted(len(sizes) - len(shown), "more cluster")] * (len(sizes) > len(shown))
    hidden += [counted(len(names) - d, "more feature")] * (len(names) > d)
    return [f"{title}:", *lines] + [f"--json has {' and '.join(hidden)}."] * bool(hidden)


def _descriptions(facts: Facts) -> list[str]:
    lines = (facts["descriptions"] or [])[:MOST_CLUSTERS]
    numbered = [f"{c:>7}  {line}" for c, line in enumerate(lines)]
    return ["What sets each cluster apart:", *numbered] if lines else []


def _breaks(facts: Facts) -> list[tuple[str, str]]:
    """Return the line that says where one column's clusters meet, if there is one."""
    breaks = facts["breaks"]
    if not breaks:
        return []
    centers = sorted({center for (center,) in facts["centers"]})
    step = min((upper - lower for lower, upper in itertools.pairwise(centers)), default=1.0)
    places = BREAK_DIGITS - 1 - math.floor(math.log10(step))
    shown = [repr(round(value, max(places, 0)) + 0.0).removesuffix(".0") for value in breaks]
    return [("Breaks", listing(shown, MOST_CLUSTERS))]


def _silhouette(score: float | None, sampled: int | None) -> str:
    if score is None:
        return "not defined for these clusters"
    weak = "; the clusters overlap a good deal" if score < WEAK_SILHOUETTE else ""
    return f"{score:.3f}{_estimated(sampled)}{weak}"


def _selection(selection: gk.Selection) -> list[str]:
    rows = [["k", "inertia", "silhouette"]]
    for k, inertia, score in zip(
        selection.ks, selection.inertia, selection.silhouette, strict=True
    ):
        rows.append([str(k), f"{inertia:.6g}", "-" if math.isnan(score) else f"{score:.3f}"])
    marks = ["", *map(selection._marks, selection.ks)]
    best = selection.best_k
    verdict = f"k = {best} has the best silhouette"
    verdict += " among the fits that part more than outliers" * bool(selection.outlier_ks)
    verdict += f"{_estimated(selection.sampled_rows)}."
    if best == selection.ks[-1]:
        verdict += f" It is the largest tried, so try -k {best}-{2 * best} too."
    doubt = [NO_CLUSTERS, "Any k only cuts one cloud into parts."] * (not selection.shows_clusters)
    lines = zip(grid(rows), marks, strict=True)
    return [f"{line}  {mark}".rstrip() for line, mark in lines] + [verdict, *doubt]


def _estimated(rows: int | None) -> str:
    return f", estimated from {rows:,} rows" if rows else ""


def _rows_at(group: Facts) -> str:
    """Return such as "2 rows (line 3; line 9)"."""
    places = group["places"]
    where = "; ".join(places) + "; ..." * (group["size"] > len(places))
    return counted(group["size"], "row") + (where and f" ({where})")


def _trimmed(facts: Facts) -> list[str]:
    trimmed = facts["trimmed"]
    if trimmed is None:
        return []
    beyond = f"farther than {trimmed['radius']:.4g} from every centre, and in cluster -1"
    return labelled([("Trimmed", f"{_rows_at(trimmed)}, {beyond}")])


def _outliers(facts: Facts) -> list[str]:
    found = facts["outlier_clusters"]
    lines = []
    for cluster in found[:MOST_NOTES]:
        line = f"Cluster {cluster['cluster']} has only {_rows_at(cluster)}."
        lines.append(line + " Its distance is to the nearest larger cluster." * cluster["lone"])
    if found:
        more = f" --json lists {len(found) - MOST_NOTES:,} more." * (len(found) > MOST_NOTES)
        share = sum(cluster["size"] for cluster in found) / facts["n_rows_clustered"]
        cure = "raise --trim" if facts["trimmed"] else f"add --trim {math.ceil(100 * share) / 100}"
        lines.append(
            f"Such rows are often outliers or typing errors. Check them, {cure}, or raise -k.{more}"
        )
    return labelled(("Outliers" if i == 0 else "", line) for i, line in enumerate(lines))
