"""Walk over the rows of one problem, for code that measures them outside the kernels."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from gpukmeans.arrays import HOST_TILE, Array, tiles
from gpukmeans.inputs.base import Input, Setup
from gpukmeans.interop import adopt


def dense_pieces(data: Input, least_rows: int = 1) -> Iterator[Array]:
    """Yield the rows where they live, as (m, d) arrays that fit the cache or have `least_rows`."""
    _, n, d = data.shape
    width = min(d, HOST_TILE // least_rows)
    if data.kind == "sparse":
        rows, step = data.original.tocsr(), max(1, HOST_TILE // width)
        yield from (rows[start : start + step].toarray() for start in range(0, n, step))
        return
    blocks: Iterable[Array]
    if data.kind == "dask":
        chunks = data.original.rechunk({1: -1}).blocks.ravel()
        blocks = (adopt(chunk.compute(), "X")[None, ...] for chunk in chunks)
    else:
        blocks = (block for block, _ in data.blocks(Setup(data.choose_gpu(None))))
    for block in blocks:
        if block.shape[1]:
            yield from (block[0, span, :] for _, span in tiles(block, width))
