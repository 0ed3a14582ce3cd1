"""Each row's nearest few centres, in exact order.

Costs from the register tiles pick the contenders, and only those are measured exactly.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.cpu.assign.direct import ranked
from gpukmeans.kernels.cpu.pairs.tile import RUN, Pairing, Reals, measure, open_rows, put, widen
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.exact import sq_distance
from gpukmeans.kernels.cpu.runtime.jit import F32, F64, I32, Kernel, inlined, opener, routine
from gpukmeans.kernels.cpu.runtime.rows import aligned, locate, padded
from gpukmeans.kernels.cpu.runtime.simd import WIDTH
from gpukmeans.kernels.cpu.runtime.threads import run
from gpukmeans.kernels.distance import Norm
from gpukmeans.kernels.rounding import UNIT32, UNIT64, product_error

SPAN = 1024  # centres at a time: with more, fewer become contenders, but the costs leave the cache
FEW_CENTERS = 32  # are all measured exactly, since picking contenders would take longer
LARGEST_SINGLE_PRICE = 2.0**126  # scaled; with a cost, it must stay finite in float32
MOST_NEAREST = 256  # beyond this, sorting by insertion is slower than the generic code


class Ranking(Pairing):
    """The arguments of `_rank`."""

    down: int  # runs of rows in each problem
    wanted: int
    lots: int  # into which a row's costs are dealt: whole vectors, more than `wanted`
    slack: float  # a factor that covers the rounding of two costs
    centers: F64  # (batch, k, d)
    priced: int
    prices: F64  # (k,) and a vector more
    row: F64  # (threads, d + 8) for rows that cannot be read in place
    contenders: I32  # (threads, SPAN + WIDTH)
    indices: I32  # (batch, n, wanted)
    exact: F64  # (threads, RUN, wanted) their costs
    rounded: int  # the distances are float32
    out_singles: F32  # (batch, n, wanted)
    out_doubles: F64


_open = opener(Ranking)


@inlined
def _bound(job: Ranking, costs: Reals, width: int, minima: Reals) -> float:
    """Return a cost that `wanted` of these do not exceed: among the least of each lot, that one."""
    lots = min(job.lots, width)
    zero = simd.spread_like(0.0, simd.load(costs, 0))
    for lot in range(0, lots, WIDTH):
        least = simd.load(costs, lot)
        for j in range(lot + job.lots, width, job.lots):
            least = simd.minimum(simd.load(costs, j), least)
        simd.store(minima, lot, least)
    bound = zero
    for lot in range(0, lots, WIDTH):
        least = simd.load(minima, lot)
        ranks = simd.lane_numbers() & 0
        for other in range(lots):
            ranks = simd.where(least > minima[other], ranks + 1, ranks)
        bound = simd.maximum(simd.where(ranks < job.wanted, least, zero), bound)
    result: float = simd.greatest(bound)
    return result


@inlined
def _insert(indices: I32, exact: F64, filled: int, index: int, cost: float) -> None:
    """Put a centre among the `filled` before it, after those that are no farther."""
    while filled > 0 and exact[filled - 1] > cost:
        indices[filled], exact[filled] = indices[filled - 1], exact[filled - 1]
        filled -= 1
    indices[filled], exact[filled] = index, cost


@routine
def _rank_run(job: Ranking, thread: int, b: int, top: int, room: Reals) -> None:
    k = open_rows(job.points).n
    d = job.d
    wanted = job.wanted
    height = min(RUN, job.n - top)
    contenders = simd.advance(job.contenders, thread * (SPAN + WIDTH))
    for first in range(0, k, SPAN):
        width = min(SPAN, k - first)
        measure(job, thread, b, top, height, first, width, room)
        for i in range(height):
            costs = simd.advance(room, i * job.pitch)
            indices = simd.advance(job.indices, (b * job.n + top + i) * wanted)
            exact = simd.advance(job.exact, (thread * RUN + i) * wanted)
            for j in range(0, width if job.priced else 0, WIDTH):
                prices = simd.load(job.prices, first + j) * job.scale * job.scale
                put(costs, j, widen(simd.load(costs, j)) + prices)
            for j in range(width, -(-width // WIDTH) * WIDTH):
                costs[j] = math.inf
            if first == 0:
                bound = _bound(job, costs, width, simd.advance(room, job.copies))
            else:
                bound = exact[wanted - 1] * job.scale * job.scale
            limit, count = bound * job.slack + 2.0**-1000, 0  # the constant covers underflow
            for j in range(0, width, WIDTH):
                close = widen(simd.load(costs, j)) <= limit
                count = simd.append(contenders, count, simd.lane_numbers() + (first + j), close)
            row, form = locate(job, b, top + i, d, simd.advance(job.row, thread * (d + 8)))
            for slot in range(count):
                index = contenders[slot]
                cost = sq_distance(row, form, simd.advance(job.centers, (b * k + index) * d), d)
                if job.priced:
                    cost += job.prices[index]
                filled = min(first + slot, wanted)
                if filled < wanted or cost < exact[wanted - 1]:
                    _insert(indices, exact, min(filled, wanted - 1), index, cost)


@Kernel
def _rank(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    for item in range(first, end):
        b, top = item // job.down, item % job.down * RUN
        if job.single:
            _rank_run(job, thread, b, top, simd.advance(job.singles, thread * job.room))
        else:
            _rank_run(job, thread, b, top, simd.advance(job.doubles, thread * job.room))
        exact = simd.advance(job.exact, thread * RUN * job.wanted)
        at = (b * job.n + top) * job.wanted
        for j in range(min(RUN, job.n - top) * job.wanted):
            if job.rounded:
                job.out_singles[at + j] = math.sqrt(exact[j])
            else:
                job.out_doubles[at + j] = math.sqrt(exact[j])


def nearest_centers(
    block: Block, centers: HostArray, count: int, dtype: Any, prices: HostArray | None
) -> tuple[HostArray, HostArray]:
    """Rank each row's nearest centres. `count` is at most MOST_NEAREST."""
    batch, n, d = block.X.shape
    if batch == 1 and centers.shape[1] <= FEW_CENTERS:
        indices, costs = ranked(block.X, centers, count, prices)
        return indices, np.sqrt(costs, out=costs).astype(dtype, copy=False)
    job = Ranking(Norm.L2, block, centers, single=True, width=SPAN)
    if prices is not None:
        if float(prices.max()) * job.scale * job.scale > LARGEST_SINGLE_PRICE:
            job = Ranking(Norm.L2, block, centers, single=False, width=SPAN)
        job.priced, job.prices = True, np.append(prices, np.zeros(WIDTH))
    cost, threads = job.cost, job.threads
    job.down, job.wanted, job.lots = -(-n // RUN), count, padded(2 * count, WIDTH)
    job.slack = 1 + 3 * product_error(d, UNIT32 if job.single else UNIT64)
    job.centers = aligned(centers.shape, np.float64)
    job.centers[...] = centers
    job.row, job.exact = aligned((threads, d + 8), np.float64), np.empty((threads, RUN, count))
    job.contenders = aligned((threads, SPAN + WIDTH), np.int32)
    indices = job.indices = np.empty((batch, n, count), np.int32)
    distances = job.out_singles = job.out_doubles = np.empty(indices.shape, dtype)
    job.rounded = distances.dtype == np.float32
    run(_rank, job, batch * job.down, cost + indices.size * (50 + d), threads)
    return indices, distances
