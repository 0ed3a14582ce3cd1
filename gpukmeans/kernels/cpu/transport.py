"""The transportation problem from rows to clusters, by successive shortest paths.

A row sends its supply along its arcs, and each cluster's load must end within its limits. Flow is
kept only on arcs of least cost + price, so the result is optimal once the loads are right.

Paths run between clusters, not rows. The edge from u to v stands for moving the row in u that loses
least by it, and is a pairing heap of all such moves. Node k collects each cluster's quota, the load
that it is to end with, which may slide between its limits only while its price is node k's.
"""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.backend.arrays import HostArray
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
from gpukmeans.kernels.cpu.runtime.threads import run
from gpukmeans.kernels.records import Arcs, Flow

EDGES_A_CALL = 2**25  # that are looked at; Python sees Ctrl-C only between calls
NEW, UNLINKED, RUNNING, DONE = range(4)
NONE = -1
SEEN, QUEUED = range(2)


class Network(Struct):
    """The arguments of `_solve`."""

    state: I64  # ()
    k: int
    rows: int
    starts: I64  # (rows + 1,) each row's first arc
    supplies: I64  # (rows,)
    clusters: I32  # (arcs,)
    costs: F64
    flows: I64
    owners: I32  # each arc's row
    lows: I64  # (k,)
    highs: I64
    quotas: I64
    excess: I64  # (k + 1,) load less quota
    prices: F64
    stuck: I32  # reached from an excess that has nowhere to go
    # A move takes a row's flow from one arc to another. Its key is what that costs.
    room: int  # for moves, and for edges
    moves: I64  # ()
    keys: F64
    leaves: I32
    enters: I32
    children: I32
    siblings: I32
    # Each cluster's edges lie side by side, and move when they outgrow their place.
    edges: I64  # ()
    firsts: I32  # (k,)
    degrees: I32
    places: I32
    targets: I32  # (room,)
    tops: I32  # the heap's root, whose row may have left
    floors: F64  # its key
    # Dijkstra's search.
    work: I64  # ()
    distances: F64  # (k + 1,)
    parents: I32
    via: I32  # the move that reached each cluster
    seen: I32  # the nodes whose distance is finite
    queue: I32  # a binary heap of those not yet settled, by distance
    slots: I32  # each one's place in it
    sizes: I64  # (2,) of `seen` and `queue`
    bound: F64  # () the least distance of a node that lacks flow


_open = opener(Network)


@inlined
def _meld(job: Network, first: int, second: int) -> int:
    """Return the root of the union of two heaps."""
    if first == NONE or second == NONE:
        return max(first, second)
    if job.keys[second] < job.keys[first]:
        first, second = second, first
    job.siblings[second] = job.children[first]
    job.children[first] = second
    return first


@routine
def _pop(job: Network, root: int) -> int:
    """Return the root of what is left of a heap without its own."""
    child, paired = int(job.children[root]), NONE
    while child != NONE:
        second = int(job.siblings[child])
        after = NONE if second == NONE else int(job.siblings[second])
        pair = _meld(job, child, second)
        job.siblings[pair] = paired
        paired, child = pair, after
    root = NONE
    while paired != NONE:
        after = int(job.siblings[paired])
        root = _meld(job, root, paired)
        paired = after
    return root


@routine
def _edge(job: Network, u: int, v: int) -> int:
    """Return the edge from u to v, which is made if need be, or NONE if there is no room."""
    first, degree = int(job.firsts[u]), int(job.degrees[u])
    for edge in range(first, first + degree):
        if job.targets[edge] == v:
            return edge
    if degree == job.places[u]:
        places = min(2 * degree + 8, job.k)
        if job.edges[0] + places > job.room:
            return NONE
        for i in range(degree):
            job.targets[job.edges[0] + i] = job.targets[first + i]
            job.tops[job.edges[0] + i] = job.tops[first + i]
            job.floors[job.edges[0] + i] = job.floors[first + i]
        first = job.edges[0]
        job.firsts[u], job.places[u] = first, places
        job.edges[0] += places
    job.targets[first + degree], job.tops[first + degree] = v, NONE
    job.degrees[u] += 1
    return first + degree


@routine
def _link(job: Network, arc: int) -> None:
    """Offer the moves from an arc that carries flow to its row's others."""
    row = job.owners[arc]
    for other in range(job.starts[row], job.starts[row + 1]):
        if other == arc:
            continue
        edge = _edge(job, int(job.clusters[arc]), int(job.clusters[other]))
        move = job.moves[0]
        if edge == NONE or move == job.room:
            job.state[0] = UNLINKED
            return
        job.moves[0] += 1
        job.keys[move] = job.costs[other] - job.costs[arc]
        job.leaves[move], job.enters[move], job.children[move] = arc, other, NONE
        job.tops[edge] = _meld(job, int(job.tops[edge]), move)
        job.floors[edge] = job.keys[job.tops[edge]]


@routine
def _start(job: Network) -> None:
    """Send each row along its cheapest arc, and set the quotas that the prices allow."""
    for row in range(job.rows):
        best, least = 0, math.inf
        for arc in range(job.starts[row], job.starts[row + 1]):
            job.owners[arc] = row
            priced = job.costs[arc] + job.prices[job.clusters[arc]]
            if priced < least:
                best, least = arc, priced
        job.flows[best] = job.supplies[row]
        job.excess[job.clusters[best]] += job.supplies[row]
    for u in range(job.k):
        low = job.highs[u] if job.prices[u] > 0 else job.lows[u]
        high = job.lows[u] if job.prices[u] < 0 else job.highs[u]
        job.quotas[u] = min(max(job.excess[u], low), high)
        job.excess[u] -= job.quotas[u]
        job.excess[job.k] -= job.excess[u]


@routine
def _reach(job: Network, v: int, distance: float, u: int, move: int) -> None:
    """Note a shorter way to v."""
    if job.distances[v] == math.inf:
        job.seen[job.sizes[SEEN]], job.slots[v] = v, job.sizes[QUEUED]
        job.sizes[SEEN] += 1
        job.sizes[QUEUED] += 1
    job.distances[v], job.parents[v], job.via[v] = distance, u, move
    if job.excess[v] < 0:
        job.bound[0] = distance
    slot = int(job.slots[v])
    while slot > 0 and job.distances[job.queue[(slot - 1) // 2]] > distance:
        job.queue[slot] = job.queue[(slot - 1) // 2]
        job.slots[job.queue[slot]] = slot
        slot = (slot - 1) // 2
    job.queue[slot], job.slots[v] = v, slot


@inlined
def _dequeue(job: Network) -> int:
    """Take the nearest node off the queue."""
    job.sizes[QUEUED] -= 1
    nearest, size, slot = int(job.queue[0]), job.sizes[QUEUED], 0
    last = job.queue[size]
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        child += job.distances[job.queue[child + 1]] < job.distances[job.queue[child]]
        if job.distances[job.queue[child]] >= job.distances[last]:
            break
        job.queue[slot] = job.queue[child]
        job.slots[job.queue[slot]] = slot
        slot = child
    job.queue[slot], job.slots[last] = last, slot
    return nearest


@inlined
def _is_shorter(job: Network, v: int, distance: float) -> bool:
    return bool(distance < min(job.distances[v], job.bound[0]))


@routine
def _expand(job: Network, u: int) -> None:
    """Follow the edges of a settled node. Rounding must not make one look negative."""
    k, here = job.k, job.distances[u]
    prices, base = job.prices, here - job.prices[u]
    if u == k:
        job.work[0] += k
        for v in range(k):
            if job.quotas[v] > job.lows[v] and _is_shorter(job, v, max(here, base + prices[v])):
                _reach(job, v, max(here, base + prices[v]), u, NONE)
        return
    if job.quotas[u] < job.highs[u] and _is_shorter(job, k, max(here, base + prices[k])):
        _reach(job, k, max(here, base + prices[k]), u, NONE)
    job.work[0] += job.degrees[u] + 1
    targets, floors, distances, bound = job.targets, job.floors, job.distances, job.bound[0]
    for edge in range(job.firsts[u], job.firsts[u] + job.degrees[u]):
        v = int(targets[edge])
        if max(here, base + floors[edge] + prices[v]) >= min(distances[v], bound):
            continue
        top = int(job.tops[edge])
        while top != NONE and job.flows[job.leaves[top]] == 0:
            top = _pop(job, top)
        job.tops[edge] = top
        floors[edge] = math.inf if top == NONE else job.keys[top]
        distance = max(here, base + floors[edge] + prices[v])
        if _is_shorter(job, v, distance):
            _reach(job, v, distance, u, top)
            bound = job.bound[0]


@routine
def _search(job: Network, source: int) -> int:
    """Return the nearest node that lacks flow, or NONE. Raise the prices of nearer ones."""
    job.sizes[SEEN], job.sizes[QUEUED], job.bound[0] = 0, 0, math.inf
    _reach(job, source, 0.0, NONE, NONE)
    while job.sizes[QUEUED] and job.distances[job.queue[0]] < job.bound[0]:
        _expand(job, _dequeue(job))
    sink, bound = NONE, job.bound[0]
    for i in range(job.sizes[SEEN]):
        u = int(job.seen[i])
        if bound == math.inf:
            job.stuck[u] = 1
        elif job.distances[u] < bound:
            job.prices[u] += bound - job.distances[u]
        elif job.distances[u] == bound and job.excess[u] < 0:
            sink = u
        job.distances[u] = math.inf
    return sink


@routine
def _augment(job: Network, source: int, sink: int) -> None:
    """Send as much as the path that was found can carry."""
    k, amount, v = job.k, min(job.excess[source], -job.excess[sink]), sink
    while v != source:
        u = int(job.parents[v])
        if v == k:
            amount = min(amount, job.highs[u] - job.quotas[u])
        elif u == k:
            amount = min(amount, job.quotas[v] - job.lows[v])
        elif job.via[u] == NONE or job.enters[job.via[u]] != job.leaves[job.via[v]]:
            # Otherwise the row only passes through u, however little of it lies there.
            amount = min(amount, job.flows[job.leaves[job.via[v]]])
        v = u
    job.excess[source] -= amount
    job.excess[sink] += amount
    v = sink
    while v != source:
        u = int(job.parents[v])
        if v == k:
            job.quotas[u] += amount
        elif u == k:
            job.quotas[v] -= amount
        else:
            arc = int(job.enters[job.via[v]])
            job.flows[job.leaves[job.via[v]]] -= amount
            job.flows[arc] += amount
            if job.flows[arc] == amount:
                _link(job, arc)
        v = u


@Kernel
def _solve(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    if job.state[0] == NEW:
        _start(job)
    if job.state[0] != RUNNING:
        job.state[0] = RUNNING
        for arc in range(job.starts[job.rows]):
            if job.flows[arc]:
                _link(job, arc)
    job.work[0] = 0
    # Taking the nodes in turn keeps each path short: no neighbourhood is filled up first.
    while job.state[0] == RUNNING and job.work[0] < EDGES_A_CALL:
        idle = True
        for source in range(job.k + 1):
            if job.state[0] == RUNNING and job.excess[source] > 0 and not job.stuck[source]:
                idle = False
                sink = _search(job, source)
                if sink != NONE:
                    _augment(job, source, sink)
        if idle and job.state[0] == RUNNING:
            job.state[0] = DONE


def transport(arcs: Arcs, lows: HostArray, highs: HostArray, prices: HostArray) -> Flow:
    """Return the cheapest flow that keeps the loads within their limits, starting from `prices`."""
    job = Network()
    job.state, job.moves, job.edges, job.work = np.zeros((4, 1), np.int64)
    k = job.k = len(prices)
    job.rows = len(arcs.supplies)
    job.starts, job.supplies, job.clusters, job.costs = arcs
    job.lows, job.highs = lows, highs
    job.flows = np.zeros(len(arcs.costs), np.int64)
    job.prices = np.append(prices, 0.0)
    job.distances = np.full(k + 1, np.inf)
    job.excess, job.quotas = np.zeros(k + 1, np.int64), np.zeros(k, np.int64)
    job.stuck, job.parents, job.via, job.seen, job.queue, job.slots = np.zeros((6, k + 1), np.int32)
    job.sizes, job.bound = np.zeros(2, np.int64), np.zeros(1)
    job.owners = np.empty(len(arcs.costs), np.int32)
    job.room = len(arcs.costs) + 16 * k
    while job.state[0] != DONE:
        if job.state[0] != RUNNING:
            job.room += job.room // 2 * (job.state[0] == UNLINKED)
            job.moves[0] = job.edges[0] = 0
            job.keys, job.floors = np.empty((2, job.room))
            ints = np.empty((6, job.room), np.int32)
            job.leaves, job.enters, job.children, job.siblings, job.targets, job.tops = ints
            job.firsts, job.degrees, job.places = np.zeros((3, k), np.int32)
        run(_solve, job, 1, 0, 1)
    prices = job.prices[:k] - job.prices[k]
    prices[(job.quotas > lows) & (job.quotas < highs)] = 0.0  # but for rounding, they are
    return Flow(job.flows, prices, job.stuck[:k] > 0)
