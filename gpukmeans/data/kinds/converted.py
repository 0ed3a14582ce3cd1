"""Sparse or Dask rows, read by this process as dense blocks, for work that takes only those."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray
from gpukmeans.data.budget import readable_size
from gpukmeans.data.formats import Dataset
from gpukmeans.data.formats.shard import Shard
from gpukmeans.data.kinds.base import Input, Setup
from gpukmeans.data.kinds.stored import DatasetInput
from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.blocks import Naming


class ConvertedRows(Shard):
    """The rows of X, which `convert` turns into a NumPy array once they have been selected."""

    def __init__(
        self, X: Any, convert: Callable[[Any], HostArray], edges: Sequence[int] = ()
    ) -> None:
        super().__init__("", X.shape, np.dtype(X.dtype))
        self._X = X
        self._convert = convert
        self._edges = edges

    def read(self, start: int, stop: int) -> HostArray:
        return self._convert(self._X[start:stop])

    def take(self, rows: HostArray) -> HostArray:
        return self._convert(self._X[rows])

    def edges(self) -> Sequence[int]:
        return self._edges

    def piece_end(self, start: int) -> int:
        return next((edge for edge in self._edges if edge > start), super().piece_end(start))


class ConvertedInput(DatasetInput):
    """Reads like a dataset, and gives results back as the `given` input would."""

    def __init__(self, given: Input, rows: ConvertedRows, room: int | None = None) -> None:
        """Without a `memory_limit`, the dense rows may take `room` bytes, if that is given."""
        super().__init__(given.original, Dataset([rows]))
        self._given = given
        self._room = room

    def choose_gpu(self, device: str | None) -> int | None:
        return super().choose_gpu("cuda" if device is None and self._given.on_gpu else device)

    def give_back(self, array: Array) -> Array:
        return self._given.give_back(array)

    def in_memory(self, limit: int | None, purpose: str) -> Input:
        size = self.shape[1] * self._stored
        if limit is None and self._room is not None and size > self._room:
            raise MemoryError(
                f"{purpose} needs all rows of X as a dense array, which would take "
                f"{readable_size(size)}. If there is room for that, pass X.toarray()."
            )
        return super().in_memory(limit, purpose)

    def glimpse(self, count: int) -> HostArray | None:
        return self._given.glimpse(count)

    def blocks(self, setup: Setup) -> Iterator[tuple[Array, Naming]]:
        return super().blocks(self._limited(setup))

    def source(
        self, weights: Array | None, setup: Setup, k: int, passes: int, whole: bool = False
    ) -> AbstractContextManager[Source]:
        return super().source(weights, self._limited(setup), k, passes, whole)

    def _limited(self, setup: Setup) -> Setup:
        return replace(setup, memory_limit=setup.memory_limit or self._room)
