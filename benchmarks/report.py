"""Merge result files and write them up as Markdown."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .jobs import SMALL_SEEDS, STEPS
from .quality import SAMPLE_ROWS
from .registry import LIBRARIES, OURS, data_device, is_peer

Record = dict[str, Any]
Row = dict[str, Record]  # one workload's records, by library
Table = dict[str, Row]  # one job's rows, by workload

TITLES = {
    "iterate": f"{STEPS} iterations from given centres",
    "default": "Default fit from a NumPy array",
    "predict": "Predict",
    "seed": "Seeding",
    "small": f"Small fits, mean of {SMALL_SEEDS} seeds",
}


def merge(runs: Sequence[dict[str, Any]]) -> dict[tuple[str, str], Table]:
    """Group records by (device, job). A later run's record replaces an earlier one."""
    tables: dict[tuple[str, str], Table] = {}
    for run in runs:
        for record in run["records"]:
            table = tables.setdefault((run["device"], record["job"]), {})
            table.setdefault(record["workload"], {})[record["library"]] = record
    return tables


def ratio(row: Row, library: str = OURS) -> float | None:
    """Return the fastest peer's time over the library's: above 1, the library is faster."""
    peers = [r["seconds"] for name, r in row.items() if is_peer(name) and r["status"] == "ok"]
    if not peers or row.get(library, {}).get("status") != "ok":
        return None
    return min(peers) / row[library]["seconds"]


def markdown(runs: Sequence[dict[str, Any]]) -> str:
    """Return the whole report."""
    parts = list(dict.fromkeys(_describe(run) for run in runs))
    for device in dict.fromkeys(run["device"] for run in runs):
        if len({_hardware(run) for run in runs if run["device"] == device}) > 1:
            parts.append(f"**The {device} runs are from different hardware: do not compare them.**")
    for (device, job), table in merge(runs).items():
        parts.append(f"## {TITLES[job]} ({device})")
        parts += [_seeding(table)] if job == "seed" else _comparison(device, job, table)
        parts.append(_notes(job, table))
    return "\n\n".join(filter(None, parts))


def _hardware(run: dict[str, Any]) -> str:
    host = f"{run['host']['cpu']}, {run['host']['cores']} cores"
    return f"{run['gpu']['name']}; {host}" if "gpu" in run else host


def _describe(run: dict[str, Any]) -> str:
    host = run["host"]
    versions = ", ".join(f"{name} {version}" for name, version in host["versions"].items())
    threads = "".join(f", {key}={value}" for key, value in host["threads"].items())
    text = f"`{run['command']}` on {host['date']}: {_hardware(run)}{threads}. {versions}."
    if gpu := run.get("gpu"):
        text += (
            f" Measured ceilings: {gpu['fp16_tflops']:.0f} TFLOP/s for a float16 product,"
            f" {gpu['copy_gb_per_s']:.0f} GB/s read and written for a copy."
        )
    return text


def _comparison(device: str, job: str, table: Table) -> list[str]:
    records = [record for row in table.values() for record in row.values()]
    names = list(dict.fromkeys(r["library"] for r in records if r["status"] != "missing"))
    ours = [name for name in names if not is_peer(name)]
    if not names:
        return []

    def cells(row: Row, key: str, show: Callable[[float], str]) -> list[str]:
        values = (row.get(name, {}).get(key) for name in names)
        return ["-" if value is None else show(value) for value in values]

    def figures(key: str, show: Callable[[float], str]) -> str:
        return _grid(["Workload", *names], ([w, *cells(r, key, show)] for w, r in table.items()))

    header = ["Workload", *names, *(f"Ratio, {name}" for name in ours), "Our n_iter"]
    times = [
        [
            workload,
            *(_time_cell(row.get(name)) for name in names),
            *(_times(ratio(row, name)) for name in ours),
            f"{row[OURS]['n_iter']:.4g}" if "n_iter" in row.get(OURS, {}) else "-",
        ]
        for workload, row in table.items()
    ]
    width = len(header) - (job == "predict" or OURS not in names)
    rows = (
        f"a fixed sample of about {SAMPLE_ROWS:,} rows" if data_device(job, device) else "all rows"
    )
    parts = [
        "Time for the whole call. The ratio is the fastest peer's time over ours.",
        _grid(header[:width], (line[:width] for line in times)),
        _summary(table, ours),
        f"Share of rows whose label is not the nearest returned centre, in float64 on {rows}:",
        figures("mislabelled", lambda share: f"{100 * share:.2g}%"),
        "Peak extra memory in MB (on the GPU for GPU libraries):",
        figures("memory", lambda size: f"{size / 1e6:.0f}"),
    ]
    if job != "predict":
        parts.append(f"Objective: mean squared distance to the nearest centre, on {rows}:")
        parts.append(figures("objective", lambda objective: f"{objective:.6g}"))
    return parts


def _summary(table: Table, ours: list[str]) -> str:
    lines = []
    for name in ours:
        groups: dict[tuple[str, str], list[float | None]] = {}
        for row in table.values():
            first = next(iter(row.values()))
            for kind in (first["kind"], "all"):
                for dtype in (first["dtype"], "all"):
                    groups.setdefault((kind, dtype), []).append(ratio(row, name))
        for (kind, dtype), ratios in sorted(groups.items()):
            if known := [each for each in ratios if each is not None]:
                mean, count = statistics.geometric_mean(known), f"{len(known)} of {len(ratios)}"
                lines.append([name, kind, dtype, count, _times(mean), _times(min(known))])
    header = ["Library", "Data", "Type", "Workloads", "Geometric mean ratio", "Minimum"]
    return _grid(header, lines) if lines else ""


def _seeding(table: Table) -> str:
    lines = []
    for workload, row in table.items():
        for name, record in row.items():
            to_device_of = ["-", "-"]
            if iterations := record.get("iterate_seconds"):
                to_device_of = [_duration(iterations), _times(record["seconds"] / iterations)]
            lines.append([workload, name, _time_cell(record), *to_device_of])
    header = ["Workload", "Library", "Seeding", f"{STEPS} iterations", "Seeding over iterations"]
    return _grid(header, lines)


def _notes(job: str, table: Table) -> str:
    notes = []
    if any("-mixture-" in workload for workload in table):
        notes.append("a Gaussian mixture stands in for real data where no photo patch fits")
    for workload, row in table.items():
        for name, record in row.items():
            if record["status"] == "missing":
                notes.append(f"{name} is missing: {record['reason']}")
            elif record["status"] == "failed":
                notes.append(f"{name} failed on {workload}: {record['reason']}")
            elif record["status"] == "stopped":
                notes.append(f"{name} was stopped (>) once it was slower than another peer")
            elif LIBRARIES[name].note and (
                job == "iterate" or "iterate" not in LIBRARIES[name].jobs
            ):
                notes.append(f"{name}: {LIBRARIES[name].note}")
    return "\n".join(f"- {note}" for note in sorted(set(notes)))


def _time_cell(record: Record | None) -> str:
    if record is None:
        return "-"
    if record["status"] == "ok":
        return _duration(record["seconds"])
    if record["status"] == "stopped":
        return f"> {_duration(record['limit'])}"
    return record["reason" if record["status"] == "unsupported" else "status"]


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def _times(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}x"


def _grid(header: list[str], lines: Iterable[list[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *lines))
