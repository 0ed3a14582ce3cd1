"""Walk over the rows of one problem, for code that measures them outside the kernels."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from gpukmeans.backend.arrays import HOST_TILE, Array
from gpukmeans.backend.interop import adopt
from gpukmeans.data.kinds.base import Input, Setup


def dense_pieces(data: Input, values: int = HOST_TILE) -> Iterator[Array]:
    """Yield the rows where they live, as (m, d) arrays of about that many values."""
    _, n, d = data.shape
    step = max(1, values // d)
    if data.kind == "sparse":
        rows = data.original.tocsr()
        yield from (rows[start : start + step].toarray() for start in range(0, n, step))
        return
    blocks: Iterable[Array]
    if data.kind == "dask":
        chunks = data.original.rechunk({1: -1}).blocks.ravel()
        blocks = (adopt(chunk.compute(), "X")[None, ...] for chunk in chunks)
    else:
        blocks = (block for block, _ in data.blocks(Setup(data.choose_gpu(None))))
    for block in blocks:
        m = block.shape[1]
        yield from (block[0, start : min(start + step, m), :] for start in range(0, m, step))
