"""What every file or array of a dataset provides."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gpukmeans.backend.arrays import HostArray

SKIP_BYTES = 2**14  # reading through a gap this small is cheaper than another call
RUN_BYTES = 2**23  # the most that is read at once to pick rows from: fewer calls, more memory


class Shard(ABC):
    """Consecutive rows of a dataset. Rows are counted from the shard's first.

    Parameters
    ----------
    name : str
        What messages call it. An array without a name has "".
    shape : tuple of int
        (rows, columns).
    dtype : numpy.dtype
        As stored. `read` and `take` return this one.
    """

    columns: tuple[str, ...] | None = None

    def __init__(self, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        if dtype.kind not in "biuf" and dtype.name != "bfloat16":
            raise TypeError(
                f"{name or 'The array'} holds {dtype} values, which are not real numbers. "
                "Store plain floats or integers."
            )
        if len(shape) != 2:
            raise ValueError(
                f"{name or 'The array'} has shape {shape}, but must be 2-D: (rows, columns). "
                "Reshape it, with reshape(-1, 1) for one column."
            )
        self.name, self.dtype = name, dtype
        self.rows, self.width = map(int, shape)
        self.row_bytes = max(1, self.width * dtype.itemsize)

    @abstractmethod
    def read(self, start: int, stop: int) -> HostArray:
        """Return a range of rows that is not empty."""

    @abstractmethod
    def take(self, rows: HostArray) -> HostArray:
        """Return the given rows, of which there is at least one, in strictly rising order."""

    def edges(self) -> Sequence[int]:
        """Return the inner rows at which a separately decoded piece starts."""
        return ()

    def piece_end(self, start: int) -> int:
        """Return where a small read from `start` should end, to decode nothing twice."""
        return start + max(1, RUN_BYTES // self.row_bytes)

    def locate(self, row: int) -> str:
        """Return words that lead a reader to `row`."""
        return f"row {row} of {self.name}" if self.name else f"row {row}"

    def pick(
        self, rows: HostArray, read: Callable[[int, int], HostArray], chunk: int = 1
    ) -> HostArray:
        """Return rising `rows` with one `read` for each run of neighbours.

        No run ends inside a `chunk` of rows that the next run needs too.
        """
        gap = max(chunk, SKIP_BYTES // self.row_bytes)
        longest = max(1, RUN_BYTES // self.row_bytes // chunk) * chunk
        ends = np.flatnonzero((np.diff(rows) > gap) | (np.diff(rows // longest) > 0)) + 1
        out = np.empty((len(rows), self.width), self.dtype)
        for i, j in itertools.pairwise([0, *ends.tolist(), len(rows)]):
            first = int(rows[i])
            run = read(first, int(rows[j - 1]) + 1)
            out[i:j] = run if len(run) == j - i else run[rows[i:j] - first]
        return out


def check_size(name: str, size: int, expected: int) -> None:
    """Refuse a file that is no longer the size that it was when opened."""
    if size != expected:
        change = "was truncated" if size < expected else "has grown"
        raise OSError(
            f"{name} {change} from {expected} to {size} bytes since it was opened. "
            "Open it again once it is complete."
        )


class Unchanged:
    """A file that must stay as it was when this was made."""

    def __init__(self, path: Path, name: str) -> None:
        self.path = path
        self.name = name
        found = path.stat()
        self.size = found.st_size
        self._version = (found.st_ino, found.st_mtime_ns)

    def check(self) -> None:
        """Refuse the file if it has been cut, extended, rewritten or replaced."""
        found = self.path.stat()
        check_size(self.name, found.st_size, self.size)
        if (found.st_ino, found.st_mtime_ns) != self._version:
            raise OSError(
                f"{self.name} was rewritten or replaced since it was opened. "
                "Open it again once it is complete."
            )

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Yield the file for reading, and check it before and after."""
        self.check()
        try:
            with self.path.open("rb") as file:
                yield file
        finally:
            self.check()


class FileShard(Shard):
    """A shard that is read from a `file`."""

    file: Unchanged

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Open a pickle that knows only the file's path and size."""
        vars(self).update(state)
        if "file" not in state:
            self.file = Unchanged(state["path"], state["name"])
            self.file.size = state["size"]
