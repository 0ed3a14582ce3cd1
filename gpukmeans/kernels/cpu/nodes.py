"""Small k-means problems on the `lattice`. A thread keeps a whole node in its cache."""

from __future__ import annotations

import numpy as np
from llvmlite import ir

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.cpu.assign.quantized_rows import add_pair_products
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.exact import sq_distance
from gpukmeans.kernels.cpu.runtime.jit import F32, F64, I32, I64, Kernel, inlined, opener, routine
from gpukmeans.kernels.cpu.runtime.primitives import (
    INT32,
    INT64,
    Builder,
    Value,
    cgutils,
    primitive,
    returns,
)
from gpukmeans.kernels.cpu.runtime.rows import (
    Rows,
    locate,
    padded,
    prefetch_row,
    read,
    read_doubles,
)
from gpukmeans.kernels.cpu.runtime.simd import WIDTH, Vector
from gpukmeans.kernels.cpu.runtime.threads import run, thread_count
from gpukmeans.kernels.lattice import FARTHEST, LEAST_RADIUS, reach
from gpukmeans.kernels.records import Codebooks, Nodes, NodeSeeds

TILE = 8  # rows that are multiplied at once, each into a register
CHUNK = 1024  # rows that are labelled in one item; each packs its nodes' centres anew
AHEAD = 8  # rows that are on their way from memory
ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, half to even, in the low bits
_SHORTS = ir.VectorType(ir.IntType(16), 8)


class Job(Rows):
    """The arguments of both kernels. Scratch has a leading thread axis."""

    rows: I64
    edges: I64
    nodes: int
    masses: F64
    candidates: I64
    offered: I64
    wanted: I64
    iterations: int
    origins: F64
    scales: F64
    centers: F32
    counts: I64
    labels: I32
    costs: F64

    reach: float
    most: int  # centres of a node
    most_offered: int
    lanes: int  # the more of those two, rounded up to whole vectors
    width: int  # d, rounded up to whole vectors
    depth: int  # words of a point, of two int16 each
    length: int  # rows that are staged at once, rounded up to whole tiles

    points: I32  # (length + 1, depth) scratch: the staged rows, and then a centre
    norms: I32  # (length,) scratch: their squared lengths
    packed: I32  # (lanes / WIDTH, depth + 1, WIDTH) scratch: centres, then their squared lengths
    distances: I32  # (length, lanes) scratch
    state: I32  # (length,) scratch: a row's distance to its nearest seed, and later its label
    sums: F64  # (most + 1, width + 8) scratch: each cluster's sums and weight; then a row buffer
    gains: F64  # (lanes,) scratch


_open = opener(Job)


@primitive(returns("void"))
def _store_shorts(b: Builder, point: Value, column: Value, whole: Value) -> None:
    """Store the low 16 bits of eight int64, from that column of a point on."""
    b.put(b.at(b.bitcast(point, _SHORTS.element.as_pointer()), column), b.trunc(whole, _SHORTS))


@primitive(returns("float64", 8))
def _load_shorts(b: Builder, point: Value, column: Value) -> Value:
    """Return eight coordinates of a point, from that column on."""
    shorts = b.fetch(b.at(b.bitcast(point, _SHORTS.element.as_pointer()), column), _SHORTS)
    return b.sitofp(b.sext(shorts, ir.VectorType(INT32, 8)), b.result)


@primitive(returns("void"))
def _tile(
    b: Builder, points: Value, norms: Value, panel: Value, depth: Value, out: Value, pitch: Value
) -> None:
    """Write the squared distances from TILE points to a panel's centres, in rows `pitch` apart."""
    words = ir.VectorType(INT32, WIDTH)
    cells = [cgutils.alloca_once_value(b.raw, words(None)) for _ in range(TILE)]
    rows = [b.at(points, b.mul(depth, INT64(r))) for r in range(TILE)]
    with cgutils.for_range(b.raw, depth) as loop:
        centers = b.fetch(b.at(panel, b.mul(loop.index, INT64(WIDTH))), words)
        for row, cell in zip(rows, cells, strict=True):
            pair = b.splat(b.load(b.at(row, loop.index)), WIDTH)
            b.store(add_pair_products(b, b.load(cell), centers, pair), cell)
    theirs = b.fetch(b.at(panel, b.mul(depth, INT64(WIDTH))), words)
    for r, cell in enumerate(cells):
        both = b.add(theirs, b.splat(b.load(b.at(norms, r)), WIDTH))
        twice = b.add(b.load(cell), b.load(cell))
        b.put(b.at(out, b.mul(pitch, INT64(r))), b.sub(both, twice))


@inlined
def _point(job: Job, thread: int, slot: int) -> I32:
    return simd.advance(job.points, (thread * (job.length + 1) + slot) * job.depth)


@inlined
def _sums(job: Job, thread: int, c: int) -> F64:
    return simd.advance(job.sums, (thread * (job.most + 1) + c) * (job.width + 8))


@inlined
def _distances(job: Job, thread: int, slot: int) -> I32:
    return simd.advance(job.distances, (thread * job.length + slot) * job.lanes)


@inlined
def _put(point: I32, column: int, values: Vector) -> Vector:
    """Round eight values into a point, and return them."""
    rounded = values + ROUNDER
    _store_shorts(point, column, simd.as_int64(rounded))
    return rounded - ROUNDER


@routine
def _stage(job: Job, thread: int, node: int, first: int, count: int, end: int) -> None:
    """Put `count` of the listed rows on the node's lattice. The list goes on until `end`."""
    d = job.d
    origin = simd.advance(job.origins, node * d)
    scale = job.scales[node]
    for slot in range(count):
        prefetch_row(job, 0, job.rows[min(first + slot + AHEAD, end - 1)])
        row, form = locate(job, 0, job.rows[first + slot], d, _sums(job, thread, job.most))
        point = _point(job, thread, slot)
        squares = simd.zeros8()
        for j in range(0, d, 8):
            y = (read(row, form, j, d) - read_doubles(origin, j, d)) * scale
            y = _put(point, j, simd.maximum(simd.minimum(y, job.reach), -job.reach))
            squares = simd.fma(y, y, squares)
        job.norms[thread * job.length + slot] = int(simd.total(squares))


@routine
def _pack(job: Job, thread: int, c: int, point: I32, norm: int) -> None:
    """Make a point centre c."""
    lane = c % WIDTH
    out = simd.advance(job.packed, (thread * job.lanes + c - lane) * (job.depth + 1) + lane)
    for j in range(job.depth):
        out[j * WIDTH] = point[j]
    out[job.depth * WIDTH] = norm


@routine
def _measure(job: Job, thread: int, first: int, count: int, slot: int) -> None:
    """Measure the tile of points at `first` against the centres, into distances from `slot` on."""
    points = _point(job, thread, first)
    norms = simd.advance(job.norms, thread * job.length + first)
    for c in range(0, count, WIDTH):
        panel = simd.advance(job.packed, (thread * job.lanes + c) * (job.depth + 1))
        out = simd.advance(_distances(job, thread, slot), c)
        _tile(points, norms, panel, job.depth, out, job.lanes)


@inlined
def _nearest(distances: I32, count: int) -> int:
    """Return the first of `count` centres at the least distance."""
    numbers = simd.lane_numbers()
    least = simd.where(numbers < count, simd.load(distances, 0), FARTHEST)
    owners = numbers
    for c in range(WIDTH, count, WIDTH):
        more = simd.where(numbers < count - c, simd.load(distances, c), FARTHEST)
        owners = simd.where(more < least, numbers + c, owners)
        least = simd.minimum(more, least)
    return int(simd.least(simd.where(least == simd.least(least), owners, FARTHEST)))


@routine
def _choose_lattice(job: Job, thread: int, node: int) -> None:
    d = job.d
    origin = simd.advance(job.origins, node * d)
    first = job.edges[node]
    end = job.edges[node + 1]
    widest = simd.zeros8()
    for place in range(first, end):
        prefetch_row(job, 0, job.rows[min(place + AHEAD, end - 1)])
        row, form = locate(job, 0, job.rows[place], d, _sums(job, thread, job.most))
        if place == first:
            for j in range(d):
                origin[j] = simd.lane(read(row, form, j & -8, d), j & 7)
        for j in range(0, d, 8):
            offsets = read(row, form, j, d) - read_doubles(origin, j, d)
            widest = simd.maximum(simd.magnitude(offsets), widest)
    job.scales[node] = job.reach / max(simd.greatest(widest), LEAST_RADIUS)


@routine
def _seed(job: Job, thread: int, node: int, size: int, masses: F64) -> int:
    """Pack the greedy seeds, and return their number. Only rows that a seed takes change a gain."""
    offered = job.offered[node]
    candidates = simd.advance(job.candidates, node * job.most_offered)
    norms = simd.advance(job.norms, thread * job.length)
    nearest = simd.advance(job.state, thread * job.length)
    gains = simd.advance(job.gains, thread * job.lanes)
    for c in range(offered):
        _pack(job, thread, c, _point(job, thread, candidates[c]), norms[candidates[c]])
        gains[c] = 0.0
    for slot in range(0, size, TILE):
        _measure(job, thread, slot, offered, slot)
    for slot in range(size):
        nearest[slot] = FARTHEST
        for c in range(0, offered, 8):
            lost = simd.int_to_float64(simd.load8(_distances(job, thread, slot), c) - FARTHEST)
            simd.store(gains, c, simd.fma(lost, -masses[slot], simd.load8(gains, c)))
    for count in range(job.wanted[node]):
        best = 0
        for c in range(offered):
            best = c if gains[c] > gains[best] else best
        if gains[best] == 0:
            return count
        _pack(job, thread, count, _point(job, thread, candidates[best]), norms[candidates[best]])
        for slot in range(size if count + 1 < job.wanted[node] else 0):
            distances = _distances(job, thread, slot)
            old = nearest[slot]
            new = distances[best]
            if new < old:
                nearest[slot] = new
                for c in range(0, offered, 8):
                    each = simd.minimum(simd.maximum(simd.load8(distances, c), new), old)
                    lost = simd.int_to_float64(each - old)
                    simd.store(gains, c, simd.fma(lost, masses[slot], simd.load8(gains, c)))
    return int(job.wanted[node])


@inlined
def _add(job: Job, sums: F64, point: I32, mass: float) -> None:
    for j in range(0, job.d, 8):
        simd.store(sums, j, simd.fma(_load_shorts(point, j), mass, simd.load8(sums, j)))
    sums[job.width] += mass


@routine
def _iterate(job: Job, thread: int, size: int, masses: F64, count: int) -> int:
    """Relabel the staged rows, move the centres to their means, and return how many rows moved."""
    labels = simd.advance(job.state, thread * job.length)
    moved = 0
    changed = 0  # a bit for each centre, or for several
    for first in range(0, size, TILE):
        _measure(job, thread, first, count, 0)
        for slot in range(first, min(first + TILE, size)):
            label = _nearest(_distances(job, thread, slot - first), count)
            old = labels[slot]
            if label != old:
                _add(job, _sums(job, thread, label), _point(job, thread, slot), masses[slot])
                if old >= 0:
                    _add(job, _sums(job, thread, old), _point(job, thread, slot), -masses[slot])
                labels[slot] = label
                changed |= 1 << (label & 63) | 1 << (old & 63)
                moved += 1
    center = _point(job, thread, job.length)
    for c in range(count):
        sums = _sums(job, thread, c)
        if sums[job.width] > 0 and changed >> (c & 63) & 1:
            squares = simd.zeros8()
            for j in range(0, job.d, 8):
                z = _put(center, j, simd.load8(sums, j) / sums[job.width])
                squares = simd.fma(z, z, squares)
            _pack(job, thread, c, center, int(simd.total(squares)))
    return moved


@routine
def _unpack(job: Job, thread: int, node: int, c: int) -> None:
    """Write centre c to the node's codebook."""
    lane = c % WIDTH
    words = simd.advance(job.packed, (thread * job.lanes + c - lane) * (job.depth + 1) + lane)
    center = _point(job, thread, job.length)
    for j in range(job.depth):
        center[j] = words[j * WIDTH]
    out = simd.advance(job.centers, (node * job.most + c) * job.d)
    whole = job.d & -8
    for j in range(0, whole, 8):
        simd.store(out, j, simd.to_float32(_load_shorts(center, j)))
    for j in range(whole, job.d):
        out[j] = simd.lane(_load_shorts(center, whole), j - whole)


@Kernel
def _fit(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    for node in range(first, end):
        start = job.edges[node]
        size = job.edges[node + 1] - start
        masses = simd.advance(job.masses, start)
        _choose_lattice(job, thread, node)
        _stage(job, thread, node, start, size, start + size)
        count = job.counts[node] = _seed(job, thread, node, size, masses)
        for slot in range(size):
            job.state[thread * job.length + slot] = -1
        for j in range(0, count * (job.width + 8), 8):
            simd.store(_sums(job, thread, 0), j, simd.zeros8())
        for _ in range(job.iterations):
            if _iterate(job, thread, size, masses, count) == 0:
                break
        for c in range(count):
            _unpack(job, thread, node, c)


@routine
def _load_codebook(job: Job, thread: int, node: int) -> None:
    """Pack the node's centres, and leave them in the rows' own units in place of the sums."""
    d = job.d
    center = _point(job, thread, job.length)
    origin = simd.advance(job.origins, node * d)
    for c in range(job.counts[node]):
        stored = simd.advance(job.centers, (node * job.most + c) * d)
        values = _sums(job, thread, c)
        for j in range(d):
            values[j] = stored[j]
        squares = simd.zeros8()
        for j in range(0, d, 8):
            z = _put(center, j, read_doubles(values, j, d))
            squares = simd.fma(z, z, squares)
            simd.store(values, j, read_doubles(origin, j, d) + z / job.scales[node])
        _pack(job, thread, c, center, int(simd.total(squares)))


@routine
def _label_run(job: Job, thread: int, node: int, start: int, end: int) -> None:
    count = job.counts[node]
    _load_codebook(job, thread, node)
    for first in range(start, end, TILE):
        size = min(TILE, end - first)
        _stage(job, thread, node, first, size, job.edges[job.nodes])
        _measure(job, thread, 0, count, 0)
        for slot in range(size):
            job.labels[first + slot] = _nearest(_distances(job, thread, slot), count)
        for place in range(first, first + size):
            row, form = locate(job, 0, job.rows[place], job.d, _sums(job, thread, job.most))
            job.costs[place] = sq_distance(row, form, _sums(job, thread, job.labels[place]), job.d)


@Kernel
def _label(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    for node in range(job.nodes):
        start = max(job.edges[node], first * CHUNK)
        stop = min(job.edges[node + 1], end * CHUNK)
        if start < stop:
            _label_run(job, thread, node, start, stop)


def fit_nodes(
    block: Block, nodes: Nodes, weights: HostArray, seeds: NodeSeeds, iterations: int
) -> Codebooks:
    """Return the nodes' centres, each node's from one thread."""
    d = block.X.shape[2]
    sizes = np.diff(nodes.edges)
    books = Codebooks.empty(len(sizes), int(seeds.wanted.max()), d)
    job = _job(block, nodes, books)
    job.masses = np.ascontiguousarray(weights)
    job.candidates, job.offered, job.wanted = map(np.ascontiguousarray, seeds)
    job.most_offered = seeds.candidates.shape[1]
    job.iterations = iterations
    products = seeds.offered + iterations * (seeds.wanted + WIDTH)
    cost = float(np.sum(sizes * (products + 4 * WIDTH))) * (d + 32) / (2 * WIDTH)
    run(_fit, job, len(sizes), cost, _make_room(job, block, int(sizes.max()), cost))
    return books


def label_nodes(block: Block, nodes: Nodes, books: Codebooks) -> tuple[HostArray, HostArray]:
    """Return the rows' labels and costs, each chunk's from one thread."""
    m = len(nodes.rows)
    job = _job(block, nodes, books)
    job.labels = np.empty(m, np.int32)
    job.costs = np.empty(m)
    cost = m * (job.d + 32) * (2 + job.most / (2 * WIDTH))
    run(_label, job, -(-m // CHUNK), cost, _make_room(job, block, TILE, cost))
    return job.labels, job.costs


def _job(block: Block, nodes: Nodes, books: Codebooks) -> Job:
    job = Job(block.X)
    job.rows, job.edges = (np.ascontiguousarray(part, np.int64) for part in nodes)
    job.origins, job.scales, job.centers, job.counts = map(np.ascontiguousarray, books)
    job.nodes, job.most, _ = books.centers.shape
    job.reach = reach(job.d)
    job.width = padded(job.d, 8)
    job.depth = job.width // 2
    return job


def _make_room(job: Job, block: Block, rows: int, cost: float) -> int:
    """Reserve the scratch for staging that many rows, and return how many threads have some."""
    job.length = padded(rows, 16)
    job.lanes = padded(max(job.most, job.most_offered), 16)
    each = {
        "points": (job.length + 1) * job.depth,
        "norms": job.length,
        "packed": job.lanes * (job.depth + 1),
        "distances": job.length * job.lanes,
        "state": job.length,
        "sums": (job.most + 1) * (job.width + 8),
        "gains": job.lanes,
    }
    threads = max(1, min(thread_count(cost), block.allowance // (16 * sum(each.values()))))
    job.reserve(**{name: threads * count for name, count in each.items()})
    return threads
