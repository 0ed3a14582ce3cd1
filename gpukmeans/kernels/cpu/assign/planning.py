"""Lay out an assigner's memory: what is needed, then what saves time while the allowance lasts."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.contract import Block, Bounds
from gpukmeans.kernels.cpu.assign import lanes, tile
from gpukmeans.kernels.cpu.assign.quantized_rows import (
    FIELDS,
    SEGMENT,
    direct_columns,
    residual_ratio,
)
from gpukmeans.kernels.cpu.assign.scratch import SPARE, scratch_sizes
from gpukmeans.kernels.cpu.assign.state import COUNTERS, State
from gpukmeans.kernels.cpu.runtime.rows import aligned, padded
from gpukmeans.kernels.cpu.runtime.simd import WIDTH
from gpukmeans.kernels.cpu.runtime.threads import LONGEST_CALL
from gpukmeans.kernels.groups import group_order, group_size
from gpukmeans.kernels.rounding import LARGEST_VALUE, UNIT32, product_error

# Rows go in lanes up to this (k + 16) × (d + 4). Beyond, transposing them or scoring every centre
# costs more than the groups' bookkeeping, which pays sooner where bounds last from step to step.
LANES_WORK, LANES_WORK_ONCE = 3840, 8192
FEW = 64  # with no more rows and centres than this, padding to whole panels would dominate
MOST_GROUPS = 64  # a bit each in an int64; and every row pays for every bound at every step
LARGEST_GROUP = 1024  # where nothing is skipped; each doubling takes a bit from the keys
FINE_GROUPS_COLUMNS = 192  # below this a panel costs less than its bookkeeping: groups take two
# A chunk's scratch should stay in cache, yet give each group enough rows to fill its tiles.
LANES_CHUNK_VALUES, GROUPS_CHUNK_VALUES = 2**14, 2**17
LEAST_CHUNK, MOST_CHUNK = 256, 1024
LARGEST_SCRATCH = 2**20  # values, however long the rows are
GAP_ROWS = 4  # gaps cost as much as scoring k rows, so they need this many rows a centre
# For a single pass they must also repay the grouping, which costs like this many more centres.
GAP_ROWS_ONCE, GROUPING_ROWS = 12, 1024
# By which centres are grouped. More group a little better, which only many steps repay.
SKETCH_COLUMNS, SKETCH_COLUMNS_ONCE = 256, 64
SINGLE_LARGEST = 2.0**127
CALLER_BYTES_A_ROW = 12
CALLER_BYTES = 40_000_000  # temporaries, and the compiled code's own memory


class Kept(NamedTuple):
    """What `Bounds` hold for this set. The arrays are those of `State`."""

    centers: HostArray  # that they refer to
    scale: HostArray
    upper: HostArray
    lower: HostArray | None
    order: HostArray | None


class Copies(NamedTuple):
    """The rows' quantized copies, which an assigner leaves to its block's next one."""

    rows: HostArray
    scale: HostArray
    origin: HostArray
    direct: HostArray


def plan(job: State, block: Block, centers: HostArray, stepping: bool, lent: Bounds | None) -> None:
    """Prepare `job` for these centres, and with `stepping` for steps that bounds can spare."""
    batch, k, d = centers.shape
    rows = batch * job.n
    spare = block.allowance - CALLER_BYTES - (CALLER_BYTES_A_ROW + 8) * rows
    # Besides weights: our copies of the centres, and the updater's temporaries.
    spare -= 8 * rows * job.weighted + 48 * centers.size
    if job.summing:
        spare -= plan_sums(job, block, spare // 4)
    job.centers, job.previous = aligned((2, batch, k, d), np.float64)
    job.origin = aligned((batch, d), np.float64)
    job.origin[...] = block.stats.origin
    job.radius, job.scale = np.ascontiguousarray(block.stats.radius, np.float64), np.zeros(batch)
    kept: Kept | None = None if lent is None else lent.held
    if kept is not None:
        job.previous[...], job.scale, job.upper = kept.centers, kept.scale, kept.upper
    earlier: Copies | None = block.cache.pop("quantized", None)
    most = LANES_WORK if stepping and (lent is not None or spare > 0) else LANES_WORK_ONCE
    if (k + 16) * (d + 4) <= most or max(job.n, k) <= FEW:
        _plan_lanes(job, stepping)
    else:
        left = _plan_groups(job, centers, stepping, spare * 7 // 8, lent, earlier)
        job.keeps_quantized = (
            stepping and lent is None and 4 * batch * (job.n + k) * job.pitch <= left
        )
        if job.keeps_quantized and earlier is not None:
            job.quantized, job.scale = earlier.rows, earlier.scale
        elif job.keeps_quantized:
            job.quantized = aligned((rows, job.pitch), np.float32)
    if job.bounded and kept is None:
        job.upper = np.zeros(rows, np.float32)

    job.chunks = -(-job.n // job.chunk)
    job.doubles_each = padded(max(d, job.chunk) + 8, 16)
    each = 8 * job.doubles_each + 4 * (job.floats_each + job.ints_each)
    threads = job.threads = min(job.threads, max(2, spare // 8 // each))
    job.counters = aligned((threads, COUNTERS), np.int64)
    job.reserve(
        floor=batch,
        rescaled=batch,
        moves=batch * k,
        packed=batch * job.places * job.height,
        doubles=threads * job.doubles_each,
        floats=threads * job.floats_each,
        ints=threads * job.ints_each,
        row_offsets=0 if job.groups else threads * job.pitch,
    )
    terms = 2 * -(-job.depth // SEGMENT) + 3 * job.directs if job.groups else d + 1
    job.slack, job.grow, job.shrink = _rounding(terms, job.index_mask)


def plan_sums(job: State, block: Block, budget: int) -> int:
    """Allocate a part for each thread, or as many as fit `budget`, and return their bytes."""
    grid = block.grid
    job.summing, job.limbs, job.one = True, grid.limbs, grid.one
    job.width = padded(job.d + 1, 8)
    job.rounders = np.array([unit * (1.5 * 2.0**52) for unit in grid.units])
    part = (job.batch, job.k, job.limbs, job.width)
    job.parts = max(1, min(job.threads, budget // (8 * math.prod(part))))
    job.sums = aligned((job.parts, *part), np.int64)
    job.shared = job.parts < job.threads
    if job.shared:
        job.reserve(locks=job.parts * job.batch * job.k)
    job.moved = np.zeros((job.threads, job.batch), np.int64)
    return int(job.sums.nbytes)


@functools.lru_cache
def _rounding(terms: int, index_mask: int) -> tuple[float, float, float]:
    """Bound a score's error by slack × ‖y‖² + share × D, at a true squared distance D.

    It is at most γ(‖y‖ + ‖z‖)², and ‖z‖ ≤ ‖y‖ + √D, so at most γ(4.5‖y‖² + 9D). In groups the
    products are exact, and only joining the terms rounds. A key also loses its lowest bits, and
    a bound takes a few roundings more. Return `State.slack`, `grow` and `shrink`.
    """
    gamma = product_error(terms, UNIT32)
    lost = (2 * index_mask + 32) * UNIT32
    share = 9 * gamma + lost * (1 + 9 * gamma)
    return 4.5 * gamma * (1 + lost), 1 / math.sqrt(1 - share), 1 / math.sqrt(1 + share)


def _plan_lanes(job: State, stepping: bool) -> None:
    job.bounded, job.depth, job.height = stepping, job.d, job.d + 1
    job.panel, job.places = lanes.PANEL, padded(job.k, lanes.PANEL)
    job.index_mask = (1 << (job.places - 1).bit_length()) - 1
    job.chunk = padded(min(job.n, MOST_CHUNK, max(1, LANES_CHUNK_VALUES // job.d)), 32)
    job.pitch = job.chunk + 16  # not a power of two, which would crowd a few cache sets
    job.floats_each = padded(job.d, 8) * (job.pitch + 8) + job.pitch
    job.ints_each = 2 * job.pitch + SPARE


def _plan_groups(
    job: State,
    centers: HostArray,
    stepping: bool,
    budget: int,
    lent: Bounds | None,
    earlier: Copies | None,
) -> int:
    """Group the centres, and return what their bounds leave of `budget`."""
    batch, k, d = centers.shape
    affordable = budget // (4 * batch * (job.n + k)) if lent is None else lent.floats - 1
    job.bounded = stepping and affordable > 0
    fine = k <= tile.PANEL or (job.bounded and d >= FINE_GROUPS_COLUMNS)
    most = min(MOST_GROUPS, affordable) if job.bounded else MOST_GROUPS
    enough = GAP_ROWS * k if job.bounded else GAP_ROWS_ONCE * max(k, GROUPING_ROWS)
    job.has_gaps = job.n >= enough and 4 * batch * k * MOST_GROUPS <= budget
    if not (job.bounded or job.has_gaps):
        most = min(-(-k // LARGEST_GROUP), MOST_GROUPS)
    job.size = group_size(k, tile.PANEL * (1 if fine else 2), most)
    job.groups = -(-k // job.size)
    job.stride, means = padded(job.groups, WIDTH), padded(job.groups, tile.PANEL)
    job.panel, job.places = tile.PANEL, job.groups * job.size + means
    job.index_mask = (1 << (max(job.size, means) - 1).bit_length()) - 1

    if lent is not None and lent.held is not None:
        job.lower, job.order = lent.held.lower, lent.held.order
    else:
        if job.bounded:
            job.lower = aligned((batch, job.n, job.groups), np.float32)
        job.order = np.empty((batch, k), np.int32)
        grouped = job.groups > 1 and (job.bounded or job.has_gaps)
        columns = SKETCH_COLUMNS if job.bounded else SKETCH_COLUMNS_ONCE
        job.order[...] = (
            group_order(_sketch(centers, columns), job.size) if grouped else np.arange(k)
        )
    job.place = job.order.argsort(axis=1).astype(np.int32)
    job.home = job.place // job.size
    job.reserve(
        drift=batch * job.stride,
        coarseness=batch * job.stride,
        residuals=batch * k,
        gaps=batch * k * job.stride * job.has_gaps,
    )

    job.depth, job.ratio = -(-d // 2), residual_ratio(d)
    _plan_direct_columns(job, centers, earlier)
    job.height = job.depth + FIELDS + job.directs
    job.pitch = padded(job.height, 8)
    chunk = max(LEAST_CHUNK, min(MOST_CHUNK, GROUPS_CHUNK_VALUES // (job.pitch + 2 * job.stride)))
    longest = int(LONGEST_CALL * batch * job.n / job.cost)
    shared = -(-batch * job.n // job.threads)
    job.chunk = padded(max(1, min(chunk, job.n, shared, longest, LARGEST_SCRATCH // d)), 16)
    job.floats_each, job.ints_each = scratch_sizes(job.chunk, job.pitch, job.stride)
    return int(budget - 4 * batch * (job.n + k) * job.groups * job.bounded)


def _sketch(centers: HostArray, columns: int) -> HostArray:
    """Return the centres in few columns: sums with mixed signs, which about keep distances."""
    d = centers.shape[2]
    if d <= columns:
        return centers
    signs = np.random.default_rng(0).integers(2, size=d) - 0.5
    return np.add.reduceat(centers * signs, np.arange(columns) * d // columns, axis=2)


def _plan_direct_columns(job: State, centers: HostArray, earlier: Copies | None) -> None:
    """Choose them by how far the centres reach, unless `earlier` copies have chosen."""
    origin = job.origin
    if earlier is not None:
        origin[...], job.direct = earlier.origin, earlier.direct
    else:
        reach = np.maximum(centers.max(axis=1) - origin, origin - centers.min(axis=1))
        job.direct = direct_columns(np.minimum(reach.max(axis=0), LARGEST_VALUE))
        for j in job.direct:  # float32 holds such as −9999 exactly, but not its offset from 0.3
            origin[np.abs(origin[:, j]) <= 2 * np.minimum(reach[:, j], job.radius), j] = 0.0
    job.directs, job.direct_share = len(job.direct), 2.0**-22 / job.ratio
    job.origin32 = aligned(origin.shape, np.float32)
    job.origin32[...] = origin.clip(-SINGLE_LARGEST, SINGLE_LARGEST)
    job.single_origin = not np.count_nonzero(job.origin32 != origin)
