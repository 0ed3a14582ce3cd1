"""Find each row's nearest centre from a float32 product, or find that its rounding leaves a doubt.

A row's quantized copy y is the row less the origin, scaled by a power of two and followed by a 1. A
centre's factors are −2z and ‖z‖², so one product gives ‖z‖² − 2y·z: the squared distance less ‖y‖².
"""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from array_api_compat import is_cupy_array

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    Tile,
    as_float64,
    assign,
    dtype_name,
    namespace,
    sq_norms,
    tiles,
    to_device_of,
)
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.generic.room import Room, room_for
from gpukmeans.kernels.rounding import UNIT32, contest_limit, product_error, tf32_product_error

CONTESTED = -2  # in place of a label; -1 stands for none yet
WIDEST_BOUND = 0.02  # beyond this γ, hardly a row would be settled
LIMIT_ROUNDINGS = 4  # that computing a limit in float32 adds to those of the product
# Quantized copies lie within 2**20. Centres are clipped to 2**50, where each ties with all that lie
# as far out, and so is either beaten or measured.
IMAGE_BITS, FARTHEST = 20, 2.0**50
# Covers values flushed to zero, and with the cap on scales the underflow of `sq_distances`.
UNDERFLOW, MOST_SCALE_BITS = 2.0**-100, 440
HELD_BY_FLOAT32 = ("float32", "float16", "bool", "int8", "uint8", "int16", "uint16")
# On the host a tile should stay in cache, yet have enough rows for the product to be quick.
HOST_BYTES, LEAST_HOST_ROWS = 5_000_000, 256
SHORT_ROW = 32  # BLAS multiplies shorter ones faster if each column lies together
CONFIRM_FROM_CENTERS = 24  # with fewer, looking one score up costs more than comparing them all


class QuantizedRows(NamedTuple):
    """Rows as the product takes them."""

    values: Array  # (batch, m, d + 1) float32
    margins: Array  # (batch, 1, m) float32: what a row's ‖y‖² adds to its limit

    def of(self, tile: Tile) -> QuantizedRows:
        """Return those of some rows."""
        return QuantizedRows(self.values[(*tile, ...)], self.margins[tile[0], :, tile[1]])


def float32_error(X: Array) -> float:
    """Return the γ of `contest_limit` for the filter on rows like X's."""
    d = X.shape[2] + LIMIT_ROUNDINGS
    if isinstance(X, np.ndarray):
        return product_error(d, UNIT32)
    if is_cupy_array(X) and os.environ.get("CUPY_TF32", "0") == "0" and not _cuts(X.device.id):
        return product_error(d, UNIT32)
    return tf32_product_error(d)


@functools.cache
def _cuts(gpu: int) -> bool:
    """Return whether some setting makes the current GPU multiply float32 with fewer bits."""
    import cupy

    size, value = 256, 1 + 2.0**-12  # large enough for cuBLAS to prefer tensor cores
    square = cupy.asarray(np.eye(size, dtype=np.float32)[None] * value)
    return abs(float((square @ square.mT)[0, 0, 0]) - value**2) > 2.0**-20


class Filter:
    """Labels one block's rows where float32 can."""

    def __init__(self, block: Block, gamma: float) -> None:
        self._block = block
        self._xp = namespace(block.X)
        self._gamma = gamma
        bits = np.frexp(block.stats.radius)[1]
        self._scales = None
        if np.abs(bits).max() > IMAGE_BITS:
            scales = np.ldexp(1.0, np.minimum(IMAGE_BITS - bits, MOST_SCALE_BITS))
            self._scales = to_device_of(scales[:, None, None], block.X)
        # Any point will do as the origin, so long as rows and centres share it.
        self._narrow = self._scales is None and dtype_name(block.X) in HELD_BY_FLOAT32
        origin = block.stats.origin[:, None, :].astype(np.float32 if self._narrow else np.float64)
        self._row_origin = to_device_of(origin, block.X)
        self._origin = to_device_of(origin.astype(np.float64), block.X)

    def keep_quantized(self) -> None:
        """Cache the quantized copies of as many leading rows as there is room for."""
        batch, n, d = self._block.X.shape
        cache = self._block.cache
        if "float32" not in cache:
            rows = min(n, room_for(self._block).cache // (4 * batch * (d + 2)))
            cache["float32"] = self._quantize((slice(0, batch), slice(0, rows)))

    def factors(self, centers: Array) -> Array:
        """Return the centres' (batch, k, d + 1) side of the product."""
        xp = self._xp
        batch, k, d = centers.shape
        shifted = as_float64(centers) - self._origin
        if self._scales is not None:
            shifted *= self._scales
        shifted = xp.maximum(xp.minimum(shifted, FARTHEST), -FARTHEST)
        factors = xp.empty((batch, k, d + 1), dtype=xp.float32)
        assign(factors, (..., slice(0, d)), -2.0 * shifted)
        assign(factors, (..., slice(d, None)), xp.minimum(sq_norms(shifted), FARTHEST**2))
        return factors

    def labels(self, span: Tile, factors: Array, guesses: Array | None = None) -> Array:
        """Return the (problems, rows) int32 labels of the span's rows, or CONTESTED.

        `guesses` are earlier labels of the same shape. They can only save time.
        """
        xp, k = self._xp, factors.shape[1]
        small = "uint8" if k < 2**8 else "uint16" if k < 2**16 else "int32"
        numbers = to_device_of(np.arange(k, dtype=small)[:, None], factors)
        found = xp.empty(
            (span[0].stop - span[0].start, span[1].stop - span[1].start), dtype=xp.int32
        )
        for tile, quantized in self._tiles(span, k):
            # Rows lie along the last axis, where reductions are quick however few the centres are.
            scores = factors[tile[0], ...] @ quantized.values.mT
            place = tuple(_within(part, whole) for part, whole in zip(tile, span, strict=True))
            if isinstance(guesses, np.ndarray) and len(scores) == 1 and k >= CONFIRM_FROM_CENTERS:
                found[place] = self._confirmed(
                    guesses[place][0], scores, quantized.margins, numbers
                )
            else:
                found[place] = self._only_contender(scores, quantized.margins, numbers)
            del scores, quantized  # before the next tile's are made
        return found

    def _only_contender(self, scores: Array, margins: Array, numbers: Array) -> Array:
        """Return the one centre that is close to each row's best, or CONTESTED."""
        xp = self._xp
        close = scores <= self._limits(xp.min(scores, axis=1, keepdims=True), margins)
        in_place = numbers.dtype == xp.uint8 and hasattr(close, "view")
        close = close.view(xp.uint8) if in_place else xp.astype(close, numbers.dtype)
        alone = xp.sum(close, axis=1, dtype=numbers.dtype) == 1
        close *= numbers
        return xp.where(alone, xp.astype(xp.max(close, axis=1), xp.int32), CONTESTED)

    def _confirmed(
        self, guesses: HostArray, scores: HostArray, margins: HostArray, numbers: HostArray
    ) -> HostArray:
        """As `_only_contender`, in one pass for the rows that keep their label.

        A GPU would have to be waited for to pick out the others.
        """
        flat = scores.reshape(-1)
        m = len(guesses)
        cells = guesses * np.intp(m) + np.arange(m)
        own = flat.take(cells)
        flat[cells] = np.inf
        rows = np.flatnonzero(scores[0].min(axis=0) <= self._limits(own, margins[0, 0]))
        flat[cells[rows]] = own[rows]
        labels = guesses.copy()
        labels[rows] = self._only_contender(scores.take(rows, axis=2), margins[..., rows], numbers)[
            0
        ]
        return labels

    def _limits(self, scores: Array, margins: Array) -> Array:
        """Return `contest_limit` for these scores, less the rows' ‖y‖²."""
        return scores * ((1 + 2 * self._gamma) / (1 - 2 * self._gamma)) + margins

    def _tiles(self, span: Tile, k: int) -> Iterator[tuple[Tile, QuantizedRows]]:
        """Yield the span's tiles with their copies, from the cache as far as it reaches."""
        problems, rows = span
        edge = 0
        kept: QuantizedRows | None = self._block.cache.get("float32")
        if kept is not None:
            edge = kept.values.shape[1]
            for tile in self._cut(problems, slice(rows.start, min(edge, rows.stop)), k, 0):
                yield tile, kept.of(tile)
        rest = slice(max(edge, rows.start), rows.stop)
        for tile in self._cut(problems, rest, k, self._block.X.shape[2]):
            yield tile, self._quantize(tile)

    def _cut(self, problems: slice, rows: slice, k: int, d: int) -> Iterator[Tile]:
        """Cover these rows with tiles that have room for k scores and d values of a copy."""
        row_bytes = (5 if k < 2**8 else 7 if k < 2**16 else 9) * k + 20 * d + 24
        scratch = self._room.scratch
        if not is_cupy_array(self._block.X):
            scratch = min(scratch, max(HOST_BYTES, LEAST_HOST_ROWS * row_bytes))
        step = max(1, scratch // row_bytes)
        together = max(1, step // max(1, rows.stop - rows.start))
        for b in range(problems.start, problems.stop, together):
            for i in range(rows.start, rows.stop, step):
                yield slice(b, min(b + together, problems.stop)), slice(i, min(i + step, rows.stop))

    @functools.cached_property
    def _room(self) -> Room:
        return room_for(self._block)

    def _quantize(self, tile: Tile) -> QuantizedRows:
        xp, X = self._xp, self._block.X[(*tile, ...)]
        batch, m, d = X.shape
        values = xp.empty((batch, m, d + 1), dtype=xp.float32)
        if isinstance(values, np.ndarray) and d < SHORT_ROW:
            values = values.reshape(batch, d + 1, m).mT
        margins = xp.empty((batch, 1, m), dtype=xp.float32)
        values[..., d] = 1.0
        origins = self._row_origin[tile[0], ...]
        for part in tiles(X, d) if m else ():
            rows = X[(*part, ...)]
            rows = xp.astype(rows, xp.float32, copy=False) if self._narrow else as_float64(rows)
            rows = rows - origins[part[0], ...]
            if self._scales is not None:
                rows *= self._scales[tile[0], ...][part[0], ...]
            assign(values, (*part, slice(0, d)), rows)
            assign(margins, (part[0], slice(None), part[1]), sq_norms(rows).mT)
        margins *= contest_limit(1.0, 1.0, self._gamma) - 1.0
        margins += UNDERFLOW
        return QuantizedRows(values, margins)


def _within(part: slice, whole: slice) -> slice:
    return slice(part.start - whole.start, part.stop - whole.start)
