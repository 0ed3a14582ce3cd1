"""Shards that wrap an array: in memory, mapped from a file, or in a Zarr or HDF5 store."""

from __future__ import annotations

import mmap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.data.formats import pages
from gpukmeans.data.formats.shard import RUN_BYTES, Shard, check_size

SCATTERED_ROWS = 16  # far-apart rows that are mapped at once, each with the pages around it


class ArrayShard(Shard):
    """A NumPy array, read with plain slices."""

    def __init__(self, array: HostArray, name: str = "") -> None:
        super().__init__(name, array.shape, array.dtype)
        self.array = np.asarray(array)

    def read(self, start: int, stop: int) -> HostArray:
        """Return a view that cannot be written to."""
        view = self.array[start:stop]
        view.flags.writeable = False
        return view

    def take(self, rows: HostArray) -> HostArray:
        """Return a copy of the given rows."""
        return self.array.take(rows, axis=0) if self.array.flags.c_contiguous else self.array[rows]


class MappedShard(ArrayShard):
    """Any view of a shared `numpy.memmap`, which leaves none of its pages resident."""

    def __init__(self, array: Any, whole: Any = None) -> None:
        self.whole = array if whole is None else whole  # knows the file
        path = self.whole.filename
        # A slice counts its rows differently from its file.
        named = path is not None and isinstance(array.base, mmap.mmap)
        super().__init__(array, Path(path).name if named else "")
        self.mapping: mmap.mmap = self.whole._mmap
        self.start = self.whole.offset - self.whole.offset % mmap.ALLOCATIONGRANULARITY
        self._check()

    def _check(self) -> None:
        needed = self.start + len(self.mapping)
        name = str(self.whole.filename or "The mapped file")
        check_size(name, min(self.mapping.size(), needed), needed)

    def read(self, start: int, stop: int) -> HostArray:
        """Return the map's own pages if the rows are contiguous, and otherwise a copy."""
        view = self.array[start:stop]
        if not view.flags.c_contiguous:
            return self.take(np.arange(start, stop))
        self._check()
        return pages.borrow(view, self.mapping)

    def take(self, rows: HostArray) -> HostArray:
        """Copy the rows in pieces, and unmap each piece's pages before the next."""
        self._check()
        out = np.empty((len(rows), self.width), self.dtype)
        down, across = (max(1, abs(stride)) for stride in self.array.strides)
        columns = self.width if across <= down else max(SCATTERED_ROWS, RUN_BYTES // across)
        for i, j in _pieces(rows, RUN_BYTES // (down * (1 if across <= down else SCATTERED_ROWS))):
            first, last = int(rows[i]), int(rows[j - 1])
            for c in range(0, self.width, columns):
                view = self.array[first : last + 1, c : c + columns]
                out[i:j, c : c + columns] = view if len(view) == j - i else view[rows[i:j] - first]
                pages.release(view, self.mapping)
        return out

    def _sample(self) -> bytes:
        """Return the bytes of a few rows, from end to end."""
        count = min(self.rows, SCATTERED_ROWS, max(2, RUN_BYTES // self.row_bytes))
        return self.take(np.linspace(0, self.rows - 1, count, dtype=np.int64)).tobytes()

    def __reduce__(self) -> tuple[Any, ...]:
        offset = self.start + self.array.ctypes.data - pages.address_of(self.mapping)
        place = (self.whole.filename, offset, self.array.shape, self.array.strides, self.dtype)
        try:
            if place[0] and _remap(*place)._sample() == self._sample():
                return _remap, place, {"name": self.name}
        except (OSError, ValueError):
            pass  # the name no longer leads to these rows, so they travel themselves
        return ArrayShard, (self.array, self.name)


def _pieces(rows: HostArray, reach: int) -> Iterator[tuple[int, int]]:
    """Cut rising `rows` into ranges that either span under `reach` rows or hold only a few."""
    i = 0
    while i < len(rows):
        j = min(len(rows), max(i + SCATTERED_ROWS, int(rows.searchsorted(rows[i] + reach))))
        yield i, j
        i = j


def _remap(path: Path, offset: int, shape: Any, strides: Any, dtype: Any) -> MappedShard:
    whole = np.memmap(path, mode="r")
    return MappedShard(np.ndarray(shape, dtype, whole, offset, strides), whole)


class StoreShard(Shard):
    """A Zarr array or an HDF5 dataset."""

    def __init__(self, array: Any) -> None:
        super().__init__("", tuple(array.shape), np.dtype(array.dtype))
        self.array = array
        self.chunk = int(array.chunks[0]) if array.chunks else 1

    def read(self, start: int, stop: int) -> HostArray:
        """Return the decoded rows."""
        rows = np.asarray(self.array[start:stop])
        if rows.shape != (stop - start, self.width):
            raise OSError(
                f"The stored array was resized from {(self.rows, self.width)} to "
                f"{self.array.shape} while being read. Wait until it is complete."
            )
        return rows

    def take(self, rows: HostArray) -> HostArray:
        """Return the given rows, decoding each chunk at most once."""
        return self.pick(rows, self.read, self.chunk)

    def edges(self) -> Sequence[int]:
        """Return the first row of each chunk but the first."""
        return range(self.chunk, self.rows, self.chunk) if self.chunk > 1 else ()

    def piece_end(self, start: int) -> int:
        """Return the end of a chunk."""
        return -(-super().piece_end(start) // self.chunk) * self.chunk

    def __reduce__(self) -> tuple[Any, ...]:
        if not hasattr(self.array, "file"):
            return StoreShard, (self.array,)
        file = self.array.file  # h5py refuses to pickle its handles
        return _reopen_hdf5, (type(file), Path(file.filename).absolute(), self.array.name)


def _reopen_hdf5(opener: Any, path: Path, name: str) -> StoreShard:
    return StoreShard(opener(path, "r")[name])
