"""Manhattan and Chebyshev labels and costs, straight from the float64 distances that define them.

Tensor cores cannot measure these norms. No two programs write to one place, and none reads what
another writes.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import triton
import triton.language as tl

from gpukmeans.backend.arrays import Array, Tile, dense_copy, tiles
from gpukmeans.kernels.cuda.launch import Launch
from gpukmeans.kernels.cuda.rows import EXACT, block_rows, ceil_div, row_arguments, widen
from gpukmeans.kernels.cuda.runtime import xp
from gpukmeans.kernels.distance import Norm
from gpukmeans.kernels.generic.norms import NormPasses

# Rows and centres in a tile. Four float64 sums for each pair must fit in the registers.
TILE_ROWS, TILE_CENTERS = 128, 16


class CudaNormPasses(NormPasses):
    """Passes that label and measure in Triton. The centre rules stay array calls, on the device."""

    def costs(self, centers: Array) -> Array:
        return self._launch(_own_norms, centers, np.float64)

    def _new_labels(self, centers: Array) -> Iterator[tuple[Tile, Array]]:
        labels = self._launch(_nearest_in_norm, centers, np.int32)
        for tile in tiles(labels, 1):
            yield tile, labels[tile]

    def _launch(self, kernel: Any, centers: Array, dtype: Any) -> Array:
        batch, n = self.labels.shape
        result = xp.empty((batch, n), dtype)
        arguments = row_arguments(self.block.X) | {
            "centers": dense_copy(centers, "float64"), "labels": self.labels, "result": result,
            "k": self.k, "CHEBYSHEV": self.distance.norm == Norm.LINF,
            "ROWS": TILE_ROWS, "CENTERS": TILE_CENTERS,
        }  # fmt: skip
        Launch(kernel, batch * ceil_div(n, TILE_ROWS), arguments, EXACT)()
        return result


@triton.jit
def _lane(
    rows: tl.tensor, column_stride: tl.tensor, centers: tl.tensor, zeros: tl.tensor,
    FIRST: tl.constexpr, D: tl.constexpr, CHEBYSHEV: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """Return the sum of every eighth gap from column FIRST on, or the largest of all gaps."""
    result = zeros
    if FIRST < D:
        for j in range(FIRST, D, 1 if CHEBYSHEV else 8):
            gaps = tl.abs(widen(tl.load(rows + j * column_stride)) - tl.load(centers + j))
            result = tl.maximum(result, gaps) if CHEBYSHEV else result + gaps
    return result


@triton.jit
def _four_lanes(
    rows: tl.tensor, stride: tl.tensor, centers: tl.tensor, zeros: tl.tensor,
    FIRST: tl.constexpr, D: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    left = _lane(rows, stride, centers, zeros, FIRST, D, False)
    left += _lane(rows, stride, centers, zeros, FIRST + 1, D, False)
    right = _lane(rows, stride, centers, zeros, FIRST + 2, D, False)
    return left + (right + _lane(rows, stride, centers, zeros, FIRST + 3, D, False))


@triton.jit
def _norms(
    rows: tl.tensor, stride: tl.tensor, centers: tl.tensor, zeros: tl.tensor,
    D: tl.constexpr, CHEBYSHEV: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """Return `Distance.costs` between pointers that broadcast to `zeros`, bit for bit."""
    if CHEBYSHEV:
        result = _lane(rows, stride, centers, zeros, 0, D, True)
    else:
        result = _four_lanes(rows, stride, centers, zeros, 0, D)
        result += _four_lanes(rows, stride, centers, zeros, 4, D)
    return result


@triton.jit
def _nearest_in_norm(
    x: tl.tensor, problem_stride: tl.tensor, row_stride: tl.tensor, column_stride: tl.tensor,
    centers: tl.tensor, result: tl.tensor, n: tl.tensor, k: tl.tensor,
    D: tl.constexpr, CHEBYSHEV: tl.constexpr, ROWS: tl.constexpr, CENTERS: tl.constexpr,
) -> None:  # fmt: skip
    b, rows = block_rows(tl.program_id(0), n, ROWS)
    # Places past the last row or centre repeat it, so that no load needs a mask.
    own = (x + b * problem_stride + tl.minimum(rows, n - 1) * row_stride)[:, None]
    least, labels = tl.full((ROWS,), float("inf"), tl.float64), tl.zeros((ROWS,), tl.int32)
    for first in range(0, k, CENTERS):
        chosen = tl.minimum(first + tl.arange(0, CENTERS), k - 1)[None, :]
        zeros = tl.zeros((ROWS, CENTERS), tl.float64)
        costs = _norms(own, column_stride, centers + (b * k + chosen) * D, zeros, D, CHEBYSHEV)
        best = tl.min(costs, 1)
        lowest = tl.min(tl.where(costs == best[:, None], chosen, k - 1), 1)
        labels, least = tl.where(best < least, lowest, labels), tl.minimum(best, least)
    tl.store(result + b * n + rows, labels, rows < n)


@triton.jit
def _own_norms(
    x: tl.tensor, problem_stride: tl.tensor, row_stride: tl.tensor, column_stride: tl.tensor,
    centers: tl.tensor, labels: tl.tensor, result: tl.tensor, n: tl.tensor, k: tl.tensor,
    D: tl.constexpr, CHEBYSHEV: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    b, rows = block_rows(tl.program_id(0), n, ROWS)
    read = tl.minimum(rows, n - 1)
    own = centers + (b * k + tl.load(labels + b * n + read)) * D
    zeros = tl.zeros((ROWS,), tl.float64)
    costs = _norms(
        x + b * problem_stride + read * row_stride, column_stride, own, zeros, D, CHEBYSHEV
    )
    tl.store(result + b * n + rows, costs, rows < n)
