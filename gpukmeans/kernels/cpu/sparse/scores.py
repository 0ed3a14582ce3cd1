"""Multiply sparse rows by a table that holds, for each column, its value in every centre."""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import (
    CACHE_LINE,
    F64,
    I32,
    I64,
    Kernel,
    inlined,
    opener,
    routine,
)
from gpukmeans.kernels.cpu.runtime.rows import aligned, padded
from gpukmeans.kernels.cpu.runtime.threads import run, thread_count
from gpukmeans.kernels.cpu.sparse.rows import LAST_COLUMN, Matrix, eight, one, put_one
from gpukmeans.kernels.rounding import contest_limit
from gpukmeans.kernels.sparse.rows import SparseRows

# With this many values a column, dropping unused columns from the table saves less than it costs.
WELL_USED = 8
PACKED_AT_ONCE = 64  # lines of the table; they should stay in the first cache
AHEAD = 48  # stored values whose lines are being fetched: enough to cover a trip to memory
CONTESTED = -1


class Product(Matrix):
    """The table of k centres, and the arguments of this module's kernels."""

    k: int
    places: int  # k, rounded up to whole vectors
    pitch: int  # likewise, unless k is so small that a vector may as well read into the next lines
    lines: int
    last: int  # stored value
    slots: I32  # (stored,) each value's line of the table
    columns: I64  # (lines,) each line's column
    line_of: I32  # (d,) each column's line, or -1
    table: F64  # (lines, pitch), or float32 with `single_centers`
    centers: F64  # (k, d), likewise
    single_centers: int
    center_norms: F64  # (places,) infinite from k on
    rows: I64  # the items
    scratch: F64  # (threads, places + 8)
    scores: F64
    row_step: int  # in `scores`
    center_step: int
    norms: F64  # (items,)
    labels: I32  # (n,)
    gamma: float
    widening: float

    def __init__(self, X: SparseRows, k: int, dtype: np.dtype[np.floating]) -> None:
        """Start with a table of zeros."""
        super().__init__(X)
        if "slots" not in X.pattern:
            X.pattern["slots"] = _slots(X)
        self.slots, self.columns, self.line_of = X.pattern["slots"]
        self.k, self.places, self.lines = k, padded(k, 8), len(self.columns)
        self.pitch = padded(k, 2) if k <= 4 else self.places
        self.last = len(X.data) - 1
        self.table = aligned((self.lines, self.pitch), dtype)
        self.single_centers, self.center_norms = dtype.itemsize == 4, np.full(self.places, math.inf)

    def pack(self, centers: HostArray, norms: HostArray) -> None:
        """Fill the table from dense (k, d) centres, whose ‖c‖² are `norms`."""
        self.centers = centers
        self.center_norms[: self.k] = norms
        cost = 2 * self.table.size
        run(_pack, self, -(-self.lines // PACKED_AT_ONCE), cost, thread_count(cost))

    def score(self, rows: HostArray, scores: HostArray) -> HostArray:
        """Write `SparseDistances.scores` to `scores` (m, k), and return the rows' ‖x‖²."""
        self.rows, self.scores, self.norms = rows, scores, np.empty((len(rows), 1))
        self.row_step, self.center_step = (stride // 8 for stride in scores.strides)
        self._run(_score, len(rows))
        return self.norms  # type: ignore[no-any-return]

    def label(self, labels: HostArray, gamma: float, widening: float) -> None:
        """Write each row's nearest centre to `labels` (n,), or CONTESTED. See `limit`."""
        self.labels, self.gamma, self.widening = labels, gamma, widening
        self._run(_label, len(labels))

    def _run(self, kernel: Kernel, items: int) -> None:
        cost = items * (8 + len(self.data) / (len(self.indptr) - 1)) * (3 + self.places / 4)
        threads = thread_count(cost)
        self.scratch = np.empty((threads, self.places + 8))
        run(kernel, self, items, cost, threads)


def _slots(X: SparseRows) -> tuple[HostArray, HostArray, HostArray]:
    """Return the `slots`, `columns` and `line_of` of a `Product`."""
    if WELL_USED * X.d <= len(X.data) and X.d <= LAST_COLUMN:
        return (
            X.indices.astype(np.int32, copy=False),
            np.arange(X.d),
            np.arange(X.d, dtype=np.int32),
        )
    used = np.zeros(X.d, bool)
    indices = X.indices.astype(np.intp, copy=False)
    used[indices] = True
    columns = np.flatnonzero(used)
    line_of = np.full(X.d, -1, np.int32)
    line_of[columns] = np.arange(len(columns))
    return line_of.take(indices), columns, line_of


_open = opener(Product)
_contest_limit = inlined(contest_limit)


@Kernel
def _pack(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    single, pitch = job.single_centers, job.pitch
    for start in range(first * PACKED_AT_ONCE, end * PACKED_AT_ONCE, PACKED_AT_ONCE):
        for j in range(job.k):
            for line in range(start, min(start + PACKED_AT_ONCE, job.lines)):
                value = one(job.centers, single, j * job.d + job.columns[line])
                put_one(job.table, single, line * pitch + j, value)


@inlined
def _strip(job: Product, i: int, j: int, vectors: int, single: int, out: F64) -> float:
    """Write row i's scores for up to four vectors of centres from j on, and return its ‖x‖²."""
    table = job.table
    pitch = job.pitch
    size = 4 if single else 8
    norm = other = 0.0
    a = b = c = e = simd.zeros8()
    for p in range(job.indptr[i], job.indptr[i + 1]):
        value = one(job.data, job.single, p)
        at = job.slots[p] * pitch + j
        norm += value * value
        a = simd.fma(eight(table, single, at, 8), value, a)
        if vectors == 1:  # two sums in turn, so that neither waits for its last addition
            a, b, norm, other = b, a, other, norm
        else:
            b = simd.fma(eight(table, single, at + 8, 8), value, b)
            ahead = job.slots[min(p + AHEAD, job.last)] * pitch + j
            for offset in range(0, 8 * vectors * size, CACHE_LINE):
                simd.prefetch(simd.address_of(table) + ahead * size + offset)
        if vectors > 2:
            c = simd.fma(eight(table, single, at + 16, 8), value, c)
        if vectors > 3:
            e = simd.fma(eight(table, single, at + 24, 8), value, e)
    if vectors == 1:
        a, norm = a + b, norm + other
    for vector in range(vectors):
        products = (a, b, c, e)[vector]
        at = j + 8 * vector
        scores = simd.load8(job.center_norms, at) - products * 2.0 + norm
        simd.store(out, at, simd.magnitude(scores))
    return norm


@inlined
def _strips(job: Product, i: int, single: int, out: F64) -> float:
    """Call `_strip` with constants, so that each width gets a loop of its own."""
    norm = 0.0
    for j in range(0, job.places, 32):
        if job.places - j >= 32:
            norm = _strip(job, i, j, 4, single, out)
        elif job.places - j == 24:
            norm = _strip(job, i, j, 3, single, out)
        elif job.places - j == 16:
            norm = _strip(job, i, j, 2, single, out)
        else:
            norm = _strip(job, i, j, 1, single, out)
    return norm


@routine
def _row(job: Product, i: int, out: F64) -> float:
    return _strips(job, i, 1, out) if job.single_centers else _strips(job, i, 0, out)


@Kernel
def _score(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    scores = simd.advance(job.scratch, thread * (job.places + 8))
    for item in range(first, end):
        job.norms[item] = _row(job, job.rows[item], scores)
        for j in range(job.k):
            job.scores[item * job.row_step + j * job.center_step] = scores[j]


@Kernel
def _label(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    scores = simd.advance(job.scratch, thread * (job.places + 8))
    for i in range(first, end):
        norm = _row(job, i, scores)
        least = simd.load8(scores, 0)
        for j in range(8, job.places, 8):
            least = simd.minimum(simd.load8(scores, j), least)
        limit = _contest_limit(simd.least(least), norm, job.gamma) * job.widening
        label = close = 0
        for j in range(0, job.places, 8):
            found = simd.bits(simd.load8(scores, j) <= limit)
            close += simd.count_bits(found)
            label = j + simd.lowest_bit(found) if found else label
        job.labels[i] = label if close == 1 else CONTESTED
