"""Files whose rows lie at fixed offsets: .npy, .fvecs, .fbin and their like.

Rows are copied, and never mapped: touching the map of a file that has been cut kills the process.
"""

from __future__ import annotations

import functools
import struct
import tokenize
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.data.formats.shard import FileShard, Unchanged

VECS_DTYPES = {".fvecs": "<f4", ".bvecs": "u1"}
BIN_DTYPES = {".fbin": "<f4", ".f16bin": "<f2", ".u8bin": "u1", ".i8bin": "i1"}
DIMENSION = np.dtype("<i4")  # stands before each row of a vecs file


class RowFile(FileShard):
    """A file whose rows follow each other from byte `offset` on."""

    offset = 0
    prefix = 0  # bytes before each row's values

    def read(self, start: int, stop: int) -> HostArray:
        """Return the rows."""
        with self.file.open() as file:
            return self._load(file, start, stop)

    def take(self, rows: HostArray) -> HostArray:
        """Return the given rows, reading little else."""
        with self.file.open() as file:
            return self.pick(rows, functools.partial(self._load, file))

    def _load(self, file: BinaryIO, start: int, stop: int) -> HostArray:
        records = np.empty((stop - start, self.prefix + self.row_bytes), np.uint8)
        self._fill(file, start * records.shape[1], records)
        return self._values(records, start)

    def _fill(self, file: BinaryIO, place: int, out: HostArray) -> None:
        file.seek(self.offset + place)
        if file.readinto(out) != out.nbytes:  # type: ignore[attr-defined]
            raise OSError(f"{self.name} was truncated while being read. Wait until it is complete.")

    def _check_length(self, by_columns: bool = False) -> None:
        """Refuse a file that does not hold just the rows that its header claims."""
        held, needed = self.file.size - self.offset, self.rows * self.width * self.dtype.itemsize
        if held < needed:
            column = held // (self.rows * self.dtype.itemsize)
            end = f"column {column}" if by_columns else f"row {max(0, held) // self.row_bytes}"
            raise ValueError(
                f"{self.name} is truncated at {end}: its header claims shape "
                f"{(self.rows, self.width)}, which takes {needed} bytes, but {held} follow. "
                "Copy or write the file again."
            )
        if held > needed:
            raise ValueError(
                f"{self.name} has {held - needed} bytes after the {self.rows} rows that its header "
                "claims. Save one array to each file."
            )

    def _values(self, records: HostArray, start: int) -> HostArray:
        return records.view(self.dtype)


class NpyFile(RowFile):
    """A 2-D array that `numpy.save` wrote."""

    def __init__(self, path: Path, name: str) -> None:
        self.file = Unchanged(path, name)
        with path.open("rb") as file:
            shape, fortran, dtype = _npy_header(file, name)
            self.offset = file.tell()
        super().__init__(name, (0, 0) if shape == (0,) else shape, dtype)
        self.fortran = fortran and min(shape) > 1
        self._check_length(self.fortran)

    def _load(self, file: BinaryIO, start: int, stop: int) -> HostArray:
        if not self.fortran:
            return super()._load(file, start, stop)
        size = self.dtype.itemsize
        columns = np.empty((self.width, (stop - start) * size), np.uint8)
        for j, column in enumerate(columns):
            self._fill(file, (j * self.rows + start) * size, column)
        return columns.view(self.dtype).T


class BinFile(RowFile):
    """Vectors as the billion-scale benchmarks store them: two uint32 sizes, and then the rows."""

    offset = 8

    def __init__(self, path: Path, name: str) -> None:
        self.file = Unchanged(path, name)
        with path.open("rb") as file:
            shape = struct.unpack("<II", file.read(self.offset).ljust(self.offset, b"\xff"))
        super().__init__(name, shape, np.dtype(BIN_DTYPES[path.suffix.lower()]))
        self._check_length()


def _npy_header(file: BinaryIO, name: str) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    npy = np.lib.format
    try:
        short = npy.read_magic(file) == (1, 0)
        header = (npy.read_array_header_1_0 if short else npy.read_array_header_2_0)(file)
        if min(header[0], default=0) < 0:
            raise ValueError(f"its shape is {header[0]}")
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
        raise ValueError(
            f"{name} is damaged, or is not a .npy file ({str(error)[:200]}). "
            "Copy it again, or write it with numpy.save."
        ) from error
    return header


class VecsFile(RowFile):
    """Vectors as the TEXMEX corpora store them: each one's dimension, then its values."""

    prefix = DIMENSION.itemsize

    def __init__(self, path: Path, name: str) -> None:
        self.file = Unchanged(path, name)
        dtype = np.dtype(VECS_DTYPES[path.suffix.lower()])
        with path.open("rb") as file:
            width = int.from_bytes(file.read(self.prefix), "little", signed=True)
        if self.file.size and width < 1:
            raise ValueError(
                f"Row 0 of {name} claims {width} values, so this is not a {path.suffix} file. "
                "Check its format."
            )
        rows, rest = divmod(self.file.size, self.prefix + width * dtype.itemsize)
        super().__init__(name, (rows, width), dtype)
        if rest:
            raise ValueError(
                f"{name} is truncated at row {rows}, or its rows differ in length: "
                f"{self.file.size} bytes are no whole number of rows of {width} values. Copy or "
                "write it again."
            )

    def _values(self, records: HostArray, start: int) -> HostArray:
        widths = records[:, : self.prefix].view(DIMENSION)[:, 0]
        wrong = widths != self.width
        if wrong.any():
            row = int(wrong.argmax())
            raise ValueError(
                f"The vector at {self.locate(start + row)} claims {widths[row]} values, but the "
                f"first has {self.width}. The file is damaged, or mixes dimensions."
            )
        return records[:, self.prefix :].view(self.dtype)
