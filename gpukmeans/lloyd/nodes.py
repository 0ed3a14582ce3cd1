"""The rows of a tree's nodes, taken from any source in loads of bounded size."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from array_api_compat import is_cupy_array

from gpukmeans.backend.arrays import Array, HostArray, namespace, take_rows, to_device_of, to_host
from gpukmeans.data.budget import default_budget
from gpukmeans.data.problem import Problem
from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.parted import PartedSource
from gpukmeans.kernels.contract import Block, Totals
from gpukmeans.kernels.records import Nodes

MOST_ROWS = 2**18  # that are listed at once, at some hundred bytes each
# Rows that are copied to be summed. The CPU wants them in cache; a GPU wants few launches.
HOST_COPY_VALUES = 2**20
GPU_COPY_VALUES = 2**23
LOAD_SHARE = 0.5  # of the memory at hand; larger loads read a file fewer times
ARRAY_LOAD = 2**25  # bytes; rows in memory are cheap to take again, and the promise holds there
LEAF_ROWS = 8  # a leaf's exact sums take as much memory as this many rows


class Loader:
    """Gives kernels the rows that a tree lists. Rows in memory stay where they are."""

    def __init__(self, source: Source, room: int = 0) -> None:
        """Let a load of streamed rows take `room` bytes, or by default as much as a part does."""
        self.source = source
        if isinstance(source, PartedSource):
            self.block = source.block
            weights = source.weights
            # As they are read, put in order and viewed, and with their lists.
            self.rows = room // (3 * np.dtype(source.plan.dtype).itemsize * source.shape[2] + 128)
            self.rows = self.rows or int(np.diff(source.parts.edges).max())
        else:
            self.block = source.subset(None).block
            weights = self.block.weights
            self.rows = MOST_ROWS
        self.weights = None if weights is None else to_host(weights)[0]

    def weights_of(self, rows: HostArray) -> HostArray:
        """Return the weights of these rows."""
        return np.ones(len(rows)) if self.weights is None else self.weights[rows]

    def locate(self, rows: HostArray) -> tuple[Block, HostArray]:
        """Return a block that holds these rows, and their numbers in it."""
        if not self.source.streamed:
            return self.block, rows
        return replace(self.block, X=self.source.take(rows[None])), np.arange(len(rows))

    def copy(self, rows: HostArray) -> Block:
        """Return a block of just these rows, with their weights."""
        block, numbers = self.locate(rows)
        X = block.X if self.source.streamed else take_rows(block.X, numbers[None])
        weights = None if self.weights is None else to_device_of(self.weights[None, rows], X)
        return replace(block, X=X, weights=weights, limit=None)


def load_room(problem: Problem) -> int:
    """Return the bytes for a load, while a source holds no rows of its own."""
    setup = problem.setup
    if problem.data.kind == "array" and setup.memory_limit is None:
        return ARRAY_LOAD
    return int(LOAD_SHARE * (setup.memory_limit or default_budget(setup.gpu)))


def runs(sizes: HostArray, most: int) -> Iterator[slice]:
    """Cut a list into runs whose `sizes` add up to at most `most`, or that have one item."""
    ends = np.cumsum(sizes)
    start = 0
    while start < len(sizes):
        limit = ends[start] - sizes[start] + most
        stop = max(start + 1, int(np.searchsorted(ends, limit, side="right")))
        yield slice(start, stop)
        start = stop


def pieces(nodes: Nodes, most: int) -> Iterator[tuple[slice, Nodes]]:
    """Yield stretches of at most `most` of the rows, each with what it has of every node."""
    for start in range(0, len(nodes.rows), most):
        stop = min(start + most, len(nodes.rows))
        edges = np.clip(nodes.edges, start, stop) - start
        yield slice(start, stop), Nodes(nodes.rows[start:stop], edges)


def owners(nodes: Nodes, dtype: type = np.int32) -> HostArray:
    """Return the node of each listed row."""
    return np.repeat(np.arange(len(nodes.edges) - 1, dtype=dtype), np.diff(nodes.edges))


def centers_of(loader: Loader, leaves: Nodes, costs: HostArray | None = None) -> Array:
    """Return the (1, leaves, d) centres from exact sums, and set each row's weighted cost there."""
    source = loader.source
    like = source.place(loader.block.X[:, :1, :])
    d = source.shape[2]
    centers = namespace(like).empty((1, len(leaves.edges) - 1, d), dtype=like.dtype)
    values = GPU_COPY_VALUES if is_cupy_array(like) else HOST_COPY_VALUES
    most = loader.rows if source.streamed else min(MOST_ROWS, max(1, values // d))
    for run in runs(np.diff(leaves.edges) + LEAF_ROWS, most):
        edges = leaves.edges[run.start : run.stop + 1]
        some = Nodes(leaves.rows[edges[0] : edges[-1]], edges - edges[0])
        centers[:, run, :] = _centers(loader, some, most, costs)
    return centers


def _centers(loader: Loader, leaves: Nodes, most: int, costs: HostArray | None) -> Array:
    """As `centers_of`, for leaves that fit one load, or for one leaf that takes several."""
    source = loader.source
    kernels = source.metric.kernels
    k = len(leaves.edges) - 1
    sums: Array = None
    for _, piece in pieces(leaves, most):
        block = loader.copy(piece.rows)
        totaller = kernels.totaller(block, k)
        more = totaller.total(to_device_of(owners(piece)[None], block.X))
        if sums is None:
            sums = more
            # From one of its rows, the centre of identical rows stays exactly on them.
            firsts = source.place(take_rows(block.X, piece.edges[None, :-1]))
        else:
            xp = namespace(more)
            sums = xp.sum(xp.concat([sums, more]), axis=0, keepdims=True)
    totals = Totals(sums, to_device_of(np.zeros(1, np.int64), sums))
    means = kernels.updater(block, k)(totals, firsts, np.ones(1, bool)).centers
    centers = source.place(source.metric.with_centers(means, firsts))
    if costs is not None:
        for _, piece in pieces(leaves, most):
            if len(leaves.rows) > most:
                totaller = kernels.totaller(loader.copy(piece.rows), k)
                totaller.total(to_device_of(owners(piece)[None], centers))
            costs[piece.rows] = to_host(totaller.costs(centers))[0] * loader.weights_of(piece.rows)
    return centers
