"""Split a text file into a grid of strings."""

from __future__ import annotations

import codecs
import csv
import io
import itertools
import re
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
# The delimiter is found from the start of the file. More is surer, and CleverCSV is slow.
SAMPLE_LINES = 100
SAMPLE_CHARACTERS = 20_000
BATCH_ROWS = 20_000  # held as Python strings at a time

_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_ALIGNED = r"[0-9.] {2,}-?[0-9.]"  # numbers that spaces set apart
_RECORD = r'(?:(?<![^,;\t|\n])"(?:[^"]|"")*+"(?![^,;\t|\r\n])|[^\r\n])+'  # a quoted field may wrap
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
    delimiter = separator = hints.delimiter or _delimiter(sample, hints.decimal)
    if delimiter == WHITESPACE:
        words = pl.Series(text.split("\n")).str.extract_all(_WORD)
        text, separator = words.list.join("\t").str.join("\n").item(), "\t"
    head = _records(text[: 50 * SAMPLE_CHARACTERS], separator, None)
    fields = [len(record) for record in itertools.islice(head, SAMPLE_LINES)]
    grid = _split(text, separator, max(fields), name)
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
    # Below any title, and without what is quoted.
    bare = [re.sub(r'"[^"]*"', '""', line) for line in sample]
    body = bare[len(bare) // 4 + (len(bare) > 2) :]
    candidates = [mark for mark in DELIMITERS if 2 * sum(mark in row for row in body) > len(body)]
    if "," in candidates and _commas_are_in_numbers(bare, decimal):
        candidates.remove(",")
    delimiter = "".join(candidates)
    if len(candidates) > 1:
        detector = require("clevercsv", "cli", "Reading a text file").Detector()
        found = detector.detect("\n".join(sample).replace("\0", ""), candidates)
        if found is None or not found.delimiter:
            marks = " and ".join(map(repr, candidates))
            raise ValueError(f"{marks} may each separate the fields. Choose with --delimiter.")
        delimiter = found.delimiter
    words = {len(re.findall(_WORD, line)) for line in body}
    if delimiter == "\t" and len(words) == 1 and all(re.search(_ALIGNED, line) for line in body):
        return WHITESPACE  # a tab is just one more gap
    if delimiter == "\t" and len(words) == 1:  # several tabs in a row may line the columns up
        rows = [line.rstrip() for line in bare if {len(re.findall(_WORD, line))} == words]
        if len({row.count("\t") for row in rows}) > 1:
            padded = any(row.count("\t") > sample[0].count("\t") for row in rows)
            return (
                WHITESPACE
                if padded or (rows[0] == bare[0] and is_number(rows[0].split()[-1]))
                else "\t"
            )
    if delimiter:
        return delimiter
    return WHITESPACE if max(words) > 1 else "\t" if "," in "".join(sample) else ","


def _commas_are_in_numbers(sample: list[str], decimal: str | None) -> bool:
    """Tell "7 1,5" and a single column of "1,5" from comma-separated whole numbers."""
    lines = [line.split() for line in sample]
    if not all(is_number(word) for words in lines for word in words if "," in word):
        return False
    several = any(sum(map(is_number, words)) > 1 for words in lines[1:])
    return decimal == "," or "," not in sample[0] or several


def _split(text: str, separator: str, width: int, name: str) -> pl.DataFrame:
    """Polars splits regular files ten times as fast; the csv module takes irregular ones too."""
    if f'{separator} "' not in text:
        # Polars takes the width from the first line, which may be a title.
        ruler = separator.join(map(str, range(max(1, width))))
        try:
            return pl.read_csv(f"{ruler}\n{text}".encode(), separator=separator, infer_schema=False)
        except pl.exceptions.ComputeError:
            pass
    records, batches = _records(text, separator, name), []
    while batch := list(itertools.islice(records, BATCH_ROWS)):
        columns = list(itertools.zip_longest(*batch)) or [(None,) * len(batch)]
        batches.append(
            pl.DataFrame([pl.Series(str(i), cells, pl.String) for i, cells in enumerate(columns)])
        )
    return pl.concat(batches, how="diagonal").with_columns(pl.all().replace("", None))


def _records(text: str, separator: str, name: str | None) -> Iterator[list[str]]:
    """Yield the records of a file, or without a `name` those of a piece that may end mid-quote."""
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    file = io.StringIO(text, newline="")
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=name is not None)
    start = 1
    try:
        for record in reader:
            yield record
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{name}, line {start}: a quotation mark opens a field but none ends it ({error}). "
            'Close it, and write a quotation mark within a quoted field as "".'
        ) from error
