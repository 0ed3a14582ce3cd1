"""Parquet files, decoded a batch at a time so that a row group may be of any size."""

from __future__ import annotations

import bisect
import io
import itertools
import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.data.columns import refuse_ids
from gpukmeans.data.formats import schema
from gpukmeans.data.formats.shard import FileShard, Unchanged

BATCH_VALUES = 2**20  # decoded at once: fewer calls, more memory
BUFFER_BYTES = 2**16  # read ahead in each column. Without a buffer, Arrow reads a whole group
PARKED_CURSORS = 2  # a pass over the rows keeps its place while another reader cuts in


class _Unheld(io.RawIOBase):
    """A file that is open only during each read."""

    def __init__(self, file: Unchanged) -> None:
        self.file, self.size, self.position = file, file.size, 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self.position = (0, self.position, self.size)[whence] + offset
        return self.position

    def read(self, size: int = -1) -> bytes:
        with self.file.open() as file:
            file.seek(self.position)
            data = file.read(min(size, self.size))
        self.position += len(data)
        return data


class Cursor:
    """A place in a file, with the decoder that has reached it."""

    def __init__(self, shard: ParquetFile) -> None:
        self.shard = shard
        self.reader = shard.open()
        self.batches: Iterator[Any] = iter(())
        self.batch: Any = None
        self.start = self.stop = 0  # the rows of `batch`

    def reaches(self, row: int) -> bool:
        """Tell whether going on from here decodes no more than starting `row`'s group again."""
        return self.start <= row and self.stop > self.shard.starts[self.shard.group_of(row)]

    def advance(self, row: int) -> None:
        """Make `batch` the one that holds `row`."""
        shard = self.shard
        if not self.reaches(row):
            group = shard.group_of(row)
            size = max(1, BATCH_VALUES // max(1, shard.width))
            self.batches = self.reader.iter_batches(size, [group], shard.fields, use_threads=False)
            self.start = self.stop = shard.starts[group]
        while self.stop <= row:
            self.batch = next(self.batches, None)
            if self.batch is None:
                raise OSError(f"its values end at row {self.stop}")
            self.start = self.stop
            self.stop = self.stop + self.batch.num_rows


class Cursors:
    """The few cursors that all files of a dataset keep between reads."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.parked: list[Cursor] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Cursors, ()

    @contextmanager
    def near(self, shard: ParquetFile, row: int) -> Iterator[Cursor]:
        """Lend one thread the cursor that reaches `row` soonest."""
        with self.lock:
            usable = [c for c in self.parked if c.shard is shard and c.start <= row]
            cursor = max(usable, key=lambda c: c.start, default=None)
            if cursor:
                self.parked.remove(cursor)
        cursor = cursor or Cursor(shard)
        yield cursor
        if cursor.batch is not None:
            with self.lock:
                self.parked = [*self.parked, cursor][-PARKED_CURSORS:]


class ParquetFile(FileShard):
    """The numeric columns, or one list column, of a Parquet file.

    With `columns=None` the file chooses. `order` is an earlier file's choice, whose order is kept.
    """

    def __init__(
        self,
        path: Path,
        name: str,
        cursors: Cursors,
        columns: Sequence[str] | None,
        order: Sequence[str] = (),
    ) -> None:
        self.file = Unchanged(path, name)
        self.name = name
        self.cursors = cursors
        with self._decoding("its footer"):
            reader = self.open()
            layout, footer = reader.schema_arrow, reader.metadata
            index = (layout.pandas_metadata or {}).get("index_columns", [])
            counts = [footer.row_group(g).num_rows for g in range(footer.num_row_groups)]
            if sum(counts) != footer.num_rows or min(counts, default=0) < 0:
                raise OSError(f"it claims {footer.num_rows} rows, and its groups {sum(counts)}")
        self.starts = [0, *itertools.accumulate(counts)]
        self.fields: list[str] = []
        self.listed = False
        try:
            chosen = columns or schema.choose_columns(layout, index, name)
            self.fields = list(order if sorted(order) == sorted(chosen) else chosen)
            kinds = schema.check_columns(layout, self.fields, name)
        except (TypeError, ValueError):
            if self.starts[-1]:
                raise
            super().__init__(name, (0, 0), np.dtype(np.float32))  # empty tables lose their types
            return
        dtype = np.result_type(*{schema.number_dtype(kind) for kind in kinds})
        self.listed = schema.is_list(kinds[0])
        self.columns = None if self.listed else tuple(self.fields)
        width = self._list_width(reader, kinds[0]) if self.listed else len(kinds)
        super().__init__(name, (self.starts[-1], width), dtype)
        if not (columns or order or self.listed) and self.rows:
            refuse_ids(self.fields, lambda j: self._first_values(reader, self.fields[j]), name)

    def _first_values(self, reader: Any, field: str) -> HostArray:
        with self._decoding("row 0"):
            values = next(reader.iter_batches(BATCH_VALUES, columns=[field], use_threads=False))
        return np.asarray(values.column(0).drop_null().to_numpy(zero_copy_only=False), np.float64)

    def _list_width(self, reader: Any, kind: Any) -> int:
        fixed = getattr(schema.stored(kind), "list_size", None)
        if fixed is not None or not self.starts[-1]:
            return int(fixed or 0)
        with self._decoding("row 0"):  # the footer does not say how long the lists are
            lists = next(reader.iter_batches(1, columns=self.fields, use_threads=False)).column(0)
        self._refuse_null(lists, self.fields[0], np.arange(1))
        if schema.is_spark(kind):
            return int(schema.spark_rows(lists).shape[1])
        if not len(lists[0]):
            raise ValueError(
                f"Column {self.fields[0]!r} has an empty list at {self.locate(0)}. "
                "Drop or fill such rows first."
            )
        return len(lists[0])

    def open(self) -> Any:
        """Return a pyarrow reader that holds no file descriptor."""
        return schema.arrow("pyarrow.parquet").ParquetFile(
            _Unheld(self.file),
            buffer_size=BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )

    @contextmanager
    def _decoding(self, where: str) -> Iterator[None]:
        errors = (OSError, UnicodeError, json.JSONDecodeError, schema.arrow().ArrowException)
        try:
            yield
        except (MemoryError, PermissionError, FileNotFoundError):
            raise
        except errors as error:
            self.file.check()
            raise ValueError(
                f"{self.name} is truncated, damaged or not Parquet: decoding failed at {where} "
                f"({str(error).strip()}). Copy or write the file again."
            ) from error

    def group_of(self, row: int) -> int:
        """Return the row group that holds `row`."""
        return bisect.bisect_right(self.starts, row) - 1

    def edges(self) -> Sequence[int]:
        """Return the first row of each row group but the first."""
        return self.starts[1:-1]

    def read(self, start: int, stop: int) -> HostArray:
        """Return the decoded rows."""
        return self.take(np.arange(start, stop))

    def take(self, rows: HostArray) -> HostArray:
        """Return the given rows, skipping the row groups that hold none."""
        self.file.check()
        out = np.empty((len(rows), self.width), self.dtype)
        with self.cursors.near(self, int(rows[0])) as cursor:
            i = 0
            while i < len(rows):
                with self._decoding(f"row {rows[i]} or soon after"):
                    cursor.advance(int(rows[i]))
                j = int(rows.searchsorted(cursor.stop))
                within = rows[i:j] - cursor.start
                if within[-1] - within[0] == j - i - 1:
                    batch = cursor.batch.slice(within[0], j - i)
                else:
                    batch = cursor.batch.take(within)
                self._convert(batch, rows[i:j], out[i:j])
                i = j
            if rows[-1] == self.rows - 1:
                cursor.batch = None  # nothing follows, so the cursor is not kept
        return out

    def _convert(self, batch: Any, rows: HostArray, out: HostArray) -> None:
        if not self.listed:
            # Stacking and then transposing is kinder to the cache than filling columns.
            out[:] = np.stack([self._numbers(batch.column(f), f, rows) for f in self.fields]).T
            return
        field = self.fields[0]
        lists = batch.column(field)
        lists = getattr(lists, "storage", lists)
        self._refuse_null(lists, field, rows)
        spark = schema.is_spark(lists.type)
        if spark or hasattr(lists, "offsets"):
            lengths = schema.spark_sizes(lists) if spark else np.diff(lists.offsets.to_numpy())
            wrong = lengths != self.width
            if wrong.any():
                at = int(wrong.argmax())
                raise ValueError(
                    f"Column {field!r} has a list of {lengths[at]} values at "
                    f"{self.locate(rows[at])}, where {self.width} are expected. "
                    "Give every row the same number of values."
                )
        values = schema.spark_rows(lists) if spark else self._numbers(lists.flatten(), field, rows)
        out[:] = values.reshape(out.shape)

    def _numbers(self, values: Any, field: str, rows: HostArray) -> HostArray:
        self._refuse_null(values, field, rows)
        if schema.arrow().types.is_decimal(values.type):
            values = values.cast("string").cast("float64")  # the direct cast rounds twice
        return np.asarray(values.to_numpy(zero_copy_only=False))

    def _refuse_null(self, values: Any, field: str, rows: HostArray) -> None:
        if values.null_count:
            at = int(values.is_null().to_numpy(zero_copy_only=False).argmax())
            raise ValueError(
                f"Column {field!r} has a null at {self.locate(rows[at * len(rows) // len(values)])}"
                ". Drop or fill missing values first."
            )
