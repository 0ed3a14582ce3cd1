"""Shards, joined into one table of rows."""

from __future__ import annotations

import bisect
import importlib
import io
import itertools
import operator
import pickle
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.backend.errors import Argument, Message
from gpukmeans.backend.public import public
from gpukmeans.backend.wording import quoted
from gpukmeans.data.formats.shard import RUN_BYTES, Shard
from gpukmeans.data.formats.wrapped import ArrayShard

JOIN_BYTES = 2**22  # a smaller shard shares a block: that costs a copy, but saves a block's work


@public
class Dataset:
    """Rows that stay on disk and are read a block at a time. `open_dataset` makes one.

    Attributes
    ----------
    shape : tuple of int
        (rows, columns).
    dtype : numpy.dtype
        The type that holds the values of every shard, in the machine's byte order.
    columns : tuple of str or None
        The names of a Parquet file's numeric columns.

    Examples
    --------
    >>> rows = Dataset.of(np.arange(10).reshape(5, 2))
    >>> rows.blocks(3)
    [(0, 3), (3, 5)]
    >>> rows[3:].tolist()
    [[6, 7], [8, 9]]
    """

    ndim = 2

    def __init__(self, shards: Sequence[Shard]) -> None:
        self._shards = [shard for shard in shards if shard.rows]
        telling = self._shards or [max(shards, key=lambda shard: shard.width)]
        for shard in telling[1:]:
            _check_alike(shard, telling[0])
        self._starts = [0, *itertools.accumulate(shard.rows for shard in self._shards)]
        self.shape = (self._starts[-1], telling[0].width)
        dtype = np.result_type(*{shard.dtype for shard in telling}).newbyteorder("=")
        self.dtype: np.dtype[Any] = np.dtype(np.float64 if dtype.itemsize > 8 else dtype.type)
        self.columns = next((shard.columns for shard in telling if shard.columns), None)

    @classmethod
    def of(cls, array: HostArray) -> Dataset:
        """Wrap a 2-D NumPy array, whose blocks are then views of it."""
        return cls([ArrayShard(array)])

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the shards' classes by their bare names, which outlast a move."""
        buffer = io.BytesIO()
        _Pickler(buffer).dump(self._shards)
        return vars(self) | {"_shards": buffer.getvalue()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(state["_shards"], bytes):
            self._shards = _Unpickler(io.BytesIO(state["_shards"])).load()

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        shards = f", {len(self._shards):,} shards" if len(self._shards) > 1 else ""
        return f"Dataset({len(self):,} rows, {self.shape[1]:,} columns, {self.dtype}{shards})"

    def blocks(self, most_rows: int) -> list[tuple[int, int]]:
        """Return (start, stop) ranges of at most `most_rows` that cover all rows, in order.

        They end where shards, row groups or chunks do, which makes them cheap to read.
        """
        if operator.index(most_rows) < 1:
            raise ValueError(f"most_rows={most_rows} is too small. It must be at least 1.")
        edges, walls = [], [len(self)]  # where a block may end, and where it must
        for shard, first in zip(self._shards, self._starts, strict=False):
            edges += [*(first + edge for edge in shard.edges()), first + shard.rows]
            if shard.rows * shard.row_bytes >= JOIN_BYTES:
                walls += [first, first + shard.rows]
        walls.sort()
        cuts = [0]
        while (start := cuts[-1]) < len(self):
            limit = min(start + most_rows, walls[bisect.bisect_right(walls, start)])
            beyond = bisect.bisect_right(edges, limit)
            if beyond and edges[beyond - 1] > start:
                cuts.append(edges[beyond - 1])
            else:  # equal parts leave no sliver at the end
                length = edges[beyond] - start
                parts = -(-length // most_rows)
                cuts += [start - (-length * part // parts) for part in range(1, parts + 1)]
        return list(itertools.pairwise(cuts))

    def read(self, start: int, stop: int) -> HostArray:
        """Return rows `start` to `stop`, perhaps read-only. Any thread may call this.

        All reading is done on return, and the memory is given back when the array is dropped.
        """
        start, stop = operator.index(start), operator.index(stop)
        if not 0 <= start <= stop <= len(self):
            raise IndexError(f"Rows {start} to {stop} are not a range within {len(self)} rows.")
        if start < stop and self.shape[1]:
            shard, first = self._find(start)
            if stop <= first + shard.rows and shard.dtype == self.dtype:
                return shard.read(start - first, stop - first)
        return self._copy(start, stop)

    def _copy(self, start: int, stop: int) -> HostArray:
        out = np.empty((stop - start, self.shape[1]), self.dtype)
        row = start
        while row < stop and out.size:
            shard, first = self._find(row)
            end = min(stop - first, shard.rows, shard.piece_end(row - first))
            out[row - start : first + end - start] = shard.read(row - first, end)
            row = first + end
        return out

    def take(self, indices: Any) -> HostArray:
        """Return the rows at `indices`, which may be in any order, repeated or negative."""
        given = np.asarray(indices)
        if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
            raise IndexError(
                f"indices holds {given.dtype} values in shape {given.shape}. "
                "Pass a 1-D array of row numbers."
            )
        outside = (given < -len(self)) | (given >= len(self))
        if outside.any():
            raise IndexError(f"Row {given[outside][0]} is outside the {len(self)} rows.")
        rows, places = np.unique(given.astype(np.int64) % max(1, len(self)), return_inverse=True)
        out = np.empty((len(rows), self.shape[1]), self.dtype)
        i = 0
        while i < len(rows) and out.size:
            shard, first = self._find(int(rows[i]))
            j = int(rows.searchsorted(first + shard.rows))
            out[i:j] = shard.take(rows[i:j] - first)
            i = j
        return out if np.array_equal(rows, given) else out[places]

    def _find(self, row: int) -> tuple[Shard, int]:
        """Return the shard that holds `row`, and its first row."""
        at = bisect.bisect_right(self._starts, row) - 1
        return self._shards[at], self._starts[at]

    def locate(self, row: int) -> str:
        """Return where `row` is stored, such as "row 17 of shard_03.npy"."""
        if not 0 <= row < len(self):
            raise IndexError(f"Row {row} is outside the {len(self)} rows.")
        shard, first = self._find(row)
        return shard.locate(row - first)

    def __getitem__(self, key: Any) -> Any:
        rows, *rest = key if isinstance(key, tuple) else (key,)
        if isinstance(rows, slice):
            span = range(len(self))[rows]
            dense = span.step == 1 and span
            out = self._copy(span.start, span.stop) if dense else self.take(np.asarray(span))
        elif np.ndim(rows) == 0:
            return self.take([rows])[0, *rest]
        elif all(isinstance(columns, slice) or np.ndim(columns) == 0 for columns in rest):
            out = self.take(rows)
        else:
            out = self.take(rows)
            return out[np.arange(len(out)), *rest]  # two index arrays pair up, as in NumPy
        return out[:, *rest]

    def __iter__(self) -> Iterator[HostArray]:
        for start, stop in self.blocks(max(1, RUN_BYTES // (8 * max(1, self.shape[1])))):
            yield from self[start:stop]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ValueError("A Dataset must be copied to become an array. Drop copy=False.")
        return np.asarray(self._copy(0, len(self)), dtype)


def _check_alike(shard: Shard, first: Shard) -> None:
    if shard.columns and first.columns and shard.columns != first.columns:
        raise ValueError(
            Message(
                f"{shard.name} and {first.name} do not share the columns "
                f"{quoted(sorted({*shard.columns} ^ {*first.columns}))}. Name the features with ",
                Argument("columns"),
                "[...].",
            )
        )
    if shard.width != first.width:
        raise ValueError(
            f"Shards differ in width: {shard.locate(0)} has {shard.width} values, but "
            f"{first.locate(0)} has {first.width}. Open only files with the same columns."
        )


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> str | None:
        package, _, module = str(getattr(value, "__module__", "")).rpartition(".")
        return f"{module}.{value.__name__}" if package == __package__ and callable(value) else None


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, name: str) -> Any:
        module, _, member = name.partition(".")
        return getattr(importlib.import_module(f"{__package__}.{module}"), member)
