"""Share the memory that a block may use among the filter's caches."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.cuda.float16 import LANES, MOST_GROUPS, quantized_width
from gpukmeans.kernels.cuda.rows import ceil_div
from gpukmeans.kernels.cuda.tiling import Tiling
from gpukmeans.kernels.groups import group_size

QUEUE_BYTES = 20  # a row, as are the next three
EVENT_BYTES = 16
NORM_BYTES = 8
SORT_BYTES = 20
SCRATCH_BYTES = 40_000_000  # kept for the queue before any cache is granted
MOST_CHUNK_ROWS = 2**27  # keeps offsets into the queue within 32 bits

# With fewer groups, or less work a pass, sorting and planning cost more than they save.
PRUNE_FROM_GROUPS = 6
PRUNE_FROM_PRODUCTS = 2**33
# Likewise for sorting moved rows into runs, which saves an atomic a value.
RUNS_FROM_COLUMNS, RUNS_FROM_VALUES = 48, 10**8


@dataclass(frozen=True)
class Budget:
    """What an assigner keeps."""

    keep_quantized: bool  # else they are made again for each chunk
    prune: bool
    in_runs: bool  # see `runs`
    groups: int
    group_tiles: int
    chunk_blocks: int  # blocks of rows in one launch


def spare_bytes(block: Block, state: dict[str, Any]) -> int:
    """Return the allowance less what others hold."""
    # Labels, distances and an earlier run's labels; or k-means||'s costs and owners instead.
    row_bytes = (16 if state["totalled"] else 24) + 8 * state["WEIGHTED"]
    others = state["labels"].size * row_bytes + state["sums"].nbytes + 8 * state["centers"].nbytes
    return int(block.allowance - others)


def share(
    block: Block, k: int, tiling: Tiling, spare: int, in_place: bool, repeated: bool
) -> Budget:
    """Return a budget within `spare` bytes: copies come first, then bounds, then long chunks."""
    batch, n, d = block.X.shape
    blocks = batch * ceil_div(n, tiling.rows)
    rows = blocks * tiling.rows
    quantized_bytes = NORM_BYTES + (0 if in_place else 2 * quantized_width(d))
    keep_quantized = "quantized" in block.cache or rows * quantized_bytes <= spare - SCRATCH_BYTES
    spare -= rows * quantized_bytes * keep_quantized

    tiles, most = ceil_div(k, LANES.value), MOST_GROUPS
    affordable = min(tiles, most, ((spare - SCRATCH_BYTES) // rows - SORT_BYTES) * 15 // 64)
    worthwhile = repeated and n < 2**31 and rows * k * max(d, 64) >= PRUNE_FROM_PRODUCTS
    prune = keep_quantized and worthwhile and affordable >= PRUNE_FROM_GROUPS
    if prune and affordable < tiles:
        most = affordable
    size = LANES.value if tiles <= most else group_size(k, LANES.value * tiling.tiles, most)
    groups = ceil_div(k, size)
    if size == LANES.value:  # a product covers several groups, so add blank ones to fill the last
        groups = tiling.tiles * ceil_div(groups, tiling.tiles)

    in_runs = repeated and d >= RUNS_FROM_COLUMNS and rows * d >= RUNS_FROM_VALUES and n < 2**31
    scratch = QUEUE_BYTES + EVENT_BYTES * in_runs + (0 if keep_quantized else quantized_bytes)
    if prune:
        spare -= rows * (SORT_BYTES + 4 * groups) + blocks * (16 + 4 * groups)
    else:
        scratch += 4 * groups
    longest = max(1, min(max(spare, SCRATCH_BYTES // 4) // scratch, MOST_CHUNK_ROWS) // tiling.rows)
    chunk_blocks = ceil_div(blocks, ceil_div(blocks, longest))
    return Budget(keep_quantized, prune, in_runs, groups, size // LANES.value, chunk_blocks)
