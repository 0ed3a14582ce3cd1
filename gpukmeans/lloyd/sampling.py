"""Random samples and batches of any source's rows, as sources of their own."""

from __future__ import annotations

from collections.abc import Generator

import numpy as np

from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.memory import MemorySource

# One draw may cost a pass over the weights, and one fetch a pass over a file, so each serves many
# batches: this many at first, then twice as many each time, up to a number of rows and of bytes.
FIRST_BATCHES = 16
MOST_ROWS = 2**21
MOST_BYTES = 2**28


def sample(source: Source, count: int, rng: np.random.Generator) -> MemorySource:
    """Return `count` rows drawn in proportion to weight, which so have no weights themselves."""
    drawn: MemorySource = source.subset(source.draw(rng.random((1, count))), weighted=False)
    return drawn


def batches(
    source: Source, size: int, rng: np.random.Generator, memory_limit: int | None
) -> Generator[MemorySource]:
    """Yield samples of `size` rows without end. They do not depend on `memory_limit`."""
    room = MOST_BYTES if memory_limit is None else memory_limit // 4
    most = max(1, min(MOST_ROWS, room // (8 * source.shape[2])) // size)
    count = min(FIRST_BATCHES, most)
    while True:
        rows = source.draw(rng.random((1, count * size)))
        pool = source
        if source.streamed:
            pool = source.subset(rows, weighted=False)
            rows = np.arange(count * size)[None]
        for start in range(0, count * size, size):
            yield pool.subset(rows[:, start : start + size], weighted=False)
        count = min(2 * count, most)
