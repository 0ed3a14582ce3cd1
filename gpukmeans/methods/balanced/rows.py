"""The rows as the size limits see them: copies taken together, and measured against centres."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    as_float64,
    download,
    namespace,
    take_rows,
    tiles,
    to_device_of,
    to_host,
)
from gpukmeans.data.sources.blocks import PLAIN, make_block
from gpukmeans.kernels.contract import Block, Kernels
from gpukmeans.kernels.views import View

# Of a stretch of rows and their candidates. Longer ones repay their set-up better, and take memory.
STRETCH_VALUES, STRETCH_CANDIDATES = 2**22, 2**19


class Rows:
    """Some rows of one problem's block, seen through a view. Their figures are on the host."""

    def __init__(
        self, block: Block, kernels: Kernels, numbers: HostArray | None, view: View = PLAIN
    ) -> None:
        """Take the rising `numbers` of the rows, or None for all."""
        self._block = block
        self._kernels = kernels
        self._numbers = numbers
        self._view = view
        self.count = block.X.shape[1] if numbers is None else len(numbers)
        self._step = max(1, STRETCH_VALUES // block.X.shape[2])

    def cheapest(
        self, centers: Array, prices: HostArray, count: int, some: HostArray | None = None
    ) -> Iterator[tuple[HostArray, HostArray, HostArray]]:
        """Yield stretches of the rows, their (m, count) cheapest centres, and cost + price."""
        step = max(1, min(self._step, STRETCH_CANDIDATES // count))
        total = self.count if some is None else len(some)
        for start in range(0, total, step):
            stop = min(start + step, total)
            rows = np.arange(start, stop) if some is None else some[start:stop]
            if some is None and self._numbers is None:
                X = self._block.X[:, start:stop, :]
            else:
                X = take_rows(self._block.X, self._in_block(rows)[None])
            if self._view:
                block = make_block(X, None, self._kernels, view=self._view)
            else:
                block = replace(self._block, X=X, weights=None)
            wide = namespace(X).float64
            clusters, roots = download(*self._kernels.nearest(block, centers, count, wide, prices))
            yield rows, clusters[0], np.square(roots[0])

    def costs(self, centers: Array, rows: HostArray, clusters: HostArray) -> HostArray:
        """Return the cost of each of the rising `rows` at the centre named beside it."""
        X = self._block.X
        rows = self._in_block(rows)
        if not self._view:
            return self._kernels.listed_costs(X, centers, rows, clusters)
        costs = np.empty(len(rows))
        for start in range(0, len(rows), self._step):
            part = slice(start, start + self._step)
            distinct, places = np.unique(rows[part], return_inverse=True)
            viewed = self._kernels.view(take_rows(X, distinct[None]), self._view, "float64")
            costs[part] = self._kernels.listed_costs(viewed, centers, places, clusters[part])
        return costs

    def _in_block(self, rows: HostArray) -> HostArray:
        return rows if self._numbers is None else self._numbers[rows]


def copies(X: Array, kernels: Kernels) -> tuple[HostArray, HostArray] | None:
    """Return the first of each set of equal rows and each row's set, or None if all differ.

    Equal rows lie equally far from a point, and so come together when sorted by that.
    """
    xp = namespace(X)
    _, n, d = X.shape
    sample = np.nan_to_num(as_float64(to_host(X[:, :: -(-n // 8), :])))
    shares = np.sqrt(np.arange(2.0, 2 + d * sample.shape[1])).reshape(-1, d) % 1  # off any lattice
    point = (sample[:, :1] + (sample - sample[:, :1]) * shares).mean(axis=1, keepdims=True)
    keys = kernels.listed_costs(X, to_device_of(point, X), np.arange(n), np.zeros(n, np.int32))
    order = np.argsort(keys)
    (repeats,) = np.nonzero(keys[order[1:]] == keys[order[:-1]])
    if not len(repeats):
        return None
    order = np.argsort(keys, stable=True)
    fresh = np.ones(n, bool)
    for _, part in tiles(repeats[None], d):
        ours, theirs = (take_rows(X, order[None, repeats[part] + i]) for i in (0, 1))
        fresh[repeats[part] + 1] = to_host(xp.any(as_float64(ours) != as_float64(theirs), axis=2))
    firsts = np.empty(n, np.int64)
    firsts[order] = order[fresh][np.cumsum(fresh) - 1]
    is_first = firsts == np.arange(n)
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[firsts]
