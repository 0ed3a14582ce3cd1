"""Rows on disk: files, and Zarr or HDF5 arrays."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, to_device_of, to_host
from gpukmeans.backend.errors import Argument, Data, Message
from gpukmeans.data import validation
from gpukmeans.data.budget import block_rows, default_budget
from gpukmeans.data.formats import Dataset
from gpukmeans.data.kinds.base import Input, Setup, joined
from gpukmeans.data.kinds.dense import DenseInput
from gpukmeans.data.kinds.loaded import LoadedInput, check_loadable
from gpukmeans.data.moments import Columns, Measure
from gpukmeans.data.queries import Query
from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.blocks import Naming
from gpukmeans.data.sources.local import blocks_of, streamed
from gpukmeans.data.sources.weights import normalized

GLIMPSED_RUNS = 4  # more know a sorted file better, and read more of it
# On the CPU, a query's block should still be in cache once it is read, yet repay the set-up.
HOST_BLOCK_BYTES, HOST_BLOCK_ROWS = 2**23, 8192


class DatasetInput(Input):
    """The `Input` of rows that are read a block at a time."""

    kind = "dataset"

    def __init__(self, X: Any, dataset: Dataset, columns: tuple[str, ...] | None = None) -> None:
        """Wrap X, which `dataset` reads. If it names its columns, they must be `columns`."""
        like = validation.check_layout(dataset.shape, dataset.dtype)
        self.original, self.dataset, self.columns = X, dataset, dataset.columns
        self.shape = like.shape
        self.dtype = validation.center_dtype(like)
        self._stored = dataset.shape[1] * dataset.dtype.itemsize
        self._naming = Naming(0, dataset.locate, dataset.columns)
        if columns is not None and self.columns not in (None, columns):
            raise ValueError(
                Message(
                    Data(),
                    f" has the columns {list(self.columns or ())}, but the model was fitted on "
                    f"{list(columns)}. Pass those to open_dataset as ",
                    Argument("columns"),
                    "[...].",
                )
            )

    def in_memory(self, limit: int | None, purpose: str) -> Input:
        check_loadable(self.shape[1] * self._stored, limit, purpose)
        return LoadedInput(self.dataset.read(0, self.shape[1]), self, self._naming)

    def blocks(self, setup: Setup) -> Iterator[tuple[Array, Naming]]:
        sizes = self.row_sizes(self._stored, setup, "float64")
        budget = None if setup.memory_limit is None else setup.memory_limit // 2
        rows = block_rows(sizes, budget)
        if setup.gpu is None:
            rows = min(rows, max(HOST_BLOCK_ROWS, HOST_BLOCK_BYTES // self._stored))
        return blocks_of(self.dataset, rows, setup.gpu, self._naming)

    def moments(self, weights: Array | None, setup: Setup) -> Columns:
        shares = normalized(weights)[0]

        def sweep(measure: Measure) -> Iterator[Any]:
            for rows, naming in self.blocks(setup):
                span = slice(naming.first, naming.first + rows.shape[1])
                yield measure(
                    rows, None if shares is None else to_device_of(shares[:, span], rows), naming
                )

        return Columns(sweep, self.shape[1], shares, setup.kernels)

    def source(
        self, weights: Array | None, setup: Setup, k: int, passes: int, whole: bool = False
    ) -> AbstractContextManager[Source]:
        """Rows that fit are read once."""
        n = self.shape[1]
        sizes = self.row_sizes(self._stored, setup)
        budget = setup.memory_limit or default_budget(setup.gpu)
        # The rows reach a GPU through the host's memory.
        room = min(budget, setup.memory_limit or default_budget(None))
        if sizes.whole(1, n, k, weights is not None) <= room:
            dense = DenseInput(self.dataset.read(0, n), self.columns)
            dense.naming = self._naming
            return dense.whole(weights, setup, k, passes, room - n * sizes.stored)
        plan = self.plan(setup, k, passes, self._naming)
        return streamed(self.dataset, weights, setup.gpu, plan, k, sizes, budget)

    def glimpse(self, count: int) -> HostArray | None:
        """Take a few runs, since a lone row may cost as much as its row group."""
        n = self.shape[1]
        length = min(count // GLIMPSED_RUNS, n)
        starts = np.linspace(0, n - length, GLIMPSED_RUNS).astype(np.int64)
        return self.dataset.take(np.unique(starts[:, None] + np.arange(length)))

    def answers(self, query: Query, centers: Array, setup: Setup) -> Iterator[tuple[Array, ...]]:
        for rows, naming in self.blocks(setup):
            answer = setup.answer(query, rows, centers, naming, self.shape[1])
            del rows  # before the next block is asked for
            yield tuple(map(to_host, answer))

    def answer(self, query: Query, centers: Array, setup: Setup) -> tuple[Array, ...]:
        return joined(self.answers(query, centers, setup), self.shape[1])
