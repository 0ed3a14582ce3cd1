"""The dynamic programme of `kernels.intervals`, one problem to a thread."""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import (
    F64,
    I32,
    I64,
    Kernel,
    Struct,
    inlined,
    opener,
    routine,
)
from gpukmeans.kernels.cpu.runtime.threads import run, thread_count
from gpukmeans.kernels.intervals import Intervals, SortedValues, longest_stretch

CYCLES_A_VALUE = 60
END = -1  # in place of a link, once the way back has been followed
# A side of the pivot is three arrays: each part's cost, its mean's distance and 1 / its weight.
SIDE = 3


class Cutting(Struct):
    """The arguments of `_cut`. An item is a problem to be cut."""

    n: int
    stretch: int
    pitch: int  # of the arrays of a side: a stretch and a vector
    values: F64  # (batch, n)
    weights: F64  # (batch, n)
    weighted: int
    lengths: I64  # (batch,)
    problems: I64  # (items,)
    penalties: F64  # (items,)
    links: I32  # (items, n) the start of the best interval that ends with each value
    counts: I64  # (items,)
    costs: F64  # (items,)
    totals: F64  # (threads, n + 1) F
    sides: F64  # (threads, 2 × SIDE + 1, pitch) both sides, and the totals of the choices
    choices: I64  # (threads, pitch)


_open = opener(Cutting)
Sums = tuple[float, float, float, float, float]


@inlined
def _weight(job: Cutting, i: int) -> float:
    return job.weights[i] if job.weighted else 1.0


@inlined
def _grown(sums: Sums, weight: float, gap: float, distance: float) -> Sums:
    """Add a value that lies `gap` beyond a part's last one, and `distance` from the pivot.

    The sums are the cost, the weight, its inverse, and the moments about the pivot and the last.
    """
    cost, mass, inverse, about_pivot, about_last = sums
    about_last += mass * gap
    mass += weight
    new_inverse = 1.0 / mass
    cost += about_last * inverse * (about_last * new_inverse) * weight
    return cost, mass, new_inverse, about_pivot + weight * distance, about_last


@inlined
def _keep(job: Cutting, side: F64, place: int, sums: Sums, before: float) -> None:
    side[place] = before + sums[0]
    side[job.pitch + place] = sums[3] * sums[2]
    side[2 * job.pitch + place] = sums[2]


@routine
def _parts_after(job: Cutting, start: int, pivot: int, end: int, penalty: float, after: F64) -> int:
    """Keep the parts from `pivot` on that join the interval from `start` for at most a penalty.

    Return their number, which is at least one.
    """
    x = job.values
    mass = moment = 0.0
    for i in range(start, pivot):
        mass += _weight(job, i)
        moment += _weight(job, i) * (x[pivot] - x[i])
    inverse = 1.0 / mass
    distance = moment * inverse if mass else 0.0
    sums = (0.0, 0.0, 0.0, 0.0, 0.0)
    for i in range(pivot, end):
        sums = _grown(sums, _weight(job, i), x[i] - x[max(i - 1, pivot)], x[i] - x[pivot])
        apart = distance + sums[3] * sums[2]
        if i > pivot and sums[0] + apart * apart / (inverse + sums[2]) > penalty:
            return i - pivot
        _keep(job, after, i - pivot, sums, penalty)
    return end - pivot


@inlined
def _best_part(job: Cutting, before: F64, low: int, high: int, after: F64, row: int) -> int:
    """Return the best part before the pivot, from `low` to `high` or so, for one after it."""
    pitch = job.pitch
    best = simd.zeros8() + math.inf
    places = simd.lane_numbers8()
    for j in range(low, max(low, high) + 1, 8):
        apart = simd.load8(before, pitch + j) + after[pitch + row]
        inverses = simd.load8(before, 2 * pitch + j) + after[2 * pitch + row]
        costs = simd.load8(before, j) + apart * apart / inverses
        places = simd.where(costs < best, simd.lane_numbers8() + j, places)
        best = simd.minimum(costs, best)
    place: int = simd.least(simd.where(best == simd.least(best), places, pitch))
    return place


@routine
def _choose(
    job: Cutting, before: F64, width: int, after: F64, count: int, choices: I64, least: F64
) -> None:
    """Find the best of `width` parts before the pivot for each of `count` parts after it.

    Longer parts after it choose shorter ones before it, so two choices bound those between them.
    Halving finds the choice of every eighth part, and the eight up to it then share a vector.
    """
    pitch = job.pitch
    last = count - 1
    simd.store(before, width, simd.zeros8() + math.inf)
    choices[last] = _best_part(job, before, 0, width - 1, after, last)
    step = 8
    while 2 * step < count:
        step *= 2
    while step >= 8:
        for row in range(step - 1, last, 2 * step):
            high = choices[row - step] if row >= step else width - 1
            choices[row] = _best_part(job, before, choices[min(row + step, last)], high, after, row)
        step //= 2
    high = width - 1
    for row in range(0, count, 8):
        low = choices[min(row + 7, last)]
        best = simd.zeros8() + math.inf
        places = simd.lane_numbers8()
        for j in range(low, max(low, high) + 1):
            apart = simd.load8(after, pitch + row) + before[pitch + j]
            inverses = simd.load8(after, 2 * pitch + row) + before[2 * pitch + j]
            costs = apart * apart / inverses + before[j]
            places = simd.where(costs < best, j, places)
            best = simd.minimum(costs, best)
        simd.store(choices, row, places)
        simd.store(least, row, best + simd.load8(after, row))
        high = low


@routine
def _link(job: Cutting, thread: int, base: int, length: int, penalty: float, links: I32) -> None:
    """Fill `links` for the `length` values from `base` on."""
    x = simd.advance(job.values, base)
    totals = simd.advance(job.totals, thread * (job.n + 1))
    before = simd.advance(job.sides, thread * (2 * SIDE + 1) * job.pitch)
    after = simd.advance(before, SIDE * job.pitch)
    least = simd.advance(after, SIDE * job.pitch)
    choices = simd.advance(job.choices, thread * job.pitch)
    totals[0] = 0.0
    start = pivot = 0
    while pivot < length:
        end = min(length, pivot + job.stretch)
        count = _parts_after(job, base + start, base + pivot, base + end, penalty, after)
        for row in range(count):  # an interval may start at the pivot itself
            totals[pivot + row + 1] = totals[pivot] + after[row]
            links[pivot + row] = pivot
        sums = (0.0, 0.0, 0.0, 0.0, 0.0)
        for last in range(pivot - 1, start - 1, -job.stretch):
            width = min(job.stretch, last + 1 - start)
            for i in range(last, last - width, -1):
                sums = _grown(sums, _weight(job, base + i), x[i + 1] - x[i], x[pivot] - x[i])
                _keep(job, before, last - i, sums, totals[i])
            _choose(job, before, width, after, count, choices, least)
            for row in range(count):
                if least[row] < totals[pivot + row + 1]:
                    totals[pivot + row + 1] = least[row]
                    links[pivot + row] = last - choices[row]
        pivot += count
        start = links[pivot - 1]


@Kernel
def _cut(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    for item in range(first, end):
        base = job.problems[item] * job.n
        links = simd.advance(job.links, item * job.n)
        stop = job.lengths[job.problems[item]]
        _link(job, thread, base, stop, job.penalties[item], links)
        while stop:
            start = links[stop - 1]
            links[stop - 1] = END
            sums = (0.0, 0.0, 0.0, 0.0, 0.0)
            for i in range(base + start, base + stop):
                gap = job.values[i] - job.values[max(i - 1, base)]
                sums = _grown(sums, _weight(job, i), gap, 0.0)
            job.costs[item] += sums[0]
            job.counts[item] += 1
            stop = start


def cut_intervals(rows: SortedValues, problems: HostArray, penalties: HostArray) -> Intervals:
    """Return the best intervals of the numbered `problems`, each at its own penalty."""
    items = len(problems)
    n = rows.values.shape[1]
    cost = CYCLES_A_VALUE * items * n
    threads = min(items, thread_count(cost))
    job = Cutting()
    job.n = n
    job.stretch = longest_stretch(n)
    job.pitch = job.stretch + 8
    job.values, job.weights, job.lengths = rows
    job.weighted = rows.weights is not None
    job.problems = np.ascontiguousarray(problems, np.int64)
    job.penalties = np.ascontiguousarray(penalties, np.float64)
    job.links = np.zeros((items, n), np.int32)
    job.counts = np.zeros(items, np.int64)
    job.costs = np.zeros(items)
    job.reserve(
        totals=threads * (n + 1),
        sides=threads * (2 * SIDE + 1) * job.pitch,
        choices=threads * job.pitch,
    )
    run(_cut, job, items, cost, threads)
    return Intervals(job.links == END, job.counts, job.costs)
