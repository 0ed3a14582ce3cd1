"""Each cluster's weighted column medians, by selection among the values near the old ones.

A pass over a cluster's rows weighs what lies below each column's bracket, and collects what lies
in it. A bracket that misses the median, or collects too much, is changed for another pass. So
brackets affect only the time, and the scratch does not grow with the cluster.
"""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.kernels.cpu.norms.labels import NormRows, row_buffer
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F64, I32, I64, Kernel, inlined, opener, routine
from gpukmeans.kernels.cpu.runtime.rows import PREFETCH_ROWS, locate, prefetch_row, read

STRIP = 64  # columns in an item, a bit each in an int64
MOST_KEPT = 2048  # values of a column; more need fewer passes but leave the cache
FEW_ROWS = 16  # up to this many, brackets miss too often to pay
# The next bracket reaches this many times as far as the median has just moved, or half as far as
# the last. Wider ones collect more, and narrower ones miss more.
REACH = 3.0
# Of a sample's weight, to each side of the median: three standard errors.
MARGIN = 1.5 / math.sqrt(MOST_KEPT)
# A column's figures, STRIP apart. The median lies from LEAST to MOST, and the bracket runs from
# LOW to HIGH. Copies of PIVOT are only weighed, so that a much repeated value fills no scratch.
# Of the SEEN other values in the bracket, the weight is INSIDE, and that under the pivot is LESS.
LEAST, MOST, LOW, HIGH, PIVOT, BELOW, AT_PIVOT, INSIDE, LESS, SEEN, VALUE = range(11)
FIGURES = 11


class Medians(NormRows):
    """The arguments of `group` and `select`."""

    strips: int
    room: int  # for a column's values, and as much for their weights
    scale: F64  # (batch, k) as in `NormPasses.medians`
    wanted: I64  # the clusters whose scale is not 0
    ends: I64  # (batch, k + 1) zeros, then where in `order` each cluster ends
    order: I32  # (batch, n) rows by cluster
    medians: F64  # (batch, k, d) guesses, then results
    reach: F64  # (batch, k, d) how far a bracket extends to each side of its guess
    scratch: F64  # (threads, each): the figures, each column's values and weights, and a spare
    each: int


_open = opener(Medians)


@Kernel
def group(address: int, thread: int, first: int, end: int) -> None:
    """List the rows by cluster. An item is a problem."""
    job = _open(address)
    for b in range(first, end):
        labels, ends = simd.advance(job.labels, b * job.n), simd.advance(job.ends, b * (job.k + 1))
        for i in range(job.n):
            ends[labels[i] + 1] += 1
        for c in range(job.k):
            ends[c + 1] += ends[c]
        for i in range(job.n):
            label = labels[i]
            job.order[b * job.n + ends[label]] = i
            ends[label] += 1


@inlined
def _weight(job: Medians, cluster: int, b: int, i: int) -> float:
    return np.ceil(job.weights[b * job.n + i] * job.scale[cluster]) if job.weighted else 1.0


@routine
def _sift(job: Medians, thread: int, cluster: int, rows: I32, count: int, first: int) -> float:
    """Pass over a cluster's rows for the strip of columns from `first`, and return their weight."""
    b = cluster // job.k
    width = min(STRIP, job.d - first)
    buffer = row_buffer(job, thread)
    figures = simd.advance(job.scratch, thread * job.each)
    capacity = job.room - 8
    total = 0.0
    for cell in range(BELOW * STRIP, VALUE * STRIP):
        figures[cell] = 0.0
    for slot in range(count):
        prefetch_row(job, b, rows[min(slot + PREFETCH_ROWS, count - 1)])
        weight = _weight(job, cluster, b, rows[slot])
        inside = 0
        if weight == 0:
            continue
        total += weight
        row, form = locate(job, b, rows[slot], job.d, buffer)
        for j in range(0, width, 8):
            values = read(row, form, first + j, job.d)
            at = simd.advance(figures, j)
            under = values < simd.load8(at, LOW * STRIP)
            equal = values == simd.load8(at, PIVOT * STRIP)
            below, tied = simd.load8(at, BELOW * STRIP), simd.load8(at, AT_PIVOT * STRIP)
            simd.store(at, BELOW * STRIP, simd.where(under, below + weight, below))
            simd.store(at, AT_PIVOT * STRIP, simd.where(equal, tied + weight, tied))
            simd.store(at, VALUE * STRIP, values)
            outside = under | equal | (values > simd.load8(at, HIGH * STRIP))
            inside |= (simd.bits(outside) ^ 255) << j
        while inside:
            j = simd.lowest_bit(inside)
            inside &= inside - 1
            place = int(figures[SEEN * STRIP + j])
            value = figures[VALUE * STRIP + j]
            figures[SEEN * STRIP + j] += 1
            figures[INSIDE * STRIP + j] += weight
            figures[LESS * STRIP + j] += weight * (value < figures[PIVOT * STRIP + j])
            if place >= capacity:  # keep an even sample; the golden ratio stands in for chance
                place = min((place * 0x9E3779B1 & 0xFFFFFFFF) * (place + 1) >> 32, capacity)
            cell = FIGURES * STRIP + 2 * j * job.room + place
            figures[cell], figures[cell + job.room] = value, weight
    return total


@routine
def _quantile(values: F64, room: int, count: int, rank: float, spare: F64) -> tuple[float, float]:
    """Return the least of `count` values whose running weight reaches `rank`, and to exceed it.

    The second is infinite if there is none. Weights lie `room` after their values. The lists
    that are left to search go to `spare`, which may be `values`.
    """
    above, turn = math.inf, 0
    while True:
        turn += 1
        pivot = values[(turn * 0x9E3779B1 & 0xFFFFFFFF) * count >> 32]
        less = upto = simd.zeros8()
        following = less + above
        simd.store(values, count, less + math.inf)
        for i in range(0, count, 8):
            x, weights = simd.load8(values, i), simd.load8(values, room + i)
            less = simd.where(x < pivot, less + weights, less)
            upto = simd.where(x > pivot, upto, upto + weights)
            following = simd.where(x > pivot, simd.minimum(x, following), following)
        left = simd.total(less) >= rank
        through = simd.total(upto)
        if not left and through >= rank:
            return pivot, pivot if through > rank else simd.least(following)
        side = -1.0 if left else 1.0
        kept = 0
        for i in range(count):
            value = values[i]
            spare[kept], spare[room + kept] = value, values[room + i]
            kept += value * side > pivot * side
        values, count = spare, kept
        above, rank = (pivot, rank) if left else (above, rank - through)


@routine
def _settle(
    job: Medians, at: F64, values: F64, spare: F64, half: float, again: bool
) -> tuple[float, float]:
    """Return a column's two middle values, or NaN after changing its bracket for another pass.

    `at` is the column's first figure. The second value is infinite if the pass did not find it.
    """
    low, high, pivot = at[LOW * STRIP], at[HIGH * STRIP], at[PIVOT * STRIP]
    least, most, less = at[LEAST * STRIP], at[MOST * STRIP], at[LESS * STRIP]
    rank = half - at[BELOW * STRIP]
    tied = at[AT_PIVOT * STRIP]
    inside = at[INSIDE * STRIP]
    seen = int(at[SEEN * STRIP])
    room = job.room
    further = math.inf if again or high == low else 4 * (high - low)
    if rank <= 0:
        high = pivot = most = np.nextafter(low, -math.inf)
        low = high - further
    elif rank > tied + inside:
        low = pivot = least = np.nextafter(high, math.inf)
        high = low + further
    elif less < rank <= less + tied:
        return pivot, pivot if rank < less + tied else math.inf
    else:
        if rank > less:
            least = np.nextafter(pivot, math.inf)
            most = high
            rank = rank - tied
        else:
            least = low
            most = np.nextafter(pivot, -math.inf)
        if seen <= room - 8:
            lower, upper = _quantile(values, room, seen, rank, spare)
            return lower, min(upper, pivot) if tied > 0 and lower < pivot else upper
        sampled = 0.0
        for i in range(room - 8):
            sampled += values[room + i]
        for figure in range(3):  # LOW, HIGH and PIVOT
            share = rank / inside + (-MARGIN, MARGIN, 0.0)[figure]
            target = min(max(share * sampled, 0.5), sampled)
            at[(LOW + figure) * STRIP] = _quantile(values, room, room - 8, target, spare)[0]
        low, high, pivot = at[LOW * STRIP], at[HIGH * STRIP], at[PIVOT * STRIP]
    at[LEAST * STRIP], at[MOST * STRIP] = least, most
    for figure in range(3):
        at[(LOW + figure) * STRIP] = min(max((low, high, pivot)[figure], least), most)
    return math.nan, math.nan


@routine
def _next_above(
    job: Medians, thread: int, cluster: int, rows: I32, count: int, j: int, value: float
) -> float:
    """Return the least value above `value` in column j, among a cluster's rows with weight."""
    b = cluster // job.k
    least = math.inf
    for slot in range(count):
        row, form = locate(job, b, rows[slot], job.d, row_buffer(job, thread))
        other = simd.lane(read(row, form, j & -8, job.d), j & 7)
        if value < other < least and _weight(job, cluster, b, rows[slot]) > 0:
            least = other
    return least


@Kernel
def select(address: int, thread: int, first: int, end: int) -> None:
    """Find the medians. An item is a strip of a wanted cluster's columns."""
    job = _open(address)
    figures = simd.advance(job.scratch, thread * job.each)
    spare = simd.advance(figures, job.each - 2 * job.room)
    for item in range(first, end):
        cluster = job.wanted[item // job.strips]
        column = item % job.strips * STRIP
        b = cluster // job.k
        width = min(STRIP, job.d - column)
        base = cluster * job.d + column
        start = job.ends[cluster + b - 1] if cluster % job.k else 0
        rows = simd.advance(job.order, b * job.n + start)
        count = job.ends[cluster + b] - start
        for j in range(STRIP):
            figures[LOW * STRIP + j] = math.inf  # such a bracket is closed, and collects nothing
        for j in range(width):
            guess, reach = job.medians[base + j], job.reach[base + j]
            reach = reach if count > FEW_ROWS else math.inf
            figures[LEAST * STRIP + j] = -math.inf
            figures[MOST * STRIP + j] = math.inf
            figures[LOW * STRIP + j], figures[HIGH * STRIP + j] = guess - reach, guess + reach
            figures[PIVOT * STRIP + j] = guess
        left, passes = width, 0
        while left:
            half = _sift(job, thread, cluster, rows, count, column) / 2
            for j in range(width):
                if figures[LOW * STRIP + j] == math.inf:
                    continue
                values = simd.advance(figures, FIGURES * STRIP + 2 * j * job.room)
                lower, upper = _settle(
                    job, simd.advance(figures, j), values, spare, half, passes > 0
                )
                if math.isnan(lower):
                    continue
                if upper == math.inf:
                    upper = _next_above(job, thread, cluster, rows, count, column + j, lower)
                median = (lower + upper) / 2 + 0.0
                reach = job.reach[base + j]
                move = max(REACH * abs(median - job.medians[base + j]), upper - lower)
                job.reach[base + j] = move if reach == math.inf else max(move, reach / 2)
                job.medians[base + j], figures[LOW * STRIP + j] = median, math.inf
                left -= 1
            passes += 1
