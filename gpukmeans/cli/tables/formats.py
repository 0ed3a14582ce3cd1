"""Text formats of machine learning: ARFF, word vectors and LIBSVM. Each is one library's call."""

from __future__ import annotations

import dataclasses
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gpukmeans.backend.extras import require
from gpukmeans.cli.tables.table import Table, typed_table

LIBSVM_SUFFIXES = {".libsvm", ".svm", ".svmlight"}
# Both formats are mostly saved as .txt. A table with a time, such as "5 12:30", is no LIBSVM.
_LIBSVM_LINE = re.compile(rb"(?!\S+( \d\d?:\d\d)+\s*$)[-+.,\d]+( qid:\d+)?( +\d+:[-+.\deE]+)+\s*")
_COUNTS = re.compile(rb"(\d+) (\d+) *\r?\n")
# GloVe has no first line of counts, and its shortest vectors have 25 numbers.
_WORD_LINE = rb"%s( -?\d+(\.\d+)?([eE][-+]?\d+)?){%s} *\r?\n"
_WORD = rb"[^\s\d.-][^ \t\n]*"
FEWEST_UNCOUNTED = b"25,"
FIRST_BYTES = 2**16


def read_arff(text: str, name: str) -> Table:
    """Return a Weka file's attributes. Nominal ones are categories, even if spelled as numbers."""
    arff = require("scipy.io.arff", "cli", "Reading ARFF")
    try:
        records, meta = arff.loadarff(io.StringIO(text))
    except Exception as error:  # it raises many kinds on bad text
        raise ValueError(
            f"{name} cannot be read as ARFF ({error}). Dense rows of numeric, nominal and date "
            "attributes can. Save any other table as CSV."
        ) from error
    columns = []
    for column, kind in zip(meta.names(), meta.types(), strict=True):
        values = records[column].astype("datetime64[ms]") if kind == "date" else records[column]
        series = pl.Series(column, values.astype(str) if kind == "nominal" else values.copy())
        columns.append(
            series.replace("?", None).cast(pl.Categorical) if kind == "nominal" else series
        )
    return typed_table(pl.DataFrame(columns).fill_nan(None), name)


def holds_word_vectors(data: bytes) -> bool:
    """Return whether a file starts as word2vec, fastText and GloVe write their text."""
    counts = _COUNTS.match(data)
    if counts is None:
        return bool(re.match(_WORD_LINE % (_WORD, FEWEST_UNCOUNTED), data))
    line = _WORD_LINE % (rb"[^ \n]+", counts[2][:6])
    return int(counts[2]) > 1 and bool(re.match(line, data[counts.end() :][: 16 * FIRST_BYTES]))


def read_word_vectors(data: bytes, name: str) -> Table:
    """Return the columns "word" and "vector". No word is quoted, since any character may be one."""
    counts = _COUNTS.match(data)
    body = data[counts.end() :] if counts else data
    d = len(body[: body.index(b"\n")].strip().split(b" ")) - 1
    try:
        cells = pl.read_csv(
            re.sub(rb" +(?=\r?\n|\Z)", b"", body),
            has_header=False,
            separator=" ",
            quote_char=None,
            encoding="utf8-lossy",
            schema={"word": pl.String} | dict.fromkeys(map(str, range(d)), pl.Float32),
        ).drop_nulls("word")
    except pl.exceptions.PolarsError as error:
        raise ValueError(
            f"{name} starts as word vectors do, but not every line has a word and {d} numbers "
            f"({str(error).splitlines()[0]}). Correct it."
        ) from error
    if counts and int(counts[1]) != cells.height:
        raise ValueError(
            f"{name} has {cells.height:,} words, but its first line says {int(counts[1]):,}. "
            "Copy it again, or correct that line."
        )
    vectors = pl.Series("vector", cells.drop("word").to_numpy(order="c"))
    table = typed_table(cells.select("word").with_columns(vectors), name)
    return dataclasses.replace(table, lines=table.lines + bool(counts))


def is_libsvm(path: str) -> bool:
    """Return whether a file has LIBSVM's suffix, or starts with a label and index:value pairs."""
    if LIBSVM_SUFFIXES & {suffix.lower() for suffix in Path(path).suffixes}:
        return True
    if not Path(path).is_file():  # looking into a pipe would use it up
        return False
    with Path(path).open("rb") as file:
        lines = (line.partition(b"#")[0] for line in file.read(FIRST_BYTES).splitlines())
    first = next(filter(None, lines), b"")[: FIRST_BYTES // 2].rstrip(b"\r")
    whole = first if len(first) < FIRST_BYTES // 2 else first.rpartition(b" ")[0]
    return bool(_LIBSVM_LINE.fullmatch(whole))


def read_libsvm(paths: Sequence[str]) -> tuple[Any, Table]:
    """Return the sparse rows, with a column for each index from 0, and a table of their labels."""
    datasets = require("sklearn.datasets", "cli", "Reading LIBSVM")
    try:
        found = datasets.load_svmlight_files(paths, zero_based=True, multilabel=True)
    except ValueError as error:
        raise ValueError(
            f"{paths[0]} cannot be read as LIBSVM ({error}). Give each line a label and then "
            "index:value pairs, with rising indices."
        ) from error
    X = require("scipy.sparse", "cli", "Reading LIBSVM").vstack(found[::2], format="csr")
    labels = [",".join(f"{one:.15g}" for one in own) for part in found[1::2] for own in part]
    table = typed_table(pl.DataFrame({"label": pl.Series(labels, dtype=pl.String)}), paths[0])
    sizes = [part.shape[0] for part in found[::2]]
    files = list(zip(paths, np.cumsum([0, *sizes]).tolist(), strict=False))
    lines = np.concatenate([np.arange(1, size + 1) for size in sizes])
    return X, dataclasses.replace(table, files=files, lines=lines)
