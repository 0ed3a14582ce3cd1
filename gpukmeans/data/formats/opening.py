"""Turn paths, patterns and arrays into datasets."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gpukmeans.backend.errors import Argument, Message
from gpukmeans.backend.files import PathLike
from gpukmeans.backend.wording import quoted
from gpukmeans.data.formats.binary import BIN_DTYPES, VECS_DTYPES, BinFile, NpyFile, VecsFile
from gpukmeans.data.formats.dataset import Dataset
from gpukmeans.data.formats.hdf5 import HDF5, Hdf5File
from gpukmeans.data.formats.parquet import Cursors, ParquetFile
from gpukmeans.data.formats.shard import Shard
from gpukmeans.data.formats.wrapped import MappedShard, StoreShard

PARQUET = (".parquet", ".parq", ".pq")
ROW_FILES: dict[str, Callable[[Path, str], Shard]] = {
    ".npy": NpyFile,
    **dict.fromkeys(VECS_DTYPES, VecsFile),
    **dict.fromkeys(BIN_DTYPES, BinFile),
}
SUFFIXES = (*ROW_FILES, *PARQUET, *HDF5)


def open_dataset(
    path: PathLike | Iterable[PathLike],
    column: str | Sequence[str] | None = None,
    *,
    columns: str | Sequence[str] | None = None,
) -> Dataset:
    """Open .npy, Parquet, HDF5, .fvecs, .fbin and like files as one table, without loading them.

    Parameters
    ----------
    path : path, glob pattern, folder, or a list of these
        A pattern's or folder's files are sorted naturally, "shard2" before "shard10". A list
        keeps its order.
    column, columns : str or list of str, optional
        Two names for one argument. For Parquet: one column of vectors, or numeric columns. The
        default is the only column of vectors, or else every numeric column, none of which may be an
        id. For HDF5: the array, by default the only one of two dimensions.

    Returns
    -------
    Dataset
        The rows of all the files.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for i in range(3):
    ...         np.save(f"{folder}/part{i}.npy", np.ones((500, 8), "float16"))
    ...     open_dataset(f"{folder}/part*.npy")
    Dataset(1,500 rows, 8 columns, float16, 3 shards)
    """
    whole = isinstance(path, str | bytes) or getattr(path, "ndim", 1) != 1
    several = isinstance(path, Iterable) and not whole
    entries: list[Any] = list(path) if several else [path]  # type: ignore[arg-type]
    if not entries:
        raise ValueError("path is an empty list. Name at least one file.")
    if isinstance(path, set | frozenset):  # its order differs between runs
        entries.sort(key=natural_order)
    files = [file.absolute() for entry in entries for file in _expand(entry)]
    if column is not None and columns is not None:
        raise TypeError("column and columns mean the same. Pass only columns.")
    columns = _check_column(columns if column is None else column, files)
    root = os.path.commonpath([file.parent for file in files if file.drive == files[0].drive])
    cursors = Cursors()
    order = list[str]()
    shards: list[Shard] = []
    for file in files:
        name = str(file).removeprefix(root).lstrip(os.sep)
        if file.suffix.lower() in PARQUET:
            table = ParquetFile(file, name, cursors, columns, order)
            shards.append(table)
            order = order or (table.fields if table.rows else [])
            if table.rows and table.listed and table.fields != order:
                raise ValueError(
                    f"{name} has its vectors in column {table.fields[0]!r}, but earlier files use "
                    f"{quoted(order)}. Open only files with the same columns."
                )
        elif file.suffix.lower() in HDF5:
            shards.append(Hdf5File(file, name, columns))
        else:
            shards.append(ROW_FILES[file.suffix.lower()](file, name))
    return Dataset(shards)


def _check_column(column: Any, files: Sequence[Path]) -> list[str] | None:
    if column is None:
        return None
    names = (
        list(column) if isinstance(column, Iterable) and not isinstance(column, str) else [column]
    )
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"columns={column!r} names no columns. Pass a name or a list of names.")
    if len(set(names)) < len(names):
        raise ValueError(
            Message(Argument("columns", column), " repeats a name. Give each one once.")
        )
    if not any(file.suffix.lower() in (*PARQUET, *HDF5) for file in files):
        raise ValueError(
            f"columns={column!r} is for Parquet or HDF5, and {files[0].name} has no column names. "
            "Leave it out."
        )
    return names


def _expand(entry: Any) -> list[Path]:
    """Return the files that one path, folder or pattern stands for."""
    if not isinstance(entry, str | os.PathLike):
        raise TypeError(
            f"path holds a {type(entry).__name__}. Pass a path, a glob pattern or a list of them; "
            "an array can go straight to fit."
        )
    place = Path(entry).expanduser()
    if place.exists() and os.fspath(entry):
        matches = [place]
    else:
        # Brackets are more often part of a folder's name than a set of characters.
        patterns = (str(place).replace("[", "[[]"), str(place)) if os.fspath(entry) else ()
        found = (glob.glob(pattern, recursive=True) for pattern in patterns)  # noqa: PTH207
        matches = [Path(match) for match in next(filter(None, found), [])]
        matches = [m for m in matches if m.suffix.lower() in SUFFIXES or not _is_marker(m.name)]
    if not matches:
        raise FileNotFoundError(
            f"No file matches {os.fspath(entry)!r}. Check the path; the working folder is "
            f"{Path.cwd()}."
        )
    files = {file for match in matches for file in (_list(match) if match.is_dir() else [match])}
    if not files:
        raise FileNotFoundError(
            f"{entry} holds no {', '.join(SUFFIXES)} file. Name the folder with the shards, or "
            "pass an opened Zarr array straight to fit."
        )
    ordered = sorted(files, key=natural_order)
    for file in ordered:
        if file.suffix.lower() not in SUFFIXES or not file.is_file():
            raise ValueError(
                f"Cannot read {file}: shards are regular files that end in {', '.join(SUFFIXES)}. "
                "Convert it, or leave it out."
            )
    suffixes = {file.suffix.lower() for file in ordered}
    kinds = sorted({".parquet" if suffix in PARQUET else suffix for suffix in suffixes})
    if len(kinds) > 1 and any(match.is_dir() for match in matches):
        raise ValueError(
            f"{entry} holds {' and '.join(kinds)} files. Choose with a pattern, such as "
            f"'**/*{kinds[0]}'."
        )
    return ordered


def _is_marker(name: str) -> bool:
    """Tell whether a name is one that writers use for bookkeeping, such as "_SUCCESS"."""
    return name.startswith((".", "_"))


def _list(folder: Path) -> list[Path]:
    files = []
    for child in folder.iterdir():
        if child.is_dir():
            files += [] if _is_marker(child.name) and "=" not in child.name else _list(child)
        elif child.suffix.lower() in SUFFIXES and not child.name.startswith("."):
            files.append(child)
    return files


def natural_order(path: Any) -> tuple[list[Any], str]:
    """Return a key that sorts "shard2" before "shard10"."""
    parts = re.split(r"(\d+)", str(path))
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], str(path)


def as_dataset(X: Any) -> Dataset | None:
    """Return X as a `Dataset` if its rows are on disk, and otherwise None.

    That is so for a `Dataset`, and for a 2-D `numpy.memmap`, Zarr array or HDF5 dataset.
    """
    if isinstance(X, Dataset):
        return X
    if isinstance(X, np.memmap):
        if X.ndim != 2 or getattr(X, "_mmap", None) is None:  # a copy keeps the class
            return None
        # Unmapping the pages of a copy-on-write map would lose its changes.
        return Dataset.of(X) if X.mode == "c" else Dataset([MappedShard(X)])
    kind = type(X)
    stored = hasattr(kind, "chunks") and (hasattr(kind, "oindex") or hasattr(kind, "read_direct"))
    return Dataset([StoreShard(X)]) if stored and len(X.shape or ()) == 2 else None
