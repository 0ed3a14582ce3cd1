"""Read rows a block at a time on this machine, with the next block read while one is worked on."""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any, Protocol, TypeVar

from gpukmeans.backend.arrays import Array, HostArray, take_rows, to_device_of, to_host
from gpukmeans.backend.devices import move, working_on
from gpukmeans.data.budget import USUAL_LIMBS, Sizes, limb_bytes, row_bytes, share_out
from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.blocks import Naming
from gpukmeans.data.sources.part import Part, Plan
from gpukmeans.data.sources.parted import PartedSource, Task, add_up
from gpukmeans.data.sources.weights import normalized

Value = TypeVar("Value")


class Reader(Protocol):
    """The members of `Dataset` that streaming uses."""

    shape: tuple[int, int]
    dtype: Any

    def blocks(self, most_rows: int) -> list[tuple[int, int]]:
        """Return (start, stop) ranges of at most `most_rows` that cover all rows."""

    def read(self, start: int, stop: int) -> Array:
        """Return rows `start` to `stop`."""

    def take(self, indices: HostArray) -> Array:
        """Return the rows at `indices`."""


class Slices:
    """A `Reader` of the one problem in an array (1, n, d) of any library."""

    def __init__(self, X: Array) -> None:
        self._X, self.shape, self.dtype = X, X.shape[1:], X.dtype

    def blocks(self, most_rows: int) -> list[tuple[int, int]]:
        n = self.shape[0]
        return [(start, min(start + most_rows, n)) for start in range(0, n, most_rows)]

    def read(self, start: int, stop: int) -> Array:
        return self._X[0, start:stop, :]

    def take(self, indices: HostArray) -> Array:
        return take_rows(self._X, indices[None])[0, ...]


def read_ahead(loads: Sequence[Callable[[], Value]]) -> Generator[Value, None, None]:
    """Yield the result of each load, while another thread does the next.

    Close it: a Ctrl-C would be lost while the garbage collector waits for that thread.
    """
    if len(loads) <= 1:
        yield from (load() for load in loads)
        return
    with ThreadPoolExecutor(1, "gpukmeans-reader") as reader:
        pending = [reader.submit(loads[0])]
        for load in loads[1:]:
            pending[0].exception()  # waits, so that no more than two blocks exist at once
            pending.append(reader.submit(load))
            yield pending.pop(0).result()
        yield pending.pop().result()


def load_rows(reader: Reader, start: int, stop: int) -> Array:
    """Return (1, m, d) rows where the reader has them. Any thread may call this.

    Only the thread that works on them moves them: another's CUDA stream would not wait for it.
    """
    return reader.read(start, stop)[None, ...]


def blocks_of(
    reader: Reader, most_rows: int, gpu: int | None, naming: Naming
) -> Iterator[tuple[Array, Naming]]:
    """Yield all rows in (1, m, d) blocks on `gpu`, each with the naming of its places."""
    spans = reader.blocks(most_rows)
    loads = [functools.partial(load_rows, reader, *span) for span in spans]
    with closing(read_ahead(loads)) as loaded:
        for start, _ in spans:
            yield _moved(next(loaded), gpu), Naming(start, naming.row, naming.columns)


def _moved(rows: Array, gpu: int | None) -> Array:
    with working_on(gpu):
        return move(rows, gpu)


@contextmanager
def streamed(
    reader: Reader,
    weights: Array | None,
    gpu: int | None,
    plan: Plan,
    k: int,
    sizes: Sizes,
    budget: int,
) -> Iterator[Source]:
    """Yield the source that keeps what fits `budget` on the working device, and reads the rest."""
    each = row_bytes(bool(plan.view), weights is not None)
    weights, unit = normalized(None if weights is None else to_host(weights))
    parts: list[Part] = []

    def make_source(limbs: int) -> PartedSource:
        shares = share_out(budget, plan.rows, k, sizes, each, gpu is None, limbs)
        spare = shares.spare
        parts.clear()
        for start, stop in reader.blocks(shares.block_rows):
            size, limit = sizes.resident(stop - start, k, limbs)
            size -= (stop - start) * shares.kept
            parts.append(Part(start, limit if size <= spare else None, shares.kept))
            spare -= size * (size <= spare)
        return PartedSource(LocalParts(reader, weights, parts, gpu), plan, weights, unit)

    try:
        source = make_source(USUAL_LIMBS)
        limbs = source.block.grid.limbs
        yield source if limb_bytes(k, sizes.d, limbs) < budget // 50 else make_source(limbs)
    finally:
        parts.clear()  # frees the resident rows before the final pass


class LocalParts:
    """`Parts` on this machine. They are visited one after another, each with all threads."""

    def __init__(
        self, reader: Reader, weights: HostArray | None, parts: list[Part], gpu: int | None
    ) -> None:
        self._reader, self._weights, self._parts, self._gpu = reader, weights, parts, gpu
        self.edges = [*(part.first for part in parts), reader.shape[0]]

    def take(self, rows: HostArray) -> Array:
        return move(self._reader.take(rows)[None, ...], self._gpu)

    def map(self, plan: Plan, task: Task, *arguments: Any) -> list[Any]:
        return list(self._visit(plan, task, arguments))

    def total(self, plan: Plan, task: Task, *arguments: Any) -> tuple[Array, ...]:
        return functools.reduce(add_up, self._visit(plan, task, arguments))

    def some(self, plan: Plan, task: Task, shared: Any, own: Mapping[int, Any]) -> list[Any]:
        return [
            self._parts[i].visit(plan, functools.partial(self._load, i), task, shared, argument)
            for i, argument in own.items()
        ]

    def _visit(self, plan: Plan, task: Task, arguments: tuple[Any, ...]) -> Iterator[Any]:
        absent = [i for i, part in enumerate(self._parts) if not part.loaded]
        with closing(read_ahead([functools.partial(self._read, i) for i in absent])) as loaded:
            for i, part in enumerate(self._parts):
                held = [] if part.loaded else [self._placed(i, next(loaded))]
                yield part.visit(plan, held.pop, task, *arguments)

    def _load(self, index: int) -> tuple[Array, Array | None]:
        return self._placed(index, self._read(index))

    def _read(self, index: int) -> Array:
        return load_rows(self._reader, self.edges[index], self.edges[index + 1])

    def _placed(self, index: int, rows: Array) -> tuple[Array, Array | None]:
        rows = move(rows, self._gpu)
        start, stop = self.edges[index : index + 2]
        return rows, None if self._weights is None else to_device_of(
            self._weights[:, start:stop], rows
        )
