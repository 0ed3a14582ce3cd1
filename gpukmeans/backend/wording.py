"""Put lists and counts in a message."""

from __future__ import annotations

from collections.abc import Iterable


def listing(items: Iterable[object], most: int = 8) -> str:
    """Return the first few `items` on one line."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def quoted(names: Iterable[str], most: int = 20) -> str:
    """Return the first few `names` on one line, each in quotation marks."""
    return listing(map(repr, names), most)


def counted(n: int, noun: str) -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{n:,} {noun}{'s' * (n != 1)}"
