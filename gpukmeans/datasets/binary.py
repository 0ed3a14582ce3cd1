"""Files whose rows lie at fixed offsets: .npy, .fvecs and .bvecs."""

from __future__ import annotations

import functools
import tokenize
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gpukmeans.arrays import HostArray
from gpukmeans.datasets.pages import load_bytes
from gpukmeans.datasets.shard import Shard, reopen
from gpukmeans.datasets.wrapped import MappedShard

VECS_DTYPES = {".fvecs": "<f4", ".bvecs": "u1"}
DIMENSION = np.dtype("<i4")  # stands before each row of a vecs file


class RowFile(Shard):
    """A file of `size` bytes whose rows follow each other from byte `offset` on."""

    path: Path
    size: int
    offset = 0
    prefix = 0  # bytes before each row's values

    def read(self, start: int, stop: int) -> HostArray:
        """Return the rows without a copy, unless they are few."""
        with reopen(self.path, self.name, self.size) as file:
            return self._load(file, start, stop)

    def take(self, rows: HostArray) -> HostArray:
        """Return the given rows, reading little else."""
        with reopen(self.path, self.name, self.size) as file:
            return self.pick(rows, functools.partial(self._load, file))

    def _load(self, file: BinaryIO, start: int, stop: int) -> HostArray:
        stride = self.prefix + self.row_bytes
        raw = load_bytes(file, self.offset + start * stride, (stop - start) * stride)
        return self._values(raw.reshape(-1, stride), start)

    def _values(self, records: HostArray, start: int) -> HostArray:
        return records.view(self.dtype)


class NpyFile(RowFile):
    """A 2-D array that `numpy.save` wrote."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.size = path, path.stat().st_size
        with path.open("rb") as file:
            shape, fortran, dtype = _npy_header(file, name)
            self.offset = file.tell()
        super().__init__(name, (0, 0) if shape == (0,) else shape, dtype)
        self.fortran = fortran and min(shape) > 1
        held, needed = self.size - self.offset, self.rows * self.width * dtype.itemsize
        if held < needed:
            column = held // (self.rows * dtype.itemsize)
            end = f"column {column}" if self.fortran else f"row {held // self.row_bytes}"
            raise ValueError(
                f"{name} is truncated at {end}: its header claims shape {shape}, which takes "
                f"{needed} bytes, but {held} follow. Copy or write the file again."
            )
        if held > needed:
            raise ValueError(
                f"{name} has {held - needed} bytes after the {self.rows} rows that its header "
                "claims. Save one array to each file."
            )

    def read(self, start: int, stop: int) -> HostArray:
        """Return the rows, gathered from each column if the file is in Fortran order."""
        return self.take(np.arange(start, stop)) if self.fortran else super().read(start, stop)

    def take(self, rows: HostArray) -> HostArray:
        """Return the given rows."""
        if not self.fortran:
            return super().take(rows)
        with reopen(self.path, self.name, self.size) as file:
            mapped = np.memmap(file, self.dtype, "r", self.offset, (self.rows, self.width), "F")
        return MappedShard(mapped).take(rows)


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
        self.path, self.size = path, path.stat().st_size
        dtype = np.dtype(VECS_DTYPES[path.suffix.lower()])
        with path.open("rb") as file:
            width = int.from_bytes(file.read(self.prefix), "little", signed=True)
        if self.size and width < 1:
            raise ValueError(
                f"Row 0 of {name} claims {width} values, so this is not a {path.suffix} file. "
                "Check its format."
            )
        rows, rest = divmod(self.size, self.prefix + width * dtype.itemsize)
        super().__init__(name, (rows, width), dtype)
        if rest:
            raise ValueError(
                f"{name} is truncated at row {rows}, or its rows differ in length: {self.size} "
                f"bytes are no whole number of rows of {width} values. Copy or write it again."
            )

    def _values(self, records: HostArray, start: int) -> HostArray:
        widths = records[:, : self.prefix].view(DIMENSION)[:, 0]
        if (wrong := widths != self.width).any():
            row = int(wrong.argmax())
            raise ValueError(
                f"The vector at {self.locate(start + row)} claims {widths[row]} values, but the "
                f"first has {self.width}. The file is damaged, or mixes dimensions."
            )
        return records[:, self.prefix :].view(self.dtype)
