"""One 2-D array of an HDF5 file, which is open only during each read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gpukmeans.backend.arrays import HostArray
from gpukmeans.backend.errors import Argument, Message
from gpukmeans.backend.extras import require
from gpukmeans.backend.wording import quoted
from gpukmeans.data.formats.shard import FileShard, Unchanged
from gpukmeans.data.formats.wrapped import StoreShard

HDF5 = (".h5", ".hdf5")


class Hdf5File(FileShard):
    """The array that `columns` names, or else the file's only one of two dimensions."""

    def __init__(self, path: Path, name: str, columns: Sequence[str] | None) -> None:
        self.file = Unchanged(path, name)
        shapes = {}

        def note(key: str, item: Any) -> None:
            shapes[key] = getattr(item, "shape", None) or ()

        with self._open() as root:
            root.visititems(note)
            tables = [key for key, shape in shapes.items() if len(shape) == 2]
            keys = [key.strip("/") for key in columns or tables]
            if len(keys) != 1 or keys[0] not in tables:
                raise ValueError(
                    Message(
                        f"{name} holds {len(tables)} arrays of two dimensions ({quoted(tables)}). "
                        "Choose one with ",
                        Argument("columns"),
                        ".",
                    )
                )
            self.key = keys[0]
            stored = StoreShard(root[keys[0]])
            self._edges = stored.edges()
        super().__init__(name, (stored.rows, stored.width), stored.dtype)

    def read(self, start: int, stop: int) -> HostArray:
        """Return the decoded rows."""
        with self._open() as root:
            return StoreShard(root[self.key]).read(start, stop)

    def take(self, rows: HostArray) -> HostArray:
        """Return the given rows."""
        with self._open() as root:
            return StoreShard(root[self.key]).take(rows)

    def edges(self) -> Sequence[int]:
        """Return the first row of each chunk but the first."""
        return self._edges

    @contextmanager
    def _open(self) -> Iterator[Any]:
        h5py = require("h5py", "hdf5", "Reading HDF5")
        with self.file.open() as file:
            try:
                with h5py.File(file, "r") as root:
                    yield root
            except OSError as error:
                raise ValueError(
                    f"{self.file.name} is truncated, damaged or not HDF5 ({error}). "
                    "Copy or write the file again."
                ) from error
