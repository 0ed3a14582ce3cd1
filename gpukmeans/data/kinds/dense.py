"""An array that lies whole in the memory of the host or of a GPU."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from array_api_compat import is_cupy_array

from gpukmeans.backend.arrays import Array, HostArray, nbytes, to_device_of, to_host, with_device_of
from gpukmeans.backend.devices import choose_gpu, move
from gpukmeans.backend.interop import give_back
from gpukmeans.data import validation
from gpukmeans.data.budget import (
    LEAST_BLOCK_ROWS,
    SURELY_FITS,
    center_bytes,
    default_budget,
    too_small,
)
from gpukmeans.data.formats import as_dataset
from gpukmeans.data.kinds.base import Input, Setup, joined
from gpukmeans.data.moments import Columns, Measure
from gpukmeans.data.queries import Query
from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.blocks import Naming
from gpukmeans.data.sources.local import Slices, blocks_of, streamed
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.data.sources.weights import normalized
from gpukmeans.kernels.contract import BYTES_BESIDES, promised_bytes
from gpukmeans.kernels.origin import robust_origin
from gpukmeans.kernels.views import View

VIEWED_VALUES = 2**21  # that a query converts at once; more leave the cache, and fewer repay less
MOVED_VALUES = 2**25  # likewise, that it uploads or pages in


class DenseInput(Input):
    """The `Input` of an array that one memory holds."""

    def __init__(self, X: Any, columns: tuple[str, ...] | None = None) -> None:
        self.original, self.columns = X, columns
        self.rows, self.batched = validation.check_rows(X)
        self.kind = "batch" if self.batched else "array"
        self.shape = self.rows.shape
        self.dtype = validation.center_dtype(self.rows)
        self.on_gpu = is_cupy_array(self.rows)
        self.naming = Naming(columns=columns)

    def problems(self, span: slice) -> DenseInput:
        """Return some problems of a batch."""
        part = copy.copy(self)
        part.rows = self.rows[span, ...]
        part.naming = replace(self.naming, problem=span.start)
        part.shape = part.rows.shape
        return part

    def problem(self, b: int) -> DenseInput:
        """Return one problem of a batch, as if it had been passed alone."""
        part = self.problems(slice(b, b + 1))
        part.kind = "array"
        part.batched = False
        part.original = (
            self.original[b] if isinstance(self.original, list | tuple) else self.original[b, ...]
        )
        return part

    def choose_gpu(self, device: str | None) -> int | None:
        return choose_gpu(device, self.rows)

    def give_back(self, array: Array) -> Array:
        return give_back(array if self.batched else array[0, ...], self.original)

    def moments(self, weights: Array | None, setup: Setup) -> Columns:
        # The rows are measured where they are.
        with with_device_of(self.rows):
            shares = normalized(None if weights is None else to_device_of(weights, self.rows))[0]

        def sweep(measure: Measure) -> list[Any]:
            with with_device_of(self.rows):
                return [measure(self.rows, shares, self.naming)]

        return Columns(sweep, self.shape[1], shares, setup.kernels)

    def narrowed(self, view: View) -> View:
        """Return a scaled view whose copy of all rows is float32, if float64 would not fit.

        A shift changes no distance. From a median, and unlike a mean, no outlier costs it digits.
        """
        fits = 8 * math.prod(self.shape) <= nbytes(self.rows) + BYTES_BESIDES // 2
        plain = view.fill is None and view.powers is None and not view.unit
        if fits or not plain or self.dtype != "float32":
            return view
        return replace(view, offset=robust_origin(self.rows), narrow=True)

    def source(
        self, weights: Array | None, setup: Setup, k: int, passes: int, whole: bool = False
    ) -> AbstractContextManager[Source]:
        """Rows are streamed if they, or their view, do not fit."""
        room = self._room(setup)
        if room is None:
            return self.whole(weights, setup, k, passes, None)
        batch, n, d = self.shape
        size = nbytes(self.rows)
        moved = not self._in_place(setup)  # such rows take room of their own
        sizes = self.row_sizes(size // (batch * n) * moved, setup)
        needed = sizes.whole(batch, n, k, weights is not None)
        left = room - size * moved
        if setup.memory_limit is None:
            left = min(left, promised_bytes(size, self.shape) + center_bytes(k, d))
        if needed <= left + size * moved:
            return self.whole(weights, setup, k, passes, left)
        if whole or self.batched or not setup.metric.distance.squared:
            if setup.memory_limit is not None:
                raise too_small(room, needed, "this fit needs all rows at once")
            return self.whole(weights, setup, k, passes, left)
        reader = as_dataset(self.original) or Slices(self.rows)
        plan = self.plan(setup, k, passes, self.naming)
        return streamed(reader, weights, setup.gpu, plan, k, sizes, room if moved else left)

    def whole(
        self, weights: Array | None, setup: Setup, k: int, passes: int, room: int | None
    ) -> AbstractContextManager[Source]:
        """Return the source of all rows at once, whose view and caches may take `room` bytes."""
        if room is not None:
            room = min(room, promised_bytes(nbytes(self.rows), self.shape))
            room -= self.shape[0] * self.shape[1] * self.row_sizes(0, setup).viewed
        rows = move(self.rows, setup.gpu)
        return nullcontext(
            MemorySource.of(
                rows,
                None if weights is None else to_device_of(weights, rows),
                setup.metric_for(rows, k, passes),
                self.working_dtype(setup.view),
                view=setup.view,
                naming=self.naming,
                limit=room,
            )
        )

    def blocks(self, setup: Setup) -> Iterator[tuple[Array, Naming]]:
        batch, n, d = self.shape
        values = VIEWED_VALUES if setup.view else MOVED_VALUES
        if setup.memory_limit is not None:  # two blocks and a float64 view, in half of the limit
            values = min(values, setup.memory_limit // 48)
        step = max(LEAST_BLOCK_ROWS, values // (batch * d))
        mapped = as_dataset(self.original) if n > step else None
        if mapped is not None:
            yield from blocks_of(mapped, step, setup.gpu, self.naming)
            return
        for start in range(0, n, step):
            rows = move(self.rows[:, start : min(start + step, n), :], setup.gpu)
            yield rows, replace(self.naming, first=start)

    def glimpse(self, count: int) -> HostArray | None:
        if self.batched:
            return None
        step = -(-self.shape[1] // count) | 1  # an even one would miss every other kind of row
        with with_device_of(self.rows):
            return to_host(self.rows[0, ::step, :])

    def answers(self, query: Query, centers: Array, setup: Setup) -> Iterator[tuple[Array, ...]]:
        for rows, naming in self.blocks(setup):
            answer = setup.answer(query, rows, centers, naming, self.shape[1])
            yield answer if self.on_gpu or setup.gpu is None else tuple(map(to_host, answer))

    def answer(self, query: Query, centers: Array, setup: Setup) -> tuple[Array, ...]:
        if self._in_place(setup) and not setup.view:
            return setup.answer(query, move(self.rows, setup.gpu), centers, self.naming)
        return joined(self.answers(query, centers, setup), self.shape[1])

    def _room(self, setup: Setup) -> int | None:
        """Return the bytes that a fit may take, or None if the rows can be used as they are."""
        if setup.memory_limit is not None:
            return setup.memory_limit
        if not setup.view and (nbytes(self.rows) < SURELY_FITS or self._in_place(setup)):
            return None
        return default_budget(setup.gpu)

    def _in_place(self, setup: Setup) -> bool:
        """Return whether the rows already lie in the working device's memory."""
        return self.on_gpu == (setup.gpu is not None) and not isinstance(self.original, np.memmap)
