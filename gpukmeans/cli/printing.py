"""Lay text out for a terminal."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

Facts = dict[str, Any]  # what a report says, as `--json` prints it

MOST_CLUSTERS = 40  # that a terminal shows comfortably


def printable(text: str) -> str:
    """Return `text` on one line, with escapes for what would steer a terminal."""
    line = re.sub(r"\s*\n\s*", " ", text)
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


def as_json(facts: Facts) -> str:
    """Return one object, with a key a line."""
    return (
        "{\n" + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in facts.items()) + "\n}"
    )


def paragraphs(*parts: list[str]) -> str:
    """Return groups of lines with a blank one between them."""
    return "\n\n".join("\n".join(map(printable, lines)) for lines in parts if lines)


def labelled(pairs: Iterable[tuple[str, str]]) -> list[str]:
    """Return a line for each label and its text."""
    return [f"{label:<11} {text}" for label, text in pairs]


def written(facts: Facts) -> list[str]:
    """Return the line that names the outputs, if there are any."""
    return labelled([("Wrote", ", ".join(facts["outputs"].values()))]) if facts["outputs"] else []


def grid(rows: Sequence[Sequence[str]], left: int = 0) -> list[str]:
    """Return aligned columns, of which the first `left` are flush left."""
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]

    def pad(j: int, cell: str) -> str:
        space = " " * (widths[j] - width(cell))
        return cell + space if j < left else space + cell

    return ["  ".join(pad(j, cell) for j, cell in enumerate(row)).rstrip() for row in rows]


def width(text: str) -> int:
    """Return how many columns of a terminal `text` takes."""
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
