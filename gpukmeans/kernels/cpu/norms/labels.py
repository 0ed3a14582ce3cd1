"""Manhattan and Chebyshev labels: a bound a row, a float32 filter, and an exact recheck.

Both norms obey the triangle inequality. So a row keeps its label while its own distance stays
below a bound on all others, which falls by the longest move of another centre (Hamerly, 2010).
"""

from __future__ import annotations

import math

from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.exact import include, norm_cost
from gpukmeans.kernels.cpu.runtime.jit import F32, F64, I32, I64, Kernel, inlined, opener, routine
from gpukmeans.kernels.cpu.runtime.rows import FLOAT64, Rows, locate, read, read_doubles

CHUNK = 1024  # rows in an item: they stay in cache from the test of their bounds to their scores
TILE = 2 * simd.WIDTH  # rows scored at once, one in each lane
PANEL = 4  # centres scored at once; their sums fill half of AVX2's registers
# Rows are scaled to within 2**ROW_EXPONENT, and centres are cut off at FARTHEST. No float32 sum
# overflows then, and the score of a centre that was cut off is still a lower bound.
ROW_EXPONENT, FARTHEST = 60, 2.0**100
# Rounding a row y and a centre z to float32 moves their distance D by 2**-24 (‖y‖ + ‖z‖), and
# ‖z‖ ≤ ‖y‖ + D. So a score is within SLACK × ‖y‖ + `share` × D + `floor` of D.
SLACK = 3 * 2.0**-24


class NormRows(Rows):
    """What every pass of these norms reads. An item is CHUNK rows of a problem."""

    k: int
    chunks: int  # in each problem
    chebyshev: int
    pitch: int  # d, rounded up to whole vectors
    labels: I32  # (batch, n)
    doubles: F64  # (threads, 2 × pitch + 16) scratch


class NormSearch(NormRows):
    """The arguments of `prepare`, `search` and `rank`."""

    labelling: int  # otherwise only `own` is brought up to date
    tracked: int  # `own`, `lower`, `moved` and `versions` are kept
    fresh: int  # no row has a bound yet
    stamp: int  # the version of a cluster that changes now
    places: int  # k, rounded up to whole panels
    share: float
    floor: float
    origin: F64  # (batch, d)
    scale: F64  # (batch,)
    centers: F64  # (batch, k, d)
    measured: F64  # (batch, k, d) the centres to which `own` refers
    labelled: F64  # (batch, k, d) the centres to which `lower` refers
    stale: I32  # (batch, k) the centre differs from the measured one
    drift: F64  # (batch, k) the longest scaled move of another centre
    packed: F32  # (batch, places, d) scaled centres, padded with infinite ones
    own: F64  # (batch, n) each row's cost
    lower: F32  # (batch, n) no other centre is nearer than this, in scaled units
    versions: I64  # (batch, k)
    moved: I64  # (batch, chunks)
    floats: F32  # (threads, (2 × pitch + places + 4) × TILE) scratch
    ints: I32  # (threads, CHUNK + TILE) scratch
    ranks: int
    ranked: I32  # (batch, n, ranks) the nearest centres
    ranked_costs: F64


_open = opener(NormSearch)


@inlined
def row_buffer(job: NormRows, thread: int) -> F64:
    """Return room for `locate` to decode a row into. Room for one more row follows it."""
    return simd.advance(job.doubles, thread * (2 * job.pitch + 16))


@inlined
def chunk_rows(job: NormRows, item: int) -> tuple[int, int, int]:
    """Return an item's problem, first row and end row."""
    start = item % job.chunks * CHUNK
    return item // job.chunks, start, min(start + CHUNK, job.n)


@inlined
def cost(job: NormRows, address: int, form: int, center: F64) -> float:
    """Return `Distance.costs` of a located row and a centre, bit for bit."""
    return norm_cost(address, form, center, job.d, job.chebyshev)


@Kernel
def prepare(address: int, thread: int, first: int, end: int) -> None:
    """Take in the new centres of each problem, which here is an item."""
    job = _open(address)
    k, d = job.k, job.d
    for b in range(first, end):
        longest, second, mover = 0.0, 0.0, 0
        for c in range(k):
            at = (b * k + c) * d
            stale = False
            for j in range(at, at + d):
                stale |= job.centers[j] != job.measured[j]
                job.measured[j] = job.centers[j]
            job.stale[b * k + c] = stale
            if not job.labelling:
                continue
            new = simd.address_of(simd.advance(job.centers, at))
            move = cost(job, new, FLOAT64, simd.advance(job.labelled, at))
            second = max(second, min(move, longest))
            if move > longest:
                longest, mover = move, c
            for j in range(d):
                value = job.labelled[at + j] = job.centers[at + j]
                value = (value - job.origin[b * d + j]) * job.scale[b]
                job.packed[(b * job.places + c) * d + j] = min(max(value, -FARTHEST), FARTHEST)
        for c in range(k):
            move = (second if c == mover else longest) * job.scale[b]
            job.drift[b * k + c] = move * (1 + job.share) + job.floor


@inlined
def _doubtful(job: NormSearch, thread: int, item: int, rows: I32) -> int:
    """Bring an item's costs and bounds up to date, list the rows to score, and count them."""
    b, start, stop = chunk_rows(job, item)
    buffer = row_buffer(job, thread)
    scale = job.scale[b] * (1 + job.share)
    count = 0
    for i in range(start, stop):
        rows[count] = i - start
        if job.labelling and job.fresh:
            count += 1
            continue
        at = b * job.n + i
        cluster = b * job.k + job.labels[at]
        if job.stale[cluster]:
            row, form = locate(job, b, i, job.d, buffer)
            job.own[at] = cost(job, row, form, simd.advance(job.centers, cluster * job.d))
        if job.labelling:
            bound = job.lower[at] = (job.lower[at] - job.drift[cluster]) * (1 - 2.0**-23)
            count += not job.own[at] * scale < bound
    return count


@routine
def _fill(job: NormSearch, thread: int, item: int, rows: I32, count: int, tile: F32) -> None:
    """Set `tile` (pitch, TILE) to the columns of the listed rows, shifted and scaled."""
    b, start, _ = chunk_rows(job, item)
    d = job.d
    buffer = row_buffer(job, thread)
    squares = simd.advance(tile, job.pitch * TILE)
    origin = simd.advance(job.origin, b * d)
    scale = job.scale[b]
    for slot in range(count):
        row, form = locate(job, b, start + rows[slot], d, buffer)
        for j in range(0, d, 8):
            values = (read(row, form, j, d) - read_doubles(origin, j, d)) * scale
            simd.store(squares, j * TILE + slot * 8, simd.to_float32(values))
    for j in range(0, d, 8):
        for slot in range(0, count, 8):
            square = simd.advance(squares, j * TILE + slot * 8)
            simd.transpose8(square, simd.advance(tile, j * TILE + slot), TILE)


@inlined
def _panel(tile: F32, centers: F32, d: int, chebyshev: int, scores: F32) -> None:
    s0 = s1 = s2 = s3 = simd.spread_like(0.0, simd.load_pair(tile, 0))
    for j in range(d):
        column = simd.load_pair(tile, j * TILE)
        s0 = include(s0, column - centers[j], chebyshev)
        s1 = include(s1, column - centers[d + j], chebyshev)
        s2 = include(s2, column - centers[2 * d + j], chebyshev)
        s3 = include(s3, column - centers[3 * d + j], chebyshev)
    simd.store(scores, 0, s0)
    simd.store(scores, TILE, s1)
    simd.store(scores, 2 * TILE, s2)
    simd.store(scores, 3 * TILE, s3)


@routine
def _score(job: NormSearch, b: int, tile: F32, scores: F32, winners: I32) -> int:
    """Fill `scores` (places, TILE), then a row each of limits, lower bounds and errors.

    A centre that scores above a row's limit cannot be its nearest. Return a bit for each row that
    has several within it.
    """
    d = job.d
    norms = simd.spread_like(0.0, simd.load_pair(tile, 0))
    best = second = norms + math.inf
    winner = simd.as_int32(norms)
    for first in range(0, job.places, PANEL):
        centers = simd.advance(job.packed, (b * job.places + first) * d)
        if job.chebyshev:
            _panel(tile, centers, d, 1, simd.advance(scores, first * TILE))
        else:
            _panel(tile, centers, d, 0, simd.advance(scores, first * TILE))
        for offset in range(PANEL):
            score = simd.load_pair(scores, (first + offset) * TILE)
            winner = simd.where(score < best, first + offset, winner)
            second = simd.minimum(second, simd.maximum(score, best))
            best = simd.minimum(score, best)
    for j in range(d):
        norms = include(norms, simd.load_pair(tile, j * TILE), job.chebyshev)
    error = norms * SLACK + job.floor
    limit = simd.where(best > FARTHEST / 2, math.inf, (best + error) * (1 + 3 * job.share) + error)
    lower = (simd.where(second <= limit, best, second) - error) * (1 - 2 * job.share)
    simd.store(scores, job.places * TILE, limit)
    simd.store(scores, (job.places + 1) * TILE, lower)
    simd.store(scores, (job.places + 2) * TILE, error)
    simd.store(winners, 0, winner)
    contested: int = simd.bits(second <= limit)
    return contested


@routine
def _recheck(job: NormSearch, thread: int, b: int, i: int, scores: F32, limit: float) -> int:
    """Return the nearest of the centres whose scores, TILE apart, are within `limit`."""
    row, form = locate(job, b, i, job.d, row_buffer(job, thread))
    label, least = 0, math.inf
    for c in range(job.k):
        if scores[c * TILE] <= limit:
            exact = cost(job, row, form, simd.advance(job.centers, (b * job.k + c) * job.d))
            if exact < least:
                label, least = c, exact
    return label


@inlined
def _relabel(job: NormSearch, thread: int, item: int, b: int, i: int, label: int) -> None:
    at, first = b * job.n + i, b * job.k
    old = job.labels[at]
    if label != old or job.fresh:
        row, form = locate(job, b, i, job.d, row_buffer(job, thread))
        job.own[at] = cost(job, row, form, simd.advance(job.centers, (first + label) * job.d))
    if label != old:
        job.moved[item] += 1
        # Threads may meet here, but they all write the same value.
        for cluster in (first + label, first + (old if old >= 0 else label)):
            if job.versions[cluster] != job.stamp:
                job.versions[cluster] = job.stamp


@inlined
def _scratch(job: NormSearch, thread: int) -> tuple[I32, I32, F32, F32]:
    """Return a thread's list of rows, and its winners, tile and scores."""
    rows = simd.advance(job.ints, thread * (CHUNK + TILE))
    tile = simd.advance(job.floats, thread * (2 * job.pitch + job.places + 4) * TILE)
    return rows, simd.advance(rows, CHUNK), tile, simd.advance(tile, 2 * job.pitch * TILE)


@Kernel
def search(address: int, thread: int, first: int, end: int) -> None:
    """Label the rows of these items, or only measure them."""
    job = _open(address)
    rows, winners, tile, scores = _scratch(job, thread)
    limits = simd.advance(scores, job.places * TILE)
    for item in range(first, end):
        b, start, _ = chunk_rows(job, item)
        doubtful = _doubtful(job, thread, item, rows)
        for done in range(0, doubtful, TILE):
            count = min(TILE, doubtful - done)
            _fill(job, thread, item, simd.advance(rows, done), count, tile)
            contested = _score(job, b, tile, scores, winners)
            for slot in range(count):
                i, label = start + rows[done + slot], winners[slot] + 0
                if contested >> slot & 1:
                    label = _recheck(job, thread, b, i, simd.advance(scores, slot), limits[slot])
                if job.tracked:
                    job.lower[b * job.n + i] = limits[TILE + slot]
                    _relabel(job, thread, item, b, i, label)
                job.labels[b * job.n + i] = label


@inlined
def _rank_row(job: NormSearch, thread: int, b: int, i: int, scores: F32) -> None:
    """Insert each centre into the row's ranks, unless its score shows that it is too far."""
    row, form = locate(job, b, i, job.d, row_buffer(job, thread))
    at = (b * job.n + i) * job.ranks
    last = job.ranks - 1
    limit = math.inf
    ranked, costs = simd.advance(job.ranked, at), simd.advance(job.ranked_costs, at)
    for c in range(job.k):
        if scores[c * TILE] > limit:
            continue
        exact = cost(job, row, form, simd.advance(job.centers, (b * job.k + c) * job.d))
        if c > last and exact >= costs[last]:
            continue
        place = min(c, last)
        while place > 0 and exact < costs[place - 1]:
            ranked[place], costs[place] = ranked[place - 1], costs[place - 1]
            place -= 1
        ranked[place], costs[place] = c, exact
        if c >= last:
            limit = costs[last] * job.scale[b] * (1 + job.share) + scores[(job.places + 2) * TILE]


@Kernel
def rank(address: int, thread: int, first: int, end: int) -> None:
    """List each row's nearest centres, in exact order."""
    job = _open(address)
    rows, winners, tile, scores = _scratch(job, thread)
    for item in range(first, end):
        b, start, stop = chunk_rows(job, item)
        for done in range(0, stop - start, TILE):
            count = min(TILE, stop - start - done)
            for slot in range(count):
                rows[slot] = done + slot
            _fill(job, thread, item, rows, count, tile)
            _score(job, b, tile, scores, winners)
            for slot in range(count):
                _rank_row(job, thread, b, start + done + slot, simd.advance(scores, slot))
