"""Measure rows exactly against every centre, which for few of either beats any filter."""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F64, I32, Kernel, inlined, opener
from gpukmeans.kernels.cpu.runtime.rows import Rows, aligned, locate, padded, read
from gpukmeans.kernels.cpu.runtime.threads import run, thread_count


class Direct(Rows):
    """The arguments of `_rank`. An item is a row."""

    k: int
    places: int  # k, rounded up to whole vectors
    width: int  # d, likewise
    wanted: int
    centers: F64  # (places, width)
    prices: F64  # (places,)
    scratch: F64  # (threads, width + 8 + places) a row, and then its costs
    indices: I32  # (n, wanted)
    costs: F64  # (n, wanted)


_open = opener(Direct)


@inlined
def _add(lanes: simd.Vector, values: simd.Vector, centers: F64, at: int) -> simd.Vector:
    difference = values - simd.load8(centers, at)
    return lanes + difference * difference


@inlined
def _to_eight(job: Direct, row: int, form: int, centers: F64, few: bool) -> simd.Vector:
    """Return `rounding.sq_distances` to eight centres, or with `few` to the first four."""
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = simd.zeros8()
    w = job.width
    for j in range(0, job.d, 8):
        x = read(row, form, j, job.d)
        c = simd.advance(centers, j)
        s0, s1 = _add(s0, x, c, 0), _add(s1, x, c, w)
        s2, s3 = _add(s2, x, c, 2 * w), _add(s3, x, c, 3 * w)
        if not few:
            s4, s5 = _add(s4, x, c, 4 * w), _add(s5, x, c, 5 * w)
            s6, s7 = _add(s6, x, c, 6 * w), _add(s7, x, c, 7 * w)
    return simd.totals(s0, s1, s2, s3, s4, s5, s6, s7)


@Kernel
def _rank(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    k, wanted = job.k, job.wanted
    buffer = simd.advance(job.scratch, thread * (job.width + 8 + job.places))
    costs = simd.advance(buffer, job.width + 8)
    for i in range(first, end):
        row, form = locate(job, 0, i, job.d, buffer)
        for c in range(0, k, 8):
            found = _to_eight(job, row, form, simd.advance(job.centers, c * job.width), k - c <= 4)
            simd.store(
                costs,
                c,
                simd.where(
                    simd.lane_numbers8() < k - c, found + simd.load8(job.prices, c), math.inf
                ),
            )
        taken = -1
        for rank in range(wanted):
            least, places = simd.zeros8() + math.inf, simd.lane_numbers8() & 0
            for c in range(0, k, 8):
                numbers = simd.lane_numbers8() + c
                found = simd.where(numbers == taken, math.inf, simd.load8(costs, c))
                simd.store(costs, c, found)
                least, places = (
                    simd.minimum(found, least),
                    simd.where(found < least, numbers, places),
                )
            cost = simd.least(least)
            taken = simd.least(simd.where(least == cost, places, k))
            job.indices[i * wanted + rank], job.costs[i * wanted + rank] = taken, cost


def ranked(
    X: HostArray, centers: HostArray, count: int, prices: HostArray | None = None
) -> tuple[HostArray, HostArray]:
    """Return the (1, n, count) nearest centres and `rounding.sq_distances` to them, bit for bit.

    Any `prices` are added. A row that holds a NaN gets infinite costs.
    """
    job = Direct(X)
    k = centers.shape[1]
    job.k, job.places, job.width, job.wanted = k, padded(k, 8), padded(job.d, 8), count
    job.centers = aligned((job.places, job.width), np.float64)
    job.centers[:k, : job.d] = centers[0]
    cost = job.n * job.places * (job.width + 8 * count) // 8
    threads = thread_count(cost)
    job.reserve(scratch=threads * (job.width + 8 + job.places), prices=job.places)
    if prices is not None:
        job.prices = np.append(prices, np.zeros(8))
    job.indices, job.costs = np.empty((1, job.n, count), np.int32), np.empty((1, job.n, count))
    run(_rank, job, job.n, cost, threads)
    return job.indices, job.costs
