"""Share the memory that a block may use between cached copies of its rows and temporaries."""

from __future__ import annotations

from typing import NamedTuple

from gpukmeans.backend.arrays import free_bytes, nbytes
from gpukmeans.kernels.contract import Block

# That others hold: labels, an earlier run's labels, costs, weights, and k-means||'s owners.
ROW_BYTES = 28
SPAN_BYTES = 20_000_000  # for the new labels and the masks of one span of rows
# Tiles get the first before any cache is granted. Beyond the second, launches hardly show.
LEAST_SCRATCH, MOST_SCRATCH = 60_000_000, 2**30


class Room(NamedTuple):
    """Bytes that are still to be had."""

    cache: int
    scratch: int  # for one tile's temporaries, if nothing more is cached


def room_for(block: Block) -> Room:
    """Return what the allowance and the device's free memory leave."""
    batch, n, _ = block.X.shape
    cached = sum(
        nbytes(array) for key in ("float32", "shifted") for array in block.cache.get(key, ())
    )
    spare = block.allowance - ROW_BYTES * batch * n - SPAN_BYTES - cached
    free = free_bytes(block.X) // 2
    cache = max(0, min(spare, free) - LEAST_SCRATCH)
    return Room(cache, min(max(spare, LEAST_SCRATCH // 4), free, MOST_SCRATCH))
