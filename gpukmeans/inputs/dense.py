"""An array that lies whole in the memory of the host or of a GPU."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from array_api_compat import is_cupy_array

from gpukmeans import validation
from gpukmeans.algorithms import scaling
from gpukmeans.arrays import Array, HostArray, beside, namespace, nbytes
from gpukmeans.devices import choose_gpu, move
from gpukmeans.inputs.base import Input, Query, Setup
from gpukmeans.interop import give_back
from gpukmeans.kernels.base import promised_bytes
from gpukmeans.sources.base import Source
from gpukmeans.sources.blocks import Naming
from gpukmeans.sources.memory import MemorySource
from gpukmeans.sources.weights import normalized

VIEWED_VALUES = 2**22  # that a query converts at once; fewer repay its set-up less


class DenseInput(Input):
    """See `Input`."""

    def __init__(self, X: Any, columns: tuple[str, ...] | None = None) -> None:
        self.original, self.columns = X, columns
        self.rows, self.batched = validation.check_rows(X)
        self.kind, self.shape = "batch" if self.batched else "array", self.rows.shape
        self.dtype, self.on_gpu = validation.center_dtype(self.rows), is_cupy_array(self.rows)

    def choose_gpu(self, device: str | None) -> int | None:
        """See `Input.choose_gpu`."""
        return choose_gpu(device, self.rows)

    def give_back(self, array: Array) -> Array:
        """See `Input.give_back`."""
        return give_back(array if self.batched else array[0, ...], self.original)

    def scaling(
        self, scale: str, weights: Array | None, setup: Setup
    ) -> tuple[HostArray, HostArray]:
        """See `Input.scaling`. The rows are measured where they are."""
        weights = None if weights is None else beside(weights, self.rows)
        found = scaling.moments(self.rows, normalized(weights)[0], Naming(columns=self.columns))
        if scale == "robust":
            return scaling.median_and_range(self.rows, weights)
        return scaling.offset_and_spread(scale, found)

    def source(
        self, weights: Array | None, setup: Setup, k: int, passes: int, whole: bool = False
    ) -> AbstractContextManager[Source]:
        """See `Input.source`."""
        dtype = self.working_dtype(setup.view)
        copy = math.prod(self.shape) * np.dtype(dtype).itemsize * bool(setup.view)
        limit = promised_bytes(nbytes(self.rows), self.shape) - copy if copy else None
        rows = move(self.rows, setup.gpu)
        return nullcontext(
            MemorySource.of(
                rows,
                None if weights is None else beside(weights, rows),
                setup.choose_kernels(rows, k, passes),
                dtype,
                view=setup.view,
                naming=Naming(columns=self.columns),
                limit=limit,
            )
        )

    def answer(self, query: Query, centers: Array, setup: Setup) -> tuple[Array, ...]:
        """See `Input.answer`."""
        batch, n, d = self.shape
        step = max(1, VIEWED_VALUES // (batch * d)) if setup.view else n
        pieces = (
            setup.answer(
                query,
                move(self.rows[:, start : min(start + step, n), :], setup.gpu),
                centers,
                Naming(start, columns=self.columns),
            )
            for start in range(0, n, step)
        )
        return joined(pieces, n)


def joined(pieces: Iterable[tuple[Array, ...]], n: int) -> tuple[Array, ...]:
    """Return the answers for consecutive rows as arrays of all n, holding one piece at a time."""
    results: tuple[Array, ...] = ()
    start = 0
    for piece in pieces:
        count, xp = piece[0].shape[1], namespace(piece[0])
        if count == n:
            return piece
        results = results or tuple(
            xp.empty((part.shape[0], n, *part.shape[2:]), dtype=part.dtype) for part in piece
        )
        for result, part in zip(results, piece, strict=True):
            result[:, start : start + count, ...] = part
        start += count
    return results
