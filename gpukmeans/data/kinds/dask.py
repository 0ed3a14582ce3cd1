"""A Dask array. Its rows stay with the workers, and answers about them are lazy Dask arrays."""

from __future__ import annotations

import functools
import operator
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np
from array_api_compat import is_cupy_array
from dask.highlevelgraph import HighLevelGraph

from gpukmeans.backend.arrays import Array, HostArray, dtype_name, to_device_of, to_host
from gpukmeans.backend.devices import choose_gpu, parse_device, working_on
from gpukmeans.data import validation
from gpukmeans.data.budget import default_budget
from gpukmeans.data.kinds.base import Input, Setup
from gpukmeans.data.kinds.converted import ConvertedInput, ConvertedRows
from gpukmeans.data.kinds.dense import DenseInput
from gpukmeans.data.kinds.loaded import LoadedInput, check_loadable
from gpukmeans.data.moments import Columns, Measure
from gpukmeans.data.queries import Query
from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.blocks import NUMBERED, Naming
from gpukmeans.data.sources.dask import DaskParts, Job, as_rows, current_client, shared_out
from gpukmeans.data.sources.parted import PartedSource
from gpukmeans.data.sources.weights import normalized
from gpukmeans.data.support import Needs
from gpukmeans.metrics.base import Metric


class DaskInput(Input):
    """The `Input` of a Dask array.

    Each worker chooses its own device, so `Setup.gpu` is always None.
    """

    kind = "dask"

    def __init__(self, X: Any) -> None:
        self.original = X
        if X.ndim == 3:
            raise ValueError("A Dask array cannot hold a batch. Pass one 2-D problem at a time.")
        if np.isnan(X.shape).any():
            X = X.copy().compute_chunk_sizes()  # it works in place
        like = validation.check_layout(X.shape, X.dtype)
        self.shape = like.shape
        self.dtype = validation.center_dtype(like)
        self.rows = X.rechunk({1: -1})
        self.on_gpu = is_cupy_array(X._meta)
        self._device = "cuda" if self.on_gpu else "cpu"

    def choose_gpu(self, device: str | None) -> None:
        """Note the device for the workers. See `Input.choose_gpu`."""
        if device is not None:
            self._device = parse_device(device)[0]

    def check_weights(self, sample_weight: Any) -> Array | None:
        """They come to the driver, which draws rows by them."""
        weights = super().check_weights(dask.compute(sample_weight, traverse=False)[0])
        return None if weights is None else to_host(weights)

    def suited(self, needs: Needs, metric: Metric, scaled: bool) -> Input:
        if Needs.LOCAL not in needs:
            return self

        def computed(rows: Any) -> HostArray:
            return to_host(as_rows(rows.compute(), None)[0])

        edges = np.unique(np.cumsum(self.rows.chunks[0]))[:-1].tolist()
        return ConvertedInput(self, ConvertedRows(self.rows, computed, [e for e in edges if e]))

    def in_memory(self, limit: int | None, purpose: str) -> Input:
        # The rows come to this process, even from a cluster.
        # Dask holds the chunks while it joins them.
        check_loadable(self.rows.nbytes, limit, purpose, copies=2)
        return LoadedInput(self.rows.compute(), self, Naming(columns=self.columns))

    def give_back(self, array: Array) -> Array:
        """Labels are a Dask array even if the rows were computed."""
        if array.ndim == 2 and dtype_name(array) == "int32" and not isinstance(array, da.Array):
            chunks = tuple(length for length in self.rows.chunks[0] if length)
            return da.from_array(to_host(array)[0], (chunks,), name=False)
        return array[0] if isinstance(array, da.Array) else super().give_back(array)

    def moments(self, weights: Array | None, setup: Setup) -> Columns:
        blocks, starts, _ = zip(*self._spans(self.rows), strict=True)
        shares = normalized(weights)[0]
        pieces = shared_out(shares, [*starts, self.shape[1]])

        def sweep(measure: Measure) -> Any:
            task = dask.delayed(functools.partial(_measure, measure))
            return dask.compute(*map(task, blocks, pieces, starts))

        return Columns(sweep, self.shape[1], shares, setup.kernels)

    @contextmanager
    def source(
        self, weights: Array | None, setup: Setup, k: int, passes: int, whole: bool = False
    ) -> Iterator[Source]:
        """Yield the source of the workers' parts, or of rows that fit this process.

        Without a client, rows that fit are computed once, and others for each pass.
        """
        rows = self.rows
        client = current_client()
        budget = setup.memory_limit or default_budget(None)
        sizes = self.row_sizes(self.shape[2] * rows.dtype.itemsize, setup)
        # Dask holds the chunks, and what it made them from, while it joins them.
        needed = sizes.whole(1, self.shape[1], k, weights is not None) + 2 * rows.nbytes
        if client is None and needed <= budget:
            gpu = choose_gpu(self._device, None)
            with working_on(gpu):
                dense = DenseInput(as_rows(rows.compute(), gpu))
                room = budget - rows.nbytes
                with dense.whole(weights, replace(setup, gpu=gpu), k, passes, room) as source:
                    yield source
            return
        rows = rows.persist() if client else rows  # the workers keep it only while this name lives
        blocks, starts, _ = zip(*self._spans(rows), strict=True)
        job = Job(self._device, k, sizes, setup.memory_limit)
        weights, unit = normalized(weights)
        parts = DaskParts(list(blocks), [*starts, self.shape[1]], weights, job)
        try:
            yield PartedSource(parts, self.plan(setup, k, passes, NUMBERED), weights, unit)
        finally:
            parts.close()

    def answer(self, query: Query, centers: Array, setup: Setup) -> tuple[Array, ...]:
        # The arrays have X's chunks of rows, less the empty ones.
        centers = to_host(centers)
        # The centres are rows too, and show the answers' shapes and types.
        likes = replace(setup, kernels="generic").answer(query, centers[:, :1], centers, NUMBERED)
        ask = functools.partial(_answer, query, centers, setup, self._device, self.shape[1])
        rows, token = self.rows, uuid.uuid4().hex
        edges = np.cumsum([0, *rows.chunks[0]]).tolist()
        filled = [i for i, length in enumerate(rows.chunks[0]) if length]
        # Delayed objects would take longer to make than small chunks take to answer.
        asking: dict[Any, Any] = {f"query-{token}": ask}
        for i in filled:
            asking[token, i] = (operator.call, f"query-{token}", (rows.name, i, 0), edges[i])

        def part(item: int, like: Array) -> Array:
            name = f"gpukmeans-{token}-{item}"
            rest = (0,) * (like.ndim - 2)
            picking = {
                (name, 0, place, *rest): (operator.getitem, (token, i), item)
                for place, i in enumerate(filled)
            }
            graph = HighLevelGraph.from_collections(name, asking | picking, [rows])
            chunks = (1, tuple(rows.chunks[0][i] for i in filled), *like.shape[2:])
            shape = (1, self.shape[1], *like.shape[2:])
            return da.Array(graph, name, chunks, meta=like, shape=shape)

        return tuple(part(item, like) for item, like in enumerate(likes))

    def answers(self, query: Query, centers: Array, setup: Setup) -> Iterator[tuple[Array, ...]]:
        arrays = dask.persist(*self.answer(query, centers, setup))
        for i in range(arrays[0].numblocks[1]):
            yield dask.compute(*(array.blocks[:, i] for array in arrays))

    def totals(
        self, labels: Array, costs: Array, weights: Array | None, k: int
    ) -> tuple[HostArray, HostArray]:
        counting = da.bincount(labels[0] + 1, minlength=k + 1)
        inertia, sizes = dask.compute(_summed(costs, weights), counting)
        return inertia, sizes[None, 1:].astype(np.int64)

    def inertia(self, costs: Array, weights: Array | None) -> HostArray:
        inertia: HostArray = _summed(costs, weights).compute()
        return inertia

    @staticmethod
    def _spans(rows: Any) -> list[tuple[Any, int, int]]:
        """Return each delayed block that has rows, with its first row and its end."""
        edges = np.cumsum([0, *rows.chunks[0]]).tolist()
        spans = zip(rows.to_delayed()[:, 0], edges, edges[1:], strict=False)
        return [span for span in spans if span[2] > span[1]]


def _summed(costs: Array, weights: HostArray | None) -> Array:
    if weights is not None:
        edges = np.cumsum([0, *costs.chunks[1]])
        lengths = costs.chunks[1]
        pieces = zip(shared_out(weights, edges.tolist()), lengths, strict=True)
        costs = costs * da.hstack(
            [da.from_delayed(own, (1, m), weights.dtype) for own, m in pieces]
        )
    return costs.sum(axis=1)


def _measure(measure: Measure, block: Array, weights: HostArray | None, first: int) -> Any:
    rows = as_rows(block, choose_gpu(None, block))
    return measure(rows, None if weights is None else to_device_of(weights, rows), Naming(first))


def _answer(
    query: Query, centers: HostArray, setup: Setup, device: str, n: int, block: Array, first: int
) -> tuple[HostArray, ...]:
    gpu = choose_gpu(device, block)
    with working_on(gpu):
        return tuple(
            map(to_host, setup.answer(query, as_rows(block, gpu), centers, Naming(first), n))
        )
