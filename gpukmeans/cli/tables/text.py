"""Split a text file into a grid of strings."""

from __future__ import annotations

import codecs
import itertools
import re
import statistics
from collections.abc import Iterator

import numpy as np
import polars as pl

from gpukmeans.backend.extras import require
from gpukmeans.cli.tables.numbers import is_number
from gpukmeans.cli.tables.table import WHITESPACE, Dialect, Grid, Hints, NoRowsError

# A table has too few words to tell rarer code pages from these, so more would mean worse guesses.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
ENCODINGS += ["ascii", "cp1252", "cp1251", "cp932", "gb18030"]
DELIMITERS = ",;\t|"
# The delimiter is found from the start of the file. More is surer, and takes longer.
SAMPLE_LINES = 100
SAMPLE_CHARACTERS = 20_000
SAMPLE_FIELDS = 100  # of each line

_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_ALIGNED = r"[0-9.] {2,}-?[0-9.]"  # numbers that spaces set apart
_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'
_RECORD = rf"(?:(?<![^,;\t|\n]){_QUOTED}(?![^,;\t|\r\n])|[^\r\n])+"  # a quoted field may wrap
_WORD = r'"(?:[^"]|"")*"|[^ \t\r]+'


def read_grid(data: bytes, name: str, hints: Hints) -> Grid:
    """Return the records of a text file."""
    text, encoding = decode(data, name, hints.encoding)
    newline = "\r\n" if "\r\n" in text[:SAMPLE_CHARACTERS] else "\n"
    if "\r" in text:
        text = re.sub(r"\r\r\n|\r(?!\n)", "\n", text)
    sample = _sample(text)
    if not sample:
        raise NoRowsError(f"{name} is empty.")
    delimiter = hints.delimiter or _delimiter(sample, hints.decimal)
    separator = delimiter
    if delimiter == WHITESPACE:
        words = pl.Series(text.split("\n")).str.extract_all(_WORD)
        text = words.list.join("\t").str.join("\n").item()
        separator = "\t"
    fields = list(itertools.islice(_field_counts(text, separator), SAMPLE_LINES))
    try:
        padded = f'{separator} "' in text  # Polars would split within those quotes
        grid = _split(_requoted(text, separator, name) if padded else text, separator, max(fields))
    except pl.exceptions.ComputeError:  # a stray quotation mark, or a later record that is longer
        text = _requoted(text, separator, name)
        grid = _split(text, separator, max(_field_counts(text, separator)))
    lines = np.arange(1, grid.height + 1)
    if '"' in text and text.count("\n") + (text[-1] != "\n") > grid.height:
        breaks = grid.select(pl.sum_horizontal(pl.all().str.count_matches("\n"))).to_series()
        lines[1:] += breaks.cum_sum().to_numpy()[:-1]
    counts = dict(zip(lines[: len(fields)].tolist(), fields, strict=False))
    labelled = delimiter in (WHITESPACE, "\t") or all(line[0] == '"' for line in sample)
    return Grid(grid, lines, Dialect(delimiter, encoding, newline), counts, labelled)


def decode(data: bytes, name: str, encoding: str | None) -> tuple[str, str]:
    """Return the text, and the encoding to write it back in."""
    chardet = require("chardet", "cli", "Reading a text file")
    found = (
        encoding
        or chardet.detect(
            data, max_bytes=len(data) + 1, prefer_superset=True, include_encodings=ENCODINGS
        )["encoding"]
    )
    codec = codecs.lookup(found or "utf-8").name
    try:
        text = data.decode(codec)
    except UnicodeError as error:
        raise ValueError(
            f"{name} is not {codec} text, nor a spreadsheet, Parquet or .npy file. If it is text, "
            "name its encoding with --encoding."
        ) from error
    if codec.startswith("utf") or text.isascii():  # Excel knows UTF-8 only by its mark
        codec = "utf-8-sig" if data.startswith(_MARKS) else "utf-8"
    return text.removeprefix("\ufeff"), codec


def _sample(text: str) -> list[str]:
    """Return the first whole records that are neither blank nor comments."""
    lines: list[str] = []
    size = 0
    for line in re.finditer(_RECORD, text):
        if line[0].strip() and not line[0].startswith("# "):
            lines.append(line[0])
            size += len(line[0])
        if len(lines) >= SAMPLE_LINES or (size > SAMPLE_CHARACTERS and len(lines) > 2):
            break
    return lines


def _delimiter(sample: list[str], decimal: str | None) -> str:
    """Return what separates the fields of the first records."""
    bare = [re.sub(r'"[^"]*"', '""', line) for line in sample]
    body = bare[len(bare) // 4 + (len(bare) > 2) :]  # below any title
    scores = {mark: _score(mark, bare, body, decimal) for mark in DELIMITERS}
    best = max(scores.values())
    marks = [mark for mark, score in scores.items() if score == best]
    words = {len(re.findall(_WORD, line)) for line in body}
    if not best:
        return WHITESPACE if max(words) > 1 else "\t" if "," in "".join(sample) else ","
    if len(marks) > 1:
        tied = " and ".join(map(repr, marks))
        raise ValueError(f"{tied} may each separate the fields. Choose with --delimiter.")
    if marks == ["\t"] and len(words) == 1 and _tabs_only_align(bare, body, words.pop()):
        return WHITESPACE
    return marks[0]


def _score(mark: str, sample: list[str], body: list[str], decimal: str | None) -> float:
    """Return how well `mark` splits the records, or 0 if it does not split most of the `body`.

    It gains by records of one length and by numbers, and loses by cells that hold a delimiter.
    """
    counts = [line.count(mark) for line in body]
    if not statistics.median_low(counts) or (
        mark == "," and _commas_are_in_numbers(sample, decimal)
    ):
        return 0
    usual = statistics.mode(counts)
    alike = sum(line.count(mark) == usual for line in sample) / len(sample)
    cells = [cell.strip() for line in body for cell in line.split(mark)[:SAMPLE_FIELDS]]
    words = [cell for cell in cells if not is_number(cell)]
    unsplit = sum(not set(word).isdisjoint(DELIMITERS) for word in words)
    return alike + 2 - (len(words) + unsplit) / len(cells)


def _tabs_only_align(sample: list[str], body: list[str], words: int) -> bool:
    """Tell tabs that line up rows of that many `words` from tabs that each end a field."""
    if all(re.search(_ALIGNED, line) for line in body):
        return True
    rows = [line.rstrip() for line in sample if len(re.findall(_WORD, line)) == words]
    tabs = {row.count("\t") for row in rows}
    headless = rows[0] == sample[0] and is_number(rows[0].split()[-1])
    return len(tabs) > 1 and (max(tabs) > sample[0].count("\t") or headless)


def _commas_are_in_numbers(sample: list[str], decimal: str | None) -> bool:
    """Tell "7 1,5" and a single column of "1,5" from comma-separated whole numbers."""
    lines = [line.split() for line in sample]
    if not all(is_number(word) for words in lines for word in words if "," in word):
        return False
    several = any(sum(map(is_number, words)) > 1 for words in lines[1:])
    return decimal == "," or "," not in sample[0] or several


def _requoted(text: str, separator: str, name: str) -> str:
    """Return the text without spaces around quoted fields, and with fields such as 5" quoted."""
    ends = re.escape(separator) + r"\r\n"
    inner = f"[^{ends}]"  # a character within a field
    opening = re.compile(rf'(?<!{inner}) *+"')
    with_quote = re.compile(rf'(?<!{inner})[^{ends}"]*+"{inner}*')
    pieces = re.split(rf"(?<!{inner}) *+({_QUOTED}) *+(?!{inner})", text)
    for i in range(0, len(pieces), 2):  # what lies between the quoted fields
        if '"' not in pieces[i]:
            continue
        if opened := opening.search(pieces[i]):
            line = "".join([*pieces[:i], pieces[i][: opened.start()]]).count("\n") + 1
            raise ValueError(
                f"{name}, line {line}: a quotation mark opens a field but none ends it. "
                'Close it, and write a quotation mark within a quoted field as "".'
            )
        pieces[i] = with_quote.sub(lambda field: f'"{field[0]}"', pieces[i].replace('"', '""'))
    return "".join(pieces)


def _field_counts(text: str, separator: str) -> Iterator[int]:
    """Yield the number of fields in each record."""
    mark = re.escape(separator)
    quoted = re.compile(rf"(?<![^{mark}\n]) *{_QUOTED}")
    pattern = rf'[^"\n]*+\n|(?:{quoted.pattern}|[^{mark}\n]+|{mark})++\n?'
    for found in re.finditer(pattern, text):
        record = quoted.sub("", found[0]) if '"' in found[0] else found[0]
        yield record.count(separator) + 1


def _split(text: str, separator: str, width: int) -> pl.DataFrame:
    """Return `width` fields of each record, with null for those that it lacks."""
    # Polars takes the width from the first line, which may be a title.
    ruler = separator.join(map(str, range(width)))
    return pl.read_csv(f"{ruler}\n{text}".encode(), separator=separator, infer_schema=False)
