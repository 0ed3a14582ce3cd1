"""The matrix of distances between two sets of rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.cpu.pairs.tile import (
    RUN,
    Pairing,
    Reals,
    as_distances,
    measure,
    open_rows,
    put,
)
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F32, F64, Kernel, opener, routine
from gpukmeans.kernels.cpu.runtime.simd import WIDTH
from gpukmeans.kernels.cpu.runtime.threads import run
from gpukmeans.kernels.distance import Norm

# Up to this many columns, float64 arithmetic costs little beside writing the result.
NARROW = 32


class Tabulating(Pairing):
    """The arguments of `_matrix`."""

    down: int  # runs of rows in each problem
    across: int  # runs of points
    rounded: int  # the result is float32
    out_singles: F32  # (batch, n, m)
    out_doubles: F64


_open = opener(Tabulating)


@routine
def _write(job: Tabulating, thread: int, item: int, room: Reals, out: Reals) -> None:
    m = open_rows(job.points).n
    strip, first = item // job.across, item % job.across * RUN
    b, top = strip // job.down, strip % job.down * RUN
    height, width = min(RUN, job.n - top), min(RUN, m - first)
    measure(job, thread, b, top, height, first, width, room)
    for i in range(height):
        at = (b * job.n + top + i) * m + first
        # A whole vector may spill into the item's next rows, but not into another item.
        mine = (height - i) * m if job.across == 1 else width
        for j in range(0, width, WIDTH):
            x = as_distances(job, simd.load(room, i * job.pitch + j))
            if j + WIDTH <= mine:
                put(out, at + j, x)
            else:
                for lane in range(min(WIDTH, width - j)):
                    out[at + j + lane] = simd.lane(x, lane)


@Kernel
def _matrix(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    start = thread * job.room
    for item in range(first, end):
        if job.single:
            _write(job, thread, item, simd.advance(job.singles, start), job.out_singles)
        elif job.rounded:
            _write(job, thread, item, simd.advance(job.doubles, start), job.out_singles)
        else:
            _write(job, thread, item, simd.advance(job.doubles, start), job.out_doubles)


def distance_matrix(norm: Norm, block: Block, points: HostArray, dtype: Any) -> HostArray:
    """Return the (batch, n, m) distances from the rows to the points."""
    batch, n, d = block.X.shape
    result = np.empty((batch, n, points.shape[1]), dtype)
    rounded = result.dtype == np.float32
    job = Tabulating(norm, block, points, single=rounded and d > NARROW)
    job.down, job.across, job.rounded = -(-n // RUN), -(-points.shape[1] // RUN), rounded
    job.out_singles = job.out_doubles = result
    run(_matrix, job, batch * job.down * job.across, job.cost, job.threads)
    return result
