"""The searches of `kernels.local_search`, one to a thread."""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F64, I64, Kernel, Struct, inlined, opener, routine
from gpukmeans.kernels.cpu.runtime.rows import padded
from gpukmeans.kernels.cpu.runtime.simd import Vector
from gpukmeans.kernels.cpu.runtime.threads import run, thread_count
from gpukmeans.kernels.local_search import (
    KEPT_SHARE,
    LEAST_REST,
    MOST_SWEEPS,
    SWEEPS_BEFORE_JOINS,
    TILE,
    TINY,
    Optima,
    Table,
)

USUAL_SWEEPS = 10


class Searching(Struct):
    """The arguments of `_search`. An item is one search."""

    n: int
    d: int
    m: int
    k: int
    span: int  # n, filled up to whole tiles
    pitch: int  # m, filled up to whole vectors
    tolerance: float
    rows: F64  # (batch, n, d)
    tiles: F64  # (batch, span / TILE, d, TILE)
    weights: F64  # (batch, n)
    weighted: int
    problems: I64  # (items,)
    starts: F64  # (items, m, d)
    centers: F64  # (items, k, d)
    costs: F64  # (items, n)
    labels: I64  # (threads, 2, span) each row's cluster, and its best other one
    offers: F64  # (threads, 3, span) each row's weight, and its costs in those two
    means: F64  # (threads, d + 3, pitch) columns of means, then weights and two rows for `_join`
    sums: F64  # (threads, m, d)
    parents: I64  # (threads, m)


_open = opener(Searching)
Offer = tuple[Vector, Vector, Vector]


@inlined
def _offered(
    job: Searching, offer: Offer, distances: Vector, c: int, mass: float, labels: I64, at: F64
) -> Offer:
    """Return 8 rows' own costs, best other costs and their clusters, after a look at cluster c."""
    own, best, targets = offer
    if mass == math.inf:
        costs = distances
    elif job.weighted:
        costs = distances * (simd.spread_like(mass, own) / (simd.load8(at, 0) + mass))
    else:
        costs = distances * (mass / (1.0 + mass))
    inside = simd.load8(labels, 0) == c
    costs = simd.where(inside, math.inf, costs)
    targets = simd.where(costs < best, c, targets)
    return simd.where(inside, distances, own), simd.minimum(costs, best), targets


@inlined
def _note(job: Searching, offer: Offer, labels: I64, offers: F64, i: int) -> None:
    simd.store(offers, job.span + i, offer[0])
    simd.store(offers, 2 * job.span + i, offer[1])
    simd.store(labels, job.span + i, offer[2])


@routine
def _scan(job: Searching, tiles: F64, m: int, means: F64, labels: I64, offers: F64) -> None:
    """Find each row's cost, and its best other cluster that has weight."""
    d = job.d
    pitch = job.pitch
    for i in range(0, job.n, TILE):
        tile = simd.advance(tiles, i * d)
        own = simd.advance(labels, i)
        at = simd.advance(offers, i)
        p = q = r = s = (simd.zeros8(), simd.zeros8() + math.inf, simd.lane_numbers8() * 0)
        for c in range(m):
            mass = means[d * pitch + c]
            if mass == 0:
                continue
            first = second = third = fourth = simd.zeros8()
            for j in range(d):
                mean = means[j * pitch + c]
                first = _added(first, simd.load8(tile, j * TILE) - mean)
                second = _added(second, simd.load8(tile, j * TILE + 8) - mean)
                third = _added(third, simd.load8(tile, j * TILE + 16) - mean)
                fourth = _added(fourth, simd.load8(tile, j * TILE + 24) - mean)
            p = _offered(job, p, first, c, mass, own, at)
            q = _offered(job, q, second, c, mass, simd.advance(own, 8), simd.advance(at, 8))
            r = _offered(job, r, third, c, mass, simd.advance(own, 16), simd.advance(at, 16))
            s = _offered(job, s, fourth, c, mass, simd.advance(own, 24), simd.advance(at, 24))
        _note(job, p, labels, offers, i)
        _note(job, q, labels, offers, i + 8)
        _note(job, r, labels, offers, i + 16)
        _note(job, s, labels, offers, i + 24)


@inlined
def _added(sums: Vector, gaps: Vector) -> Vector:
    return sums + gaps * gaps


@inlined
def _distance(job: Searching, row: F64, means: F64, c: int) -> float:
    total = 0.0
    for j in range(job.d):
        gap = row[j] - means[j * job.pitch + c]
        total += gap * gap
    return total


@routine
def _move(job: Searching, rows: F64, means: F64, labels: I64, offers: F64) -> bool:
    """Move the rows that gain by their offers, and return whether that was worth another sweep."""
    d = job.d
    pitch = job.pitch
    span = job.span
    masses = simd.advance(means, d * pitch)
    gained = inertia = 0.0
    for i in range(job.n):
        weight = offers[i]
        a = labels[i]
        inertia += weight * offers[span + i]
        rest = masses[a] - weight
        if not offers[2 * span + i] * rest < offers[span + i] * masses[a]:
            continue
        if weight == 0 or rest <= LEAST_REST * masses[a]:
            continue
        row = simd.advance(rows, i * d)
        b = labels[span + i]
        grown = masses[b] + weight
        saved = _distance(job, row, means, a) * (masses[a] / rest) * KEPT_SHARE
        gain = saved - _distance(job, row, means, b) * (masses[b] / grown)
        if gain > 0:
            for j in range(d):
                means[j * pitch + a] -= (row[j] - means[j * pitch + a]) * (weight / rest)
                means[j * pitch + b] += (row[j] - means[j * pitch + b]) * (weight / grown)
            masses[a] = rest
            masses[b] = grown
            labels[i] = b
            gained += weight * gain
    return gained > job.tolerance * inertia


@routine
def _average(
    job: Searching, rows: F64, m: int, means: F64, labels: I64, weights: F64, sums: F64
) -> None:
    """Weigh the clusters, and put those that have weight at their means."""
    d = job.d
    pitch = job.pitch
    masses = simd.advance(means, d * pitch)
    for c in range(m):
        masses[c] = 0.0
    for j in range(m * d):
        sums[j] = 0.0
    for i in range(job.n):
        c = labels[i]
        weight = weights[i]
        masses[c] += weight
        for j in range(d):
            sums[c * d + j] += rows[i * d + j] * weight
    for c in range(m):
        for j in range(d if masses[c] else 0):
            means[j * pitch + c] = sums[c * d + j] / masses[c]


@inlined
def _lowest(values: F64, count: int) -> int:
    """Return the first place of the least of `count` values, a multiple of 8."""
    best = simd.load8(values, 0)
    places = simd.lane_numbers8()
    for j in range(8, count, 8):
        places = simd.where(simd.load8(values, j) < best, simd.lane_numbers8() + j, places)
        best = simd.minimum(simd.load8(values, j), best)
    place: int = simd.least(simd.where(best == simd.least(best), places, count))
    return place


@routine
def _join(job: Searching, means: F64, labels: I64, parents: I64) -> None:
    """Join clusters until k are left, and number those from 0.

    A join makes no other one cheaper, so each cluster's last cheapest cost stays a floor for it.
    """
    d = job.d
    pitch = job.pitch
    masses = simd.advance(means, d * pitch)
    floors = simd.advance(masses, pitch)
    costs = simd.advance(masses, 2 * pitch)
    for c in range(pitch):
        floors[c] = -1.0 if c < job.m else math.inf
    for c in range(job.m):
        parents[c] = c
    left = job.m
    while left > job.k:
        a = _lowest(floors, pitch)
        for c in range(0, pitch, 8):
            distances = simd.zeros8()
            for j in range(d):
                distances = _added(
                    distances, simd.load8(means, j * pitch + c) - means[j * pitch + a]
                )
            others = simd.load8(masses, c)
            wards = others / (others + masses[a] + TINY) * masses[a] * distances
            simd.store(costs, c, simd.where(simd.load8(floors, c) < math.inf, wards, math.inf))
        costs[a] = math.inf
        b = _lowest(costs, pitch)
        if costs[b] > floors[a]:
            floors[a] = costs[b]
            continue
        a, b = min(a, b), max(a, b)
        masses[a] += masses[b]
        share = masses[b] / (masses[a] + TINY)
        for j in range(d):
            means[j * pitch + a] += (means[j * pitch + b] - means[j * pitch + a]) * share
        floors[b] = math.inf
        parents[b] = a
        left -= 1
    count = 0
    for c in range(job.m):  # a parent comes before its child, and so has its new number
        if parents[c] == c:
            for j in range(d):
                means[j * pitch + count] = means[j * pitch + c]
            parents[c] = count
            count += 1
        else:
            parents[c] = parents[parents[c]]
    for i in range(job.n):
        labels[i] = parents[labels[i]]


@Kernel
def _search(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    n = job.n
    d = job.d
    pitch = job.pitch
    span = job.span
    labels = simd.advance(job.labels, thread * 2 * span)
    offers = simd.advance(job.offers, thread * 3 * span)
    means = simd.advance(job.means, thread * (d + 3) * pitch)
    sums = simd.advance(job.sums, thread * job.m * d)
    for item in range(first, end):
        b = job.problems[item]
        m = job.m
        rows = simd.advance(job.rows, b * n * d)
        tiles = simd.advance(job.tiles, b * span * d)
        for c in range(m):
            means[d * pitch + c] = math.inf  # so that a row joins at its plain distance
            for j in range(d):
                means[j * pitch + c] = job.starts[(item * m + c) * d + j]
        for i in range(n):
            offers[i] = job.weights[b * n + i] if job.weighted else 1.0
            labels[i] = -1
        _scan(job, tiles, m, means, labels, offers)
        for i in range(n):
            labels[i] = labels[span + i]
        while True:
            _average(job, rows, m, means, labels, offers, sums)
            for _ in range(MOST_SWEEPS if m == job.k else SWEEPS_BEFORE_JOINS):
                _scan(job, tiles, m, means, labels, offers)
                if not _move(job, rows, means, labels, offers):
                    break
            if m == job.k:
                break
            _join(job, means, labels, simd.advance(job.parents, thread * m))
            m = job.k
        for i in range(n):
            distance = _distance(job, simd.advance(rows, i * d), means, labels[i])
            job.costs[item * n + i] = offers[i] * distance
        for c in range(m):
            for j in range(d):
                job.centers[(item * m + c) * d + j] = means[j * pitch + c]


def local_search(
    table: Table, problems: HostArray, starts: HostArray, k: int, tolerance: float
) -> Optima:
    """Search the numbered `problems`, each from its (m, d) `starts`, for k clusters."""
    items, m, d = starts.shape
    n = table.rows.shape[1]
    cost = USUAL_SWEEPS * items * n * m * (d + 3) / 8
    threads = min(items, thread_count(cost))
    job = Searching()
    job.n = n
    job.d = d
    job.m = m
    job.k = k
    job.span = table.tiles.shape[1] * TILE
    job.pitch = padded(m, 8)
    job.tolerance = tolerance
    job.rows, job.weights, job.tiles = table
    job.weighted = table.weights is not None
    job.problems = np.ascontiguousarray(problems, np.int64)
    job.starts = np.ascontiguousarray(starts, np.float64)
    job.centers = np.empty((items, k, d))
    job.costs = np.empty((items, n))
    job.reserve(
        labels=threads * 2 * job.span,
        offers=threads * 3 * job.span,
        means=threads * (d + 3) * job.pitch,
        sums=threads * m * d,
        parents=threads * m,
    )
    run(_search, job, items, cost, threads)
    return Optima(job.centers, job.costs)
