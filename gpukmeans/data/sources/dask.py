"""Run the parts of a Dask array as tasks, on the current `distributed.Client` or locally.

Each process keeps the parts that it has seen. The scheduler sends a task to the worker that holds
its block, so it nearly always finds its caches; one that does not rebuilds them.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import uuid
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import dask
import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, download, to_device_of, to_host
from gpukmeans.backend.devices import choose_gpu, move, working_on
from gpukmeans.data.budget import COVER_BYTES_A_ROW, Sizes, default_budget
from gpukmeans.data.sources.part import NumberedCenters, Part, Plan
from gpukmeans.data.sources.parted import Task, add_up

FAN_IN = 8  # totals that one task adds; the tree depends only on the number of parts
WORKER_SHARE = 0.25  # of a worker's memory limit, for caches that Dask cannot spill


@dataclass(frozen=True)
class Job:
    """What every task of one source is told."""

    device: str
    k: int
    sizes: Sizes
    memory_limit: int | None  # for each worker
    token: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass
class _Held:
    spare: int
    parts: dict[int, Part] = field(default_factory=dict)


_held: dict[str, _Held] = {}
_ended: deque[str] = deque(maxlen=64)  # after an error, their tasks may still be starting
_holding = threading.Lock()


def current_client() -> Any:
    """Return the `distributed.Client` that Dask would compute on, or None."""
    return getattr(dask.base.get_scheduler(), "__self__", None)


def as_rows(block: Array, gpu: int | None) -> Array:
    """Return one of Dask's blocks as (1, m, d) rows on `gpu`."""
    if hasattr(block, "tocsr") or hasattr(block, "todense") or np.ma.is_masked(block):
        raise TypeError(
            f"X's chunks are of type {type(block).__name__}, and must be dense NumPy or CuPy "
            "arrays with no masked value. Convert them with X.map_blocks."
        )
    return move(block[None, ...], gpu)


def shared_out(weights: HostArray | None, edges: list[int]) -> list[Any]:
    """Return the weights between `edges`, each sent in a graph of its own to keep those small.

    Unlike scattered data, they can be had again if their worker is lost.
    """
    if weights is None:
        return [None] * (len(edges) - 1)
    return [_node(piece).persist() for piece in np.split(weights, edges[1:-1], axis=1)]


class DaskParts:
    """`Parts` that run as Dask tasks."""

    def __init__(
        self, blocks: list[Any], edges: list[int], weights: HostArray | None, job: Job
    ) -> None:
        """Take the delayed blocks that start at `edges`, which should be persisted."""
        self._blocks, self.edges, self._job = blocks, edges, job
        self._weights = shared_out(weights, edges)

    def take(self, rows: HostArray) -> Array:
        # The driver uses a GPU only if it has one.
        owners = np.searchsorted(self.edges, rows, side="right") - 1
        order = np.argsort(owners, kind="stable")
        indices, starts = np.unique(owners[order], return_index=True)
        tasks = [
            dask.delayed(_take)(self._blocks[i], _node(own - self.edges[i]))
            for i, own in zip(indices, np.split(rows[order], starts[1:]), strict=True)
        ]
        values = np.concatenate(dask.compute(*tasks), axis=1)[:, np.argsort(order)]
        return move(values, None if self._job.device == "cpu" else choose_gpu("auto", None))

    def map(self, plan: Plan, task: Task, *arguments: Any) -> list[Any]:
        return list(dask.compute(*self._tasks(plan, task, arguments)))

    def total(self, plan: Plan, task: Task, *arguments: Any) -> tuple[HostArray, ...]:
        level = self._tasks(plan, task, arguments)
        while len(level) > 1:
            level = [
                dask.delayed(add_up)(*level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)
            ]
        totals: tuple[HostArray, ...] = level[0].compute()
        return totals

    def some(self, plan: Plan, task: Task, shared: Any, own: Mapping[int, Any]) -> list[Any]:
        return list(dask.compute(*self._tasks(plan, task, (shared,), own)))

    def close(self) -> None:
        """Drop this source's caches in every process."""
        _forget(self._job.token)
        client = current_client()
        if client is not None and client.status == "running":
            client.run(_forget, self._job.token, on_error="ignore")

    def _tasks(
        self,
        plan: Plan,
        task: Task,
        arguments: tuple[Any, ...],
        own: Mapping[int, Any] | None = None,
    ) -> list[Any]:
        call = _node(_Call(self._job, plan, task, tuple(map(_on_host, arguments))))
        return [
            dask.delayed(_visit)(call, self.edges[i], self._blocks[i], self._weights[i], *extra)
            for i, *extra in (own.items() if own else zip(range(len(self._blocks))))
        ]


class _Call:
    """A task's arguments. Dask would take a tuple or a dataclass apart, once for every part."""

    def __init__(self, job: Job, plan: Plan, task: Task, arguments: tuple[Any, ...]) -> None:
        self.job, self.plan, self.task, self.arguments = job, plan, task, arguments


def _node(value: Any) -> Any:
    return dask.delayed(value, traverse=False)


def _on_host(argument: Any) -> Any:
    if isinstance(argument, NumberedCenters):
        return NumberedCenters(argument.number, to_host(argument.centers))
    return to_host(argument) if hasattr(argument, "shape") else argument


def _take(block: Array, rows: HostArray) -> HostArray:
    as_rows(block[:0], None)
    return to_host(block[rows])[None]


def _visit(call: _Call, first: int, block: Array, weights: HostArray | None, *own: Any) -> Any:
    job = call.job
    gpu = choose_gpu(job.device, block)
    with working_on(gpu):
        part = _part(job, first, block.shape[0], gpu)
        load = functools.partial(_load, block, weights, gpu)
        result = part.visit(call.plan, load, call.task, *call.arguments, *own)
        return tuple(download(*result)) if isinstance(result, tuple) else _on_host(result)


def _part(job: Job, first: int, rows: int, gpu: int | None) -> Part:
    """Return this process's part, which is resident if there was room when it was first seen."""
    with _holding:
        if job.token in _ended:
            return Part(first, None, kept=0)
        if job.token not in _held:
            _held[job.token] = _Held(job.memory_limit or _worker_budget(gpu))
        held = _held[job.token]
        if first not in held.parts:
            size, limit = job.sizes.resident(rows, job.k)
            resident = size <= held.spare
            held.parts[first] = Part(first, limit if resident else None, COVER_BYTES_A_ROW)
            held.spare -= size * resident
        return held.parts[first]


def _load(block: Array, weights: HostArray | None, gpu: int | None) -> tuple[Array, Array | None]:
    rows = as_rows(block, gpu)
    return rows, None if weights is None else to_device_of(weights, rows)


def _worker_budget(gpu: int | None) -> int:
    if gpu is None and "distributed" in sys.modules:
        from distributed import get_worker

        with contextlib.suppress(ValueError):  # Dask's local scheduler has no workers
            limit = get_worker().memory_manager.memory_limit
            if limit:
                return int(WORKER_SHARE * limit)
    return default_budget(gpu)


def _forget(token: str) -> None:
    with _holding:
        _ended.append(token)
        _held.pop(token, None)
