"""The sums of `NormPasses`: over clusters, of pulls, and of what a new seed would gain."""

from __future__ import annotations

import numpy as np

from gpukmeans.kernels.cpu.norms.labels import NormRows, chunk_rows, cost, row_buffer
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F64, I32, Kernel, inlined, opener
from gpukmeans.kernels.cpu.runtime.rows import FLOAT64, locate, read, read_doubles
from gpukmeans.kernels.cpu.runtime.simd import Vector

ROUNDER = 2.0**52  # adding it rounds a smaller positive value to a whole number, half to even
# The triangle inequality holds for computed distances to within far less than this.
SAFE_HALF = 0.5 * (1 - 2.0**-30)


class Sums(NormRows):
    """The arguments of every kernel here."""

    batch: int
    own: F64  # (batch, n) each row's cost
    points: F64  # (batch, count, d) centres, or trial seeds
    count: int
    scale: F64  # for each cluster, or in seeding for each problem
    widths: F64  # (batch, k)
    out: F64
    seeds: F64  # (batch, seeded, d)
    seeded: int
    covering: int  # the one point is the newest seed, and takes the rows that are nearer to it
    owners: I32  # (batch, n) each row's nearest seed
    safe: (
        F64  # (batch, seeded, count + 1) rows this near a seed are no nearer to a point, or to any
    )


_open = opener(Sums)


@Kernel
def total(address: int, thread: int, first: int, end: int) -> None:
    """Add weights and costs to `out` (batch, k, 2), in the rows' order. An item is a problem."""
    job = _open(address)
    for b in range(first, end):
        for at in range(b * job.n, (b + 1) * job.n):
            cell = 2 * (b * job.k + job.labels[at])
            weight = job.weights[at] if job.weighted else 1.0
            job.out[cell] += weight
            job.out[cell + 1] += job.own[at] * weight


@inlined
def _share(gaps: Vector, longest: float, width: float) -> Vector:
    return simd.maximum((gaps - longest) + width, 0.0)


@Kernel
def pull(address: int, thread: int, first: int, end: int) -> None:
    """Add `NormPasses.pulls` to `out` (threads, batch, k, 2, pitch)."""
    job = _open(address)
    d = job.d
    pitch = job.pitch
    buffer = row_buffer(job, thread)
    kept = simd.advance(buffer, pitch + 8)
    for item in range(first, end):
        b, start, stop = chunk_rows(job, item)
        for i in range(start, stop):
            cluster = b * job.k + job.labels[b * job.n + i]
            strength, width = job.scale[cluster], job.widths[cluster]
            if strength == 0:
                continue
            if job.weighted:
                strength *= job.weights[b * job.n + i]
            row, form = locate(job, b, i, d, buffer)
            center = simd.advance(job.points, cluster * d)
            lanes = simd.zeros8()
            for j in range(0, d, 8):
                gaps = read(row, form, j, d) - read_doubles(center, j, d)
                lanes = simd.maximum(lanes, simd.magnitude(gaps))
                # Padding becomes NaN, whose shares `maximum` turns into 0.
                simd.store(kept, j, simd.where(simd.lane_numbers8() < d - j, gaps, np.nan))
            longest = simd.greatest(lanes)
            lanes = simd.zeros8()
            for j in range(0, d, 8):
                gaps = simd.load8(kept, j)
                lanes = lanes + (_share(gaps, longest, width) + _share(gaps * -1.0, longest, width))
            strength /= simd.total(lanes)
            sums = simd.advance(job.out, (thread * job.batch * job.k + cluster) * 2 * pitch)
            for j in range(0, d, 8):
                gaps = simd.load8(kept, j)
                up = (_share(gaps, longest, width) * strength + ROUNDER) - ROUNDER
                down = (_share(gaps * -1.0, longest, width) * strength + ROUNDER) - ROUNDER
                simd.store(sums, j, simd.load8(sums, j) + up)
                simd.store(sums, pitch + j, simd.load8(sums, pitch + j) + down)


@Kernel
def separate(address: int, thread: int, first: int, end: int) -> None:
    """Fill `safe` with half of the distances from seeds to points. An item is a problem."""
    job = _open(address)
    for b in range(first, end):
        for seed in range(b * job.seeded, (b + 1) * job.seeded):
            row = simd.address_of(simd.advance(job.seeds, seed * job.d))
            least = np.inf
            for t in range(job.count):
                point = simd.advance(job.points, (b * job.count + t) * job.d)
                half = cost(job, row, FLOAT64, point) * SAFE_HALF
                job.safe[seed * (job.count + 1) + t] = half
                least = min(half, least)
            job.safe[seed * (job.count + 1) + job.count] = least


@Kernel
def try_points(address: int, thread: int, first: int, end: int) -> None:
    """Add `gains` to `out` (batch, chunks, count), or if `covering` do `cover`."""
    job = _open(address)
    count = job.count
    buffer = row_buffer(job, thread)
    for item in range(first, end):
        b, start, stop = chunk_rows(job, item)
        for i in range(start, stop):
            at = b * job.n + i
            near = job.own[at]
            safe = (b * job.seeded + job.owners[at]) * (count + 1)
            if near <= job.safe[safe + count]:
                continue
            row, form = locate(job, b, i, job.d, buffer)
            weight = job.weights[at] if job.weighted else 1.0
            for t in range(count):
                if near <= job.safe[safe + t]:
                    continue
                new = cost(job, row, form, simd.advance(job.points, (b * count + t) * job.d))
                if job.covering:
                    job.owners[at] = job.seeded - 1 if new < near else job.owners[at]
                    job.own[at] = min(new, near)
                else:
                    gain = max(near - new, 0.0) * weight * job.scale[b]
                    job.out[item * count + t] += np.floor(gain)
