"""Numbers as people type them: 1,234.5 and 1.234,5 and $12 and (12) and 12 %."""

from __future__ import annotations

import re
from collections.abc import Iterable

import polars as pl

MISSING = frozenset(
    {"", "-", "--", "---", "–", "—", ".", "..", "?", "\\n"}
    | {"na", "n/a", "n.a.", "n.a", "<na>", "nan", "-nan", "nat", "null", "(null)", "none", "nil"}
    | {"missing", "#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
SAMPLE_CELLS = 200  # that settle a column's spelling, if they show one at all

_SIGN = "[-+−–]"
_CURRENCY = "(?:[A-Z]{0,2}[$]|[€£¥₹₩₽₺₪₫₴฿¢]|USD|EUR|GBP|CHF|JPY|CNY|INR|SEK|NOK|DKK|kr|zł|Kč)"
_SPACES = " \u00a0\u202f\u2009"
_EXPONENT = "(?:[eE][-+]?[0-9]+)?"
# As Python, NumPy, PyTorch, JSON and PostgreSQL print a list of numbers.
_FIRST = r"\s*(np\.\w+\()?([-+]?\.?[0-9][-+0-9.eE]*|nan)\)?"
VECTOR = rf"(?s)^(([\w.]+\()?\[+{_FIRST}([,\s].*)?\].*|\({_FIRST},\s.*\)|\{{{_FIRST},.*\}})$"


def _pattern(decimal: str) -> str:
    group = {".": ",", ",": "."}[decimal]
    grouped = f"[1-9][0-9]{{0,2}}(?:[{group}'’{_SPACES}][0-9]{{3}})+"
    lakhs = f"[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}"
    whole = f"[0-9]+|{grouped}" + (f"|{lakhs}" if decimal == "." else "")
    digits = f"(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+){_EXPONENT}"
    gap = f"[{_SPACES}]*"
    before, after = f"(?:{_CURRENCY}{gap})?", f"(?:{gap}(?:%|{_CURRENCY}))?"
    forms = [
        f"{_SIGN}?{before}{digits}{after}",
        f"{before}{_SIGN}{digits}{after}",
        f"{before}[(]{before}{digits}{after}[)]{after}",  # an accountant's negative
        f"{before}{digits}-",
        f"{_CURRENCY}{gap}-|-{gap}{_CURRENCY}",  # and zero
    ]
    return f"^(?:{'|'.join(forms)})$"


_SPELLED = {decimal: _pattern(decimal) for decimal in ".,"}
_ANY = f"{_SPELLED['.']}|{_SPELLED[',']}|^(?i:{_SIGN}?inf(?:inity)?)$"
_PLAIN = re.compile(rf"-?[0-9]+\.?[0-9]*{_EXPONENT}")


def is_number(cell: str) -> bool:
    """Return whether a stripped cell is a number in any spelling."""
    return bool(_PLAIN.fullmatch(cell) or re.match(_ANY, cell))


def are_numbers(cells: pl.Series) -> pl.Series:
    """Return `is_number` of each stripped cell, and null for null."""
    return cells.str.contains(_ANY)


def present(cells: pl.Series, na: Iterable[str] = ()) -> pl.Series:
    """Return the cells stripped, with null for each spelling of a missing value."""
    stripped = cells.str.strip_chars()
    words = [*MISSING, *(word.strip().lower() for word in na)]
    return stripped.set(stripped.str.to_lowercase().is_in(words).fill_null(False), None)


def without_unit(cells: pl.Series) -> pl.Series:
    """Return the cells less a unit that most of them have, as in "12 kg" or "₦12"."""
    sample = cells.drop_nulls().head(SAMPLE_CELLS)
    before = _commonest(sample, r"^(\p{Sc})\s?-?[0-9][0-9.,]*$")
    after = _commonest(sample, r"^[-+]?[0-9][0-9.,]*\s?([\p{L}\p{Sc}°][\p{L}/²³]{0,6})$")
    if not before and not after:
        return cells
    return cells.str.strip_prefix(before).str.strip_suffix(after).str.strip_chars()


def _commonest(sample: pl.Series, pattern: str) -> str:
    """Return what `pattern` extracts from more than half of the cells, or an empty string."""
    found = sample.str.extract(pattern).drop_nulls()
    usual = found.mode().min()
    if not isinstance(usual, str) or re.fullmatch(_CURRENCY, usual):  # `parse` compares those
        return ""
    return usual if (found == usual).sum() * 2 > len(sample) else ""


def decimal_mark(cells: pl.Series) -> tuple[str | None, int | None]:
    """Return the decimal mark that the cells prove, or else the first row that reads two ways."""
    for part in (cells.head(SAMPLE_CELLS), cells):
        marked = part.str.contains_any([".", ","]).arg_true()
        point, comma = (part.gather(marked).str.contains(_SPELLED[mark]) for mark in ".,")
        points, commas = (point & ~comma).sum(), (comma & ~point).sum()
        if points or commas:
            return "." if points >= commas else ",", None
    return None, next(iter(marked.filter(point & comma)), None)


def seem_grouped(cells: pl.Series) -> bool:
    """Return whether cells such as 812, 1.250 and 13.078 are likelier whole than fractions."""
    sample = cells.drop_nulls().head(SAMPLE_CELLS)
    if not sample.str.contains(r"^-?([0-9]{1,3}|[1-9][0-9]{0,2}\.[0-9]{3})$").all():
        return False
    return bool(sample.str.contains(r"\.").any() and sample.str.contains("^-?[0-9]{3}$").any())


def parse(cells: pl.Series, decimal: str) -> pl.Series:
    """Return float64 values, with null for any cell that is no number with that decimal mark."""
    if not cells.str.contains("," if decimal == "." else ".", literal=True).any():
        plain = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        if plain.null_count() == cells.null_count() and plain.is_finite().all():
            return plain
    digits = cells.str.replace_all(f"{_CURRENCY}|[^0-9eE+\\-{decimal}]", "")
    digits = digits.str.strip_chars("+-").str.replace(",", ".", literal=True)
    size = digits.cast(pl.Float64, strict=False).fill_null(0)
    values = size.zip_with(~cells.str.contains(r"^[^0-9]*[-−–(]|-$"), -size)
    return values.set(~cells.str.contains(_SPELLED[decimal]).fill_null(False), None)


def odd_unit(cells: pl.Series, values: pl.Series) -> tuple[int, int] | None:
    """Return two rows that cannot be compared, such as $1 and €1, or 12% and 0.12."""
    if not cells.str.contains("[^-0-9.,]").any():
        return None
    counted = (values != 0).arg_true()
    units = cells.gather(counted).str.extract(f"(%|{_CURRENCY})")
    if (units == "%").any():
        units = units.fill_null("")
    usual = units.drop_nulls().mode().min()
    odd = counted.filter(units != usual) if usual is not None else counted.clear()
    return None if odd.is_empty() else (odd[0], counted.filter(units == usual)[0])
