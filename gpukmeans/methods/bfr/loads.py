"""Read any dense X, or an iterator of blocks, once and in loads of planned sizes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpukmeans.backend.arrays import Array, as_float64, namespace, nbytes, to_device_of
from gpukmeans.backend.interop import adopt
from gpukmeans.data.kinds import as_features
from gpukmeans.data.kinds.base import Input, Setup
from gpukmeans.data.kinds.frames import library_of
from gpukmeans.data.sources.blocks import Naming
from gpukmeans.model.unlabelled import block_input, is_empty


@dataclass(frozen=True)
class Load:
    """Consecutive rows (1, m, d) as they were given, and their (1, m) weights."""

    rows: Array
    weights: Array | None
    naming: Naming

    def __len__(self) -> int:
        """Return the number of rows."""
        return int(self.rows.shape[1])

    def part(self, start: int, stop: int) -> Load:
        """Return some of the rows, without a copy."""
        if stop - start == len(self):
            return self
        weights = None if self.weights is None else self.weights[:, start:stop]
        naming = replace(self.naming, first=self.naming.first + start)
        return Load(self.rows[:, start:stop, :], weights, naming)

    def fill(self, start: int, other: Load) -> None:
        """Copy the other's rows and weights into this one's, from row `start` on."""
        places = slice(start, start + len(other))
        self.rows[:, places, :] = as_float64(to_device_of(other.rows, self.rows))
        if self.weights is not None:
            self.weights[:, places] = to_device_of(other.weights, self.weights)


def read(data: Input, weights: Array | None, setup: Setup, first: int = 0) -> Iterator[Load]:
    """Yield the input's rows, which are numbered from `first`, with their checked weights."""
    start = 0
    for rows, naming in data.blocks(setup):
        stop = start + rows.shape[1]
        own = None if weights is None else to_device_of(weights[:, start:stop], rows)
        yield Load(rows, own, replace(naming, first=naming.first + first))
        start = stop


def is_stream(X: Any) -> bool:
    """Return whether X gives blocks of rows, rather than holds rows."""
    if isinstance(X, list | tuple):
        return bool(X) and len(getattr(X[0], "shape", ())) == 2
    if not isinstance(X, Iterable) or isinstance(X, str | bytes | Input) or library_of(X):
        return False
    return isinstance(X, Iterator) or not (hasattr(X, "shape") or hasattr(X, "__array__"))


def peek(blocks: Iterator[Any], columns: Sequence[str] | None) -> tuple[Input, Iterator[Any]]:
    """Return the first block that has rows, and all blocks as if none had been read."""
    skipped: list[Any] = []
    for block in blocks:
        if not is_empty(block):
            data = as_features(block, columns)
            return data, itertools.chain(skipped, [data], blocks)
        skipped.append(block)
    raise ValueError("X gave no rows. If the iterator has been used before, pass a new one.")


def read_blocks(
    blocks: Iterator[Any], weights: Iterator[Any] | None, like: Input, setup: Setup
) -> Iterator[Load]:
    """Yield the rows of blocks that have the columns of `like`, with an array of weights each."""
    first = 0
    for number, block in enumerate(blocks):
        given = None if weights is None else next(weights, None)
        if weights is not None and given is None:
            raise ValueError(f"sample_weight has nothing for block {number}. Give each an array.")
        if is_empty(block):
            continue
        try:
            data = block_input(block, like.shape[2], like.columns)
            checked = _checked(data, given)
        except (TypeError, ValueError) as error:
            raise type(error)(f"In block {number}: {error}") from error
        like.dtype = max(like.dtype, data.dtype)  # one float64 block makes the centres float64
        yield from read(data, checked, setup, first)
        first += data.shape[1]
    if weights is not None and next(weights, None) is not None:
        raise ValueError("sample_weight has more arrays than X has blocks. Give each block one.")


def _checked(data: Input, weights: Any) -> Array | None:
    """Return a block's checked weights. Unlike a whole X's, they may all be zero."""
    if weights is None:
        return None
    weights = adopt(weights, "sample_weight")
    xp = namespace(weights)
    if bool(xp.any(weights != 0)):
        return data.check_weights(weights)
    ones: Array = data.check_weights(xp.ones_like(weights))
    return ones * 0.0


def evened(loads: Iterable[Load], size_after: Callable[[int], int]) -> Iterator[Load]:
    """Yield the same rows in new loads, so that no result depends on how they were cut.

    `size_after` gives the rows of the next load, from the bytes of those before. Each load is valid
    until the next is asked for.
    """
    held = None
    count = 0
    read_bytes = 0
    size = size_after(0)
    for load in loads:
        start = 0
        while start < len(load):
            part = load.part(start, min(start + size - count, len(load)))
            start += len(part)
            read_bytes += nbytes(part.rows)
            if len(part) < size:
                if held is None or count == 0:
                    held = replace(held or _blank(part, size), naming=part.naming)
                held.fill(count, part)  # at once, since its maker may fill the same buffer again
                count = (count + len(part)) % size
                if count:
                    continue
                part = held
            yield part
            size = size_after(read_bytes)
            if held is not None and len(held) != size:
                held = None
    if held is not None and count:
        yield held.part(0, count)


def _blank(like: Load, size: int) -> Load:
    """Return room for `size` rows in float64, which holds those of any dtype."""
    xp = namespace(like.rows)
    weights = None if like.weights is None else xp.empty((1, size), dtype=xp.float64)
    return Load(xp.empty((1, size, like.rows.shape[2]), dtype=xp.float64), weights, like.naming)
